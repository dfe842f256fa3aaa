//! The keywords that Kubernetes adds to OpenAPI.

pub(crate) const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub(crate) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub(crate) const KINDS: &str = "x-kubernetes-group-version-kind";
pub(crate) const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
pub(crate) const LIST_TYPE: &str = "x-kubernetes-list-type";
pub(crate) const MAP_TYPE: &str = "x-kubernetes-map-type";
pub(crate) const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
pub(crate) const VALIDATIONS: &str = "x-kubernetes-validations";
