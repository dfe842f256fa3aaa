//! `cargo xtask components`: upstream's programs in place of our own, each under its own name and the default roles.

mod logs;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use coracle_testkit::Host;

use crate::bench::target::launch;
use crate::bench::{seal, upstream};
use crate::workspace::Binary;

const PROGRAMS: [&str; 4] = ["kubelet", "kube-scheduler", "kube-controller-manager", "kube-proxy"];
const KEYS: &str = "--use-service-account-credentials --service-account-private-key-file=data/pki/sa.key
    --root-ca-file=data/pki/ca.crt --cluster-signing-cert-file=data/pki/ca.crt --cluster-signing-key-file=data/pki/ca.key
    --flex-volume-plugin-dir=flex";

#[derive(clap::Args)]
pub struct Args {
    /// A folder with the kubelet and the kube-* programs of 1.34
    #[arg(value_name = "DIR")]
    upstream: PathBuf,
    /// Which to swap in; with none, each alone and then all four
    swaps: Vec<Swap>,
    #[command(flatten)]
    binary: Binary,
    /// Set on the sealed child that runs one trial
    #[arg(long, hide = true)]
    trial: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Swap {
    KubeScheduler,
    KubeControllerManager,
    KubeProxy,
    /// With kube-proxy, since our Service rules belong to our node
    Kubelet,
    All,
}

impl Swap {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn has(self, program: &str) -> bool {
        self == Self::All || self.name() == program || (self == Self::Kubelet && program == "kube-proxy")
    }

    fn flags(self) -> &'static str {
        match self {
            Self::KubeScheduler => "--disable=scheduler",
            Self::KubeControllerManager => "--disable=controllers",
            Self::KubeProxy => "--disable=service-proxy",
            Self::Kubelet => "--disable=node --host-network",
            Self::All => "--disable=node,scheduler,controllers --host-network",
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let coracle = args.binary.find_or_build()?;
    let programs = args.upstream.canonicalize().with_context(|| format!("finding {}", args.upstream.display()))?;
    for swap in if args.swaps.is_empty() { Swap::value_variants() } else { &args.swaps } {
        if args.trial {
            let host = seal::enter();
            let _registry = upstream::registry(&host);
            let outcome = trial(&host, &programs, *swap);
            let judged = logs::judge(host.folder());
            seal::end_all_processes();
            return outcome.and(judged);
        }
        println!("== {}", swap.name());
        let cgroups = seal::Cgroups::make()?;
        let mut child = cgroups.sealed(&std::env::current_exe()?);
        child.arg("components").arg(&programs).args([&swap.name(), "--trial", "--coracle"]).arg(&coracle);
        let status = child.env("CORACLE", &coracle).status().context("starting a sealed trial")?;
        ensure!(status.success(), "the trial of {} failed", swap.name());
    }
    Ok(())
}

fn trial(host: &Host, programs: &std::path::Path, swap: Swap) -> Result<()> {
    let mut up = host.command(coracle_testkit::binary());
    up.args(["up", "--data-dir=data"]).args(swap.flags().split(' '));
    launch(host, up)?;
    let sh = |script: &str| host.run(script).result().map_err(anyhow::Error::msg);
    sh("until [ -e $KUBECONFIG ]; do sleep 0.1; done")?;

    for program in PROGRAMS.into_iter().filter(|program| swap.has(program)) {
        let file = format!("{program}.conf");
        let delegating = format!("--authentication-kubeconfig={file} --authorization-kubeconfig={file}");
        let mut user = format!("system:{program}");
        let flags = match program {
            "kubelet" => {
                user = format!("system:node:{} --group system:nodes", Host::NAME);
                sh("cp data/pki/ca.crt .")?;
                upstream::configure_node(host)?;
                upstream::start_containerd(host)?;
                "--config=kubelet.json --rotate-certificates --rotate-server-certificates".into()
            }
            "kube-scheduler" => delegating,
            "kube-controller-manager" => format!("{delegating} {KEYS}"),
            _ => format!("{} --cluster-cidr=10.244.0.0/16", upstream::PROXY_RULES),
        };
        sh(&format!("coracle kubeconfig --data-dir=data --user {user} >{file}"))?;
        upstream::run(host, programs, program, &format!("--kubeconfig={file} {flags}"))?;
    }
    if swap.has("kubelet") {
        let serving = "kubectl get csr -o name --field-selector spec.signerName=kubernetes.io/kubelet-serving";
        sh(&format!("until {serving} | grep .; do sleep 1; done; kubectl certificate approve $({serving})"))?;
    }

    host.write("workloads.yaml", include_str!("workloads.yaml"));
    let script = host.write("workloads.sh", include_str!("workloads.sh"));
    ensure!(host.command("bash").arg(script).status().context("running the workloads")?.success(), "a workload failed");
    for leader in ["kube-scheduler", "kube-controller-manager"].into_iter().filter(|program| swap.has(program)) {
        let holder = sh(&format!("kubectl -n kube-system get lease {leader} -o jsonpath={{.spec.holderIdentity}}"))?;
        ensure!(holder.starts_with(Host::NAME), "{leader} does not hold its Lease");
    }
    Ok(())
}
