//! From deleting a pod or a namespace until it is gone.

use std::time::{Duration, Instant};

use anyhow::Result;
use coracle_client::{Cache, MetaOnly, Scope};
use coracle_model::pod::Pod;
use coracle_model::resource::{CONFIG_MAPS, NAMESPACES, PODS};
use coracle_model::{ObjectKey, Resource};
use serde_json::{Value, json};

use super::api::pod_spec;
use super::report::Figures;
use super::rollout::{roll_out, warm_namespace};
use super::target::Target;

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    let namespace = warm_namespace(target)?;
    let key = ObjectKey::new(&namespace, "lone");
    for _ in 0..3 {
        let mut spec = pod_spec(target);
        spec["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8080}});
        target.create(PODS, &namespace, json!({"metadata": {"name": key.name}, "spec": spec}))?;
        target.wait_for::<Pod>(PODS, Scope::object(&key), |pods| pods.get(&key).is_some_and(|pod| pod.is_ready()))?;
        figures.time("A running pod deleted", delete(target, PODS, &key)?);
    }
    roll_out(target, &namespace, 3, &Value::Null)?;
    figures.time(
        "A namespace with three running pods deleted",
        delete(target, NAMESPACES, &ObjectKey::cluster(&namespace))?,
    );

    let namespace = target.namespace()?;
    let mut pod = json!({"metadata": {"generateName": "web-"}, "spec": pod_spec(target)});
    pod["spec"]["schedulerName"] = json!("none");
    target.create_all(PODS, &namespace, std::iter::repeat_n(pod, 2000))?;
    target.create_all(
        CONFIG_MAPS,
        &namespace,
        std::iter::repeat_n(json!({"metadata": {"generateName": "map-"}}), 2000),
    )?;
    let took = delete(target, NAMESPACES, &ObjectKey::cluster(&namespace))?;
    figures.time("A namespace with 2,000 waiting pods and 2,000 ConfigMaps deleted", took);
    Ok(())
}

pub fn delete(target: &Target, resource: &Resource, key: &ObjectKey) -> Result<Duration> {
    let began = Instant::now();
    target.block_on(target.client.delete_with(resource, key, json!({})))?;
    target.wait_for::<MetaOnly>(resource, Scope::object(key), Cache::is_empty)?;
    Ok(began.elapsed())
}
