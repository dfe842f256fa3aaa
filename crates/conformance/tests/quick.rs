//! The part of the suite that CI runs.

use std::path::Path;
use std::process::Command;

#[test]
fn a_sealed_coracle_passes_the_quick_tests() {
    let suite = Path::new(env!("CARGO_BIN_EXE_coracle-conformance"));
    // `cargo test --workspace` builds both into one folder.
    let coracle = std::env::var_os("CORACLE").unwrap_or(suite.with_file_name("coracle").into());
    let ran = Command::new(suite).arg("--quick").env("CORACLE", coracle).output().unwrap();
    assert!(ran.status.success(), "{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
}
