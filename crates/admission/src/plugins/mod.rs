//! The table of plugins, in the order in which they run.

mod certificates;
mod classes;
mod devices;
mod limit_range;
mod namespace;
mod node_restriction;
mod pod_security;
mod pod_security_config;
mod priority;
mod quota;
mod service_account;
mod simple;

use coracle_model::json::Read;
use coracle_model::resource::{
    CERTIFICATE_SIGNING_REQUESTS, INGRESSES, NODES, PERSISTENT_VOLUME_CLAIMS, PODS, PRIORITY_CLASSES,
};
use futures::future::{BoxFuture, ready};
pub(crate) use pod_security_config::PodSecurity;
pub(crate) use quota::QuotaTurns;
use serde_json::Value;
pub(crate) use service_account::Account;

use crate::Operation::{Create, Delete, Update};
use crate::review::{Review, Verdict};
use crate::{Attributes, dynamic};

type Mutate = for<'a> fn(&'a Review<'a>, &'a mut Value) -> BoxFuture<'a, Verdict>;
type Validate = for<'a> fn(&'a Review<'a>, &'a Value) -> BoxFuture<'a, Verdict>;

pub(crate) struct Plugin {
    pub name: &'static str,
    pub by_default: bool,
    pub concerns: fn(&Attributes) -> bool,
    /// A mutation that can neither fail nor wait.
    pub change: fn(&Review, &mut Value),
    pub mutate: Option<Mutate>,
    pub validate: Option<Validate>,
}

impl Plugin {
    const fn new(name: &'static str, concerns: fn(&Attributes) -> bool) -> Self {
        Self { name, by_default: true, concerns, change: |_, _| {}, mutate: None, validate: None }
    }

    const fn changing(self, change: fn(&Review, &mut Value)) -> Self {
        Self { change, ..self }
    }

    const fn mutating(self, mutate: Mutate) -> Self {
        Self { mutate: Some(mutate), ..self }
    }

    const fn validating(self, validate: Validate) -> Self {
        Self { validate: Some(validate), ..self }
    }

    const fn optional(self) -> Self {
        Self { by_default: false, ..self }
    }
}

fn creates_pod(request: &Attributes) -> bool {
    request.is(Create, PODS)
}

fn writes_pod(request: &Attributes) -> bool {
    request.is(Create, PODS) || request.is(Update, PODS)
}

fn updates_request(request: &Attributes, subresource: &str) -> bool {
    request.subresource == subresource && request.resource.is(CERTIFICATE_SIGNING_REQUESTS)
}

pub(crate) const NAMESPACE_LIFECYCLE: &str = "NamespaceLifecycle";

pub(crate) static PLUGINS: &[Plugin] = &[
    Plugin::new(NAMESPACE_LIFECYCLE, |request| matches!(request.operation, Create | Delete))
        .mutating(|review, object| Box::pin(namespace::admit(review, object))),
    Plugin::new("LimitRanger", limit_range::concerns)
        .mutating(|review, object| Box::pin(limit_range::mutate(review, object)))
        .validating(|review, object| Box::pin(limit_range::validate(review, object))),
    Plugin::new("ServiceAccount", |request| creates_pod(request) || request.subresource == "ephemeralcontainers")
        .mutating(|review, pod| Box::pin(service_account::mutate(review, pod)))
        .validating(|review, pod| Box::pin(service_account::validate(review, pod))),
    Plugin::new("NodeRestriction", |request| request.user.as_node().is_some())
        .mutating(|review, object| Box::pin(node_restriction::admit(review, object))),
    Plugin::new("TaintNodesByCondition", |request| request.is(Create, NODES))
        .changing(|_, node| simple::taint_until_ready(node)),
    Plugin::new("AlwaysPullImages", simple::may_add_images)
        .changing(simple::always_pull)
        .validating(|review, pod| Box::pin(ready(simple::require_pull(review, pod))))
        .optional(),
    Plugin::new("PodSecurity", pod_security::concerns)
        .validating(|review, object| Box::pin(pod_security::validate(review, object))),
    Plugin::new("Priority", |request| writes_pod(request) || request.resource.is(PRIORITY_CLASSES))
        .mutating(|review, object| Box::pin(priority::mutate(review, object)))
        .validating(|review, object| Box::pin(priority::validate(review, object))),
    Plugin::new("DefaultTolerationSeconds", writes_pod).changing(simple::tolerate_outages),
    Plugin::new("ExtendedResourceToleration", writes_pod)
        .changing(|_, pod| simple::tolerate_own_resources(pod))
        .optional(),
    Plugin::new("DefaultStorageClass", |request| request.is(Create, PERSISTENT_VOLUME_CLAIMS))
        .mutating(|review, claim| Box::pin(classes::default_storage(review, claim))),
    Plugin::new("StorageObjectInUseProtection", |request| request.operation == Create)
        .changing(simple::protect_storage),
    Plugin::new("PersistentVolumeClaimResize", |request| request.is(Update, PERSISTENT_VOLUME_CLAIMS))
        .validating(|review, claim| Box::pin(classes::allow_growth(review, claim))),
    Plugin::new("RuntimeClass", creates_pod)
        .mutating(|review, pod| Box::pin(classes::apply_runtime(review, pod)))
        .validating(|review, pod| Box::pin(classes::check_overhead(review, pod))),
    Plugin::new("CertificateApproval", |request| updates_request(request, "approval"))
        .validating(|review, request| Box::pin(certificates::approval(review, request))),
    Plugin::new("CertificateSigning", |request| updates_request(request, "status"))
        .validating(|review, request| Box::pin(certificates::signing(review, request))),
    Plugin::new("CertificateSubjectRestriction", |request| request.is(Create, CERTIFICATE_SIGNING_REQUESTS))
        .validating(|review, request| Box::pin(ready(certificates::subject(review, request)))),
    Plugin::new("DefaultIngressClass", |request| request.is(Create, INGRESSES))
        .mutating(|review, ingress| Box::pin(classes::default_ingress(review, ingress))),
    Plugin::new("DeviceAdminAccess", devices::concerns)
        .validating(|review, object| Box::pin(devices::admin_access(review, object))),
    Plugin::new("MutatingAdmissionWebhook", dynamic::concerns)
        .mutating(|review, object| Box::pin(dynamic::call_mutating(review, object))),
    Plugin::new("ValidatingAdmissionPolicy", dynamic::concerns)
        .validating(|review, object| Box::pin(dynamic::apply_policies(review, object))),
    Plugin::new("ValidatingAdmissionWebhook", dynamic::concerns)
        .validating(|review, object| Box::pin(dynamic::call_validating(review, object))),
    Plugin::new("ResourceQuota", quota::concerns).validating(|review, object| Box::pin(quota::claim(review, object))),
];

/// The lists of a pod's containers.
const CONTAINER_LISTS: [&str; 3] = ["spec.initContainers", "spec.containers", "spec.ephemeralContainers"];

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.iter().flat_map(|list| pod.at(list).items())
}
