//! TLS certificates from Secrets, chosen by the name that a client asks for.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use anyhow::Context as _;
use arc_swap::ArcSwap;
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_client::{Cache, Client, Queue, Scope, tls};
use coracle_model::ObjectKey;
use coracle_model::resource::SECRETS;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::routes::ByHost;
use super::views::{TlsData, TlsSecret};
use crate::problems::Problem;

#[derive(Default)]
pub struct Certificates(pub ArcSwap<ByHost<Arc<CertifiedKey>>>);

impl fmt::Debug for Certificates {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Certificates")
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        static SELF_SIGNED: LazyLock<Option<Arc<CertifiedKey>>> = LazyLock::new(self_signed);
        let found = self.0.load().matching(hello.server_name().unwrap_or_default()).next().cloned();
        found.or_else(|| SELF_SIGNED.clone())
    }
}

fn self_signed() -> Option<Arc<CertifiedKey>> {
    let made = rcgen::generate_simple_self_signed(["ingress.coracle.local".to_owned()]).ok()?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    CertifiedKey::from_der(vec![made.cert.der().clone()], key, &tls::provider()).ok().map(Arc::new)
}

/// Watches only the Secrets that Ingresses name.
#[derive(Default)]
pub struct Secrets(HashMap<ObjectKey, Watched>);

struct Watched {
    cache: Cache<TlsSecret>,
    /// With the resource version that it was read from.
    parsed: Option<(u64, Result<Arc<CertifiedKey>, String>)>,
}

impl Secrets {
    /// Returns once all of `keys` can be asked for. A change in one wakes `queue`.
    pub async fn watch(&mut self, keys: Vec<ObjectKey>, client: &Client, queue: &Queue<Option<ObjectKey>>) {
        let mut before = std::mem::take(&mut self.0);
        for key in keys {
            self.0.entry(key).or_insert_with_key(|key| {
                before.remove(key).unwrap_or_else(|| {
                    let cache = Cache::start(client, SECRETS, Scope::object(key));
                    queue.follow(&cache, |_| [None]);
                    Watched { cache, parsed: None }
                })
            });
        }
        for watched in self.0.values() {
            watched.cache.synced().await;
        }
    }

    pub fn certificate(&mut self, key: &ObjectKey) -> Result<Arc<CertifiedKey>, Problem> {
        let missing = || Problem::new("SecretNotFound", format!("TLS secret {:?} not found", key.name));
        let watched = self.0.get_mut(key).ok_or_else(missing)?;
        let secret = watched.cache.get(key).ok_or_else(missing)?;
        let version = secret.metadata.resource_version;
        watched.parsed.take_if(|(read_from, _)| *read_from != version);
        let read = || (version, parse(&secret.data).map_err(|error| format!("{error:#}")));
        let (_, parsed) = watched.parsed.get_or_insert_with(read);
        parsed
            .clone()
            .map_err(|cause| Problem::new("InvalidCertificate", format!("TLS secret {:?}: {cause}", key.name)))
    }
}

/// Errors from decoding are left out, as they may quote the key.
fn parse(data: &TlsData) -> anyhow::Result<Arc<CertifiedKey>> {
    let pem = |encoded| {
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec()
    };
    let chain = tls::certificates(&pem(&data.certificate)).ok().filter(|chain| !chain.is_empty());
    let chain = chain.context("tls.crt holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(&pem(&data.key)).ok().context("tls.key holds no PEM private key")?;
    let key = tls::provider().key_provider.load_private_key(key).context("tls.key cannot be used")?;
    // rustls's own check refuses version 1 certificates, which `openssl x509 -req` makes and clients accept.
    let (_, leaf) = X509Certificate::from_der(&chain[0]).ok().context("tls.crt is not an X.509 certificate")?;
    let fits = key.public_key().is_none_or(|public| public.as_ref() == leaf.public_key().raw);
    anyhow::ensure!(fits, "tls.key does not fit tls.crt");
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}
