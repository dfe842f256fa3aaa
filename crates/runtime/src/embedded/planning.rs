//! Turns a container's specification and its image into the plan that its first process follows.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Host;
use super::pod::Pod;
use super::user::User;
use crate::cgroup::STANDARD_DEVICES;
use crate::error::Context;
use crate::supervisor::plan::{Device, Plan, Program, Root};
use crate::{ContainerSpec, Error, ImageConfig, Mount, Result, capabilities, seccomp};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Linux's signals, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
    TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

pub(super) fn plan(
    host: &Host,
    pod: &Pod,
    spec: &ContainerSpec,
    image: &ImageConfig,
    overlay: PathBuf,
) -> Result<Plan> {
    let security = &spec.security;
    let User { uid, gid, groups, home } = User::in_root(&overlay, &image.user, security)?;
    let available = rustix::thread::capabilities(None).context("read our capabilities")?.permitted;
    let granted = capabilities::granted(security, available)?;
    let working_dir = spec.working_dir.as_ref().filter(|dir| !dir.is_empty()).unwrap_or(&image.working_dir);
    let program = Program {
        args: arguments(spec, image)?,
        env: environment(spec, image, &pod.hostname, &home),
        working_dir: Path::new("/").join(working_dir),
        uid,
        gid,
        groups,
        capabilities: granted.bits(),
        privileged: security.privileged,
        no_new_privileges: security.no_new_privileges,
        seccomp: if security.privileged { None } else { seccomp::compile(&security.seccomp, granted)? },
        oom_score_adj: spec.oom_score_adj,
        ignores_children: false,
    };
    let root = Root {
        overlay,
        read_only: security.read_only_root,
        writable: image
            .volumes
            .iter()
            .filter(|_| security.read_only_root)
            .map(|path| Path::new("/").join(path))
            .collect(),
        mask_paths: !security.privileged && !security.unmasked_proc,
        mounts: mounts(pod.mounts(host), spec),
        devices: devices(security.privileged),
    };
    Ok(Plan { program, namespaces: pod.namespaces(host), root: Some(root) })
}

fn arguments(spec: &ContainerSpec, image: &ImageConfig) -> Result<Vec<String>> {
    // `ENTRYPOINT [""]` is how an image clears the one that it inherits.
    let entrypoint = if image.entrypoint == [""] { &[][..] } else { &image.entrypoint };
    let args = match (&spec.command[..], &spec.args[..]) {
        ([], []) => [entrypoint, &image.cmd].concat(),
        ([], args) => [entrypoint, args].concat(),
        (command, args) => [command, args].concat(),
    };
    Some(args).filter(|args| !args.is_empty()).ok_or_else(|| Error::Refused("no command specified".into()))
}

fn environment(spec: &ContainerSpec, image: &ImageConfig, hostname: &str, home: &str) -> Vec<String> {
    let defaults = [("PATH", DEFAULT_PATH), ("HOSTNAME", hostname), ("HOME", home)];
    let defaults = defaults.into_iter().chain(spec.tty.then_some(("TERM", "xterm")));
    let from_image = image.env.iter().filter_map(|entry| entry.split_once('='));
    let from_spec = spec.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let (mut entries, mut places) = (Vec::new(), HashMap::new());
    for (name, value) in defaults.chain(from_image).chain(from_spec) {
        let place = *places.entry(name).or_insert(entries.len());
        entries.resize(entries.len().max(place + 1), String::new());
        entries[place] = format!("{name}={value}");
    }
    entries
}

fn mounts(standard: [Mount; 2], spec: &ContainerSpec) -> Vec<Mount> {
    let absolute = |mount: &Mount| Mount { destination: Path::new("/").join(&mount.destination), ..mount.clone() };
    // Read-only keeps a node's owner and mode as they are, and does not keep it from being written.
    let node = |device: &crate::Device| {
        let (source, destination) = (device.source.clone(), device.destination.clone());
        Mount { source, destination, read_only: true, ..Mount::default() }
    };
    let mut mounts: Vec<_> = spec.mounts.iter().map(absolute).chain(spec.devices.iter().map(node)).collect();
    // A volume at such a place, or above it, replaces the standard mount.
    let covered = |mount: &Mount| mounts.iter().any(|volume| mount.destination.starts_with(&volume.destination));
    let standard: Vec<_> = standard.into_iter().filter(|mount| !covered(mount)).collect();
    mounts.extend(standard);
    mounts.sort_by_key(|mount| mount.destination.components().count());
    mounts
}

