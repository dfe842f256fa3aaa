//! Which user and group ids exist in this process's user namespace. Ask only once it is in its last one.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use crate::{Error, Result};

const ALL: Range<u32> = 0..u32::MAX;

pub(crate) struct Ids(Vec<Range<u32>>);

pub(crate) static USERS: LazyLock<Ids> = LazyLock::new(|| Ids::read("/proc/self/uid_map"));
pub(crate) static GROUPS: LazyLock<Ids> = LazyLock::new(|| Ids::read("/proc/self/gid_map"));

impl Ids {
    /// A kernel without user namespaces has no such file.
    fn read(path: &str) -> Self {
        let range = |line: &str| {
            let mut numbers = line.split_whitespace().map(|number| number.parse::<u32>().ok());
            let first = numbers.next()??;
            Some(first..first.saturating_add(numbers.nth(1)??))
        };
        Self(fs::read_to_string(path).map_or(vec![ALL], |map| map.lines().filter_map(range).collect()))
    }

    pub fn has(&self, id: u32) -> bool {
        self.0.iter().any(|range| range.contains(&id))
    }

    pub fn or_root(&self, id: u32) -> u32 {
        if self.has(id) { id } else { 0 }
    }

    pub fn last(&self) -> u32 {
        self.0.iter().map(|range| range.end.saturating_sub(1)).max().unwrap_or_default()
    }

    fn check(&self, kind: &str, id: u32) -> Result<()> {
        let why = match self.last() {
            _ if self.has(id) => return Ok(()),
            0 => "id 0 is the only one: `coracle doctor` says how to get more".into(),
            last => {
                format!("ids end at {last}: choose a lower one, or widen the ranges in /etc/subuid and /etc/subgid")
            }
        };
        Err(Error::Refused(format!("cannot use the {kind} {id}, since Coracle runs without root and {why}")))
    }
}

/// Whether this process is in a user namespace, where root's powers end at what that namespace owns.
pub fn is_rootless() -> bool {
    USERS.0 != [ALL]
}

/// Fails, with the reason, for a user or group that no file or process can have here.
pub fn check_ids(user: Option<u32>, groups: impl IntoIterator<Item = u32>) -> Result<()> {
    user.map_or(Ok(()), |uid| USERS.check("user", uid))?;
    groups.into_iter().try_for_each(|gid| GROUPS.check("group", gid))
}
