//! Measured figures, and the table of their medians.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Unit {
    Milliseconds,
    Mebibytes,
    PercentOfCore,
    PerSecond,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    name: String,
    unit: Unit,
    value: f64,
}

#[derive(Default, Serialize)]
pub struct Figures(Vec<Figure>);

impl Figures {
    pub fn add(&mut self, name: &str, unit: Unit, value: f64) {
        self.0.push(Figure { name: name.into(), unit, value });
    }

    pub fn time(&mut self, name: &str, took: Duration) {
        self.add(name, Unit::Milliseconds, took.as_secs_f64() * 1000.0);
    }

    pub fn rate(&mut self, name: &str, count: usize, took: Duration) {
        self.add(name, Unit::PerSecond, count as f64 / took.as_secs_f64());
    }

    pub fn extend(&mut self, more: Vec<Figure>) {
        self.0.extend(more);
    }

    fn median(&self, name: &str) -> Option<f64> {
        let mut values: Vec<_> =
            self.0.iter().filter(|figure| figure.name == name).map(|figure| figure.value).collect();
        values.sort_by(f64::total_cmp);
        Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
    }
}

/// With a comma before each three digits.
pub fn grouped(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

fn amount(value: f64, unit: Unit) -> String {
    let decimals = if value < 1.0 { 3 } else { 1 };
    let number = if value < 100.0 { format!("{value:.decimals$}") } else { grouped(value.round() as usize) };
    let unit = match unit {
        Unit::Milliseconds => " ms",
        Unit::Mebibytes => " MiB",
        Unit::PercentOfCore => "% of a core",
        Unit::PerSecond => "/s",
    };
    number + unit
}

/// A Markdown table. A ratio above 1 is in Coracle's favour.
pub fn table(ours: &Figures, upstream: &Figures) -> String {
    let mut table = String::from("| Workload | Measured | Upstream | Ratio |\n| --- | --- | --- | --- |\n");
    let mut seen = std::collections::HashSet::new();
    for Figure { name, unit, .. } in ours.0.iter().filter(|figure| seen.insert(&figure.name)) {
        let Some(mine) = ours.median(name) else { continue };
        let compared = upstream.median(name).map_or_else(
            || "|".into(),
            |theirs| {
                let ratio = if *unit == Unit::PerSecond { mine / theirs } else { theirs / mine };
                format!("{} | {ratio:.1}×", amount(theirs, *unit))
            },
        );
        table += &format!("| {name} | {} | {compared} |\n", amount(mine, *unit));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_compare_medians_in_the_direction_that_is_better() {
        let (mut ours, mut theirs) = (Figures::default(), Figures::default());
        [9.0, 100.0, 10.0].into_iter().for_each(|value| ours.add("start", Unit::Milliseconds, value));
        theirs.add("start", Unit::Milliseconds, 200.0);
        ours.add("gets", Unit::PerSecond, 600.0);
        theirs.add("gets", Unit::PerSecond, 200.0);
        assert!(
            table(&ours, &theirs).ends_with("| start | 10.0 ms | 200 ms | 20.0× |\n| gets | 600/s | 200/s | 3.0× |\n")
        );
    }
}
