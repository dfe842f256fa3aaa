//! The history for a terminal.

use coracle_history::{Entry, Page};

use super::text::{BOLD, DIM};
use super::{Style, printable};

const WIDEST_COLUMN: usize = 80;

impl Style {
    /// A line for each entry, under its day.
    pub fn history(self, page: &Page, with_namespaces: bool) -> String {
        let title = |entry: &Entry| match with_namespaces {
            true => printable(&format!("{}/{}", entry.namespace, entry.object)),
            false => printable(&entry.object.to_string()),
        };
        let widest = page.items.iter().map(|entry| title(entry).len()).max().unwrap_or_default().min(WIDEST_COLUMN);
        let mut text = String::from(if page.more { "(earlier entries: raise --tail)\n" } else { "" });
        let mut day = String::new();
        for entry in &page.items {
            let today = entry.at.strftime("%F UTC").to_string();
            if today != day {
                text += &format!("{}\n", self.paint(BOLD, &today));
                day = today;
            }
            let (time, mark, hop) = (entry.at.strftime("%T%.3f"), self.mark(entry.state), entry.hop.name());
            let detail = printable(&entry.detail).replace('\n', " ");
            text += &format!("{time}  {mark} {hop:<10}  {:widest$}  {detail}\n", title(entry));
            text.extend(entry.log.iter().map(|line| format!("{:14}{}\n", "", self.paint(DIM, &format!("│ {line}")))));
        }
        if page.items.is_empty() {
            text += "Nothing has happened here.\n";
        }
        text + &self.section("Not seen", page.unseen.iter().map(String::as_str))
    }
}
