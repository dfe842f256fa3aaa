//! `coracle why` about a Deployment that fits no node, with each side as its server.

use anyhow::Result;
use coracle_client::Scope;
use coracle_model::pod::Pod;
use coracle_model::resource::{DEPLOYMENTS, EVENTS, PODS};
use serde_json::json;

use super::api::pod_spec;
use super::report::{Figures, grouped};
use super::rollout::deployment;
use super::scheduling::add_nodes;
use super::target::Target;

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    add_nodes(target, 100)?;
    let namespace = target.namespace()?;
    let container = json!({"name": "web", "image": target.image, "resources": {"requests": {"cpu": "64"}}});
    target.create(DEPLOYMENTS, &namespace, deployment("web", 1, json!({"containers": [container]})))?;
    let refusals = Scope::namespace(&namespace).fields("reason=FailedScheduling");
    target.wait_for::<coracle_client::MetaOnly>(EVENTS, refusals, |events| !events.is_empty())?;

    let script = format!(
        r#""$CORACLE" why deploy/web -n {namespace} -o json >report || true; grep -c '"stopped"' report >/dev/null && echo stopped"#
    );
    let mut existing = 0;
    for pods in [10, 3000] {
        let pod = |number: usize| {
            let mut pod = json!({"metadata": {"generateName": "other-"}, "spec": pod_spec(target)});
            pod["spec"]["nodeName"] = json!(format!("node-{}", number % 100));
            pod
        };
        target.create_all(PODS, &namespace, (existing..pods).map(pod))?;
        target.wait_for::<Pod>(PODS, Scope::namespace(&namespace), |all| all.len() > pods)?;
        existing = pods;
        for _ in 0..5 {
            target.time_script(figures, &format!("coracle why, among {} pods", grouped(pods)), &script, "stopped")?;
        }
    }
    Ok(())
}
