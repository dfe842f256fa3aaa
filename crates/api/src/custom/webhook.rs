//! Asks a conversion webhook for objects in another version, and checks what it answers.

use std::sync::Arc;
use std::time::Duration;

use coracle_admission::WebhookClient;
use coracle_client::Client;
use coracle_model::Status;
use coracle_model::json::{Edit, Read};
use coracle_model::names::{is_label_value, is_qualified_name};
use serde_json::{Value, json};

use crate::Api;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Webhook {
    endpoint: WebhookClient,
    api: Client,
    /// The `apiVersion` of the ConversionReview that it reads.
    review_version: String,
}

impl Webhook {
    /// From a definition's `spec.conversion`.
    pub fn new(api: &Arc<Api>, conversion: &Value) -> Option<Self> {
        let webhook = conversion.get("webhook")?;
        let version = webhook["conversionReviewVersions"].texts().find(|name| matches!(*name, "v1" | "v1beta1"))?;
        Some(Self {
            endpoint: WebhookClient::new(webhook["clientConfig"].clone()),
            api: api.own_client(),
            review_version: format!("apiextensions.k8s.io/{version}"),
        })
    }

    pub async fn convert(&self, objects: &mut [&mut Value], to: &str) -> Result<(), Status> {
        let Some(first) = objects.first() else { return Ok(()) };
        let subject = format!("{}, Kind={}", first["apiVersion"].text(), first["kind"].text());
        let outcome = self.exchange(objects, to).await;
        outcome.map_err(|cause| Status::internal(format_args!("conversion webhook for {subject} failed: {cause}")))
    }

    async fn exchange(&self, objects: &mut [&mut Value], to: &str) -> Result<(), String> {
        let uid = uuid::Uuid::new_v4().to_string();
        let request = json!({"uid": uid, "desiredAPIVersion": to, "objects": objects});
        let mut review = json!({"apiVersion": self.review_version, "kind": "ConversionReview"});
        review.put("request", request);
        let mut answer = self.endpoint.post(&self.api, &review, TIMEOUT).await.map_err(|cause| format!("{cause:#}"))?;
        if answer.at("response.uid") != uid.as_str() {
            return Err(format!("expected response.uid={uid:?}, got {}", answer.at("response.uid")));
        }
        if answer.at("response.result.status") != "Success" {
            let message = answer.at("response.result.message").as_str();
            return Err(message.unwrap_or("response.result.status is not \"Success\"").to_owned());
        }
        let converted = answer.items_mut("response.convertedObjects");
        if converted.len() != objects.len() {
            return Err(format!("returned {} objects, expected {}", converted.len(), objects.len()));
        }
        objects.iter_mut().zip(converted).try_for_each(|(object, converted)| adopt(object, converted.take(), to))
    }
}

/// Of the metadata, a webhook may change only labels and annotations.
fn adopt(object: &mut Value, converted: Value, to: &str) -> Result<(), String> {
    if converted["apiVersion"] != to {
        return Err(format!("invalid groupVersion (expected {to}, received {})", converted["apiVersion"]));
    }
    let identity = ["kind", "metadata.name", "metadata.namespace", "metadata.uid"];
    if let Some(path) = identity.iter().find(|path| converted.at(path).text() != object.at(path).text()) {
        return Err(format!("it changed {path} from {} to {}", object.at(path), converted.at(path)));
    }
    let is_label = |(key, value): &(&str, &Value)| is_qualified_name(key) && is_label_value(value.text());
    if let Some((key, value)) = converted.at("metadata.labels").entries().find(|label| !is_label(label)) {
        return Err(format!("it set the invalid label {key:?}: {value}"));
    }
    let mut metadata = object.remove("metadata");
    for field in ["labels", "annotations"] {
        metadata.copy_from(&converted["metadata"], field);
    }
    *object = converted;
    object.put("metadata", metadata);
    Ok(())
}
