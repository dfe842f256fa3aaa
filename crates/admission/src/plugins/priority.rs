//! Priority: a pod gets the numbers of its PriorityClass, and only one class is the default.

use coracle_model::json::{Edit, Read};
use coracle_model::resource::{PODS, PRIORITY_CLASSES};
use serde_json::Value;

use crate::Operation;
use crate::review::{Review, Verdict};

pub(super) async fn mutate(review: &Review<'_>, pod: &mut Value) -> Verdict {
    if !review.resource.is(PODS) {
        return Ok(());
    }
    if let Some(old) = review.old {
        ["spec.priority", "spec.preemptionPolicy"].iter().for_each(|path| pod.fill(path, old.at(path).clone()));
        return Ok(());
    }
    let classes = &review.cluster.priority_classes;
    let class = match pod.at("spec.priorityClassName").as_str() {
        Some(name) => Some(
            classes
                .find("", name)
                .await?
                .ok_or_else(|| review.forbid(pod, format_args!("no PriorityClass with name {name} was found")))?,
        ),
        None => classes
            .read()
            .await?
            .all()
            .into_iter()
            .filter(|class| class.value["globalDefault"].flag())
            .min_by_key(|class| class.value["value"].int()),
    };
    let class = class.as_ref().map_or(&Value::Null, |class| &class.value);
    let (priority, policy) =
        (class["value"].int(), class["preemptionPolicy"].as_str().unwrap_or("PreemptLowerPriority"));
    let not_given = "must not be provided in pod spec; priority admission controller computed";
    if let Some(given) = pod.at("spec.priority").as_i64().filter(|given| *given != priority) {
        return Err(review.forbid(
            pod,
            format_args!(
                "the integer value of priority ({given}) {not_given} {priority} from the given PriorityClass name"
            ),
        ));
    }
    if let Some(given) = pod.at("spec.preemptionPolicy").as_str().filter(|given| *given != policy) {
        return Err(review.forbid(
            pod,
            format_args!(
                "the string value of PreemptionPolicy ({given}) {not_given} {policy} from the given PriorityClass name"
            ),
        ));
    }
    let spec = pod.place("spec");
    spec.put("priority", priority);
    spec.put("preemptionPolicy", policy);
    spec.fill("priorityClassName", class.at("metadata.name").clone());
    Ok(())
}

pub(super) async fn validate(review: &Review<'_>, class: &Value) -> Verdict {
    if review.is(Operation::Delete, PRIORITY_CLASSES) && review.name.starts_with("system-") {
        return Err(review.forbid(class, "this is a system priority class and cannot be deleted"));
    }
    if !class["globalDefault"].flag() {
        return Ok(());
    }
    let classes = review.cluster.priority_classes.read().await?.all();
    match classes.iter().find(|other| other.value["globalDefault"].flag() && other.metadata.name != review.name) {
        Some(other) => Err(review.forbid(
            class,
            format_args!(
                "PriorityClass {} is already marked as default. Only one default can exist",
                other.metadata.name
            ),
        )),
        None => Ok(()),
    }
}
