//! Checks a custom object against its schema. On an update, what did not change is not checked again.

use coracle_model::json::Read;
use coracle_model::names::{is_dns_label, is_label_value, is_qualified_name};
use coracle_model::{FieldError, FieldErrorKind};
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{Check, Custom, Limit, rules};
use crate::managed::item_identity;
use crate::path::Path;
use crate::schema::{Identity, Schema, Shape};

pub(super) const MAX_FAULTS: usize = 100;

/// The faults in a normalized object. `old` is the stored one, on an update.
pub fn validate(schema: &Schema, new: &Value, old: Option<&Value>) -> Vec<FieldError> {
    let mut faults = Vec::new();
    check(new, old, schema, &Path::Root, &mut faults);
    if !schema.definition().is_some_and(|custom| custom.has_rules) {
        return faults;
    }
    // Rules rely on types, and their estimated cost on sizes.
    use FieldErrorKind::{NotSupported, Required, TooLong, TooMany, TypeInvalid};
    if faults.iter().any(|fault| matches!(fault.kind, NotSupported | Required | TooLong | TooMany | TypeInvalid)) {
        let detail = "some validation rules were not checked because the object was invalid; \
            correct the existing errors to complete validation";
        faults.push(FieldError::invalid(field(&Path::Root), Value::Null, detail));
    } else {
        rules::enforce(schema, new, old, &Path::Root, &mut faults);
    }
    faults
}

pub(super) fn field(path: &Path) -> String {
    if matches!(path, Path::Root) { "<nil>".to_owned() } else { path.to_string() }
}

/// Visits each member or item, with the old one that it corresponds to.
pub(super) fn for_each_part<'a>(
    value: &'a Value,
    old: Option<&'a Value>,
    schema: &'a Schema,
    path: &Path,
    visit: &mut impl FnMut(&'a Value, Option<&'a Value>, &'a Schema, &Path),
) {
    match (value, schema.shape()) {
        (Value::Object(members), Shape::Object(_)) => {
            for (name, member) in members {
                if let Some(child) = schema.declared(name) {
                    visit(member, old.and_then(|old| old.get(name)), child, &path.key(name));
                }
            }
        }
        (Value::Array(items), Shape::List(list)) => {
            let keyed = old.and_then(Value::as_array).filter(|_| matches!(list.identity, Identity::Keys(_)));
            let keyed: Option<HashMap<_, _>> =
                keyed.map(|items| items.iter().map(|item| (item_identity(item, list), item)).collect());
            for (at, item) in items.iter().enumerate() {
                let old = keyed.as_ref().and_then(|keyed| keyed.get(&item_identity(item, list)).copied());
                visit(item, old, &list.items, &path.index(at));
            }
        }
        _ => {}
    }
}

pub(super) fn check(value: &Value, old: Option<&Value>, schema: &Schema, path: &Path, faults: &mut Vec<FieldError>) {
    let Some(custom) = schema.definition() else { return };
    if old == Some(value) || faults.len() >= MAX_FAULTS || value.is_null() && custom.nullable {
        return;
    }
    if let Some(wanted) = wanted_type(value, schema.shape(), custom) {
        return faults.push(wrong_type(path, wanted, type_name(value)));
    }
    for rule in &custom.checks {
        check_one(rule, value, custom, path, faults);
    }
    if let (Value::Array(items), Shape::List(list)) = (value, schema.shape())
        && list.identity != Identity::Atomic
    {
        let mut seen = HashSet::default();
        let identities = items.iter().map(|item| item_identity(item, list)).enumerate();
        for (at, identity) in identities.filter(|(_, identity)| !seen.insert(identity.clone())).take(MAX_FAULTS) {
            let shown: Value = serde_json::from_str(&identity).unwrap_or_default();
            faults.push(FieldError::duplicate(field(&path.index(at)), shown));
        }
    }
    for_each_part(value, old, schema, path, &mut |part, old, schema, path| check(part, old, schema, path, faults));
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The type that the value should have had, if it has another.
fn wanted_type(value: &Value, shape: &Shape, custom: &Custom) -> Option<&'static str> {
    let (wanted, fits) = match shape {
        Shape::Bool => ("boolean", value.is_boolean()),
        Shape::Int64 => ("integer", value.is_i64()),
        Shape::Number => ("number", value.is_number()),
        Shape::String => ("string", value.is_string()),
        Shape::IntOrString => ("integer,string", value.is_i64() || value.is_string()),
        Shape::List(_) => ("array", value.is_array()),
        Shape::Object(_) => ("object", value.is_object()),
        _ => return None,
    };
    (custom.is_typed && !fits).then_some(wanted)
}

