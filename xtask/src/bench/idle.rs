//! What a cluster costs to start, and to leave running.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use super::processes::cpu_time;
use super::report::{Figures, Unit};
use super::target::Target;

const SETTLED: Duration = Duration::from_secs(10);
const WATCHED: Duration = Duration::from_secs(20);

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    let (began, took) = target.start.context("the idle workload needs a cluster that the benchmark starts")?;
    figures.time("Cold start to a Ready node", took);
    sleep(SETTLED.saturating_sub(began.elapsed()));
    let before = cpu_time();
    sleep(WATCHED);
    let used = cpu_time().saturating_sub(before);
    target.measure_memory(figures, "Idle memory, 30 s after start");
    figures.add("Idle CPU", Unit::PercentOfCore, 100.0 * used.div_duration_f64(WATCHED));
    Ok(())
}
