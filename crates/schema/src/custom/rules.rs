//! `x-kubernetes-validations`: the CEL rules of a schema.

use std::sync::OnceLock;

use coracle_model::{FieldError, FieldErrorKind};
use serde_json::Value;

use super::validate::{MAX_FAULTS, field, for_each_part, type_name};
use crate::Schema;
use crate::cel::{Error, Program, Scope};
use crate::path::Path;

const MAX_MESSAGE_BYTES: usize = 5 << 10;

pub(super) const REASONS: [(&str, FieldErrorKind); 4] = [
    ("FieldValueDuplicate", FieldErrorKind::Duplicate),
    ("FieldValueForbidden", FieldErrorKind::Forbidden),
    ("FieldValueInvalid", FieldErrorKind::Invalid),
    ("FieldValueRequired", FieldErrorKind::Required),
];

pub(super) struct Rule {
    pub test: Expression,
    pub message_expression: Option<Expression>,
    message: Option<String>,
    kind: FieldErrorKind,
    field_path: String,
    /// It runs on creation too, with `oldSelf` as an optional.
    pub is_old_optional: bool,
}

pub(super) struct Expression {
    pub source: String,
    program: OnceLock<Result<Program, String>>,
}

impl Rule {
    pub fn new(rule: &Value) -> Self {
        let text = |key| rule[key].as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let expression = |source| Expression { source, program: OnceLock::new() };
        Self {
            test: expression(text("rule").unwrap_or_default()),
            message_expression: text("messageExpression").map(expression),
            message: text("message"),
            kind: REASONS.iter().find(|(name, _)| rule["reason"] == *name).map_or(FieldErrorKind::Invalid, |r| r.1),
            field_path: text("fieldPath").unwrap_or_default(),
            is_old_optional: rule["optionalOldSelf"] == true,
        }
    }

    /// One of its own expressions, for the schema that it is part of.
    pub fn compiled<'a>(&self, expression: &'a Expression, schema: &Schema) -> &'a Result<Program, String> {
        expression.program.get_or_init(|| Program::compile_rule(&expression.source, schema, self.is_old_optional))
    }
}

pub(super) fn enforce(schema: &Schema, new: &Value, old: Option<&Value>, path: &Path, faults: &mut Vec<FieldError>) {
    Run { scope: Scope::new(), faults, is_stopped: false }.visit(new, old, false, schema, path);
}

struct Run<'a, 'f> {
    scope: Scope<'a>,
    faults: &'f mut Vec<FieldError>,
    is_stopped: bool,
}

impl<'a> Run<'a, '_> {
    fn visit(&mut self, value: &'a Value, old: Option<&'a Value>, is_unchanged: bool, schema: &'a Schema, path: &Path) {
        let Some(custom) = schema.definition().filter(|custom| custom.has_rules && !value.is_null()) else { return };
        let old = old.filter(|old| !old.is_null());
        let is_unchanged = is_unchanged || old == Some(value);
        for rule in &custom.rules {
            if self.is_stopped || self.faults.len() >= MAX_FAULTS {
                return;
            }
            let fault = match rule.compiled(&rule.test, schema) {
                Err(cause) => Some(broken(value, path, format!("rule compile error: {cause}"))),
                // A rule on transitions needs an old value. Any other is not held against what did not change.
                Ok(program) if program.reads_old_self && old.is_none() && !rule.is_old_optional => None,
                Ok(program) if !program.reads_old_self && is_unchanged => None,
                Ok(program) => {
                    self.scope.bind_self(value, old, schema, rule.is_old_optional);
                    self.run(rule, program, value, schema, path)
                }
            };
            self.faults.extend(fault);
        }
        for_each_part(value, old, schema, path, &mut |part, old, part_schema, path| {
            let path = match *path {
                Path::Key(parent, key) if schema.field(key).is_none() => Path::Entry(parent, key),
                path => path,
            };
            self.visit(part, old, is_unchanged, part_schema, &path);
        });
    }

    fn run(
        &mut self,
        rule: &'a Rule,
        program: &'a Program,
        value: &Value,
        schema: &Schema,
        path: &Path,
    ) -> Option<FieldError> {
        let name = rule.message.as_ref().unwrap_or(&rule.test.source);
        let outcome = self.scope.holds(program);
        self.is_stopped = matches!(outcome, Err(Error::TooCostly | Error::OutOfBudget));
        let detail = match outcome {
            Ok(true) => return None,
            Ok(false) => return Some(self.refusal(rule, value, schema, path)),
            Err(Error::Failed(cause)) => format!("{cause} evaluating rule: {name}"),
            Err(cause @ Error::TooCostly) => format!(
                "'{cause}': no further validation rules will be run due to call cost exceeds limit for rule: {name}"
            ),
            Err(cause @ Error::OutOfBudget) => cause.to_string(),
        };
        Some(broken(value, path, detail))
    }

    fn refusal(&mut self, rule: &'a Rule, value: &Value, schema: &Schema, path: &Path) -> FieldError {
        let program = rule.message_expression.as_ref().and_then(|source| rule.compiled(source, schema).as_ref().ok());
        let computed = program.and_then(|program| Some(self.scope.evaluate(program).ok()?.as_str()?.trim().to_owned()));
        let computed = computed.filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n'));
        let detail =
            computed.or_else(|| rule.message.clone()).unwrap_or_else(|| format!("failed rule: {}", rule.test.source));
        let place = match rule.field_path.as_str() {
            "" => field(path),
            inner => {
                format!("{path}{}", inner.replace("['", "[").replace("']", "]")).trim_start_matches('.').to_owned()
            }
        };
        let is_shown = matches!(rule.kind, FieldErrorKind::Invalid | FieldErrorKind::Duplicate);
        FieldError::new(rule.kind, place, is_shown.then(|| type_name(value).into()), detail)
    }
}

fn broken(value: &Value, path: &Path, detail: String) -> FieldError {
    FieldError::invalid(field(path), type_name(value), detail)
}
