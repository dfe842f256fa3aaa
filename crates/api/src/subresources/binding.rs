//! `pods/binding` and `bindings`: puts a pod on a node.

use coracle_model::{Status, Time, resource};
use serde_json::Value;

use crate::call::{Answer, Call};
use crate::fields::meta;
use crate::verbs::save::{Live, stage};

pub(super) async fn bind(call: Call<'_>, binding: &Value) -> Result<Answer, Status> {
    let pods = call.api.row(resource::PODS)?;
    let call = Call { served: &pods, ..call };
    loop {
        let Live { stored, object: mut pod } = Live::get(call).await?;
        for field in ["uid", "resourceVersion"] {
            let (expected, found) = (meta(binding, field), meta(&pod, field));
            if !expected.is_empty() && expected != found {
                let cause =
                    format!("Precondition failed: {field} in precondition: {expected}, in object meta: {found}");
                return Err(Status::conflict(call.resource(), call.name, cause));
            }
        }
        coracle_kinds::bind(&mut pod, binding, Time::now())?;
        // Binding always changes the pod, so nothing reads the old value and it need not be copied.
        let live = Live { stored, object: Value::Null };
        let staged = stage(call, Some(&live), &pod, live.stored.aside.clone(), Vec::new()).await?;
        drop(pod);
        if let Some(answer) = staged.commit(call).await? {
            return Ok(Answer::done(answer.revision));
        }
    }
}
