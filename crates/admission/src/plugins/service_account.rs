//! ServiceAccount: a pod gets an account that exists, its token and its pull secrets.

use std::sync::Arc;

use coracle_client::view;
use coracle_model::json::{Edit, Read};
use coracle_model::names::is_dns_label;
use coracle_model::pod::MIRROR_ANNOTATION;
use coracle_model::{Meta, ObjectRef, Status, random_suffix};
use serde::Deserialize;
use serde_json::{Value, json};

use super::containers;
use crate::Operation;
use crate::review::{Review, Verdict};

const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const VOLUME_PREFIX: &str = "kube-api-access-";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Account {
    metadata: Meta,
    automount_service_account_token: Option<bool>,
    image_pull_secrets: Box<[ObjectRef]>,
    secrets: Box<[ObjectRef]>,
}

view!(Account);

pub(super) fn is_mirror(pod: &Value) -> bool {
    pod.at("metadata.annotations")[MIRROR_ANNOTATION].is_set()
}

async fn account_of(review: &Review<'_>, pod: &Value) -> Result<Arc<Account>, Status> {
    let (namespace, name) = (review.namespace, pod.at("spec.serviceAccountName").text());
    let missing = || {
        review.forbid(
            pod,
            format_args!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"),
        )
    };
    review.cluster.accounts.find(namespace, name).await?.ok_or_else(missing)
}

pub(super) async fn mutate(review: &Review<'_>, pod: &mut Value) -> Verdict {
    if review.operation != Operation::Create || is_mirror(pod) {
        return Ok(());
    }
    pod.fill("spec.serviceAccountName", "default");
    let account = account_of(review, pod).await?;
    let spec = pod.place("spec");
    spec.put("serviceAccount", account.metadata.name.as_str());
    if spec["automountServiceAccountToken"].as_bool().or(account.automount_service_account_token).unwrap_or(true) {
        mount_token(spec);
    }
    if spec["imagePullSecrets"].is_null() {
        account
            .image_pull_secrets
            .iter()
            .for_each(|secret| spec.append("imagePullSecrets", json!({"name": secret.name})));
    }
    Ok(())
}

fn mount_token(spec: &mut Value) {
    let mut names = spec["volumes"].items().iter().map(|volume| volume["name"].text());
    // The pod is not validated yet, and every container gets a copy of this name.
    let existing = names.find(|name| name.starts_with(VOLUME_PREFIX) && is_dns_label(name)).map(String::from);
    let name = existing.clone().unwrap_or_else(|| format!("{VOLUME_PREFIX}{}", random_suffix()));
    let mut is_used = false;
    for list in ["initContainers", "containers"] {
        for container in spec
            .items_mut(list)
            .iter_mut()
            .filter(|container| container["volumeMounts"].find("mountPath", MOUNT_PATH).is_null())
        {
            container.append("volumeMounts", json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}));
            is_used = true;
        }
    }
    if is_used && existing.is_none() {
        let volume = json!({"name": name, "projected": {"defaultMode": 0o644, "sources": [
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
        ]}});
        spec.append("volumes", volume);
    }
}

/// The Secrets that a pod's containers can read.
pub(super) fn secrets_of(pod: &Value) -> impl Iterator<Item = &str> {
    let mounted = pod.at("spec.volumes").items().iter().flat_map(|volume| {
        let projected = volume.at("projected.sources").items().iter().map(|source| source.at("secret.name"));
        projected.chain([volume.at("secret.secretName")])
    });
    let variables = containers(pod).flat_map(|container| {
        let single = container["env"].items().iter().map(|variable| variable.at("valueFrom.secretKeyRef.name"));
        single.chain(container["envFrom"].items().iter().map(|source| source.at("secretRef.name")))
    });
    mounted.chain(variables).filter_map(Value::as_str)
}

pub(super) async fn validate(review: &Review<'_>, pod: &Value) -> Verdict {
    let pull_secrets = || pod.at("spec.imagePullSecrets").items().iter().map(|secret| secret["name"].text());
    let refuse = |cause: &str| Err(review.forbid(pod, cause));
    match (is_mirror(pod), pod.at("spec.serviceAccountName").as_str()) {
        (true, Some(_)) => return refuse("a mirror pod may not reference service accounts"),
        (true, None) if secrets_of(pod).chain(pull_secrets()).next().is_some() => {
            return refuse("a mirror pod may not reference secrets");
        }
        (false, None) if review.operation == Operation::Create => {
            return refuse(&format!("no service account specified for pod {}/{}", review.namespace, review.name));
        }
        (_, None) => return Ok(()),
        (false, Some(_)) => {}
    }
    let account = account_of(review, pod).await?;
    let enforces = account.metadata.annotations.get("kubernetes.io/enforce-mountable-secrets");
    if !matches!(enforces, Some("1" | "t" | "T" | "true" | "True" | "TRUE")) {
        return Ok(());
    }
    let unlisted = |name: &str, list: &[ObjectRef]| list.iter().all(|secret| secret.name != name);
    let foreign = secrets_of(pod)
        .find(|name| unlisted(name, &account.secrets))
        .or(pull_secrets().find(|name| unlisted(name, &account.image_pull_secrets)));
    foreign.map_or(Ok(()), |name| {
        refuse(&format!(
            "secret {name:?} is not allowed because service account {} does not reference that secret",
            account.metadata.name
        ))
    })
}
