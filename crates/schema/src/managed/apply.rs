//! Server-side apply.

use coracle_model::json::Read;
use serde_json::Value;

use super::diff::Changes;
use super::entries::{Entries, Entry, Operation};
use super::set::Set;
use super::{Applied, Live, Writer, blank, forget_empty_lists, merge, parts, record_update, strip};
use crate::codec::json;
use crate::path::Path;
use crate::{Conflict, Error, Finding, Schema, normalize};

const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
const LAST_APPLIED_KEY: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const MAX_CONFLICTS_SHOWN: usize = 1000;

/// Server-side apply of `config`, as [`parse`](crate::parse) gave it. Unknown fields are always refused.
pub fn apply(
    schema: &Schema,
    live: Option<Live>,
    config: Value,
    writer: &Writer,
    force: bool,
) -> Result<Applied, Error> {
    check_header(&config, writer)?;
    let blank = blank(schema);
    let old = live.map_or(&*blank, |live| live.object);
    let mut others = Entries::stored(live.map_or(&[], |live| live.managed));
    if others.0.is_empty() && live.is_some() {
        let writer = Writer { manager: "before-first-apply", ..*writer };
        record_update(&mut others, Changes::between(&blank, old, schema), &writer);
    }
    let mut own = others.take(Entry::new(writer, Operation::Apply));
    let mut wanted = parts::applied(&config, schema, &Path::Root).map_err(refused)?;
    strip(&mut wanted, writer);

    let mut object = old.clone();
    merge::merge(&mut object, &config, schema);
    let mut dropped = own.set().clone();
    dropped.subtract(&wanted);
    if !dropped.is_empty() {
        let mut owned = wanted.clone();
        others.0.iter_mut().for_each(|entry| owned.append(entry.set().clone()));
        // An object's name and the like are nobody's, and stay.
        owned.append(Set::parse(r#"{"f:metadata":{}}"#).unwrap_or_default());
        owned.sort();
        merge::prune(&mut object, schema, &dropped, &owned);
    }

    let mut changes = Changes::between(old, &object, schema);
    strip(&mut changes.written, writer);
    strip(&mut changes.removed, writer);
    let conflicts = if force { None } else { conflicts(&mut others, &changes.written, old, schema, writer) };
    others.release(&changes.written);
    others.release(&changes.removed);

    // A mistake in the configuration matters more than a conflict.
    let findings = normalize(&mut object, schema).map_err(refused)?;
    if !findings.is_empty() {
        let undeclared: Vec<String> = findings.iter().map(Finding::as_undeclared).collect();
        return Err(refused(Error::Malformed(undeclared.join(", "))));
    }
    conflicts.map_or(Ok(()), Err)?;
    forget_empty_lists(&mut object, schema);
    if writer.manager == "kubectl" {
        refresh_last_applied(&mut object, &config);
    }
    if object != *old {
        own.time = Some(writer.time);
    }
    *own.set() = wanted;
    others.0.push(own);
    Ok(Applied { managed: others.encode(), object })
}

fn refused(error: Error) -> Error {
    match error {
        Error::Malformed(cause) => Error::Malformed(format!("failed to create typed patch object: {cause}")),
        other => other,
    }
}

fn check_header(config: &Value, writer: &Writer) -> Result<(), Error> {
    let (given, expected) = (config["apiVersion"].text(), writer.api_version);
    let cause = if !config.is_object() {
        "error decoding YAML: an applied configuration is an object".to_owned()
    } else if given != expected {
        format!("Incorrect version specified in apply patch. Specified patch version: {given}, expected: {expected}")
    } else if !config["metadata"]["managedFields"].is_null() {
        "metadata.managedFields must be nil".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::Malformed(cause))
}

fn conflicts(others: &mut Entries, written: &Set, old: &Value, schema: &Schema, writer: &Writer) -> Option<Error> {
    let mut contested: Vec<(String, Set)> = Vec::new();
    for entry in others.0.iter_mut().filter(|entry| entry.may_share(written)) {
        let shared = written.intersection(entry.set());
        if !shared.is_empty() {
            contested.push((entry.printed(), shared));
        }
    }
    // kubectl may take over what its client-side apply last set, unless that has been changed since.
    if !contested.is_empty()
        && writer.manager == "kubectl"
        && let Some(last) = old.pointer(LAST_APPLIED).and_then(|text| json::parse(text.as_str()?.as_bytes()).ok())
        && last["apiVersion"] == writer.api_version
        && let Ok(mut inherited) = parts::applied(&last, schema, &Path::Root)
    {
        let since = Changes::between(&last, old, schema);
        inherited.subtract(&since.written);
        inherited.subtract(&since.removed);
        contested.iter_mut().for_each(|(_, shared)| shared.subtract(&inherited));
        contested.retain(|(_, shared)| !shared.is_empty());
    }
    contested.sort_by(|a, b| a.0.cmp(&b.0));

    let (mut lines, mut conflicts) = (Vec::new(), Vec::new());
    for (manager, shared) in contested {
        let mut fields = Vec::new();
        shared.list_paths("", &mut fields, MAX_CONFLICTS_SHOWN.saturating_sub(conflicts.len()));
        lines.push(format!("conflicts with {manager}:"));
        lines.extend(fields.iter().map(|field| format!("- {field}")));
        conflicts
            .extend(fields.into_iter().map(|field| Conflict { field, message: format!("conflict with {manager}") }));
    }
    let message = match conflicts.as_slice() {
        [] => return None,
        [Conflict { field, message }] => format!("Apply failed with 1 conflict: {message}: {field}"),
        _ => format!("Apply failed with {} conflicts: {}", conflicts.len(), lines.join("\n")),
    };
    Some(Error::Conflict { message, conflicts })
}

/// Keeps client-side apply's annotation true, where there is one, so that a user can go back to it.
fn refresh_last_applied(object: &mut Value, config: &Value) {
    if object.pointer(LAST_APPLIED).is_none_or(|text| text == "") {
        return;
    }
    let mut config = config.clone();
    if let Some(Value::Object(annotations)) = config.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED_KEY);
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.insert(LAST_APPLIED_KEY.to_owned(), format!("{config}\n").into());
        let size: usize = annotations.iter().map(|(key, value)| key.len() + value.text().len()).sum();
        if size > MAX_ANNOTATION_BYTES {
            annotations.remove(LAST_APPLIED_KEY);
        }
    }
}
