//! The downward API: a pod's own fields and resources as text.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, bail};
use coracle_model::resources::Resources;

use crate::spec::{Container, Pod, ResourceFieldRef};

pub fn field(pod: &Pod, path: &str, host_ip: IpAddr, pod_ip: Option<IpAddr>) -> anyhow::Result<String> {
    let (metadata, spec) = (&pod.metadata, &pod.spec);
    let (path, key) = path
        .strip_suffix("']")
        .and_then(|path| path.split_once("['"))
        .map_or((path, None), |(path, key)| (path, Some(key)));
    let from_map = |map: &BTreeMap<String, String>| match key {
        Some(key) => map.get(key).cloned().unwrap_or_default(),
        None => {
            map.iter().map(|(key, value)| format!("{key}={}", serde_json::json!(value))).collect::<Vec<_>>().join("\n")
        }
    };
    Ok(match path {
        "metadata.name" => metadata.name.to_string(),
        "metadata.namespace" => metadata.namespace.to_string(),
        "metadata.uid" => metadata.uid.to_string(),
        "metadata.labels" => from_map(&metadata.labels),
        "metadata.annotations" => from_map(&metadata.annotations),
        "spec.nodeName" | "spec.host" => spec.node_name.to_string(),
        "spec.serviceAccountName" => spec.service_account_name.to_string(),
        "status.hostIP" | "status.hostIPs" => host_ip.to_string(),
        "status.podIP" | "status.podIPs" => pod_ip.map(|ip| ip.to_string()).unwrap_or_default(),
        _ => bail!("unsupported fieldPath: {path}"),
    })
}

/// A limit that is not set reads as all that the pod or else the node allows.
pub fn resource(
    pod: &Pod,
    own: Option<&Container>,
    field: &ResourceFieldRef,
    allocatable: &Resources,
) -> anyhow::Result<String> {
    let named = pod.member(&field.container_name).map(|member| member.spec);
    let container = if field.container_name.is_empty() { own } else { named };
    let resources = &container.with_context(|| format!("container {} not found", field.container_name))?.resources;
    let amount = match field.resource.split_once('.') {
        Some(("requests", name)) => resources.requests.get(name).unwrap_or_default(),
        Some(("limits", name)) => {
            let limit = [resources, &pod.spec.resources]
                .into_iter()
                .find_map(|it| it.limits.get(name).filter(|limit| !limit.is_zero()));
            limit.unwrap_or_else(|| Resources::quantity(name, allocatable.get(name)))
        }
        _ => bail!("unsupported container resource: {}", field.resource),
    };
    let one = coracle_model::Quantity::from_count(1);
    let divisor = field.divisor.filter(|divisor| divisor.nanos() > 0).unwrap_or(one);
    Ok(amount.nanos().unsigned_abs().div_ceil(divisor.nanos().unsigned_abs()).to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn amounts_round_up_to_their_divisor() {
        let container = json!({"name": "a", "resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "64Mi"}}});
        let pod = from_value(json!({"spec": {"containers": [container]}})).unwrap();
        let read = |name: &str, divisor: &str| {
            let field = from_value(json!({"containerName": "a", "resource": name, "divisor": divisor})).unwrap();
            resource(&pod, None, &field, &from_value(json!({"cpu": "4"})).unwrap()).unwrap()
        };
        assert_eq!(
            [read("requests.cpu", "0"), read("requests.cpu", "1m"), read("requests.memory", "1")],
            ["1", "250", "0"]
        );
        assert_eq!([read("limits.memory", "1Mi"), read("limits.cpu", "1")], ["64", "4"]);
    }

    #[test]
    fn maps_are_sorted_and_quoted() {
        let pod = from_value(json!({"metadata": {"annotations": {"b": "x\n\"", "a.io/a": "1"}}})).unwrap();
        let read = |path| field(&pod, path, [10, 0, 0, 1].into(), None).unwrap();
        assert_eq!(read("metadata.annotations"), "a.io/a=\"1\"\nb=\"x\\n\\\"\"");
        assert_eq!([read("metadata.annotations['a.io/a']"), read("metadata.labels['none']")], ["1", ""]);
    }
}
