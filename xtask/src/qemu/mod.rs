//! Runs end-to-end tests on a cgroup v2 kernel, in a guest with no network.

mod disk;
mod script;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::script::Runner;
use crate::workspace::{self, Binary};

const MEMORY: &str = "3G";
/// With programs at random addresses, QEMU translates each anew at every start, which makes kubectl three times slower.
const KERNEL_FLAGS: &str =
    "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 mitigations=off norandmaps";
const INSTALL: &str = "install qemu-system-x86, and virtiofsd on Debian 13";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    binary: Binary,
    /// The suites to run, from crates/coracle/tests [default: all]
    #[arg(long = "test", value_name = "SUITE")]
    suites: Vec<String>,
    /// Who runs the clusters
    #[arg(long = "as", value_name = "WHO", value_delimiter = ',', default_value = "root,user")]
    runners: Vec<Runner>,
    /// QEMU's accelerator
    #[arg(long, default_value = "tcg")]
    accel: String,
    /// The guest's CPUs
    #[arg(long, default_value_t = 2)]
    cpus: u8,
    /// Give up after this many minutes
    #[arg(long, default_value_t = 360)]
    minutes: u32,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = workspace::top().join("target/qemu");
    let suites = build_suites(&args.suites)?;
    let (kernel, modules) = disk::kernel(&folder)?;
    let tools = [("coracle", args.binary.find_or_build()?), find_tool("kubectl")?, find_tool("helm")?];
    let script = script::for_guest(&suites, &args.runners, &args.filters);
    disk::build(&folder.join("disk"), &modules, &tools, &suites, &script)?;

    let outcome = folder.join("outcome");
    fs::write(&outcome, "")?;
    boot(args, &folder, &kernel)?;
    fs::remove_file(folder.join("disk"))?;
    ensure!(fs::read_to_string(outcome)?.trim() == "passed", "the tests failed in the guest, or it did not finish");
    Ok(())
}

fn build_suites(names: &[String]) -> Result<Vec<PathBuf>> {
    let chosen = if names.is_empty() { "*".into() } else { names.join(" --test=") };
    workspace::build(&format!("test --package=coracle --no-run --test={chosen}"), "test")
}

fn find_tool(name: &str) -> Result<(&str, PathBuf)> {
    let path = workspace::path_with_tools()?;
    let found = std::env::split_paths(&path).find_map(|folder| folder.join(name).canonicalize().ok());
    Ok((name, found.with_context(|| format!("found no {name}: run scripts/install-test-tools"))?))
}

/// Runs the guest to its end, with this machine's `/usr` shared to it.
fn boot(args: &Args, folder: &Path, kernel: &Path) -> Result<()> {
    let socket = folder.join("usr.socket");
    if socket.exists() {
        fs::remove_file(&socket)?;
    }
    let sharer =
        ["/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"].into_iter().find(|path| Path::new(path).exists());
    let mut sharer = Command::new(sharer.context(INSTALL)?);
    sharer.args(["--socket-path=usr.socket", "-o", "source=/usr,cache=always,log_level=err"]);
    let mut sharer = sharer.current_dir(folder).spawn().context("starting virtiofsd")?;
    let deadline = Instant::now() + Duration::from_secs(30);
    while !socket.exists() && Instant::now() < deadline && sharer.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }

    let Args { accel, cpus, minutes, .. } = args;
    let options = format!(
        "--foreground {minutes}m qemu-system-x86_64 -accel {accel} -machine q35,memory-backend=ram -smp {cpus} -m {MEMORY} \
         -object memory-backend-memfd,id=ram,size={MEMORY},share=on -nodefaults -nic none -display none -no-reboot \
         -drive file=disk,format=raw,if=none,id=disk,cache=unsafe -device nvme,drive=disk,serial=root \
         -chardev socket,id=usr,path=usr.socket -device vhost-user-fs-pci,chardev=usr,tag=usr \
         -serial stdio -serial file:outcome"
    );
    let mut qemu = Command::new("timeout");
    qemu.args(options.split(' ')).arg("-kernel").arg(kernel).current_dir(folder).stdin(Stdio::null());
    qemu.args(["-append", KERNEL_FLAGS]);
    let status = qemu.status();
    sharer.kill().and_then(|()| sharer.wait()).context("stopping virtiofsd")?;
    ensure!(status.context("running QEMU")?.success(), "QEMU failed or ran out of time; if it is missing, {INSTALL}");
    Ok(())
}
