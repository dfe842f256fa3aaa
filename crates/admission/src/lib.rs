//! The admission stage of a write: plugins that change an object, and then plugins that may refuse it.

mod attributes;
mod cluster;
mod config;
mod dynamic;
mod plugins;
mod review;

pub use attributes::{Attributes, Operation, Versions};
pub use config::Settings;
use coracle_client::Context;
use coracle_model::Status;
pub use dynamic::WebhookClient;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::plugins::Plugin;
use crate::review::Review;

/// It reads and writes through the API that calls it, so hold no lock across a call.
pub struct Admission {
    cluster: Cluster,
    plugins: Vec<&'static Plugin>,
}

impl Admission {
    /// Makes no request: each cache starts when it is first needed. `context` may do anything. The error says
    /// what is wrong with `settings`.
    pub fn new(context: Context, settings: &Settings) -> Result<Self, String> {
        let plugins = settings.plugins()?;
        Ok(Self { cluster: Cluster::new(context, settings.clone(), settings.pod_security()?), plugins })
    }

    /// Whether an object needs a namespace that exists and is not being deleted.
    pub fn guards_namespaces(&self) -> bool {
        self.plugins.iter().any(|plugin| plugin.name == plugins::NAMESPACE_LIFECYCLE)
    }

    /// Before `Kind::prepare`. What a webhook patches is normalized and defaulted here.
    pub async fn mutate(
        &self,
        request: &Attributes<'_>,
        object: &mut Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let review = Review::new(&self.cluster, *request);
        let mut verdict = self.mutate_once(&review, object).await;
        // A container that a webhook added also needs its token and its default limits.
        if verdict.is_ok() && review.start_second_pass(object) {
            verdict = self.mutate_once(&review, object).await;
        }
        warnings.extend(review.into_warnings());
        verdict
    }

    async fn mutate_once(&self, review: &Review<'_>, object: &mut Value) -> Result<(), Status> {
        for plugin in &self.plugins {
            if !(plugin.concerns)(review) {
                continue;
            }
            (plugin.change)(review, object);
            if let Some(mutate) = plugin.mutate {
                mutate(review, object).await?;
            }
        }
        Ok(())
    }

    /// After `Kind::validate`, just before the store.
    pub async fn validate(
        &self,
        request: &Attributes<'_>,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), Status> {
        let (review, mut verdict) = (Review::new(&self.cluster, *request), Ok(()));
        for plugin in &self.plugins {
            let Some(validate) = plugin.validate.filter(|_| (plugin.concerns)(request)) else { continue };
            verdict = validate(&review, object).await;
            if verdict.is_err() {
                break;
            }
        }
        warnings.extend(review.into_warnings());
        verdict
    }
}
