//! What a forked child does to become a container's process, in order.

use std::convert::Infallible;
use std::ffi::{CString, c_char};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags, move_into_thread_name_spaces};

use super::confine::{drop_privileges, lock_down};
use super::plan::{Plan, Program};
use super::protocol::{Reply, send};
use super::root::Mounts;
use super::spawn::close_all_but;
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::kernel::{enter, unshare};
use crate::{Error, Result};

/// Where the process goes.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// A new container, made from this empty mount namespace.
    New(BorrowedFd<'a>),
    /// The container of this process.
    Beside(BorrowedFd<'a>),
}

pub(super) struct Birth<'a> {
    pub plan: OwnedFd,
    pub place: Place<'a>,
    pub cgroup: &'a Cgroup,
    pub standard: [Option<OwnedFd>; 3],
    pub terminal: bool,
    pub report: BorrowedFd<'a>,
}

impl Birth<'_> {
    pub fn become_container(self) -> Result<Infallible> {
        let (Place::New(place) | Place::Beside(place)) = self.place;
        let kept = self.standard.iter().flatten().map(AsFd::as_fd).chain([self.plan.as_fd(), place, self.report]);
        let kept = kept.map(|kept| kept.as_raw_fd()).collect();
        // SAFETY: all of our own are kept. The rest are the supervisor's, to whose code a child never returns.
        unsafe { close_all_but(kept) }.context("close the supervisor's files")?;
        let Plan { program, namespaces, root } = Plan::from_file(self.plan).context("read the plan")?;

        start_afresh(&program)?;
        self.cgroup.join(program.privileged)?;
        match self.place {
            Place::New(empty) => {
                for namespace in &namespaces {
                    File::open(namespace).and_then(enter).context(format_args!("join {}", namespace.display()))?;
                }
                unshare(UnshareFlags::NEWCGROUP).context("make a cgroup namespace")?;
                let mounts = root.as_ref().map(|root| Mounts::gather(root, self.cgroup, &program)).transpose()?;
                enter(empty).and_then(|()| unshare(UnshareFlags::NEWNS)).context("make a mount namespace")?;
                mounts.map_or(Ok(()), Mounts::assemble)?;
            }
            Place::Beside(peer) => {
                use ThreadNameSpaceType as Kind;
                let shared = Kind::NETWORK | Kind::INTER_PROCESS_COMMUNICATION | Kind::HOST_NAME_AND_NIS_DOMAIN_NAME;
                move_into_thread_name_spaces(peer, shared | Kind::MOUNT | Kind::CONTROL_GROUP)
                    .context("enter the container")?;
            }
        }
        for pipe in self.standard.iter().flatten() {
            // Programs open /dev/stdout, which checks the pipe's owner.
            fchown(pipe, Some(program.uid), None).context("hand over the standard streams")?;
        }

        // From here on, paths that the container controls are followed only with its own rights.
        drop_privileges(&program)?;
        if self.terminal {
            open_terminal(self.report).context("open a terminal")?;
        } else {
            connect(self.standard).context("connect the standard streams")?;
        }
        change_folder(&program.working_dir)
            .context(format_args!("enter the working directory {:?}", program.working_dir))?;
        execute(&program)
    }
}

/// Sheds what a process inherits beside its files.
fn start_afresh(program: &Program) -> Result<()> {
    rustix::process::setsid().context("start a session")?;
    rustix::process::umask(Mode::empty());
    // Our allocator turns transparent huge pages off, and a container would inherit that.
    rustix::thread::disable_transparent_huge_pages(false).context("allow huge pages")?;
    // SAFETY: the kernel only reads these arrays, which are laid out as its own structures are. Signals that cannot
    // be changed stay as they are, and a kernel without keyrings has none to leave.
    unsafe {
        // Raw, since the C library would not reset the two signals that it keeps for itself.
        for signal in 1..=64 {
            let ignored = signal == libc::SIGCHLD && program.ignores_children;
            let action = [if ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
            libc::syscall(libc::SYS_rt_sigaction, signal, &raw const action, 0usize, size_of::<u64>());
        }
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, [0u64].as_ptr(), 0usize, size_of::<u64>());
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize);
    }
    match fs::write("/proc/self/oom_score_adj", program.oom_score_adj.to_string()) {
        // Lowering it takes CAP_SYS_RESOURCE, which root lacks in many containers.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        written => written.context("set oom_score_adj"),
    }
}

