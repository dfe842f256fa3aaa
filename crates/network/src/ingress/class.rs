//! Our IngressClass, and which Ingresses it makes ours.

use coracle_client::{Cache, Client};
use coracle_model::Status;
use coracle_model::resource::INGRESS_CLASSES;
use serde_json::json;

use super::views::{Ingress, IngressClass};
use crate::problems::Problem;

const NAME: &str = "coracle";
const CONTROLLER: &str = "coracle.local/ingress";
const DEFAULT_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";
const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// Makes the class if it is missing. One that exists is the user's to change.
pub async fn ensure(client: &Client, classes: &Cache<IngressClass>) -> Result<(), Status> {
    if classes.named("", NAME).is_none() {
        let class = json!({
            "metadata": {"name": NAME, "annotations": {DEFAULT_ANNOTATION: "true"}},
            "spec": {"controller": CONTROLLER},
        });
        client.create(INGRESS_CLASSES, "", class).await?;
    }
    Ok(())
}

pub fn is_ours(ingress: &Ingress, classes: &Cache<IngressClass>) -> bool {
    let named = ingress.spec.ingress_class_name.as_deref().or(ingress.metadata.annotations.get(CLASS_ANNOTATION));
    classes.all().iter().filter(|class| class.spec.controller == CONTROLLER).any(|class| match named {
        Some(name) => class.metadata.name == name,
        None => class.metadata.annotations.get(DEFAULT_ANNOTATION) == Some("true"),
    })
}

/// Manifests often name `nginx`, and nothing would say why they get no address.
pub fn missing(ingress: &Ingress, classes: &Cache<IngressClass>) -> Option<Problem> {
    let name = ingress.spec.ingress_class_name.as_ref().filter(|name| classes.named("", name).is_none())?;
    let message = format!("IngressClass {name:?} not found: install its controller, or use the class {NAME:?}");
    Some(Problem::new("ClassNotFound", message))
}