fn wrong_type(path: &Path, wanted: &str, given: &str) -> FieldError {
    let detail = format!("{path} in body must be of type {wanted}: {given:?}");
    FieldError::new(FieldErrorKind::TypeInvalid, field(path), Some(given.into()), detail)
}

fn check_one(rule: &Check, value: &Value, custom: &Custom, path: &Path, faults: &mut Vec<FieldError>) {
    let should =
        |what: String| FieldError::invalid(field(path), value.clone(), format!("{path} in body should {what}"));
    let or_equal = |is_exclusive: bool| if is_exclusive { "" } else { " or equal to" };
    let fault = match (rule, value, value.as_f64()) {
        (Check::Enum(choices), ..) if !choices.contains(value) => {
            let spelt: Vec<String> =
                choices.iter().map(|c| c.as_str().map_or_else(|| c.to_string(), str::to_owned)).collect();
            FieldError::not_supported(field(path), value.clone(), &spelt.iter().map(String::as_str).collect::<Vec<_>>())
        }
        (Check::Maximum(bound, is_exclusive), _, Some(number))
            if number > *bound || *is_exclusive && number == *bound =>
        {
            should(format!("be less than{} {bound}", or_equal(*is_exclusive)))
        }
        (Check::Minimum(bound, is_exclusive), _, Some(number))
            if number < *bound || *is_exclusive && number == *bound =>
        {
            should(format!("be greater than{} {bound}", or_equal(*is_exclusive)))
        }
        (Check::MultipleOf(factor), _, Some(number)) if !is_multiple(number, *factor) => {
            should(format!("be a multiple of {factor}"))
        }
        (Check::Limit(limit, size), ..) => return faults.extend(check_limit(*limit, *size, value, path)),
        (Check::Pattern(pattern), Value::String(text), _) => match pattern.regex() {
            Ok(regex) if regex.is_match(text) => return,
            Ok(_) => should(format!("match '{}'", pattern.source)),
            Err(cause) => should(format!("match '{}', but {cause}", pattern.source)),
        },
        (Check::Format(test), Value::String(text), _) if !test(text) => wrong_type(path, &custom.format, text),
        (Check::Required(names), Value::Object(members), _) => {
            let missing = names.iter().filter(|name| !members.contains_key(&***name));
            return faults.extend(missing.map(|name| FieldError::required(field(&path.key(name)), "")));
        }
        (Check::Embedded, ..) => return check_embedded(value, path, faults),
        _ => return check_choices(rule, value, path, faults),
    };
    faults.push(fault);
}

fn check_embedded(object: &Value, path: &Path, faults: &mut Vec<FieldError>) {
    for name in ["apiVersion", "kind"].into_iter().filter(|name| object.get(name).is_none()) {
        faults.push(FieldError::required(field(&path.key(name)), ""));
    }
    let mut judge = |place: &str, text: Option<&str>, is_valid: fn(&str) -> bool, what: &str| {
        let invalid = text.filter(|text| !is_valid(text) && faults.len() < MAX_FAULTS);
        faults
            .extend(invalid.map(|text| FieldError::invalid(field(&path.key(place)), text, format!("must be {what}"))));
    };
    let metadata = &object["metadata"];
    let is_version = |text: &str| !text.is_empty() && text.matches('/').count() < 2;
    judge("apiVersion", object["apiVersion"].as_str(), is_version, "VERSION or GROUP/VERSION");
    judge("kind", object["kind"].as_str(), |text| is_dns_label(&text.to_ascii_lowercase()), "a word such as Pod");
    judge("metadata.name", metadata["name"].as_str(), |text| !text.contains(['/', '%']), "free of '/' and '%'");
    for (key, value) in metadata["labels"].entries() {
        judge("metadata.labels", Some(key), is_qualified_name, "a valid label key");
        judge("metadata.labels", value.as_str(), is_label_value, "a valid label value");
    }
}

