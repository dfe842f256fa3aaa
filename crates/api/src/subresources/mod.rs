//! Endpoints whose body is not a stored object: `scale`, and the POSTs that act or answer but store nothing themselves.

mod binding;
mod eviction;
pub(crate) mod scale;

use coracle_admission::Operation;
use coracle_client::Verb;
use coracle_model::{ObjectKey, Status};

use crate::call::{Answer, Call, Content, Payload};
use crate::fields::{meta, set_meta};
use crate::verbs::decode::{BodyType, check_options, place, place_and_name};

/// Decodes and admits the body of a create-only resource or subresource, and hands it to its handler.
pub(crate) async fn create(call: Call<'_>, payload: Payload) -> Result<Answer, Status> {
    check_options(call, Verb::Create)?;
    let body_type = BodyType::of(call)?;
    let mut body = body_type.decode(call, payload)?;
    if call.name.is_empty() {
        place(call, &mut body)?;
    } else {
        if meta(&body, "name").is_empty() {
            set_meta(&mut body, "name", call.name);
        }
        place_and_name(call, &mut body)?;
    }
    let name = meta(&body, "name").to_owned();
    let call = Call { name: &name, ..call };
    call.admission(Operation::Create, None).pass(&mut body).await?;
    let auth = &call.api.config.auth;
    let answered = match body_type.kind.as_str() {
        "Binding" => return binding::bind(call, &body).await,
        "Eviction" => return eviction::evict(call, &body).await,
        "TokenRequest" => auth.request_token(call.user, &ObjectKey::new(call.namespace, call.name), &body).await?,
        _ => auth.review(call.user, call.resource(), call.namespace, &body).await?,
    };
    Ok(Answer { code: 201, revision: 0, content: Content::Other(answered) })
}
