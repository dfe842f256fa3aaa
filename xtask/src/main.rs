//! Development tasks.

mod bench;
mod components;
mod conformance;
mod fields;
mod fixtures;
mod qemu;
mod release;
mod roles;
mod workspace;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Time workloads on Coracle, beside upstream, or on any running cluster
    Bench(bench::Options),
    /// Run workloads with upstream's kubelet, scheduler, controller manager and proxy in place of ours
    Components(components::Args),
    /// Build the release archive, and run the demo from it
    Release(release::Args),
    /// Test the behaviours that Kubernetes requires, on a sealed Coracle or any running cluster
    #[command(disable_help_flag = true)]
    Conformance(conformance::Args),
    /// Regenerate the field table from an upstream API server
    Fields(fields::Args),
    /// Check the codecs against a folder of upstream's API fixtures
    Fixtures(fixtures::Args),
    /// Record the default roles of an upstream cluster, and what they allow
    Roles(roles::Args),
    /// Run the end-to-end tests on a cgroup v2 kernel
    Qemu(qemu::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(options),
        Task::Components(args) => components::run(&args),
        Task::Release(args) => release::run(&args),
        Task::Conformance(args) => conformance::run(&args),
        Task::Fields(args) => fields::run(&args),
        Task::Fixtures(args) => fixtures::run(&args),
        Task::Roles(args) => roles::run(&args),
        Task::Qemu(args) => qemu::run(&args),
    }
}
