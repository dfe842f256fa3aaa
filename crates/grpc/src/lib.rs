//! gRPC calls by method path, for etcd and the node's plug-ins. Each user declares the `prost` messages that it needs,
//! so no build step reads `.proto` files.

mod channel;
mod failure;
mod messages;
mod one_method;
mod server;

pub use channel::{Channel, Tls};
pub use failure::{cause, within, wording};
pub use one_method::serve_only;
pub use server::{Call, Reply, serve};
pub use tonic::{Code, Status, Streaming};

/// What a call sends or returns.
pub trait Message: prost::Message + Default + 'static {}

impl<T: prost::Message + Default + 'static> Message for T {}
