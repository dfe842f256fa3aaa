//! With `CORACLE_TEST_AS_USER`, tests that were written for root run their clusters as an ordinary user.

use std::fs::File;
use std::net::IpAddr;
use std::os::fd::AsFd;

use rustix::thread::move_into_link_name_space;

use crate::Host;
use crate::host::on_new_thread;

/// A user's host has no route to pods and Services, so the test's own requests start from the network that has one.
const NODE_NETWORK: &str = "/run/node-network";
const SET_UP: &str = r#"
echo 80 >/proc/sys/net/ipv4/ip_unprivileged_port_start
sed -i "\$i chown -fhR --from=0 $uid:$uid $PWD || true" /run/as-user
mkdir /run/bin
for client in curl dig; do
  real=$(command -v $client)
  cat >/run/bin/$client <<END
#!/bin/sh
case "\$*" in *10.96.* | *10.244.*) exec nsenter --net=$network $real "\$@" ;; esac
exec $real "\$@"
END
done
chmod +x /run/bin/*"#;

fn is_asked() -> bool {
    std::env::var_os("CORACLE_TEST_AS_USER").is_some()
}

/// Runs `connect` on the network from which the host would reach `address`.
pub fn towards<T: Send>(address: IpAddr, connect: impl FnOnce() -> T + Send) -> T {
    let is_in_cluster = matches!(address, IpAddr::V4(address) if matches!(address.octets(), [10, 96 | 244, ..]));
    match File::open(NODE_NETWORK) {
        Ok(network) if is_in_cluster => on_new_thread(|| {
            move_into_link_name_space(network.as_fd(), None).expect("entering the node's network");
            connect()
        }),
        _ => connect(),
    }
}

impl Host {
    /// The user gets every file that the test makes, and may open port 80.
    pub(crate) fn for_user_if_asked(self) -> Self {
        if !is_asked() {
            return self;
        }
        let host = self.for_user();
        host.sh(&format!("uid={} network={NODE_NETWORK}{SET_UP}", Self::USER_ID));
        host.with_env("PATH", &format!("/run/bin:{}", std::env::var("PATH").expect("a PATH")))
    }

    pub(crate) fn find_node_network(&self, daemon: u32) {
        if is_asked() {
            self.sh(&format!(
                "pinned=/proc/{daemon}/root/$(realpath data)/runtime/live/node; [ -e $pinned ] || exit 0
                umount -q {NODE_NETWORK} || touch {NODE_NETWORK}
                nsenter --net=$pinned mount --bind /proc/self/ns/net {NODE_NETWORK}"
            ));
        }
    }
}
