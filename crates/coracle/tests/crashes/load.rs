//! Clients that keep going while the daemon is killed, and that remember what it acknowledged.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coracle_client::{Client, Request, Verb};
use coracle_model::resource::{CONFIG_MAPS, PODS};
use coracle_testkit::patience;
use serde_json::{Value, json};

const MOST_WRITES: usize = 20_000;
const MOST_PODS: usize = 1000;
const PODS_AT_ONCE: usize = 3;

pub struct Load {
    pub client: Client,
    pub is_over: AtomicBool,
}

async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

impl Load {
    fn goes_on(&self) -> bool {
        !self.is_over.load(Ordering::Relaxed)
    }

    /// The name and revision of each ConfigMap that was acknowledged, in order.
    pub async fn write(&self, writer: &str) -> Vec<(String, u64)> {
        let mut acknowledged = Vec::new();
        for name in (0..MOST_WRITES).take_while(|_| self.goes_on()).map(|number| format!("{writer}-{number}")) {
            let object = json!({"metadata": {"name": name}, "data": {"name": name}});
            let reply = self.client.create(CONFIG_MAPS, "default", object).await;
            acknowledged.extend(reply.ok().map(|reply| (name, reply.revision)));
            pause(15).await;
        }
        acknowledged
    }

    /// Makes pods that each add their name to `runs` once and end, and deletes them in any state. Gives the number
    /// that succeeded.
    pub async fn churn(&self, runs: &str) -> usize {
        let (mut made, mut succeeded) = (0, 0);
        while self.goes_on() && made < MOST_PODS {
            pause(40).await;
            let scope = coracle_client::Scope::namespace("default").labels("churn");
            let Ok(pods) = self.client.list::<Value>(PODS, &scope).await else { continue };
            for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
                assert_ne!(pod["status"]["phase"], "Failed", "{pod:#}");
                let has_succeeded = pod["status"]["phase"] == "Succeeded";
                if has_succeeded || fastrand::u8(..20) == 0 {
                    let name = pod["metadata"]["name"].as_str().expect("a name");
                    let deleted = self.client.call(Request::new(Verb::Delete, PODS, "default", name)).await;
                    succeeded += usize::from(has_succeeded && deleted.is_ok());
                }
            }
            if pods.len() < PODS_AT_ONCE {
                made += 1;
                // It may or may not have been stored.
                let _ = self.client.create(PODS, "default", passing_pod(made, runs)).await;
            }
        }
        succeeded
    }

    /// How many requests were answered, until one is not.
    pub fn ask(&self, service: SocketAddr) -> std::io::Result<usize> {
        let mut answered = 0;
        while self.goes_on() {
            let mut connection =
                coracle_testkit::towards(service.ip(), || TcpStream::connect_timeout(&service, patience()))?;
            let mut response = String::new();
            connection.set_read_timeout(Some(patience()))?;
            connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
            connection.read_to_string(&mut response)?;
            answered += response.ends_with("web\n").then_some(1).ok_or_else(|| std::io::Error::other(response))?;
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(answered)
    }
}

fn passing_pod(number: usize, runs: &str) -> Value {
    let container = json!({
        "name": "app",
        "image": "localhost:5000/busybox:1",
        "command": ["sh", "-c", "hostname >>/runs"],
        "volumeMounts": [{"name": "runs", "mountPath": "/runs"}, {"name": "memory", "mountPath": "/memory"}],
    });
    json!({
        "metadata": {"name": format!("churn-{number}"), "labels": {"churn": "yes"}},
        "spec": {
            "restartPolicy": "Never",
            "shareProcessNamespace": number.is_multiple_of(3),
            "containers": [container],
            "volumes": [{"name": "runs", "hostPath": {"path": runs}}, {"name": "memory", "emptyDir": {"medium": "Memory"}}],
        },
    })
}
