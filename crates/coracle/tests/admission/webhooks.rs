//! Mutating and validating webhooks.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_testkit::{Cluster, Registry, Webhook, patience};
use serde_json::{Value, json};

use crate::{admitted, api, pod, refused};

/// A webhook on the creation of pods, unless `settings` say otherwise.
fn hook(name: &str, client_config: Value, settings: Value) -> Value {
    let mut hook = json!({
        "name": format!("{name}.example.com"), "clientConfig": client_config, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
    });
    hook.as_object_mut().expect("an object").extend(settings.as_object().expect("an object").clone());
    hook
}

fn configure(cluster: &Cluster, role: &str, hooks: &[Value]) {
    let kind = format!("{role}WebhookConfiguration");
    cluster.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "hooks"}, "webhooks": hooks}).to_string());
}

fn answer(review: &Value, mut response: Value) -> Value {
    response["uid"] = review["request"]["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn patching(path: &str, value: Value) -> Value {
    let patch = json!([{"op": "add", "path": path, "value": value}]);
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
}

fn sidecar() -> Value {
    patching("/spec/containers/-", json!({"name": "sidecar", "image": "proxy:1"}))
}

#[test]
fn a_webhook_in_a_pod_injects_a_sidecar() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    // In v1beta1 an answer need not echo the request's uid, so nginx can give it.
    let server = format!(
        "listen 8443 ssl; ssl_certificate /hook/crt; ssl_certificate_key /hook/key; return 200 '{}';",
        json!({"response": sidecar()})
    );
    cluster
        .write("conf", format!("daemon off; user root; pid /hook.pid; events {{}} http {{ server {{ {server} }} }}"));
    let authority = cluster.sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN=hook \
           -addext subjectAltName=DNS:hook.default.svc -addext basicConstraints=CA:TRUE
         kubectl create secret generic hook --from-file=conf --from-file=key --from-file=crt >&2
         base64 -w0 crt",
    );
    let container = json!({"name": "hook", "image": "localhost:5000/nginx:1.27", "command": ["nginx", "-c", "/hook/conf"], "volumeMounts": [{"name": "hook", "mountPath": "/hook"}]});
    cluster.apply(&pod(
        "hook",
        json!({"containers": [container], "volumes": [{"name": "hook", "secret": {"secretName": "hook"}}]}),
    ));
    cluster.sh("kubectl label pod hook app=hook && kubectl expose pod hook --port=443 --target-port=8443");
    let service = json!({"service": {"namespace": "default", "name": "hook"}, "caBundle": authority.trim()});
    configure(&cluster, "Mutating", &[hook("inject", service, json!({"admissionReviewVersions": ["v1beta1"]}))]);
    admitted(&cluster, &pod("web", json!({})), |pod| {
        let added = &pod["spec"]["containers"][1];
        added["name"] == "sidecar"
            && added["imagePullPolicy"] == "IfNotPresent"
            && added["volumeMounts"][0]["readOnly"] == true
    });

    cluster.kubectl("expose pod hook --name=impostor --port=443 --target-port=8443");
    let service = json!({"service": {"namespace": "default", "name": "impostor"}, "caBundle": authority.trim()});
    configure(&cluster, "Mutating", &[hook("inject", service, json!({}))]);
    refused(&cluster, &pod("web", json!({})), "not valid for name");
}

#[test]
fn a_webhook_that_asks_for_it_sees_later_changes() {
    let cluster = api();
    let webhook = Webhook::start(|path, review| {
        let count = review["request"]["object"]["spec"]["containers"].as_array().unwrap().len().to_string();
        answer(
            &review,
            if path == "/inject" { sidecar() } else { patching("/metadata/labels", json!({"containers": count})) },
        )
    });
    for (policy, seen) in [("Never", "1"), ("IfNeeded", "2")] {
        let counter = hook("count", webhook.client_config("/count"), json!({"reinvocationPolicy": policy}));
        configure(&cluster, "Mutating", &[counter, hook("inject", webhook.client_config("/inject"), json!({}))]);
        admitted(&cluster, &pod("web", json!({})), |pod| {
            pod["metadata"]["labels"]["containers"] == seen && pod["spec"]["containers"][2].is_null()
        });
    }
}

#[test]
fn only_matching_requests_are_judged() {
    let cluster = api();
    let webhook = Webhook::start(|_, review| {
        let request = &review["request"];
        let message = format!("{} {} dryRun={}", request["operation"], request["kind"]["version"], request["dryRun"])
            .replace('"', "");
        answer(
            &review,
            json!({"allowed": false, "status": {"code": 403, "message": message}, "warnings": ["be careful"]}),
        )
    });
    let narrow = json!({
        "namespaceSelector": {"matchLabels": {"checked": "yes"}},
        "objectSelector": {"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]},
        "matchConditions": [{"name": "named", "expression": "object.metadata.name != 'free'"}],
    });
    let scalers = json!({"rules": [{"operations": ["*"], "apiGroups": ["autoscaling"], "apiVersions": ["v1"], "resources": ["*"]}]});
    configure(
        &cluster,
        "Validating",
        &[hook("pods", webhook.client_config("/"), narrow), hook("scalers", webhook.client_config("/"), scalers)],
    );
    let spec =
        json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec});
    refused(&cluster, &scaler.to_string(), "denied the request: CREATE v1 dryRun=true");

    cluster.sh("kubectl run unchecked --image=web:1 && kubectl label namespace default checked=yes");
    refused(&cluster, &pod("web", json!({})), "Warning: be careful");
    assert!(
        cluster
            .try_apply(&pod("web", json!({})))
            .failed()
            .contains(r#"admission webhook "pods.example.com" denied the request: CREATE v1 dryRun=false"#)
    );
    cluster.sh("kubectl run free --image=web:1 && kubectl run marked --image=web:1 --labels=exempt=yes");
}

