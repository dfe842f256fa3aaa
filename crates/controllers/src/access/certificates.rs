//! A CertificateSigningRequest's life: approval for nodes, signing, and removal when it is old.

use std::sync::Arc;

use coracle_auth::nodes::JOINERS;
use coracle_auth::{Auth, Authority, csr};
use coracle_client::{Client, Context, MetaOnly, Queue, view};
use coracle_model::resource::{CERTIFICATE_SIGNING_REQUESTS as REQUESTS, NODES, SUBJECT_ACCESS_REVIEWS};
use coracle_model::{Condition, Meta, ObjectKey, Time, User};
use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lookup::own_key;
use crate::plan::{Plan, Write, ask_and_plan, plan_each};

const HOUR: i64 = 3600;
/// On a Node: the hash of the key with which its machine joined.
const JOINED_WITH: &str = "coracle.local/joined-with";

#[derive(Deserialize)]
struct SigningRequest {
    metadata: Meta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(flatten)]
    request: csr::Request,
    #[serde(flatten)]
    requester: User,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    certificate: String,
}

view!(SigningRequest);

impl SigningRequest {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind).filter(|condition| condition.is_true())
    }

    /// The condition that settled it: a refusal, or the approval of a certificate that has been issued.
    fn outcome(&self) -> Option<&Condition> {
        let issued = self.condition("Approved").filter(|_| !self.status.certificate.is_empty());
        self.condition("Denied").or(self.condition("Failed")).or(issued)
    }

    fn adding(&self, condition: Condition) -> Write {
        let condition = Condition { last_update_time: condition.last_transition_time, ..condition };
        let conditions: Vec<_> = self.status.conditions.iter().chain([&condition]).collect();
        Write::patch(REQUESTS, &self.metadata, json!({"status": {"conditions": conditions}}))
    }
}

pub async fn run_signer(context: Context, auth: Option<Arc<Auth>>) {
    let plan = move |request: &Arc<SigningRequest>, now| {
        Plan::of(auth.as_ref().and_then(|auth| sign(request, auth.pki().authority(), now)))
    };
    plan_each(&context, &context.cache(REQUESTS), &Queue::default(), plan).await;
}

fn sign(request: &SigningRequest, authority: &Authority, now: Time) -> Option<Write> {
    request
        .condition("Approved")
        .filter(|_| request.outcome().is_none() && request.spec.request.is_for_built_in_signer())?;
    let write = match request.spec.request.sign(authority, now.timestamp()) {
        Ok(certificate) => Write::patch(REQUESTS, &request.metadata, json!({"status": {"certificate": certificate}})),
        Err(refusal) => {
            request.adding(Condition::new("Failed", true, "SignerValidationFailure", format!("{refusal:#}"), now))
        }
    };
    Some(write.on("status"))
}

pub async fn run_approver(context: Context) {
    let (requests, queue) = (context.cache::<SigningRequest>(REQUESTS), Queue::default());
    queue.follow(&requests, own_key);
    ask_and_plan(&context, &requests, &queue, |context, request| {
        async move {
            let verdict = judge(&context.client, &request).await?;
            Ok(Plan::of(verdict.map(|verdict| request.adding(verdict).on("approval"))))
        }
        .boxed()
    })
    .await;
}

/// Approves a node's client certificate, if its requester may renew its own or may ask for any node's.
async fn judge(client: &Client, pending: &SigningRequest) -> anyhow::Result<Option<Condition>> {
    let Spec { request, requester } = &pending.spec;
    if request.signer_name != csr::KUBELET_CLIENT || pending.condition("Approved").or(pending.outcome()).is_some() {
        return Ok(None);
    }
    let Ok(name) = request.checked_name() else { return Ok(None) };
    let whose = if name == requester.name && may_create(client, requester, "selfnodeclient").await? {
        "self kubelet"
    } else if may_create(client, requester, "nodeclient").await? {
        "kubelet"
    } else {
        return Ok(None);
    };
    if requester.in_group(JOINERS)
        && let Some(refusal) = reserve(client, name.trim_start_matches("system:node:"), request).await?
    {
        return Ok(Some(Condition::new("Denied", true, "NodeNameRefused", refusal, Time::now())));
    }
    let message = format!("Auto approving {whose} client certificate after SubjectAccessReview.");
    Ok(Some(Condition::new("Approved", true, "AutoApproved", message, Time::now())))
}

async fn may_create(client: &Client, user: &User, subresource: &str) -> anyhow::Result<bool> {
    let access =
        json!({"verb": "create", "group": REQUESTS.group, "resource": REQUESTS.plural, "subresource": subresource});
    let review = json!({"spec": {
        "user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": access,
    }});
    let answer: Value = client.create(SUBJECT_ACCESS_REVIEWS, "", review).await?.decode()?;
    Ok(answer["status"]["allowed"] == true)
}

/// A join token is good for a new name only. Making the Node settles who has it. Returns the reason to refuse.
async fn reserve(client: &Client, node: &str, request: &csr::Request) -> anyhow::Result<Option<String>> {
    let key = request.key_hash()?;
    let reserved = json!({"metadata": {"name": node, "annotations": {JOINED_WITH: key}}});
    match client.create(NODES, "", reserved).await {
        Ok(_) => Ok(None),
        Err(taken) if taken.is_already_exists() => {
            let holder: MetaOnly = client.get(NODES, &ObjectKey::cluster(node)).await?;
            Ok((holder.metadata.annotations.get(JOINED_WITH) != Some(&key)).then(|| {
                format!("the Node {node} exists: choose another --node-name, or first run `kubectl delete node {node}`")
            }))
        }
        Err(invalid) if invalid.code == 422 => Ok(Some(invalid.message)),
        Err(failure) => Err(failure.into()),
    }
}

pub async fn run_cleaner(context: Context) {
    let requests = context.cache::<SigningRequest>(REQUESTS);
    plan_each(&context, &requests, &Queue::default(), |request, now| clean(request, now)).await;
}

fn clean(request: &SigningRequest, now: Time) -> Plan {
    let created = request.metadata.creation_timestamp;
    let due = match request.outcome() {
        Some(outcome) => outcome.last_update_time.unwrap_or(created).plus_seconds(HOUR),
        None => created.plus_seconds(24 * HOUR),
    };
    if now < due {
        return Plan::waking_at(due);
    }
    Plan::of((!request.metadata.is_deleting()).then(|| Write::delete_if_unchanged(REQUESTS, &request.metadata)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW, ago, object};

    #[test]
    fn a_settled_request_goes_after_an_hour_and_a_pending_one_after_a_day() {
        let plan = |kind: &str, certificate: &str| {
            let conditions = json!([{"type": kind, "status": "True", "lastUpdateTime": ago(HOUR)}]);
            clean(
                &object("csr").with("status", json!({"conditions": conditions, "certificate": certificate})).view(),
                *NOW,
            )
        };
        assert!(plan("Denied", "").has_writes() && plan("Approved", "PEM").has_writes());
        assert_eq!(plan("Approved", "").wake, Some(NOW.plus_seconds(23 * HOUR)));
    }
}
