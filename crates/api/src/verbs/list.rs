//! List: the `resourceVersion` rules, and pages over one snapshot.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_model::{Cause, FieldError, Status};
use coracle_store::{Key, Object, Revision};
use serde_json::{Value, json};

use super::selection::Selection;
use crate::Api;
use crate::call::{Answer, Call, Content, Listing};
use crate::params::judge_options;

pub(crate) async fn list(call: Call<'_>) -> Result<Answer, Status> {
    let (metadata, objects) = select(call)?;
    Ok(Answer::ok(Content::List(Listing { metadata, objects: call.served.present(&objects).await? })))
}

/// The stored objects of one page, and the list's metadata.
pub(crate) fn select(call: Call<'_>) -> Result<(Value, Vec<Arc<Object>>), Status> {
    let selection = Selection::of(call)?;
    let limit =
        call.params.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
    let Start { at, after } = Start::of(call, limit.is_some())?;
    let limit = limit.unwrap_or(usize::MAX);
    let exact = selection.is_whole_scope();
    let page =
        call.served.collection.page(&selection.scope, at, after.as_ref(), if exact { limit } else { usize::MAX });
    let page = page.map_err(|expired| match &after {
        Some(after) => continue_expired(after),
        None => Status::expired(format!("The resourceVersion for the provided list is too old: {expired}")),
    })?;

    let mut matching = page.objects.into_iter().filter(|object| selection.matches(object));
    let objects: Vec<_> = matching.by_ref().take(limit).collect();
    let mut metadata = json!({"resourceVersion": page.revision.to_string()});
    // Upstream's custom lists always have it, and scripts that page through them index it.
    if call.served.intake.is_some() {
        metadata["continue"] = "".into();
    }
    if let Some(last) = objects.last().filter(|_| page.remaining > 0 || matching.next().is_some()) {
        metadata["continue"] = token(page.revision, &last.key).into();
        if exact {
            metadata["remainingItemCount"] = page.remaining.into();
        }
    }
    Ok((metadata, objects))
}

/// Where a page starts.
struct Start {
    /// `None` for now.
    at: Option<Revision>,
    after: Option<Key>,
}

impl Start {
    fn of(call: Call<'_>, limited: bool) -> Result<Self, Status> {
        let params = call.params;
        let (version, matching, token) = (
            params.number::<Revision>("resourceVersion")?,
            params.text("resourceVersionMatch"),
            params.text("continue"),
        );
        let mut errors = Vec::new();
        let mut forbid = |field: &str, when: &str| errors.push(FieldError::forbidden(field, format!("{field} {when}")));
        if !matching.is_empty() && version.is_none() {
            forbid("resourceVersionMatch", "is forbidden unless resourceVersion is provided");
        }
        if !matching.is_empty() && !token.is_empty() {
            forbid("resourceVersionMatch", "is forbidden when continue is provided");
        }
        if matching == "Exact" && version == Some(0) {
            forbid("resourceVersionMatch", r#""exact" is forbidden for resourceVersion "0""#);
        }
        if params.flag("sendInitialEvents").is_some() {
            forbid("sendInitialEvents", "is forbidden for list");
        }
        const MATCHES: [&str; 3] = ["Exact", "NotOlderThan", ""];
        if !MATCHES.contains(&matching) {
            errors.push(FieldError::not_supported("resourceVersionMatch", matching, &MATCHES));
        }
        judge_options("ListOptions", &errors)?;

        let version = version.filter(|version| *version > 0);
        let start = match token {
            "" => Self { at: version.filter(|_| matching == "Exact" || (matching.is_empty() && limited)), after: None },
            _ if version.is_some() => {
                return Err(Status::bad_request("specifying resource version is not allowed when using continue"));
            }
            token => Self::resume(token)
                .ok_or_else(|| Status::bad_request("invalid continue token: continue key is not valid"))?,
        };
        check_reached(call.api, version.or(start.at).unwrap_or(0))?;
        Ok(start)
    }

    fn resume(token: &str) -> Option<Self> {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let (revision, key) = text.split_once(' ')?;
        Some(Self { at: Some(revision.parse().ok()?).filter(|revision| *revision > 0), after: Some(key.into()) })
    }
}

/// Revision zero stands for whatever is current when the token is used.
fn token(revision: Revision, after: &Key) -> String {
    URL_SAFE_NO_PAD.encode(format!("{revision} {after}"))
}

fn continue_expired(after: &Key) -> Status {
    let mut status = Status::expired(
        "The provided continue parameter is too old to display a consistent list result. Start a new list without it, \
         or use the token in this reply to get the rest as it is now.",
    );
    status.details_mut().continue_token = token(0, after);
    status
}

/// Refuses a revision that the store has not reached, as after a restore from a backup.
pub(crate) fn check_reached(api: &Api, asked: Revision) -> Result<(), Status> {
    let current = api.store.revision();
    if asked <= current {
        return Ok(());
    }
    let mut status = Status::timeout(format_args!("Too large resource version: {asked}, current: {current}"));
    status.details_mut().retry_after_seconds = Some(1);
    let message = "Too large resource version".into();
    Err(status.with_cause(Cause { reason: "ResourceVersionTooLarge".into(), message, ..Cause::default() }))
}
