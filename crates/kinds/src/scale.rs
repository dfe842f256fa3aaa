//! The `scale` subresource.

use coracle_model::{FieldError, Labels, Str};

use crate::column::selector_text;
use crate::prelude::*;

/// Dotted paths with no leading dot.
#[derive(Clone, Debug)]
pub struct ScalePaths {
    pub spec_replicas: Str,
    pub status_replicas: Str,
    /// Holds a label selector, a map of labels, or a selector's text.
    pub selector: Option<Str>,
}

impl ScalePaths {
    pub(crate) fn usual() -> Self {
        Self {
            spec_replicas: "spec.replicas".into(),
            status_replicas: "status.replicas".into(),
            selector: Some("spec.selector".into()),
        }
    }

    /// The Scale of `parent`, with its name, uid and `resourceVersion`.
    pub fn read(&self, parent: &Value) -> Value {
        let mut scale = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "spec": {},
            "status": {"replicas": parent.at(&self.status_replicas).int()},
        });
        for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
            scale.place("metadata").copy_from(&parent["metadata"], field);
        }
        scale.put("spec.replicas", Some(parent.at(&self.spec_replicas).int()).filter(|replicas| *replicas != 0));
        let selector = match self.selector.as_ref().map_or(&Value::Null, |path| parent.at(path)) {
            Value::String(text) => text.clone(),
            labels if labels.entries().all(|(_, value)| value.is_string()) => Labels::from_value(labels).to_string(),
            selector => selector_text(selector),
        };
        scale.put("status.selector", Some(selector).filter(|text| !text.is_empty()));
        scale
    }

    /// Validates `scale` and sets its replicas on `parent`, which then takes an ordinary update.
    pub fn write(&self, parent: &mut Value, scale: &Value) -> Result<(), Vec<FieldError>> {
        let replicas = scale.at("spec.replicas").int();
        if replicas < 0 {
            return Err(vec![FieldError::invalid("spec.replicas", replicas, "must be greater than or equal to 0")]);
        }
        parent.put(&self.spec_replicas, replicas);
        Ok(())
    }
}
