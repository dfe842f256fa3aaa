//! Prepares the guest: Debian's cloud kernel, and a disk with its modules and the tests.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{self, output};

/// What programs under `/usr` need of `/etc`.
const SETTINGS: [&str; 11] = [
    "alternatives",
    "containers/policy.json",
    "group",
    "iproute2",
    "ld.so.cache",
    "login.defs",
    "nsswitch.conf",
    "passwd",
    "protocols",
    "services",
    "ssl/openssl.cnf",
];

/// What the tests read of the checkout.
const SOURCES: [&str; 5] = ["README.md", "crates/coracle/tests", "docs", "examples", "scripts"];

/// Fetches and unpacks the kernel once, without installing it. Gives its image and its modules' folder.
pub fn kernel(folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let needs = output(Command::new("apt-cache").args(["depends", "linux-image-cloud-amd64"]))?;
    let version = needs.lines().find_map(|line| line.trim().strip_prefix("Depends: linux-image-"));
    let version = version.context("apt knows no linux-image-cloud-amd64: run apt-get update, on Debian")?;
    let unpacked = folder.join(version);
    let modules = unpacked.join("lib/modules");
    if !modules.join(version).join("modules.dep").exists() {
        fs::create_dir_all(&unpacked)?;
        let script = r#"apt-get download -qq "linux-image-$0" && dpkg -x ./*.deb . && rm ./*.deb &&
            { [ -e lib ] || ln -s usr/lib lib; } && busybox depmod -b . "$0""#;
        output(Command::new("sh").args(["-c", script, version]).current_dir(&unpacked))?;
    }
    Ok((unpacked.join(format!("boot/vmlinuz-{version}")), modules))
}

/// Makes the root disk. `tools` go on the guest's `PATH`, and `script` runs the suites.
pub fn build(disk: &Path, modules: &Path, tools: &[(&str, PathBuf)], suites: &[PathBuf], script: &str) -> Result<()> {
    let root = disk.with_extension("files");
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    for folder in "dev etc lib proc root run sys tests tmp tools usr var/lib/nginx var/log var/tmp".split(' ') {
        fs::create_dir_all(root.join(folder))?;
    }
    for folder in ["bin", "sbin", "lib64"] {
        symlink(Path::new("usr").join(folder), root.join(folder))?;
    }
    symlink("../run", root.join("var/run"))?;
    let copy = |files: &[PathBuf], to: &str| output(Command::new("cp").arg("-RL").args(files).arg(root.join(to)));
    copy(&["/bin/busybox".into()], "")?;
    copy(&[modules.into()], "lib")?;
    for (name, program) in tools {
        copy(std::slice::from_ref(program), &format!("tools/{name}"))?;
    }
    copy(suites, "tests")?;
    let checkout = root.join(workspace::top().strip_prefix("/")?);
    fs::create_dir_all(&checkout)?;
    output(Command::new("cp").args(["-a", "--parents"]).args(SOURCES).arg(checkout).current_dir(workspace::top()))?;
    for shared in ["tmp", "var/tmp"] {
        fs::set_permissions(root.join(shared), fs::Permissions::from_mode(0o1777))?;
    }
    let settings = SETTINGS.into_iter().filter(|name| Path::new("/etc").join(name).exists());
    output(Command::new("cp").args(["-a", "--parents"]).args(settings).arg(root.join("etc")).current_dir("/etc"))?;
    fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n")?;
    ["resolv.conf", "subuid", "subgid"].iter().try_for_each(|name| fs::write(root.join("etc").join(name), ""))?;
    fs::write(root.join("run-tests"), script)?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    fs::set_permissions(root.join("init"), fs::Permissions::from_mode(0o755))?;
    output(Command::new("mke2fs").args(["-qF", "-t", "ext4", "-d"]).arg(&root).arg(disk).arg("16G"))?;
    Ok(fs::remove_dir_all(root)?)
}
