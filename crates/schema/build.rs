//! Packs the descriptions that `kubectl explain` shows, from the crate `k8s-openapi`.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use k8s_openapi::schemars::SchemaGenerator;

macro_rules! define {
    ($generator:ident; $($($module:ident)::+: $($kind:ident)+;)+) => {$({
        use k8s_openapi::$($module)::+ as module;
        $($generator.subschema_for::<module::$kind>();)+
    })+};
}

/// Each entry is `TYPE` or `TYPE.FIELD`, a space, its text and a NUL.
fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut generator = SchemaGenerator::default();
    define! { generator;
        api::admissionregistration::v1: MutatingWebhookConfiguration ValidatingAdmissionPolicy
            ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration;
        api::apps::v1: ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet;
        api::authentication::v1: SelfSubjectReview TokenRequest TokenReview;
        api::authorization::v1: LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview
            SubjectAccessReview;
        api::autoscaling::v1: HorizontalPodAutoscaler Scale;
        api::autoscaling::v2: HorizontalPodAutoscaler;
        api::batch::v1: CronJob Job;
        api::certificates::v1: CertificateSigningRequest;
        api::coordination::v1: Lease;
        api::core::v1: Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume
            PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount;
        api::discovery::v1: EndpointSlice;
        api::events::v1: Event;
        api::flowcontrol::v1: FlowSchema PriorityLevelConfiguration;
        api::networking::v1: Ingress IngressClass IPAddress NetworkPolicy ServiceCIDR;
        api::node::v1: RuntimeClass;
        api::policy::v1: Eviction PodDisruptionBudget;
        api::rbac::v1: ClusterRole ClusterRoleBinding Role RoleBinding;
        api::resource::v1: DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice;
        api::scheduling::v1: PriorityClass;
        api::storage::v1: CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass;
        apiextensions_apiserver::pkg::apis::apiextensions::v1: CustomResourceDefinition;
        apimachinery::pkg::apis::meta::v1: DeleteOptions Patch Status;
        kube_aggregator::pkg::apis::apiregistration::v1: APIService;
    }
    let file = File::create(Path::new(&std::env::var("OUT_DIR")?).join("descriptions.deflate"))?;
    let mut packed = DeflateEncoder::new(file, Compression::best());
    for (name, definition) in generator.definitions() {
        let fields = definition["properties"].as_object().into_iter().flatten();
        let fields = fields.map(|(field, property)| (format!("{name}.{field}"), property));
        for (name, described) in fields.chain([(name.clone(), definition)]) {
            if let Some(text) = described["description"].as_str() {
                write!(packed, "{name} {text}\0")?;
            }
        }
    }
    packed.finish()?;
    Ok(())
}
