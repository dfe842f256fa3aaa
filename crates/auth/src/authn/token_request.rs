//! Answers a TokenRequest.

use coracle_client::MetaOnly;
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS, SECRETS, SERVICE_ACCOUNTS};
use coracle_model::{FieldError, Meta, ObjectKey, ObjectRef, Resource, Status, Time, User, null_as_default};
use serde::Deserialize;
use serde_json::{Value, json};

use super::service_account::{Binding, Reference};
use crate::Auth;
use crate::cluster::Objects;

const GROUP: &str = "authentication.k8s.io";
const HOUR: i64 = 3600;
/// What the token that every pod mounts asks for. No person would, so it marks the tokens to extend.
const MOUNTED_BY_DEFAULT: i64 = 3607;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    audiences: Vec<String>,
    expiration_seconds: Option<i64>,
    bound_object_ref: Option<ObjectRef>,
}

impl Auth {
    /// Issues a token for the ServiceAccount `account`, and returns the TokenRequest with its status.
    pub async fn request_token(&self, caller: &User, account: &ObjectKey, request: &Value) -> Result<Value, Status> {
        let accounts = &self.authenticators.service_accounts;
        let spec =
            Option::<Spec>::deserialize(&request["spec"]).map_err(|error| Status::bad_request(error.to_string()))?;
        let Spec { audiences, expiration_seconds, bound_object_ref } = spec.unwrap_or_default();
        let audiences = if audiences.is_empty() { accounts.api_audiences.clone() } else { audiences };
        let longest = self.options.service_account_max_token_expiration.filter(|longest| !longest.is_zero());
        let longest = longest.map_or(i64::MAX, |longest| longest.as_secs().try_into().unwrap_or(i64::MAX));
        let seconds = checked_lifetime(expiration_seconds.unwrap_or(HOUR))?.min(longest);

        let objects = self.cluster.objects().await;
        let account = objects.client.get::<MetaOnly>(SERVICE_ACCOUNTS, account).await?.metadata;
        if request["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty() && uid != account.uid) {
            let cause = "the UID in the token request does not match the UID of the service account";
            return Err(Status::conflict(SERVICE_ACCOUNTS, &account.name, cause));
        }
        let mut binding = bind(objects, &account, bound_object_ref.as_ref()).await?;
        let runs_on = binding.pod.as_ref().and(binding.node.as_ref()).map(|node| node.name.as_str());
        if caller.as_node().is_some_and(|node| runs_on != Some(node)) {
            let cause = "a node may only request tokens that are bound to its own pods";
            return Err(Status::forbidden(SERVICE_ACCOUNTS, &account.name, cause));
        }

        let now = Time::now();
        let extended = self.options.service_account_extend_token_expiration != Some(false)
            && (binding.pod.is_some() && seconds == MOUNTED_BY_DEFAULT)
            && audiences.iter().all(|audience| accounts.api_audiences.contains(audience));
        binding.warnafter = extended.then_some(now.unix() + seconds);
        let claims = json!({
            "iss": accounts.issuer(),
            "sub": User::service_account(&account.namespace, &account.name).name,
            "aud": audiences,
            "iat": now.unix(),
            "nbf": now.unix(),
            "exp": now.unix() + if extended { longest.min(365 * 24 * HOUR) } else { seconds },
            "jti": uuid::Uuid::new_v4().to_string(),
            "kubernetes.io": binding,
        });
        let token = accounts.signer.sign(&claims).map_err(Status::internal)?;
        Ok(json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "metadata": {"name": account.name, "namespace": account.namespace, "uid": account.uid, "creationTimestamp": now},
            "spec": {"audiences": audiences, "expirationSeconds": seconds, "boundObjectRef": bound_object_ref},
            "status": {"token": token, "expirationTimestamp": now.plus_seconds(seconds)},
        }))
    }
}

fn checked_lifetime(seconds: i64) -> Result<i64, Status> {
    let problem = match seconds {
        ..600 => "may not specify a duration less than 10 minutes",
        600..=0x1_0000_0000 => return Ok(seconds),
        _ => "may not specify a duration larger than 2^32 seconds",
    };
    Err(Status::invalid(GROUP, "TokenRequest", "", &[FieldError::invalid("spec.expirationSeconds", seconds, problem)]))
}

async fn bind(objects: &Objects, account: &Meta, wanted: Option<&ObjectRef>) -> Result<Binding, Status> {
    let serviceaccount = Reference { name: account.name.clone(), uid: account.uid.clone() };
    let mut binding = Binding { namespace: account.namespace.clone(), serviceaccount, ..Binding::default() };
    let Some(wanted) = wanted else { return Ok(binding) };
    let (client, key) = (&objects.client, ObjectKey::new(&account.namespace, &wanted.name));
    match (wanted.api_version.as_str(), wanted.kind.as_str()) {
        ("" | "v1", "Pod") => {
            let pod: Pod = client.get(PODS, &key).await?;
            if pod.spec.service_account != account.name {
                return Err(Status::bad_request(format!(
                    "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
                    account.name
                )));
            }
            binding.pod = Some(reference(wanted, pod.metadata)?);
            if !pod.node_name.is_empty() {
                let node = objects.nodes.find(&ObjectKey::cluster(&pod.node_name), "").await?;
                let uid = node.map(|node| node.metadata.uid.clone()).unwrap_or_default();
                binding.node = Some(Reference { name: pod.node_name, uid });
            }
        }
        ("" | "v1", "Secret") => {
            binding.secret = Some(reference(wanted, client.get::<MetaOnly>(SECRETS, &key).await?.metadata)?);
        }
        ("" | "v1", "Node") => {
            let node: MetaOnly = client.get(NODES, &ObjectKey::cluster(&wanted.name)).await?;
            binding.node = Some(reference(wanted, node.metadata)?);
        }
        (version, kind) => {
            let slash = if version.contains('/') { "" } else { "/" };
            return Err(Status::bad_request(format!(
                "cannot bind token to object of type {slash}{version}, Kind={kind}"
            )));
        }
    }
    Ok(binding)
}

fn reference(wanted: &ObjectRef, found: Meta) -> Result<Reference, Status> {
    if !wanted.uid.is_empty() && wanted.uid != found.uid {
        let cause = format!(
            "the UID in the bound object reference ({}) does not match the UID in record. \
             The object might have been deleted and then recreated",
            wanted.uid
        );
        return Err(Status::conflict(&Resource { plural: wanted.kind.clone(), ..PODS.clone() }, &found.name, cause));
    }
    Ok(Reference { name: found.name, uid: found.uid })
}
