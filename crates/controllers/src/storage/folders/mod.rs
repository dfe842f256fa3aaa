//! The default storage class, whose volumes are folders that each node makes under its data folder.

mod provision;
mod reclaim;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use coracle_client::{Context, NodeGateway, Queue, full_body, read_body};
use coracle_model::Status;
use coracle_model::resource::STORAGE_CLASSES;
use coracle_model::storage::{DEFAULT_CLASS, StorageClass};
use http::Method;
use serde_json::json;

use crate::plan::{Plan, Write, plan_for_cluster};

pub const NAME: &str = "coracle.local/folders";
const CLASS: &str = "standard";
/// Keeps a volume that is deleted before its claim until its folder has been dealt with.
const FINALIZER: &str = "coracle.local/reclaim-folder";

const LARGEST_ANSWER: usize = 16 << 10;
const NODE_PATIENCE: Duration = Duration::from_secs(60);

type Gateway = Option<Arc<dyn NodeGateway>>;

pub async fn run(context: Context, gateway: Gateway, local_node: Option<String>) {
    tokio::join!(
        offer_class(&context),
        provision::run(&context, gateway.clone(), local_node),
        reclaim::run(&context, gateway)
    );
}

/// Once for each start, so that the class can be edited or replaced.
async fn offer_class(context: &Context) {
    let (classes, once) = (context.cache::<StorageClass>(STORAGE_CLASSES), Queue::default());
    once.add(());
    plan_for_cluster(context, &once, move || default_class(&classes.all())).await;
}

fn default_class(classes: &[Arc<StorageClass>]) -> Plan {
    let is_needed =
        StorageClass::default_among(classes).is_none() && classes.iter().all(|class| class.metadata.name != CLASS);
    let metadata = json!({"name": CLASS, "annotations": {DEFAULT_CLASS: "true"}});
    let class = json!({"metadata": metadata, "provisioner": NAME, "volumeBindingMode": "WaitForFirstConsumer"});
    Plan::of(is_needed.then(|| Write::create(STORAGE_CLASSES, "", class)))
}

/// Has the node make or remove a volume's folder, and returns its path.
async fn ask_node(gateway: &Gateway, node: &str, method: Method, volume: &str) -> anyhow::Result<String> {
    let ask = async {
        let request = http::Request::builder().method(method).uri(format!("/volumes/{volume}")).body(full_body(""))?;
        let response = gateway.as_ref().context("this server reaches no node")?.serve(node, request).await?;
        let (head, body) = response.into_parts();
        let body = read_body(body, LARGEST_ANSWER).await?;
        if !head.status.is_success() {
            bail!(serde_json::from_slice::<Status>(&body).map_or(head.status.to_string(), |status| status.message));
        }
        Ok(String::from_utf8(body.into())?)
    };
    let answer = tokio::time::timeout(NODE_PATIENCE, ask).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    answer.with_context(|| format!("asking node {node} about the folder {volume}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn the_class_gives_way_to_another_default() {
        assert_eq!(default_class(&[object("fast").view()]).summary(), ["create storageclasses standard"]);
        assert!(!default_class(&[object("fast").annotated(DEFAULT_CLASS, "true").view()]).has_writes());
    }
}
