//! Merges a pod's and a container's security contexts into what the runtime enforces.

use std::path::{Component, Path};

use anyhow::{anyhow, bail, ensure};
use coracle_runtime::{Capabilities, Seccomp, Security};

use crate::node::support;
use crate::spec::{Container, Pod};

/// `profiles` is the folder of `Localhost` seccomp profiles.
pub fn of(pod: &Pod, container: &Container, image_user: &str, profiles: &Path) -> anyhow::Result<Security> {
    let (shared, own) = (&pod.spec.security_context, &container.security_context);
    // Admission has seen the others, but an ephemeral container comes later.
    support::check_context(own).map_err(|why| anyhow!(why.message))?;
    let run_as_user = own.run_as_user.or(shared.run_as_user);
    if own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
        let who = format!("(pod: {:?}, container: {})", pod.describe(), container.name);
        let image_user = image_user.split(':').next().unwrap_or_default();
        match (run_as_user, image_user.parse::<u32>()) {
            (Some(0), _) => bail!("container's runAsUser breaks non-root policy {who}"),
            (Some(_), _) | (None, Ok(1..)) => {}
            (None, Err(_)) if !image_user.is_empty() => bail!(
                "container has runAsNonRoot and image has non-numeric user ({image_user}), cannot verify user is non-root {who}"
            ),
            (None, _) => bail!("container has runAsNonRoot and image will run as root {who}"),
        }
    }
    let seccomp = match own.seccomp_profile.as_ref().or(shared.seccomp_profile.as_ref()) {
        None => Seccomp::Unconfined,
        Some(profile) if profile.kind == "Unconfined" => Seccomp::Unconfined,
        Some(profile) if profile.kind == "RuntimeDefault" => Seccomp::RuntimeDefault,
        Some(profile) => {
            let path = Path::new(&profile.localhost_profile);
            ensure!(
                path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
                "localhostProfile must stay within its folder"
            );
            Seccomp::Localhost(profiles.join(path))
        }
    };
    Ok(Security {
        run_as_user,
        run_as_group: own.run_as_group.or(shared.run_as_group),
        supplemental_groups: shared.fs_group.iter().chain(&shared.supplemental_groups).copied().collect(),
        strict_groups: shared.supplemental_groups_policy == "Strict",
        capabilities: Capabilities { add: own.capabilities.add.clone(), drop: own.capabilities.drop.clone() },
        privileged: own.privileged,
        no_new_privileges: own.allow_privilege_escalation == Some(false),
        read_only_root: own.read_only_root_filesystem,
        unmasked_proc: own.proc_mount == "Unmasked",
        seccomp,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn non_root_must_be_provable() {
        let user = |own: Value, image_user| {
            let spec = json!({"securityContext": {"runAsNonRoot": true}, "containers": [{"securityContext": own}]});
            let pod: Pod = serde_json::from_value(json!({"spec": spec})).unwrap();
            of(&pod, &pod.spec.containers[0], image_user, Path::new("/")).map(|security| security.run_as_user).ok()
        };
        assert_eq!(user(json!({}), "1000:0"), Some(None));
        assert_eq!(user(json!({"runAsUser": 7}), ""), Some(Some(7)));
        assert_eq!(user(json!({"runAsNonRoot": false}), ""), Some(None));
        for root in ["", "0", "00:5", "nginx", "4294967296"] {
            assert_eq!(user(json!({}), root), None, "{root}");
        }
        assert_eq!(user(json!({"runAsUser": 0}), "1000"), None);
    }
}
