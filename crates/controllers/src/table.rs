//! The table of loops, and what they are started with.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use coracle_auth::Auth;
use coracle_client::{Context, NodeGateway};
use coracle_model::positive_duration;
use coracle_model::resource::{REPLICA_SETS, REPLICATION_CONTROLLERS};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::access::{aggregation, certificates, token_secrets};
use crate::{
    autoscaler, budget, cron_job, daemon_set, deployment, endpoints, garbage, job, namespace, namespace_defaults,
    nodes, quota, replica_set, stateful_set, storage,
};

/// The loops' flags, with the names and defaults of upstream's controller manager.
#[derive(Clone, Debug, Parser)]
#[group(id = "controllers")]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Delete the oldest finished pods once there are more than this many; 0 keeps them all
    #[arg(long, value_name = "PODS", default_value_t = 12_500)]
    pub terminated_pod_gc_threshold: usize,
    /// How long a node may be silent before it counts as unreachable
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = positive_duration)]
    pub node_monitor_grace_period: Duration,
    /// How often each autoscaler reads its metrics
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive_duration)]
    pub horizontal_pod_autoscaler_sync_period: Duration,
    /// How long the load must stay low before an autoscaler scales down
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub horizontal_pod_autoscaler_downscale_stabilization: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from([""])
    }
}

#[derive(Clone, Default)]
pub struct Settings {
    pub options: Options,
    /// The PEM certificate by which pods verify the API server.
    pub root_ca: String,
    /// Holds the keys. Without it, no certificate or token is signed.
    pub auth: Option<Arc<Auth>>,
    /// The way to the nodes, which make the folders of the default storage class.
    pub nodes: Option<Arc<dyn NodeGateway>>,
    /// This process's node, which gets the folders that no pod has chosen a node for.
    pub local_node: Option<String>,
}

pub struct Loop {
    /// For `--disable` and `/readyz`.
    pub name: &'static str,
    /// Its ServiceAccount in `kube-system`.
    pub account: &'static str,
    /// The source of its Events.
    pub component: &'static str,
    /// The future never ends.
    pub run: Run,
}

type Run = fn(Context, &Settings) -> BoxFuture<'static, ()>;

impl Loop {
    const fn new(name: &'static str, account: &'static str, run: Run) -> Self {
        Self { name, account, component: account, run }
    }

    const fn reporting_as(self, component: &'static str) -> Self {
        Self { component, ..self }
    }
}

pub const LOOPS: &[Loop] = &[
    Loop::new("serviceaccount", "service-account-controller", |context, _| {
        namespace_defaults::run_service_account(context).boxed()
    }),
    Loop::new("root-ca-cert-publisher", "root-ca-cert-publisher", |context, settings| {
        namespace_defaults::run_root_ca(context, settings.root_ca.clone()).boxed()
    }),
    Loop::new("deployment", "deployment-controller", |context, _| deployment::run(context).boxed()),
    Loop::new("replicaset", "replicaset-controller", |context, _| replica_set::run(context, REPLICA_SETS).boxed()),
    Loop::new("replicationcontroller", "replication-controller", |context, _| {
        replica_set::run(context, REPLICATION_CONTROLLERS).boxed()
    }),
    Loop::new("statefulset", "statefulset-controller", |context, _| stateful_set::run(context).boxed()),
    Loop::new("daemonset", "daemon-set-controller", |context, _| daemon_set::run(context).boxed())
        .reporting_as("daemonset-controller"),
    Loop::new("job", "job-controller", |context, _| job::run(context).boxed()),
    Loop::new("cronjob", "cronjob-controller", |context, _| cron_job::run(context).boxed()),
    Loop::new("ttl-after-finished", "ttl-after-finished-controller", |context, _| job::run_expiry(context).boxed()),
    Loop::new("horizontalpodautoscaling", "horizontal-pod-autoscaler", |context, settings| {
        autoscaler::run(context, settings.options.clone()).boxed()
    }),
    Loop::new("disruption", "disruption-controller", |context, _| budget::run(context).boxed())
        .reporting_as("controllermanager"),
    Loop::new("nodelifecycle", "node-controller", |context, settings| {
        nodes::lifecycle::run(context, settings.options.node_monitor_grace_period).boxed()
    }),
    Loop::new("taint-eviction", "node-controller", |context, _| nodes::taint_eviction::run(context).boxed())
        .reporting_as("taint-eviction-controller"),
    Loop::new("podgc", "pod-garbage-collector", |context, settings| {
        nodes::pod_clean_up::run(context, settings.options.terminated_pod_gc_threshold).boxed()
    }),
    Loop::new("persistentvolume-binder", "persistent-volume-binder", |context, _| storage::run_binder(context).boxed())
        .reporting_as("persistentvolume-controller"),
    Loop::new("attachdetach", "attachdetach-controller", |context, _| storage::attachments::run(context).boxed()),
    Loop::new("resourcequota", "resourcequota-controller", |context, _| quota::run(context).boxed()),
    Loop::new("pvc-protection", "pvc-protection-controller", |context, _| {
        storage::protection::run_claims(context).boxed()
    }),
    Loop::new("pv-protection", "pv-protection-controller", |context, _| {
        storage::protection::run_volumes(context).boxed()
    }),
    Loop::new("vac-protection", "volumeattributesclass-protection-controller", |context, _| {
        storage::protection::run_attributes_classes(context).boxed()
    }),
    Loop::new("ephemeral-volume", "ephemeral-volume-controller", |context, _| storage::ephemeral::run(context).boxed())
        .reporting_as("ephemeral_volume"),
    Loop::new("local-storage", "local-storage-provisioner", |context, settings| {
        storage::folders::run(context, settings.nodes.clone(), settings.local_node.clone()).boxed()
    }),
    Loop::new("endpointslice", "endpointslice-controller", |context, _| endpoints::slices::run(context).boxed())
        .reporting_as("endpoint-slice-controller"),
    Loop::new("endpoint", "endpoint-controller", |context, _| endpoints::legacy::run(context).boxed()),
    Loop::new("endpointslicemirroring", "endpointslicemirroring-controller", |context, _| {
        endpoints::mirror::run(context).boxed()
    })
    .reporting_as("endpoint-slice-mirroring-controller"),
    Loop::new("clusterrole-aggregation", "clusterrole-aggregation-controller", |context, _| {
        aggregation::run(context).boxed()
    }),
    Loop::new("serviceaccount-token", "token-controller", |context, settings| {
        token_secrets::run(context, settings.auth.clone()).boxed()
    }),
    Loop::new("csrapproving", "certificate-controller", |context, _| certificates::run_approver(context).boxed()),
    Loop::new("csrsigning", "certificate-controller", |context, settings| {
        certificates::run_signer(context, settings.auth.clone()).boxed()
    }),
    Loop::new("csrcleaner", "certificate-controller", |context, _| certificates::run_cleaner(context).boxed()),
    Loop::new("namespace", "namespace-controller", |context, _| namespace::run(context).boxed()),
    Loop::new("garbagecollector", "generic-garbage-collector", |context, _| garbage::run(context).boxed())
        .reporting_as("garbage-collector-controller"),
];
