//! Selectors that match nothing, and the labels that they were meant for.

use coracle_model::json::Read;
use coracle_model::nearest;
use serde_json::{Map, Value};

use crate::object::{name, title};
use crate::remedy::replace;
use crate::{Cause, Finding};

pub(crate) fn pairs(labels: &Value) -> String {
    labels.entries().map(|(key, value)| format!("{key}={}", value.text())).collect::<Vec<_>>().join(",")
}

pub(super) fn matches(selector: &Value, labels: &Value) -> bool {
    !selector.is_blank() && selector.entries().all(|(key, value)| labels[key] == *value)
}

/// The selector that was probably meant, if `service`'s nearly matches `labels`, which are those of `owner`'s pods.
pub(super) fn corrected(service: &Value, owner: &str, labels: &Value) -> Option<Value> {
    let selector = service.at("spec.selector");
    let (mut meant, mut dropped) = (Map::new(), 0);
    for (key, value) in selector.entries() {
        let is_close =
            |own: &Value| own == value || (value.text().len() > 2 && nearest(value.text(), [own.text()]).is_some());
        let same_value = || labels.entries().filter(|(_, own)| *own == value).map(|(key, _)| key);
        match Some(key).filter(|key| is_close(&labels[*key])).or_else(|| same_value().next()) {
            Some(key) => drop(meant.insert(key.into(), labels[key].clone())),
            None => dropped += 1,
        }
    }
    // The parts of one application share most labels and differ in one, so a wrong value is a slip only by name.
    let contradicts = selector.entries().any(|(key, _)| labels[key].is_set() && !meant.contains_key(key));
    let is_namesake =
        [name(service), name(service).trim_end_matches("-svc").trim_end_matches("-service")].contains(&owner);
    if is_namesake && meant.is_empty() {
        let own = labels.entries().filter(|(key, _)| !key.ends_with("-hash") && !key.contains("pod-"));
        meant.extend(own.map(|(key, value)| (key.into(), value.clone())));
    }
    let is_near = is_namesake || dropped == 0 || (dropped == 1 && !contradicts && name(service).contains(owner));
    (is_near && !meant.is_empty() && !selector.is_blank()).then_some(Value::Object(meant))
}

pub(super) fn near_miss(service: &Value, workload: &Value, labels: &Value, meant: Value) -> Finding {
    let selector = pairs(service.at("spec.selector"));
    let summary = format!(
        "Service {} selects {selector}, which no pod has; the pods of {} have {}.",
        name(service),
        title(workload),
        pairs(&meant)
    );
    let fix = format!("Correct the selector:{}", replace(service, "/spec/selector", meant));
    Finding::new(Cause::SelectorMatchesNothing, summary, fix).shown_by([format!("Their labels: {}", pairs(labels))])
}

#[test]
fn a_slip_is_corrected_but_another_applications_service_is_left_alone() {
    use serde_json::json;
    let labels = json!({"app": "web", "part": "front"});
    let meant = |name: &str, selector| {
        corrected(&json!({"metadata": {"name": name}, "spec": {"selector": selector}}), "web", &labels)
    };
    assert_eq!(meant("shop", json!({"app": "wbe"})), Some(json!({"app": "web"})));
    assert_eq!(meant("shop", json!({"name": "web"})), Some(json!({"app": "web"})));
    assert_eq!(meant("web", json!({"app": "web", "tier": "x"})), Some(json!({"app": "web"})));
    assert_eq!(meant("db", json!({"app": "db"})), None);
    assert_eq!(meant("web-db", json!({"app": "web", "part": "database"})), None);
}
