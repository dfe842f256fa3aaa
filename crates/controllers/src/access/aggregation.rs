//! Gives a ClusterRole with an aggregation rule the rules of the roles that it selects.

use std::sync::Arc;

use coracle_client::{Context, Queue, view};
use coracle_model::resource::CLUSTER_ROLES;
use coracle_model::{Meta, Selector};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::lookup::Filtered;
use crate::plan::{Plan, Write, plan_each};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterRole {
    metadata: Meta,
    aggregation_rule: Option<AggregationRule>,
    /// Left as text, since few roles are ever gathered.
    rules: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AggregationRule {
    cluster_role_selectors: Vec<Selector>,
}

view!(ClusterRole);

impl ClusterRole {
    fn selectors(&self) -> &[Selector] {
        self.aggregation_rule.as_ref().map_or(&[], |rule| &rule.cluster_role_selectors)
    }

    fn rules(&self) -> Vec<Value> {
        self.rules.as_ref().and_then(|rules| serde_json::from_str(rules.get()).ok()).unwrap_or_default()
    }
}

pub async fn run(context: Context) {
    let (roles, queue) = (context.cache::<ClusterRole>(CLUSTER_ROLES), Queue::default());
    let gatherers = Filtered::new(&roles, |role| role.aggregation_rule.is_some());
    queue.follow(&roles, move |role| {
        let selects =
            |gatherer: &Arc<ClusterRole>| gatherer.selectors().iter().any(|each| each.matches(&role.metadata.labels));
        gatherers.all().into_iter().filter(selects).map(|gatherer| gatherer.metadata.key()).collect::<Vec<_>>()
    });
    let all = roles.clone();
    let plan = move |role: &Arc<ClusterRole>, _| {
        Plan::of(role.aggregation_rule.as_ref().and_then(|_| gather(role, &all.all())))
    };
    plan_each(&context, &roles, &queue, plan).await;
}

fn gather(role: &ClusterRole, all: &[Arc<ClusterRole>]) -> Option<Write> {
    let others = all.iter().filter(|other| other.metadata.name != role.metadata.name);
    let selected = role
        .selectors()
        .iter()
        .flat_map(|selector| others.clone().filter(|other| selector.matches(&other.metadata.labels)));
    let rules: Vec<_> = selected.flat_map(|other| other.rules()).unique_by(Value::to_string).collect();
    // Roles that select each other would reorder each other's rules for ever.
    let in_any_order = |rules: &[Value]| rules.iter().map(Value::to_string).sorted().collect::<Vec<_>>();
    let differs = in_any_order(&rules) != in_any_order(&role.rules());
    differs.then(|| Write::patch(CLUSTER_ROLES, &role.metadata, json!({"rules": rules})))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn gathers_each_selected_rule_once() {
        let [get, list, delete] = ["get", "list", "delete"].map(|verb| json!({"verbs": [verb]}));
        let gatherer = |rules: Value| -> Arc<ClusterRole> {
            let selectors = json!([{"matchLabels": {"to": "view"}}]);
            object("view")
                .labelled("to", "view")
                .with("aggregationRule.clusterRoleSelectors", selectors)
                .with("rules", rules)
                .view()
        };
        let all = [
            object("a").labelled("to", "view").with("rules", json!([get])).view(),
            object("b").labelled("to", "view").with("rules", json!([list, get])).view(),
            object("c").with("rules", json!([delete])).view(),
            gatherer(json!([delete])),
        ];
        assert_eq!(Plan::of(gather(&all[3], &all)).body(0)["rules"], json!([get, list]));
        assert!(gather(&gatherer(json!([list, get])), &all).is_none());
    }
}
