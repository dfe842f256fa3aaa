//! The API server of the real binary, over HTTPS.

mod at_size;
mod bad_input;
mod consistency;
mod deleting;
mod formats;
mod other_servers;
mod reading;
mod server;
mod services;
mod subresources;
mod verbs;
mod writing;
