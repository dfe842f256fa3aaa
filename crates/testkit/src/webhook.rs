//! A webhook that the test itself plays, over HTTPS on the sealed host's loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, Issuer, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

type Answer = dyn Fn(&str, Value) -> Value + Send + Sync;

pub struct Webhook {
    port: u16,
    certificate: String,
}

impl Webhook {
    /// `answer` is given each request's path and body. Start it after the host, whose network it then shares.
    pub fn start(answer: impl Fn(&str, Value) -> Value + Send + Sync + 'static) -> Self {
        // As under envtest, the `caBundle` holds this certificate and not its issuer's.
        let [key, issuer_key] = [KeyPair::generate(), KeyPair::generate()].map(|key| key.expect("a key"));
        let issuer = Issuer::new(CertificateParams::default(), issuer_key);
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("a valid name");
        let certificate = params.signed_by(&key, &issuer).expect("a certificate");
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let config = coracle_client::tls::server().with_no_client_auth();
        let config =
            Arc::new(config.with_single_cert(vec![certificate.der().clone()], key.into()).expect("a valid key"));
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = listener.local_addr().expect("a bound port").port();
        let answer = Arc::new(answer);
        std::thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                let (tls, answer) = (ServerConnection::new(config.clone()).expect("a session"), answer.clone());
                std::thread::spawn(move || serve(StreamOwned::new(tls, socket), &*answer));
            }
        });
        Self { port, certificate: certificate.pem() }
    }

    /// The `clientConfig` that leads to `path` here.
    pub fn client_config(&self, path: &str) -> Value {
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        json!({"url": url, "caBundle": BASE64_STANDARD.encode(&self.certificate)})
    }
}

fn serve(stream: StreamOwned<ServerConnection, TcpStream>, answer: &Answer) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head: Vec<String> =
            (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return Ok(()) };
        let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let request = serde_json::from_reader((&mut stream).take(length.unwrap_or(0))).unwrap_or_default();
        let body = answer(path, request).to_string();
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", body.len());
        stream.get_mut().write_all((head + &body).as_bytes())?;
    }
}
