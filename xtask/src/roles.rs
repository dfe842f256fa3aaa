//! Records an upstream cluster's default roles, and what each of them allows.
//!
//! The cluster must be new and run its controller manager. It is left with a binding for each role.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use coracle_client::{Client, Https, Kubeconfig, Scope};
use coracle_model::json::Read;
use coracle_model::resource::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, SUBJECT_ACCESS_REVIEWS};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::workspace::top;

const TABLE: &str = "crates/auth/src/authz/rbac/defaults.txt";
const ANSWERS: &str = "crates/coracle/tests/security/default_roles.txt";
const VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "impersonate"];

#[derive(clap::Args)]
pub struct Args {
    /// The kubeconfig of a throwaway upstream cluster, in which bindings will be made
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &Args) -> Result<()> {
    let client = Https::new(&Kubeconfig::load(Some(&args.kubeconfig))?.access(None, None, None)?)?.client();
    let (defaults, kinds) = (Scope::default().labels("kubernetes.io/bootstrapping"), kinds(&client).await?);
    let mut table =
        "# Upstream's default roles and bindings. Written by `cargo xtask roles`; table.rs describes the form.\n"
            .to_owned();
    let mut answers = "# What upstream's default roles allow. Written by `cargo xtask roles`.\n".to_owned();
    answers += &format!("verbs {}\nkinds {}\n", VERBS.join(" "), kinds.join(" "));
    for (roles, bindings) in [(CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS), (ROLES, ROLE_BINDINGS)] {
        let bindings: Vec<Value> = client.list(bindings, &defaults).await?;
        for role in client.list::<Value>(roles, &defaults).await? {
            table += &describe(&role, &bindings);
            answers += &ask(&client, &roles.kind, &role["metadata"], &kinds).await?;
        }
    }
    std::fs::write(top().join(TABLE), table)?;
    Ok(std::fs::write(top().join(ANSWERS), answers)?)
}

fn describe(role: &Value, bindings: &[Value]) -> String {
    let (name, namespace) = (&role["metadata"]["name"], &role["metadata"]["namespace"]);
    let mut lines = vec![format!("role {} {}", name.text(), namespace.text())];
    let labels =
        role["metadata"]["labels"].entries().map(|(key, _)| key).filter(|key| *key != "kubernetes.io/bootstrapping");
    lines.extend(labels.map(|key| format!("  label {key}")));
    let gathered = role["aggregationRule"]["clusterRoleSelectors"]
        .items()
        .iter()
        .flat_map(|selector| selector["matchLabels"].entries().map(|(key, _)| key));
    lines.extend(gathered.map(|key| format!("  gather {key}")));
    for rule in role["rules"].items().iter().filter(|_| role["aggregationRule"].is_null()) {
        let list = |field: &str| {
            rule[field]
                .items()
                .iter()
                .map(|entry| if entry == "" { "core" } else { entry.text() })
                .collect::<Vec<_>>()
                .join(",")
        };
        lines.push(match rule["nonResourceURLs"] {
            Value::Null => {
                format!("  allow {}", ["verbs", "apiGroups", "resources", "resourceNames"].map(list).join(" "))
            }
            _ => format!("  paths {} {}", list("verbs"), list("nonResourceURLs")),
        });
    }
    for binding in
        bindings.iter().filter(|it| it["roleRef"]["name"] == *name && it["metadata"]["namespace"] == *namespace)
    {
        let subjects = binding["subjects"]
            .items()
            .iter()
            .map(|subject| format!(" {}={}", subject["kind"].text(), subject["name"].text()));
        lines.push(format!("  bind {}{}", binding["metadata"]["name"].text(), subjects.collect::<String>()));
    }
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}

/// Every resource and subresource, as in `deployments.apps/scale`.
async fn kinds(client: &Client) -> Result<Vec<String>> {
    let groups: Value = client.get_path("/apis").await?;
    let paths = groups["groups"]
        .items()
        .iter()
        .map(|group| format!("/apis/{}", group["preferredVersion"]["groupVersion"].text()));
    let mut kinds = Vec::new();
    for path in ["/api/v1".to_owned()].into_iter().chain(paths) {
        let listed: Value = client.get_path(&path).await?;
        let group =
            listed["groupVersion"].text().split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
        for name in listed["resources"].items().iter().map(|resource| resource["name"].text()) {
            let (resource, subresource) = name.split_at(name.find('/').unwrap_or(name.len()));
            kinds.push(format!("{resource}{group}{subresource}"));
        }
    }
    Ok(kinds)
}

/// Binds a role to a user of its own, and asks what that user may do. Kinds with the same verbs share a line.
async fn ask(client: &Client, role_kind: &str, role: &Value, kinds: &[String]) -> Result<String> {
    let (name, namespace) = (role["name"].text(), role["namespace"].as_str().unwrap_or("default"));
    let user = format!("holder of {name} in {namespace}");
    let (role_ref, subjects) = (json!({"kind": role_kind, "name": name}), json!([{"kind": "User", "name": user}]));
    let binding = json!({"metadata": {"generateName": "asked-"}, "roleRef": role_ref, "subjects": subjects});
    client.create(ROLE_BINDINGS, namespace, binding).await?;
    // Nothing tells when the authorizer's cache has the binding.
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;

    let mut by_verbs = BTreeMap::<String, Vec<&str>>::new();
    for kind in kinds {
        let (whole, subresource) = kind.split_once('/').unwrap_or((kind, ""));
        let (resource, group) = whole.split_once('.').unwrap_or((whole, ""));
        let reviews = VERBS.map(|verb| {
            let asked = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
            client.create(SUBJECT_ACCESS_REVIEWS, "", json!({"spec": {"user": user, "resourceAttributes": asked}}))
        });
        let mut allowed = Vec::new();
        for (verb, review) in VERBS.into_iter().zip(try_join_all(reviews).await?) {
            allowed.extend((review.decode::<Value>()?["status"]["allowed"] == true).then_some(verb));
        }
        by_verbs.entry(allowed.join(",")).or_default().push(kind);
    }
    let lines = by_verbs
        .iter()
        .filter(|(verbs, _)| !verbs.is_empty())
        .map(|(verbs, kinds)| format!("  {verbs} {}\n", kinds.join(" ")));
    Ok(format!("role {role_kind} {name} {namespace}\n{}", lines.collect::<String>()))
}
