//! Reads from the API. The only writes are dry runs.

use std::sync::Arc;

use coracle_client::discovery::resource_of;
use coracle_client::{MetaOnly, PatchKind, Request, Scope, Verb};
use coracle_history::Secrets;
use coracle_model::json::{Edit, Read};
use coracle_model::pod::Pod;
use coracle_model::resource::*;
use coracle_model::{ObjectKey, Resource, Status};
use coracle_scheduler::{Object, Snapshot};
use serde_json::Value;

use super::Cluster;
use crate::facts::Placement;
use crate::object::name;
use crate::trimmed::Trimmed;

const LOG_LINES: &str = "60";

impl Cluster {
    pub(super) async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
        fields: &str,
    ) -> Result<Vec<Value>, Status> {
        let scope = Scope::namespace(namespace).labels(labels).fields(fields);
        let objects: Vec<Trimmed> = self.client.list(resource, &scope).await?;
        let with_kind = |mut object: Trimmed| {
            // The items of a list do not say what they are.
            object.0.put("kind", resource.kind.as_str());
            object.into_value()
        };
        Ok(objects.into_iter().map(with_kind).collect())
    }

    pub(super) async fn placement(&self, watched: Option<Vec<Arc<Pod>>>) -> Result<Placement, Status> {
        let (client, all) = (&self.client, Scope::default());
        let unfinished = Scope::default().fields("status.phase!=Succeeded,status.phase!=Failed");
        let (nodes, pods, namespaces, claims, volumes, classes) = tokio::try_join!(
            client.list(NODES, &all),
            async {
                match watched {
                    Some(pods) => Ok(pods),
                    None => client.list(PODS, &unfinished).await,
                }
            },
            client.list::<Arc<MetaOnly>>(NAMESPACES, &all),
            client.list(PERSISTENT_VOLUME_CLAIMS, &all),
            client.list(PERSISTENT_VOLUMES, &all),
            client.list(STORAGE_CLASSES, &all),
        )?;
        let mut snapshot = Snapshot::default();
        (namespaces.into_iter().map(Object::Namespace))
            .chain(nodes.iter().cloned().map(Object::Node))
            .chain(classes.into_iter().map(Object::StorageClass))
            .chain(volumes.into_iter().map(Object::Volume))
            .chain(claims.into_iter().map(Object::Claim))
            .chain(pods.iter().cloned().map(Object::Pod))
            .for_each(|object| snapshot.set(object));
        Ok(Placement { snapshot: snapshot.into(), nodes, pods })
    }

    pub(super) async fn log(&self, pod: &ObjectKey, container: &str, previous: bool) -> Result<String, Status> {
        let request = Request::new(Verb::Get, PODS, &pod.namespace, &pod.name).subresource("log");
        let request = request.param("container", container).param("previous", previous.to_string());
        let reply = self
            .client
            .call(request.param("tailLines", LOG_LINES).param("limitBytes", Secrets::LOG_BYTES.to_string()))
            .await?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }

    /// An apply, or a create for an object that has only a `generateName`.
    pub(super) async fn dry_run(&self, namespace: &str, object: &str) -> Result<Value, Status> {
        let object: Value = serde_json::from_str(object).map_err(Status::internal)?;
        let resource = resource_of(&self.client, object["apiVersion"].text(), object["kind"].text()).await?;
        let request = match name(&object) {
            "" => Request::new(Verb::Create, &resource, namespace, ""),
            name => Request::new(Verb::Patch(PatchKind::Apply), &resource, namespace, name).param("force", "true"),
        };
        let request =
            request.param("dryRun", "All").param("fieldManager", "coracle-why").param("fieldValidation", "Strict");
        self.client.call(request.body(object)).await?.decode()
    }
}
