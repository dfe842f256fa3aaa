//! Builds a container's mounts. They are gathered as descriptors in the cluster's namespace, and put together in the
//! container's, where no path can lead to the host.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, lchown, symlink};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, fstat, mknodat};
use rustix::mount::{MountAttrFlags, MountPropagationFlags};

use super::plan::{Device, Program, Root};
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::files::if_present;
use crate::kernel::{INERT, READ_ONLY, attach, copy_mount, new_mount, propagate, restrict};
use crate::rootless::ids::GROUPS;
use crate::{Error, Mount, Propagation, Result, is_rootless};

pub(crate) const MASKED_IN_PROC: [&str; 10] = [
    "acpi",
    "asound",
    "interrupts",
    "kcore",
    "keys",
    "latency_stats",
    "sched_debug",
    "scsi",
    "timer_list",
    "timer_stats",
];
pub(crate) const READ_ONLY_IN_PROC: [&str; 5] = ["bus", "fs", "irq", "sys", "sysrq-trigger"];
pub(crate) const MASKED_IN_SYS: [&str; 2] = ["firmware", "devices/virtual/powercap"];
const LINKS_IN_DEV: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/core", "/proc/kcore"),
];
const TTY_GROUP: u32 = 5;
const NO_PROGRAMS: MountAttrFlags = INERT.difference(MountAttrFlags::MOUNT_ATTR_NODEV);

pub(super) struct Mounts<'a> {
    root: &'a Root,
    program: &'a Program,
    overlay: OwnedFd,
    proc: OwnedFd,
    sys: OwnedFd,
    /// By their names under `/sys/fs/cgroup`; v2's has none.
    cgroups: Vec<(&'static str, OwnedFd)>,
    volumes: Vec<OwnedFd>,
    /// Without root no node can be made, so the host's are mounted.
    devices: Vec<OwnedFd>,
}

fn copy(path: &Path, way: Propagation) -> Result<OwnedFd> {
    let way = match way {
        Propagation::None => MountPropagationFlags::PRIVATE,
        Propagation::HostToContainer => MountPropagationFlags::DOWNSTREAM,
        Propagation::Bidirectional => MountPropagationFlags::SHARED,
    };
    let mount = copy_mount(CWD, path).and_then(|mount| propagate(&mount, way).map(|()| mount));
    mount.context(format_args!("mount {}", path.display()))
}

fn create_folder(path: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

fn is_folder(file: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(fstat(file)?.st_mode).is_dir())
}

impl<'a> Mounts<'a> {
    pub fn gather(root: &'a Root, cgroup: &Cgroup, program: &'a Program) -> Result<Self> {
        let sys_attributes = if program.privileged { INERT } else { INERT | READ_ONLY };
        let show = |(name, folder): (_, std::path::PathBuf)| {
            let mount = copy(&folder, Propagation::None)?;
            // v1's lists of devices and CPUs are shared with others.
            let attributes = if matches!(name, "devices" | "cpuset") { INERT | READ_ONLY } else { sys_attributes };
            restrict(&mount, attributes, true).context("mount the cgroup").map(|()| (name, mount))
        };
        let cgroups = cgroup.hierarchies().into_iter().chain(cgroup.unified().map(|folder| ("", folder.into())));
        let devices = root.devices.iter().filter(|_| is_rootless());
        let devices = devices.map(|device| copy(&Path::new("/dev").join(&device.path), Propagation::None));
        Ok(Self {
            devices: devices.collect::<Result<_>>()?,
            root,
            program,
            overlay: copy(&root.overlay, Propagation::None)?,
            proc: new_mount("proc", &[], INERT).context("mount /proc")?,
            sys: new_mount("sysfs", &[], sys_attributes).context("mount /sys")?,
            cgroups: cgroups.map(show).collect::<Result<_>>()?,
            volumes: root.mounts.iter().map(|mount| copy(&mount.source, mount.propagation)).collect::<Result<_>>()?,
        })
    }

    pub fn assemble(self) -> Result<()> {
        // Covering the empty root spares the unmount, and its wait, that a pivot would need.
        attach(&self.overlay, "/").context("mount the root")?;
        let enter = rustix::process::fchdir(&self.overlay).and_then(|()| rustix::process::chroot("."));
        enter.context("enter the root")?;
        for folder in ["/proc", "/sys", "/dev"] {
            if !(create_folder(folder).is_ok() && fs::symlink_metadata(folder).is_ok_and(|file| file.is_dir())) {
                return Err(Error::Refused(format!("{folder} must be a folder in the image, or absent")));
            }
        }
        for folder in &self.root.writable {
            let bound = create_mount_point(folder, true).and_then(|place| mount_at(&copy_mount(CWD, &place)?, &place));
            bound.context(format_args!("mount the image's volume {folder:?}"))?;
        }
        let dev = self.mount_dev().context("mount /dev")?;
        self.mount_sys(&dev).context("mount /sys")?;
        self.mount_volumes()?;
        let working_dir = &self.program.working_dir;
        create_folder(working_dir).context(format_args!("create the working directory {working_dir:?}"))?;
        // Last, so that none of the paths above could pass through its links to open files.
        self.mount_proc(&dev).context("mount /proc")?;
        if self.root.read_only {
            restrict(&self.overlay, READ_ONLY, false).context("make the root read-only")?;
        }
        Ok(())
    }

