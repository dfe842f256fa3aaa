//! The tests. `behaviours.txt` says what each one shows.

/// Lists a module's tests, each named `module::function`, with the [`Pace`] of those that are not quick.
macro_rules! cases {
    ($($test:ident $(: $pace:ident)?),* $(,)?) => {
        pub fn cases() -> Vec<$crate::suite::Case> {
            use $crate::suite::{Case, Pace};
            let module = module_path!().rsplit("::").next().unwrap_or_default();
            vec![$(Case::new(module, stringify!($test), [$(Pace::$pace,)? Pace::Quick][0], $test)),*]
        }
    };
}

mod api;
mod apps;
mod auth;
mod kinds;
mod kubectl;
mod network;
mod node;
mod outputs;
mod scheduling;

use crate::kit::Test;

/// Tests start in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Can take a minute or more on Coracle, or judges by the clock, so CI leaves it out.
    Slow,
    /// Waits for a back-off or a timeout.
    Long,
    Quick,
    /// Shows more on two nodes, so a sealed run gives it a server and a worker.
    AcrossNodes,
    /// Would disturb other tests.
    Alone,
}

pub struct Case {
    pub name: String,
    pub pace: Pace,
    pub run: Box<dyn Fn(&Test) + Send + Sync>,
}

impl Case {
    fn new(module: &str, name: &str, pace: Pace, run: impl Fn(&Test) + Send + Sync + 'static) -> Self {
        Self { name: format!("{module}::{name}"), pace, run: Box::new(run) }
    }

    /// A test for each entry of a YAML map.
    fn table(module: &str, yaml: &str, run: fn(&Test, &str, &serde_json::Value)) -> Vec<Self> {
        let rows: serde_json::Map<_, _> = serde_saphyr::from_str(yaml).expect("a table of tests");
        let case =
            |(name, row): (String, _)| Self::new(module, &name.clone(), Pace::Quick, move |t| run(t, &name, &row));
        rows.into_iter().map(case).collect()
    }
}

pub fn all() -> Vec<Case> {
    let areas = [apps::cases(), node::cases(), network::cases(), api::cases(), scheduling::cases(), auth::cases()];
    areas.into_iter().chain([kubectl::cases(), outputs::cases(), kinds::cases()]).flatten().collect()
}
