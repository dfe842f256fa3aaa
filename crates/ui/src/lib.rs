//! `why`'s report as a page: one file to attach, or served live on loopback.
//!
//! All markup is made here, by templates that escape what they are given. The page's script only swaps it in.

mod door;
mod frames;
mod lesson;
mod place;
mod server;
mod view;

pub use door::Door;
pub use lesson::{Lesson, Standing};
pub use place::Place;
pub use server::serve;
pub use view::{history_file, report_file};
