//! List: the `resourceVersion` rules, and pages over one snapshot.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use coracle_model::{Cause, FieldError, Status};
use coracle_store::{Expired, Key, Object, Page, Revision};
use serde_json::{Value, json};

use super::selection::Selection;
use crate::Api;
use crate::call::{Answer, Call, Content, Listing};
use crate::params::judge_options;

pub(crate) async fn list(call: Call<'_>) -> Result<Answer, Status> {
    let (metadata, objects) = select(call).await?;
    Ok(Answer::ok(Content::List(Listing { metadata, objects: call.served.present(&objects).await? })))
}

/// The stored objects of one page, and the list's metadata.
pub(crate) async fn select(call: Call<'_>) -> Result<(Value, Vec<Arc<Object>>), Status> {
    let selection = Selection::of(call)?;
    let limit =
        call.params.number::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
    let Start { at, after, remaining } = Start::of(call, limit.is_some())?;
    let limit = limit.unwrap_or(usize::MAX);
    let page = matching(call, &selection, at, after.as_ref(), limit.saturating_add(1));
    let Page { mut objects, revision } = page.map_err(|expired| match &after {
        Some(after) => continue_expired(after),
        None => Status::expired(format!("The resourceVersion for the provided list is too old: {expired}")),
    })?;

    let mut metadata = json!({"resourceVersion": revision.to_string()});
    // Upstream's custom lists always have it, and scripts that page through them index it.
    if call.served.is_custom() {
        metadata["continue"] = "".into();
    }
    let has_more = objects.len() > limit;
    objects.truncate(limit);
    if let Some(last) = objects.last().filter(|_| has_more) {
        // They are counted once, and the token carries the count from page to page.
        let count = || call.served.collection.count_after(&selection.scope, revision, &last.key).ok();
        let carried = remaining.checked_sub(limit).filter(|remaining| *remaining > 0);
        let remaining = selection.is_whole_scope().then(|| carried.or_else(count)).flatten();
        metadata["continue"] = token(revision, remaining.unwrap_or(0), &last.key).into();
        if let Some(remaining) = remaining {
            metadata["remainingItemCount"] = remaining.into();
        }
    }
    // Clients must follow the token, so a page may be short.
    selection.sift(&mut objects).await?;
    Ok((metadata, objects))
}

/// The first `wanted` matches. It looks further only while it has too few, so a page does not cost a whole list.
fn matching(
    call: Call<'_>,
    selection: &Selection,
    at: Option<Revision>,
    after: Option<&Key>,
    wanted: usize,
) -> Result<Page, Expired> {
    let mut reach = wanted;
    loop {
        let Page { objects, revision } = call.served.collection.page(&selection.scope, at, after, reach)?;
        let is_all = objects.len() < reach;
        let objects: Vec<_> = objects.into_iter().filter(|object| selection.matches(object)).take(wanted).collect();
        if is_all || objects.len() == wanted {
            return Ok(Page { objects, revision });
        }
        reach = reach.saturating_mul(8);
    }
}

/// Where a page starts.
struct Start {
    /// `None` for now.
    at: Option<Revision>,
    after: Option<Key>,
    /// How many objects follow `after`, or zero if that is not known.
    remaining: usize,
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
            "" => Self {
                at: version.filter(|_| matching == "Exact" || (matching.is_empty() && limited)),
                after: None,
                remaining: 0,
            },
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
        let (revision, rest) = text.split_once(' ')?;
        let (remaining, key) = rest.split_once(' ')?;
        let at = Some(revision.parse().ok()?).filter(|revision| *revision > 0);
        Some(Self { at, after: Some(key.into()), remaining: remaining.parse().ok()? })
    }
}

/// Revision zero stands for whatever is current when the token is used.
fn token(revision: Revision, remaining: usize, after: &Key) -> String {
    URL_SAFE_NO_PAD.encode(format!("{revision} {remaining} {after}"))
}

fn continue_expired(after: &Key) -> Status {
    let mut status = Status::expired(
        "The provided continue parameter is too old to display a consistent list result. Start a new list without it, \
         or use the token in this reply to get the rest as it is now.",
    );
    status.details_mut().continue_token = token(0, 0, after);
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
