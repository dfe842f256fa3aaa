//! The admission that users configure: webhooks and policies.

mod caller;
mod expression;
mod matching;
mod policy;
mod webhook;

pub use caller::WebhookClient;
pub(crate) use policy::{Binding, Policy, apply_policies};
pub(crate) use webhook::{Configuration, Reinvocation, call_mutating, call_validating};

use crate::Attributes;

/// Their own configuration is exempt, so that a broken one can always be removed. So are the reviews, which they ask.
pub(crate) fn concerns(request: &Attributes) -> bool {
    !matches!(
        request.resource.group.as_str(),
        "admissionregistration.k8s.io" | "authentication.k8s.io" | "authorization.k8s.io"
    )
}
