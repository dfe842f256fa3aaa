//! Why an image cannot be had.

use coracle_model::json::Read;
use coracle_model::resource::SECRETS;
use serde_json::{Value, json};

use crate::case::Case;
use crate::container::Container;
use crate::remedy::{change_container, change_pods, kubectl, quoted};
use crate::words::some_of;
use crate::{Cause, Finding};

/// What runtimes and registries say for each cause, in lowercase. The first row that matches wins.
const SIGNS: [(Cause, &[&str]); 7] = [
    (Cause::ImageWrongPlatform, &["no match for platform", "no matching manifest", "not for linux"]),
    (Cause::RegistryRateLimit, &["toomanyrequests", "too many requests", "rate limit"]),
    (Cause::RegistryUnknownHost, &["no such host", "server misbehaving", "dns error", "failed to lookup", "lookup "]),
    (Cause::RegistryUntrusted, &["x509", "certificate", "http response to https", "tls:", "corrupt message"]),
    (
        Cause::RegistryUnreachable,
        &["refused", "timeout", "timed out", "unreachable", "no route", "connection reset", "deadline exceeded"],
    ),
    (
        Cause::ImageUnauthorized,
        &["unauthorized", "forbidden", "access denied", "authorization failed", "basic auth", "insufficient_scope"],
    ),
    (Cause::ImageNotFound, &["not found", "manifest unknown", "name unknown", "notfound"]),
];

fn registry_of(image: &str) -> &str {
    image
        .split_once('/')
        .map(|(first, _)| first)
        .filter(|first| first.contains(['.', ':']) || *first == "localhost")
        .unwrap_or("docker.io")
}

pub(super) fn explain<'a>(case: &mut Case<'a>, workload: &'a Value, container: Container<'a>) -> Option<Finding> {
    let (image, registry) = (container.spec["image"].text(), registry_of(container.spec["image"].text()));
    let is_failure =
        |event: &Value| container.is_subject_of(event) && event["message"].text().contains("Failed to pull");
    let message = case
        .event(container.pod, &["Failed"], is_failure)
        .unwrap_or(container.status.at("state.waiting.message").text());
    // The image's own name says nothing, whatever words are in it.
    let is_its_name = |word: &&str| word.contains(image) && word.contains(['/', '"']);
    let words = Vec::from_iter(message.split(' ').filter(|word| !is_its_name(word))).join(" ").to_lowercase();
    let cause = match container.waiting_reason() {
        "InvalidImageName" => Cause::ImageNameInvalid,
        "ErrImageNeverPull" => Cause::ImageNeverPulled,
        _ => SIGNS
            .iter()
            .find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)))
            .map_or(Cause::ImagePullFailed, |row| row.0),
    };
    let set = |fields| change_container(workload, container.name(), fields);
    let (summary, fix) = match cause {
        Cause::ImageNameInvalid => (
            format!("{image:?} is not a valid image name."),
            "Write [REGISTRY/]NAME[:TAG] in lowercase, with no spaces, no https:// and no unfilled placeholder.".into(),
        ),
        Cause::ImageNeverPulled => (
            format!("The image {image} is not on the node, and imagePullPolicy is Never."),
            format!(
                "Load it onto the node (on Coracle: docker save {} | sudo coracle image import), or let it be pulled:{}",
                quoted(image),
                set(json!({"imagePullPolicy": "IfNotPresent"}))
            ),
        ),
        Cause::ImageNotFound => (
            format!("The image {image} is not found in its registry, {registry}."),
            "Correct the name or tag, or push the image.".into(),
        ),
        Cause::ImageUnauthorized => unauthorized(case, workload, container.pod, image),
        Cause::RegistryUnknownHost => (
            format!("The node cannot reach the registry of {image}: the name {registry} does not resolve."),
            "Correct the registry's name, or the node's DNS.".into(),
        ),
        Cause::RegistryUnreachable => (
            format!(
                "The node cannot reach the registry {registry} for {image}: {}.",
                if words.contains("refused") { "connection refused" } else { "no answer" }
            ),
            "Start the registry or correct its address. The node pulls, so `localhost` is the node, \
             and a proxy must be set there."
                .into(),
        ),
        Cause::RegistryUntrusted => (
            format!("The node does not trust the TLS of the registry {registry}, so it cannot pull {image}."),
            "Serve the registry over HTTPS and give the node its CA (on Coracle: --registry-ca).".into(),
        ),
        Cause::RegistryRateLimit => (
            format!("The registry {registry} is limiting pulls, so {image} has to wait."),
            "Log in with imagePullSecrets, or pull through a mirror (on Coracle: --registry-mirror).".into(),
        ),
        Cause::ImageWrongPlatform => (
            format!("The image {image} is not built for the node's processor."),
            "Build it for that platform too, for example with \
             `docker buildx build --platform linux/amd64,linux/arm64`."
                .into(),
        ),
        _ => (
            format!("The node cannot pull {image}: {}", message.rsplit(": ").next()?),
            "Mend what the node reports.".into(),
        ),
    };
    Some(Finding::new(cause, summary, fix).shown_by([message]))
}

/// The pull secrets that a pod names and that are known not to exist.
pub(super) fn missing_pull_secrets<'a>(case: &mut Case<'a>, pod: &'a Value) -> Vec<&'a str> {
    let named = pod.at("spec.imagePullSecrets").items().iter().map(|secret| secret["name"].text());
    named.filter(|name| case.get_if_allowed(SECRETS, name) == Some(None)).collect()
}

fn unauthorized<'a>(case: &mut Case<'a>, workload: &Value, pod: &'a Value, image: &str) -> (String, String) {
    let (registry, missing) = (registry_of(image), missing_pull_secrets(case, pod));
    let create = |name| {
        let server = format!("--docker-server={registry}");
        kubectl(
            case.namespace,
            &[
                "create",
                "secret",
                "docker-registry",
                name,
                &server,
                "--docker-username=USER",
                "--docker-password=PASSWORD",
            ],
        )
    };
    let (reason, fix) = match (missing.first(), pod.at("spec.imagePullSecrets").items()) {
        (Some(name), _) => (format!("the pull secret {name} does not exist"), format!("Create it:{}", create(name))),
        (None, []) => {
            let name_it = change_pods(workload, json!({"imagePullSecrets": [{"name": "registry-login"}]}));
            let fix = format!(
                "Check the image's name, since a wrong one gets the same answer. If it is private, log in:{}{name_it}",
                create("registry-login")
            );
            ("the pod has no imagePullSecrets".into(), fix)
        }
        (None, named) => (
            format!("no login in {} is accepted", some_of(named.iter().map(|secret| secret["name"].text()))),
            format!(
                "Check that the secret is of type kubernetes.io/dockerconfigjson, is for {registry}, and has not expired."
            ),
        ),
    };
    (format!("The registry {registry} answers unauthorized for {image}, and {reason}."), fix)
}
