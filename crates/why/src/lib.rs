//! Gathers a snapshot, judges it by pure rules and renders the report.
//!
//! A rule reads facts through a [`case::Case`]. What is not known yet is fetched, and the rules run again, until they
//! ask for nothing new. So the rules do no I/O, and only what they need is read.

mod case;
mod cause;
mod container;
pub mod dossier;
mod facts;
mod gather;
mod listing;
pub mod live;
mod moment;
mod object;
mod remedy;
pub mod render;
mod report;
mod rules;
mod target;
mod trimmed;
mod wait;
mod words;

pub use cause::Cause;
pub use coracle_history::{Hop, HopState, Page};
pub use gather::{Cluster, Inquiry, Subject};
pub use remedy::quoted;
pub use report::{Finding, Report, Reports, Step, Verdict, span_in_words};
pub use rules::shortage::amount;
pub use target::Target;
pub use wait::{Patience, wait};
pub use words::{count, some_of};
