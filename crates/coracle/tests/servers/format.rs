//! Every release must open every data folder under `formats`. Add a folder for a new format, and never change one.
//!
//! Each was left by `kill -9`, and `expected.json` is what its own release served. No private key is committed: the
//! test makes them, in the files and the form that the format has.

use coracle_testkit::{Cluster, Host};
use serde_json::Value;

use crate::revision;

const KEYS: &str = "for key in ca sa front-proxy-ca; do
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out data/pki/$key.key
done
cp -r data/pki made";

#[test]
fn format_1_opens_whole() {
    let (host, fixture) = (Host::sealed(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/formats/1"));
    host.sh(&format!(
        "mkdir -p data/pki data/store; cp {fixture}/settings.json data; zcat {fixture}/objects.log.gz >data/store/objects.log
        {KEYS}"
    ));
    let expected: Value = serde_json::from_str(&host.sh(&format!("cat {fixture}/expected.json"))).unwrap();
    let cluster = Cluster::start_on(host, &["--api-only"]);

    let kinds = "configmaps,secrets,services,pods,events,gadgets";
    let served = cluster.get(&format!("{kinds} -n fixture --show-managed-fields"));
    assert_eq!(served["items"], expected["items"]);
    assert!(revision(&cluster) >= expected["revision"].as_u64().unwrap());
    let uids = cluster.kubectl("get clusterroles,namespaces,apiservices -o jsonpath='{..metadata.uid}'");
    assert!(uids.contains(expected["uidOfClusterAdmin"].as_str().unwrap()));
    assert_eq!(cluster.kubectl("get pods -A --field-selector spec.nodeName=old-node -o name"), "pod/bound");
    let taken = cluster.run("kubectl create service nodeport other --tcp 80 --node-port 30080").failed();
    assert!(taken.contains("already allocated"), "{taken}");

    assert_eq!(cluster.kubectl("get service kubernetes -o jsonpath={.spec.clusterIP}"), "10.97.0.1");
    cluster.sh("grep -q https://127.0.0.1:7443 data/kubeconfig
        for key in made/*; do cmp $key data/pki/${key#*/}; done
        kubectl config view --raw -o jsonpath='{..certificate-authority-data}' | base64 -d | openssl x509 -pubkey -noout >ca
        openssl pkey -in made/ca.key -pubout | cmp ca");
}
