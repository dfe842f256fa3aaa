//! One Deployment through every hop, an update, an undo and its deletion.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use coracle_testkit::{Cluster, Host, Registry, eventually, patience, towards};

const MANIFEST: &str = include_str!("catalog-api.yaml");

/// The host name of the pod that answers.
fn ask(address: SocketAddr) -> std::io::Result<String> {
    let mut connection = towards(address.ip(), || TcpStream::connect_timeout(&address, Duration::from_secs(10)))?;
    connection.set_read_timeout(Some(Duration::from_secs(10)))?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut response = String::new();
    connection.read_to_string(&mut response)?;
    let body = response.strip_prefix("HTTP/1.1 200").and_then(|rest| rest.split_once("\r\n\r\n"));
    body.map(|(_, body)| body.trim().into()).ok_or_else(|| std::io::Error::other(response.clone()))
}

/// Waits until exactly three pods exist and all of them answer, and returns their names.
fn three_pods_answer(cluster: &Cluster, address: SocketAddr) -> BTreeSet<String> {
    eventually("three pods to answer", || {
        let pods = cluster.kubectl("get pods -o jsonpath={.items[*].metadata.name}");
        let pods: BTreeSet<String> = pods.split(' ').map(String::from).collect();
        let answered: BTreeSet<String> = (0..40).filter_map(|_| ask(address).ok()).collect();
        if pods.len() == 3 && answered == pods { Ok(pods) } else { Err(format!("{answered:?} of {pods:?}")) }
    })
}

/// Sends requests while `change` runs, and returns how many were answered and the failures.
fn requests_during(address: SocketAddr, change: impl FnOnce()) -> (usize, Vec<std::io::Error>) {
    let (done, deadline) = (AtomicBool::new(false), Instant::now() + patience());
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let (mut answered, mut failures) = (0, Vec::new());
            while !done.load(Ordering::Relaxed) && Instant::now() < deadline {
                ask(address).map_or_else(|failure| failures.push(failure), |_| answered += 1);
                std::thread::sleep(Duration::from_millis(3));
            }
            (answered, failures)
        });
        change();
        done.store(true, Ordering::Relaxed);
        load.join().expect("the load's thread")
    })
}

#[test]
fn a_deployment_serves_through_an_update_an_undo_and_a_lost_pod() {
    let host = Host::sealed();
    let _registry = Registry::start(&host);
    let cluster = Cluster::start_on(host, &[]);
    let misspelt = cluster.try_apply(&MANIFEST.replace("replicas:", "replcias:")).failed();
    assert!(misspelt.contains(r#"unknown field "spec.replcias""#), "{misspelt}");

    cluster.apply(MANIFEST);
    cluster.rolled_out("deployment/catalog-api");
    let address =
        format!("{}:80", cluster.kubectl("get service catalog-api -o jsonpath={.spec.clusterIP}")).parse().unwrap();
    three_pods_answer(&cluster, address);
    let reasons = "kubectl get events --sort-by=.lastTimestamp -o json | jq -r '[.items[] | select(.lastTimestamp).reason] | unique[]'";
    let expected = ["Created", "Pulled", "Pulling", "ScalingReplicaSet", "Scheduled", "Started", "SuccessfulCreate"];
    cluster.wait_until(reasons, |seen| expected.iter().all(|reason| seen.lines().any(|line| line == *reason)));
    cluster.wait_until("kubectl logs -l app=catalog-api", |log| log.contains("GET /"));

    let (answered, failures) = requests_during(address, || {
        for change in
            ["set image deployment/catalog-api api=localhost:5000/nginx:1.28", "rollout undo deployment/catalog-api"]
        {
            cluster.kubectl(change);
            cluster.rolled_out("deployment/catalog-api");
            three_pods_answer(&cluster, address);
        }
    });
    assert!(answered > 0 && failures.is_empty(), "{answered} answered, and lost: {failures:?}");
    assert_eq!(cluster.kubectl("rollout history deployment/catalog-api | grep -o '^[0-9]' | xargs"), "2 3");
    assert_eq!(
        cluster.kubectl("get pods -o jsonpath={..spec.containers[0].image} | xargs -n1 | uniq"),
        "localhost:5000/nginx:1.27"
    );

    let lost = three_pods_answer(&cluster, address).pop_first().unwrap();
    cluster.kubectl(&format!("delete pod {lost}"));
    assert!(!three_pods_answer(&cluster, address).contains(&lost));

    cluster.kubectl("delete deployment catalog-api");
    cluster.wait_for("kubectl get replicasets,pods -o name", "");
    cluster.wait_for("find data -name '*catalog-api*' | wc -l", "0");
    assert_eq!(ask(address).unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
}
