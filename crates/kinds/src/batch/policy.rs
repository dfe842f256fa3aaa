//! Validation of a Job's failure and success policies.

use crate::prelude::*;

const MOST_RULES: usize = 20;

pub(super) fn failure(policy: Field, spec: &Value) {
    policy.at("rules").max_items(MOST_RULES).each(|rule| {
        let action = rule
            .at("action")
            .required_with(r#"valid values: ["Count" "FailIndex" "FailJob" "Ignore"]"#)
            .one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
        action.must(
            action.text() != "FailIndex" || spec["backoffLimitPerIndex"].is_set(),
            "requires the backoffLimitPerIndex to be set",
        );
        rule.at("onExitCodes").then(|codes| exit_codes(codes, spec.at("template.spec")));
        rule.at("onPodConditions").max_items(MOST_RULES).each(|pattern| {
            pattern.at("type").is(Qualified);
            pattern.at("status").one_of(&["False", "True", "Unknown"]);
        });
        let (by_code, by_condition) = (rule.has("onExitCodes"), !rule.at("onPodConditions").is_blank());
        rule.must(!(by_code && by_condition), "specifying both OnExitCodes and OnPodConditions is not supported")
            .must(by_code || by_condition, "specifying one of OnExitCodes and OnPodConditions is required");
    });
}

fn exit_codes(codes: Field, pod: &Value) {
    let operator = codes.at("operator").required_with(r#"valid values: ["In" "NotIn"]"#).one_of(&["In", "NotIn"]);
    let name = codes.at("containerName");
    let exists = ["containers", "initContainers"].iter().any(|list| pod[list].find("name", name.text()).is_set());
    name.must(exists, "must be one of the container or initContainer names in the pod template");
    let (values, mut seen) = (codes.at("values").max_items(255), Seen::default());
    if values.is_blank() {
        values.invalid("at least one value is required");
    }
    values.each(|code| {
        code.must(code.int() != 0 || operator.text() != "In", "must not be 0 for the In operator");
        if !seen.insert(code.int()) {
            code.duplicate(code.int());
        }
    });
    values.must(values.value.items().iter().map(Read::int).is_sorted(), "must be ordered");
}

pub(super) fn success(policy: Field, completions: i64) {
    let rules = policy.at("rules");
    rules.required_with("at least one rules must be specified when the successPolicy is specified");
    rules.max_items(MOST_RULES).each(|rule| success_rule(rule, completions));
}

fn success_rule(rule: Field, completions: i64) {
    if rule.is_blank() {
        rule.missing("at least one of succeededCount or succeededIndexes must be specified");
    }
    let indexes = rule.at("succeededIndexes").max_bytes(64 << 10);
    let listed = count_indexes(indexes.text(), completions).unwrap_or_else(|fault| {
        indexes.invalid(format_args!("error parsing succeededIndexes: {fault}"));
        0
    });
    let count = rule.at("succeededCount").non_negative();
    let at_most = |most: i64, counted: &str| {
        count.must(count.int() <= most, format_args!("must be less than or equal to {most} (the number of {counted})"));
    };
    at_most(completions, "specified completions");
    if indexes.is_set() {
        at_most(listed, "indexes in the specified succeededIndexes field");
    }
}

/// Reads a list such as `1,3-5`.
fn count_indexes(text: &str, completions: i64) -> Result<i64, String> {
    let (mut count, mut previous) = (0, -1);
    for range in text.split(',').filter(|_| !text.is_empty()) {
        let mut first = None;
        for part in range.splitn(2, '-') {
            let index: i64 =
                part.parse().map_err(|_| format!("cannot convert string to integer for index: {part:?}"))?;
            if index >= completions {
                return Err(format!("too large index: {part:?}"));
            } else if index <= previous {
                return Err(format!("non-increasing order, previous: {previous}, current: {index}"));
            }
            previous = index;
            first.get_or_insert(index);
        }
        count += previous - first.unwrap_or(previous) + 1;
    }
    Ok(count)
}
