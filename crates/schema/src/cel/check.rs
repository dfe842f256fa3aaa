//! Finds unknown names and wrong types before an expression runs, and estimates its cost on the largest input.

use super::signatures;
use super::syntax::{Call, Expr, Literal, Loop, LoopKind, unescape};
use super::types::Type;
use super::value::TYPE_NAMES;
use crate::schema::Shape;

/// A type and a cost.
type Checked = Result<(Type, u64), String>;

pub(super) struct Checker<'a> {
    pub names: Vec<(&'a str, Type)>,
    pub reads_old_self: bool,
}

fn no_overload(name: &str, types: &[&str]) -> String {
    format!("found no matching overload for '{name}' applied to '({})'", types.join(", "))
}

fn undeclared(name: &str) -> String {
    format!("undeclared reference to '{name}'")
}

impl<'a> Checker<'a> {
    pub fn check(&mut self, expr: &'a Expr) -> Checked {
        match expr {
            Expr::Literal(literal) => Ok((literal_type(literal), 0)),
            Expr::Name(name) => self.name(name),
            Expr::Select { from, field, is_optional } => {
                let (from, cost) = self.check(from)?;
                Ok((through_optional(from, *is_optional, |from| select(from, field))?, cost.saturating_add(1)))
            }
            Expr::Has { from, field } => {
                let (from, cost) = self.check(from)?;
                through_optional(from, false, |from| select(from, field)).map(|_| (Type::BOOL, cost))
            }
            Expr::Index { from, index, is_optional } => {
                let (types, cost) = self.each([&**from, index])?;
                let item = through_optional(types[0].clone(), *is_optional, |from| match (from, types[1].name()) {
                    (Type::List(..), "int" | "uint" | "dyn") | (Type::Map(..) | Type::Dyn, _) => Ok(from.item()),
                    (_, index) => Err(no_overload("_[_]", &[from.name(), index])),
                });
                Ok((item?, cost.saturating_add(1)))
            }
            Expr::List(items) => {
                let (types, cost) = self.each(items.iter().map(|(item, _)| item))?;
                let types = types.into_iter().zip(items);
                let types = types.map(|(given, (_, is_optional))| if *is_optional { given.item() } else { given });
                let item = types.reduce(Type::or).unwrap_or(Type::Dyn);
                Ok((Type::List(Box::new(item), items.len() as u64), cost))
            }
            Expr::Map(entries) => {
                let (_, cost) = self.each(entries.iter().flat_map(|(key, value, _)| [key, value]))?;
                Ok((Type::named("map"), cost))
            }
            Expr::Unary(symbol, operand) => match (*symbol, self.check(operand)?) {
                ("!", (Type::Dyn | Type::Plain("bool"), cost)) => Ok((Type::BOOL, cost.saturating_add(1))),
                ("-", checked @ (Type::Dyn | Type::Plain("int" | "double" | "duration"), _)) => Ok(checked),
                (_, (operand, _)) => Err(no_overload(&format!("{symbol}_"), &[operand.name()])),
            },
            Expr::Binary(symbol, operands) => {
                let (types, cost) = self.each(operands.iter())?;
                let [left, right] = [&types[0], &types[1]];
                let result = binary(symbol, left, right);
                let result = result.ok_or_else(|| no_overload(&format!("_{symbol}_"), &[left.name(), right.name()]))?;
                let work = match (*symbol, right) {
                    ("in", Type::List(_, size)) => *size,
                    (_, Type::String(size)) => left.size().min(*size) / 10,
                    _ => 1,
                };
                Ok((result, cost.saturating_add(work)))
            }
            Expr::Logic { operands, .. } => operands.iter().try_fold((Type::BOOL, 0), |(_, sum), operand| {
                Ok((Type::BOOL, self.condition(operand)?.saturating_add(sum)))
            }),
            Expr::Conditional(parts) => {
                let (cost, then, otherwise) =
                    (self.condition(&parts[0])?, self.check(&parts[1])?, self.check(&parts[2])?);
                if !then.0.agrees_with(&otherwise.0) {
                    return Err(no_overload("_?_:_", &["bool", then.0.name(), otherwise.0.name()]));
                }
                Ok((then.0.or(otherwise.0), cost.saturating_add(then.1.max(otherwise.1))))
            }
            Expr::Call(call) => self.call(call),
            Expr::Loop(spec) => self.repeat(spec),
        }
    }

