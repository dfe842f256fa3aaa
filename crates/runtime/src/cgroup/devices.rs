//! Keeps containers to the standard devices and those that they were given: by a list on v1, by a BPF program on v2.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::set;
use crate::error::Context;
use crate::kernel::check;
use crate::{Device, Error, Result};

/// The character devices that every container has, with their major and minor numbers.
pub(crate) const STANDARD_DEVICES: [(&str, u32, u32); 6] =
    [("null", 1, 3), ("zero", 1, 5), ("full", 1, 7), ("random", 1, 8), ("urandom", 1, 9), ("tty", 5, 0)];

/// On v1, the cgroup of the containers that have no others.
pub(super) const STANDARD: &str = "standard";
/// The permissions, with the bit that each has on v2.
const ACCESS: [(char, u32); 3] = [('m', MKNOD), ('r', 2), ('w', 4)];
const MKNOD: u32 = 1;
const ALL_ACCESS: u32 = 7;

/// Devices that may be used, and how.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    is_block: bool,
    major: u32,
    minor: Option<u32>,
    access: u32,
}

impl Rule {
    pub fn of(Device { source, permissions, .. }: &Device) -> Result<Self> {
        let file = source.metadata().context(format_args!("find the device {}", source.display()))?;
        let (is_block, number) = (file.file_type().is_block_device(), file.rdev());
        if !is_block && !file.file_type().is_char_device() {
            return Err(Error::Refused(format!("{} is not a device node", source.display())));
        }
        // Making a node is always allowed, so no rule is empty.
        let access =
            ACCESS.iter().filter(|(letter, _)| permissions.contains(*letter)).fold(MKNOD, |all, it| all | it.1);
        Ok(Self { is_block, major: rustix::fs::major(number), minor: Some(rustix::fs::minor(number)), access })
    }

    fn line(self) -> String {
        let letters: String = ACCESS.iter().filter(|(_, bit)| self.access & bit != 0).map(|it| it.0).collect();
        let minor = self.minor.map_or("*".into(), |number| number.to_string());
        format!("{} {}:{minor} {letters}", if self.is_block { 'b' } else { 'c' }, self.major)
    }
}

/// The standard devices, `ptmx`, every terminal that it makes, and those that were given.
fn allowed(given: &[Rule]) -> impl Iterator<Item = Rule> {
    let standard = STANDARD_DEVICES.into_iter().map(|(_, major, minor)| (major, Some(minor)));
    let rule = |(major, minor)| Rule { is_block: false, major, minor, access: ALL_ACCESS };
    standard.chain([(5, Some(2)), (136, None)]).map(rule).chain(given.iter().copied())
}

/// A container's cgroup under the cluster's, on v1.
pub(super) fn folder_for(top: &Path, container: &str) -> PathBuf {
    Some(top.join(container)).filter(|own| own.exists()).unwrap_or_else(|| top.join(STANDARD))
}

pub(super) fn restrict(folder: &Path, given: &[Rule]) -> Result<()> {
    std::fs::create_dir_all(folder).context(format_args!("create {}", folder.display()))?;
    set(folder, "devices.deny", "a")?;
    // Making a node is harmless while it cannot be opened.
    let mut rules = allowed(given).map(Rule::line).chain(["c *:* m".into(), "b *:* m".into()]);
    rules.try_for_each(|rule| set(folder, "devices.allow", rule))
}

pub(super) fn filter(folder: &Path, given: &[Rule]) -> io::Result<()> {
    const ATTACH: libc::c_long = 8;
    const CGROUP_DEVICE: u32 = 6;
    const ALLOW_MULTI: u32 = 2;
    static PROGRAM: OnceLock<OwnedFd> = OnceLock::new();

    let own = (!given.is_empty()).then(|| load(&program(given))).transpose()?;
    let program = match own.as_ref().or(PROGRAM.get()) {
        Some(program) => program,
        None => load(&program(&[])).map(|loaded| PROGRAM.get_or_init(|| loaded))?,
    };
    let cgroup = File::open(folder)?;
    let request = [cgroup.as_raw_fd() as u32, program.as_raw_fd() as u32, CGROUP_DEVICE, ALLOW_MULTI];
    // SAFETY: the request is laid out as `bpf_attr` is for this command, and the kernel only reads it.
    check(unsafe { libc::syscall(libc::SYS_bpf, ATTACH, &raw const request, size_of_val(&request)) }).map(drop)
}

/// An opcode, the source and destination registers, an offset and a constant.
#[repr(C)]
struct Instruction(u8, u8, i16, u32);

fn program(given: &[Rule]) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const SET: u8 = 0xb7;
    const SHIFT_RIGHT: u8 = 0x77;
    const AND: u8 = 0x57;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const SKIP_IF_ANY_BIT: u8 = 0x45;
    const EXIT: u8 = 0x95;
    const BLOCK: u32 = 1;
    const CHARACTER: u32 = 2;
    let [kind, access, major, minor] = [2, 3, 4, 5];

    // Register 1 points at the request: the access and the kind in one word, then the major and the minor.
    let load = |register: u8, offset| Instruction(LOAD_WORD, 1 << 4 | register, offset, 0);
    let answer = |allow| [Instruction(SET, 0, 0, allow), Instruction(EXIT, 0, 0, 0)];
    let mut program = vec![load(kind, 0), load(access, 0), load(major, 4), load(minor, 8)];
    program.extend([Instruction(AND, kind, 0, 0xffff), Instruction(SHIFT_RIGHT, access, 0, 16)]);
    let mut allow_if = |tests: &[(u8, u8, u32)]| {
        for (done, &(skip, register, value)) in tests.iter().enumerate() {
            program.push(Instruction(skip, register, (tests.len() - done + 1) as i16, value));
        }
        program.extend(answer(1));
    };
    let is = |register, value| (SKIP_UNLESS_EQUAL, register, value);
    allow_if(&[is(access, MKNOD)]);
    for rule in allowed(given) {
        let tests = [is(kind, if rule.is_block { BLOCK } else { CHARACTER }), is(major, rule.major)].into_iter();
        let denied = (rule.access != ALL_ACCESS).then_some((SKIP_IF_ANY_BIT, access, ALL_ACCESS & !rule.access));
        allow_if(&tests.chain(rule.minor.map(|number| is(minor, number))).chain(denied).collect::<Vec<_>>());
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
