//! Finds a container's user and groups in its image's `/etc/passwd` and `/etc/group`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::rootless::ids::GROUPS;
use crate::{Error, Result, Security, check_ids};

const FILE_LIMIT: u64 = 8 << 20;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
    /// The primary group first.
    pub groups: Vec<u32>,
    pub home: String,
}

/// A file of the image, or nothing if it cannot be read. No link leads out of the image, and no pipe blocks us.
fn read(root: &Path, path: &str) -> String {
    let mut content = Vec::new();
    let _ = File::open(root).and_then(|root| {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?);
        file.take(FILE_LIMIT).read_to_end(&mut content)
    });
    String::from_utf8_lossy(&content).into_owned()
}

/// The highest number means "leave it unchanged" to the kernel, which would leave the container as root.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id != u32::MAX)
}

fn rows(table: &str) -> impl Iterator<Item = [&str; 6]> {
    table.lines().map(|line| {
        let mut fields = line.trim().split(':');
        [(); 6].map(|()| fields.next().unwrap_or_default())
    })
}

impl User {
    pub fn in_root(root: &Path, image_user: &str, security: &Security) -> Result<Self> {
        let mut user = Self::resolve(&read(root, "etc/passwd"), &read(root, "etc/group"), image_user, security)?;
        check_ids(Some(user.uid), security.supplemental_groups.iter().copied().chain([user.gid]))?;
        // No file can belong to one of the others.
        user.groups.retain(|&gid| GROUPS.has(gid));
        Ok(user)
    }

    fn resolve(passwd: &str, group: &str, image_user: &str, security: &Security) -> Result<Self> {
        let unknown = |kind, name: &str| Error::Refused(format!("the image has no {kind} {name:?}"));
        let asked = security.run_as_user.map_or(image_user.to_owned(), |uid| uid.to_string());
        let (user, own_group) = asked.split_once(':').unwrap_or((&asked, ""));
        let user = if user.is_empty() { "0" } else { user };
        let row = rows(passwd).find(|[name, _, uid, ..]| id(user).map_or(*name == user, |user| id(uid) == Some(user)));
        let [name, _, uid, gid, _, home] = row.unwrap_or(["", "", "", "0", "", ""]);
        let uid = id(user).or(id(uid)).or((user == "root").then_some(0)).ok_or_else(|| unknown("user", user))?;

        let own_group = security.run_as_group.map_or(own_group.to_owned(), |gid| gid.to_string());
        let own_group = if own_group.is_empty() { gid } else { &own_group };
        let by_name = || rows(group).find(|[name, ..]| *name == own_group).and_then(|[_, _, gid, ..]| id(gid));
        let gid = id(own_group).or_else(by_name).ok_or_else(|| unknown("group", own_group))?;

        let is_member = |members: &str| !name.is_empty() && members.split(',').any(|member| member == name);
        let memberships = rows(group).filter(|[_, _, _, members, ..]| !security.strict_groups && is_member(members));
        let mut groups: Vec<_> = memberships.filter_map(|[_, _, gid, ..]| id(gid)).collect();
        groups.extend(&security.supplemental_groups);
        groups.sort_unstable_by_key(|&other| (other != gid, other));
        groups.insert(0, gid);
        groups.dedup();
        Ok(Self { uid, gid, groups, home: if home.is_empty() { "/" } else { home }.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(image_user: &str, security: Security) -> Option<(u32, Vec<u32>, String)> {
        let passwd = "root:x:0:0::/root:/bin/sh\r\n# note\napp:x:7:8::/app:/bin/sh\nodd:x:4294967295:0::/:";
        let user = User::resolve(passwd, "staff:x:50:bob,app\nweb:x:60:", image_user, &security).ok()?;
        assert_eq!(user.groups[0], user.gid);
        Some((user.uid, user.groups, user.home))
    }

    #[test]
    fn the_security_context_wins_over_the_image() {
        let plain = Security::default;
        assert_eq!(resolve("", plain()), Some((0, vec![0], "/root".into())));
        assert_eq!(resolve("app", plain()), Some((7, vec![8, 50], "/app".into())));
        assert_eq!(resolve("7:web", plain()), Some((7, vec![60, 50], "/app".into())));
        assert_eq!(resolve("app:web", Security { run_as_user: Some(9), ..plain() }), Some((9, vec![0], "/".into())));
        let strict =
            Security { run_as_group: Some(3), supplemental_groups: vec![3, 2], strict_groups: true, ..plain() };
        assert_eq!(resolve("app", strict), Some((7, vec![3, 2], "/app".into())));
    }

    #[test]
    fn a_user_that_cannot_be_set_is_refused() {
        for user in ["nobody", "app:nogroup", "odd", "4294967295", "4294967296", "7:4294967295"] {
            assert_eq!(resolve(user, Security::default()), None, "{user}");
        }
    }
}
