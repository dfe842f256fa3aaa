//! kubectl's flags for choosing a cluster.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use coracle_client::{Access, Kubeconfig};
use coracle_model::duration;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// [default: the files in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long)]
    cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long)]
    user: Option<String>,
    /// The API server's URL
    #[arg(short, long, value_name = "URL")]
    server: Option<String>,
    /// A bearer token, in place of the user's credentials
    #[arg(long)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate
    #[arg(long, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Do not check the server's certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    /// How long each request may take; 0 means no limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    request_timeout: Duration,
}

impl Connection {
    pub fn access(&self) -> Result<Access> {
        let config = Kubeconfig::load(self.kubeconfig.as_deref())?;
        let mut access = config.access(self.context.as_deref(), self.cluster.as_deref(), self.user.as_deref())?;
        access.namespace = self.namespace.clone().unwrap_or(access.namespace);
        access.server = self.server.clone().unwrap_or(access.server);
        access.as_user = self.as_user.clone().or(access.as_user);
        access.as_groups.extend(self.as_group.clone());
        access.trust_any_server |= self.insecure_skip_tls_verify;
        if self.token.is_some() {
            (access.token, access.certificate, access.plugin) = (self.token.clone(), None, None);
        }
        Ok(access)
    }

    pub fn request_timeout(&self) -> Duration {
        if self.request_timeout.is_zero() { Duration::MAX } else { self.request_timeout }
    }
}
