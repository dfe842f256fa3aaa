//! The HTTP, HTTPS and gRPC requests of probes. Each has a connection of its own, and uses no proxy.

use std::fmt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use coracle_runtime::Connection;
use http::header::{ACCEPT, CONNECTION, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use url::{Position, Url};

use crate::spec::NetworkAction;

const MOST_REDIRECTS: usize = 10;
const LONGEST_BODY: usize = 10 * 1024;

pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Endpoint {
    pub async fn connect(&self) -> Result<TcpStream, String> {
        let connected = coracle_client::dial::connect(&self.host, self.port).await;
        connected.map_err(|error| match error.raw_os_error() {
            Some(_) => format!("dial tcp {self}: connect: {}", error.kind()),
            None => format!("dial tcp {self}: {error}"),
        })
    }
}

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
        let agent = if is_hook { "kube-lifecycle/1.34" } else { "kube-probe/1.34" };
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
            let _ = Limited::new(body, LONGEST_BODY).collect().await;
            Ok(head)
        };
        driving(connection, exchange).await
    }
}

/// Runs `exchange` and its connection together, so that dropping one drops both.
async fn driving<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let connection = async {
        connection.await;
        std::future::pending().await
    };
    tokio::select! {
        result = exchange => result,
        never = connection => never,
    }
}

/// Calls `grpc.health.v1.Health/Check`.
pub async fn grpc_health(to: &Endpoint, service: &str) -> Result<(), String> {
    let socket = to.connect().await.map_err(|error| format!("failed to connect service \"{to}\": {error}"))?;
    let call = async {
        let request = Request::post(format!("http://{to}/grpc.health.v1.Health/Check"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header(USER_AGENT, "kube-probe/1.34")
            .body(Full::new(health_request(service)))?;
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, LONGEST_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
            // A call that fails at once has its status in the headers.
            let ending = body.trailers().unwrap_or(&head.headers);
            let text = |name| ending.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            anyhow::ensure!(text("grpc-status") == "0", "code {} {}", text("grpc-status"), text("grpc-message"));
            Ok(body.to_bytes())
        };
        driving(connection, exchange).await
    };
    let reply = call.await.map_err(|error: anyhow::Error| format!("health rpc probe failed: {error:#}"))?;
    // After the five bytes of framing comes field 1, the serving status.
    let status = match reply.get(5..7) {
        Some([0x08, 1]) => return Ok(()),
        Some([0x08, 2]) => "NOT_SERVING",
        Some([0x08, 3]) => "SERVICE_UNKNOWN",
        _ => "UNKNOWN",
    };
    Err(format!("service unhealthy (responded with {status:?})"))
}

/// A framed message whose field 1 is the service's name.
fn health_request(service: &str) -> Bytes {
    let (mut message, mut length) = (vec![0x0a], service.len());
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend_from_slice(service.as_bytes());
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat().into()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::Response;
    use hyper::body::Incoming;
    use hyper::service::service_fn;
    use hyper_util::server::conn::auto;

    use super::*;

    /// Redirects as its path asks, and is healthy for the gRPC service `up` alone.
    async fn serve() -> Endpoint {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let answer = |request: Request<Incoming>| async move {
            let (head, body) = request.into_parts();
            let response = match head.uri.path() {
                "/here" => Response::builder().status(302).header(LOCATION, "/teapot"),
                "/away" => Response::builder().status(302).header(LOCATION, "http://127.0.0.2/teapot"),
                "/loop" => Response::builder().status(302).header(LOCATION, "/loop"),
                "/teapot" if head.headers[HOST] == "shop.test" => Response::builder().status(418),
                _ => Response::builder(),
            };
            let status = if body.collect().await.unwrap().to_bytes() == b"\0\0\0\0\x04\x0a\x02up"[..] { 1 } else { 2 };
            let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
            let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 8, status]));
            response.body(body.with_trailers(std::future::ready(Some(Ok::<_, Infallible>(trailers)))))
        };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = auto::Builder::new(TokioExecutor::new());
                tokio::spawn(async move { server.serve_connection(TokioIo::new(socket), service_fn(answer)).await });
            }
        });
        Endpoint { host: "127.0.0.1".into(), port }
    }

    #[tokio::test]
    async fn redirects_are_followed_only_on_the_same_host() {
        let to = serve().await;
        let get = async |path: &str| {
            let action = serde_json::json!({"path": path, "httpHeaders": [{"name": "Host", "value": "shop.test"}]});
            Get::new(&to, &serde_json::from_value(action).unwrap())?.send(false).await.map(|status| status.as_u16())
        };
        assert_eq!((get("here").await, get("/away").await), (Ok(418), Ok(302)));
        assert!(get("/loop").await.unwrap_err().ends_with("stopped after 10 redirects"));
    }

    #[tokio::test]
    async fn grpc_health_is_asked_of_the_named_service() {
        let to = serve().await;
        assert_eq!(grpc_health(&to, "up").await, Ok(()));
        assert_eq!(grpc_health(&to, "").await.unwrap_err(), r#"service unhealthy (responded with "NOT_SERVING")"#);
    }
}
