//! What a cluster of several machines adds: a range for each node, and a tunnel between them.

mod assign;
mod roster;
mod tunnel;
mod underlay;

pub use assign::assign_ranges;
pub use roster::{ROSTER_NAMESPACE, publish_rosters};
pub(crate) use roster::{Roster, rosters};
pub(crate) use tunnel::{TUNNEL, Tunnel, tunnel_packet};
pub use underlay::Underlay;
