//! Takes a process down to a container's user, capabilities and system calls.

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Uid, set_dumpable_behavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::plan::Program;
use crate::Result;
use crate::error::Context;
use crate::rootless::ids::GROUPS;

fn hold(effective: CapabilitySet, permitted: CapabilitySet) -> Result<()> {
    let sets = CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets).context("set the capabilities")
}

/// The container's own capabilities, and those that loading its filter takes.
fn capabilities(program: &Program) -> (CapabilitySet, CapabilitySet) {
    let granted = CapabilitySet::from_bits_retain(program.capabilities);
    // Setting no_new_privs instead would break setuid programs.
    let needs_admin = program.seccomp.is_some() && !program.no_new_privileges;
    (granted, if needs_admin { granted | CapabilitySet::SYS_ADMIN } else { granted })
}

pub(super) fn drop_privileges(program: &Program) -> Result<()> {
    let (granted, for_filter) = capabilities(program);
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !granted.contains(capability) {
            match thread::remove_capability_from_bounding_set(capability) {
                // Past the last one that this kernel knows.
                Err(Errno::INVAL) => break,
                dropped => dropped.context("limit the capabilities")?,
            }
        }
    }
    let (uid, gid) = (Uid::from_raw(program.uid), Gid::from_raw(program.gid));
    let groups: Vec<_> = program.groups.iter().map(|&group| Gid::from_raw(group)).collect();
    thread::set_keep_capabilities(true).context("keep the capabilities")?;
    // With a single id, the kernel forbids it.
    if GROUPS.last() > 0 {
        thread::set_thread_groups(&groups).context("set the groups")?;
    }
    thread::set_thread_res_gid(gid, gid, gid).context("set the group")?;
    thread::set_thread_res_uid(uid, uid, uid).context("set the user")?;
    // A change of user resets it, and until exec this process is still a copy of the supervisor.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("hide from other processes")?;
    hold(granted, for_filter)
}

/// The last step before exec, which drops every capability outside the bounding set, the filter's included.
pub(super) fn lock_down(program: &Program) -> Result<()> {
    if program.no_new_privileges {
        thread::set_no_new_privs(true).context("forbid new privileges")?;
    }
    let Some(filter) = &program.seccomp else { return Ok(()) };
    let (_, for_filter) = capabilities(program);
    hold(for_filter, for_filter)?;
    filter.load().context("load the seccomp filter")
}
