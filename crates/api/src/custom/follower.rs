//! Follows the definitions: serves each one whose names are free, and says so in its status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{PatchKind, Request, Verb};
use coracle_kinds::version_rank;
use coracle_model::json::{Edit, Read};
use coracle_model::resource::CUSTOM_RESOURCE_DEFINITIONS;
use coracle_model::{Status, Str};
use coracle_store::{Collection, Key, Revision, Scope};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::names::{Naming, accept};
use super::rows::Rows;
use super::{FINALIZER, Intake, RETRY, cleanup, holds_finalizer};
use crate::fields::{condition, condition_of, has_true_condition, meta, set_condition};
use crate::registry::Registry;
use crate::{Api, encoded};

/// The time that watches get to send their last deletions, once their resource is gone.
const LAST_EVENTS: Duration = Duration::from_secs(1);

/// What is remembered of a definition, which is not its large schema.
#[derive(Default)]
struct Known {
    uid: Str,
    group: Str,
    accepted: Value,
    is_established: bool,
    /// It wants a name that another holds.
    is_waiting: bool,
    /// It is being deleted, and none of its objects is left.
    is_emptied: bool,
    /// A clean-up has been started on `rows`.
    is_cleaning: bool,
    /// The generation and names that `rows` were made for, and whether to serve them.
    made_for: Value,
    rows: Rows,
    intake: Intake,
}

struct Follower {
    api: Arc<Api>,
    definitions: Collection,
    known: BTreeMap<Str, Known>,
    /// Each gives the name and uid of the definition that it has emptied.
    cleanups: JoinSet<Option<(Str, Str)>>,
}

/// Serves the stored definitions before it returns, and later ones as they come.
pub(crate) fn start(api: &Arc<Api>) -> Result<(), Status> {
    let definitions = api.row(CUSTOM_RESOURCE_DEFINITIONS)?.collection.clone();
    let begin = move |api: Arc<Api>| {
        let (definitions, revision) = (definitions.clone(), api.store.revision());
        let mut follower = Follower { api, definitions, known: BTreeMap::new(), cleanups: JoinSet::new() };
        let writes = follower.serve(follower.all_names(), revision);
        follower.follow(writes, revision)
    };
    let mut first = Some(begin(api.clone()));
    api.spawn_loop("custom-resources", move |api| first.take().unwrap_or_else(|| begin(api)));
    Ok(())
}

impl Follower {
    fn all_names(&self) -> BTreeSet<Str> {
        let stored = self.definitions.list(&Scope::All).objects;
        stored.iter().map(|definition| definition.key.name().into()).chain(self.known.keys().cloned()).collect()
    }

    async fn follow(mut self, mut writes: Vec<Request>, revision: Revision) {
        let client = self.api.own_client();
        let mut changes = self.definitions.watch(Scope::All, revision);
        loop {
            let mut names = BTreeSet::new();
            for write in writes {
                let name = write.name.clone();
                // After a conflict, the change that won is on its way.
                if let Err(refusal) = client.call(write).await
                    && !refusal.is_conflict()
                    && !refusal.is_not_found()
                {
                    tracing::warn!("cannot update the CustomResourceDefinition {name}: {refusal}");
                    names.insert(name);
                }
            }
            tokio::select! {
                batch = changes.next(usize::MAX) => match batch {
                    Ok(batch) => names.extend(batch.iter().map(|change| change.object.key.name().into())),
                    Err(_) => {
                        changes = self.definitions.watch(Scope::All, self.api.store.revision());
                        names = self.all_names();
                    }
                },
                Some(Ok(emptied)) = self.cleanups.join_next() => {
                    if let Some((name, uid)) = emptied && let Some(known) = self.known.get_mut(&name) {
                        known.is_emptied |= known.uid == uid;
                        names.insert(name);
                    }
                }
                () = tokio::time::sleep(RETRY), if !names.is_empty() => {}
            }
            writes = self.serve(names, changes.reached());
        }
    }

    /// Brings the registry in line with these definitions, and gives the writes that report it.
    fn serve(&mut self, names: BTreeSet<Str>, revision: Revision) -> Vec<Request> {
        let (mut writes, mut replaced, mut seekers) = (Vec::new(), Vec::new(), Vec::new());
        // Those that hold their names go first, since they keep them or give them up.
        for name in &names {
            let stored = self.read(name);
            let uid = stored.as_ref().map_or("", |(definition, _)| meta(definition, "uid"));
            if self.known.get(name).is_some_and(|known| known.uid != uid) {
                replaced.extend(self.known.remove(name).map(|known| (known.rows, true)));
            }
            match stored {
                Some((definition, since)) if has_true_condition(&definition, "NamesAccepted") => {
                    writes.extend(self.reconcile(&definition, since, &mut replaced));
                }
                seeker => seekers.extend(seeker),
            }
        }
        let waiting = self.known.iter().filter(|(name, known)| known.is_waiting && !names.contains(*name));
        let waiting: Vec<_> = waiting.filter_map(|(name, _)| self.read(name)).collect();
        // Every server then gives a contested name to the same one, however the changes were batched.
        seekers.sort_by_key(|(_, since)| *since);
        for (definition, since) in waiting.into_iter().chain(seekers) {
            writes.extend(self.reconcile(&definition, since, &mut replaced));
        }
        if !replaced.is_empty() {
            self.publish();
        }
        for (rows, is_gone) in replaced {
            tokio::spawn(async move {
                tokio::time::sleep(if is_gone { LAST_EVENTS } else { Duration::ZERO }).await;
                rows.retire();
            });
        }
        self.api.definitions.0.send_replace(revision);
        writes
    }

