//! What the controller reads of Ingresses, IngressClasses and Secrets.

use coracle_client::view;
use coracle_model::service::LoadBalanced;
use coracle_model::{Meta, Str};
use serde::Deserialize;

view!(Ingress, IngressClass, TlsSecret);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ingress {
    pub metadata: Meta,
    pub spec: IngressSpec,
    pub status: LoadBalanced,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub ingress_class_name: Option<Str>,
    pub default_backend: Option<Backend>,
    pub tls: Vec<Tls>,
    pub rules: Vec<HostRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub hosts: Vec<Str>,
    pub secret_name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HostRule {
    pub host: Str,
    pub http: HttpRule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HttpRule {
    pub paths: Vec<PathRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PathRule {
    pub path: Str,
    pub path_type: Str,
    pub backend: Backend,
}

#[derive(Default, Deserialize)]
pub struct Backend {
    /// `None` for a `resource` backend.
    pub service: Option<ServiceBackend>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceBackend {
    pub name: Str,
    pub port: BackendPort,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct BackendPort {
    pub name: Str,
    pub number: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IngressClass {
    pub metadata: Meta,
    pub spec: IngressClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IngressClassSpec {
    pub controller: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TlsSecret {
    pub metadata: Meta,
    pub data: TlsData,
}

/// Both are PEM in base64.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TlsData {
    #[serde(rename = "tls.crt")]
    pub certificate: String,
    #[serde(rename = "tls.key")]
    pub key: String,
}
