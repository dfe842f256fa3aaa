//! What accepted writes leave in an object.

use coracle_kinds::{Part, bind, builtin};
use coracle_model::Time;
use coracle_model::json::{Edit, Read};
use serde_json::{Value, json};

use crate::{created, kind_of, patched, sample, samples, write};

#[test]
fn each_stored_kind_has_a_sample_that_an_update_leaves_as_it_is() {
    let objects: Vec<_> = samples().map(created).collect();
    for object in &objects {
        let (again, findings) = write(object.clone(), Some(object), Part::Main).unwrap();
        assert_eq!((&again, findings.errors), (object, vec![]));
        assert_eq!(kind_of(object).cells(object, Time::now()).len(), kind_of(object).columns.len());
    }
    let stored = builtin().iter().filter(|kind| kind.verbs.contains(&"update"));
    let lacking = stored.filter(|kind| objects.iter().all(|object| kind_of(object).resource != kind.resource));
    assert_eq!(Vec::from_iter(lacking.map(|kind| kind.resource.kind.as_str())), ["CustomResourceDefinition"]);
}

/// The JSON pointers of all that `value` holds.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let items = value.items().iter().enumerate().map(|(index, item)| (index.to_string(), item));
    let children = value.entries().map(|(key, child)| (key.replace('/', "~1"), child)).chain(items);
    children.flat_map(|(step, child)| pointers(child, &format!("{prefix}/{step}"))).chain([prefix.to_owned()]).collect()
}

#[test]
fn no_value_of_any_field_panics() {
    let mut refused = 0;
    for sample in samples() {
        let old = created(sample.clone());
        for pointer in pointers(&sample, "")
            .into_iter()
            .filter(|pointer| !["", "/apiVersion", "/kind"].contains(&pointer.as_str()))
        {
            let odd = match sample.pointer(&pointer).unwrap() {
                Value::String(_) => json!("é/../*-%"),
                Value::Number(_) => json!(i32::MIN),
                _ => Value::Null,
            };
            let mut object = sample.clone();
            *object.pointer_mut(&pointer).unwrap() = odd;
            if let Some((object, findings)) = write(object, Some(&old), Part::Main) {
                kind_of(&object).cells(&object, Time::now());
                refused += usize::from(!findings.errors.is_empty());
            }
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn each_endpoint_changes_only_its_own_part() {
    let old = created(sample("Deployment/web"));
    let sent = patched(&old, "{spec: {replicas: 9}, status: {replicas: 2}}");
    let seen = |part| {
        let (object, _) = write(sent.clone(), Some(&old), part).unwrap();
        ["spec.replicas", "status.replicas", "metadata.generation"].map(|path| object.at(path).int())
    };
    assert_eq!((seen(Part::Main), seen(Part::Status)), ([9, 0, 2], [3, 2, 1]));

    let old = created(sample("Pod/legacy"));
    let sent = patched(
        &old,
        "spec: {containers: [{name: web, image: other}], ephemeralContainers: [{name: debug, image: tools}]}",
    );
    let (pod, findings) = write(sent, Some(&old), Part::EphemeralContainers).unwrap();
    assert_eq!((findings.errors, &pod["spec"]["containers"]), (vec![], &old["spec"]["containers"]));
    assert_eq!(pod["spec"]["ephemeralContainers"][0]["name"], "debug");
}

#[test]
fn a_job_with_no_labels_gets_all_of_its_template() {
    let labelled = patched(&sample("Job/report"), "spec: {template: {metadata: {labels: {app: report}}}}");
    let job = created(labelled.clone());
    assert_eq!((job.at("metadata.labels.job-name"), job.at("metadata.generation")), (&json!("report"), &json!(1)));
    assert_eq!(
        *created(patched(&labelled, "metadata: {labels: {app: report}}")).at("metadata.labels"),
        json!({"app": "report"})
    );
}

#[test]
fn a_service_keeps_what_was_allocated_until_its_type_has_no_use_for_it() {
    let old = created(patched(&sample("Service/balanced"), "spec: {clusterIP: 10.96.0.7}"));
    let updated = |patch| write(patched(&old, patch), Some(&old), Part::Main).unwrap().0["spec"].clone();
    assert_eq!(
        updated(
            "spec: {clusterIP: null, clusterIPs: null, healthCheckNodePort: null, ports: [{port: 443, nodePort: null}]}"
        ),
        old["spec"]
    );
    let inside = updated("spec: {type: ClusterIP}");
    assert!(
        inside["ports"][0]["nodePort"].is_null()
            && inside["healthCheckNodePort"].is_null()
            && inside["clusterIP"] == "10.96.0.7"
    );
}

#[test]
fn conversions_lose_nothing() {
    for (name, other_version) in
        [("HorizontalPodAutoscaler/web", "autoscaling/v1"), ("Event/web.1", "events.k8s.io/v1")]
    {
        let mut stored = created(sample(name));
        // In `autoscaling/v1` the CPU target has no place among the others, and comes back last.
        stored.items_mut("spec.metrics").reverse();
        let conversion = kind_of(&json!({"apiVersion": other_version, "kind": stored["kind"]})).conversion.unwrap();
        let mut object = stored.clone();
        (conversion.from_stored)(&mut object);
        assert_eq!(object["apiVersion"], other_version);
        (conversion.to_stored)(&mut object);
        assert_eq!(object, stored);
    }
}

#[test]
fn a_pod_is_bound_once_and_lingers_only_while_it_may_run() {
    let (mut pod, binding) = (created(sample("Pod/web")), json!({"target": {"name": "first"}}));
    let kind = kind_of(&pod);
    assert_eq!(kind.grace_period(&pod, Some(9)), Some(0));
    bind(&mut pod, &binding, Time::now()).unwrap();
    assert!(bind(&mut pod, &binding, Time::now()).unwrap_err().is_conflict());
    assert_eq!((kind.field_value(&pod, "spec.nodeName").as_str(), kind.grace_period(&pod, None)), ("first", Some(20)));
    pod.put("status.phase", "Failed");
    assert_eq!(kind.grace_period(&pod, None), Some(0));
}
