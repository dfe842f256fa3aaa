//! `behaviours.txt`, which names the tests that show each required behaviour.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use coracle_testkit::digest;

pub struct Behaviour {
    key: &'static str,
    pub tests: Vec<&'static str>,
}

pub fn behaviours() -> Vec<Behaviour> {
    let rows = include_str!("../behaviours.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| match row.split(" | ").collect::<Vec<_>>()[..] {
        [key, tests, _description] => Behaviour { key, tests: tests.split(' ').collect() },
        _ => panic!("behaviours.txt: {row:?} does not have three columns"),
    })
    .collect()
}

/// `[sig-apps] Job should …` becomes `apps/` and the start of the whole name's SHA-256.
fn key(name: &str) -> String {
    let group = name.trim_start_matches("[sig-").split(']').next().unwrap_or_default();
    format!("{group}/{}", &digest(name.as_bytes())[7..15])
}

/// Checks that the map has a row for each of upstream's names in `file`, and no other.
pub fn compare(file: &Path) -> Result<()> {
    let text = std::fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
    let names = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|name| !name.is_empty());
    let names: BTreeSet<_> = names.collect();
    let mut rows: BTreeSet<_> = behaviours().iter().map(|behaviour| behaviour.key).collect();
    let mut problems = Vec::new();
    for name in &names {
        if !rows.remove(key(name).as_str()) {
            problems.push(format!("no row {} for: {name}", key(name)));
        }
    }
    problems.extend(rows.iter().map(|key| format!("no name for the row {key}")));
    ensure!(problems.is_empty(), "the map and {} differ:\n{}", file.display(), problems.join("\n"));
    println!("the map has one row for each of the {} names", names.len());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::{self, Pace};

    #[test]
    fn each_behaviour_has_one_row() {
        let keys: BTreeSet<_> = behaviours().iter().map(|behaviour| behaviour.key).collect();
        assert_eq!((behaviours().len(), keys.len()), (424, 424));
    }

    #[test]
    fn rows_name_exactly_the_tests_that_exist() {
        let cases = suite::all();
        let existing: BTreeSet<_> = cases.iter().map(|case| case.name.as_str()).collect();
        let named: BTreeSet<_> = behaviours().into_iter().flat_map(|behaviour| behaviour.tests).collect();
        assert_eq!(existing.len(), cases.len(), "two tests have one name");
        assert_eq!(named.symmetric_difference(&existing).collect::<Vec<_>>(), Vec::<&&str>::new());
    }

    #[test]
    fn the_manual_gives_the_counts() {
        let (cases, behaviours) = (suite::all(), behaviours());
        let is_quick = |test: &&str| cases.iter().any(|case| case.name == *test && case.pace != Pace::Slow);
        let quick = behaviours.iter().filter(|behaviour| behaviour.tests.iter().all(is_quick)).count();
        for row in [
            format!("| Behaviours that Kubernetes 1.34 requires | {} |", behaviours.len()),
            format!("| Tests that they map to | {} |", cases.len()),
            format!("| Behaviours whose tests run in CI | {quick} |"),
        ] {
            assert!(include_str!("../../../docs/compatibility.md").contains(&row), "compatibility.md lacks {row}");
        }
    }

    #[test]
    fn a_key_is_the_group_and_a_digest() {
        assert_eq!(key("[sig-node] x"), "node/ceaba76f");
    }
}
