//! A cluster's foothold on the machine: its supervisor, its namespaces and its cgroup.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::CWD;
use rustix::mount::{MountPropagationFlags as Way, mount_bind, mount_change};
use rustix::net::{SocketFlags, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::UnshareFlags;

use super::layout::Layout;
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::files::{create_private, path_of, read_json, remove_tree, write_json};
use crate::kernel::{self, INERT, READ_ONLY, on_own_thread};
use crate::rootless::pasta;
use crate::supervisor::protocol::{self, Received, Reply, Request, VERSION};
use crate::{Error, ImageStore, Result, check_outbound, is_rootless, owns_network, supervisor};

/// Some programs size tables by the limit, which containers inherit.
const MOST_OPEN_FILES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(10);

/// The cluster that this process has joined.
pub struct Host {
    pub(super) data_dir: PathBuf,
    pub(super) layout: Layout,
    pub(super) cgroup: Cgroup,
    network: PathBuf,
    has_stand_in: bool,
    program: PathBuf,
    launched: Mutex<Option<Child>>,
}

impl Host {
    /// Adopts the data folder's supervisor or launches one, and joins its mount namespace.
    ///
    /// Call it with the folder locked and before any thread starts. It also raises the limit on open files.
    pub fn enter(data_dir: &Path, name: &str) -> Result<Self> {
        create_private(&Layout::of(data_dir).0)?;
        let data_dir = data_dir.canonicalize().context(format_args!("find {}", data_dir.display()))?;
        let layout = Layout::of(&data_dir);
        let limit = getrlimit(Resource::Nofile).maximum.map(|most| most.min(MOST_OPEN_FILES));
        setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })
            .context("raise the limit on open files")?;

        let adopted = adopt(&layout)?;
        let cgroup = if adopted { read_json(&layout.cgroup_record())? } else { found(&layout, name)? };
        let (network, program) = (layout.live().join("network"), std::env::current_exe().context("find our program")?);
        let has_stand_in = !owns_network();
        let host = Self { data_dir, layout, cgroup, network, has_stand_in, program, launched: Mutex::default() };
        if !adopted {
            host.stand_in().iter().chain([&host.network]).try_for_each(|path| create_network_namespace(path))?;
            host.revive()?;
        }
        Ok(host)
    }

    /// The namespace for the pods' links and rules. It is new and empty unless a supervisor was adopted.
    pub fn network_namespace(&self) -> &Path {
        &self.network
    }

    /// Where the host's network is not ours to change, a namespace that takes its place.
    pub fn stand_in(&self) -> Option<PathBuf> {
        self.has_stand_in.then(|| self.layout.stand_in())
    }

    /// Launches a supervisor unless one answers. Requests queue at its socket while it starts.
    pub(super) fn revive(&self) -> Result<()> {
        let mut launched = self.launched.lock();
        if self.layout.connect(SocketFlags::NONBLOCK).context("reach the supervisor")?.is_some() {
            return Ok(());
        }
        launched.take().map(|mut dead| dead.try_wait()).transpose().context("reap the supervisor")?;
        let pasta = self.has_stand_in.then(|| check_outbound().inspect_err(|lack| tracing::warn!("{lack}")).ok());
        // From a read-only mount, so that no process forked from it gives a way to write to the program.
        let launch = || {
            let program = kernel::copy_mount(CWD, &self.program)?;
            kernel::restrict(&program, READ_ONLY, false)?;
            let mut command = Command::new(path_of(&program));
            command.arg0(supervisor::NAME).arg(&self.data_dir).env_clear().current_dir("/");
            command.stdin(self.layout.listen()?).stdout(program).stderr(File::create(self.layout.0.join("errors"))?);
            command.envs(pasta.flatten().map(|program| (pasta::VARIABLE, program)));
            if is_rootless() {
                // As process 1 it takes all containers with it when it ends, which needs no cgroup.
                kernel::unshare(UnshareFlags::NEWPID)?;
            }
            command.spawn()
        };
        *launched = Some(on_own_thread(|| launch().map_err(|error| explain("start the supervisor", error)))?);
        Ok(())
    }
}

fn explain(operation: &str, error: io::Error) -> Error {
    let advice = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) if is_rootless() => "run as root, or see `coracle doctor`",
        Some(libc::EPERM | libc::EACCES) => "run as root, and a container as privileged",
        Some(libc::ENOSYS) => "Linux 5.12 or newer is needed",
        Some(libc::ENODEV) => "load the module with `modprobe overlay`",
        _ => return Error::System { operation: operation.into(), cause: error },
    };
    Error::Refused(format!("{operation}: {error}; {advice}"))
}

/// Asks the supervisor, if there is one, and waits for its answer.
fn ask(layout: &Layout, request: &Request) -> Result<Received<Reply>> {
    let ask = |socket: OwnedFd| {
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(PATIENCE))?;
        protocol::send(&socket, request, &[])?;
        protocol::receive(&socket)
    };
    match layout.connect(SocketFlags::empty()).and_then(|socket| socket.map_or(Ok(None), ask)) {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(None),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err(Error::Refused(format!("the {} process does not answer: kill it and try again", supervisor::NAME)))
        }
        answer => answer.map_err(|error| explain("reach the supervisor", error)),
    }
}

