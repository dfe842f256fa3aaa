//! Which objects a list, a watch or a `deletecollection` is about.

use std::sync::Arc;

use coracle_model::{FieldRequirement, FieldSelector, Selector, Status, Str, nearest, resource};
use coracle_store::{Key, Object, Revision, Scope};

use crate::call::Call;
use crate::served::Served;

const NAME: &str = "metadata.name";
const NAMESPACE: &str = "metadata.namespace";

enum Field {
    Name,
    Namespace,
    /// At this position in the header.
    Indexed(usize),
    Parsed(Str),
}

pub(crate) struct Selection {
    served: Arc<Served>,
    /// The narrowest part of the collection that holds every match.
    pub scope: Scope,
    pub labels: Selector,
    /// Each field, a value, and whether the two must be equal.
    fields: Vec<(Field, Str, bool)>,
    /// The terms that can be judged only after a webhook has converted the object.
    converted: Vec<FieldRequirement>,
}

/// The revisions of objects that pass [`Selection::matches`], and fail once they are converted.
pub(crate) type RuledOut = foldhash::HashSet<Revision>;

impl Selection {
    pub fn of(call: Call<'_>) -> Result<Self, Status> {
        let refuse = |cause: coracle_model::SelectorError| Status::bad_request(cause.to_string());
        let labels = call.params.text("labelSelector").parse().map_err(refuse)?;
        let mut selector: FieldSelector = call.params.text("fieldSelector").parse().map_err(refuse)?;
        if !call.name.is_empty() {
            selector.0.splice(0..0, FieldSelector::equals(NAME, call.name).0);
        }
        let locate =
            |term: &FieldRequirement| Ok((locate(call.served, &term.field)?, term.value.clone(), !term.negated));
        let mut fields = selector.0.iter().map(locate).collect::<Result<Vec<_>, Status>>()?;
        let mut converted = Vec::new();
        if call.served.converter.as_ref().is_some_and(|converter| converter.moves_fields()) {
            fields.retain(|(field, ..)| matches!(field, Field::Name | Field::Namespace));
            converted.extend(selector.0.iter().filter(|term| ![NAME, NAMESPACE].contains(&&*term.field)).cloned());
        }

        let namespace =
            if call.namespace.is_empty() { selector.required(NAMESPACE).unwrap_or("") } else { call.namespace };
        let node = selector.required("spec.nodeName").filter(|_| call.served.is(resource::PODS));
        let scope = match (selector.required(NAME), node) {
            (Some(name), _) if namespace.is_empty() != call.resource().namespaced => {
                Scope::Key(Key::new(namespace, name))
            }
            (_, Some(node)) => {
                fields.extend((!namespace.is_empty()).then(|| (Field::Namespace, namespace.into(), true)));
                Scope::Node(node.into())
            }
            _ if namespace.is_empty() => Scope::All,
            _ => Scope::Namespace(namespace.into()),
        };
        Ok(Self { served: call.served.clone(), scope, labels, fields, converted })
    }

    /// Whether all that is in scope matches.
    pub fn is_whole_scope(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty() && self.converted.is_empty()
    }

    /// Judges an object that is in scope, or was before its last change.
    pub fn matches(&self, object: &Object) -> bool {
        let header = || self.served.header(object);
        let holds = |(field, value, equal): &(Field, Str, bool)| {
            *equal
                == match field {
                    Field::Name => object.key.name() == value,
                    Field::Namespace => object.key.namespace() == value,
                    Field::Indexed(index) => header().fields.get(*index) == Some(value),
                    Field::Parsed(name) => {
                        self.served.kind.field_value(&self.served.selectable_fields(object), name) == *value
                    }
                }
        };
        (self.labels.is_empty() || self.labels.matches(&header().labels)) && self.fields.iter().all(holds)
    }

    pub fn needs_conversion(&self) -> bool {
        !self.converted.is_empty()
    }

    pub async fn rule_out(&self, mut objects: Vec<Arc<Object>>) -> Result<RuledOut, Status> {
        objects.retain(|object| self.matches(object));
        let mut ruled_out = RuledOut::default();
        for (stored, presented) in objects.iter().zip(self.served.present(&objects).await?) {
            let value = crate::encoded::parse(&presented.json)?;
            let fails = |term: &FieldRequirement| {
                (self.served.kind.field_value(&value, &term.field) == term.value) == term.negated
            };
            ruled_out.extend(self.converted.iter().any(fails).then_some(stored.revision));
        }
        Ok(ruled_out)
    }

    /// Drops the objects that fail once they are converted.
    pub async fn sift(&self, objects: &mut Vec<Arc<Object>>) -> Result<(), Status> {
        if self.needs_conversion() {
            let ruled_out = Box::pin(self.rule_out(objects.clone())).await?;
            objects.retain(|object| !ruled_out.contains(&object.revision));
        }
        Ok(())
    }

    /// Judges the key of an object that is not in the store.
    pub fn matches_key(&self, key: &Key) -> bool {
        let in_scope = match &self.scope {
            Scope::Namespace(namespace) => key.namespace() == namespace,
            Scope::Key(only) => key == only,
            Scope::All | Scope::Node(_) => true,
        };
        let part = |field: &Field| if matches!(field, Field::Name) { key.name() } else { key.namespace() };
        in_scope && self.fields.iter().all(|(field, value, equal)| (part(field) == value) == *equal)
    }
}

fn locate(served: &Served, field: &str) -> Result<Field, Status> {
    let kind = &served.kind;
    match field {
        NAME => return Ok(Field::Name),
        NAMESPACE => return Ok(Field::Namespace),
        _ if kind.selectable_fields.iter().any(|known| known == field) => {}
        _ => {
            let known: Vec<_> =
                [NAME, NAMESPACE].into_iter().chain(kind.selectable_fields.iter().map(Str::as_str)).collect();
            let guess = nearest(field, known.iter().copied()).map(|near| format!(" (did you mean {near:?}?)"));
            let quoted: Vec<_> = known.iter().map(|name| format!("{name:?}")).collect();
            return Err(Status::bad_request(format!(
                "field label not supported: {field}{}; {field:?} is not a known field selector: only {}",
                guess.unwrap_or_default(),
                quoted.join(", ")
            )));
        }
    }
    let stored = kind.conversion.map_or(field, |conversion| (conversion.stored_field)(field));
    let index =
        served.indexed_as.as_ref().and_then(|kind| kind.selectable_fields.iter().position(|known| known == stored));
    Ok(index.map_or_else(|| Field::Parsed(stored.into()), Field::Indexed))
}
