//! One stage of admitting one request.

use std::ops::Deref;

use coracle_client::{Request, Verb};
use coracle_model::json::Edit;
use coracle_model::{Status, User, resource};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Attributes;
use crate::cluster::Cluster;
use crate::dynamic::Reinvocation;

pub(crate) type Verdict = Result<(), Status>;

pub(crate) struct Review<'a> {
    pub cluster: &'a Cluster,
    pub reinvocation: Mutex<Reinvocation>,
    request: Attributes<'a>,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Deref for Review<'a> {
    type Target = Attributes<'a>;

    fn deref(&self) -> &Attributes<'a> {
        &self.request
    }
}

impl<'a> Review<'a> {
    pub fn new(cluster: &'a Cluster, request: Attributes<'a>) -> Self {
        Self { cluster, request, reinvocation: Mutex::default(), warnings: Mutex::default() }
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.warnings.lock().push(warning.into());
    }

    pub fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }

    /// False if no webhook has changed the object.
    pub fn start_second_pass(&self, object: &Value) -> bool {
        self.reinvocation.lock().start_second_pass(object)
    }

    /// The stored object, or null.
    pub fn before(&self) -> &'a Value {
        self.request.old.unwrap_or(&Value::Null)
    }

    /// Asks the authorizer. `question` holds the attributes of a SubjectAccessReview; this gives its status.
    pub async fn authorize(&self, user: &User, mut question: Value) -> Result<Value, Status> {
        let mut asker = json!({"user": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra});
        question.map_mut().append(asker.map_mut());
        let request =
            Request::new(Verb::Create, resource::SUBJECT_ACCESS_REVIEWS, "", "").body(json!({"spec": question}));
        Ok(self.cluster.client().call(request).await?.decode::<Value>()?.remove("status"))
    }
}
