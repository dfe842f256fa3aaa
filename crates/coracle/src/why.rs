//! `coracle why`: its flags, and what it prints.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use coracle_model::duration;
use coracle_why::render::{self, Style};
use coracle_why::{Cluster, HopState, Inquiry, Patience, Reports, Subject, Verdict};

use crate::connection::Connection;
use crate::output::{print, tell};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    Text,
    Json,
    Html,
}

#[derive(Args)]
#[command(after_help = "Exit status: 0 serving, 1 stopped, 2 could not tell, 3 progressing.")]
pub struct Options {
    /// Such as deploy/web or `deploy web`; with none, everything in the namespace
    #[arg(value_name = "TYPE/NAME", num_args = 0..=2)]
    target: Vec<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "filename")]
    all_namespaces: bool,
    /// Answer for manifests before they are applied: files, folders or -
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["target", "wait", "request"])]
    filename: Vec<PathBuf>,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    /// Send nothing to pods
    #[arg(long)]
    no_requests: bool,
    /// Also GET this path end to end, through the Ingress if there is one
    #[arg(long, value_name = "PATH", conflicts_with = "no_requests")]
    request: Option<String>,
    /// Wait until it serves steadily, or cannot
    #[arg(long)]
    wait: bool,
    /// How long to wait at most
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration, requires = "wait")]
    timeout: Duration,
    /// How long it must serve with no restart
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration, requires = "wait")]
    steady: Duration,
    /// Show what happened, also to pods that are gone. Needs a Coracle cluster
    #[arg(long, conflicts_with_all = ["filename", "wait", "request"])]
    history: bool,
    /// How many of the newest entries to show
    #[arg(long, value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=5000), requires = "history")]
    tail: u16,
    #[command(flatten)]
    connection: Connection,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> ExitCode {
    answer(&options).await.unwrap_or_else(|error| {
        tell(format!("coracle: {}", render::printable(&format!("{error:#}"))));
        Verdict::Unknown.exit_status().into()
    })
}

pub fn style() -> Style {
    let is_terminal = std::io::stdout().is_terminal();
    let width = rustix::termios::tcgetwinsize(std::io::stdout())
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|columns| *columns > 0);
    Style { colour: is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()), width }
}

async fn answer(options: &Options) -> Result<ExitCode> {
    let subject = if !options.filename.is_empty() {
        Subject::Manifests(crate::apply::read(&options.filename)?.into_iter().map(|manifest| manifest.object).collect())
    } else if options.target.is_empty() {
        Subject::Everything
    } else {
        Subject::Target(options.target.join("/").parse()?)
    };
    let access = options.connection.access()?;
    let inquiry = Inquiry {
        subject,
        namespace: if options.all_namespaces { String::new() } else { access.namespace.clone() },
        sends_requests: !options.no_requests,
        request_path: options.request.as_ref().map(|path| format!("/{}", path.trim_start_matches('/'))),
    };
    ensure!(!options.all_namespaces || !inquiry.is_about_one(), "a name needs its namespace: use -n in place of -A");
    let server = access.server.clone();
    let (cluster, style) = (Cluster::new(access, options.connection.request_timeout())?, style());
    if options.history {
        let page = cluster.history(&inquiry, options.tail.into()).await?;
        print(match options.output {
            Output::Json => render::history_json(&page),
            Output::Html => coracle_ui::history_file(&page, &server),
            Output::Text => style.history(&page, options.all_namespaces),
        });
        return Ok(ExitCode::SUCCESS);
    }
    let reports = if options.wait {
        let patience = Patience { timeout: options.timeout, steady: options.steady };
        coracle_why::wait(&cluster, &inquiry, patience, progress(style)).await?
    } else {
        cluster.diagnose(&inquiry).await?
    };
    let text = match (options.output, reports.0.as_slice()) {
        (Output::Html, _) => {
            coracle_ui::report_file(&cluster.dossiers(reports.clone()).await, inquiry.is_about_one(), &server)
        }
        (Output::Json, _) => render::json(&reports, inquiry.is_about_one()),
        (Output::Text, [only]) if inquiry.is_about_one() => style.report(only),
        (Output::Text, _) => style.overview(&reports, options.all_namespaces),
    };
    print(text);
    Ok(reports.verdict().exit_status().into())
}

/// Prints each hop once, when it completes. That goes to standard error, so that the output is the report alone.
fn progress(style: Style) -> impl FnMut(&Reports) {
    let mut shown = HashSet::new();
    move |reports| {
        for report in &reports.0 {
            let title = if reports.0.len() > 1 { render::printable(&report.title()) } else { String::new() };
            for step in report.hops.iter().filter(|step| step.state == HopState::Done) {
                if shown.insert((report.namespace.clone(), report.title(), step.hop)) {
                    let _ = write!(std::io::stderr(), "{title}{}", style.step(step));
                }
            }
        }
    }
}
