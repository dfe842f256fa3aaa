//! Runs the cases in `cases/`, each in a namespace of its name, on one cluster.

use std::path::Path;

use coracle_model::json::{Edit, Read};
use coracle_schema::Format;
use coracle_testkit::{Cluster, Host, Registry, patience};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::ask_until;

type Fields = Option<Map<String, Value>>;

/// Its objects are all named `web`. Each set of fields replaces those of a plain object that serves.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    /// Of the workload, which is otherwise a Deployment. With none of these four there is no workload.
    kind: Option<String>,
    workload: Fields,
    pod: Fields,
    app: Fields,
    service: Fields,
    ingress: Fields,
    objects: Vec<Value>,
    /// Commands to run after the apply.
    then: Vec<String>,
    target: Option<String>,
    /// Of the first finding. With none, it must be serving.
    cause: Option<String>,
    /// Text in that finding's summary or fix.
    says: String,
    /// Whether the first command of the fix makes it serve.
    mends: bool,
}

fn with(mut plain: Value, fields: &Fields) -> Value {
    plain.map_mut().extend(fields.clone().unwrap_or_default());
    plain
}

fn web(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

impl Case {
    fn workload(&self) -> Value {
        let app = with(json!({"name": "app", "image": "localhost:5000/nginx:1.27"}), &self.app);
        let pod = with(json!({"terminationGracePeriodSeconds": 1, "containers": [app]}), &self.pod);
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod});
        let kind = self.kind.as_deref().unwrap_or("Deployment");
        let (api_version, spec) = match kind {
            "Pod" => ("v1", pod),
            "Job" => ("batch/v1", json!({"template": template})),
            "CronJob" => ("batch/v1", json!({"jobTemplate": {"spec": {"template": template}}})),
            _ => ("apps/v1", json!({"selector": {"matchLabels": {"app": "web"}}, "template": template})),
        };
        web(api_version, kind, with(spec, &self.workload))
    }

    fn all_objects(&self) -> Vec<Value> {
        let mut objects = self.objects.clone();
        if self.kind.is_some() || self.workload.is_some() || self.pod.is_some() || self.app.is_some() {
            objects.push(self.workload());
        }
        if self.service.is_some() {
            let plain = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
            objects.push(web("v1", "Service", with(plain, &self.service)));
        }
        objects.extend(self.ingress.as_ref().map(|spec| web("networking.k8s.io/v1", "Ingress", json!(spec))));
        objects.iter_mut().for_each(|object| object.fill("metadata.namespace", self.name.as_str()));
        objects
    }

    fn question(&self) -> String {
        let workload = format!("{}/web", self.kind.as_deref().unwrap_or("deploy"));
        format!("-n {} {}", self.name, self.target.as_ref().unwrap_or(&workload))
    }
}

fn cases() -> anyhow::Result<Vec<Case>> {
    let mut cases = Vec::new();
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/why/cases").read_dir()? {
        let listed = coracle_schema::parse(Format::Yaml, &std::fs::read(file?.path())?)?;
        cases.extend(Vec::<Case>::deserialize(&listed.value["cases"])?);
    }
    cases.sort_by_key(|case| case.name.clone());
    Ok(cases)
}

fn create(cluster: &Cluster, objects: Vec<Value>) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster.run_with_input("kubectl create --validate=false -f -", &list.to_string()).succeeded();
}

#[test]
fn each_mistake_is_named_and_its_fix_works_while_look_alikes_serve() {
    let (cases, host) = (cases().unwrap(), Host::sealed());
    let _registry = Registry::start(&host);
    let flags = ["--max-pods=250", "--housekeeping-interval=2s", "--crash-backoff-first=3s"];
    let cluster = Cluster::start_on(host, &flags);
    let namespace = |case: &Case| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": case.name}});
    create(&cluster, cases.iter().map(namespace).collect());
    cluster.wait_until("kubectl get serviceaccounts -A -o name", |names| names.lines().count() >= cases.len() + 4);
    create(&cluster, cases.iter().flat_map(Case::all_objects).collect());
    for case in &cases {
        let scope = format!(r#"NAMESPACE={}; kubectl() {{ command kubectl -n $NAMESPACE "$@"; }}"#, case.name);
        for command in &case.then {
            let timeout = command.starts_with("kubectl wait").then(|| format!("--timeout={}s", patience().as_secs()));
            cluster.sh(&format!("{scope}; {command} {}", timeout.unwrap_or_default()));
        }
    }

    let mut fixes = String::new();
    for (case, cause) in cases.iter().filter_map(|case| Some((case, case.cause.as_ref()?))) {
        let report = ask_until(&cluster, &case.question(), |report| {
            let first = &report["findings"][0];
            first["cause"] == *cause && ["summary", "fix"].iter().any(|part| first[part].text().contains(&case.says))
        });
        assert_eq!(report["verdict"], "stopped");
        if case.mends {
            let command = report["findings"][0]["fix"].text().lines().find(|line| line.starts_with("  "));
            fixes.extend([command.expect(&case.name), "\n"]);
        }
    }
    cluster.sh(&fixes);
    // By now every rule's patience has run out, so a look-alike that serves will go on serving.
    for case in cases.iter().filter(|case| case.cause.is_none() || case.mends) {
        ask_until(&cluster, &case.question(), |report| report["verdict"] == "serving");
    }
}
