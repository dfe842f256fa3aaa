//! Starts upstream Kubernetes at its best: no client rate limits, no leader election and a quick etcd election.
//! It needs containerd, runc, nft and the CNI plug-ins in `/usr/lib/cni`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use coracle_model::ObjectKey;
use coracle_model::node::Node;
use coracle_model::resource::{NODES, SERVICE_ACCOUNTS};
use coracle_testkit::{Host, Image, Registry};
use serde_json::{Value, json};

use super::target::{Shape, Target, launch, poll};

const POLL: Duration = Duration::from_millis(10);
const UNTHROTTLED: &str = "--kubeconfig=kubeconfig --kube-api-qps=5000 --kube-api-burst=10000";

/// One key and certificate serve as the server's and the administrator's.
const CREDENTIALS: &str = "
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
$new -subj /CN=ca -keyout ca.key -out ca.crt
$new -subj /O=system:masters/CN=admin -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \\
  -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
openssl ecparam -genkey -name prime256v1 -noout -out tokens.key";

/// The kubelet writes to fixed folders and to settings of the whole kernel. It gets copies.
const SHIELD: &str = "
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
  copy=$(mktemp -p .); cat $setting >$copy; mount --bind $copy $setting
done
for folder in /var/lib/{kubelet,cni,containerd} /var/log/{pods,containers} /etc/cni /usr/libexec/kubernetes; do
  mkdir -p $folder; mount --bind $(mktemp -dp .) $folder
done
mkdir /etc/cni/net.d";

const CONTAINERD: &str = r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost:5000/pause:1"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni""#;

pub const PROXY_RULES: &str = "--proxy-mode=nftables --conntrack-max-per-core=0 --oom-score-adj=0";

/// Starts one of the `programs`, to run until the trial ends.
pub fn run(host: &Host, programs: &Path, program: &str, flags: &str) -> Result<()> {
    let mut command = host.command(programs.join(program));
    command.args(flags.split_whitespace());
    launch(host, command)
}

pub fn start_containerd(host: &Host) -> Result<()> {
    run(host, Path::new(""), "containerd", "--config=containerd.toml")?;
    poll("containerd", POLL, || Ok(Path::new("/run/containerd/containerd.sock").exists()))
}

pub fn start(host: &Host, programs: &Path, shape: Shape, image: &str) -> Result<Target> {
    let run = |program: &str, flags: &str| run(host, programs, program, flags);
    let target = Target::running(&configure(host)?, image)?;
    let exists = |resource, key: &ObjectKey| Ok(target.block_on(target.client.get::<Value>(resource, key)).is_ok());

    let began = Instant::now();
    run("etcd", "--data-dir=etcd --heartbeat-interval=10 --election-timeout=100")?;
    poll("etcd", POLL, || Ok(host.run("curl -sf http://127.0.0.1:2379/health").code == 0))?;
    run(
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range=10.96.0.0/16 --authorization-mode=Node,RBAC
        --client-ca-file=ca.crt --tls-cert-file=tls.crt --tls-private-key-file=tls.key --allow-privileged
        --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key --kubelet-preferred-address-types=InternalIP
        --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=tokens.key
        --service-account-signing-key-file=tokens.key",
    )?;
    poll("the API", POLL, || Ok(target.block_on(target.client.transport().get_path("/readyz")).is_ok()))?;
    if shape != Shape::ApiOnly {
        let lone = format!("{UNTHROTTLED} --leader-elect=false --secure-port=0");
        let keys = "--service-account-private-key-file=tokens.key --root-ca-file=ca.crt";
        run("kube-controller-manager", &format!("{lone} {keys} --node-monitor-grace-period=1h"))?;
        run("kube-scheduler", &lone)?;
    }
    if shape == Shape::Whole {
        start_containerd(host)?;
        run("kubelet", "--kubeconfig=kubeconfig --config=kubelet.json")?;
        run("kube-proxy", &format!("{UNTHROTTLED} {PROXY_RULES} --cluster-cidr=10.244.0.0/24"))?;
        let node = || target.block_on(target.client.get::<Node>(NODES, &ObjectKey::cluster(Host::NAME)));
        poll("the node", POLL, || Ok(node().is_ok_and(|node| node.is_ready())))?;
    }
    if shape != Shape::ApiOnly {
        poll("the default ServiceAccount", POLL, || exists(SERVICE_ACCOUNTS, &ObjectKey::new("default", "default")))?;
    }
    let mut target = target;
    target.start = Some((began, began.elapsed()));
    Ok(target)
}

/// Writes what containerd reads, and `kubelet.json`, which trusts the clients of the CA in `ca.crt`.
pub fn configure_node(host: &Host) -> Result<()> {
    host.sh(SHIELD);
    host.write("containerd.toml", CONTAINERD);
    let bridge = json!({
        "type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
    });
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    fs::write("/etc/cni/net.d/pods.conflist", network.to_string())?;
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": host.folder().join("ca.crt")}},
        "resolvConf": "", "failSwapOn": false, "oomScoreAdj": 0, "maxOpenFiles": host.sh("ulimit -Hn").parse::<u64>()?,
        "kubeAPIQPS": 5000, "kubeAPIBurst": 10000, "registryPullQPS": 0, "serializeImagePulls": false,
        "imageGCHighThresholdPercent": 100, "evictionHard": {"memory.available": "100Mi"},
    });
    host.write("kubelet.json", kubelet.to_string());
    Ok(())
}

/// Writes all that the programs read, and returns the kubeconfig's path.
fn configure(host: &Host) -> Result<std::path::PathBuf> {
    host.sh(CREDENTIALS);
    configure_node(host)?;
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "upstream",
        "clusters": [{"name": "upstream", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "ca.crt"}}],
        "users": [{"name": "admin", "user": {"client-certificate": "tls.crt", "client-key": "tls.key"}}],
        "contexts": [{"name": "upstream", "context": {"cluster": "upstream", "user": "admin"}}],
    });
    Ok(host.write("kubeconfig", kubeconfig.to_string()))
}

/// The tests' registry, with the image that holds a pod's namespaces under containerd.
pub fn registry(host: &Host) -> Registry {
    let registry = Registry::start(host);
    registry.push("pause:1", &Image::busybox().with("Cmd", json!(["sleep", "2147483647"])));
    registry
}
