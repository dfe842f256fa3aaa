//! `coracle why`: every cause on a real cluster, its flags, and the history.

mod causes;
mod command;
mod history;
mod reported;

use coracle_testkit::{Cluster, eventually};
use serde_json::Value;

/// Asks until `accepts` likes the JSON that `coracle why ARGUMENTS` prints.
#[track_caller]
fn ask_until(cluster: &Cluster, arguments: &str, accepts: impl Fn(&Value) -> bool) -> Value {
    eventually(arguments, || {
        let ran = cluster.run(&format!("coracle why -o json {arguments}"));
        serde_json::from_str(&ran.stdout).ok().filter(&accepts).ok_or_else(|| format!("{}{}", ran.stdout, ran.stderr))
    })
}

/// Prints a Secret and a terminal's escape code, and fails.
const LEAKY: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: hunter2-hunter2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: leaky}
spec:
  selector: {matchLabels: {app: leaky}}
  template:
    metadata: {labels: {app: leaky}}
    spec:
      containers:
      - name: app
        image: localhost:5000/busybox:1
        envFrom: [{secretRef: {name: db}}]
        command: [sh, -c, 'printf "error: \033[2J refused $password\n"; exit 7']
"#;
