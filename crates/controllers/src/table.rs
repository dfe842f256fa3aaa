//! The table of loops, and what they are started with.

use std::path::PathBuf;

use coracle_client::Context;
use coracle_model::User;
use coracle_model::resource::{REPLICA_SETS, REPLICATION_CONTROLLERS};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{deployment, endpoints, garbage, namespace, namespace_defaults, replica_set};

/// The loops' flags, with the names and defaults of upstream's controller manager.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "controllers")]
pub struct Options {
    /// Delete the oldest finished pods once there are more than this many; 0 keeps them all
    #[arg(long, value_name = "PODS", default_value_t = Self::default().terminated_pod_gc_threshold)]
    pub terminated_pod_gc_threshold: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { terminated_pod_gc_threshold: 12_500 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub options: Options,
    /// The PEM certificate by which pods verify the API server.
    pub root_ca: String,
    /// The absolute path under which the default storage class makes its folders.
    pub volumes_dir: PathBuf,
    /// The node that has those folders, if this process runs one.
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

    pub fn user(&self) -> User {
        User::service_account("kube-system", self.account)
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
    Loop::new("endpointslice", "endpointslice-controller", |context, _| endpoints::slices::run(context).boxed())
        .reporting_as("endpoint-slice-controller"),
    Loop::new("endpoint", "endpoint-controller", |context, _| endpoints::legacy::run(context).boxed()),
    Loop::new("endpointslicemirroring", "endpointslicemirroring-controller", |context, _| {
        endpoints::mirror::run(context).boxed()
    })
    .reporting_as("endpoint-slice-mirroring-controller"),
    Loop::new("namespace", "namespace-controller", |context, _| namespace::run(context).boxed()),
    Loop::new("garbagecollector", "generic-garbage-collector", |context, _| garbage::run(context).boxed())
        .reporting_as("garbage-collector-controller"),
];
