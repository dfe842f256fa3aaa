//! Finds the logins for a registry in a pod's `imagePullSecrets`.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coracle_model::resource::SECRETS;
use coracle_runtime::{Credentials, ImageName};
use serde_json::Value;

use super::Handle;
use crate::spec::Pod;

pub async fn for_image(handle: &Arc<Handle>, pod: &Pod, image: &ImageName) -> Vec<Credentials> {
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for name in pod.spec.image_pull_secrets.iter().map(|secret| secret.name.as_str()).filter(|name| !name.is_empty()) {
        match handle.node.sources.get(handle, SECRETS, handle.neighbour(name)).await {
            Ok(Some(secret)) => {
                let files = secret.entries(SECRETS);
                let configs = [".dockerconfigjson", ".dockercfg"].into_iter().filter_map(|key| files.get(key));
                found.extend(configs.flat_map(|config| logins(config, image)));
            }
            _ => missing.push(name),
        }
    }
    if !missing.is_empty() {
        let message = format!(
            "Unable to retrieve some image pull secrets ({}); attempting to pull the image may not succeed.",
            missing.join(", ")
        );
        handle.warn("", "FailedToRetrieveImagePullSecret", message);
    }
    found
}

/// The entries of a Docker configuration that cover `image`, the most specific first.
fn logins(config: &[u8], image: &ImageName) -> Vec<Credentials> {
    let config: Value =
        serde_json::from_slice(config.strip_prefix("\u{feff}".as_bytes()).unwrap_or(config)).unwrap_or_default();
    let entries = config.get("auths").unwrap_or(&config).as_object().into_iter().flatten();
    let mut entries: Vec<_> = entries.filter(|(address, _)| covers(address, image)).collect();
    entries.sort_by_key(|(address, _)| std::cmp::Reverse(location(address).1.len()));
    entries.into_iter().filter_map(|(_, entry)| login(entry)).collect()
}

fn login(entry: &Value) -> Option<Credentials> {
    let joined = entry["auth"].as_str().and_then(|auth| String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok());
    let apart = || entry["username"].as_str().zip(entry["password"].as_str());
    let (username, password) = joined.as_deref().and_then(|joined| joined.split_once(':')).or_else(apart)?;
    Some(Credentials { username: username.into(), password: password.into() })
}

/// The host and the path of an entry, without the scheme and API version that people paste with them.
fn location(address: &str) -> (&str, &str) {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    let path = match path.split_once('/').unwrap_or((path, "")) {
        ("v1" | "v2", rest) => rest,
        _ => path,
    };
    (
        if matches!(host, "index.docker.io" | "registry-1.docker.io") { "docker.io" } else { host },
        path.trim_matches('/'),
    )
}

fn covers(address: &str, image: &ImageName) -> bool {
    let (host, path) = location(address);
    let (pattern, registry) = (host.split(['.', ':']), image.registry().split(['.', ':']));
    let part_matches = |(pattern, part): (&str, &str)| match pattern.split_once('*') {
        Some((start, end)) => part.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == part,
    };
    let is_under_path =
        image.repository().strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    host.contains(':') == image.registry().contains(':')
        && pattern.clone().count() == registry.clone().count()
        && pattern.zip(registry).all(part_matches)
        && (path.is_empty() || is_under_path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_goes_only_to_the_registry_that_it_names() {
        let user = |name: &str| json!({"username": name, "password": "p"});
        let config = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:p:q")},
            "*.example.com": user("any"),
            "a.example.com/team": user("team"),
            "localhost:5000": user("local"),
        }});
        let users = |image: &str| {
            let logins = logins(config.to_string().as_bytes(), &image.parse().unwrap());
            logins.into_iter().map(|login| login.username).collect::<Vec<_>>()
        };
        assert_eq!(users("nginx"), ["hub"]);
        assert_eq!(users("a.example.com/team/app"), ["team", "any"]);
        assert_eq!(users("a.example.com/teamwork"), ["any"]);
        assert_eq!(users("localhost:5000/app"), ["local"]);
        for stranger in ["example.com/app", "a.example.com.evil.io/app", "localhost:5001/app", "a.example.com:1/app"] {
            assert!(users(stranger).is_empty(), "{stranger}");
        }
    }
}
