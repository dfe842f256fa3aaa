//! What every namespace gets: a `default` ServiceAccount, and the cluster's CA certificate in a ConfigMap.

use std::sync::Arc;

use coracle_client::{Cache, Context, MetaOnly, Queue, Scope, View};
use coracle_model::resource::{CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS};
use coracle_model::{ObjectKey, Resource};
use serde_json::json;

use crate::plan::{Plan, Write, merge_diff, plan_each};
use crate::views::WithData;

const ROOT_CA: &str = "kube-root-ca.crt";
const DESCRIPTION: &str = "kubernetes.io/description";

pub async fn run_service_account(context: Context) {
    keep(&context, SERVICE_ACCOUNTS, "default", |namespace, present: Option<&MetaOnly>| {
        present.is_none().then(|| Write::create(SERVICE_ACCOUNTS, namespace, json!({"metadata": {"name": "default"}})))
    })
    .await;
}

pub async fn run_root_ca(context: Context, certificate: String) {
    keep(&context, CONFIG_MAPS, ROOT_CA, move |namespace, present| publish(namespace, present, &certificate)).await;
}

async fn keep<V: View>(
    context: &Context,
    resource: &Resource,
    name: &'static str,
    mend: impl Fn(&str, Option<&V>) -> Option<Write> + Send + Sync + 'static,
) {
    let (namespaces, queue) = (context.cache::<MetaOnly>(NAMESPACES), Queue::default());
    let named = Scope::default().fields(format_args!("metadata.name={name}"));
    let objects = Cache::<V>::start(context.caches.client(), resource, named);
    objects.synced().await;
    queue.follow(&objects, |object| Some(ObjectKey::cluster(&object.meta().namespace)));
    let plan = move |namespace: &Arc<MetaOnly>, _| match &namespace.metadata {
        namespace if namespace.is_deleting() => Plan::default(),
        namespace => Plan::of(mend(&namespace.name, objects.named(&namespace.name, name).as_deref())),
    };
    plan_each(context, &namespaces, &queue, plan).await;
}

fn publish(namespace: &str, present: Option<&WithData>, certificate: &str) -> Option<Write> {
    let data = json!({"ca.crt": certificate});
    let annotations = json!({DESCRIPTION: "The CA certificate that pods use to verify the cluster's API server."});
    let Some(present) = present else {
        let map = json!({"metadata": {"name": ROOT_CA, "annotations": annotations}, "data": data});
        return Some(Write::create(CONFIG_MAPS, namespace, map));
    };
    let held = json!(present.data);
    (held != data).then(|| Write::patch(CONFIG_MAPS, &present.metadata, json!({"data": merge_diff(&held, data)})))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn the_certificate_is_published_and_mended() {
        let with = |data| Plan::of(publish("ns", Some(&object(ROOT_CA).with("data", data).view()), "PEM"));
        assert_eq!(Plan::of(publish("ns", None, "PEM")).body(0)["data"], json!({"ca.crt": "PEM"}));
        assert_eq!(with(json!({"other": "x"})).body(0)["data"], json!({"ca.crt": "PEM", "other": null}));
        assert!(!with(json!({"ca.crt": "PEM"})).has_writes());
    }
}
