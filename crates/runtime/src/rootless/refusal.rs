//! Why a machine refuses an ordinary user a user namespace, or the powers within it.

use std::fmt::Display;
use std::path::Path;

use super::Lack;

const APPARMOR: &str = "apparmor_restrict_unprivileged_userns";
const DEBIAN_SWITCH: &str = "unprivileged_userns_clone";

/// `None` if no setting of the kernel is to blame.
pub(super) fn by_setting(problem: &impl Display) -> Option<Lack> {
    let setting = |name: &str| std::fs::read_to_string(Path::new("/proc/sys/kernel").join(name)).unwrap_or_default();
    judge(problem, setting, &std::env::current_exe().unwrap_or_default())
}

fn judge(problem: &impl Display, setting: impl Fn(&str) -> String, program: &Path) -> Option<Lack> {
    if setting(DEBIAN_SWITCH).trim() == "0" {
        let fix = format!("sudo sysctl kernel.{DEBIAN_SWITCH}=1");
        return Some(Lack::new(format!("{problem}: user namespaces are turned off"), fix));
    }
    let profile = format!("abi <abi/4.0>, profile coracle {program:?} flags=(unconfined) {{ userns, }}");
    let fix = format!("write `{profile}` to /etc/apparmor.d/coracle and run `sudo systemctl reload apparmor`");
    (setting(APPARMOR).trim() == "1").then(|| Lack::new(format!("{problem}: AppArmor restricts user namespaces"), fix))
}

pub(super) fn explain(operation: &str, error: &std::io::Error) -> Lack {
    let problem = format!("{operation}: {error}");
    if error.raw_os_error() == Some(libc::ENOSPC) {
        return Lack::new(problem, "sudo sysctl user.max_user_namespaces=15000, or run as root");
    }
    by_setting(&problem).unwrap_or_else(|| Lack::new(problem, "run as root, and a container as privileged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_gets_its_own_fix() {
        let fix = |name: &str, value: &str| {
            let setting = |asked: &str| if asked == name { format!("{value}\n") } else { String::new() };
            judge(&"refused", setting, Path::new("/opt/my tools/coracle")).map(|lack| lack.fix)
        };
        assert!(
            fix(APPARMOR, "1").unwrap().contains(r#"coracle "/opt/my tools/coracle" flags=(unconfined) { userns, }"#)
        );
        assert_eq!(fix(DEBIAN_SWITCH, "0").unwrap(), "sudo sysctl kernel.unprivileged_userns_clone=1");
        assert_eq!((fix(APPARMOR, "0"), fix(DEBIAN_SWITCH, "1")), (None, None));
    }
}
