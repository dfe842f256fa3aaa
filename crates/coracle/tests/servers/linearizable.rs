//! Clients that read and write a few ConfigMaps through every server, and the check that what they saw is linearizable.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use coracle_client::{Access, Client, Https, PatchKind};
use coracle_model::ObjectKey;
use coracle_model::resource::CONFIG_MAPS;
use coracle_testkit::until;
use serde_json::{Value, json};
use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use todc_utils::specifications::Specification;

pub const REGISTERS: usize = 4;
const CLIENTS_PER_SERVER: usize = 2;
const GIVE_UP: Duration = Duration::from_secs(3);
/// It bounds the load, and the history that must be searched.
const PAUSE_MS: u64 = 150;

/// No value is written twice. A register starts at 0.
#[derive(Clone, Copy, Debug)]
enum Operation {
    Read(u64),
    Write(u64),
    Swap { from: u64, to: u64 },
    RefusedSwap { from: u64 },
}

#[derive(Clone, Copy, Debug)]
struct Record {
    register: usize,
    operation: Operation,
    began: u64,
    /// `None` for a write that got no answer. It may take effect at any later time, or never.
    ended: Option<u64>,
}

struct Register;

impl Specification for Register {
    type State = u64;
    type Operation = Operation;

    fn init() -> u64 {
        0
    }

    fn apply(operation: &Operation, state: &u64) -> (bool, u64) {
        match *operation {
            Operation::Read(value) => (value == *state, *state),
            Operation::Write(to) => (true, to),
            Operation::Swap { from, to } => (from == *state, to),
            Operation::RefusedSwap { from } => (from != *state, *state),
        }
    }
}

/// An unanswered write that was read has happened. One that was not read is left out, which keeps the search small:
/// all that it can explain is a refused swap, so those that end after it began are left out too.
fn is_linearizable(records: &[Record]) -> bool {
    let seen = records.iter().filter_map(|record| match record.operation {
        Operation::Read(value) => Some(value),
        _ => None,
    });
    let seen: HashSet<_> = seen.collect();
    let is_unseen = |record: &&Record| match record.operation {
        Operation::Write(to) | Operation::Swap { to, .. } => record.ended.is_none() && !seen.contains(&to),
        _ => false,
    };
    let first_unseen = records.iter().filter(is_unseen).map(|record| record.began).min().unwrap_or(u64::MAX);
    let is_excused = |record: &&Record| {
        matches!(record.operation, Operation::RefusedSwap { .. }) && record.ended > Some(first_unseen)
    };
    let mut actions = Vec::new();
    for (process, record) in records.iter().filter(|record| !is_unseen(record) && !is_excused(record)).enumerate() {
        actions.push((record.began, (process, Action::Call(record.operation))));
        actions.push((record.ended.unwrap_or(u64::MAX), (process, Action::Response(record.operation))));
    }
    actions.sort_by_key(|(time, _)| *time);
    actions.is_empty()
        || WGLChecker::<Register>::is_linearizable(History::from_actions(
            actions.into_iter().map(|(_, it)| it).collect(),
        ))
}

#[derive(Default)]
struct Shared {
    /// Orders all calls and answers, and gives the values to write.
    clock: AtomicU64,
    records: Mutex<Vec<(usize, Record)>>,
    is_over: AtomicBool,
}

