//! A test host: the calling thread, and all that it starts, in namespaces of their own with no way out.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};
use tempfile::TempDir;

use crate::{Ran, eventually, patience};

/// The default route leads nowhere. Mounts stay private, and names resolve to nothing outside.
const SET_UP: &str = r#"
mount --make-rprivate /
mount --make-rshared /
mount -t tmpfs tmpfs /run
echo $name >/proc/sys/kernel/hostname
printf "127.0.0.1 localhost\n$address $name\n" >/run/hosts
echo 'nameserver 127.0.0.1' >/run/resolv.conf
mount --bind /run/hosts /etc/hosts
mount --bind /run/resolv.conf /etc/resolv.conf
ip -batch - <<END
link set lo up
link add eth0 type veth peer name void
addr add $address/24 dev eth0
link set eth0 up
link set void up
route add default via 10.200.0.1
END"#;

/// The binary under test: `CORACLE`, or the one that cargo built for this test.
pub fn binary() -> PathBuf {
    named_binary().expect("run by cargo test in the coracle package, or set CORACLE")
}

fn named_binary() -> Option<PathBuf> {
    ["CORACLE", "CARGO_BIN_EXE_coracle"].into_iter().find_map(std::env::var_os).map(PathBuf::from)
}

/// Those of a host that the test's thread is not on. The network's comes first.
#[derive(Clone)]
pub(crate) struct Namespaces(Arc<[File; 3]>);

impl Namespaces {
    fn of_this_thread() -> Self {
        let open = |kind| File::open(format!("/proc/thread-self/ns/{kind}")).expect("opening a namespace");
        Self(Arc::new(["net", "uts", "mnt"].map(open)))
    }

    pub fn on_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_new_thread(|| {
            move_into_link_name_space(self.0[0].as_fd(), None).expect("entering a network namespace");
            work()
        })
    }

    fn receive(&self, command: &mut Command, folder: &Path) {
        let (namespaces, folder) = (self.clone(), std::ffi::CString::new(folder.as_os_str().as_encoded_bytes()));
        let folder = folder.expect("a path");
        let enter = move || {
            namespaces.0.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?;
            Ok(rustix::process::chdir(&*folder)?)
        };
        // SAFETY: between fork and exec it only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(enter) };
    }
}

pub(crate) fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub struct Host {
    address: String,
    elsewhere: Option<Namespaces>,
    folder: TempDir,
    env: Vec<(String, String)>,
    pub(crate) user: Option<crate::user::User>,
}

impl Host {
    pub const NAME: &str = "testhost";
    pub const ADDRESS: &str = "10.200.0.2";

    /// Moves the calling thread for good. Needs root.
    pub fn sealed() -> Self {
        Self::on_this_thread(Self::NAME, Self::ADDRESS).for_user_if_asked()
    }

    /// Leaves the calling thread where it is.
    pub(crate) fn apart(name: &str, address: &str) -> (Self, Namespaces) {
        let (host, namespaces) = on_new_thread(|| (Self::on_this_thread(name, address), Namespaces::of_this_thread()));
        (Self { elsewhere: Some(namespaces.clone()), ..host }, namespaces)
    }

    fn on_this_thread(name: &str, address: &str) -> Self {
        let namespaces = UnshareFlags::NEWNET | UnshareFlags::NEWNS | UnshareFlags::NEWUTS;
        // SAFETY: only unsharing the table of file descriptors is unsafe, and these flags leave it shared.
        unsafe { unshare_unsafe(namespaces) }.expect("making namespaces; end-to-end tests need root");
        // /tmp is often in memory, where overlayfs lacks some features.
        let folder = tempfile::Builder::new().prefix("coracle-test.").tempdir_in("/var/tmp").expect("a scratch folder");
        let host = Self { address: address.into(), elsewhere: None, folder, env: Vec::new(), user: None };
        host.sh(&format!("name={name} address={address}{SET_UP}"));
        host
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs `work` on this host's network, where the sockets that it opens then stay.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.elsewhere {
            Some(namespaces) => namespaces.on_network(work),
            None => work(),
        }
    }

    /// Sets a variable for every later command.
    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The scratch folder, which is the home and working folder of every command.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder().join("data")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir().join("kubeconfig")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        std::fs::write(&path, contents).expect("writing a scratch file");
        path
    }

    /// A command with this host's environment: `HOME`, `KUBECONFIG`, `CORACLE` and no proxy.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        // A host with a `CORACLE` of its own runs that in place of the binary under test.
        let own = self.env.iter().rfind(|(name, _)| name == "CORACLE").filter(|_| program.as_ref() == binary());
        let mut command = Command::new(own.map_or(program.as_ref(), |(_, path)| path.as_ref()));
        let inherited = ["PATH", "GOGC", "GOMEMLIMIT"].map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited.into_iter().flatten()).current_dir(self.folder());
        command.env("HOME", self.folder()).env("KUBECONFIG", self.kubeconfig());
        command.envs(named_binary().map(|path| ("CORACLE", path)));
        command.envs(self.env.iter().cloned());
        if let Some(namespaces) = &self.elsewhere {
            namespaces.receive(&mut command, self.folder());
        }
        command
    }

    /// Runs a bash script that stops at its first failure. `coracle` in it is the binary under test.
    pub fn run_with_input(&self, script: &str, input: &str) -> Ran {
        let mut bash = self.command("timeout");
        bash.args([&(2 * patience().as_secs()).to_string(), "bash", "-euo", "pipefail", "-c"]);
        bash.arg(format!("coracle() {{ \"$CORACLE\" \"$@\"; }}; {script}"));
        Ran::of(script, bash, input)
    }

    pub fn run(&self, script: &str) -> Ran {
        self.run_with_input(script, "")
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).succeeded()
    }

    /// Repeats a script until it succeeds with output that `accepts` likes, and returns that output.
    #[track_caller]
    pub fn wait_until(&self, script: &str, accepts: impl Fn(&str) -> bool) -> String {
        eventually(script, || {
            let output = self.run(script).result()?;
            if accepts(&output) { Ok(output) } else { Err(format!("it printed {output:?}")) }
        })
    }

    /// Repeats a script until it prints exactly `expected`.
    #[track_caller]
    pub fn wait_for(&self, script: &str, expected: &str) {
        self.wait_until(script, |output| output == expected);
    }
}
