//! Twenty minutes of namespaces, real pods and objects that come and go, and the memory and disk that they leave.

use std::time::{Duration, Instant};

use anyhow::Result;
use coracle_model::ObjectKey;
use coracle_model::resource::{CONFIG_MAPS, NAMESPACES, PODS};
use serde_json::json;

use super::api::pod_spec;
use super::deletion::delete;
use super::report::{Figures, Unit};
use super::rollout::roll_out;
use super::target::Target;

/// History grows to its cap by design, so the run has one that it reaches early.
pub const FLAGS: &[&str] = &["--history-size=2Mi"];
const ROUND: Duration = Duration::from_secs(2);
const QUARTER: Duration = Duration::from_secs(5 * 60);
const AFTERWARDS: Duration = Duration::from_secs(90);

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    measure(target, figures, "before the churn")?;
    let began = Instant::now();
    for quarter in 1..=4 {
        while began.elapsed() < quarter * QUARTER {
            let round = Instant::now();
            come_and_go(target)?;
            measure(target, figures, &format!("in minutes {} to {}", 5 * quarter - 5, 5 * quarter))?;
            std::thread::sleep(ROUND.saturating_sub(round.elapsed()));
        }
    }
    std::thread::sleep(AFTERWARDS);
    measure(target, figures, "90 s afterwards")
}

fn come_and_go(target: &Target) -> Result<()> {
    let namespace = target.namespace()?;
    let map = json!({"metadata": {"generateName": "map-"}, "data": {"text": "x".repeat(2000)}});
    target.create_all(CONFIG_MAPS, &namespace, std::iter::repeat_n(map, 200))?;
    let mut pod = json!({"metadata": {"generateName": "waiting-"}, "spec": pod_spec(target)});
    pod["spec"]["nodeSelector"] = json!({"disk": "none"});
    target.create_all(PODS, &namespace, std::iter::repeat_n(pod, 50))?;
    roll_out(target, &namespace, 5, &json!({"httpGet": {"path": "/ready", "port": 8080}}))?;
    delete(target, NAMESPACES, &ObjectKey::cluster(&namespace)).map(drop)
}

fn measure(target: &Target, figures: &mut Figures, when: &str) -> Result<()> {
    target.measure_memory(figures, &format!("Memory {when}"));
    // Files may go while they are counted.
    let kibibytes: f64 = target.host()?.sh("{ du -sk data 2>/dev/null || true; } | cut -f1").parse()?;
    figures.add(&format!("Data folder {when}"), Unit::Mebibytes, kibibytes / 1024.0);
    Ok(())
}
