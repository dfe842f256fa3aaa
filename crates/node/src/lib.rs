//! The kubelet's job: a pod's life as a state machine, with its volumes, probes, restarts, eviction and streams.
//!
//! [`Nodes`] runs the local node and any simulated ones. Each pod gets one task (`pod`), which feeds a pure state
//! machine (`life`) and carries out what it decides.

mod clock;
mod container;
mod digest;
mod flags;
mod gateway;
mod life;
mod node;
mod nodes;
mod plugins;
mod pod;
mod pressure;
mod probe;
mod retry;
mod sources;
mod spec;
mod static_pods;
mod volume;

pub use flags::Flags;
pub use gateway::NODE_PORT;
pub use node::range::ask_for_range;
pub use node::unmount_all;
pub use nodes::{Local, Nodes, Setup};
