//! Keeps containers to the standard devices: by a list on v1, by a BPF program on v2.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use super::set;
use crate::Result;
use crate::kernel::check;

/// The character devices that every container has, with their major and minor numbers.
pub(crate) const STANDARD_DEVICES: [(&str, u32, u32); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];

/// Those, `ptmx`, and every terminal that it makes.
fn allowed() -> impl Iterator<Item = (u32, Option<u32>)> {
    STANDARD_DEVICES.into_iter().map(|(_, major, minor)| (major, Some(minor))).chain([(5, Some(2)), (136, None)])
}

pub(super) fn restrict(folder: &Path) -> Result<()> {
    set(folder, "devices.deny", "a")?;
    let rules =
        allowed().map(|(major, minor)| format!("c {major}:{} rwm", minor.map_or("*".into(), |n| n.to_string())));
    // Making a node is harmless while it cannot be opened.
    rules.chain(["c *:* m".into(), "b *:* m".into()]).try_for_each(|rule| set(folder, "devices.allow", rule))
}

pub(super) fn filter(folder: &Path) -> io::Result<()> {
    const ATTACH: libc::c_long = 8;
    const CGROUP_DEVICE: u32 = 6;
    const ALLOW_MULTI: u32 = 2;
    static PROGRAM: OnceLock<OwnedFd> = OnceLock::new();

    let program = match PROGRAM.get() {
        Some(program) => program,
        None => load(&program()).map(|loaded| PROGRAM.get_or_init(|| loaded))?,
    };
    let cgroup = File::open(folder)?;
    let request = [cgroup.as_raw_fd() as u32, program.as_raw_fd() as u32, CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: the request is laid out as `bpf_attr` is for this command, and the kernel only reads it.
    check(unsafe { libc::syscall(libc::SYS_bpf, ATTACH, &raw const request, size_of_val(&request)) }).map(drop)
}

/// An opcode, the source and destination registers, an offset and a constant.
#[repr(C)]
struct Instruction(u8, u8, i16, u32);

fn program() -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const SET: u8 = 0xb7;
    const SHIFT_RIGHT: u8 = 0x77;
    const AND: u8 = 0x57;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const EXIT: u8 = 0x95;
    const MKNOD: u32 = 1;
    const CHARACTER: u32 = 2;
    let [kind, access, major, minor] = [2, 3, 4, 5];

    // Register 1 points at the request: the access and the kind in one word, then the major and the minor.
    let load = |register: u8, offset| Instruction(LOAD_WORD, 1 << 4 | register, offset, 0);
    let answer = |allow| [Instruction(SET, 0, 0, allow), Instruction(EXIT, 0, 0, 0)];
    let mut program = vec![load(kind, 0), load(access, 0), load(major, 4), load(minor, 8)];
    program.extend([Instruction(AND, kind, 0, 0xffff), Instruction(SHIFT_RIGHT, access, 0, 16)]);
    let mut allow_if = |tests: &[(u8, u32)]| {
        for (done, &(register, value)) in tests.iter().enumerate() {
            program.push(Instruction(SKIP_UNLESS_EQUAL, register, (tests.len() - done + 1) as i16, value));
        }
        program.extend(answer(1));
    };
    allow_if(&[(access, MKNOD)]);
    for device in allowed() {
        let tests = [(kind, CHARACTER), (major, device.0)].into_iter().chain(device.1.map(|number| (minor, number)));
        allow_if(&tests.collect::<Vec<_>>());
    }
    program.extend(answer(0));
    program
}

fn load(program: &[Instruction]) -> io::Result<OwnedFd> {
    const LOAD: libc::c_long = 5;
    const CGROUP_DEVICE: u32 = 15;
    #[repr(C)]
    struct Request(u32, u32, u64, u64);

    let request = Request(CGROUP_DEVICE, program.len() as u32, program.as_ptr() as u64, c"Apache-2.0".as_ptr() as u64);
    // SAFETY: the request is laid out as `bpf_attr` is for this command, and what it points at outlives the call.
    let descriptor = check(unsafe { libc::syscall(libc::SYS_bpf, LOAD, &raw const request, size_of_val(&request)) })?;
    // SAFETY: the kernel has just made this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}
