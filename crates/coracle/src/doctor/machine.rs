//! The checks of the kernel, privileges and cgroups. Most of them try the real thing, in namespaces of their own.

use std::fmt::Display;
use std::path::Path;

use coracle_runtime::{Error, Lack, Subordinate};

use super::Finding::{self, Broken, Limited};

const OLDEST_KERNEL: (u32, u32) = (5, 12);

/// Leaves the process in those namespaces.
pub fn check(data_dir: &Path) -> Vec<(&'static str, Finding)> {
    let is_root = rustix::process::geteuid().is_root();
    let mut findings = vec![("kernel", kernel(&rustix::system::uname().release().to_string_lossy()))];
    let more_ids = (!is_root).then(Subordinate::find).transpose();
    let for_users = (!is_root).then(|| {
        let count = more_ids.as_ref().map(|more| more.as_ref().map_or(0, Subordinate::count));
        let ids =
            count.map_or_else(|lack| Limited(lack.clone()), |count| Finding::fine(format!("{count} beside root")));
        let pasta = coracle_runtime::check_outbound();
        [("user ids", ids), ("outbound", pasta.map_or_else(Limited, |path| Finding::fine(path.to_string_lossy())))]
    });

    let entered = if is_root { Ok(()) } else { coracle_runtime::enter_user_namespace(more_ids.unwrap_or_default()) };
    let privileged = entered.and_then(|()| {
        let refused = |error| Lack::new(format!("make a network namespace: {error}"), "run a container as privileged");
        coracle_runtime::enter_empty_network().map_err(refused)
    });
    if let Err(lack) = privileged {
        findings.push(("privileges", Broken(lack)));
    } else {
        findings.push(("privileges", Finding::fine(if is_root { "root" } else { "root of a user namespace" })));
        let folder = std::path::absolute(data_dir).unwrap_or_default();
        let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
        let overlay = coracle_runtime::check_folder(nearest).map(|()| format!("overlayfs, in {}", folder.display()));
        let network = coracle_network::try_kernel().map(|()| "veth and nftables".into());
        findings.extend([("storage", outcome(overlay)), ("network", outcome(network))]);
        findings.push(("cgroups", cgroups(coracle_runtime::check_cgroups())));
    }
    findings.extend(for_users.into_iter().flatten());
    findings
}

fn kernel(release: &str) -> Finding {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or_default());
    let (major, minor) = OLDEST_KERNEL;
    match numbers.next().zip(numbers.next()) >= Some(OLDEST_KERNEL) {
        true => Finding::fine(format!("Linux {release}")),
        false => {
            Broken(Lack::new(format!("Linux {release} is too old"), format!("install Linux {major}.{minor} or newer")))
        }
    }
}

fn cgroups(checked: Result<Option<Lack>, Error>) -> Finding {
    match checked {
        Ok(Some(lack)) => Limited(lack),
        other => outcome(other.map(|_| "limits on CPU, memory and processes are enforced".into())),
    }
}

/// The errors of setting up end in their advice.
fn outcome(tried: Result<String, impl Display>) -> Finding {
    tried.map_or_else(
        |error| {
            let text = error.to_string();
            let (problem, fix) = text.split_once("; ").unwrap_or((&text, "see docs/isolation.md for what is needed"));
            Broken(Lack::new(problem, fix))
        },
        Finding::Fine,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let releases = ["5.4.0-150-generic", "5.12-rc1", "5.15.167.4-microsoft-standard-WSL2", "10.1", "4.19.1", ""];
        let is_fine = releases.map(|release| matches!(kernel(release), Finding::Fine(_)));
        assert_eq!(is_fine, [false, true, true, true, false, false]);
    }
}
