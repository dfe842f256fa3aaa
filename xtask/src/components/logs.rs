//! Reads the programs' logs for what they hold against the API server.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

/// How a program reports a missing permission or resource, or an answer that it cannot use.
const FAULTS: [&str; 11] = [
    "legacy_serviceaccount_token_cleaner",
    "query parameter",
    "is forbidden: User",
    "Failed to watch",
    "could not find the requested resource",
    "does not allow this method",
    "Unauthorized",
    "Internal error",
    " is invalid: ",
    "unable to decode",
    "leaderelection lost",
];
/// The kubelet asks after a pod, and what it used, for a moment after both have gone. Upstream refuses that too.
const EXPECTED: &str = "no relationship found between node";
const LONGEST_LINE: usize = 400;

/// Prints one line for each place in a program that logged an error or a warning, and fails on any fault.
pub fn judge(folder: &Path) -> Result<()> {
    let mut faults = 0;
    for program in super::PROGRAMS.into_iter().chain(["coracle"]) {
        let log = std::fs::read(folder.join(program).with_extension("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let mut places = BTreeMap::new();
        for line in log.lines().filter(|line| line.starts_with(['E', 'W', 'F']) || program == "coracle") {
            let is_fault = FAULTS.iter().any(|fault| line.contains(fault)) && !line.contains(EXPECTED);
            faults += usize::from(is_fault);
            let place = line.split_whitespace().nth(3).unwrap_or_default();
            places.entry((is_fault, place)).or_insert((0, line)).0 += 1;
        }
        for ((is_fault, _), (count, line)) in places {
            println!("{}{program}, {count} like: {line:.LONGEST_LINE$}", if is_fault { "FAULT: " } else { "" });
        }
    }
    ensure!(faults == 0, "the logs show {faults} faults");
    Ok(())
}
