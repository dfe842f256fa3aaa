//! A Job's rules for what a failed pod means, and for when enough has succeeded.

use coracle_model::Str;
use coracle_model::pod::Pod;
use serde::Deserialize;

use super::indexes::Indexes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Action {
    FailJob,
    FailIndex,
    Ignore,
    #[default]
    Count,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: Action,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<ConditionPattern>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<Str>,
    operator: Str,
    values: Vec<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConditionPattern {
    #[serde(rename = "type")]
    kind: Str,
    status: Str,
}

impl FailurePolicy {
    /// The action of the first rule that the pod matches, and why it does.
    pub fn judge(&self, pod: &Pod) -> (Action, String) {
        let matched = self.rules.iter().enumerate().find_map(|(position, rule)| {
            Some((rule.action, format!("{} matching {:?} rule at index {position}", rule.evidence(pod)?, rule.action)))
        });
        matched.unwrap_or_default()
    }
}

impl FailureRule {
    fn evidence(&self, pod: &Pod) -> Option<String> {
        let key = pod.metadata.key();
        if let Some(ExitCodes { container_name, operator, values }) = &self.on_exit_codes {
            let named = pod
                .container_statuses
                .iter()
                .filter(|each| container_name.as_ref().is_none_or(|name| *name == each.name));
            let mut exits = named.filter_map(|each| Some((&each.name, each.terminated.as_ref()?.exit_code)));
            let (name, code) = exits.find(|(_, code)| *code != 0 && values.contains(code) == (operator == "In"))?;
            return Some(format!("Container {name} for pod {key} failed with exit code {code}"));
        }
        let holds = |pattern: &&ConditionPattern| {
            pod.condition(&pattern.kind).is_some_and(|held| held.status() == pattern.status)
        };
        Some(format!("Pod {key} has condition {}", self.on_pod_conditions.iter().flatten().find(holds)?.kind))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SuccessPolicy {
    rules: Vec<SuccessRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<i32>,
}

impl SuccessPolicy {
    /// The position of the first rule that is met.
    pub fn met_by(&self, completed: &Indexes, completions: i32) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let listed = rule.succeeded_indexes.as_ref().map(|listed| Indexes::parse(listed, completions));
            let have = listed.as_ref().map_or(completed.count(), |listed| completed.shared_with(listed));
            have > 0 && rule.succeeded_count.or(listed.map(|listed| listed.count())).is_some_and(|need| have >= need)
        })
    }
}
