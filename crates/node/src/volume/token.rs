//! The ServiceAccount tokens that a pod holds, for its projected volumes and its CSI drivers.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use coracle_client::{Request, Verb};
use coracle_model::Time;
use coracle_model::resource::SERVICE_ACCOUNTS;
use serde_json::{Value, json};

use crate::clock::{between, from_api};
use crate::pod::Handle;
use crate::spec::Pod;

const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);
const SHORTEST_USE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Token {
    /// Its audience and lifetime.
    asked: (String, Option<i64>),
    pub text: String,
    pub expires: Time,
    renew_at: SystemTime,
}

/// One for the pod's ServiceAccount with this audience and lifetime, which the pod holds until it is due for renewal.
pub async fn token(handle: &Handle, pod: &Pod, asked: (String, Option<i64>)) -> anyhow::Result<Token> {
    let now = SystemTime::now();
    let held = handle.held.lock().tokens.iter().find(|token| token.asked == asked && token.renew_at > now).cloned();
    if let Some(token) = held {
        return Ok(token);
    }
    let token = request_token(handle, pod, asked, now).await?;
    let tokens = &mut handle.held.lock().tokens;
    tokens.retain(|old| old.asked != token.asked);
    tokens.push(token.clone());
    Ok(token)
}

/// When the first token is due. One that was due at `last_set_up` and not renewed then is forgotten, or its pod would
/// set up its volumes again without pause. A CSI driver that does not republish leaves such a token.
pub(super) fn next_renewal(tokens: &mut Vec<Token>, last_set_up: SystemTime) -> Option<SystemTime> {
    tokens.retain(|token| token.renew_at > last_set_up);
    tokens.iter().map(|token| token.renew_at).min()
}

async fn request_token(
    handle: &Handle,
    pod: &Pod,
    asked: (String, Option<i64>),
    now: SystemTime,
) -> anyhow::Result<Token> {
    let (metadata, (audience, seconds)) = (&pod.metadata, &asked);
    let body = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {
            "audiences": if audience.is_empty() { json!([]) } else { json!([audience]) },
            "expirationSeconds": seconds,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata.name, "uid": metadata.uid},
        },
    });
    let request = Request::new(Verb::Create, SERVICE_ACCOUNTS, &metadata.namespace, &pod.spec.service_account_name);
    let reply: Value = handle.node.client.call(request.subresource("token").body(body)).await?.decode()?;
    let text = |name: &str| reply["status"][name].as_str().with_context(|| format!("the answer has no {name}"));
    let expires = text("expirationTimestamp")?.parse()?;
    let lifetime = between(now, from_api(expires));
    Ok(Token { asked, text: text("token")?.into(), expires, renew_at: now + renewal_age(lifetime) })
}

fn renewal_age(lifetime: Duration) -> Duration {
    (lifetime / 5 * 4).clamp(SHORTEST_USE, LONGEST_USE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_renewed_at_four_fifths_of_its_life_or_daily() {
        let ages = [0, 600, 365 * 24 * 3600].map(|seconds| renewal_age(Duration::from_secs(seconds)).as_secs());
        assert_eq!(ages, [10, 480, 24 * 3600]);
    }

    #[test]
    fn a_token_that_nothing_renewed_is_not_due_again() {
        let at = |seconds: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let due =
            |renew_at| Token { asked: Default::default(), text: String::new(), expires: Time::default(), renew_at };
        let mut tokens = vec![due(at(10)), due(at(20))];
        let renewals = [5, 10, 20].map(|now| next_renewal(&mut tokens, at(now)));
        assert_eq!(renewals, [Some(at(10)), Some(at(20)), None]);
    }
}
