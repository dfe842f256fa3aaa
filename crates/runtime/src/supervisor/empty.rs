//! The mount namespace that containers start from. It holds one mount, so copying it costs the same however many
//! pods run, and no mount of the host's is ever inside a container.

use std::fs::File;
use std::io::{self, Write};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountAttrFlags, MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::process::{fchdir, pivot_root};
use rustix::thread::UnshareFlags;

use crate::kernel::{READ_ONLY, attach, enter, new_mount, own_namespace, restrict, unshare};

/// The one file there: a program that sleeps for ever, to be process 1 of a shared PID namespace.
pub(crate) const PAUSE: &str = "/pause";

/// The ELF machine, and a loop around `pause()`: `mov eax, 34; syscall; jmp` back.
#[cfg(target_arch = "x86_64")]
const SLEEP: (u16, &[u8]) = (62, &[0xb8, 34, 0, 0, 0, 0x0f, 0x05, 0xeb, 0xf7]);
/// The ELF machine, and a loop around `ppoll` of nothing: `mov x8, 73; svc 0; b` back. Registers start at zero.
#[cfg(target_arch = "aarch64")]
const SLEEP: (u16, &[u8]) = (183, &[0x28, 0x09, 0x80, 0xd2, 0x01, 0, 0, 0xd4, 0xfe, 0xff, 0xff, 0x17]);

/// Makes the namespace, and returns to `home`.
pub(super) fn create(home: &File) -> io::Result<File> {
    unshare(UnshareFlags::NEWNS)?;
    let made = empty_this_namespace();
    enter(home).and(made)
}

fn empty_this_namespace() -> io::Result<File> {
    let namespace = own_namespace("mnt")?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let root = new_mount("tmpfs", &["mode=755"], MountAttrFlags::empty())?;
    let pause =
        rustix::fs::openat(&root, &PAUSE[1..], OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fchmod(&pause, Mode::from_raw_mode(0o555))?;
    File::from(pause).write_all(&pause_program())?;
    restrict(&root, READ_ONLY, false)?;
    attach(&root, "/proc")?;
    fchdir(&root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(namespace)
}

/// A static executable of one segment. Running a copy of ourselves instead would put our program in the pod's reach.
fn pause_program() -> Vec<u8> {
    const BASE: u64 = 0x40_0000;
    const HEADER: u64 = 64;
    const SEGMENT: u64 = 56;
    let (machine, code) = SLEEP;
    let size = HEADER + SEGMENT + code.len() as u64;
    // Each field with its width: the file's header, then that of a segment to read and execute.
    let header = [(2, 2), (machine.into(), 2), (1, 4), (BASE + HEADER + SEGMENT, 8), (HEADER, 8), (0, 8), (0, 4)];
    let sizes = [(HEADER, 2), (SEGMENT, 2), (1, 2), (0, 6)];
    let segment = [(1, 4), (5, 4), (0, 8), (BASE, 8), (BASE, 8), (size, 8), (size, 8), (0x1_0000, 8)];
    let fields = header.into_iter().chain(sizes).chain(segment);
    let mut program = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    program.extend(fields.flat_map(|(value, width): (u64, usize)| value.to_le_bytes().into_iter().take(width)));
    program.extend(code);
    program
}
