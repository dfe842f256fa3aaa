//! Without root: the part of cgroup v2 that the user may write, if there is one.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Cgroup;
use super::cluster::{CONTROLLERS, MOUNT, is_unified};
use crate::Lack;

const START_IN_SCOPE: &str = "start Coracle with `systemd-run --user --scope coracle up`";
const DELEGATE: &str = "put `[Service]` and `Delegate=cpu memory pids` in \
    /etc/systemd/system/user@.service.d/delegate.conf, run `sudo systemctl daemon-reload`, and log in again";

/// The highest of this process's cgroups in which it may make others and move processes.
fn top() -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok().filter(|_| is_unified())?;
    let own = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let is_ours = |folder: &PathBuf| {
        ["", "cgroup.procs", "cgroup.subtree_control"]
            .iter()
            .all(|file| access(folder.join(file), Access::WRITE_OK).is_ok())
    };
    own.ancestors().map(|group| Path::new(MOUNT).join(group)).take_while(is_ours).last()
}

impl Cgroup {
    pub(super) fn delegated(name: &str) -> Self {
        let top = top();
        let offered = top.as_ref().and_then(|top| fs::read_to_string(top.join("cgroup.controllers")).ok());
        let is_offered = |name: &&str| offered.iter().flat_map(|names| names.split_whitespace()).any(|it| it == *name);
        let lacks = CONTROLLERS.into_iter().filter(|name| !is_offered(name)).map(String::from).collect();
        Self { lacks, is_absent: top.is_none(), ..Self::at(&top.unwrap_or(MOUNT.into()).join(name)) }
    }

    /// Why some limits cannot be enforced, if so.
    pub fn lack(&self) -> Option<Lack> {
        let lost = "limits are not enforced, and pods have no usage figures";
        Some(match self.is_absent {
            true if is_unified() => Lack::new(format!("no cgroup is delegated to this user: {lost}"), START_IN_SCOPE),
            true => Lack::new(
                format!("cgroup v1 cannot be used without root: {lost}"),
                "boot with systemd.unified_cgroup_hierarchy=1, or run as root",
            ),
            false if self.lacks.is_empty() => return None,
            false => {
                let names = self.lacks.join(" and ");
                Lack::new(
                    format!("the user's cgroup lacks the {names} controller: such limits are not enforced"),
                    DELEGATE,
                )
            }
        })
    }
}
