//! Answers a registry's challenge, with a basic login or a bearer token.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use serde::Deserialize;
use url::Url;

use super::registry::refusal;
use super::transport::{Transport, follow, read_document, shown};
use crate::{Credentials, PullError, PullFailure};

/// The `Authorization` that answers a 401 from `url`, if there is anything to offer.
pub(crate) async fn answer(
    transport: &Transport,
    url: &Url,
    challenges: &HeaderMap,
    repository: &str,
    credentials: Option<&Credentials>,
) -> Result<Option<HeaderValue>, PullError> {
    let basic = credentials.and_then(|Credentials { username, password }| {
        secret(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
    });
    let mut challenges = challenges.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let Some(bearer) = challenges.find_map(bearer_parameters) else { return Ok(basic) };
    let parameter = |key: &str| bearer.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str());

    let mut realm = follow(url, parameter("realm").unwrap_or_default())?;
    let pull = format!("repository:{repository}:pull");
    let scopes = parameter("scope").unwrap_or(&pull).split(' ').map(|scope| ("scope", scope));
    realm.query_pairs_mut().extend_pairs(parameter("service").map(|service| ("service", service))).extend_pairs(scopes);
    let response = transport.get(&realm, basic.as_ref()).await?;
    if !response.status().is_success() {
        return Err(refusal(&realm, response).await);
    }

    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }
    let grant = serde_json::from_slice::<Grant>(&read_document(&realm, response.into_body()).await?).ok();
    let token = grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
    let login = token.and_then(|token| secret(format!("Bearer {token}")));
    login.map(Some).ok_or_else(|| PullFailure::Registry.because(format_args!("{} gave no token", shown(&realm))))
}

fn secret(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The parameters of `Bearer realm="…",service=…`. A quoted value may hold commas.
fn bearer_parameters(challenge: &str) -> Option<Vec<(String, String)>> {
    let (_, mut rest) = challenge.trim().split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))?;
    let mut parameters = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        parameters.push((name.trim_matches([',', ' ']).to_ascii_lowercase(), value.trim().to_owned()));
    }
    Some(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_split_outside_quotes_only() {
        let found = bearer_parameters(r#"bearer Realm="https://a/t?x=1", service=b,scope="repository:c:pull,push""#);
        let expected = [("realm", "https://a/t?x=1"), ("service", "b"), ("scope", "repository:c:pull,push")];
        assert_eq!(found.unwrap(), expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
        assert_eq!(bearer_parameters(r#"Basic realm="a""#), None);
    }
}
