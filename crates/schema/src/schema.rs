//! The one description of a type, for built-in kinds and custom resources alike.

/// A cheap handle on a type's description. A built-in one is read from the field table on first use.
#[derive(Clone, Debug)]
pub struct Schema(());

impl Schema {
    /// A built-in kind, such as `("apps/v1", "Deployment")` or `("v1", "PodList")`. `Status`, `DeleteOptions` and the
    /// other kinds of `meta.k8s.io` are found under any `api_version`. Look it up once and keep it.
    pub fn builtin(_api_version: &str, _kind: &str) -> Option<Schema> {
        todo!()
    }

    /// Whether the type has a protobuf form. Custom resources have none, and take no strategic merge patch either.
    pub fn is_builtin(&self) -> bool {
        todo!()
    }
}
