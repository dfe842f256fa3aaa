//! How fast an autoscaler may follow its metrics: stabilization windows and rate limits.

use coracle_model::{Str, Time};
use serde::Deserialize;

/// The longest window or period that the API accepts.
const LONGEST_MEMORY_SECONDS: i64 = 3600;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    scale_up: Rules,
    scale_down: Rules,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rules {
    stabilization_window_seconds: Option<i64>,
    select_policy: Str,
    policies: Vec<Policy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    #[serde(rename = "type")]
    kind: Str,
    value: i32,
    period_seconds: i64,
}

/// What one autoscaler saw lately, oldest first. It is lost on a restart, which only delays a scale-down.
#[derive(Default)]
pub struct Memory {
    recommendations: Vec<(Time, i32)>,
    /// When the size changed, and what it was before.
    resizes: Vec<(Time, i32)>,
    size: Option<(Time, i32)>,
}

impl Memory {
    pub fn note_size(&mut self, current: i32, now: Time) {
        match self.size.replace((now, current)) {
            None => self.recommendations.push((now, current)),
            // A resize follows the look that called for it.
            Some(before) => self.resizes.extend(Some(before).filter(|(_, size)| *size != current)),
        }
    }

    /// Moves from `current` only as far as every recommendation in the window agrees.
    pub fn stabilize(
        &mut self,
        wanted: i32,
        current: i32,
        behavior: Option<&Behavior>,
        down_window: i64,
        now: Time,
    ) -> i32 {
        let forget_before = now.plus_seconds(-LONGEST_MEMORY_SECONDS.max(down_window));
        self.recommendations.retain(|(when, _)| *when > forget_before);
        self.resizes.retain(|(when, _)| *when > forget_before);
        let within = |seconds: i64| {
            self.recommendations.iter().filter(move |(when, _)| when.plus_seconds(seconds) > now).map(|(_, size)| *size)
        };
        let up_window = behavior.and_then(|it| it.scale_up.stabilization_window_seconds).unwrap_or(0);
        let down_window = behavior.and_then(|it| it.scale_down.stabilization_window_seconds).unwrap_or(down_window);
        let stable =
            current.clamp(within(up_window).fold(wanted, i32::min), within(down_window).fold(wanted, i32::max));
        self.recommendations.push((now, wanted));
        stable
    }

    /// The fewest and the most pods that one step may lead to.
    pub fn reach(&self, current: i32, behavior: Option<&Behavior>, now: Time) -> (i32, i32) {
        let Some(Behavior { scale_up, scale_down }) = behavior else { return (0, current.saturating_mul(2).max(4)) };
        (self.furthest(scale_down, -1.0, current, now), self.furthest(scale_up, 1.0, current, now))
    }

    fn furthest(&self, rules: &Rules, direction: f64, current: i32, now: Time) -> i32 {
        let steps = rules.policies.iter().map(|policy| {
            let in_period = self.resizes.iter().find(|(when, _)| when.plus_seconds(policy.period_seconds) > now);
            let start = f64::from(in_period.map_or(current, |(_, before)| *before));
            let value = f64::from(policy.value);
            let allowed = if policy.kind == "Percent" { (start * value / 100.0).ceil() } else { value };
            (allowed - direction * (f64::from(current) - start)).max(0.0)
        });
        let step = match rules.select_policy.as_str() {
            "Disabled" => Some(0.0),
            "Min" => steps.reduce(f64::min),
            _ => steps.reduce(f64::max),
        };
        (f64::from(current) + direction * step.unwrap_or(f64::INFINITY)) as i32
    }
}
