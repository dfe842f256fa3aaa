//! Sets of completion indexes, written as `0-4,7`.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

/// The first and last index of each run. No two runs touch.
#[derive(Clone, Default)]
pub struct Indexes(BTreeMap<i32, i32>);

impl Indexes {
    /// Leaves out what is not a number or not below `completions`.
    pub fn parse(text: &str, completions: i32) -> Self {
        let mut indexes = Self::default();
        for run in text.split(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            if let (Ok(first @ 0..), Ok(last)) = (first.parse::<i32>(), last.parse::<i32>()) {
                indexes.add_run(first, last.min(completions.saturating_sub(1)));
            }
        }
        indexes
    }

    fn add_run(&mut self, mut first: i32, mut last: i32) {
        if first > last {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            self.0.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.insert(first, last);
    }

    pub fn add(&mut self, index: i32) {
        self.add_run(index, index);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(first, last)| self.add_run(*first, *last));
    }

    pub fn contains(&self, index: i32) -> bool {
        self.0.range(..=index).next_back().is_some_and(|(_, last)| index <= *last)
    }

    pub fn count(&self) -> i32 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    /// How many indexes are in both sets.
    pub fn shared_with(&self, other: &Self) -> i32 {
        let mut both = self.clone();
        both.add_all(other);
        self.count() - (both.count() - other.count())
    }

    /// The indexes below `completions` that are not in the set, rising.
    pub fn missing(&self, completions: i32) -> impl Iterator<Item = i32> {
        let starts = [0].into_iter().chain(self.0.values().map(|last| last + 1));
        starts.zip(self.0.keys().copied().chain([completions])).flat_map(|(start, end)| start..end)
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|(first, last)| match last - first {
            0 => first.to_string(),
            1 => format!("{first},{last}"),
            _ => format!("{first}-{last}"),
        });
        write!(f, "{}", runs.format(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_merge_and_keep_within_the_completions() {
        let mut indexes = Indexes::parse("0,1,3,junk,7-2147483647", 9);
        assert_eq!((indexes.to_string(), indexes.count()), ("0,1,3,7,8".into(), 5));
        indexes.add(2);
        assert_eq!(indexes.to_string(), "0-3,7,8");
        assert_eq!(indexes.missing(10).collect::<Vec<_>>(), [4, 5, 6, 9]);
        assert_eq!(indexes.shared_with(&Indexes::parse("3-7", 9)), 2);
    }
}
