//! `pods/eviction`: deletes a pod if its disruption budget allows. The budget and the pod change in one transaction.

use coracle_model::json::{Edit, Read};
use coracle_model::{Cause, Labels, Selector, Status, Time, resource};
use coracle_store::{Scope, Write};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Answer, Call};
use crate::encoded;
use crate::fields::{condition, has_true_condition, meta, set_condition};
use crate::served::Served;
use crate::verbs::delete;
use crate::verbs::save::Live;

/// A budget lists the pods that were evicted until its controller has seen them go.
const MOST_DISRUPTED_PODS: usize = 2000;

pub(super) async fn evict(call: Call<'_>, eviction: &Value) -> Result<Answer, Status> {
    let options = &eviction["deleteOptions"];
    delete::check_options(options)?;
    let call = delete::with_options(call, options);
    let budgets = call.api.row(resource::POD_DISRUPTION_BUDGETS)?;
    loop {
        let live = Live::get(call).await?;
        let mut companions = Vec::new();
        if let Some(Live { stored, object: mut budget }) = budget_to_charge(&budgets, &live.object)? {
            charge(&mut budget, call.name)?;
            let draft = budgets.draft(&budget, stored.aside.clone()).await?;
            companions.push(Write::replace(&budgets.collection, &stored, draft));
        }
        let mut pod = live.object.clone();
        if !has_true_condition(&pod, "DisruptionTarget") {
            let mut target = condition("DisruptionTarget", true, "EvictionByEvictionAPI", "Eviction API: evicting");
            target["lastProbeTime"] = Value::Null;
            set_condition(&mut pod, target);
        }
        if let Some(answer) = delete::mark_and_save(call, &live, &mut pod, options, companions).await? {
            return Ok(Answer::done(answer.revision));
        }
    }
}

/// The budget that the loss of this pod counts against, if any.
fn budget_to_charge(budgets: &Served, pod: &Value) -> Result<Option<Live>, Status> {
    let is_running = !matches!(pod["status"]["phase"].text(), "Pending" | "Succeeded" | "Failed");
    if !is_running || !meta(pod, "deletionTimestamp").is_empty() {
        return Ok(None);
    }
    let labels = Labels::from_value(&pod["metadata"]["labels"]);
    let mut covering = Vec::new();
    for stored in budgets.collection.list(&Scope::Namespace(meta(pod, "namespace").into())).objects {
        let object = encoded::parse(&stored.json)?;
        if Selector::deserialize(&object["spec"]["selector"]).is_ok_and(|selector| selector.matches(&labels)) {
            covering.push(Live { stored, object });
        }
    }
    if covering.len() > 1 {
        let message =
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
        return Err(Status::new(500, "", message));
    }
    let lets_unready_pods_go = |budget: &Value| {
        let (healthy, desired) = (count(budget, "currentHealthy"), count(budget, "desiredHealthy"));
        budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" || (desired > 0 && healthy >= desired)
    };
    Ok(covering.pop().filter(|budget| has_true_condition(pod, "Ready") || !lets_unready_pods_go(&budget.object)))
}

fn count(budget: &Value, field: &str) -> i64 {
    budget["status"][field].int()
}

fn charge(budget: &mut Value, pod: &str) -> Result<(), Status> {
    let (name, allowed) = (meta(budget, "name"), count(budget, "disruptionsAllowed"));
    let refuse = |retry_after, why: String| {
        let message = format!("The disruption budget {name} {why}");
        Status::too_many_requests("Cannot evict pod as it would violate the pod's disruption budget.", retry_after)
            .with_cause(Cause { reason: "DisruptionBudget".into(), message, ..Cause::default() })
    };
    let observed = count(budget, "observedGeneration");
    let listed = budget["status"]["disruptedPods"].as_object().map_or(0, |pods| pods.len());
    if observed < budget.at("metadata.generation").int() || listed > MOST_DISRUPTED_PODS {
        return Err(refuse(10, "is still being processed by the server.".into()));
    }
    if allowed <= 0 {
        let (healthy, desired) = (count(budget, "currentHealthy"), count(budget, "desiredHealthy"));
        return Err(refuse(0, format!("needs {desired} healthy pods and has {healthy} currently")));
    }
    budget.put("status.disruptionsAllowed", allowed - 1);
    budget.place("status.disruptedPods").map_mut().insert(pod.into(), json!(Time::now()));
    if allowed == 1 {
        let mut spent = condition("DisruptionAllowed", false, "InsufficientPods", "");
        spent.put("observedGeneration", observed);
        set_condition(budget, spent);
    }
    Ok(())
}
