//! Which resources the API serves now.

pub use coracle_client::discovery::*;
