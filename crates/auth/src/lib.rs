//! Who is calling, and may they: the cluster's certificates, the authenticators and the authorizers.
//!
//! The API server asks [`Auth::peer`] once per connection, then [`Auth::authenticate`] and [`Auth::authorize`] for
//! each request. Calls from inside the process skip to `authorize`.

mod authn;
mod authz;
mod cluster;
pub mod csr;
mod expression;
mod jwt;
mod memo;
pub mod nodes;
mod options;
mod pki;
mod remote;
mod reviews;
mod tls;

use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_client::{Caches, Client};

pub use authn::Peer;
pub use authz::{Access, loop_user, node_user};
pub use options::{Mode, Options};
pub use pki::{Authority, Credential, Pki};
pub use rcgen::ExtendedKeyUsagePurpose as Usage;

pub struct Auth {
    pki: Arc<Pki>,
    options: Options,
    cluster: Arc<cluster::Cluster>,
    authenticators: authn::Authenticators,
    authorizers: authz::Authorizers,
    /// What the API shows to nodes. It is made on first use.
    node_client: parking_lot::Mutex<Option<Credential>>,
}

impl Auth {
    /// Reads the files that `options` names. Members of `system:masters` get in from now on, and others wait for
    /// [`Self::start`].
    pub fn new(pki: Arc<Pki>, options: &Options) -> Result<Arc<Self>> {
        let cluster = Arc::<cluster::Cluster>::default();
        let authorizers = authz::Authorizers::new(options, &cluster)?;
        Ok(Arc::new(Self {
            authenticators: authn::Authenticators::new(&pki, options, &cluster, authorizers.allows_anyone())?,
            authorizers,
            node_client: Default::default(),
            options: options.clone(),
            cluster,
            pki,
        }))
    }

    /// Connects to the API with a `client` in `system:masters`, and stores the default roles that are missing.
    /// The built-in loops and nodes need not wait for it.
    pub async fn start(&self, client: Client, caches: &Caches) -> Result<()> {
        self.cluster.connect(client, caches);
        self.authorizers.start().await.context("storing the default roles")
    }

    pub fn pki(&self) -> &Arc<Pki> {
        &self.pki
    }

    /// Offers HTTP/2 and 1.1, with a certificate for `hosts`, which are DNS names and IP addresses.
    pub fn tls(&self, hosts: &[String]) -> Result<Arc<rustls::ServerConfig>> {
        tls::server_config(&self.pki, hosts, &self.options)
    }
}
