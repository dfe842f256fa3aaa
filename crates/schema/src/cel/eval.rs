//! Walks an expression's tree.

use std::rc::Rc;

use super::operators::{self, no_overload, position};
use super::syntax::{Call, Expr, Literal, Loop, LoopKind, unescape};
use super::value::{Map, Outcome, TYPE_NAMES, Text, Val, failed};
use super::{Access, Error, Scope, library};

/// Variables read variables, so a walk can go deeper than any one expression.
const MAX_DEPTH: usize = 500;
/// For what is given a name, since each use of the name can nest it further.
const MAX_NAMED_NESTING: usize = 64;
/// As upstream, which so allows two for each expression.
const AUTHORIZATION_COST: usize = 350_000;

impl<'a> Scope<'a> {
    pub(super) fn eval(&mut self, expr: &'a Expr) -> Outcome<'a> {
        if self.depth >= MAX_DEPTH {
            return failed("variables refer to each other too deeply");
        }
        self.depth += 1;
        let outcome = self.step(expr);
        self.depth -= 1;
        self.budget.bytes(outcome.as_ref().map_or(0, Val::decoded_bytes))?;
        outcome
    }

    fn step(&mut self, expr: &'a Expr) -> Outcome<'a> {
        self.budget.bytes(if matches!(expr, Expr::Literal(_) | Expr::Logic { .. }) { 1 } else { 10 })?;
        match expr {
            Expr::Literal(literal) => Ok(constant(literal)),
            Expr::Name(name) => match self.names.iter().rfind(|(known, _)| known == name) {
                Some((_, value)) => Ok(value.clone()),
                None => match TYPE_NAMES.into_iter().find(|known| known == name) {
                    Some(name) => Ok(Val::Type(name)),
                    None => failed(format!("no such attribute(s): {name}")),
                },
            },
            Expr::Select { from, field, is_optional } => {
                let from = self.eval(from)?;
                self.descend(from, &Val::String(Text::Borrowed(field)), *is_optional)
            }
            Expr::Index { from, index, is_optional } => {
                let (from, index) = (self.eval(from)?, self.eval(index)?);
                self.descend(from, &index, *is_optional)
            }
            Expr::Has { from, field } => {
                let from = self.eval(from)?;
                let found = self.descend(from, &Val::String(Text::Borrowed(field)), true)?;
                Ok(Val::Bool(matches!(found, Val::Optional(Some(_)))))
            }
            Expr::List(items) => self.list(items),
            Expr::Map(entries) => self.map(entries),
            Expr::Unary(symbol, operand) => operators::unary(symbol, self.eval(operand)?),
            Expr::Binary(symbol, operands) => {
                let (left, right) = (self.eval(&operands[0])?, self.eval(&operands[1])?);
                operators::binary(symbol, left, right, &mut self.budget)
            }
            Expr::Logic { decides, operands } => decide(*decides, operands.iter().map(|operand| self.test(operand))),
            Expr::Conditional(parts) => {
                let chosen = if self.test(&parts[0])? { &parts[1] } else { &parts[2] };
                self.eval(chosen)
            }
            Expr::Call(call) => self.call(call),
            Expr::Loop(spec) => self.repeat(spec),
        }
    }

    fn test(&mut self, expr: &'a Expr) -> Result<bool, Error> {
        match self.eval(expr)? {
            Val::Bool(flag) => Ok(flag),
            other => no_overload("bool", &[other]),
        }
    }

    /// An item marked `?` is there only if it has a value.
    fn item(&mut self, expr: &'a Expr, is_optional: bool) -> Result<Option<Val<'a>>, Error> {
        self.budget.steps(1)?;
        match self.eval(expr)? {
            Val::Optional(inner) if is_optional => Ok(inner.map(Rc::unwrap_or_clone)),
            other if is_optional => no_overload("?", &[other]),
            value => Ok(Some(value)),
        }
    }

    fn list(&mut self, items: &'a [(Expr, bool)]) -> Outcome<'a> {
        let items = items.iter().filter_map(|(item, is_optional)| self.item(item, *is_optional).transpose());
        Ok(Val::list(items.collect::<Result<Vec<_>, _>>()?))
    }

    fn map(&mut self, entries: &'a [(Expr, Expr, bool)]) -> Outcome<'a> {
        let mut made = Vec::new();
        for (key, value, is_optional) in entries {
            let key = self.eval(key)?;
            if let Some(value) = self.item(value, *is_optional)? {
                self.insert(&mut made, key, value)?;
            }
        }
        Ok(Val::Map(Map::Made(made.into())))
    }

    fn insert(&mut self, entries: &mut Vec<(Val<'a>, Val<'a>)>, key: Val<'a>, value: Val<'a>) -> Result<(), Error> {
        if !matches!(key, Val::String(_) | Val::Int(_) | Val::Uint(_) | Val::Bool(_)) {
            return failed(format!("unsupported map key type: {}", key.type_name()));
        }
        if position(entries.iter(), |(known, _)| known.equals(&key, &mut self.budget))?.is_some() {
            return failed(format!("insert failed: key {} already exists", key.spelt().unwrap_or_default()));
        }
        entries.push((key, value));
        Ok(())
    }

    fn descend(&mut self, from: Val<'a>, key: &Val<'a>, is_optional: bool) -> Outcome<'a> {
        let found = match (&from, key) {
            (Val::Optional(None), _) => return Ok(from),
            (Val::Optional(Some(inner)), _) => return self.descend((**inner).clone(), key, true),
            (Val::Map(map), Val::String(name)) => match (map.get(key, &mut self.budget)?, unescape(name)) {
                (None, Some(name)) => map.get(&Val::text(name), &mut self.budget)?,
                (found, _) => found,
            },
            (Val::Map(map), _) => map.get(key, &mut self.budget)?,
            (Val::List(items), _) if let Some(at) = key.as_whole() => {
                usize::try_from(at).ok().and_then(|at| items.get(at))
            }
            (Val::Variables(count), Val::String(name)) => self.variable(name, *count)?,
            (Val::Access(_), Val::String(name)) if &**name == "requestResource" => {
                self.authorizer.as_ref().map(|(_, request)| Val::Access(Rc::new(request.clone())))
            }
            (_, Val::String(_)) if is_optional => None,
            (_, Val::String(name)) => return failed(format!("no such key: {}", &**name)),
            _ => return no_overload("[]", &[from, key.clone()]),
        };
        let missing = if matches!(from, Val::List(_)) { "index out of bounds" } else { "no such key" };
        match found {
            _ if is_optional => Ok(Val::optional(found)),
            Some(found) => Ok(found),
            None => failed(format!("{missing}: {:.256}", key.spelt().unwrap_or_default())),
        }
    }

    fn variable(&mut self, name: &str, count: usize) -> Result<Option<Val<'a>>, Error> {
        let variables = self.variables;
        let Some(at) = variables.iter().take(count).position(|(known, _)| known == name) else { return Ok(None) };
        if let Some(known) = self.computed.get(&at) {
            return known.clone().map(Some);
        }
        // It sees the scope's own names and the variables before it, and not those of the loops that it is read in.
        let mut names = self.names[..self.bound].to_vec();
        names.push(("variables", Val::Variables(at)));
        let outer = std::mem::replace(&mut self.names, names);
        let outcome = self.eval(&variables[at].1.expr);
        self.names = outer;
        let outcome = match outcome {
            Ok(value) => value.check_nesting(MAX_NAMED_NESTING, &mut self.budget).map(|()| value),
            Err(Error::Failed(cause)) => failed(format!("composited variable {name:?} fails to evaluate: {cause}")),
            Err(costly) => return Err(costly),
        };
        self.computed.insert(at, outcome.clone());
        outcome.map(Some)
    }

    fn call(&mut self, call: &'a Call) -> Outcome<'a> {
        let mut arguments = Vec::with_capacity(call.arguments.len());
        for argument in &call.arguments {
            arguments.push(self.eval(argument)?);
            // An optional that has a value never looks at its alternative.
            match (call.name.as_str(), arguments.as_slice()) {
                ("or", [present @ Val::Optional(Some(_))]) => return Ok(present.clone()),
                ("orValue", [Val::Optional(Some(inner))]) => return Ok((**inner).clone()),
                _ => {}
            }
        }
        match (call.name.as_str(), arguments.as_slice(), &self.authorizer) {
            ("check", [Val::Access(access), Val::String(verb)], Some((decide, _))) => {
                self.budget.steps(AUTHORIZATION_COST)?;
                Ok(Val::Decision(Rc::new(decide(&Access { verb: verb.to_string(), ..(**access).clone() }))))
            }
            _ => library::call(call, &arguments, &mut self.budget),
        }
    }

    /// Runs `action` with a loop's names bound to one index or key and its value.
    fn with<T>(&mut self, spec: &'a Loop, bound: [&Val<'a>; 2], action: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.names.len();
        self.names.extend(spec.names.iter().map(String::as_str).zip(bound.into_iter().cloned()));
        let result = action(self);
        self.names.truncate(outer);
        result
    }

    fn repeat(&mut self, spec: &'a Loop) -> Outcome<'a> {
        let range = self.eval(&spec.range)?;
        let is_test = matches!(spec.kind, LoopKind::All | LoopKind::Exists);
        if !is_test {
            range.check_nesting(MAX_NAMED_NESTING, &mut self.budget)?;
        }
        let is_over_optional = matches!(spec.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        let turns: Box<dyn Iterator<Item = (Val, Val)>> = match (&range, is_over_optional) {
            (Val::Optional(None), true) => return Ok(range.clone()),
            (Val::Optional(Some(inner)), true) => {
                let result = self.with(spec, [inner, inner], |scope| scope.eval(&spec.body))?;
                return Ok(if spec.kind == LoopKind::OptMap { Val::optional(Some(result)) } else { result });
            }
            (Val::List(items), false) if spec.names.len() == 1 => Box::new(items.iter().map(|item| (item, Val::Null))),
            (Val::List(items), false) => Box::new((0..).map(Val::Int).zip(items.iter())),
            (Val::Map(map), false) => map.iter(),
            _ => return failed(format!("got '{}', expected iterable type", range.type_name())),
        };
        if is_test {
            let tests = turns.map(|(first, second)| {
                self.budget.bytes(10 + first.decoded_bytes() + second.decoded_bytes())?;
                self.with(spec, [&first, &second], |scope| scope.test(&spec.body))
            });
            return decide(spec.kind == LoopKind::Exists, tests);
        }
        let mut results = Vec::new();
        for (first, second) in turns {
            self.budget.bytes(10 + first.decoded_bytes() + second.decoded_bytes())?;
            let result = self.with(spec, [&first, &second], |scope| match (spec.kind, &spec.filter) {
                (LoopKind::Filter | LoopKind::ExistsOne, _) => Ok(scope.test(&spec.body)?.then(|| first.clone())),
                (_, Some(filter)) if !scope.test(filter)? => Ok(None),
                _ => scope.eval(&spec.body).map(Some),
            })?;
            results.extend(result.map(|result| (first, result)));
        }
        self.gather(spec.kind, results)
    }

    /// Each of `results` is a turn's first name and what its body gave.
    fn gather(&mut self, kind: LoopKind, results: Vec<(Val<'a>, Val<'a>)>) -> Outcome<'a> {
        match kind {
            LoopKind::ExistsOne => Ok(Val::Bool(results.len() == 1)),
            LoopKind::SortBy => library::sort(results, &mut self.budget),
            LoopKind::ToMap => Ok(Val::Map(Map::Made(results.into()))),
            LoopKind::ToEntries => {
                let mut entries = Vec::new();
                for (_, result) in results {
                    let Val::Map(map) = &result else { return no_overload("transformMapEntry", &[result]) };
                    map.iter().try_for_each(|(key, value)| self.insert(&mut entries, key, value))?;
                }
                Ok(Val::Map(Map::Made(entries.into())))
            }
            _ => Ok(Val::list(results.into_iter().map(|(_, result)| result))),
        }
    }
}

fn constant(literal: &Literal) -> Val<'_> {
    match literal {
        Literal::Null => Val::Null,
        Literal::Bool(flag) => Val::Bool(*flag),
        Literal::Int(number) => Val::Int(*number),
        Literal::Uint(number) => Val::Uint(*number),
        Literal::Double(number) => Val::Double(*number),
        Literal::String(text) => Val::String(Text::Borrowed(text)),
        Literal::Bytes(bytes) => Val::Bytes(bytes[..].into()),
    }
}

/// One test that gives `decisive` settles the matter, even if others fail.
fn decide<'a>(decisive: bool, tests: impl Iterator<Item = Result<bool, Error>>) -> Outcome<'a> {
    let mut outcome = Ok(!decisive);
    for test in tests {
        match test {
            Ok(result) if result == decisive => return Ok(Val::Bool(decisive)),
            Ok(_) | Err(Error::Failed(_)) => outcome = outcome.and(test),
            Err(costly) => return Err(costly),
        }
    }
    outcome.map(Val::Bool)
}
