//! The allocator. A write builds and frees a tree of small values, which takes a quarter of its time in the system's.

use std::cell::Cell;
use std::time::{Duration, Instant};

const GIVE_BACK_EVERY: Duration = Duration::from_secs(2);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// For a thread that is about to sleep. Left alone, the allocator keeps freed pages until it is next busy.
pub fn give_back() {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    if LAST.get().is_none_or(|last| last.elapsed() >= GIVE_BACK_EVERY) {
        LAST.set(Some(Instant::now()));
        // SAFETY: it has no preconditions, and frees only what the program has already let go of.
        unsafe { libmimalloc_sys::mi_collect(true) }
    }
}