    fn name(&mut self, name: &str) -> Checked {
        self.reads_old_self |= name == "oldSelf";
        match self.names.iter().rfind(|(known, _)| *known == name) {
            Some((_, found)) => Ok((found.clone(), 1)),
            None if TYPE_NAMES.contains(&name) => Ok((Type::Plain("type"), 0)),
            None => Err(undeclared(name)),
        }
    }

    fn each(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<(Vec<Type>, u64), String> {
        let checked: Vec<_> = exprs.into_iter().map(|expr| self.check(expr)).collect::<Result<_, _>>()?;
        let cost = checked.iter().fold(0, |sum, (_, cost)| cost.saturating_add(sum));
        Ok((checked.into_iter().map(|(found, _)| found).collect(), cost))
    }

    fn condition(&mut self, expr: &'a Expr) -> Result<u64, String> {
        match self.check(expr)? {
            (Type::Dyn | Type::Plain("bool"), cost) => Ok(cost),
            (other, _) => Err(format!("expected type 'bool' but found '{}'", other.name())),
        }
    }

    fn call(&mut self, call: &'a Call) -> Checked {
        let (types, cost) = self.each(&call.arguments)?;
        let names: Vec<&str> = types.iter().map(Type::name).collect();
        signatures::of(&call.name).next().ok_or_else(|| undeclared(&call.name))?;
        let signature = signatures::of(&call.name).find(|signature| signature.takes(call.is_method, &names));
        let first = types.first().cloned().unwrap_or(Type::Dyn);
        let second = types.get(1).map_or(0, Type::size);
        let work = match (call.name.as_str(), &first) {
            ("matches" | "find" | "findAll", _) => (first.size() / 10).saturating_mul(second / 4),
            ("contains", _) => (first.size() / 10).saturating_mul(second.div_ceil(10)),
            ("lowerAscii" | "upperAscii" | "trim" | "substring" | "split" | "replace", _) => first.size() / 10,
            ("isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", Type::List(_, size)) => *size,
            ("sets.contains" | "sets.equivalent" | "sets.intersects", _) => first.size().saturating_mul(second),
            _ => 1,
        };
        let result = match signature.ok_or_else(|| no_overload(&call.name, &names))?.result {
            "same" => first,
            "item" => first.item(),
            "maybe" => Type::Optional(Box::new(first.item())),
            name => Type::named(name),
        };
        call.gives.get_or_init(|| result.name());
        Ok((result, cost.saturating_add(work)))
    }

    fn repeat(&mut self, spec: &'a Loop) -> Checked {
        let (range, cost) = self.check(&spec.range)?;
        let is_over_optional = matches!(spec.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        let types = match (&range, spec.names.len(), is_over_optional) {
            (Type::List(..), 1, false) | (Type::Optional(_), _, true) => [range.item(), Type::Dyn],
            (Type::List(..), _, false) => [Type::Plain("int"), range.item()],
            (Type::Map(..), _, false) | (Type::Dyn, ..) => [Type::Dyn, range.item()],
            _ => return Err(format!("expression of type '{}' cannot be range of a comprehension", range.name())),
        };
        let (outer, first) = (self.names.len(), types[0].clone());
        self.names.extend(spec.names.iter().map(String::as_str).zip(types));
        let filter_cost = spec.filter.as_ref().map_or(Ok(0), |filter| self.condition(filter))?;
        let (body, body_cost) = match spec.kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne | LoopKind::Filter => {
                (Type::BOOL, self.condition(&spec.body)?)
            }
            _ => self.check(&spec.body)?,
        };
        self.names.truncate(outer);
        let result = match spec.kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne | LoopKind::OptFlatMap => body,
            LoopKind::Filter | LoopKind::SortBy => Type::List(Box::new(first), range.size()),
            LoopKind::ToList => Type::List(Box::new(body), range.size()),
            LoopKind::ToMap | LoopKind::ToEntries => Type::named("map"),
            LoopKind::OptMap => Type::Optional(Box::new(body)),
        };
        let step = body_cost.saturating_add(filter_cost).saturating_add(2);
        Ok((result, cost.saturating_add(range.size().saturating_mul(step))))
    }
}

