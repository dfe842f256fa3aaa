//! Sysctls that a pod's own namespaces cover.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::rootless::ids::GROUPS;
use crate::{Error, Result};

const LAST_PING_GROUP: u32 = i32::MAX as u32;
const IPC_PREFIXES: [&str; 4] = ["kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"];

#[derive(Debug)]
pub(super) struct Setting {
    name: String,
    file: PathBuf,
    value: String,
}

/// The defaults and then the pod's own, refusing any that would change the host.
pub(super) fn resolve(asked: &[(String, String)], host_network: bool, host_ipc: bool) -> Result<Vec<Setting>> {
    let resolve = |(name, value): (&str, &str)| {
        // In the dotted form, a slash stands for a dot in a link's name.
        let dotted = name.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
        let swap = |c| match c {
            '.' if dotted => '/',
            '/' if dotted => '.',
            other => other,
        };
        let path: String = name.chars().map(swap).collect();
        let is_ipc = IPC_PREFIXES.iter().any(|prefix| path.starts_with(prefix));
        let why = match path.starts_with("net/") {
            _ if path.split('/').any(|part| matches!(part, "" | "." | "..")) => "is malformed",
            true if host_network => "is not allowed with host net enabled",
            false if is_ipc && host_ipc => "is not allowed with host ipc enabled",
            false if !is_ipc => "is not known to be namespaced",
            _ => {
                return Ok(Setting { name: name.into(), file: Path::new("/proc/sys").join(path), value: value.into() });
            }
        };
        Err(Error::Refused(format!("sysctl {name:?} {why}")))
    };
    let asked = asked.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    // Any user may listen on any port and may ping, as under containerd and Docker.
    let all_groups = format!("0 {}", GROUPS.last().min(LAST_PING_GROUP));
    let defaults = [("net.ipv4.ip_unprivileged_port_start", "0"), ("net.ipv4.ping_group_range", &all_groups)];
    defaults.into_iter().filter(|_| !host_network).chain(asked).map(resolve).collect()
}

impl Setting {
    /// Applies to the calling thread's namespaces.
    pub fn apply(&self) -> Result<()> {
        let written = std::fs::File::options().write(true).open(&self.file);
        let written = written.and_then(|mut file| file.write_all(self.value.as_bytes()));
        written.context(format_args!("set the sysctl {} to {:?}", self.name, self.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, on_host: bool) -> Option<PathBuf> {
        Some(resolve(&[(name.into(), "1".into())], on_host, on_host).ok()?.pop()?.file)
    }

    #[test]
    fn only_a_pods_own_sysctls_resolve() {
        for name in ["net.ipv4.conf.eth0/7.rp_filter", "net/ipv4/conf/eth0.7/rp_filter"] {
            assert_eq!(file(name, false).unwrap(), Path::new("/proc/sys/net/ipv4/conf/eth0.7/rp_filter"));
        }
        assert!(file("kernel.shm_rmid_forced", false).is_some());
        for name in ["vm.swappiness", "kernel.panic", "net/../vm/swappiness", "net.//.vm.swappiness"] {
            assert_eq!(file(name, false), None, "{name}");
        }
        assert_eq!((file("net.core.somaxconn", true), file("kernel.sem", true)), (None, None));
    }
}