    fn mount_dev(&self) -> io::Result<OwnedFd> {
        let dev = new_mount("tmpfs", &["mode=755", "size=64m"], MountAttrFlags::MOUNT_ATTR_NOSUID)?;
        attach(&dev, "/dev")?;
        for (index, Device { path, mode, number, gid }) in self.root.devices.iter().enumerate() {
            let path = Path::new("/dev").join(path);
            path.parent().filter(|parent| *parent != "/dev").map_or(Ok(()), create_folder)?;
            if let Some(node) = self.devices.get(index) {
                File::create(&path)?;
                attach(node, path)?;
                continue;
            }
            mknodat(CWD, &path, FileType::from_raw_mode(*mode), Mode::from_raw_mode(*mode), *number)?;
            if *gid != 0 {
                lchown(path, None, Some(*gid))?;
            }
        }
        LINKS_IN_DEV.iter().try_for_each(|(link, target)| symlink(target, link))?;
        ["/dev/pts", "/dev/mqueue"].iter().try_for_each(create_folder)?;
        let group = format!("gid={}", GROUPS.or_root(TTY_GROUP));
        attach(new_mount("devpts", &["ptmxmode=0666", "mode=0620", &group], NO_PROGRAMS)?, "/dev/pts")?;
        attach(new_mount("mqueue", &[], INERT)?, "/dev/mqueue")?;
        Ok(dev)
    }

    fn mount_sys(&self, dev: &OwnedFd) -> io::Result<()> {
        let top = Path::new("/sys/fs/cgroup");
        attach(&self.sys, "/sys")?;
        if let [("", unified)] = &self.cgroups[..] {
            attach(unified, top)?;
        } else {
            let holder = new_mount("tmpfs", &["mode=755"], INERT)?;
            attach(&holder, top)?;
            for (name, mount) in &self.cgroups {
                create_folder(top.join(name))?;
                attach(mount, top.join(name))?;
            }
            restrict(holder, READ_ONLY, false)?;
        }
        self.mask("/sys", &MASKED_IN_SYS, dev)
    }

    fn mount_proc(&self, dev: &OwnedFd) -> io::Result<()> {
        attach(&self.proc, "/proc")?;
        for name in READ_ONLY_IN_PROC.iter().filter(|_| self.root.mask_paths) {
            if let Some(mount) = if_present(copy_mount(&self.proc, name))? {
                restrict(&mount, READ_ONLY, true)?;
                attach(mount, Path::new("/proc").join(name))?;
            }
        }
        self.mask("/proc", &MASKED_IN_PROC, dev)
    }

    fn mask(&self, folder: &str, names: &[&str], dev: &OwnedFd) -> io::Result<()> {
        for path in names.iter().filter(|_| self.root.mask_paths).map(|name| Path::new(folder).join(name)) {
            match if_present(path.metadata())? {
                Some(file) if file.is_dir() => attach(new_mount("tmpfs", &[], INERT | READ_ONLY)?, path)?,
                Some(_) => attach(copy_mount(dev, "null")?, path)?,
                None => {}
            }
        }
        Ok(())
    }

    fn mount_volumes(&self) -> Result<()> {
        let volumes = || self.root.mounts.iter().zip(&self.volumes);
        let seal = |Mount { read_only, recursive_read_only, .. }: &Mount, volume| match read_only {
            true => restrict(volume, READ_ONLY, *recursive_read_only),
            false => Ok(()),
        };
        // A volume that others are mounted in stays writable until their mount points are made.
        let holds_others = |outer: &Mount| {
            let inside = |inner: &Mount| {
                inner.destination != outer.destination && inner.destination.starts_with(&outer.destination)
            };
            !outer.recursive_read_only && self.root.mounts.iter().any(inside)
        };
        for (mount, volume) in volumes() {
            let sealed = if holds_others(mount) { Ok(()) } else { seal(mount, volume) };
            let mounted = sealed.and_then(|()| mount_at(volume, &mount.destination));
            mounted.context(format_args!("mount a volume at {:?}", mount.destination))?;
        }
        let mut outer = volumes().filter(|(mount, _)| holds_others(mount));
        outer.try_for_each(|(mount, volume)| seal(mount, volume)).context("make a volume read-only")
    }
}

fn mount_at(volume: &OwnedFd, destination: &Path) -> io::Result<()> {
    let place = create_mount_point(destination, is_folder(volume)?)?;
    if place == Path::new("/") || place.starts_with("/proc") {
        return Err(io::Error::other("nothing may be mounted over the root or in /proc"));
    }
    if place.is_dir() != is_folder(volume)? {
        return Err(io::Error::other("one is a file and the other a folder"));
    }
    attach(volume, place)
}

/// Makes what is missing of a path, through links that lead nowhere yet, and gives the real path.
fn create_mount_point(path: &Path, folder: bool) -> io::Result<std::path::PathBuf> {
    if let Some(real) = if_present(path.canonicalize())? {
        return Ok(real);
    }
    let parent = create_mount_point(path.parent().ok_or(io::ErrorKind::NotFound)?, true)?;
    let place = parent.join(path.file_name().ok_or(io::ErrorKind::InvalidInput)?);
    // A loop of links has already failed above.
    if let Ok(target) = place.read_link() {
        return create_mount_point(&parent.join(target), folder);
    }
    if folder {
        create_folder(&place)?;
    } else {
        File::options().append(true).create(true).mode(0o644).open(&place)?;
    }
    Ok(place)
}
