//! A short way to declare messages, and the wording of a failed call.

use tonic::Status;

/// Declares `prost` messages. Each field is `NUMBER name: Type [prost's attributes]`. Names are not on the wire, so one
/// declaration serves all messages of its shape; `()` is the empty message.
#[macro_export]
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:tt $field:ident: $type:ty [$($kind:tt)*]),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, ::prost::Message)]
        pub struct $name { $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)* }
    )*};
}

/// A failed call as Go words it, which is what people search for.
pub fn wording(status: &Status) -> String {
    format!("rpc error: code = {:?} desc = {}", status.code(), status.message())
}

/// Fails a call that has no answer in time.
pub async fn within<T>(limit: std::time::Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded("context deadline exceeded");
    tokio::time::timeout(limit, call).await.map_err(late)?
}
