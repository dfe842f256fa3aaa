//! Pods, workloads and Services, with little to write.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Document, JSON, Read, Reply, Test, eventually, merged};

/// The pattern of a pod that is ready and not on its way out.
pub const READY: &str = "{metadata: {deletionTimestamp: null}, status: {conditions: [{type: Ready, status: 'True'}]}}";

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

/// Names containers `c0`, `c1`… and init containers `i0`…, and gives them the tests' image, which runs `agent serve`.
/// A container's `sh` is a script to run instead. Pods get one second to stop.
pub(super) fn complete(value: &mut Value, image: &str) {
    let Some(fields) = value.as_object_mut() else { return };
    for (list, prefix) in [("containers", 'c'), ("initContainers", 'i')] {
        for (index, container) in fields.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
            let mut defaults = json!({"name": format!("{prefix}{index}"), "image": image});
            if let Some(script) = container.as_object_mut().and_then(|container| container.remove("sh")) {
                defaults["command"] = json!(["sh", "-ec", script]);
            }
            *container = merged(defaults, container);
        }
    }
    if fields.contains_key("containers") {
        fields.entry("terminationGracePeriodSeconds").or_insert(json!(1));
    }
    fields.values_mut().for_each(|field| complete(field, image));
}

impl Test<'_> {
    /// A pod with the label `app: NAME`, and one container unless `spec` has its own.
    #[track_caller]
    pub fn try_pod(&self, name: &str, spec: &(impl Document + ?Sized)) -> Reply {
        let spec = merged(json!({"containers": [{}]}), &spec.read(self));
        self.try_create("pods", name, &json!({"metadata": {"labels": {"app": name}}, "spec": spec}))
    }

    #[track_caller]
    pub fn pod(&self, name: &str, spec: &(impl Document + ?Sized)) -> Value {
        self.try_pod(name, spec).ok()
    }

    #[track_caller]
    pub fn running(&self, name: &str, spec: &(impl Document + ?Sized)) -> Value {
        self.pod(name, spec);
        self.wait(&format!("pods/{name}"), READY)
    }

    /// Waits for exactly `count` pods with the label `app`, all ready.
    #[track_caller]
    pub fn ready(&self, app: &str, count: usize) -> Vec<Value> {
        self.count(&format!("pods?labelSelector=app={app}"), count, READY)
    }

    /// Runs a pod to its end, and gives it with the logs of its containers.
    #[track_caller]
    pub fn output(&self, name: &str, spec: &(impl Document + ?Sized)) -> (Value, String) {
        self.pod(name, &merged(json!({"restartPolicy": "Never"}), &spec.read(self)));
        let pod = eventually("the pod to end", || {
            let pod = self.get(&format!("pods/{name}"));
            let has_ended = ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text());
            if has_ended { Ok(pod) } else { Err(pod["status"].to_string()) }
        });
        let log = |container: &Value| self.try_get(&format!("pods/{name}/log?container={}", container["name"].text()));
        let logs: String = pod["spec"]["containers"].items().iter().map(|container| log(container).text).collect();
        assert_eq!(pod["status"]["phase"], "Succeeded", "{logs} {}", pod["status"]);
        (pod, logs)
    }

    /// Waits for the log of a pod's first container to contain `text`.
    #[track_caller]
    pub fn logged(&self, pod: &str, text: &str) {
        eventually(text, || {
            let log = self.try_get(&format!("pods/{pod}/log?container=c0")).text;
            if log.contains(&self.fill(text)) { Ok(()) } else { Err(log) }
        });
    }

    /// Waits for a path, such as a pod's proxy, to answer with this text.
    #[track_caller]
    pub fn answers(&self, path: &str, expected: &str) {
        eventually(path, || {
            let reply = self.try_get(path);
            if reply.code == 200 && reply.text.trim() == self.fill(expected) { Ok(()) } else { Err(reply.text) }
        });
    }

    pub fn evict(&self, pod: &str) -> Reply {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.send("POST", &format!("pods/{pod}/eviction"), JSON, &eviction.to_string())
    }

    /// A workload of any kind whose pods have the label `app: NAME`.
    #[track_caller]
    pub fn workload(&self, resource: &str, name: &str, spec: &str) -> Value {
        let labels = json!({"app": name});
        let mut base = json!({"template": {"metadata": {"labels": labels}, "spec": {"containers": [{}]}}});
        match resource {
            "jobs" => base["template"]["spec"]["restartPolicy"] = json!("Never"),
            "replicationcontrollers" => base["selector"] = labels.clone(),
            _ => base["selector"] = json!({"matchLabels": labels}),
        }
        self.create(resource, name, &json!({"metadata": {"labels": labels}, "spec": merged(base, &spec.read(self))}))
    }

    /// A Service for the pods with the label `app: NAME`, from port 80 to the agent's.
    #[track_caller]
    pub fn service(&self, name: &str, spec: &str) -> Value {
        let base = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]});
        self.create("services", name, &json!({"spec": merged(base, &spec.read(self))}))
    }

    /// Starts the agent with TLS behind the Service `tls`, on port 443, and sets `<ca>` to the bundle that trusts it.
    #[track_caller]
    pub fn tls_server(&self, client_ca: &str) {
        let made = rcgen::generate_simple_self_signed([self.fill("tls.<ns>.svc")]).expect("a certificate");
        let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        self.set("ca", BASE64_STANDARD.encode(&certificate));
        self.create(
            "secrets",
            "tls",
            &json!({"stringData": {"CERT": certificate, "KEY": key, "CLIENT_CA": client_ca}}),
        );
        self.service("tls", "{ports: [{name: https, port: 443, targetPort: 8443}]}");
        let spec = "{containers: [{envFrom: [{secretRef: {name: tls}}],
            readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1, timeoutSeconds: 30}}]}";
        self.running("tls", spec);
    }
}
