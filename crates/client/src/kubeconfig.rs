//! Reads kubeconfig files by kubectl's rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::prelude::*;
use coracle_files::Document;
use coracle_model::json::Read;
use coracle_model::{nearest, null_as_default};
use serde::Deserialize;
use serde_json::Value;

use crate::plugin::Plugin;

/// Where a cluster is and how to prove who is calling. Certificates and the key are PEM.
#[derive(Clone, Default)]
pub struct Access {
    pub server: String,
    /// The context's namespace, or `default`.
    pub namespace: String,
    /// With none, the machine's roots are trusted.
    pub authority: Option<Vec<u8>>,
    pub trust_any_server: bool,
    pub server_name: Option<String>,
    pub certificate: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub token: Option<String>,
    /// Where `token` came from, if it can be renewed.
    pub plugin: Option<Arc<Plugin>>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    #[serde(deserialize_with = "null_as_default")]
    current_context: String,
    /// The document that sets `current_context`.
    #[serde(skip)]
    current_origin: Option<Arc<Document>>,
    #[serde(deserialize_with = "null_as_default")]
    clusters: Vec<Entry>,
    #[serde(deserialize_with = "null_as_default")]
    users: Vec<Entry>,
    #[serde(deserialize_with = "null_as_default")]
    contexts: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct Entry {
    name: String,
    #[serde(default, alias = "cluster", alias = "user", alias = "context")]
    settings: Value,
    /// Paths are relative to the file that holds the entry.
    #[serde(skip)]
    folder: PathBuf,
    /// The document, and where in it `settings` are.
    #[serde(skip)]
    origin: Option<(Arc<Document>, String)>,
}

impl Entry {
    fn text(&self, field: &str) -> Option<String> {
        self.settings[field].as_str().filter(|text| !text.is_empty()).map(String::from)
    }

    fn mistake(&self, field: &str, cause: String) -> anyhow::Error {
        match &self.origin {
            Some((document, place)) => document.mistake(&format!("{place}.{field}"), cause).into(),
            None => anyhow!(cause),
        }
    }

    fn file(&self, field: &str) -> Result<Option<Vec<u8>>> {
        let Some(path) = self.text(field).map(|path| self.folder.join(path)) else { return Ok(None) };
        fs::read(&path)
            .map(Some)
            .map_err(|error| self.mistake(field, format!("reading {field} {}: {error}", path.display())))
    }

    fn data_or_file(&self, field: &str) -> Result<Option<Vec<u8>>> {
        let inline = format!("{field}-data");
        let Some(data) = self.text(&inline) else { return self.file(field) };
        let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
        decoded.map(Some).map_err(|_| self.mistake(&inline, format!("{inline} of {:?} is not base64", self.name)))
    }

    /// This context's cluster or user, unless the name of another is given.
    fn follow<'a>(&self, entries: &'a [Entry], what: &str, given: Option<&str>) -> Result<&'a Entry> {
        let Some(name) = given else {
            let name = self.text(what).unwrap_or_default();
            return find(entries, what, &name).map_err(|cause| self.mistake(what, cause.to_string()));
        };
        find(entries, what, name)
    }
}

fn find<'a>(entries: &'a [Entry], what: &str, name: &str) -> Result<&'a Entry> {
    entries.iter().find(|entry| entry.name == name).ok_or_else(|| {
        let meant = nearest(name, entries.iter().map(|entry| entry.name.as_str()));
        let hint = meant.map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
        anyhow!("the kubeconfig has no {what} {name:?}{hint}")
    })
}

impl Kubeconfig {
    /// The files in `KUBECONFIG`, or else `~/.kube/config`.
    pub fn default_paths() -> Vec<PathBuf> {
        match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }

