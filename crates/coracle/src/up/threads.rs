//! The daemon's two runtimes: one for the loops and nodes, and one for requests from outside. A runtime takes its
//! tasks in turn, so on a shared one a request would wait behind thousands of them at each of its steps.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// Deeply nested objects are walked by recursion. Pages that are never touched cost nothing.
const THREAD_STACK: usize = 16 << 20;
/// How long work that has left the async runtime may take to finish.
const WIND_DOWN: Duration = Duration::from_millis(250);

/// A runtime that may be dropped inside another.
pub struct Threads {
    pub handle: Handle,
    runtime: Option<Runtime>,
}

impl Threads {
    pub fn start(name: &str) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.enable_all().thread_name(name).thread_stack_size(THREAD_STACK).on_thread_park(crate::memory::give_back);
        let runtime = builder.build().context("starting threads")?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            tokio::task::block_in_place(|| runtime.shutdown_timeout(WIND_DOWN));
        }
    }
}
