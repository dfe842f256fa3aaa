//! Runs end-to-end tests on a cgroup v2 kernel, in a guest with no network.

mod disk;
mod script;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::script::Runner;

const MEMORY: &str = "3G";
const INSTALL: &str = "install qemu-system-x86, and virtiofsd on Debian 13";

#[derive(clap::Args)]
pub struct Args {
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
    #[arg(long, default_value_t = 120)]
    minutes: u32,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target");
    let folder = target.join("qemu");
    let (coracle, suites) = build_tests(&args.suites)?;
    let (kernel, modules) = disk::kernel(&folder)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let tool = |name: &str| {
        let mut places = [target.join("tools/bin")].into_iter().chain(std::env::split_paths(&path));
        let found = places.find_map(|place| place.join(name).canonicalize().ok());
        found.with_context(|| format!("found no {name}: run scripts/install-test-tools"))
    };
    let tools = [coracle, tool("kubectl")?, tool("helm")?];
    let script = script::for_guest(&suites, &args.runners, &args.filters);
    disk::build(&folder.join("disk"), &modules, &tools, &suites, &script)?;

    let outcome = folder.join("outcome");
    fs::write(&outcome, "")?;
    boot(args, &folder, &kernel)?;
    fs::remove_file(folder.join("disk"))?;
    ensure!(fs::read_to_string(outcome)?.trim() == "passed", "the tests failed in the guest, or it did not finish");
    Ok(())
}

/// The binary under test, and the suites' executables.
fn build_tests(suites: &[String]) -> Result<(PathBuf, Vec<PathBuf>)> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["test", "--package=coracle", "--no-run", "--message-format=json-render-diagnostics"]);
    cargo.args(suites.is_empty().then_some("--test=*"));
    let messages = disk::output(cargo.args(suites.iter().map(|suite| format!("--test={suite}"))))?;
    let messages: Vec<Value> = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let of_kind = |kind: &'static str| {
        let built = messages.iter().filter(move |message| message["target"]["kind"][0] == kind);
        built.filter_map(|message| message["executable"].as_str().map(PathBuf::from))
    };
    Ok((of_kind("bin").next().context("cargo built no coracle")?, of_kind("test").collect()))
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
    qemu.args(["-append", "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 mitigations=off"]);
    let status = qemu.status();
    sharer.kill().and_then(|()| sharer.wait()).context("stopping virtiofsd")?;
    ensure!(status.context("running QEMU")?.success(), "QEMU failed or ran out of time; if it is missing, {INSTALL}");
    Ok(())
}