fn is_multiple(number: f64, factor: f64) -> bool {
    let times = number / factor;
    factor > 0.0 && (times - times.round()).abs() <= times.abs() * 4.0 * f64::EPSILON
}

fn check_limit(limit: Limit, bound: u64, value: &Value, path: &Path) -> Option<FieldError> {
    let size = match (limit, value) {
        (Limit::MaxLength | Limit::MinLength, Value::String(text)) => text.chars().count(),
        (Limit::MaxItems | Limit::MinItems, Value::Array(items)) => items.len(),
        (Limit::MaxProperties | Limit::MinProperties, Value::Object(members)) => members.len(),
        _ => return None,
    } as u64;
    let is_upper = matches!(limit, Limit::MaxLength | Limit::MaxItems | Limit::MaxProperties);
    let is_within = if is_upper { size <= bound } else { size >= bound };
    if is_within {
        return None;
    }
    let plural = if bound == 1 { "" } else { "s" };
    let should = |what| format!("{path} in body should {what}");
    let (kind, shown, detail) = match limit {
        Limit::MaxLength => (FieldErrorKind::TooLong, None, format!("may not be more than {bound} byte{plural}")),
        Limit::MaxItems | Limit::MaxProperties => {
            (FieldErrorKind::TooMany, Some(size.into()), format!("must have at most {bound} item{plural}"))
        }
        Limit::MinLength => {
            (FieldErrorKind::Invalid, Some(value.clone()), should(format!("be at least {bound} chars long")))
        }
        Limit::MinItems => (FieldErrorKind::Invalid, Some(size.into()), should(format!("have at least {bound} items"))),
        Limit::MinProperties => {
            (FieldErrorKind::Invalid, Some(size.into()), should(format!("have at least {bound} properties")))
        }
    };
    Some(FieldError::new(kind, field(path), shown, detail))
}

/// `allOf`, `anyOf`, `oneOf` and `not`.
fn check_choices(rule: &Check, value: &Value, path: &Path, faults: &mut Vec<FieldError>) {
    let choices = match rule {
        Check::AllOf(choices) | Check::AnyOf(choices) | Check::OneOf(choices) => choices.as_slice(),
        Check::Not(choice) => std::slice::from_ref(choice),
        _ => return,
    };
    // The faults of the choice that came nearest explain the most.
    let (mut valid, mut nearest) = (0, Vec::new());
    for choice in choices {
        let mut found = Vec::new();
        check(value, None, choice, path, &mut found);
        valid += usize::from(found.is_empty());
        if !found.is_empty() && (nearest.is_empty() || found.len() < nearest.len()) {
            nearest = found;
        }
    }
    let demand = match (rule, valid) {
        (Check::AllOf(_), _) if valid < choices.len() => "must validate all the schemas (allOf)".to_owned(),
        (Check::AnyOf(_), 0) => "must validate at least one schema (anyOf)".to_owned(),
        (Check::OneOf(_), 0) => "must validate one and only one schema (oneOf). Found none valid".to_owned(),
        (Check::OneOf(_), 2..) => {
            nearest.clear();
            format!("must validate one and only one schema (oneOf). Found {valid} valid alternatives")
        }
        (Check::Not(_), 1) => "must not validate the schema (not)".to_owned(),
        _ => return,
    };
    faults.push(FieldError::invalid(field(&Path::Root), "", format!("{:?} {demand}", path.to_string())));
    faults.append(&mut nearest);
}