    /// Reads `path`, or else the default paths. The first to set a thing wins.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let existing = || Self::default_paths().into_iter().filter(|path| path.exists()).collect();
        let paths: Vec<PathBuf> = path.map_or_else(existing, |path| vec![path.into()]);
        ensure!(!paths.is_empty(), "found no kubeconfig: pass --kubeconfig, or set KUBECONFIG to a file that exists");
        let mut merged = Self::default();
        for path in paths {
            for document in coracle_files::read(&path).context("reading the kubeconfig")? {
                let mut file: Self = document.decode().context("reading the kubeconfig")?;
                let document = Arc::new(document);
                let lists =
                    [("cluster", &mut file.clusters), ("user", &mut file.users), ("context", &mut file.contexts)];
                for (kind, entries) in lists {
                    for (index, entry) in entries.iter_mut().enumerate() {
                        entry.folder = path.parent().unwrap_or(&path).into();
                        entry.origin = Some((document.clone(), format!("{kind}s[{index}].{kind}")));
                    }
                }
                if merged.current_context.is_empty() {
                    merged.current_context = file.current_context;
                    merged.current_origin = Some(document);
                }
                merged.clusters.append(&mut file.clusters);
                merged.users.append(&mut file.users);
                merged.contexts.append(&mut file.contexts);
            }
        }
        Ok(merged)
    }

    fn current(&self) -> Result<&Entry> {
        let found = match self.current_context.as_str() {
            "" => Err(anyhow::anyhow!("the kubeconfig has no current-context: pass --context")),
            name => find(&self.contexts, "context", name),
        };
        found.map_err(|cause| match &self.current_origin {
            Some(document) => anyhow::Error::from(document.mistake("current-context", cause)),
            None => cause,
        })
    }

    /// Resolves a context, by default the current one, and runs its user's credential plugin if it has one.
    pub fn access(&self, context: Option<&str>, cluster: Option<&str>, user: Option<&str>) -> Result<Access> {
        let context = context.map_or_else(|| self.current(), |name| find(&self.contexts, "context", name))?;
        let cluster = context.follow(&self.clusters, "cluster", cluster)?;
        let anonymous = Entry::default();
        let has_user = user.is_some() || context.text("user").is_some();
        let user = if has_user { context.follow(&self.users, "user", user)? } else { &anonymous };
        let of_user = ["auth-provider", "username", "as-uid", "as-user-extra"].map(|field| (user, field));
        for (entry, field) in [(cluster, "proxy-url")].into_iter().chain(of_user) {
            ensure!(
                entry.settings[field].is_blank(),
                entry.mistake(field, format!("{field} of {:?} is not supported", entry.name))
            );
        }

        let token_file = user.file("tokenFile")?.map(|token| String::from_utf8_lossy(&token).trim().into());
        let mut access = Access {
            server: cluster
                .text("server")
                .ok_or_else(|| cluster.mistake("", format!("cluster {:?} has no server", cluster.name)))?,
            namespace: context.text("namespace").unwrap_or_else(|| "default".into()),
            authority: cluster.data_or_file("certificate-authority")?,
            trust_any_server: cluster.settings["insecure-skip-tls-verify"] == true,
            server_name: cluster.text("tls-server-name"),
            certificate: user.data_or_file("client-certificate")?,
            key: user.data_or_file("client-key")?,
            token: token_file.or_else(|| user.text("token")),
            plugin: None,
            as_user: user.text("as"),
            as_groups: user.settings["as-groups"].texts().map(String::from).collect(),
        };
        if user.settings["exec"].is_object() && access.token.is_none() && access.certificate.is_none() {
            Plugin::sign_in(&user.settings["exec"], &user.folder, &mut access)
                .with_context(|| format!("running the credential plugin of {:?}", user.name))?;
        }
        Ok(access)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn access_as(user: Value, server: &str) -> Result<Access> {
        let config: Kubeconfig = serde_json::from_value(json!({
            "clusters": [{"name": "one", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "ana", "user": user}],
            "contexts": [{"name": "one", "context": {"cluster": "one", "user": "ana"}}],
        }))?;
        config.access(Some("one"), None, None)
    }

    #[test]
    fn impersonation_that_would_be_left_out_is_refused() {
        let as_user = |user| access_as(user, "https://localhost").map(|access| access.as_user);
        assert_eq!(as_user(json!({"as": "bo", "as-user-extra": {}})).unwrap().as_deref(), Some("bo"));
        for (field, value) in [("as-uid", json!("7")), ("as-user-extra", json!({"scopes": ["view"]}))] {
            let refusal = as_user(json!({"as": "bo", field: value})).unwrap_err();
            assert_eq!(refusal.to_string(), format!("{field} of \"ana\" is not supported"));
        }
    }
}
