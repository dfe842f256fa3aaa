//! Checks that a schema's CEL rules compile, and that they stay affordable on the largest object that it allows.

use coracle_model::FieldError;
use coracle_model::json::Read;
use serde_json::Value;

use super::{Place, Review};
use crate::Schema;
use crate::custom::rules::{REASONS, Rule};
use crate::custom::{JsonPath, MAX_REQUEST_BYTES};
use crate::extension::VALIDATIONS;
use crate::schema::Shape;

const RULE_LIMIT: u64 = 10_000_000;
const SCHEMA_LIMIT: u64 = 100_000_000;

fn over_budget(what: &str, cost: u64, limit: u64) -> String {
    let factor = cost as f64 / limit as f64;
    let factor = if factor > 100.0 { "more than 100".to_owned() } else { format!("{factor:.1}") };
    format!(
        "{what} exceeds budget by factor of {factor}x (try simplifying the rule, or adding maxItems, maxProperties, \
         and maxLength where arrays, maps, and strings are declared)"
    )
}

impl Review {
    pub(super) fn rules(&mut self, source: &Value, schema: &Schema, place: Place) {
        let compiled = schema.definition().into_iter().flat_map(|custom| &custom.rules);
        for (at, (given, rule)) in source[VALIDATIONS].items().iter().zip(compiled).enumerate() {
            let path = &format!("{}.x-kubernetes-validations[{at}]", place.path);
            self.one_of(given, path, "reason", &REASONS.map(|(name, _)| name));
            if given["message"].text().trim().contains('\n') {
                self.refuse(given, path, "message", "message must not contain line breaks");
            }
            if given["fieldPath"].as_str().is_some_and(|inner| !leads_to_field(inner, schema)) {
                self.refuse(given, path, "fieldPath", "fieldPath must be a valid path");
            }
            self.test(given, rule, schema, Place { path, ..place });
            match rule.message_expression.as_ref().map(|source| rule.compiled(source, schema)) {
                Some(Err(cause)) => {
                    self.refuse(given, path, "messageExpression", &format!("messageExpression {cause}"))
                }
                Some(Ok(program)) if !program.gives_string() => {
                    self.refuse(given, path, "messageExpression", "messageExpression must evaluate to a string");
                }
                _ => {}
            }
        }
    }

    fn test(&mut self, given: &Value, rule: &Rule, schema: &Schema, place: Place) {
        let path = place.path;
        let program = match rule.compiled(&rule.test, schema) {
            _ if rule.test.source.is_empty() => return self.require(path, "rule", "rule is not specified"),
            Err(cause) => return self.refuse(given, path, "rule", cause),
            Ok(program) => program,
        };
        if !program.gives_bool() {
            self.refuse(given, path, "rule", "cel expression must evaluate to a bool");
        }
        if program.reads_old_self && !place.is_correlated {
            self.refuse(given, path, "rule", "oldSelf cannot be used on the uncorrelatable portion of the schema");
        }
        if rule.is_old_optional && !program.reads_old_self {
            self.refuse(given, path, "optionalOldSelf", "may not be set if oldSelf is not used in rule");
        }
        let occurrences = place.occurrences.unwrap_or_else(|| MAX_REQUEST_BYTES / (schema.smallest_size() + 1));
        let cost = program.estimated_cost.saturating_mul(occurrences);
        if cost > RULE_LIMIT {
            self.forbid(path, "rule", &over_budget("estimated rule cost", cost, RULE_LIMIT));
        }
        self.total_cost = self.total_cost.saturating_add(cost);
    }

    pub(super) fn total_cost(&mut self, path: &str) {
        if self.total_cost > SCHEMA_LIMIT {
            let what = "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema";
            self.faults.push(FieldError::forbidden(path, over_budget(what, self.total_cost, SCHEMA_LIMIT)));
        }
    }
}

fn leads_to_field(path: &str, schema: &Schema) -> bool {
    let Ok(path) = JsonPath::parse(path) else { return false };
    let found = path.names().and_then(|names| {
        names.into_iter().try_fold(schema, |schema, name| match schema.shape() {
            Shape::Object(object) => object.child(name),
            _ => None,
        })
    });
    found.is_some()
}
