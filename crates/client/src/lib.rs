//! The one way in to the API, with shared caches, the keyed work loop and the event recorder.
//!
//! A loop gets a [`Context`], takes the [`Cache`]s that it reads, feeds a [`Queue`] from their changes, and runs
//! [`Queue::run`].

mod cache;
mod client;
mod contents;
mod context;
mod correlator;
pub mod dial;
pub mod discovery;
mod gateway;
mod https;
mod kubeconfig;
mod plugin;
mod queue;
mod recorder;
mod reflector;
mod restart;
mod servers;
pub mod tls;
mod transport;
mod view;

pub use cache::{Cache, Index};
pub use client::{Client, Scope, ignore_not_found};
pub use contents::{label_terms, required_terms};
pub use context::{Caches, Context};
pub use gateway::{Body, BoxError, NodeGateway, full_body, read_body};
pub use https::Https;
pub use kubeconfig::{Access, Kubeconfig};
pub use plugin::Plugin;
pub use queue::{Next, Queue};
pub use recorder::Recorder;
pub use reflector::RETIRED;
pub use restart::{catch_panic, keep_alive};
pub use servers::Servers;
pub use transport::{Change, Changes, PatchKind, Reply, Request, Transport, Verb};
pub use view::{MetaOnly, View, Whole};
