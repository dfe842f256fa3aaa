//! The report for a terminal.

use crate::words::{count, some_of};
use crate::{Finding, HopState, Report, Reports, Step, Verdict};

pub(super) const BOLD: &str = "1";
pub(super) const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";
/// The width of the column that holds `Cause`, `Evidence` and `Fix`.
const MARGIN: usize = 10;
/// So that a report fits a screen. JSON has all.
const FINDINGS_IN_FULL: usize = 2;
const EVIDENCE_LINES: usize = 8;
const NOTES: usize = 4;

/// Replaces what a terminal would obey or what would reorder a line. Line breaks stay.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown = |c| match c {
        '\n' => c,
        '\t' => ' ',
        _ if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub colour: bool,
    /// Where sentences wrap. Without it they do not, so that they can be searched.
    pub width: Option<usize>,
}

impl Style {
    pub(super) fn paint(self, code: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{code}m{}\x1b[0m", printable(text)) } else { printable(text) }
    }

    fn verdict(self, verdict: Verdict, text: &str) -> String {
        let code = match verdict {
            Verdict::Serving => GREEN,
            Verdict::Progressing | Verdict::Unknown => YELLOW,
            Verdict::Stopped => RED,
        };
        self.paint(code, text)
    }

    pub(super) fn mark(self, state: HopState) -> String {
        match state {
            HopState::Done => self.paint(GREEN, "✓"),
            HopState::Waiting => self.paint(YELLOW, "…"),
            HopState::Stopped => self.paint(RED, "✗"),
            HopState::NotReached => self.paint(DIM, "·"),
        }
    }

    pub fn step(self, step: &Step) -> String {
        let time = step.time_in_words();
        let detail = printable(&step.detail).replace('\n', " ");
        let line = format!("  {} {:<10}{time:>10}  {detail}", self.mark(step.state), step.hop.name());
        line.trim_end().to_owned() + "\n"
    }

    fn wrapped(self, line: &str) -> Vec<String> {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(MARGIN).max(30));
        let mut lines: Vec<String> = Vec::new();
        for word in printable(line).split(' ') {
            match lines.last_mut() {
                Some(last) if last.chars().count() + word.chars().count() < room => last.extend([" ", word]),
                _ => lines.push(word.into()),
            }
        }
        lines
    }

    /// A label with its lines beside it. Commands are not wrapped, so that they can be pasted.
    pub(super) fn section<'t>(self, label: &str, texts: impl IntoIterator<Item = &'t str>) -> String {
        let lines = texts.into_iter().flat_map(str::lines).flat_map(|line| match line.strip_prefix("  ") {
            Some(command) if label == "Fix" => vec![self.paint(CYAN, command)],
            _ => self.wrapped(line),
        });
        let labels =
            [self.paint(BOLD, &format!("{label:MARGIN$}"))].into_iter().chain(std::iter::repeat(" ".repeat(MARGIN)));
        labels.zip(lines).map(|(label, line)| format!("{label}{line}\n")).collect()
    }

    fn finding(self, finding: &Finding) -> String {
        let pods = (!finding.pods.is_empty())
            .then(|| format!("{}: {}", count(finding.pods.len(), "pod"), some_of(&finding.pods)));
        let mut evidence: Vec<_> = pods.iter().chain(&finding.evidence).map(String::as_str).collect();
        if evidence.len() > EVIDENCE_LINES {
            evidence.truncate(EVIDENCE_LINES - 1);
            evidence.push("(more with -o json)");
        }
        [
            "\n".into(),
            self.section("Cause", [&*finding.summary]),
            self.section("Evidence", evidence),
            self.section("Fix", [&*finding.fix]),
        ]
        .concat()
    }

    pub fn report(self, report: &Report) -> String {
        let place =
            if report.namespace.is_empty() { String::new() } else { format!(" in {}", printable(&report.namespace)) };
        let verdict = report.outcome();
        let mut text =
            format!("{}{place}: {}\n\n", self.paint(BOLD, &report.title()), self.verdict(report.verdict, &verdict));
        text.extend(report.hops.iter().map(|step| self.step(step)));
        text.extend(report.findings.iter().take(FINDINGS_IN_FULL).map(|finding| self.finding(finding)));
        let rest = [
            self.section(
                "Also",
                report.findings.iter().skip(FINDINGS_IN_FULL).take(NOTES).map(|finding| &*finding.summary),
            ),
            self.section("Not seen", report.unseen.iter().map(String::as_str)),
            self.section("Notes", report.notes.iter().take(NOTES).map(String::as_str)),
        ];
        text.extend(rest.into_iter().filter(|section| !section.is_empty()).map(|section| format!("\n{section}")));
        text
    }

    /// A line for each object, then the worst one in full.
    pub fn overview(self, reports: &Reports, with_namespaces: bool) -> String {
        let title = |report: &Report| {
            let has_namespace = with_namespaces && !report.namespace.is_empty();
            printable(&if has_namespace { format!("{}/{}", report.namespace, report.title()) } else { report.title() })
        };
        let Some(widest) = reports.0.iter().map(|report| title(report).len()).max() else {
            return "Nothing runs here.\n".into();
        };
        let mut text = String::new();
        for report in &reports.0 {
            let reason = report.reason().map(|(hop, words)| match hop {
                Some(hop) => format!("{}: {words}", hop.name()),
                None => words.into(),
            });
            let mut reason = printable(&reason.unwrap_or_default()).replace('\n', " ");
            if let Some((cut, _)) =
                self.width.and_then(|width| reason.char_indices().nth(width.saturating_sub(widest + 16).max(20)))
            {
                reason.replace_range(cut.., "…");
            }
            let verdict = self.verdict(report.verdict, &format!("{:11}", report.verdict_in_words()));
            text += format!("{verdict}  {:widest$}  {reason}", title(report)).trim_end();
            text.push('\n');
        }
        let notes = reports.0.iter().filter(|report| report.is_preview && report.verdict == Verdict::Serving);
        text += &self.section("Notes", notes.flat_map(|report| &report.notes).take(NOTES).map(String::as_str));
        let worst = reports.0.first().filter(|worst| worst.verdict >= Verdict::Unknown);
        text.extend(worst.map(|worst| format!("\n{}", self.report(worst))));
        text
    }
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let finding = Finding::new(crate::Cause::Crashed, "a\x1b[2Jb", "c\u{9b}d").shown_by(["e\rf\x07"]);
    let report = Report { name: "\x1b]0;x".into(), findings: vec![finding], ..Report::default() };
    let text = Style { colour: false, width: Some(80) }.overview(&Reports(vec![report.clone()]), true)
        + &Style { colour: false, width: None }.report(&report);
    assert!(text.contains("a\u{fffd}[2Jb") && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}
