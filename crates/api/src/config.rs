//! What the server is started with.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use coracle_auth::Auth;
use coracle_model::positive_duration;
use ipnet::IpNet;

pub struct Config {
    pub store_dir: PathBuf,
    /// Takes the place of `store_dir`.
    pub etcd: Option<coracle_store::Etcd>,
    pub auth: Arc<Auth>,
    /// Where Services get their addresses. The first goes to the `kubernetes` Service.
    pub service_cidr: IpNet,
    /// Where pods reach this server: the endpoint of the `kubernetes` Service.
    pub advertise: SocketAddr,
    pub options: Options,
    /// Called on the store's thread when it has let go of memory.
    pub give_back_memory: fn(),
}

#[derive(Args, Clone, Debug)]
#[group(id = "api")]
#[command(next_help_heading = "API server")]
pub struct Options {
    /// How long an Event is kept after its last change
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = positive_duration)]
    pub event_ttl: Duration,
    /// The ports that NodePort and LoadBalancer Services may take
    #[arg(long, value_name = "FIRST-LAST", default_value = "30000-32767", value_parser = port_range)]
    pub service_node_port_range: RangeInclusive<u16>,
    /// Added to --max-mutating-requests-inflight, how many requests run at once; 0 for both means no limit
    #[arg(long, value_name = "COUNT", default_value_t = 400)]
    pub max_requests_inflight: u16,
    /// See --max-requests-inflight
    #[arg(long, value_name = "COUNT", default_value_t = 200)]
    pub max_mutating_requests_inflight: u16,
    /// Accept any certificate from another machine's kubelet, as kube-apiserver does by default
    #[arg(long)]
    pub kubelet_insecure_tls: bool,
    /// Admission plugins to run besides the default ones
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub enable_admission_plugins: Vec<String>,
    /// Default admission plugins not to run
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub disable_admission_plugins: Vec<String>,
    /// An AdmissionConfiguration, with the defaults and exemptions of PodSecurity
    #[arg(long, value_name = "FILE")]
    pub admission_control_config_file: Option<PathBuf>,
    /// How long a pod stays on a node that is not ready, unless its tolerations say
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub default_not_ready_toleration_seconds: u32,
    /// How long a pod stays on a node that is unreachable, unless its tolerations say
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub default_unreachable_toleration_seconds: u32,
}

impl Default for Options {
    fn default() -> Self {
        let no_flags = Self::augment_args(Command::new("api")).get_matches_from(["api"]);
        Self::from_arg_matches(&no_flags).expect("every flag has a default")
    }
}

impl Options {
    pub(crate) fn admission(&self) -> coracle_admission::Settings {
        coracle_admission::Settings {
            enable: self.enable_admission_plugins.clone(),
            disable: self.disable_admission_plugins.clone(),
            config_file: self.admission_control_config_file.clone(),
            not_ready_seconds: self.default_not_ready_toleration_seconds,
            unreachable_seconds: self.default_unreachable_toleration_seconds,
        }
    }
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let range = text.split_once('-').and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    range.filter(|range| !range.is_empty() && *range.start() > 0).ok_or("expected two ports, such as 30000-32767")
}
