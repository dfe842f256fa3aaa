//! The way to the committer. Writes that are ready at about the same time travel together, and so share a sync.

use std::sync::mpsc::Sender;

use parking_lot::Mutex;

use crate::committer::{Message, Transaction};

/// More would save little, and would leave the cores with nothing to do during the sync.
const ENOUGH: usize = 16;

pub(crate) struct Queue {
    committer: Sender<Message>,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    transactions: Vec<Transaction>,
    /// How many groups have been sent.
    group: u64,
}

/// Sends its group, unless another writer has, also if its writer is cancelled.
struct Departure<'a> {
    queue: &'a Queue,
    group: u64,
}

impl Drop for Departure<'_> {
    fn drop(&mut self) {
        let mut gathered = self.queue.gathered.lock();
        if gathered.group == self.group {
            gathered.group += 1;
            let transactions = std::mem::take(&mut gathered.transactions);
            drop(gathered);
            // If the committer has gone, this drops the transactions, which tells their writers.
            self.queue.committer.send(Message::Commit(transactions)).ok();
        }
    }
}

impl Queue {
    pub fn new(committer: Sender<Message>) -> Self {
        Self { committer, gathered: Mutex::default() }
    }

    /// Lets the tasks that can run now join the transaction, and sends it. It never waits for a timer or for I/O.
    pub async fn submit(&self, transaction: Transaction) {
        let (_departure, count) = {
            let mut gathered = self.gathered.lock();
            gathered.transactions.push(transaction);
            (Departure { queue: self, group: gathered.group }, gathered.transactions.len())
        };
        if count < ENOUGH {
            tokio::task::yield_now().await;
        }
    }

    /// Has the committer finish what was submitted, and end. False if it has gone.
    pub fn close(&self) -> bool {
        let group = self.gathered.lock().group;
        drop(Departure { queue: self, group });
        self.committer.send(Message::Close).is_ok()
    }
}
