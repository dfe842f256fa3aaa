//! Turns the claims of an ID token into a user, by a provider's rules.

use anyhow::{Context, Result, bail, ensure};
use coracle_model::{Str, User};
use serde::Deserialize;
use serde_json::{Value, json};

use super::note_token_id;
use super::oidc_config::Provider;
use crate::expression::{Expression, OnClaims, OnUser};
use crate::jwt::strings;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ClaimRule {
    pub claim: String,
    pub required_value: String,
    pub expression: Option<OnClaims>,
    pub message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct UserRule {
    expression: OnUser,
    #[serde(default)]
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ClaimMappings {
    pub username: Mapping,
    pub groups: Option<Mapping>,
    pub uid: Option<Mapping>,
    pub extra: Vec<Extra>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Mapping {
    claim: String,
    prefix: Option<String>,
    expression: Option<OnClaims>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Extra {
    key: String,
    value_expression: OnClaims,
}

impl ClaimRule {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.claim.is_empty() != self.expression.is_none(),
            "a claim rule needs either a claim or an expression"
        );
        Ok(())
    }
}

impl ClaimMappings {
    pub fn check(&self, rules: &[ClaimRule]) -> Result<()> {
        let all = [("username", Some(&self.username)), ("groups", self.groups.as_ref()), ("uid", self.uid.as_ref())];
        for (name, mapping) in all.into_iter().filter_map(|(name, mapping)| Some((name, mapping?))) {
            let by_claim = !mapping.claim.is_empty();
            ensure!(
                by_claim != mapping.expression.is_some(),
                "claimMappings.{name} needs either a claim or an expression"
            );
            let needs_prefix = by_claim && name != "uid";
            ensure!(
                mapping.prefix.is_some() || !needs_prefix,
                "claimMappings.{name}.prefix is required; it may be \"\""
            );
            ensure!(mapping.prefix.is_none() || needs_prefix, "claimMappings.{name}.prefix has no use here");
        }
        for Extra { key, .. } in &self.extra {
            let domain =
                format!(".{}", key.split_once('/').with_context(|| format!("the extra key {key:?} needs a domain"))?.0);
            ensure!(
                !domain.ends_with(".k8s.io") && !domain.ends_with(".kubernetes.io"),
                "the extra key {key:?} is reserved"
            );
        }
        let mentions = |expression: &OnClaims, claim| expression.source.contains(claim);
        let of_rules = rules.iter().flat_map(|rule| &rule.expression);
        let of_extras = self.extra.iter().map(|extra| &extra.value_expression);
        let mut all = of_rules.chain(of_extras).chain(&self.username.expression);
        let uses_email = self.username.expression.as_ref().is_some_and(|name| mentions(name, "claims.email"));
        ensure!(
            !uses_email || all.any(|expression| mentions(expression, "email_verified")),
            "a username from claims.email needs a rule that checks claims.email_verified"
        );
        Ok(())
    }
}

impl Mapping {
    pub fn of_claim(claim: &str, prefix: &str) -> Self {
        Self { claim: claim.into(), prefix: Some(prefix.into()), expression: None }
    }

    fn values(&self, claims: &Value) -> Result<Vec<Str>> {
        match &self.expression {
            Some(expression) => texts(&expression.evaluate(claims)?, ""),
            None => texts(&claims[&self.claim], self.prefix.as_deref().unwrap_or_default()),
        }
    }

    fn value(&self, claims: &Value) -> Result<Str> {
        match self.values(claims)?.as_slice() {
            [one] if !claims[&self.claim].is_array() => Ok(one.clone()),
            _ => bail!("it is missing, or is not one string"),
        }
    }
}

fn texts(value: &Value, prefix: &str) -> Result<Vec<Str>> {
    let all = strings(value).context("it is neither a string nor a list of strings")?;
    Ok(all.iter().filter(|text| !text.is_empty()).map(|text| Str::from(prefix) + text).collect())
}

fn require<const V: usize>(expression: &Expression<V>, value: &Value, message: &str) -> Result<()> {
    let holds = expression.holds(value).unwrap_or(false);
    ensure!(holds, "validation expression '{}' failed: {message}", expression.source);
    Ok(())
}

impl Provider {
    pub fn user_of(&self, claims: &Value) -> Result<User> {
        for ClaimRule { claim, required_value, expression, message } in &self.claim_validation_rules {
            match expression {
                Some(expression) => require(expression, claims, message)?,
                None => ensure!(claims[claim] == *required_value, "the claim {claim:?} lacks its required value"),
            }
        }
        let ClaimMappings { username, groups, uid, extra } = &self.claim_mappings;
        let is_verified = claims.get("email_verified").is_none_or(|verified| *verified == true);
        ensure!(username.claim != "email" || is_verified, "the email address is not verified");
        let mut user = User { name: username.value(claims).context("reading the user's name")?, ..User::default() };
        if let Some(groups) = groups {
            user.groups = groups.values(claims).context("reading the groups")?;
        }
        if let Some(uid) = uid {
            user.uid = uid.value(claims).context("reading the uid")?;
        }
        for Extra { key, value_expression } in extra {
            let values = value_expression.evaluate(claims).and_then(|value| texts(&value, ""));
            let values = values.with_context(|| format!("reading {key}"))?;
            user.extra.extend((!values.is_empty()).then(|| (key.into(), values)));
        }
        note_token_id(&mut user, claims);
        let whole = json!({"username": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra});
        self.user_validation_rules.iter().try_for_each(|rule| require(&rule.expression, &whole, &rule.message))?;
        Ok(user)
    }
}