    fn read(&self, name: &str) -> Option<(Value, Revision)> {
        let stored = self.definitions.get(&Key::new("", name))?;
        Some((encoded::parse(&stored.json).ok()?, stored.revision))
    }

    fn publish(&self) {
        let mut custom: Vec<_> = self.known.values().flat_map(|known| &known.rows.served).collect();
        custom.sort_by_cached_key(|row| (&row.resource().group, version_rank(&row.resource().version)));
        self.api.change_registry(|registry| {
            let others = registry.rows.iter().filter(|row| !row.is_custom());
            Registry::new(others.chain(custom.iter().copied()).cloned().collect())
        });
    }

    fn choose_names(&self, definition: &Value, own: &Known) -> Naming {
        let registry = self.api.registry.load();
        let built_in = registry.rows.iter().filter(|row| !row.is_custom() && row.resource().group == own.group);
        let built_in: Vec<Value> =
            built_in.map(|row| json!({"plural": row.resource().plural, "kind": row.resource().kind})).collect();
        let custom = self.known.values().filter(|known| known.group == own.group).map(|known| &known.accepted);
        accept(definition.at("spec.names"), &own.accepted, &custom.chain(&built_in).collect::<Vec<_>>())
    }

    /// `replaced` gets the rows that this puts out of use, each with whether nothing follows them.
    fn reconcile(&mut self, definition: &Value, since: Revision, replaced: &mut Vec<(Rows, bool)>) -> Option<Request> {
        let name = Str::from(meta(definition, "name"));
        let mut known = self.known.remove(&name).unwrap_or_else(|| Known {
            uid: meta(definition, "uid").into(),
            group: definition.at("spec.group").plain_text(),
            accepted: definition.at("status.acceptedNames").clone(),
            is_established: has_true_condition(definition, "Established"),
            ..Known::default()
        });
        let Naming { accepted, conflict } = self.choose_names(definition, &known);
        (known.accepted, known.is_waiting) = (accepted, conflict.is_some());
        known.is_established |= conflict.is_none();
        let is_deleted = definition.at("metadata.deletionTimestamp").is_set();
        known.is_emptied |= is_deleted && !(known.is_established && holds_finalizer(definition));

        let is_served = known.is_established && !known.is_emptied;
        let wanted = json!([definition.at("metadata.generation"), known.accepted, is_served]);
        if wanted != known.made_for {
            (known.made_for, known.is_cleaning) = (wanted, false);
            let rows =
                is_served.then(|| Rows::new(&self.api, &definition["spec"], &known.accepted, since, &known.intake));
            replaced.push((std::mem::replace(&mut known.rows, rows.unwrap_or_default()), !is_served));
        }
        if let Some(row) = known.rows.storage.clone().filter(|_| is_deleted && !known.is_cleaning) {
            known.is_cleaning = true;
            let (api, emptied) = (self.api.clone(), (name.clone(), known.uid.clone()));
            let cleanup =
                async move { row.retired.run_until_cancelled(cleanup::empty(&api, &row)).await.map(|()| emptied) };
            self.cleanups.spawn(cleanup);
        }
        let write = report(definition, &known, conflict);
        self.known.insert(name, known);
        write
    }
}

/// The write that brings a definition up to date with what became of it, if it needs one.
fn report(definition: &Value, known: &Known, conflict: Option<(&str, String)>) -> Option<Request> {
    let request = Request::new(Verb::Patch(PatchKind::Json), CUSTOM_RESOURCE_DEFINITIONS, "", meta(definition, "name"));
    let replace = |path: &str, value: &Value| {
        let version = meta(definition, "resourceVersion");
        json!([{"op": "add", "path": path, "value": value}, {"op": "add", "path": "/metadata/resourceVersion", "value": version}])
    };
    if known.is_emptied {
        let kept = definition.at("metadata.finalizers").texts().filter(|name| *name != FINALIZER).collect();
        return holds_finalizer(definition).then(|| request.body(replace("/metadata/finalizers", &kept)));
    }
    let mut wanted = json!({"status": definition["status"]});
    wanted.put("status.acceptedNames", known.accepted.clone());
    let names = match &conflict {
        Some((reason, message)) => condition("NamesAccepted", false, reason, message),
        None => condition("NamesAccepted", true, "NoConflicts", "no conflicts found"),
    };
    let established = match known.is_established {
        true => condition("Established", true, "InitialNamesAccepted", "the initial names have been accepted"),
        false => condition("Established", false, "NotAccepted", "not all names are accepted"),
    };
    for condition in [names, established] {
        let old = condition_of(definition, condition["type"].text());
        if ["status", "reason", "message"].iter().any(|field| old[field] != condition[field]) {
            set_condition(&mut wanted, condition);
        }
    }
    (wanted["status"] != definition["status"])
        .then(|| request.subresource("status").body(replace("/status", &wanted["status"])))
}
