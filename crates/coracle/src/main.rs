//! The binary: flags and wiring.

mod apply;
mod arguments;
mod config_file;
mod connection;
mod demo;
mod doctor;
mod down;
mod envtest;
mod etcd;
mod folder;
mod hello;
mod help;
mod identity;
mod image;
mod join;
mod kubeconfig;
mod lab;
mod log;
mod memory;
mod output;
mod run;
mod snapshot;
mod status;
mod throwaway;
mod token;
mod ui;
mod up;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::output::tell;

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
    /// Make, list and delete the tokens with which other machines join
    Token(token::Options),
    /// Run this machine as a worker of a cluster. Ctrl-C stops it and its pods; SIGTERM leaves the pods running
    Join(Box<join::Options>),
    /// List this user's named clusters
    #[command(alias = "ls")]
    List,
    /// Show whether a cluster is ready, and what runs in it
    Status(folder::Location),
    /// Print a cluster's kubeconfig, or merge it into yours
    Kubeconfig(kubeconfig::Options),
    /// Run a command with a throwaway cluster, and pass its exit status on
    Run(Box<run::Options>),
    /// Name the hop where a rollout stopped, the cause and the fix, on any cluster
    Why(Box<why::Options>),
    /// Serve a live page of every workload's verdict and of the nodes, for any cluster
    Ui(Box<ui::Options>),
    /// Practise on a throwaway cluster with one thing broken
    Lab(lab::Options),
    /// Take a Deployment to a served request on a throwaway cluster, then break it and ask why
    Demo,
    /// Save a cluster to a file, or restore it to the embedded store or to etcd
    Snapshot(Box<snapshot::Options>),
    /// Check what a cluster needs of this machine, and give the fix for what is missing
    Doctor(doctor::Options),
    /// Import, list and remove the node's images
    Image(image::Options),
    /// Write a folder for KUBEBUILDER_ASSETS, with which controller-runtime's envtest starts Coracle
    Envtest(envtest::Options),
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// One of the programs in envtest's folder
    #[command(hide = true)]
    StandIn(envtest::StandIn),
    /// The web server of the image coracle.local/hello
    #[command(hide = true)]
    Hello(hello::Options),
}

fn main() -> ExitCode {
    coracle_runtime::supervise_if_asked(memory::let_go_of_start_up_code);
    let cli = arguments::parse();
    log::start(cli.log_level);
    run(cli.command).unwrap_or_else(|error| {
        tell(format!("coracle: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Up(options) => up::run(*options)?,
        Command::Down(options) => down::run(&options)?,
        Command::Why(options) => return Ok(why::run(*options)),
        Command::Token(options) => token::run(options)?,
        Command::Join(options) => join::run(*options)?,
        Command::Ui(options) => ui::run(*options)?,
        Command::Lab(options) => return lab::run(&options),
        Command::List => status::list()?,
        Command::Status(location) => return status::show(&location),
        Command::Kubeconfig(options) => kubeconfig::run(&options)?,
        Command::Envtest(options) => envtest::write_folder(&options)?,
        Command::StandIn(program) => envtest::stand_in(&program)?,
        Command::Completions { shell } => help::print_completions(shell),
        Command::Run(options) => return Ok(run::run(&options)),
        Command::Demo => return demo::run(),
        Command::Snapshot(options) => snapshot::run(*options)?,
        Command::Doctor(options) => return doctor::run(&options),
        Command::Image(options) => image::run(options)?,
        Command::Hello(options) => return hello::run(options),
    }
    Ok(ExitCode::SUCCESS)
}
