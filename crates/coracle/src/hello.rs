//! The web server inside the built-in image, with flags that make it fail in the usual ways.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use coracle_model::Quantity;
use futures::future::OptionFuture;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use coracle_model::duration;

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value_t = 8080)]
    port: u16,
    #[arg(long, default_value_t = Ipv4Addr::UNSPECIFIED.into())]
    address: IpAddr,
    /// Wait this long before listening, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    start_after: Option<Duration>,
    /// Exit with status 1 after this long; 0s crashes at once
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    crash_after: Option<Duration>,
    /// Fill this much memory before listening, such as 200Mi
    #[arg(long, value_name = "QUANTITY")]
    hold_memory: Option<Quantity>,
    /// Write this file before listening
    #[arg(long, value_name = "FILE")]
    write_file: Option<PathBuf>,
    /// How much to write to it
    #[arg(long, value_name = "QUANTITY", default_value = "1Mi", requires = "write_file")]
    write_size: Quantity,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: Options) -> Result<ExitCode> {
    // The first process of a container ignores the signals that it does not handle.
    let mut terminate = signal(SignalKind::terminate()).context("handling SIGTERM")?;
    tokio::select! {
        biased;
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
        Some(()) = OptionFuture::from(options.crash_after.map(tokio::time::sleep)) => {
            eprintln!("error: crashing, as --crash-after asks");
            Ok(ExitCode::FAILURE)
        }
        failure = serve(&options) => failure,
    }
}

async fn serve(options: &Options) -> Result<ExitCode> {
    // A server that is to crash at once must never be seen ready.
    if options.crash_after == Some(Duration::ZERO) {
        std::future::pending::<()>().await;
    }
    let size = usize::try_from(options.hold_memory.unwrap_or_default().value()).context("reading --hold-memory")?;
    let mut memory = Vec::new();
    memory.try_reserve_exact(size).context("holding memory")?;
    memory.resize(size, 1_u8);
    let _held = std::hint::black_box(memory);
    if let Some(path) = &options.write_file {
        let mut filling = io::repeat(1).take(options.write_size.value().try_into().context("reading --write-size")?);
        let written = File::create(path).and_then(|mut file| io::copy(&mut filling, &mut file));
        written.with_context(|| format!("writing {}", path.display()))?;
    }
    OptionFuture::from(options.start_after.map(tokio::time::sleep)).await;

    let listener = TcpListener::bind((options.address, options.port)).await.context("listening")?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let (connection, _) = listener.accept().await.context("accepting a connection")?;
        let service = service_fn(|request| async move { Ok::<_, Infallible>(answer(&request)) });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
    }
}

fn answer<B>(request: &Request<B>) -> Response<String> {
    let (status, text) = match request.uri().path() {
        "/" => (StatusCode::OK, format!("Hello from {}\n", rustix::system::uname().nodename().to_string_lossy())),
        "/ready" | "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "not found\n".into()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response
}
