//! `scale`: a view of the parent's replicas. Admission sees the Scale, and all else sees the parent.

use coracle_admission::Operation;
use coracle_kinds::ScalePaths;
use coracle_model::Status;
use coracle_model::json::Edit as _;
use coracle_schema::managed::Applied;
use coracle_schema::patch::PatchType;
use serde_json::{Value, json};

use crate::call::{Answer, Call, Content};
use crate::encoded;
use crate::refusals::no_such_resource;
use crate::verbs::save::{Live, apply, save, settle, track};
use crate::verbs::update::{Edit, check_replacement, patched, pin};

fn paths<'a>(call: Call<'a>) -> Result<&'a ScalePaths, Status> {
    call.kind().scale.as_ref().ok_or_else(no_such_resource)
}

pub(crate) async fn get(call: Call<'_>) -> Result<Answer, Status> {
    Ok(Answer::ok(Content::Other(paths(call)?.read(&Live::get(call).await?.object))))
}

pub(crate) async fn update(call: Call<'_>, edit: Edit) -> Result<Answer, Status> {
    let paths = paths(call)?;
    loop {
        let live = Live::get(call).await?;
        let old = paths.read(&live.object);
        let mut scale = match &edit {
            Edit::Replace(scale) => check_replacement(call, &live, scale).map(|()| scale.clone())?,
            Edit::Patch(kind, patch, findings) => patched(call, old.clone(), *kind, patch, findings)?,
            Edit::Apply(config) => patched(call, old.clone(), PatchType::Merge, config, &[])?,
        };
        pin(call, &live, &mut scale)?;
        let admission = call.admission(Operation::Update, Some(&old));
        admission.mutate(&mut scale).await?;

        let mut parent = live.object.clone();
        paths
            .write(&mut parent, &scale)
            .map_err(|errors| Status::invalid("autoscaling", "Scale", call.name, &errors))?;
        let Applied { mut object, managed } = match &edit {
            Edit::Apply(config) if !config["spec"]["replicas"].is_null() => {
                apply(call, Some(&live), replicas_only(call, paths, scale["spec"]["replicas"].as_i64().unwrap_or(0)))?
            }
            _ => track(call, Some(&live), parent)?,
        };
        let claims = settle(call, Some(&live.object), &mut object).await?;
        admission.validate(&scale).await?;
        if let Some(mut answer) = save(call, Some(&live), &object, managed, claims).await? {
            if let Content::Object(parent) = &answer.content {
                answer.content = Content::Other(paths.read(&encoded::parse(&parent.json)?));
            }
            return Ok(answer);
        }
    }
}

/// What to apply to the parent for an apply to its scale.
fn replicas_only(call: Call<'_>, paths: &ScalePaths, replicas: i64) -> Value {
    let (api_version, kind) = (&call.served.api_version, &call.resource().kind);
    let mut config = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": call.name}});
    config.put(&paths.spec_replicas, replicas);
    config
}