/// That of the data folder's supervisor, if one runs.
pub(crate) fn mount_namespace(data_dir: &Path) -> Result<Option<OwnedFd>> {
    Ok(ask(&Layout::of(data_dir), &Request::Hello)?.and_then(|(_, mut namespace)| namespace.pop()))
}

fn adopt(layout: &Layout) -> Result<bool> {
    let Some((hello, namespace)) = ask(layout, &Request::Hello)? else { return Ok(false) };
    let (Reply::Hello { version: VERSION }, [namespace]) = (hello, &namespace[..]) else {
        return Err(Error::Refused(
            "the running pods belong to a release that this one cannot adopt: run `coracle down` first".into(),
        ));
    };
    let folder = std::env::current_dir();
    kernel::enter(namespace).map_err(|error| explain("join the cluster's mount namespace", error))?;
    // Joining moved us to the root, where we stay if our folder is gone.
    let _ = folder.and_then(std::env::set_current_dir);
    Ok(true)
}

/// Makes the mount namespace and the cgroup, after ending what a killed supervisor left running.
fn found(layout: &Layout, name: &str) -> Result<Cgroup> {
    kernel::unshare(UnshareFlags::NEWNS).map_err(|error| explain("make a mount namespace", error))?;
    check_folder(&layout.0)?;
    [layout.sandboxes(), layout.containers(), layout.live()].iter().try_for_each(|folder| create_private(folder))?;
    let mount = || {
        // The host's mounts reach us and ours reach containers, but none of ours reaches the host.
        mount_change("/", Way::DOWNSTREAM | Way::REC)?;
        mount_change("/", Way::SHARED | Way::REC)?;
        // One mount above all of ours, so that one unmount ends them all.
        mount_bind(&layout.0, &layout.0)?;
        mount_change(&layout.0, Way::PRIVATE)?;
        kernel::attach(kernel::new_mount("tmpfs", &["mode=700"], INERT)?, layout.live())
    };
    mount().map_err(|error| explain("prepare the cluster's mounts", error))?;

    remove_cgroup(layout)?;
    let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(63).collect();
    let cgroup = Cgroup::for_cluster(&format!("coracle-{name}-{}", fingerprint(layout)?))?;
    write_json(&layout.cgroup_record(), &cgroup)?;
    cgroup.create_cluster()?;
    cgroup.lack().inspect(|lack| tracing::warn!("{lack}"));
    Ok(cgroup)
}

/// Whether a folder can hold containers.
pub fn check_folder(folder: &Path) -> Result<()> {
    let overlay = rustix::mount::fsopen("overlay", rustix::mount::FsOpenFlags::FSOPEN_CLOEXEC);
    overlay.map_err(|error| explain("use overlayfs", error.into()))?;
    let filesystem = rustix::fs::statfs(folder).context("inspect the data folder")?.f_type;
    if [libc::OVERLAYFS_SUPER_MAGIC, libc::NFS_SUPER_MAGIC].contains(&filesystem) {
        let advice = "choose a --data-dir on a local disk or a tmpfs; in a container, on a volume";
        return Err(Error::Refused(format!(
            "the data folder is on overlayfs or NFS, which cannot hold containers; {advice}"
        )));
    }
    Ok(())
}

fn create_network_namespace(path: &Path) -> Result<()> {
    let create = || kernel::enter_empty_network().and_then(|()| kernel::hold_namespace("net", path));
    on_own_thread(|| create().context("make the cluster's network namespace"))
}

/// Tells this data folder from every other, copies of it included.
fn fingerprint(layout: &Layout) -> Result<String> {
    let folder = fs::metadata(&layout.0).context("inspect the data folder")?;
    Ok(format!("{:x}-{:x}", folder.dev(), folder.ino()))
}

fn remove_cgroup(layout: &Layout) -> Result<()> {
    // A record that cannot be read was cut short before its cgroup was made, or by a loss of power.
    match read_json::<Cgroup>(&layout.cgroup_record()) {
        Ok(cgroup) if cgroup.name().ends_with(&format!("-{}", fingerprint(layout)?)) => cgroup.remove_cluster(),
        _ => Ok(()),
    }
}

/// Kills a data folder's containers and supervisor, and removes their cgroups, mounts and files. Images stay.
///
/// Call it once the node has stopped, from inside or outside the cluster's mount namespace.
pub fn teardown(data_dir: &Path) -> Result<()> {
    let layout = Layout::of(data_dir);
    if !layout.0.exists() {
        return Ok(());
    }
    ask(&layout, &Request::Quit)?;
    remove_cgroup(&layout)?;
    if layout.live().join("network").exists() {
        kernel::detach(&layout.0)?;
    }
    ImageStore::release_all(data_dir)?;
    remove_tree(&layout.0)
}