#[test]
fn a_broken_webhook_blocks_what_it_matches_and_can_be_removed() {
    let cluster = api();
    let webhook = Webhook::start(|path, review| match path {
        "/hang" => {
            std::thread::sleep(Duration::from_secs(30));
            Value::Null
        }
        "/patch" => answer(&review, patching("/spec/containers", json!("many"))),
        "/no-patch" => answer(&review, json!({"allowed": true, "patchType": "JSONPatch"})),
        "/no-list" => {
            answer(&review, json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode("{}")}))
        }
        _ => json!({"response": {"allowed": true, "uid": "another"}}),
    });
    let everything = |policy| json!({"timeoutSeconds": 1, "failurePolicy": policy, "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}]});
    let mut untrusted = webhook.client_config("/");
    untrusted["caBundle"].take();
    for (config, reason) in [
        (webhook.client_config("/hang"), "context deadline exceeded"),
        (webhook.client_config("/nonsense"), "received invalid webhook response: expected response.uid"),
        (webhook.client_config("/patch"), "applying the patch of admission webhook"),
        (webhook.client_config("/no-patch"), "response.patchType but not response.patch"),
        (webhook.client_config("/no-list"), "response.patch is not a list"),
        (untrusted, "certificate"),
        (json!({"service": {"namespace": "default", "name": "gone"}}), r#"service "gone" not found"#),
        (
            json!({"url": "https://127.0.0.1:1/"}),
            r#"failed calling webhook "broken.example.com": failed to call webhook: Post "https://127.0.0.1:1/?timeout=1s""#,
        ),
    ] {
        configure(&cluster, "Mutating", &[hook("broken", config, everything("Fail"))]);
        refused(&cluster, &pod("web", json!({})), reason);
    }
    cluster.kubectl("delete mutatingwebhookconfiguration hooks");
    configure(&cluster, "Validating", &[hook("broken", json!({"url": "https://127.0.0.1:1/"}), everything("Ignore"))]);
    cluster
        .wait_until("kubectl run web --image=web:1 --dry-run=server", |_| cluster.log().contains("ignoring webhook"));
}

#[test]
fn a_webhook_sees_who_manages_the_fields() {
    let cluster = api();
    let webhook = Webhook::start(|_, review| {
        let request = &review["request"];
        let (owner, option) = (&request["object"]["metadata"]["managedFields"][0], &request["options"]);
        let labels = json!({"owner": owner["manager"], "option": option["fieldManager"]});
        answer(&review, patching("/metadata/labels", labels))
    });
    configure(&cluster, "Mutating", &[hook("managers", webhook.client_config("/"), json!({}))]);
    admitted(&cluster, &pod("web", json!({})), |pod| {
        pod["metadata"]["labels"] == json!({"owner": "kubectl-create", "option": "kubectl-create"})
    });
}

#[test]
fn a_create_that_is_held_up_outlasts_neither_its_timeout_nor_its_namespace() {
    let cluster = api();
    let ((arrived, arrivals), (release, releases)) = (mpsc::channel(), mpsc::channel());
    let releases = Mutex::new(releases);
    let webhook = Webhook::start(move |_, review| {
        if review["request"]["dryRun"] == false {
            arrived.send(()).ok();
            releases.lock().unwrap().recv().ok();
        }
        answer(&review, json!({"allowed": true, "warnings": ["seen"]}))
    });
    configure(&cluster, "Validating", &[hook("slow", webhook.client_config("/"), json!({"timeoutSeconds": 30}))]);
    cluster.write("pod.json", pod("web", json!({})));
    cluster.kubectl("create namespace brief");
    cluster.wait_until("kubectl create --dry-run=server -f pod.json 2>&1", |said| said.contains("seen"));

    std::thread::scope(|scope| {
        let create = scope.spawn(|| cluster.kubectl("create -n brief -f pod.json"));
        arrivals.recv_timeout(patience()).unwrap();
        cluster.sh(r#"kubectl delete namespace brief --wait=false
            echo '{"metadata": {"name": "brief"}}' | kubectl replace --raw /api/v1/namespaces/brief/finalize -f -"#);
        release.send(()).unwrap();
        create.join().unwrap();
    });
    let create = |timeout| {
        cluster.run(&format!("kubectl create --raw /api/v1/namespaces/default/pods?timeout={timeout} -f pod.json"))
    };
    assert!(create("100ms").failed().contains("did not complete within the allotted timeout"));
    assert!(create("soon").failed().contains("invalid timeout"));
    assert_eq!(cluster.kubectl("get pods -A -o name"), "");
}
