//! A short way to declare messages.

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
