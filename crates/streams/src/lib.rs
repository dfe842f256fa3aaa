//! The WebSocket and SPDY protocols that carry exec, attach and port-forward.
//!
//! [`accept_command`] and [`accept_port_forward`] each return the `101` response to send, and serve the connection
//! in a task of their own once it has been upgraded.

mod channel;
mod command;
mod handshake;
mod output;
mod port_forward;
mod spdy;
mod tunnel;
mod websocket;

pub use channel::{Reader, Writer};
pub use command::{Command, Wanted, accept_command};
pub use handshake::Refusal;
pub use output::accept_output;
pub use port_forward::accept_port_forward;
pub use spdy::client::{call_command, call_port};
pub use tunnel::Tunnel;
