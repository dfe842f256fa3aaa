//! Acting as another user, each part of whom the caller must be allowed to impersonate.

use coracle_model::{Status, User};

use crate::{Access, Auth};

impl Auth {
    pub(super) async fn impersonate(&self, caller: &User, mut wanted: User) -> Result<User, Status> {
        if wanted.name.is_empty() {
            return Err(Status::bad_request(
                "impersonating groups, a uid or extras needs an Impersonate-User header too",
            ));
        }
        let core = Access { verb: "impersonate", ..Access::new(caller) };
        let more = Access { group: "authentication.k8s.io", version: "v1", ..core };
        let mut parts = vec![match wanted.as_service_account() {
            Some((namespace, name)) => Access { resource: "serviceaccounts", namespace, name, ..core },
            None => Access { resource: "users", name: &wanted.name, ..core },
        }];
        parts.extend(wanted.groups.iter().map(|name| Access { resource: "groups", name, ..core }));
        parts.extend((!wanted.uid.is_empty()).then(|| Access { resource: "uids", name: &wanted.uid, ..more }));
        for (subresource, values) in &wanted.extra {
            parts.extend(values.iter().map(|name| Access { resource: "userextras", subresource, name, ..more }));
        }
        for part in &parts {
            self.authorize(part).await?;
        }

        if wanted.groups.is_empty()
            && let Some((namespace, name)) = wanted.as_service_account()
        {
            wanted.groups = User::service_account(namespace, name).groups;
        }
        let anonymous = User::anonymous();
        if wanted.name == anonymous.name && !wanted.in_group("system:unauthenticated") {
            wanted.groups.extend(anonymous.groups);
        }
        Ok(std::sync::Arc::unwrap_or_clone(super::authenticated(wanted)))
    }
}
