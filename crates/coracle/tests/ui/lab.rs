//! Without root, each exercise starts broken for its own cause, is mended by its solution, and refuses a cheat.

use coracle_testkit::Host;

use crate::Serving;
use crate::browser::Browser;

const PAGE: &str = "kind=deployment&namespace=default&name=web";

/// Returns the lab, and the command that points kubectl at it.
fn start(host: &Host, name: &str) -> (Serving, String) {
    let mut lab = Serving::start(host, &format!("lab {name} --no-open"));
    let export = format!("export KUBECONFIG={}", lab.wait_for("export KUBECONFIG="));
    lab.wait_for("Not serving.");
    (lab, export)
}

/// A cheat is its command, and words of the rule that it breaks.
fn exercise(name: &str, cause: &str, [cheat, rule]: [&str; 2]) {
    let host = Host::sealed().for_user();
    let (mut lab, export) = start(&host, name);
    lab.frame_with(&host, &format!("{PAGE}&reveal=1"), &format!("Cause<code>{cause}</code>"));
    let hidden = lab.frame_with(&host, PAGE, "<article");
    assert!(!hidden.contains("finding") && !hidden.contains("stopped at"), "{hidden}");

    assert!(!lab.printed().contains("Mended."), "{}", lab.printed());
    host.sh(&format!("{export}; {}", host.sh(&format!("coracle lab {name} --solution"))));
    lab.wait_for("Mended.");
    host.sh(&format!("{export}; {cheat}"));
    let refusal = lab.wait_for("Not accepted.");
    assert!(refusal.contains(rule), "{}", lab.printed());
    drop(lab);
    assert_eq!(host.run(&format!("{export}; test -e $KUBECONFIG")).code, 1);
}

macro_rules! exercises {
    ($($test:ident: $cause:literal, $cheat:expr;)*) => {
        $(#[test]
        fn $test() {
            exercise(&stringify!($test).replace('_', "-"), $cause, $cheat);
        })*

        #[test]
        fn all_that_are_listed_are_tested() {
            let listed = Host::sealed().sh("coracle lab | awk 'NR > 1 && !NF {done = 1} NR > 1 && !done {print $1}'");
            assert_eq!(Vec::from_iter(listed.replace('-', "_").lines()), [$(stringify!($test)),*]);
        }
    };
}

/// Takes a field out of the Deployment's template.
macro_rules! without {
    ($field:literal) => {
        concat!(
            r#"kubectl patch deploy/web --type=json -p '[{"op": "remove", "path": "/spec/template/"#,
            $field,
            r#""}]'"#
        )
    };
}

exercises! {
    forbidden: "forbidden", ["kubectl create role peek --verb watch --resource secrets --resource-name db; kubectl create rolebinding peek --role peek --user ci", "read Secrets"];
    quota: "quota-exceeded", [r#"kubectl patch quota team -p '{"spec": {"hard": {"requests.cpu": 9}}}'"#, "another team"];
    no_room: "insufficient-resources", ["kubectl scale deploy/web --replicas 2", "its 3 replicas"];
    taint: "untolerated-taint", ["kubectl taint node sim-1 dedicated-", "stay closed"];
    missing_key: "key-missing", [without!("spec/containers/0/env"), "from the Secret"];
    wrong_tag: "image-not-found", [without!("metadata/annotations"), "what the registry holds"];
    eviction: "evicted", [without!("spec/volumes/0/emptyDir/sizeLimit"), "keep a bound"];
    oom: "out-of-memory", [without!("spec/containers/0/resources"), "keep a memory limit"];
    slow_start: "probe-kills-slow-start", [without!("spec/containers/0/livenessProbe"), "keep a liveness probe"];
    probe_path: "probe-wrong-path", [without!("spec/containers/0/readinessProbe"), "keep a readiness probe"];
    selector: "selector-matches-nothing", ["kubectl delete deploy/web", "Deployment web is gone"];
    ingress: "backend-missing", ["kubectl delete ingress/web", "Ingress web is gone"];
}

#[test]
fn pods_that_were_placed_during_a_cheat_do_not_count_once_it_is_undone() {
    let host = Host::sealed();
    let (mut lab, export) = start(&host, "taint");
    host.sh(&format!("{export}; kubectl taint node sim-1 dedicated-; kubectl rollout status deploy/web"));
    lab.wait_for("stay closed to other pods");
    host.sh(&format!("{export}; kubectl taint node sim-1 dedicated=web:NoSchedule"));
    lab.wait_for("kubectl rollout restart");
    assert!(!lab.printed().contains("Mended."), "{}", lab.printed());
}

#[test]
fn pods_may_not_go_round_the_scheduler_to_a_tainted_node() {
    let host = Host::sealed();
    let (mut lab, export) = start(&host, "taint");
    let pinned = r#"{"spec": {"template": {"spec": {"nodeName": "sim-1"}}}}"#;
    host.sh(&format!("{export}; kubectl patch deploy/web -p '{pinned}'"));
    lab.wait_for("scheduler must place the pods");
    assert!(!lab.printed().contains("Mended."), "{}", lab.printed());
}

#[test]
fn a_service_may_be_made_anew_but_another_cannot_stand_in_for_it() {
    let host = Host::sealed();
    let (mut lab, export) = start(&host, "selector");
    let expose = "kubectl expose deploy/web --port 80 --target-port 8080";
    host.sh(&format!(r#"{export}; kubectl patch service/web -p '{{"spec": {{"selector": null}}}}'"#));
    host.sh(&format!("{export}; {expose} --name other"));
    lab.wait_for("must keep a selector");
    host.sh(&format!("{export}; kubectl delete service/web"));
    lab.wait_for("Service web is gone");
    assert!(!lab.printed().contains("Mended."), "{}", lab.printed());
    host.sh(&format!("{export}; {expose}"));
    lab.wait_for("Mended.");
}

#[test]
fn the_page_hides_the_diagnosis_until_asked_and_notices_the_mend() {
    let host = Host::sealed();
    let ((lab, export), browser) = (start(&host, "no-room"), Browser::start(&host));
    browser.open(&lab.link);
    browser.wait_for("#lesson", "without scaling down");
    browser.wait_for(".chain", "Pending");
    assert_eq!(browser.count(".finding, .path, .room, .waterfall"), 0);
    browser.press("w");
    browser.wait_for(".why", "The diagnosis is hidden");

    browser.click("#reveal");
    browser.wait_for(".why", "the most that is free is 800m");
    browser.press("n");
    browser.wait_for(".machines [data-key=sim-1]", "400m short");
    browser.wait_for(".machines [data-key=sim-2]", "does not fit");
    browser.wait_for(".machines [data-key=sim-2]", "512Mi of 4Gi requested, 300Mi used");
    // CPU is drawn out to 2400m, memory to 4Gi and pods to 20.
    let widths = "[...document.querySelectorAll('[data-key=sim-1] .asked')].map((bar) => bar.getAttribute('width'))";
    assert_eq!(browser.evaluate(widths), serde_json::json!(["33.33%", "16.67%", "12.50%", "5.00%"]));
    browser.click("#lesson h2 a");
    browser.wait_for(".room", "400m short");

    host.sh(&format!("{export}; {}", browser.text(".finding .command pre")));
    browser.wait_for("#standing", "Mended");
    browser.wait_for(".verdict", "serving");
    assert_eq!(browser.errors(), [""; 0]);
}
