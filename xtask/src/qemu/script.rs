//! Which tests the guest runs, and as whom.

use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Runner {
    Root,
    User,
}

/// It makes its own user.
const ROOTLESS: &str = "rootless";
const NEED_ROOT: &str = include_str!("need_root.txt");

/// The arguments that leave out a suite's tests that need root, unless all of them do.
fn skips_for_user(suite: &str) -> Option<String> {
    let of_suite = NEED_ROOT.lines().filter(|line| line.split(' ').next() == Some(suite));
    of_suite.map(|line| line.split_once(' ').map(|(_, tests)| format!(" --skip {tests}"))).collect()
}

/// Lines for a shell, which set `outcome` if a test fails. Each suite's program is named `SUITE-HASH`.
pub fn for_guest(programs: &[PathBuf], runners: &[Runner], filters: &[String]) -> String {
    let filters: String = filters.iter().map(|filter| format!(" '{}'", filter.replace('\'', r"'\''"))).collect();
    let mut script = String::new();
    for runner in runners {
        for program in programs.iter().filter_map(|program| program.file_name()?.to_str()) {
            let suite = program.rsplit_once('-').map_or(program, |(suite, _)| suite);
            let (who, variable, skips) = match (runner, skips_for_user(suite)) {
                (Runner::Root, _) if suite != ROOTLESS => ("root", "", String::new()),
                (Runner::User, _) if suite == ROOTLESS => ("a user", "", String::new()),
                (Runner::User, Some(skips)) => ("a user", "CORACLE_TEST_AS_USER=1 ", skips),
                _ => continue,
            };
            script += &format!("echo '{suite}, as {who}'\n");
            script += &format!("{variable}/tests/{program} --color=never{skips}{filters} || outcome=failed\n");
        }
    }
    script
}

#[test]
fn a_user_runs_all_but_what_needs_root() {
    let programs = ["api-1", "plugins-2", "rootless-3", "why-4"].map(PathBuf::from);
    let script = for_guest(&programs, &[Runner::User], &[]);
    let runs: Vec<_> = script.lines().filter_map(|line| line.strip_suffix(" || outcome=failed")).collect();
    let expected = [
        "CORACLE_TEST_AS_USER=1 /tests/api-1 --color=never",
        "/tests/rootless-3 --color=never",
        "CORACLE_TEST_AS_USER=1 /tests/why-4 --color=never --skip what_is_shown_is_safe",
    ];
    assert_eq!(runs, expected);
}
