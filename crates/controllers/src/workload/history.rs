//! The ControllerRevisions in which StatefulSets and DaemonSets keep their earlier templates.

use std::sync::Arc;

use coracle_client::view;
use coracle_model::json::{Edit, Read};
use coracle_model::resource::CONTROLLER_REVISIONS;
use coracle_model::{Meta, Resource, Str};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::amount;
use super::template::{LONGEST_NAME, Template, suffixed};
use crate::plan::{Plan, Write};

/// On a pod: the revision that it was made from.
pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub metadata: Meta,
    revision: i64,
    /// A patch that brings the template back. Other loops keep other things here.
    data: Box<RawValue>,
}

view!(Revision);

impl Revision {
    pub fn template(&self) -> Option<Template> {
        Template::deserialize(json!(self.data).at("spec.template")).ok()
    }
}

pub struct Version {
    pub name: Str,
    pub hash: Str,
}

pub struct History<'a> {
    pub owner: &'a Meta,
    pub owner_resource: &'a Resource,
    /// The label under which a revision holds its hash.
    pub hash_label: &'a str,
    pub revisions: &'a [Arc<Revision>],
    /// Whether a ControllerRevision of the namespace has this name.
    pub is_taken: &'a dyn Fn(&str) -> bool,
}

impl History<'_> {
    fn newest_first(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.revisions.iter().sorted_by_key(|each| (each.revision, each.metadata.creation_timestamp)).rev()
    }

    /// Makes `template` the newest revision, in a stage of its own. If its name is taken, it counts a collision.
    pub fn record(&self, plan: &mut Plan, template: &Template, collisions: &mut Option<i32>) -> Option<Version> {
        let written = json!(template);
        let highest = self.revisions.iter().map(|each| each.revision).max().unwrap_or(0);
        let same = self.newest_first().find(|each| each.template().is_some_and(|held| json!(held) == written));
        let version = if let Some(Revision { metadata, revision, .. }) = same.map(|same| &**same) {
            let renumber =
                || Write::patch(CONTROLLER_REVISIONS, metadata, json!({"revision": highest.saturating_add(1)}));
            plan.write_all((*revision < highest).then(renumber));
            Version {
                name: metadata.name.clone(),
                hash: metadata.labels.get(self.hash_label).unwrap_or_default().into(),
            }
        } else {
            let hash = template.hash(*collisions);
            let version = Version { name: suffixed(&self.owner.name, &hash, LONGEST_NAME).into(), hash: hash.into() };
            if (self.is_taken)(&version.name) {
                *collisions = Some(collisions.unwrap_or(0).saturating_add(1));
                return None;
            }
            plan.write(self.create(&version, template, written, highest.saturating_add(1)));
            version
        };
        plan.then();
        Some(version)
    }

    fn create(&self, version: &Version, template: &Template, mut written: Value, number: i64) -> Write {
        written.put("$patch", "replace");
        let metadata = json!({
            "name": version.name,
            "labels": template.metadata.labels.with(self.hash_label, &version.hash),
            "annotations": self.owner.annotations,
            "ownerReferences": [self.owner.as_controller(self.owner_resource)],
        });
        let revision = json!({"metadata": metadata, "revision": number, "data": {"spec": {"template": written}}});
        Write::create(CONTROLLER_REVISIONS, &self.owner.namespace, revision)
    }

    /// Deletes the oldest revisions that are not in use, down to `limit` of them.
    pub fn prune(&self, limit: Option<i32>, is_in_use: impl Fn(&Meta) -> bool) -> Vec<Write> {
        let kept = limit.map_or(usize::MAX, amount);
        if self.revisions.len() <= kept {
            return Vec::new();
        }
        let unused =
            self.newest_first().map(|each| &each.metadata).filter(|meta| !meta.is_deleting() && !is_in_use(meta));
        unused.skip(kept).map(|meta| Write::delete(CONTROLLER_REVISIONS, meta)).collect()
    }
}

#[cfg(test)]
pub mod testing {
    use super::*;
    use crate::testing::object;

    pub fn template(image: &str) -> Value {
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": image}]}})
    }

    /// Its name and its hash are the image.
    pub fn revision(image: &str, number: i64) -> Arc<Revision> {
        let revision = object(image).labelled(REVISION_LABEL, image).with("revision", number);
        revision.with("data.spec.template", template(image)).view()
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::DAEMON_SETS;

    use super::testing::{revision, template};
    use super::*;
    use crate::testing::parse;

    #[test]
    fn a_template_is_added_renumbered_or_counted_as_a_collision() {
        let (owner, revisions) = (Meta::default(), [revision("a", 1), revision("b", 2), revision("c", 3)]);
        let history = |is_taken| History {
            owner: &owner,
            owner_resource: DAEMON_SETS,
            hash_label: "hash",
            revisions: &revisions,
            is_taken,
        };
        let record = |image, is_taken| {
            let (mut plan, mut collisions) = (Plan::default(), None);
            history(is_taken).record(&mut plan, &parse(template(image)), &mut collisions);
            (plan, collisions)
        };
        assert!(!record("c", &|_| true).0.has_writes());
        assert_eq!(record("a", &|_| true).0.body(0)["revision"], 4);
        assert_eq!(record("d", &|_| false).0.body(0)["data"]["spec"]["template"]["$patch"], "replace");
        assert_eq!(record("d", &|_| true).1, Some(1));
        let pruned = history(&|_| false).prune(Some(1), |meta| meta.name == "a");
        assert_eq!(Plan::of(pruned).summary(), ["delete controllerrevisions b"]);
    }
}
