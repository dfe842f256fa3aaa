//! Turns a profile into a classic BPF program, and loads it.

use std::io;

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET};
use serde::{Deserialize, Serialize};
use syscalls::Sysno;

use super::{Comparison, Profile};
use crate::kernel::check;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Filter(Vec<Instruction>);

/// An opcode, how many instructions to skip if a test holds and if not, and a constant.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

fn load(offset: u32) -> Instruction {
    Instruction((BPF_LD | BPF_ABS) as u16, 0, 0, offset)
}

fn jump(test: u32, value: u32, if_so: u8, if_not: u8) -> Instruction {
    Instruction((BPF_JMP | test) as u16, if_so, if_not, value)
}

fn answer(action: u32) -> Instruction {
    Instruction(BPF_RET as u16, 0, 0, action)
}

fn action(name: &str, errno: Option<u16>) -> Result<u32, String> {
    let errno = errno.map_or(libc::EPERM as u32, u32::from);
    Ok(match name {
        "SCMP_ACT_ALLOW" => libc::SECCOMP_RET_ALLOW,
        "SCMP_ACT_LOG" => libc::SECCOMP_RET_LOG,
        "SCMP_ACT_ERRNO" => libc::SECCOMP_RET_ERRNO | errno,
        "SCMP_ACT_TRACE" => libc::SECCOMP_RET_TRACE | errno,
        "SCMP_ACT_TRAP" => libc::SECCOMP_RET_TRAP,
        "SCMP_ACT_KILL" | "SCMP_ACT_KILL_THREAD" => libc::SECCOMP_RET_KILL_THREAD,
        "SCMP_ACT_KILL_PROCESS" => libc::SECCOMP_RET_KILL_PROCESS,
        _ => return Err(format!("the action {name:?} is not supported")),
    })
}

impl Filter {
    pub(super) fn of(profile: &Profile) -> Result<Self, String> {
        let default = action(&profile.default_action, profile.default_errno_ret)?;
        let (mut rules, mut newest) = (Vec::new(), 0);
        for rule in profile.syscalls.iter().flatten() {
            let verdict = verdict(rule.args.as_deref().unwrap_or_default(), action(&rule.action, rule.errno_ret)?)?;
            // Profiles also name the calls of other architectures.
            for call in rule.names.iter().chain(&rule.name).filter_map(|name| name.parse::<Sysno>().ok()) {
                newest = newest.max(call.id());
                rules.push(jump(BPF_JEQ, call.id() as u32, 0, verdict.len() as u8));
                rules.extend(&verdict);
            }
        }
        if matches!(default, libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG) {
            newest = Sysno::last().id();
        }
        let mut program = vec![
            load(ARCH),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            answer(libc::SECCOMP_RET_KILL_PROCESS),
            load(NUMBER),
            // Calls newer than the profile seem not to exist, so that programs fall back. This covers x32's too.
            jump(BPF_JGT, newest as u32, 0, 1),
            answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        program.extend(rules);
        program.push(answer(default));
        if program.len() > libc::BPF_MAXINSNS as usize {
            return Err("it has more rules than the kernel takes".into());
        }
        Ok(Self(program))
    }

    /// Applies the filter to the calling thread and to all that it starts.
    pub fn load(&self) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut().cast() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        // SAFETY: `Instruction` is laid out as `sock_filter`, and the kernel only reads the program.
        check(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) }).map(drop)
    }
}

/// Answers `action` if the comparisons hold, and otherwise goes on with the call's number loaded again.
fn verdict(comparisons: &[Comparison], action: u32) -> Result<Vec<Instruction>, String> {
    if comparisons.is_empty() {
        return Ok(vec![answer(action)]);
    }
    if comparisons.len() > 24 || comparisons.iter().any(|comparison| comparison.index > 5) {
        return Err("a rule compares too many arguments, or one past the sixth".into());
    }
    // As in other runtimes, comparisons that share an argument are alternatives.
    let repeats = |one: &Comparison| comparisons.iter().filter(|other| other.index == one.index).count() > 1;
    let together = if comparisons.iter().any(repeats) { 1 } else { comparisons.len() };
    let mut code = Vec::new();
    for group in comparisons.chunks(together) {
        let mut rest = vec![answer(action)];
        for comparison in group {
            rest = [compare(comparison, rest.len() as u8)?, rest].concat();
        }
        code.extend(rest);
    }
    code.push(load(NUMBER));
    Ok(code)
}

/// Tests a 64-bit argument in halves. It goes straight on if the test holds, and skips `failed` instructions if not.
fn compare(Comparison { index, op, value, value_two }: &Comparison, failed: u8) -> Result<Vec<Instruction>, String> {
    let (test, negated, mask, value) = match op.as_str() {
        "SCMP_CMP_EQ" => (BPF_JEQ, false, u64::MAX, *value),
        "SCMP_CMP_NE" => (BPF_JEQ, true, u64::MAX, *value),
        "SCMP_CMP_GT" => (BPF_JGT, false, u64::MAX, *value),
        "SCMP_CMP_LE" => (BPF_JGT, true, u64::MAX, *value),
        "SCMP_CMP_GE" => (BPF_JGE, false, u64::MAX, *value),
        "SCMP_CMP_LT" => (BPF_JGE, true, u64::MAX, *value),
        "SCMP_CMP_MASKED_EQ" => (BPF_JEQ, false, *value, value_two & value),
        _ => return Err(format!("the comparison {op:?} is not known")),
    };
    let (yes, no) = if negated { (failed, 0) } else { (0, failed) };
    let if_higher = if test == BPF_JEQ { no } else { yes };
    let and = |mask: u64| Instruction((BPF_ALU | BPF_AND) as u16, 0, 0, mask as u32);
    let (low, high) = (ARGUMENTS + 8 * u32::from(*index), (value >> 32) as u32);
    Ok(vec![
        load(low + 4),
        and(mask >> 32),
        jump(BPF_JGT, high, 4 + if_higher, 0),
        jump(BPF_JEQ, high, 0, 3 + no),
        load(low),
        and(mask),
        jump(test, value as u32, yes, no),
    ])
}
