//! Gathers the files of ConfigMap, Secret, downward API and projected volumes.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use coracle_model::Resource;
use coracle_model::resource::{CONFIG_MAPS, SECRETS};

use super::atomic::{File, Tree};
use super::token::token;
use crate::container::downward;
use crate::pod::Handle;
use crate::spec::{Files, Item, Pod, Role, TokenSource, Volume};

const DEFAULT_MODE: u32 = 0o644;

pub fn is_projected(volume: &Volume) -> bool {
    volume.projected.is_some()
        || [&volume.config_map, &volume.secret, &volume.downward_api].iter().any(|files| files.is_some())
}

/// `None` for a volume of another type.
pub async fn gather(handle: &Arc<Handle>, pod: &Pod, volume: &Volume) -> anyhow::Result<Option<Tree>> {
    let mut gatherer = Gatherer { handle, pod, mode: DEFAULT_MODE, tree: Tree::new() };
    gatherer.add([&volume.config_map, &volume.secret, &volume.downward_api]).await?;
    if let Some(projected) = &volume.projected {
        gatherer.mode = projected.default_mode.unwrap_or(DEFAULT_MODE);
        for source in &projected.sources {
            let parts = [&source.config_map, &source.secret, &source.downward_api];
            let is_known = source.service_account_token.is_some() || parts.iter().any(|part| part.is_some());
            ensure!(is_known, "this node projects only configMap, secret, downwardAPI and serviceAccountToken");
            gatherer.add(parts).await?;
        }
        // Tokens come last, so that a volume that lacks something asks for none.
        for source in projected.sources.iter().filter_map(|source| source.service_account_token.as_ref()) {
            gatherer.add_token(source).await.context("failed to fetch token")?;
        }
    }
    Ok(is_projected(volume).then_some(gatherer.tree))
}

struct Gatherer<'a> {
    handle: &'a Arc<Handle>,
    pod: &'a Pod,
    mode: u32,
    tree: Tree,
}

impl Gatherer<'_> {
    async fn add(&mut self, [config_map, secret, downward]: [&Option<Files>; 3]) -> anyhow::Result<()> {
        for (resource, files) in [(Some(CONFIG_MAPS), config_map), (Some(SECRETS), secret), (None, downward)] {
            let Some(files) = files else { continue };
            self.mode = files.default_mode.unwrap_or(self.mode);
            match resource {
                Some(resource) => self.add_object(resource, files).await?,
                None => files.items.iter().try_for_each(|item| self.add_field(item))?,
            }
        }
        Ok(())
    }

    fn put(&mut self, path: &str, contents: Vec<u8>, mode: Option<u32>) {
        self.tree.insert(path.into(), File { contents, mode: mode.unwrap_or(self.mode), owner: None });
    }

    async fn add_object(&mut self, resource: &Resource, files: &Files) -> anyhow::Result<()> {
        let (handle, key) = (self.handle, self.handle.neighbour(&files.name));
        let Some(object) = handle.node.sources.require(handle, resource, key, files.optional).await? else {
            return Ok(());
        };
        let entries = object.entries(resource);
        for item in &files.items {
            match entries.get(item.key.as_str()) {
                Some(contents) => self.put(&item.path, contents.clone(), item.mode),
                None if files.optional => {}
                None if resource.is(SECRETS) => bail!("references non-existent secret key: {}", item.key),
                None => bail!("configmap references non-existent config key: {}", item.key),
            }
        }
        entries
            .into_iter()
            .filter(|_| files.items.is_empty())
            .for_each(|(key, contents)| self.put(key, contents, None));
        Ok(())
    }

    fn add_field(&mut self, item: &Item) -> anyhow::Result<()> {
        let node = &self.handle.node;
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => downward::field(self.pod, &field.field_path, node.identity.address, None)?,
            (_, Some(field)) => downward::resource(self.pod, None, field, &node.allocatable())?,
            _ => String::new(),
        };
        self.put(&item.path, text.into_bytes(), item.mode);
        Ok(())
    }

    async fn add_token(&mut self, source: &TokenSource) -> anyhow::Result<()> {
        if self.handle.node.host.is_none() {
            return Ok(());
        }
        let text = token(self.handle, self.pod, (source.audience.clone(), source.expiration_seconds)).await?.text;
        // A token is closed to other users when it is known who needs it.
        let context = &self.pod.spec.security_context;
        let mut users = self
            .pod
            .members()
            .filter(|member| member.role != Role::Ephemeral)
            .map(|member| member.spec.security_context.run_as_user.or(context.run_as_user));
        let first = users.next().flatten();
        let owner = first.filter(|_| users.all(|user| user == first));
        let mode = if owner.is_some() || context.fs_group.is_some() { 0o600 } else { self.mode };
        self.tree.insert(source.path.clone(), File { contents: text.into_bytes(), mode, owner });
        Ok(())
    }
}
