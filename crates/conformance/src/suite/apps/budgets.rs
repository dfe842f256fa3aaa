//! PodDisruptionBudgets and eviction.

use crate::kit::{Test, name_of};

cases![eviction_waits_for_the_budget, disrupted_pods];

const BUDGET: &str = "poddisruptionbudgets/web";

fn start(t: &Test, least: u8, allowed: u8) -> String {
    t.create(
        "poddisruptionbudgets",
        "web",
        &format!("{{spec: {{minAvailable: {least}, selector: {{matchLabels: {{app: web}}}}}}}}"),
    );
    t.wait(BUDGET, "{status: {observedGeneration: 1}}");
    t.workload("replicasets", "web", "{replicas: 3}");
    t.wait(
        BUDGET,
        &format!(
            "{{status: {{currentHealthy: 3, expectedPods: 3, desiredHealthy: {least}, disruptionsAllowed: {allowed}}}}}"
        ),
    );
    name_of(&t.ready("web", 3)[0]).to_owned()
}

fn eviction_waits_for_the_budget(t: &Test) {
    let pod = start(t, 3, 0);
    let refusal = t.evict(&pod);
    refusal.refused(429, "disruption budget");
    t.check(&refusal.json(), "{details: {causes: [{reason: DisruptionBudget}]}}");
    t.update(BUDGET, "{spec: {minAvailable: 2}}");
    t.wait(BUDGET, "{status: {observedGeneration: 2, disruptionsAllowed: 1}}");
    t.evict(&pod).ok();
    t.gone(&format!("pods/{pod}"));

    t.patch(BUDGET, "{spec: {minAvailable: null, maxUnavailable: 0}}");
    let pod = name_of(&t.ready("web", 3)[0]).to_owned();
    t.wait(BUDGET, "{status: {observedGeneration: 3, currentHealthy: 3}}");
    t.evict(&pod).refused(429, "disruption budget");
    t.remove(BUDGET);
    t.comes_to(&|| t.evict(&pod), "{}");
}

fn disrupted_pods(t: &Test) {
    t.set("pod", start(t, 1, 2));
    t.set("now", jiff::Timestamp::now().strftime("%FT%TZ"));
    t.update("poddisruptionbudgets/web/status", "{status: {disruptedPods: {<pod>: '<now>'}}}");
    t.wait(BUDGET, "{status: {currentHealthy: 2, disruptedPods: {<pod>: '*'}}}");
    t.patch("poddisruptionbudgets/web/status", "{status: {disruptedPods: null}}");
    t.wait(BUDGET, "{status: {currentHealthy: 3, disruptedPods: null}}");
}
