//! The further ids that `/etc/subuid` and `/etc/subgid` lend to a user, and the setuid programs that map them.

use std::ffi::CStr;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::refusal::{by_setting, explain};
use super::{Lack, find_program};

const LOST: &str = "containers can run only as root, and images that switch users (nginx, postgres) fail";
const USUAL_COUNT: u32 = 65536;
/// The programs must start outside the new namespace, so they wait for a line that says that it exists.
const SCRIPT: &str = r#"read -r _ && "$1" $PPID $2 && "$3" $PPID $4"#;

/// The first id of a range, and how many it has.
type Ranges = Vec<(u32, u32)>;

pub struct Subordinate {
    users: (PathBuf, Ranges),
    groups: (PathBuf, Ranges),
}

pub(super) struct Mapper(Child);

impl Subordinate {
    /// Those of the user who runs this process.
    pub fn find() -> Result<Self, Lack> {
        let uid = rustix::process::geteuid().as_raw();
        let owners = [user_name(uid).unwrap_or_else(|| uid.to_string()), uid.to_string()];
        let find = |program: &str, file: &str| {
            let install = "install it (apt install uidmap, or dnf install shadow-utils), then `coracle down --purge`";
            let program = find_program(program).ok_or(Lack::new(format!("{program} is missing: {LOST}"), install))?;
            let table = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
            let own = ranges(&table, |owner| owners.iter().any(|own| own == owner));
            if own.is_empty() {
                let taken = ranges(&table, |_| true).into_iter().map(|(first, count)| first.saturating_add(count));
                let first = taken.fold(100_000, u32::max);
                let (free, name) = (format!("{first}-{}", first.saturating_add(USUAL_COUNT - 1)), &owners[0]);
                let fix = format!("sudo usermod --add-subuids {free} --add-subgids {free} {name}");
                return Err(Lack::new(
                    format!("{file} has no range for {name}: {LOST}"),
                    fix + ", then `coracle down --purge`",
                ));
            }
            Ok((program, own))
        };
        Ok(Self { users: find("newuidmap", "/etc/subuid")?, groups: find("newgidmap", "/etc/subgid")? })
    }

    /// How many user ids there are.
    pub fn count(&self) -> u64 {
        self.users.1.iter().map(|&(_, count)| u64::from(count)).sum()
    }

    pub(super) fn mapper(self, uid: u32, gid: u32) -> io::Result<Mapper> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "sh"]);
        for ((program, ranges), own) in [(self.users, uid), (self.groups, gid)] {
            shell.arg(program).arg(map(own, &ranges));
        }
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().map(Mapper)
    }
}

impl Mapper {
    pub fn finish(mut self) -> Result<(), Lack> {
        let told = self.0.stdin.take().map_or(Ok(()), |mut input| input.write_all(b"\n"));
        let ran = told.and_then(|()| self.0.wait_with_output()).map_err(|error| explain("run newuidmap", &error))?;
        if ran.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&ran.stderr).trim().replace('\n', "; ");
        let problem = format!("map the ids of /etc/subuid and /etc/subgid: {said}");
        let fix = "make newuidmap and newgidmap setuid root, and run under your own primary group without no_new_privs";
        Err(by_setting(&problem).unwrap_or_else(|| Lack::new(problem, fix)))
    }
}

/// The user's own id becomes root, and the ranges follow it.
fn map(own: u32, ranges: &Ranges) -> String {
    let (mut map, mut next) = (format!("0 {own} 1"), 1_u64);
    for (first, count) in ranges {
        map += &format!(" {next} {first} {count}");
        next += u64::from(*count);
    }
    map
}

/// Of those that overlap, which the kernel would refuse, only the first is kept.
fn ranges(table: &str, is_owner: impl Fn(&str) -> bool) -> Ranges {
    let range = |line: &str| {
        let mut fields = line.trim().split(':');
        fields.next().filter(|owner| is_owner(owner))?;
        Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok().filter(|&count| count > 0)?))
    };
    let mut kept = Ranges::new();
    for new in table.lines().filter_map(range) {
        let is_below = |(first, count): (u32, u32), (other, _): (u32, u32)| first.saturating_add(count) <= other;
        if kept.iter().all(|&old| is_below(old, new) || is_below(new, old)) {
            kept.push(new);
        }
    }
    kept
}

fn user_name(uid: u32) -> Option<String> {
    // SAFETY: all zeroes is a valid `passwd`.
    let (mut entry, mut text, mut found) = (unsafe { std::mem::zeroed() }, [0; 4096], std::ptr::null_mut());
    // SAFETY: each pointer is to a local that outlives the call, and the length is the buffer's.
    unsafe { libc::getpwuid_r(uid, &raw mut entry, text.as_mut_ptr(), text.len(), &raw mut found) };
    // SAFETY: an entry that was found has its name as a C string in the buffer.
    (!found.is_null()).then(|| unsafe { CStr::from_ptr(entry.pw_name) }.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_ranges_follow_root_without_overlaps() {
        let table = "bob:100000:65536\nann:200000:1000\n# note\n1000:200500:10\nann:junk\n1000:300000:5\nann:9:0\n";
        let own = ranges(table, |owner| ["ann", "1000"].contains(&owner));
        assert_eq!(map(1000, &own), "0 1000 1 1 200000 1000 1001 300000 5");
    }
}
