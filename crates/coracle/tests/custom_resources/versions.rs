//! One resource in several versions.

use coracle_testkit::{Cluster, Webhook};
use serde_json::{Value, json};

use crate::{assert_has, redefine, widget, with_widgets};

const BETA: &str = "widgets.v1beta1.example.com";

#[test]
fn without_a_webhook_versions_differ_in_what_they_keep() {
    let cluster = with_widgets();
    cluster.apply(&widget("a", json!({"color": "red"})));
    assert_eq!(cluster.get(&format!("{BETA} a"))["spec"], json!({"replicas": 1}));
    let warning = cluster.run(&format!("kubectl get {BETA}")).stderr;
    assert_has(&warning, "example.com/v1beta1 Widget is deprecated; use example.com/v1 Widget");
    redefine(&cluster, "/spec/versions/1/served", json!(false));
    assert_has(&cluster.run("kubectl get --raw /apis/example.com/v1beta1/widgets").failed(), "NotFound");
}

/// The beta spells `color` as `colour`. Each other path is one way to answer wrongly.
fn convert(path: &str, mut review: Value) -> Value {
    let mut request = review["request"].take();
    let wanted = request["desiredAPIVersion"].clone();
    let (from, to) = if wanted == "example.com/v1" { ("colour", "color") } else { ("color", "colour") };
    for object in request["objects"].as_array_mut().expect("objects") {
        object["apiVersion"] = wanted.clone();
        object["spec"][to] = object["spec"][from].take();
        object["metadata"]["generation"] = json!(99);
        if path == "/rename" {
            object["metadata"]["name"] = json!("other");
        }
    }
    let result = json!({"status": if path == "/fail" { "Failure" } else { "Success" }, "message": "out of paint"});
    review["response"] = json!({"uid": request["uid"], "result": result, "convertedObjects": request["objects"]});
    if path == "/nonsense" { json!([]) } else { review }
}

fn convert_with(cluster: &Cluster, webhook: &Webhook, path: &str) {
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": webhook.client_config(path)});
    redefine(cluster, "/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}));
}

#[test]
fn a_webhook_converts_in_both_directions() {
    let cluster = with_widgets();
    let webhook = Webhook::start(convert);
    convert_with(&cluster, &webhook, "/");
    cluster.apply(&widget("a", json!({"color": "red"})));
    cluster.apply(&widget("b", json!({"colour": "blue"})).replace("/v1", "/v1beta1"));
    assert_eq!(cluster.kubectl("get widgets -o jsonpath={.items[*].spec.color}"), "red blue");
    let template = "'{.items[*].spec.colour} {.items[*].metadata.generation}'";
    assert_eq!(cluster.kubectl(&format!("get {BETA} -o jsonpath={template}")), "red blue 1 1");

    for (path, fault) in
        [("/fail", "out of paint"), ("/rename", "changed metadata.name"), ("/nonsense", "response.uid")]
    {
        convert_with(&cluster, &webhook, path);
        let refusal = cluster.run(&format!("kubectl get {BETA} a")).failed();
        assert_has(&refusal, "conversion webhook for example.com/v1, Kind=Widget failed");
        assert_has(&refusal, fault);
        assert_eq!(cluster.get("widget b")["spec"]["color"], "blue");
    }
}
