//! Runs tests side by side, and says what they showed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::kit::{Cluster, Lacks, Test};
use crate::map;
use crate::suite::{Case, Pace};

pub enum Outcome {
    Passed,
    Failed(String),
    NotRun(&'static str),
}

/// By the test's name.
pub type Outcomes = BTreeMap<String, Outcome>;

thread_local! {
    static LAST_PANIC: RefCell<String> = RefCell::default();
}

pub fn all(cluster: &Cluster, mut cases: Vec<Case>, jobs: u8) -> Outcomes {
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|panic| LAST_PANIC.set(panic.to_string())));
    cases.sort_by_key(|case| case.pace);
    let (alone, together): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.pace == Pace::Alone);
    let queue = Mutex::new(together.into_iter());
    let next = || queue.lock().expect("no panic holds the queue").next();
    let mut outcomes: Outcomes = std::thread::scope(|scope| {
        let work = || std::iter::from_fn(next).map(|case| one(cluster, case)).collect::<Vec<_>>();
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("tests' panics are caught")).collect()
    });
    outcomes.extend(alone.into_iter().map(|case| one(cluster, case)));
    std::panic::set_hook(usual_hook);
    outcomes
}

fn one(cluster: &Cluster, case: &Case) -> (String, Outcome) {
    let began = Instant::now();
    let outcome = match catch_unwind(AssertUnwindSafe(|| (case.run)(&Test::new(cluster)))) {
        Ok(()) => Outcome::Passed,
        Err(cause) => cause
            .downcast()
            .map_or_else(|_| Outcome::Failed(LAST_PANIC.take()), |lacks: Box<Lacks>| Outcome::NotRun(lacks.0)),
    };
    let (name, seconds) = (&case.name, began.elapsed().as_secs_f32());
    match &outcome {
        Outcome::Passed => println!("ok      {name} ({seconds:.1} s)"),
        Outcome::NotRun(need) => println!("NOT RUN {name}: it needs {need}"),
        Outcome::Failed(cause) => println!("FAILED  {name} ({seconds:.1} s): {cause}"),
    }
    (name.clone(), outcome)
}

pub fn report(outcomes: &Outcomes, must_run_all: bool) -> Result<()> {
    let (mut failed, mut not_run) = (Vec::new(), 0);
    println!();
    for (name, outcome) in outcomes {
        match outcome {
            Outcome::Passed => {}
            Outcome::Failed(_) => failed.push(name.as_str()),
            Outcome::NotRun(need) => {
                not_run += 1;
                println!("not run: {name} needs {need}");
            }
        }
    }
    let behaviours = map::behaviours();
    let passed = |test: &&str| matches!(outcomes.get(*test), Some(Outcome::Passed));
    let shown = behaviours.iter().filter(|behaviour| behaviour.tests.iter().all(passed)).count();
    println!("tests: {} passed, {} failed, {not_run} not run", outcomes.len() - failed.len() - not_run, failed.len());
    println!("behaviours shown: {shown} of {}", behaviours.len());
    ensure!(failed.is_empty(), "these tests failed: {}", failed.join(" "));
    ensure!(!must_run_all || not_run == 0, "the sealed cluster could not run every test");
    Ok(())
}
