//! The command line, as the program's other names change it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

/// Linked as `kubectl-why`, the program is kubectl's plug-in `why`.
pub fn all() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-why")) {
        arguments.splice(..1, ["kubectl".into(), "why".into()]);
    }
    arguments
}

/// The flags that this `command` was given, to pass on to a daemon.
pub fn flags_of(command: &str) -> Result<Vec<OsString>> {
    let mut flags: Vec<_> = all().into_iter().skip(1).take_while(|argument| argument != "--").collect();
    if let Some(position) = flags.iter().position(|argument| argument == command) {
        flags.remove(position);
    }
    Ok(flags)
}
