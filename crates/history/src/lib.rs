//! The record of each hop's transitions, and of why containers ended. It outlasts Events and pods.
//!
//! The recorder turns changes in the shared caches into [`Entry`]s, the [`Journal`] keeps them outside the store's
//! revisions, and the API serves them as [`HISTORY`].

mod endings;
mod entry;
mod journal;
mod recorder;
mod secrets;
mod segments;

use coracle_model::Resource;

pub use entry::{Entry, Hop, HopState, Named, Page, Query};
pub use journal::{Journal, Options};
pub use recorder::record;
pub use secrets::Secrets;

/// It can only be listed, with the parameters of a [`Query`].
pub const HISTORY: &Resource = &Resource::known("coracle.local", "v1", "history", "History", true);
