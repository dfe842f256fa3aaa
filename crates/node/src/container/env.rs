//! Gathers a container's environment: Service links, then `envFrom`, then `env`.

use anyhow::{Context, bail, ensure};
use coracle_model::Resource;
use coracle_model::resource::{CONFIG_MAPS, SECRETS};
use coracle_model::service::Service;

use super::expand::{LONGEST_EXPANSION, Variables, expand};
use super::{Start, downward};
use crate::spec::{Container, Named, ValueSource};

pub async fn resolve(start: &Start, container: &Container) -> anyhow::Result<Variables> {
    let (handle, node) = (&start.handle, &start.handle.node);
    let mut variables = Variables::new();
    if node.host.is_some() {
        let services = &node.cluster.services;
        services.synced().await;
        let has_links = start.pod.spec.enable_service_links != Some(false);
        let neighbours = if has_links { services.in_namespace(&start.pod.metadata.namespace) } else { Vec::new() };
        services
            .named("default", "kubernetes")
            .iter()
            .chain(&neighbours)
            .for_each(|service| link(service, &mut variables));
    }
    let mut size = 0;
    let mut set = |variables: &mut Variables, name: String, value: String| {
        size += name.len() + value.len();
        variables.insert(name, value);
        ensure!(size <= LONGEST_EXPANSION, "the environment is larger than 2 MiB");
        Ok(())
    };
    for from in &container.env_from {
        for (resource, reference) in [(CONFIG_MAPS, &from.config_map_ref), (SECRETS, &from.secret_ref)] {
            let Some(Named { name, optional, .. }) = reference else { continue };
            let object = node.sources.require(handle, resource, handle.neighbour(name), *optional).await?;
            for (key, value) in object.iter().flat_map(|object| object.texts(resource)) {
                set(&mut variables, format!("{}{key}", from.prefix), value)?;
            }
        }
    }
    for variable in &container.env {
        let value = match variable.value_from.as_deref() {
            Some(source) => look_up(start, container, source).await?,
            None => Some(expand(&variable.value, &variables).with_context(|| format!("variable {}", variable.name))?),
        };
        if let Some(value) = value {
            set(&mut variables, variable.name.clone(), value)?;
        }
    }
    Ok(variables)
}

/// `None` for an optional key that is missing.
async fn look_up(start: &Start, container: &Container, source: &ValueSource) -> anyhow::Result<Option<String>> {
    let (pod, node) = (&start.pod, &start.handle.node);
    match source {
        ValueSource { field_ref: Some(field), .. } => {
            downward::field(pod, &field.field_path, node.identity.address, start.ip).map(Some)
        }
        ValueSource { resource_field_ref: Some(field), .. } => {
            downward::resource(pod, Some(container), field, &node.allocatable()).map(Some)
        }
        ValueSource { config_map_key_ref: Some(reference), .. } => key_of(start, CONFIG_MAPS, reference).await,
        ValueSource { secret_key_ref: Some(reference), .. } => key_of(start, SECRETS, reference).await,
        _ => bail!("a variable's valueFrom is of a kind that this node does not have"),
    }
}

async fn key_of(start: &Start, resource: &Resource, reference: &Named) -> anyhow::Result<Option<String>> {
    let (handle, Named { name, key, optional }) = (&start.handle, reference);
    let object = handle.node.sources.require(handle, resource, handle.neighbour(name), *optional).await?;
    let value = object.and_then(|object| object.text(resource, key));
    ensure!(*optional || value.is_some(), "couldn't find key {key} in {} {}", resource.kind, handle.neighbour(name));
    Ok(value)
}

/// The variables by which Docker once linked containers.
fn link(service: &Service, variables: &mut Variables) {
    let Some((ip, first)) = service.cluster_ip().zip(service.spec.ports.first()) else { return };
    let shout = |name: &str| name.to_uppercase().replace('-', "_");
    let prefix = shout(&service.metadata.name);
    let mut set = |name: &str, value: String| variables.insert(format!("{prefix}_{name}"), value);
    set("SERVICE_HOST", ip.to_string());
    set("SERVICE_PORT", first.port.to_string());
    set("PORT", format!("{}://{ip}:{}", first.protocol.to_lowercase(), first.port));
    for port in &service.spec.ports {
        let (number, protocol) = (port.port, port.protocol.to_lowercase());
        if !port.name.is_empty() {
            set(&format!("SERVICE_PORT_{}", shout(&port.name)), number.to_string());
        }
        let name = format!("PORT_{number}_{}", port.protocol);
        set(&name, format!("{protocol}://{ip}:{number}"));
        set(&format!("{name}_PROTO"), protocol.into());
        set(&format!("{name}_PORT"), number.to_string());
        set(&format!("{name}_ADDR"), ip.to_string());
    }
}