impl Shared {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    async fn call(&self, server: usize, client: Client) {
        let mut last_read = [0; REGISTERS];
        while !self.is_over.load(SeqCst) {
            let (register, began) = (fastrand::usize(..REGISTERS), self.tick());
            let (key, from) = (ObjectKey::new("default", &format!("register-{register}")), last_read[register]);
            let step = |name, value: u64| json!({"op": name, "path": "/data/value", "value": value.to_string()});
            let patch = |steps| tokio::time::timeout(GIVE_UP, client.patch(CONFIG_MAPS, &key, PatchKind::Json, steps));
            let (operation, is_answered) = match fastrand::u8(..4) {
                0 => (Operation::Write(began), matches!(patch(json!([step("add", began)])).await, Ok(Ok(_)))),
                1 => match patch(json!([step("test", from), step("add", began)])).await {
                    Ok(Err(refusal)) if refusal.code == 422 => (Operation::RefusedSwap { from }, true),
                    outcome => (Operation::Swap { from, to: began }, matches!(outcome, Ok(Ok(_)))),
                },
                _ => match tokio::time::timeout(GIVE_UP, client.get::<Value>(CONFIG_MAPS, &key)).await {
                    Ok(Ok(found)) => {
                        last_read[register] =
                            found["data"]["value"].as_str().and_then(|it| it.parse().ok()).expect("a value");
                        (Operation::Read(last_read[register]), true)
                    }
                    _ => (Operation::Read(0), false),
                },
            };
            let record = Record { register, operation, began, ended: is_answered.then(|| self.tick()) };
            if is_answered || !matches!(operation, Operation::Read(_)) {
                self.records.lock().expect("the records").push((server, record));
            }
            // Calls that follow each other at once are those that a stale server would get wrong.
            let pause = if is_answered && fastrand::bool() { 0 } else { PAUSE_MS };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }
}

pub struct Recording {
    shared: Arc<Shared>,
    clients: Option<JoinHandle<()>>,
}

impl Recording {
    pub fn start(servers: Vec<Access>) -> Self {
        let shared = Arc::<Shared>::default();
        let for_clients = shared.clone();
        let clients = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            let each = servers.iter().enumerate().cycle().take(CLIENTS_PER_SERVER * servers.len());
            let calls =
                each.map(|(index, server)| for_clients.call(index, Https::new(server).expect("a client").client()));
            runtime.block_on(futures::future::join_all(calls));
        });
        Self { shared, clients: Some(clients) }
    }

    /// Waits until each of these servers has answered reads and writes that begin from now on.
    #[track_caller]
    pub fn is_served_by(&self, servers: &[usize]) {
        let now = self.shared.tick();
        until(&format!("reads and writes through the servers {servers:?}"), || {
            let records = self.shared.records.lock().expect("the records");
            servers.iter().all(|wanted| {
                let fresh =
                    records.iter().filter(|(server, it)| server == wanted && it.began > now && it.ended.is_some());
                let operations: Vec<_> = fresh.map(|(_, record)| record.operation).collect();
                operations.iter().any(|it| matches!(it, Operation::Read(_)))
                    && operations.iter().any(|it| matches!(it, Operation::Write(_)))
            })
        });
    }

    /// The checker must accept what was recorded, and reject it with one stale read added.
    pub fn check(mut self) {
        self.shared.is_over.store(true, SeqCst);
        self.clients.take().expect("the clients").join().expect("the clients end");
        let all = self.shared.records.lock().expect("the records");
        eprintln!("{} calls, {} unanswered", all.len(), all.iter().filter(|(_, it)| it.ended.is_none()).count());
        for register in 0..REGISTERS {
            let mut records = Vec::from_iter(all.iter().map(|(_, it)| *it).filter(|it| it.register == register));
            assert!(is_linearizable(&records), "not linearizable: {records:?}");
            let written =
                records.iter().filter(|it| matches!(it.operation, Operation::Write(_))).find_map(|it| it.ended);
            if let Some(after) = written {
                records.push(Record {
                    register,
                    operation: Operation::Read(0),
                    began: after + 1,
                    ended: Some(after + 2),
                });
                assert!(!is_linearizable(&records));
            }
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}

#[test]
fn the_checker_rejects_stale_reads_lost_writes_and_double_swaps() {
    use Operation::{Read, RefusedSwap, Swap, Write};
    let accepts = |calls: &[(u64, Operation, Option<u64>)]| {
        let record = |&(began, operation, ended)| Record { register: 0, operation, began, ended };
        is_linearizable(&calls.iter().map(record).collect::<Vec<_>>())
    };
    assert!(accepts(&[(1, Write(7), Some(4)), (2, Read(0), Some(3)), (5, Read(7), Some(6))]));
    assert!(accepts(&[(1, Write(7), None), (2, Read(0), Some(3)), (4, Read(7), Some(5))]));
    assert!(accepts(&[(1, Write(7), None), (2, RefusedSwap { from: 0 }, Some(3))]));
    assert!(!accepts(&[(1, Write(7), Some(2)), (3, Read(0), Some(4))]));
    assert!(!accepts(&[(1, Write(7), None), (2, Read(7), Some(3)), (4, Read(0), Some(5))]));
    assert!(!accepts(&[(1, Swap { from: 0, to: 7 }, Some(3)), (2, Swap { from: 0, to: 8 }, Some(4))]));
    assert!(!accepts(&[(1, RefusedSwap { from: 0 }, Some(2))]));
}
