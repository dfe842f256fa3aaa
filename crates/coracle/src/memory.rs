//! The allocator, and giving back what the process no longer needs.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::mm::{Advice, madvise};
use tokio::sync::Notify;

const GIVE_BACK_EVERY: Duration = Duration::from_secs(2);

static FOLLOW_UP: Notify = Notify::const_new();

/// A write builds and frees a tree of small values, which takes a quarter of its time with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// For a thread that is about to sleep. Left alone, the allocator keeps freed pages until it is next busy.
pub fn give_back() {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    let now = Instant::now();
    if LAST.get().is_none_or(|last| now - last >= GIVE_BACK_EVERY) {
        LAST.set(Some(now));
        return collect();
    }
    // This may be its last work for long. The margin keeps the follow-up's own waking from asking for another.
    static COVERED_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);
    if let Ok(mut covered_until) = COVERED_UNTIL.try_lock()
        && *covered_until < Some(now)
    {
        *covered_until = Some(now + GIVE_BACK_EVERY + GIVE_BACK_EVERY / 16);
        FOLLOW_UP.notify_one();
    }
}

/// Gives back, a little later, what [`give_back`] was called too soon for. It never returns.
pub async fn follow_up() {
    loop {
        FOLLOW_UP.notified().await;
        tokio::time::sleep(GIVE_BACK_EVERY).await;
        collect();
    }
}

fn collect() {
    // SAFETY: it has no preconditions, and frees only what the program has already let go of.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// Unmaps the program's code, which the kernel maps again from its page cache as it is run. Starting touches a little
/// of nearly every part, and the kernel maps the neighbours of each page too.
pub fn let_go_of_start_up_code() {
    unsafe extern "C" {
        // The linker's names for the start of the program and the end of its code.
        static __executable_start: c_void;
        static etext: c_void;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let whole_pages = (end.addr() - start.addr()) / rustix::param::page_size() * rustix::param::page_size();
    // SAFETY: nothing in this range is ever written, so each page comes back from the file as it was.
    if let Err(error) = unsafe { madvise(start.cast_mut(), whole_pages, Advice::LinuxDontNeed) } {
        tracing::debug!("unmapping start-up code: {error}");
    }
}
