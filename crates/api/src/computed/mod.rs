//! Resources that are worked out on each read and never stored: component statuses and resource usage.

pub(crate) mod usage;

use bytes::Bytes;
use coracle_client::Verb;
use coracle_model::{Labels, Status, resource};
use coracle_store::Key;
use serde_json::{Value, json};

use crate::call::{Answer, Call, Content, Listing};
use crate::encoded::Encoded;
use crate::fields::meta;
use crate::paths::health::Health;
use crate::verbs::selection::Selection;

pub(crate) async fn read(call: Call<'_>, verb: Verb) -> Result<Answer, Status> {
    let selection = Selection::of(call)?;
    let objects = match call.served.is(resource::COMPONENT_STATUSES) {
        true => component_statuses(call),
        false => usage::measure(call, &selection).await?,
    };
    let matches = |object: &&Value| {
        selection.matches_key(&Key::new(meta(object, "namespace"), meta(object, "name")))
            && selection.labels.matches(&Labels::from_value(&object["metadata"]["labels"]))
    };
    let mut objects = objects.iter().filter(matches).map(|object| Encoded::new(object, Bytes::new()));
    Ok(Answer::ok(match verb {
        Verb::Get => Content::Object(objects.next().ok_or_else(|| call.not_found())?),
        _ => Content::List(Listing { metadata: json!({}), objects: objects.collect() }),
    }))
}

/// One for the store and one for each readiness check.
fn component_statuses(call: Call<'_>) -> Vec<Value> {
    let describe = |(name, result): (_, Health)| {
        let status = if result.is_ok() { "True" } else { "False" };
        let condition =
            json!({"type": "Healthy", "status": status, "message": result.map_or_else(|why| why, String::from)});
        json!({"apiVersion": "v1", "kind": "ComponentStatus", "metadata": {"name": name}, "conditions": [condition]})
    };
    call.api.readiness().into_iter().map(describe).collect()
}