fn literal_type(literal: &Literal) -> Type {
    Type::Plain(match literal {
        Literal::Null => "null_type",
        Literal::Bool(_) => "bool",
        Literal::Int(_) => "int",
        Literal::Uint(_) => "uint",
        Literal::Double(_) => "double",
        Literal::Bytes(_) => "bytes",
        Literal::String(text) => return Type::String(text.chars().count() as u64),
    })
}

/// A step into an optional, or one marked `?`, gives an optional.
fn through_optional(
    from: Type,
    is_optional: bool,
    step: impl Fn(&Type) -> Result<Type, String>,
) -> Result<Type, String> {
    match from {
        Type::Optional(inner) => Ok(Type::Optional(Box::new(step(&inner)?))),
        _ if is_optional => Ok(Type::Optional(Box::new(step(&from)?))),
        _ => step(&from),
    }
}

fn select(from: &Type, field: &str) -> Result<Type, String> {
    let schema = match from {
        Type::Object(schema) => schema,
        Type::Map(..) | Type::Dyn => return Ok(from.item()),
        _ => return Err(format!("type '{}' does not support field selection", from.name())),
    };
    match (schema.field(field).or_else(|| schema.field(&unescape(field)?)), schema.shape()) {
        (Some(found), _) => Ok(Type::of(&found.schema)),
        (None, Shape::Object(object)) => {
            let nearest = coracle_model::nearest(field, object.fields.iter().map(|field| &*field.name));
            Err(format!("undefined field '{field}'{}", crate::error::hint(nearest)))
        }
        (None, _) => Ok(Type::Dyn),
    }
}

fn binary(symbol: &str, left: &Type, right: &Type) -> Option<Type> {
    let is_number = |name| matches!(name, "int" | "uint" | "double");
    let names = (left.name(), right.name());
    let is_dynamic = names.0 == "dyn" || names.1 == "dyn";
    match (symbol, names) {
        ("==" | "!=", _) => left.agrees_with(right).then_some(Type::BOOL),
        ("in", (_, "list" | "map" | "dyn")) => {
            (names.1 != "list" || left.agrees_with(&right.item())).then_some(Type::BOOL)
        }
        ("in", _) => None,
        ("<" | "<=" | ">" | ">=", (a, b)) => {
            let is_ordered = a == b && matches!(a, "bool" | "string" | "bytes" | "timestamp" | "duration");
            (is_dynamic || is_ordered || is_number(a) && is_number(b)).then_some(Type::BOOL)
        }
        _ if is_dynamic => Some(Type::Dyn),
        ("-", ("timestamp", "timestamp")) | ("+" | "-", ("duration", "duration")) => Some(Type::Plain("duration")),
        ("+" | "-", ("timestamp", "duration")) | ("+", ("duration", "timestamp")) => Some(Type::Plain("timestamp")),
        (_, (a, b)) if a != b => None,
        ("+", ("string" | "bytes" | "list", _)) => Some(left.clone().or(right.clone())),
        (_, (name, _)) => (is_number(name) && (symbol, name) != ("%", "double")).then(|| left.clone()),
    }
}
