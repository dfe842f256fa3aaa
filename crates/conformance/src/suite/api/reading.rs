//! Watches, and lists in pages.

use serde_json::json;

use crate::kit::{Read, Test, name_of, within_minutes};

cases![watch_by_label, watch_from_a_version, watches_agree, pages, pages_past_the_history: Slow, events_by_source];

fn watch_by_label(t: &Test) {
    let [mut a, mut b, mut either] =
        ["side=a", "side=b", "side"].map(|by| t.watch(&format!("configmaps?labelSelector={by}")));
    t.create("configmaps", "one", "{metadata: {labels: {side: a}}}");
    t.patch("configmaps/one", "{data: {step: '1'}}");
    t.patch("configmaps/one", "{metadata: {labels: {side: b}}}");
    t.patch("configmaps/one", "{data: {step: '2'}}");
    t.patch("configmaps/one", "{metadata: {labels: {side: a}}}");
    t.delete("configmaps/one");
    let expected = [
        (&mut a, "ADDED: MODIFIED:1 DELETED:1 ADDED:2 DELETED:2"),
        (&mut b, "ADDED:1 MODIFIED:2 DELETED:2"),
        (&mut either, "ADDED: MODIFIED:1 MODIFIED:1 MODIFIED:2 MODIFIED:2 DELETED:2"),
    ];
    for (watch, events) in expected {
        for (kind, step) in events.split(' ').filter_map(|event| event.split_once(':')) {
            watch.next_is(kind, &format!("{{metadata: {{name: one}}, data: {{step: '{step}'}}}}"));
        }
    }
}

fn watch_from_a_version(t: &Test) {
    let one = "configmaps?fieldSelector=metadata.name=one";
    let made = t.create("configmaps", "one", "{}");
    for step in 1..=3 {
        t.patch("configmaps/one", &format!("{{data: {{step: '{step}'}}}}"));
    }
    let last_seen = t.watch_after(one, &made).next_is("MODIFIED", "{data: {step: '1'}}");
    t.delete("configmaps/one");
    let mut resumed = t.watch_after(one, &last_seen);
    resumed.next_is("MODIFIED", "{data: {step: '2'}}");
    resumed.next_is("MODIFIED", "{data: {step: '3'}}");
    resumed.next_is("DELETED", "{}");
}

/// A new watch starts at each event, and all must get the same next one.
fn watches_agree(t: &Test) {
    let mut watches = vec![t.watch("secrets")];
    for step in 0..30 {
        let name = format!("s{}", step / 3);
        match step % 3 {
            0 => t.create("secrets", &name, "{}"),
            1 => t.patch(&format!("secrets/{name}"), "{stringData: {a: b}}"),
            _ => t.delete(&format!("secrets/{name}")),
        };
        let events: Vec<_> = watches.iter_mut().map(|watch| watch.event()).collect();
        assert!(events.iter().all(|event| *event == events[0]), "{events:?}");
        watches.push(t.watch_after("secrets", &events[0]["object"]));
    }
}

fn make_many(t: &Test) -> Vec<String> {
    (0..40).map(|number| name_of(&t.create("secrets", &format!("s{number:02}"), "{}")).to_owned()).collect()
}

fn pages(t: &Test) {
    let names = make_many(t);
    let mut page = t.get("secrets?limit=7");
    let (version, mut seen) = (page.at("metadata.resourceVersion").clone(), Vec::new());
    t.delete("secrets/s39");
    loop {
        assert!(page["items"].items().len() <= 7);
        assert_eq!(page.at("metadata.resourceVersion"), &version);
        seen.extend(page["items"].items().iter().map(|item| name_of(item).to_owned()));
        assert_eq!(page.at("metadata.remainingItemCount").int(), 40 - seen.len() as i64);
        match page.at("metadata.continue").text() {
            "" => break,
            token => page = t.get(&format!("secrets?limit=7&continue={token}")),
        }
    }
    assert_eq!(seen, names);
}

fn pages_past_the_history(t: &Test) {
    let names = make_many(t);
    let (first, mut steps) = (t.get("secrets?limit=10"), 0..);
    let expired = within_minutes(15, "the first page's version to expire", || {
        t.patch("secrets/s39", &json!({"metadata": {"labels": {"step": steps.next().unwrap_or(0).to_string()}}}));
        let reply = t.try_get(&format!("secrets?limit=10&continue={}", first.at("metadata.continue").text()));
        reply.is_refusal(410, "").map(|()| reply.json())
    });
    t.check(&expired, "{code: 410, reason: Expired, metadata: {continue: '*'}}");
    let rest = t.get(&format!("secrets?limit=20&continue={}", expired.at("metadata.continue").text()));
    assert_ne!(rest.at("metadata.resourceVersion"), first.at("metadata.resourceVersion"));
    assert_eq!(rest["items"].items().iter().map(name_of).collect::<Vec<_>>(), names[10..30]);
    t.check(&rest, "{metadata: {remainingItemCount: 10}}");
}

fn events_by_source(t: &Test) {
    let event = "{regarding: {namespace: <ns>}, eventTime: '2025-01-01T00:00:00.000000Z', type: Normal, reason: Tested,
        action: Test, note: hello, reportingController: tester, reportingInstance: one}";
    t.create("events.events.k8s.io", "one", event);
    t.count("events?fieldSelector=source=tester", 1, "{message: hello}");
    t.count("events.events.k8s.io?fieldSelector=reportingController=tester", 1, "{note: hello}");
    t.count("events.events.k8s.io?fieldSelector=reportingController=other", 0, "{}");
}
