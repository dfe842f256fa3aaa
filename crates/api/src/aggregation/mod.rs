//! Aggregated APIs: an APIService hands one group version to a server behind a Service.

mod availability;
mod front_proxy;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Body, Https};
use coracle_model::{Status, Str, User};
use http::{Request, Response};
use serde_json::Value;

pub(crate) use availability::keep_current;

use crate::Api;
use crate::connect::upstream::{self, Tls};

const LARGEST_OPENAPI: usize = 32 << 20;
const OPENAPI_TIME: Duration = Duration::from_secs(30);

/// A group version that another server answers.
pub(crate) struct Remote {
    pub group: Str,
    pub version: Str,
    /// Of the group, and of the version within it. Higher comes first.
    priority: (i64, i64),
    backend: Result<Backend, Unavailable>,
}

struct Backend {
    address: SocketAddr,
    tls: Tls,
    https: Https,
    /// Its APIResourceList.
    resources: Value,
}

struct Unavailable {
    reason: &'static str,
    message: String,
}

impl Api {
    pub(crate) fn remote(&self, group: &str, version: &str) -> Option<Arc<Remote>> {
        self.remotes.load().iter().find(|remote| remote.group == group && remote.version == version).cloned()
    }
}

impl Remote {
    fn backend(&self) -> Result<&Backend, Status> {
        self.backend.as_ref().map_err(|unavailable| {
            let (group, version, why) = (&self.group, &self.version, &unavailable.message);
            Status::unavailable(format!(
                "the server is currently unable to handle the request: {group}/{version}: {why}"
            ))
        })
    }

    pub fn resources(&self) -> Result<&Value, Status> {
        self.backend().map(|backend| &backend.resources)
    }

    /// The server's OpenAPI v3 document for this group version. Its clients need only the right to read `/openapi`.
    pub async fn openapi(&self) -> Result<Value, Status> {
        let backend = self.backend()?;
        let path = format!("/openapi/v3/apis/{}/{}", self.group, self.version);
        let response = front_proxy::get(backend.address, &backend.tls, &path, LARGEST_OPENAPI);
        let late = |_| Status::timeout(format_args!("reading {path} from its server"));
        tokio::time::timeout(OPENAPI_TIME, response).await.map_err(late)?
    }

    /// A transport that calls the server on behalf of `user`.
    pub fn transport(&self, user: &User) -> Result<Https, Status> {
        Ok(self.backend()?.https.with_headers(front_proxy::identity(user)?))
    }

    /// Passes on a request that has been authorized and stripped of its credentials.
    pub async fn serve(
        &self,
        user: &User,
        client: SocketAddr,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let backend = self.backend()?;
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        request.headers_mut().extend(front_proxy::identity(user)?);
        upstream::send(backend.address, Some(backend.tls.clone()), Some(client.ip()), request).await
    }
}