/// The standard devices, and all of the host's for a privileged container.
fn devices(privileged: bool) -> Vec<Device> {
    let standard = |(name, major, minor): (&str, u32, u32)| Device {
        path: name.into(),
        mode: libc::S_IFCHR | 0o666,
        number: rustix::fs::makedev(major, minor),
        gid: 0,
    };
    let mut devices = Vec::from(STANDARD_DEVICES.map(standard));
    let is_own = |path: &Path| {
        let names = ["pts", "ptmx", "shm", "mqueue", "console", "fd", "core", "stdin", "stdout", "stderr"];
        names.into_iter().chain(STANDARD_DEVICES.map(|(name, ..)| name)).any(|name| path == name)
    };
    let mut folders = Vec::from_iter(privileged.then(PathBuf::new));
    while let Some(folder) = folders.pop() {
        for entry in Path::new("/dev").join(&folder).read_dir().into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            let Some(file) = entry.metadata().ok().filter(|_| !is_own(&path) && path.to_str().is_some()) else {
                continue;
            };
            if file.is_dir() {
                folders.push(path);
            } else if file.file_type().is_char_device() || file.file_type().is_block_device() {
                devices.push(Device { path, mode: file.mode(), number: file.rdev(), gid: file.gid() });
            }
        }
    }
    devices
}

/// The number of `SIGTERM`, `TERM`, `15` or `SIGRTMIN+3`. No name at all means SIGTERM.
pub(super) fn signal_number(name: &str) -> Result<i32> {
    const REAL_TIME: [(&str, i32); 2] = [("RTMIN", 34), ("RTMAX", 64)];
    let upper = name.to_ascii_uppercase();
    let short = match upper.strip_prefix("SIG").unwrap_or(&upper) {
        "" => "TERM",
        "IOT" => "ABRT",
        "CLD" => "CHLD",
        "POLL" => "IO",
        short => short,
    };
    let real_time = REAL_TIME.iter().find_map(|(prefix, base)| match short.strip_prefix(prefix)? {
        "" => Some(*base),
        offset => Some(base + i32::from(offset.parse::<i8>().ok()?)),
    });
    let ordinary = SIGNALS.split(' ').zip(1..).find_map(|(known, number)| (known == short).then_some(number));
    let number = ordinary.or(real_time).or(short.parse().ok()).filter(|number| (1..=64).contains(number));
    number.ok_or_else(|| Error::Refused(format!("unknown stop signal {name:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_command_replaces_the_entrypoint_and_its_arguments() {
        let image = ImageConfig { entrypoint: words("entry"), cmd: words("cmd"), ..ImageConfig::default() };
        for (command, args, whole) in [("", "", "entry cmd"), ("", "a", "entry a"), ("c", "", "c"), ("c", "a", "c a")] {
            let spec = ContainerSpec { command: words(command), args: words(args), ..ContainerSpec::default() };
            assert_eq!(arguments(&spec, &image).unwrap(), words(whole));
        }
        assert!(arguments(&ContainerSpec::default(), &ImageConfig::default()).is_err());
    }

    #[test]
    fn later_variables_win() {
        let image = ImageConfig { env: words("PATH=/bin A=1 B=x=y"), ..ImageConfig::default() };
        let spec = ContainerSpec { env: vec![("A".into(), "2".into())], ..ContainerSpec::default() };
        assert_eq!(environment(&spec, &image, "web", "/"), words("PATH=/bin HOSTNAME=web HOME=/ A=2 B=x=y"));
    }

    #[test]
    fn signals_go_by_name_or_number() {
        let names = ["", "SIGQUIT", "winch", "9", "SIGSYS", "SIGRTMIN+3", "SIGRTMAX-1"];
        let numbers = [libc::SIGTERM, libc::SIGQUIT, libc::SIGWINCH, libc::SIGKILL, libc::SIGSYS, 37, 63];
        assert_eq!(names.map(|name| signal_number(name).unwrap()), numbers);
        assert!(signal_number("SIGNOPE").is_err() && signal_number("0").is_err());
    }
}
