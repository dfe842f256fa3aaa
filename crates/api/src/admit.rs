//! Shows a call to admission, and converts its objects for webhooks and policies that ask for another version.

use coracle_admission::{Attributes, Operation, Versions};
use coracle_model::{Resource, Status};
use futures::future::BoxFuture;
use serde_json::Value;

use crate::call::Call;
use crate::served::stored_as;
use crate::verbs::decode::BodyType;

impl<'a> Call<'a> {
    /// What admission is told of this call.
    pub fn admission(&'a self, operation: Operation, old: Option<&'a Value>) -> Admit<'a> {
        let Self { subresource, namespace, name, user, dry_run, .. } = *self;
        let resource = self.resource();
        let attributes = Attributes {
            operation,
            resource,
            subresource,
            namespace,
            name,
            user,
            dry_run,
            old,
            options: None,
            field_manager: self.params.text("fieldManager"),
            field_validation: self.params.text("fieldValidation"),
            managed_fields: [&[], &[]],
            versions: self,
        };
        Admit { call: *self, attributes }
    }
}

impl Versions for Call<'_> {
    fn settle(&self, object: &mut Value) -> Result<(), Status> {
        coracle_schema::normalize(object, &BodyType::of(*self)?.schema)?;
        if object["kind"] == *self.resource().kind {
            self.kind().set_defaults(object);
        }
        Ok(())
    }

    fn equivalents(&self) -> Vec<Resource> {
        let (registry, own) = (self.api.registry.load(), stored_as(self.kind()));
        let same_objects = registry.versions_of(&own.plural).iter().filter(|row| stored_as(&row.kind).is(own));
        same_objects.map(|row| row.resource()).filter(|other| *other != self.resource()).cloned().collect()
    }

    fn convert<'a>(
        &'a self,
        mut object: Value,
        from: &'a Resource,
        to: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>> {
        Box::pin(async move {
            let registry = self.api.registry.load_full();
            if let Some(converter) = &registry.row(from)?.converter {
                object = converter.to_stored(object).await?;
            }
            let Some(converter) = &registry.row(to)?.converter else { return Ok(object) };
            Ok(converter.to_served(vec![object]).await?.pop().unwrap_or_default())
        })
    }
}

pub(crate) struct Admit<'a> {
    call: Call<'a>,
    pub attributes: Attributes<'a>,
}

impl<'a> Admit<'a> {
    /// Takes the `managedFields` of the new object and of the old, which rest apart from them.
    pub fn managed_by(mut self, new: &'a [u8], old: &'a [u8]) -> Self {
        self.attributes.managed_fields = [new, old];
        self
    }

    pub async fn mutate(&self, object: &mut Value) -> Result<(), Status> {
        let Some(admission) = self.call.api.admission.get() else { return Ok(()) };
        let mut warnings = Vec::new();
        let verdict = admission.mutate(&self.attributes, object, &mut warnings).await;
        self.call.warn(warnings);
        verdict
    }

    pub async fn validate(&self, object: &Value) -> Result<(), Status> {
        let Some(admission) = self.call.api.admission.get() else { return Ok(()) };
        let mut warnings = Vec::new();
        let verdict = admission.validate(&self.attributes, object, &mut warnings).await;
        self.call.warn(warnings);
        verdict
    }

    /// Both stages, for a request with nothing to do between them.
    pub async fn pass(&self, object: &mut Value) -> Result<(), Status> {
        self.mutate(object).await?;
        self.validate(object).await
    }
}
