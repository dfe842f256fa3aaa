//! Development tasks.

mod fields;
mod fixtures;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Regenerate the field table from an upstream API server
    Fields(fields::Args),
    /// Check the codecs against a folder of upstream's API fixtures
    Fixtures(fixtures::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Fields(args) => fields::run(&args),
        Task::Fixtures(args) => fixtures::run(&args),
    }
}
