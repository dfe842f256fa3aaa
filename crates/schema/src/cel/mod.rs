//! The Common Expression Language, with Kubernetes' function libraries and cost limits.
//!
//! It runs on JSON values in place, and counts the cost of every step, so that time and memory are both bounded.

mod check;
mod eval;
mod lexer;
mod library;
mod operators;
mod parser;
mod signatures;
mod syntax;
mod types;
mod value;

use foldhash::HashMap;
use serde_json::Value;

use self::syntax::Expr;
use self::types::Type;
use self::value::{Budget, Val};
use crate::Schema;
use crate::schema::ANY;

/// The most that one expression may cost, and all those of one [`Scope`] together.
const EXPRESSION_LIMIT: u64 = 1_000_000;
const SCOPE_LIMIT: u64 = 10_000_000;

/// Why an expression gave no value.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("operation cancelled: actual cost limit exceeded")]
    TooCostly,
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OutOfBudget,
}

/// A parsed and checked expression.
#[derive(Debug)]
pub struct Program {
    expr: Expr,
    /// The name of its type, where that is known before it runs.
    gives: Option<&'static str>,
    pub(crate) estimated_cost: u64,
    pub(crate) reads_old_self: bool,
}

impl Program {
    /// `names` are the variables that it may read, each of any type.
    pub fn compile(source: &str, names: &[&str]) -> Result<Self, String> {
        Self::compile_typed(source, names.iter().map(|name| (*name, Type::Dyn)).collect())
    }

    /// A rule in a schema, which reads `self` and `oldSelf`.
    pub(crate) fn compile_rule(source: &str, schema: &Schema, is_old_optional: bool) -> Result<Self, String> {
        let own = Type::of(schema);
        let old = if is_old_optional { Type::Optional(Box::new(own.clone())) } else { own.clone() };
        Self::compile_typed(source, vec![("self", own), ("oldSelf", old)])
    }

    fn compile_typed(source: &str, names: Vec<(&str, Type)>) -> Result<Self, String> {
        let describe = |cause| format!("compilation failed: ERROR: <input>:{cause}");
        let expr = parser::parse(source).map_err(describe)?;
        let mut checker = check::Checker { names, reads_old_self: false };
        let (result, estimated_cost) = checker.check(&expr).map_err(|cause| describe(format!(" {cause}")))?;
        let (gives, reads_old_self) = (Some(result.name()).filter(|name| *name != "dyn"), checker.reads_old_self);
        Ok(Self { expr, gives, estimated_cost, reads_old_self })
    }

    /// False if it is known to give something else.
    pub fn gives_bool(&self) -> bool {
        self.gives.is_none_or(|name| name == "bool")
    }

    /// False if it is known to give something else.
    pub fn gives_string(&self) -> bool {
        self.gives.is_none_or(|name| name == "string")
    }
}

/// A question that an expression puts to `authorizer`: about `path` if it has one, and else about a resource.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Access {
    /// A namespace and a name, if it asks for a ServiceAccount and not for the request's user.
    pub service_account: Option<(String, String)>,
    pub verb: String,
    pub path: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub field_selector: String,
    pub label_selector: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decision {
    pub allowed: bool,
    pub reason: String,
    pub error: Option<String>,
}

pub type Authorizer<'a> = &'a dyn Fn(&Access) -> Decision;

/// The variables that expressions read, and the budget that they share.
#[derive(Default)]
pub struct Scope<'a> {
    names: Vec<(&'a str, Val<'a>)>,
    /// How many of `names` are not those of a running loop.
    bound: usize,
    variables: &'a [(String, Program)],
    computed: HashMap<usize, Result<Val<'a>, Error>>,
    authorizer: Option<(Authorizer<'a>, Access)>,
    /// What is left for the running expression.
    budget: Budget,
    /// What those before it have cost.
    spent: u64,
    depth: usize,
}

impl<'a> Scope<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn bind(&mut self, name: &'a str, value: &'a Value) {
        self.names.push((name, Val::from_json(value, &ANY)));
    }

    /// Binds `variables`. Each is computed when first read, and may read those before it.
    pub fn bind_variables(&mut self, variables: &'a [(String, Program)]) {
        self.variables = variables;
        self.computed.clear();
        self.names.push(("variables", Val::Variables(variables.len())));
    }

    /// Binds `authorizer`. `request`, without a verb, is `authorizer.requestResource`.
    pub fn bind_authorizer(&mut self, decide: Authorizer<'a>, request: Access) {
        self.authorizer = Some((decide, request));
        self.names.push(("authorizer", Val::Access(Default::default())));
    }

    /// Binds `self` and `oldSelf` in place of all else.
    pub(crate) fn bind_self(&mut self, new: &'a Value, old: Option<&'a Value>, schema: &'a Schema, is_optional: bool) {
        let old = old.map(|old| Val::from_json(old, schema));
        self.names.clear();
        self.names.push(("self", Val::from_json(new, schema)));
        self.names.extend(if is_optional { Some(Val::optional(old)) } else { old }.map(|old| ("oldSelf", old)));
    }

    pub fn evaluate(&mut self, program: &'a Program) -> Result<Value, Error> {
        let allowed = EXPRESSION_LIMIT.min(SCOPE_LIMIT - self.spent);
        (self.budget, self.bound) = (Budget::of(allowed), self.names.len());
        let outcome = self.eval(&program.expr).and_then(|value| value.to_json(&mut self.budget));
        self.spent += allowed - self.budget.left();
        match outcome {
            Err(Error::TooCostly) if allowed < EXPRESSION_LIMIT => Err(Error::OutOfBudget),
            outcome => outcome,
        }
    }

    pub fn holds(&mut self, program: &'a Program) -> Result<bool, Error> {
        self.evaluate(program)?.as_bool().ok_or_else(|| Error::Failed("the expression must evaluate to a bool".into()))
    }
}
