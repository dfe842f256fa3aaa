//! StatefulSet.

use super::{CONTAINERS, IMAGES, READY};
use crate::pod;
use crate::prelude::*;
use crate::storage::claim;

const MUTABLE: &[&str] = &[
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];
const RETENTION: [&str; 2] =
    ["persistentVolumeClaimRetentionPolicy.whenDeleted", "persistentVolumeClaimRetentionPolicy.whenScaled"];

pub(crate) static STATEFUL_SETS: Row = Row {
    short_names: &["sts"],
    name: Label,
    defaults,
    prepare: |set, _| {
        pod::prepare_template(set.place("spec.template"));
        set.remove("spec.updateStrategy.rollingUpdate.maxUnavailable");
    },
    validate: |set, _| validate(set.at("spec")),
    validate_change,
    validate_status: super::replica_counts,
    cells: &[NAME, READY, AGE, CONTAINERS, IMAGES],
    ..super::workload(resource::STATEFUL_SETS, r#"{"availableReplicas":0,"replicas":0}"#)
};

fn defaults(set: &mut Value) {
    let spec = set.place("spec");
    spec.fill("replicas", 1);
    spec.fill("revisionHistoryLimit", 10);
    spec.fill("podManagementPolicy", "OrderedReady");
    RETENTION.iter().for_each(|path| spec.fill(path, "Retain"));
    let strategy = spec.place("updateStrategy");
    if strategy["type"].is_null() || (strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_set()) {
        strategy.put("type", "RollingUpdate");
        strategy.fill("rollingUpdate.partition", 0);
    }
    pod::template_defaults(spec.place("template"));
    for template in spec.items_mut("volumeClaimTemplates") {
        claim::defaults(template);
        template.put("apiVersion", "v1");
        template.put("kind", "PersistentVolumeClaim");
    }
}

fn validate(spec: Field) {
    let policy = spec.at("podManagementPolicy");
    policy.must(matches!(policy.text(), "OrderedReady" | "Parallel"), "must be 'OrderedReady' or 'Parallel'");
    let (strategy, rolling) = (spec.at("updateStrategy"), spec.at("updateStrategy.rollingUpdate"));
    match strategy.at("type").text() {
        "OnDelete" => _ = rolling.must(false, "only allowed for updateStrategy 'RollingUpdate'"),
        "RollingUpdate" => rolling.counts(&["partition"]),
        _ => strategy.invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
    RETENTION.iter().for_each(|path| _ = spec.at(path).one_of(&["Retain", "Delete"]));
    spec.at("volumeClaimTemplates").each(|template| claim::validate_spec(template.at("spec")));
    spec.counts(&["replicas", "minReadySeconds", "ordinals.start"]);
    spec.at("serviceName").optional().is(Label);
    super::selector_and_template(spec.holding(&with_claim_volumes(spec.value)), "statefulset");
    let history = spec.at("revisionHistoryLimit");
    if history.int() < 0 {
        history.warn("a negative value retains all historical revisions; a value >= 0 is recommended");
    }
}

/// The spec with the volumes that its pods will have, and without the host names that they will not.
fn with_claim_volumes(spec: &Value) -> Value {
    let mut whole = spec.clone();
    let names = spec["volumeClaimTemplates"].items().iter().map(|template| template.at("metadata.name").text());
    let claimed: Seen<_> = names.clone().collect();
    let own = spec.at("template.spec.volumes").items().iter().filter(|volume| !claimed.contains(volume["name"].text()));
    let mut added = Seen::default();
    let claims = names
        .filter(|name| added.insert(*name))
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    whole.put("template.spec.volumes", claims.chain(own.cloned()).collect::<Value>());
    whole.remove("template.spec.hostname");
    whole.remove("template.spec.subdomain");
    whole
}

fn validate_change(set: Field, old: &Value) {
    let (spec, old) = (set.at("spec"), &old["spec"]);
    let mut fields = spec.value.entries().chain(old.entries()).map(|(field, _)| field);
    if fields.any(|field| !MUTABLE.contains(&field) && spec.value[field] != old[field]) {
        spec.forbidden("updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden");
    }
}