fn connect(standard: [Option<OwnedFd>; 3]) -> io::Result<()> {
    // The empty root has no /dev/null, and an ended pipe serves a pause process as well.
    let nothing = || match File::options().read(true).write(true).open("/dev/null") {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(io::pipe()?.0.into()),
        null => null.map(OwnedFd::from),
    };
    let [input, output, errors] = standard.map(|pipe| pipe.map_or_else(nothing, Ok));
    dup2_stdin(input?)?;
    dup2_stdout(output?)?;
    Ok(dup2_stderr(errors?)?)
}

/// Opens one of the container's own terminals, and sends its other side to the supervisor.
fn open_terminal(report: BorrowedFd<'_>) -> io::Result<()> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outside = openpt(flags)?;
    unlockpt(&outside)?;
    let inside = ioctl_tiocgptpeer(&outside, flags)?;
    rustix::process::ioctl_tiocsctty(&inside)?;
    send(report, &Reply::Done, &[outside.as_fd()])?;
    connect([Some(inside.try_clone()?), Some(inside.try_clone()?), Some(inside)])
}

fn change_folder(path: &Path) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::process::fchdir(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)?)
}

/// Finds a command as a shell would. The messages are those that people know from other runtimes.
fn find(command: &str, env: &[String]) -> Result<PathBuf> {
    let is_program = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    let refuse = |why: &str| Error::Refused(format!("exec: {command:?}: {why}"));
    if !command.contains('/') {
        let folders = env.iter().find_map(|entry| entry.strip_prefix("PATH=")).unwrap_or_default().split(':');
        let mut places = folders.map(|folder| Path::new(folder).join(command));
        let found = places.find(|place| place.metadata().is_ok_and(is_program));
        return found.ok_or_else(|| refuse("executable file not found in $PATH"));
    }
    match fs::metadata(command) {
        Ok(file) if file.is_dir() => Err(refuse("is a directory")),
        Ok(file) => is_program(file).then(|| command.into()).ok_or_else(|| refuse("permission denied")),
        Err(error) => Err(refuse(&format!("stat {command}: {}", plain(&error)))),
    }
}

/// "no such file or directory", without the number.
fn plain(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase()
}

fn execute(program: &Program) -> Result<Infallible> {
    let c_strings = |texts: &[String]| {
        let strings: Result<Vec<_>, _> = texts.iter().map(|text| CString::new(text.as_str())).collect();
        strings.map_err(|_| Error::Refused("an argument or an environment variable holds a zero byte".into()))
    };
    let pointers = |strings: &[CString]| -> Vec<*const c_char> {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let (args, env) = (c_strings(&program.args)?, c_strings(&program.env)?);
    let command = program.args.first().map_or("", String::as_str);
    let path = find(command, &program.env)?.into_os_string().into_encoded_bytes();
    let path = CString::new(path).context("name the program")?;
    let (arg_pointers, env_pointers) = (pointers(&args), pointers(&env));
    rustix::process::umask(Mode::from_raw_mode(0o022));
    lock_down(program)?;
    // SAFETY: both lists end in a null pointer, and the strings outlive the call.
    unsafe { libc::execve(path.as_ptr(), arg_pointers.as_ptr(), env_pointers.as_ptr()) };
    let error = io::Error::last_os_error();
    let hint = match error.raw_os_error() {
        Some(libc::ENOENT) => {
            " (the file is there, but not its interpreter or loader; a script may have CRLF line ends)"
        }
        Some(libc::ENOEXEC) => " (it is built for another architecture, or is a script with no #! line)",
        _ => "",
    };
    Err(Error::Refused(format!("exec {command}: {}{hint}", plain(&error))))
}
