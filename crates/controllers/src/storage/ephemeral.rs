//! Makes the claims of a pod's generic ephemeral volumes. The pod owns them, so they go with it.

use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::json::Read;
use coracle_model::pod::{Claim, Pod};
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PODS};
use coracle_model::storage::VolumeClaim;
use coracle_model::{ObjectKey, Str};
use futures::FutureExt;
use serde_json::{Value, json};

use crate::lookup::Referrers;
use crate::plan::{Plan, Write, ask_and_plan};

/// The name of each ephemeral volume, and the key of its claim.
fn ephemeral(pod: &Pod) -> impl Iterator<Item = (&Str, ObjectKey)> {
    pod.spec.claims.iter().filter(|_| pod.is_active()).filter_map(|claim| match claim {
        Claim::Ephemeral(volume) => {
            Some((volume, ObjectKey::new(&pod.metadata.namespace, &claim.name(&pod.metadata.name))))
        }
        Claim::Named(_) => None,
    })
}

pub async fn run(context: Context) {
    let (pods, queue) = (context.cache::<Pod>(PODS), Queue::default());
    let claims = context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS);
    queue.follow(&pods, |pod| ephemeral(pod).next().map(|_| pod.metadata.key()));
    Referrers::new(&pods, |pod| ephemeral(pod).map(|(_, claim)| claim).collect::<Vec<_>>()).follow(&claims, &queue);
    ask_and_plan(&context, &pods, &queue, move |context, pod| {
        let present: Vec<_> = ephemeral(&pod).map(|(_, claim)| claims.get(&claim)).collect();
        async move {
            // The shared view leaves the templates out.
            let lacks_one = present.iter().any(Option::is_none);
            let whole = if lacks_one { context.client.get_if_exists(PODS, &pod.metadata.key()).await? } else { None };
            Ok(plan(&pod, &whole.unwrap_or_default(), &present))
        }
        .boxed()
    })
    .await;
}

/// `claims` has an entry for each ephemeral volume.
fn plan(pod: &Pod, whole: &Value, claims: &[Option<Arc<VolumeClaim>>]) -> Plan {
    let (meta, mut plan) = (&pod.metadata, Plan::default());
    for ((volume, key), present) in ephemeral(pod).zip(claims) {
        match present {
            Some(claim) if claim.metadata.controller().is_none_or(|owner| owner.uid != meta.uid) => {
                let cause = format!("PVC {key} was not created for pod {} (pod is not owner)", meta.key());
                plan.warning("FailedBinding", format!("ephemeral volume {volume}: {cause}"));
            }
            None if whole.at("metadata.uid").text() == meta.uid => {
                let template = whole.at("spec.volumes").find("name", volume).at("ephemeral.volumeClaimTemplate");
                let create = Write::create(PERSISTENT_VOLUME_CLAIMS, &key.namespace, template.clone())
                    .with("metadata.name", &*key.name)
                    .with("metadata.ownerReferences", json!([meta.as_controller(PODS)]));
                plan.write(
                    create.if_refused("FailedBinding", format!("ephemeral volume {volume}: create PVC {}: ", key.name)),
                );
            }
            _ => {}
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Object, object, pod};

    #[test]
    fn a_claim_is_made_for_the_pod_and_a_strangers_is_not_taken() {
        let template = json!({"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}});
        let whole = pod("web").with("spec.volumes", json!([{"name": "scratch", "ephemeral": template}]));
        let with = |claim: Option<Object>| plan(&whole.clone().build(), &whole.0, &[claim.map(Object::view)]);
        assert_eq!(with(None).summary(), ["create persistentvolumeclaims web-scratch"]);
        assert!(with(Some(Object(with(None).body(0).clone()))).reasons().is_empty());
        assert_eq!(with(Some(object("web-scratch"))).reasons(), ["FailedBinding"]);
    }
}
