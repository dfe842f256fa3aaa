//! Outbound traffic without root: `pasta` turns the packets that leave the node's namespace into sockets of the host.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Lack, find_program};

/// Names the program, in the supervisor's environment.
pub(crate) const VARIABLE: &str = "CORACLE_PASTA";
const LOST: &str = "pods cannot connect to anything outside the cluster (pulling images and DNS still work)";
const TUN: &str = "/dev/net/tun";
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An address of its own keeps the host's in reach. No port is forwarded, and nothing leads to the host's loopback.
const FLAGS: &str = "--foreground --quiet --stderr --config-net --ipv4-only --ns-ifname outside \
    --address 169.254.2.1 --netmask 24 --gateway 169.254.2.2 --no-map-gw \
    --tcp-ports none --udp-ports none --tcp-ns none --udp-ns none --netns";

/// The program, if it can work.
pub fn check_outbound() -> Result<PathBuf, Lack> {
    let install = "install it (apt install passt, or dnf install passt), then `coracle down` and start again";
    let program = find_program("pasta").ok_or_else(|| Lack::new(format!("pasta is missing: {LOST}"), install))?;
    match File::options().read(true).write(true).open(TUN) {
        Ok(_) => Ok(program),
        Err(error) => {
            let fix = format!("sudo modprobe tun && sudo chmod 666 {TUN}; in a container, pass --device {TUN}");
            Err(Lack::new(format!("pasta cannot open {TUN} ({}): {LOST}", error.kind()), fix))
        }
    }
}

/// For the supervisor, with which it ends. It fails while the machine has no route out, so it is started again.
pub(crate) async fn keep_running(program: OsString, namespace: PathBuf, log: PathBuf) {
    let mut pause = Duration::from_secs(1);
    loop {
        let began = Instant::now();
        if let Err(error) = run(&program, &namespace, &log).await {
            // A full disk may refuse this too.
            let _ = std::fs::write(&log, format!("running pasta: {error}\n"));
        }
        pause = if began.elapsed() > LONGEST_PAUSE { Duration::from_secs(1) } else { (pause * 2).min(LONGEST_PAUSE) };
        tokio::time::sleep(pause).await;
    }
}

async fn run(program: &OsString, namespace: &Path, log: &Path) -> io::Result<()> {
    let mut pasta = tokio::process::Command::new(program);
    pasta.args(FLAGS.split_whitespace()).arg(namespace).stdin(Stdio::null()).stderr(File::create(log)?);
    pasta.status().await.map(drop)
}
