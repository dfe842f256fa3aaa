//! The HTTP and HTTPS requests of probes and hooks.

use std::fmt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use coracle_client::read_body;
use coracle_runtime::Connection;
use http::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Position, Url};

use super::connection::{Endpoint, LONGEST_BODY, PROBE_AGENT, driving};
use crate::spec::NetworkAction;

const MOST_REDIRECTS: usize = 10;

pub struct Get {
    url: Url,
    headers: HeaderMap,
}

impl fmt::Display for Get {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (url, port) = (&self.url, self.url.port_or_known_default().unwrap_or_default());
        write!(f, "Get \"{}:{port}{}\"", &url[..Position::AfterHost], &url[Position::BeforePath..])
    }
}

impl Get {
    pub fn new(to: &Endpoint, action: &NetworkAction) -> Result<Self, String> {
        let scheme = if action.scheme == "HTTPS" { "https" } else { "http" };
        let text = format!("{scheme}://{to}/{}", action.path.strip_prefix('/').unwrap_or(&action.path));
        let mut headers = HeaderMap::new();
        for header in &action.http_headers {
            let name = HeaderName::try_from(&header.name).ok();
            let value = HeaderValue::try_from(header.value.as_deref().unwrap_or_default()).ok();
            let (name, value) = name.zip(value).ok_or_else(|| format!("invalid header {:?}", header.name))?;
            headers.try_append(name, value).map_err(|error| error.to_string())?;
        }
        Ok(Self { url: text.parse().map_err(|error| format!("{text}: {error}"))?, headers })
    }

    /// Follows redirects only while they stay on the host.
    pub async fn send(&self, is_hook: bool) -> Result<StatusCode, String> {
        let mut url = self.url.clone();
        for _ in 0..MOST_REDIRECTS {
            let answer = self.send_to(&url, is_hook).await.map_err(|error| format!("{self}: {error:#}"))?;
            let location = answer.headers.get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            match location.filter(|next| answer.status.is_redirection() && next.host() == self.url.host()) {
                Some(next) => url = next,
                None => return Ok(answer.status),
            }
        }
        Err(format!("{self}: stopped after {MOST_REDIRECTS} redirects"))
    }

    async fn send_to(&self, url: &Url, is_hook: bool) -> anyhow::Result<http::response::Parts> {
        static TLS: LazyLock<TlsConnector> =
            LazyLock::new(|| Arc::new(coracle_client::tls::trusting_any().with_no_client_auth()).into());
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let to = Endpoint { host, port: url.port_or_known_default().unwrap_or_default() };
        let socket = to.connect().await.map_err(anyhow::Error::msg)?;
        let socket: Box<dyn Connection> = match url.scheme() {
            "https" => Box::new(TLS.connect(ServerName::try_from(to.host.clone())?, socket).await?),
            _ => Box::new(socket),
        };
        let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery]).body(Empty::<Bytes>::new())?;
        *request.headers_mut() = self.headers.clone();
        let agent = if is_hook { "kube-lifecycle/1.34" } else { PROBE_AGENT };
        for (name, value) in
            [(HOST, to.to_string().as_str()), (USER_AGENT, agent), (ACCEPT, "*/*"), (CONNECTION, "close")]
        {
            request.headers_mut().try_entry(name)?.or_try_insert(value.try_into()?)?;
        }
        let (mut sender, connection) =
            http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(socket)).await?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            // The status is the verdict. The body is read so that the server sees no reset.
            let _ = read_body(body, LONGEST_BODY).await;
            Ok(head)
        };
        driving(connection, exchange).await
    }
}

#[cfg(test)]
mod tests {
    use http::Response;
    use hyper::body::Incoming;
    use hyper::service::service_fn;

    use super::*;

    async fn redirect(request: Request<Incoming>) -> http::Result<Response<Empty<Bytes>>> {
        let response = match request.uri().path() {
            "/here" => Response::builder().status(302).header(LOCATION, "/teapot"),
            "/away" => Response::builder().status(302).header(LOCATION, "http://127.0.0.2/teapot"),
            "/loop" => Response::builder().status(302).header(LOCATION, "/loop"),
            "/teapot" if request.headers()[HOST] == "shop.test" => Response::builder().status(418),
            _ => Response::builder(),
        };
        response.body(Empty::new())
    }

    #[tokio::test]
    async fn redirects_are_followed_only_on_the_same_host() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let to = Endpoint { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = hyper::server::conn::http1::Builder::new();
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service_fn(redirect)));
            }
        });
        let get = async |path: &str| {
            let action = serde_json::json!({"path": path, "httpHeaders": [{"name": "Host", "value": "shop.test"}]});
            Get::new(&to, &serde_json::from_value(action).unwrap())?.send(false).await.map(|status| status.as_u16())
        };
        assert_eq!((get("here").await, get("/away").await), (Ok(418), Ok(302)));
        assert!(get("/loop").await.unwrap_err().ends_with("stopped after 10 redirects"));
    }
}
