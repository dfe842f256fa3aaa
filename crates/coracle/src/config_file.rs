//! Turns a configuration file into flags. Its keys are the flags' names, and the command line wins over it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use coracle_model::nearest;
use serde_json::Value;

use crate::folder::{Location, xdg_folder};

/// The flags that the file adds to those `given`.
pub fn flags(given: &ArgMatches) -> Result<Vec<OsString>> {
    let Some((name, given)) = given.subcommand() else { return Ok(Vec::new()) };
    let Some(path) = path(name, given) else { return Ok(Vec::new()) };
    let mut program = crate::help::command();
    program.build();
    let Some(command) = program.find_subcommand(name) else { return Ok(Vec::new()) };
    let (mut flags, mut seen) = (Vec::new(), HashSet::new());
    for document in coracle_files::read(&path)? {
        let spellings = document.spellings();
        for (key, value) in document.decode::<BTreeMap<String, Value>>()? {
            let mut translate = || {
                ensure!(seen.insert(key.clone()), "{key} is set twice");
                let flag = find(command, &key)?;
                // `down` and the other commands read no file, so they would act on another cluster.
                ensure!(
                    given.contains_id("config") || !["name", "data-dir"].contains(&key.as_str()),
                    "{key} cannot be set here, since this file's own name chooses the cluster"
                );
                let words = words(flag, &key, &value, &spellings, path.parent().unwrap_or(&path))?;
                check(command, &words)?;
                Ok(if is_overridden(command, flag, given) { Vec::new() } else { words })
            };
            flags.extend(translate().map_err(|error| document.mistake(&key, error))?);
        }
    }
    Ok(flags)
}

fn path(command: &str, given: &ArgMatches) -> Option<PathBuf> {
    // A daemon's parent has read the file.
    if !["up", "run"].contains(&command) || given.contains_id("role") {
        return None;
    }
    let by_name = || {
        let location = Location::from_arg_matches(given).ok().filter(|_| command == "up")?;
        Some(xdg_folder("XDG_CONFIG_HOME", ".config")?.join(format!("{}.yaml", location.name()?)))
    };
    given.get_one("config").cloned().or_else(|| by_name().filter(|path| path.exists()))
}

fn find<'a>(command: &'a Command, key: &str) -> Result<&'a Arg> {
    let flags = || command.get_arguments().filter(|flag| !["config", "help", "role"].contains(&flag.get_id().as_str()));
    let is_named =
        |flag: &&Arg| flag.get_long() == Some(key) || flag.get_all_aliases().unwrap_or_default().contains(&key);
    flags().find(is_named).ok_or_else(|| {
        let meant = nearest(key, flags().filter_map(Arg::get_long)).map(|meant| format!("; did you mean {meant}?"));
        anyhow!("{key} is not a flag of `coracle {}`{}", command.get_name(), meant.unwrap_or_default())
    })
}

/// A list repeats the flag, a map gives `KEY=VALUE` for each entry, and a path starts at the file's own `folder`.
fn words(
    flag: &Arg,
    key: &str,
    value: &Value,
    spellings: &HashMap<String, String>,
    folder: &Path,
) -> Result<Vec<OsString>> {
    if !flag.get_action().takes_values() {
        let Value::Bool(is_on) = value else { bail!("{key} takes true or false") };
        return Ok(is_on.then(|| format!("--{key}").into()).into_iter().collect());
    }
    let text = |value: &Value, field: String| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(spellings.get(&field).cloned().unwrap_or_else(|| value.to_string())),
        _ => bail!("{key} takes a word, a number, or a list or map of those"),
    };
    let texts: Vec<String> = match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| text(item, format!(".{key}.{index}")))
            .collect::<Result<_>>()?,
        Value::Object(entries) => {
            let pairs =
                entries.iter().map(|(name, value)| Ok(format!("{name}={}", text(value, format!(".{key}.{name}"))?)));
            let pairs = pairs.collect::<Result<Vec<_>>>()?;
            let is_repeatable = matches!(flag.get_action(), clap::ArgAction::Append);
            if is_repeatable { pairs } else { vec![pairs.join(",")] }
        }
        _ => vec![text(value, format!(".{key}"))?],
    };
    let is_path = flag.get_value_parser().type_id() == clap::value_parser!(PathBuf).type_id();
    let word = |text: String| {
        let mut word = OsString::from(format!("--{key}="));
        match text.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) if is_path => word.push(home.join(rest)),
            _ if is_path && text != "-" => word.push(folder.join(text)),
            _ => word.push(text),
        }
        word
    };
    Ok(texts.into_iter().map(word).collect())
}

/// Parses one setting alone, so that its mistake can be given a line.
fn check(command: &Command, words: &[OsString]) -> Result<()> {
    match command.clone().try_get_matches_from([&"up".into()].into_iter().chain(words)) {
        Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
            let text = error.to_string();
            let lines: Vec<_> = text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            bail!("{}", lines.join(" ").trim_start_matches("error: "))
        }
        _ => Ok(()),
    }
}

/// Whether the command line or the environment has this flag, or one that rules it out.
fn is_overridden(command: &Command, flag: &Arg, given: &ArgMatches) -> bool {
    let is_given = |other: &&Arg| {
        let id = other.get_id().as_str();
        given.ids().any(|known| known == id) && given.value_source(id) != Some(ValueSource::DefaultValue)
    };
    let conflicts = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
    command
        .get_arguments()
        .filter(is_given)
        .any(|other| other == flag || conflicts(flag, other) || conflicts(other, flag))
}
