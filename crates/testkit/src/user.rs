//! An ordinary user on a test host. Only the host's own view of `/etc` knows of it.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Host;

const SET_UP: &str = r#"
{ cat /etc/passwd; echo "tester:x:$uid:$uid::$PWD:/bin/sh"; } >/run/passwd
echo tester:100000:65536 >/run/subids
touch /run/coracle
mount --bind "$CORACLE" /run/coracle
mount --bind /run/passwd /etc/passwd
mount --bind /run/subids /etc/subuid
mount --bind /run/subids /etc/subgid
chown $uid:$uid .
echo '#!/bin/bash -e' >/run/as-user
echo '[ $EUID = 0 ] || exec /run/coracle "$@"' >>/run/as-user
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
  mkdir -p "$cgroup/session"
  chown -R $uid "$cgroup"
  echo "echo \$\$ >$cgroup/session/cgroup.procs" >>/run/as-user
fi
echo "exec $(command -v setpriv) --reuid=$uid --regid=$uid --clear-groups /run/coracle \"\$@\"" >>/run/as-user
chmod +x /run/as-user"#;

/// Its cgroup, as systemd would delegate one on cgroup v2.
pub(crate) struct User(PathBuf);

impl Host {
    pub const USER_ID: u32 = 4242;

    /// From now on `coracle` runs as the user `tester`, with 65,536 more ids. Other commands stay root's.
    pub fn for_user(mut self) -> Self {
        if self.user.is_some() {
            return self;
        }
        let cgroup = Path::new("/sys/fs/cgroup").join(self.folder().file_name().expect("a name"));
        self.sh(&format!("uid={} cgroup={}{SET_UP}", Self::USER_ID, cgroup.display()));
        self.user = Some(User(cgroup));
        self.with_env("CORACLE", "/run/as-user")
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if self.0.exists() {
            // A test that failed may have left a process there.
            let _ = Command::new("find").arg(&self.0).args(["-depth", "-type", "d", "-delete"]).status();
        }
    }
}
