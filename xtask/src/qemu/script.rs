//! Which tests the guest runs, and as whom.

use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Runner {
    Root,
    User,
}

/// It makes its own user.
const ROOTLESS: &str = "rootless";
/// The others test the API alone, or reach pods from the host, which takes root.
const FOR_BOTH: [&str; 2] = ["node", "runtime"];
/// These make device nodes or filesystems, use the host's namespaces, or look for root's own links and cgroups.
const NEED_ROOT: [&str; 8] = [
    "a_container_gets_its_configuration",
    "a_missing_privilege_or_an_unfit_folder",
    "a_plain_container_is_confined",
    "a_security_context_is_enforced",
    "an_image_that_fills_the_disk",
    "containers_outlive_the_daemon",
    "five_hundred_pods",
    "namespaces_and_limits_are_as_asked",
];

/// Lines for a shell, which set `outcome` if a test fails. Each suite's program is named `SUITE-HASH`.
pub fn for_guest(programs: &[PathBuf], runners: &[Runner], filters: &[String]) -> String {
    let filters: String = filters.iter().map(|filter| format!(" '{}'", filter.replace('\'', r"'\''"))).collect();
    let skips = NEED_ROOT.map(|test| format!(" --skip {test}")).concat();
    let mut script = String::new();
    for runner in runners {
        for program in programs.iter().filter_map(|program| program.file_name()?.to_str()) {
            let suite = program.rsplit_once('-').map_or(program, |(suite, _)| suite);
            let (who, variable, skips) = match runner {
                Runner::Root if suite != ROOTLESS => ("root", "", ""),
                Runner::User if suite == ROOTLESS => ("a user", "", ""),
                Runner::User if FOR_BOTH.contains(&suite) => ("a user", "CORACLE_TEST_AS_USER=1 ", skips.as_str()),
                _ => continue,
            };
            script += &format!("echo '{suite}, as {who}'\n");
            script += &format!("{variable}/tests/{program} --color=never{skips}{filters} || outcome=failed\n");
        }
    }
    script
}
