//! What `kubectl get -o wide` shows.

use coracle_model::Time;
use coracle_model::json::{Edit, Read};
use serde_json::Value;

use crate::{created, kind_of, sample, samples, yaml};

fn row(mut object: Value) -> String {
    object.put("metadata.creationTimestamp", "1970-01-01T00:00:00Z");
    let (kind, now) = (kind_of(&object), Time::from_unix(90));
    let cells = kind.cells(&kind.table_excerpt().parse(object.to_string().as_bytes()).expect("JSON"), now);
    assert_eq!(cells, kind.cells(&object, now));
    Vec::from_iter(cells.iter().map(Value::plain_text)).join("|")
}

#[test]
fn rows_read_as_upstream_writes_them() {
    for (name, wanted) in [
        ("Deployment/web", "web|0/3|0|0|90s|web|nginx|app=web"),
        ("ReplicaSet/web", "web|2|0|0|90s|web|nginx|app in (web)"),
        ("Service/balanced", "balanced|LoadBalancer|<none>|<pending>|443:30002/TCP|90s|<none>"),
        ("Endpoints/manual", "manual|10.0.0.1:80,10.0.0.2:80,10.0.0.1:443 + 1 more...|90s"),
        (
            "HorizontalPodAutoscaler/web",
            "web|Deployment/web|cpu: <unknown>/60%, memory: <unknown>/1Gi + 3 more...|2|5|0|90s",
        ),
        ("Pod/placed", "placed|0/1|SchedulingGated|0|90s|<none>|<none>|<none>|<none>"),
    ] {
        assert_eq!(row(created(sample(name))), wanted);
    }
}

#[test]
fn a_pod_shows_what_it_waits_for() {
    let started = "{name: setup, state: {terminated: {exitCode: 0}}}, {name: proxy, started: true, ready: true, state: {running: {}}}";
    let crashed = "{name: web, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {finishedAt: '1970-01-01T00:01:00Z'}}}";
    for (init, main, wanted) in [
        ("{name: setup, state: {running: {}}}", "", "web|0/2|Init:0/2|0|"),
        ("{name: setup, state: {terminated: {exitCode: 3}}}", "", "web|0/2|Init:ExitCode:3|0|"),
        (started, "{name: web, ready: true, state: {running: {}}}", "web|2/2|Running|0|"),
        (started, crashed, "web|1/2|CrashLoopBackOff|2 (30s ago)|"),
    ] {
        let mut pod = created(sample("Pod/web"));
        pod.put(
            "status",
            yaml(&format!("{{phase: Running, initContainerStatuses: [{init}], containerStatuses: [{main}]}}")),
        );
        let shown = row(pod);
        assert!(shown.starts_with(wanted), "{shown}");
    }
}

#[test]
fn excerpts_hold_all_that_tables_and_selectors_read() {
    for mut object in samples() {
        object.fill("status.succeeded", 2);
        object.fill("reportingComponent", "reporter");
        row(object.clone());
        let kind = kind_of(&object);
        let excerpt = kind.selector_excerpt().parse(object.to_string().as_bytes()).unwrap();
        for field in &kind.selectable_fields {
            assert_eq!(kind.field_value(&excerpt, field), kind.field_value(&object, field), "{field}");
        }
    }
}
