//! What a worker remembers, so that it starts again with no token.

use std::path::PathBuf;

use anyhow::{Context, Result};
use coracle_auth::Credential;
use coracle_client::Access;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, read_json, write_private};

/// On every server's certificate, so that any address or name leads to one.
pub const SERVER_NAME: &str = "kubernetes";
const MOST_SERVERS: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub node_name: String,
    /// URLs, with those that were last known to be live first.
    pub servers: Vec<String>,
    pub authority: String,
    pub key: String,
    /// The key is kept from before it is certified, so that a join that was cut short can go on.
    pub certificate: Option<String>,
}

impl Membership {
    pub fn path(folder: &Folder) -> PathBuf {
        folder.pki().join("worker.json")
    }

    pub fn stored(folder: &Folder) -> Result<Option<Self>> {
        read_json(&Self::path(folder))
    }

    pub fn store(&self, folder: &Folder) -> Result<()> {
        write_private(&Self::path(folder), &serde_json::to_vec_pretty(self)?)
    }

    /// Those that have gone are kept behind, since they may be the first to come back.
    pub fn prefer(&mut self, mut servers: Vec<String>) {
        self.servers.retain(|known| !servers.contains(known));
        servers.append(&mut self.servers);
        servers.truncate(MOST_SERVERS);
        self.servers = servers;
    }

    pub fn credential(&self) -> Result<Credential> {
        Credential::new(self.certificate.clone().context("the node has no certificate")?, self.key.clone())
    }

    pub fn access(&self) -> Access {
        Access {
            server: self.servers.first().cloned().unwrap_or_default(),
            server_name: Some(SERVER_NAME.into()),
            authority: Some(self.authority.clone().into()),
            certificate: self.certificate.clone().map(Into::into),
            key: Some(self.key.clone().into()),
            ..Access::default()
        }
    }
}
