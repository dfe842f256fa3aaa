//! How an aggregated server learns who is calling: this server's certificate, and headers that name the user.

use std::net::SocketAddr;

use coracle_auth::{Authority, Credential};
use coracle_client::{Client, PatchKind, Request, Verb};
use coracle_model::{Status, User, resource};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Api;
use crate::connect::read_json;
use crate::connect::upstream::{self, Tls};

const COMMON_NAME: &str = "front-proxy-client";
const USER: &str = "X-Remote-User";
const UID: &str = "X-Remote-Uid";
const GROUP: &str = "X-Remote-Group";
const EXTRA: &str = "X-Remote-Extra-";

pub(super) struct FrontProxy {
    authority: Authority,
    credential: Option<Credential>,
}

impl FrontProxy {
    /// Opens the CA, and tells aggregated servers in the ConfigMap that they read how to trust it.
    pub async fn publish(api: &Api, client: &Client) -> Result<Self, Status> {
        const NAME: &str = "extension-apiserver-authentication";
        let pki = api.config.auth.pki().clone();
        let opening = tokio::task::spawn_blocking(move || pki.front_proxy_authority());
        let authority =
            opening.await.map_err(Status::internal)?.map_err(|cause| Status::internal(format!("{cause:#}")))?;
        let list = |item: &str| json!([item]).to_string();
        let data = json!({
            "client-ca-file": api.config.auth.pki().ca_pem(),
            "requestheader-client-ca-file": authority.certificate_pem(),
            "requestheader-allowed-names": list(COMMON_NAME),
            "requestheader-username-headers": list(USER),
            "requestheader-uid-headers": list(UID),
            "requestheader-group-headers": list(GROUP),
            "requestheader-extra-headers-prefix": list(EXTRA),
        });
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
        let apply = Request::new(Verb::Patch(PatchKind::Apply), resource::CONFIG_MAPS, "kube-system", NAME);
        client.call(apply.param("fieldManager", "kube-apiserver").param("force", "true").body(config)).await?;
        Ok(Self { authority, credential: None })
    }

    /// The client certificate, made when it is first needed and again when it falls due.
    pub fn credential(&mut self) -> Result<&Credential, Status> {
        let credential = self.authority.keep_current(&mut self.credential, COMMON_NAME, None);
        credential.map_err(|cause| Status::internal(format_args!("{cause:#}")))
    }
}

pub(super) fn identity(user: &User) -> Result<HeaderMap, Status> {
    let mut lines = vec![(USER.to_owned(), &user.name)];
    lines.extend((!user.uid.is_empty()).then(|| (UID.into(), &user.uid)));
    lines.extend(user.groups.iter().map(|group| (GROUP.into(), group)));
    for (key, values) in &user.extra {
        lines.extend(
            values.iter().map(|value| (format!("{EXTRA}{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value)),
        );
    }
    let mut headers = HeaderMap::new();
    for (name, value) in lines {
        let line = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value.as_str()).ok());
        line.and_then(|(name, value)| headers.try_append(name, value).ok())
            .ok_or_else(|| Status::bad_request(format!("the caller's identity does not fit in the header {name}")))?;
    }
    Ok(headers)
}

/// Reads a JSON document of at most `limit` bytes, in this server's own name.
pub(super) async fn get(address: SocketAddr, tls: &Tls, path: &str, limit: usize) -> Result<Value, Status> {
    let mut request = http::Request::get(path).body(coracle_client::full_body("")).map_err(Status::internal)?;
    *request.headers_mut() = identity(&User::new("system:kube-aggregator", &[User::MASTERS]))?;
    read_json(upstream::send(address, Some(tls.clone()), None, request).await?, limit).await
}
