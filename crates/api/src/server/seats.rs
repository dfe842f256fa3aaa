//! Limits the requests in flight, and keeps one client from taking every seat.

use std::sync::Arc;
use std::time::Duration;

use coracle_model::{Status, Str, User};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::Options;

const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// How many requests of one user may wait, for each seat that it can hold.
const WAITING_PER_SEAT: usize = 4;

pub(crate) struct Seats {
    /// Zero for no limit.
    count: usize,
    all: Semaphore,
    /// The users that have a request in flight or waiting.
    users: Mutex<foldhash::HashMap<Str, Share>>,
}

struct Share {
    requests: usize,
    /// A user holds at most half of the seats.
    seats: Arc<Semaphore>,
    /// Each user has one request in the common queue, so that they take turns.
    turn: Arc<Semaphore>,
}

pub(crate) struct Seat<'a> {
    seats: &'a Seats,
    user: &'a str,
    permits: Option<(OwnedSemaphorePermit, SemaphorePermit<'a>)>,
}

impl Seats {
    pub fn new(options: &Options) -> Self {
        let count = usize::from(options.max_requests_inflight) + usize::from(options.max_mutating_requests_inflight);
        Self { count, all: Semaphore::new(count), users: Mutex::default() }
    }

    /// Waits for a seat, or refuses. Members of `system:masters` need none, so that they can always mend a cluster.
    pub async fn take<'a>(&'a self, user: &'a User) -> Result<Option<Seat<'a>>, Status> {
        if self.count == 0 || user.in_group(User::MASTERS) {
            return Ok(None);
        }
        let refusal = || Status::too_many_requests("Too many requests, please try again later.", 1);
        let most = self.count.div_ceil(2);
        let (own, turn) = {
            let mut users = self.users.lock();
            let new = || Share { requests: 0, seats: Semaphore::new(most).into(), turn: Semaphore::new(1).into() };
            let share = users.entry(user.name.clone()).or_insert_with(new);
            if share.requests >= most * (1 + WAITING_PER_SEAT) {
                return Err(refusal());
            }
            share.requests += 1;
            (share.seats.clone(), share.turn.clone())
        };
        let mut seat = Seat { seats: self, user: &user.name, permits: None };
        let queue = async {
            let own = own.acquire_owned().await.ok()?;
            if let Ok(common) = self.all.try_acquire() {
                return Some((own, common));
            }
            let _turn = turn.acquire().await.ok()?;
            Some((own, self.all.acquire().await.ok()?))
        };
        seat.permits = Some(tokio::time::timeout(LONGEST_WAIT, queue).await.ok().flatten().ok_or_else(refusal)?);
        Ok(Some(seat))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut users = self.seats.users.lock();
        if let Some(share) = users.get_mut(self.user) {
            share.requests -= 1;
            if share.requests == 0 {
                users.remove(self.user);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_noisy_user_is_refused_and_the_others_take_turns() {
        let seats =
            Seats::new(&Options { max_requests_inflight: 4, max_mutating_requests_inflight: 0, ..Options::default() });
        let [noisy, other, quiet] = ["noisy", "other", "quiet"].map(|name| User::new(name, &[]));
        let mut held = vec![seats.take(&noisy).await.unwrap(), seats.take(&noisy).await.unwrap()];
        let mut waiting: Vec<_> = (0..8).map(|_| seats.take(&noisy).boxed()).collect();
        for request in &mut waiting {
            assert!(poll!(request).is_pending());
        }
        assert_eq!(seats.take(&noisy).await.err().map(|refusal| refusal.code), Some(429));

        let others = [seats.take(&other).await.unwrap(), seats.take(&other).await.unwrap()];
        let mut late = seats.take(&quiet).boxed();
        assert!(poll!(&mut late).is_pending());
        assert!(seats.take(&User::new("admin", &[User::MASTERS])).await.unwrap().is_none());
        held.pop();
        assert!(poll!(&mut waiting[0]).is_pending());
        assert!(late.await.unwrap().is_some());

        drop((held, waiting, others));
        assert!(seats.users.lock().is_empty());
    }
}
