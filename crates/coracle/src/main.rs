//! The binary: flags and wiring.

mod arguments;
mod connection;
mod demo;
mod down;
mod folder;
mod hello;
mod image;
mod memory;
mod run;
mod throwaway;
mod up;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

/// A Kubernetes 1.34 cluster in one binary.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much to log: off, error, warn, info or debug
    #[arg(long, global = true, env = "CORACLE_LOG", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cluster in the foreground. Ctrl-C stops it and its pods; SIGTERM leaves the pods running
    Up(Box<up::Options>),
    /// Stop a cluster and remove all that it made on this machine
    Down(down::Options),
    /// Run a command with a throwaway cluster, and pass its exit status on
    Run(Box<run::Options>),
    /// Name the hop where a rollout stopped, the cause and the fix, on any cluster
    Why(Box<why::Options>),
    /// Take a Deployment to a served request on a throwaway cluster, then break it and ask why
    Demo,
    /// Import, list and remove the node's images
    Image(image::Options),
    /// The web server of the image coracle.local/hello
    #[command(hide = true)]
    Hello(hello::Options),
}

fn main() -> ExitCode {
    coracle_runtime::supervise_if_asked();
    let cli = Cli::parse_from(arguments::all());
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    log.with_max_level(cli.log_level).init();
    run(cli.command).unwrap_or_else(|error| {
        eprintln!("coracle: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Up(options) => up::run(*options)?,
        Command::Down(options) => down::run(&options)?,
        Command::Why(options) => return Ok(why::run(*options)),
        Command::Run(options) => return Ok(run::run(&options)),
        Command::Demo => return demo::run(),
        Command::Image(options) => image::run(options)?,
        Command::Hello(options) => return hello::run(options),
    }
    Ok(ExitCode::SUCCESS)
}
