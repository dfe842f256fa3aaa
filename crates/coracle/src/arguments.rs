//! The command line, with the program's other names and the configuration file worked in.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use clap::FromArgMatches;
use clap::error::ErrorKind;

use crate::output::tell;
use crate::{Cli, config_file, envtest, help};

const USAGE_ERROR: i32 = 2;

/// Kept for a daemon, since a configuration file that is a pipe can be read only once.
static COMPLETE: OnceLock<Vec<OsString>> = OnceLock::new();

/// Ends the process if the arguments are wrong, or ask for help.
pub fn parse() -> Cli {
    let mut arguments = under_own_name();
    let parsed = help::command().try_get_matches_from(&arguments);
    let given = match &parsed {
        Ok(matches) => matches.clone(),
        // The file may have what is missing.
        Err(error) if error.kind() == ErrorKind::MissingRequiredArgument => {
            help::command().ignore_errors(true).get_matches_from(&arguments)
        }
        Err(error) => error.exit(),
    };
    let from_file = config_file::flags(&given).unwrap_or_else(|error| {
        tell(format!("coracle: {error:#}"));
        std::process::exit(USAGE_ERROR)
    });
    let matches = if from_file.is_empty() {
        parsed
    } else {
        let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
        arguments.splice(end..end, from_file);
        help::command().try_get_matches_from(&arguments)
    };
    COMPLETE.get_or_init(|| arguments);
    matches.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)).unwrap_or_else(|error| error.exit())
}

/// Through a link, the program is kubectl's plug-in `why` or one of envtest's.
fn under_own_name() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let name = arguments.first().and_then(|program| Some(Path::new(program).file_name()?.to_str()?.to_owned()));
    let words = match name.as_deref() {
        Some("kubectl-why") => vec!["kubectl", "why"],
        Some(name @ (envtest::API_SERVER | envtest::ETCD)) => vec!["coracle", "stand-in", name, "--"],
        _ => return arguments,
    };
    arguments.splice(..1, words.into_iter().map(OsString::from));
    arguments
}

/// The flags that this `command` was given, to pass on to a daemon.
pub fn flags_of(command: &str) -> Vec<OsString> {
    let arguments = COMPLETE.get().into_iter().flatten().skip(1);
    let mut flags: Vec<_> = arguments.take_while(|argument| *argument != "--").cloned().collect();
    if let Some(position) = flags.iter().position(|argument| argument == command) {
        flags.remove(position);
    }
    flags
}
