//! Running CEL on a request.

use std::cell::RefCell;

use coracle_model::json::{Edit, Read};
use coracle_model::{Status, User};
use coracle_schema::cel::{Access, Decision, Program, Scope};
use serde_json::{Value, json};

use super::matching::Shown;
use crate::review::Review;

/// An expression, and the program if it compiles.
pub(super) struct Expression {
    pub source: String,
    pub program: Result<Program, String>,
}

impl Expression {
    pub fn new(source: &Value) -> Self {
        Self {
            source: source.text().trim().into(),
            program: Program::compile(source.text(), coracle_kinds::ADMISSION_VARIABLES),
        }
    }

    /// The expressions of `matchConditions`.
    pub fn conditions(holder: &Value) -> Vec<Self> {
        holder["matchConditions"].items().iter().map(|condition| Self::new(&condition["expression"])).collect()
    }

    pub fn holds<'a>(&'a self, scope: &mut Scope<'a>) -> Result<bool, String> {
        let program = self.program.as_ref().map_err(|cause| format!("compilation error: {cause}"))?;
        scope.holds(program).map_err(|cause| format!("expression '{}' resulted in error: {cause}", self.source))
    }
}

/// One that is false outweighs one that fails.
pub(super) fn all_hold<'a>(conditions: &'a [Expression], scope: &mut Scope<'a>) -> Result<bool, String> {
    let mut outcome = Ok(true);
    for condition in conditions {
        match condition.holds(scope) {
            Ok(false) => return Ok(false),
            other => outcome = outcome.and(other),
        }
    }
    outcome
}

/// What a policy's expressions read besides the request.
pub(super) struct Extras<'a> {
    pub params: &'a Value,
    pub namespace: &'a Value,
    pub variables: &'a [(String, Program)],
}

impl Extras<'_> {
    pub const NONE: Extras<'static> = Extras { params: &Value::Null, namespace: &Value::Null, variables: &[] };
}

/// Runs `work` on `rules`. An expression cannot wait, so one that asks the authorizer runs again once there is an
/// answer. The cost of each question bounds the rounds.
pub(super) async fn evaluate<R: Sync + ?Sized, T>(
    review: &Review<'_>,
    shown: &Shown<'_>,
    extras: &Extras<'_>,
    rules: &R,
    work: for<'s> fn(&'s R, &mut Scope<'s>) -> T,
) -> T {
    let mut answers: Vec<(Access, Decision)> = Vec::new();
    loop {
        let question = {
            let unanswered = RefCell::new(None);
            let decide = |access: &Access| match answers.iter().find(|(asked, _)| asked == access) {
                Some((_, decision)) => decision.clone(),
                None => {
                    unanswered.borrow_mut().get_or_insert_with(|| access.clone());
                    Decision::default()
                }
            };
            let mut scope = Scope::new();
            scope.bind("object", &shown.object);
            scope.bind("oldObject", &shown.old);
            scope.bind("request", &shown.request);
            scope.bind("params", extras.params);
            scope.bind("namespaceObject", extras.namespace);
            scope.bind_variables(extras.variables);
            scope.bind_authorizer(&decide, own_access(review));
            let outcome = work(rules, &mut scope);
            let Some(question) = unanswered.take() else { return outcome };
            question
        };
        let decision = ask(review, &question)
            .await
            .unwrap_or_else(|cause| Decision { error: Some(cause.message), ..Decision::default() });
        answers.push((question, decision));
    }
}

fn own_access(review: &Review) -> Access {
    Access {
        group: review.resource.group.to_string(),
        resource: review.resource.plural.to_string(),
        subresource: review.subresource.into(),
        namespace: review.namespace.into(),
        name: review.name.into(),
        ..Access::default()
    }
}

async fn ask(review: &Review<'_>, access: &Access) -> Result<Decision, Status> {
    let Access { verb, path, group, resource, subresource, namespace, name, .. } = access;
    let question = if path.is_empty() {
        let mut attributes = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace, "name": name});
        for (field, selector) in [
            ("fieldSelector.rawSelector", &access.field_selector),
            ("labelSelector.rawSelector", &access.label_selector),
        ] {
            attributes.put(field, Some(selector.as_str()).filter(|selector| !selector.is_empty()));
        }
        json!({"resourceAttributes": attributes})
    } else {
        json!({"nonResourceAttributes": {"verb": verb, "path": path}})
    };
    let account = access.service_account.as_ref().map(|(namespace, name)| User::service_account(namespace, name));
    let status = review.authorize(account.as_ref().unwrap_or(review.user), question).await?;
    Ok(Decision {
        allowed: status["allowed"].flag(),
        reason: status["reason"].text().into(),
        error: status["evaluationError"].as_str().map(String::from),
    })
}
