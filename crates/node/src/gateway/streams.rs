//! Plugs containers into exec, attach and port-forward.

use std::sync::Arc;

use coracle_client::{Body, full_body};
use coracle_model::Status;
use coracle_runtime::{ExecSpec, Process, Streams};
use coracle_streams::{Command, Reader, Refusal, Wanted, Writer, accept_command, accept_port_forward};
use futures::{FutureExt, TryFutureExt};
use http::{Request, Response};

use super::{Answer, Query};
use crate::life::Life;
use crate::pod::Handle;

pub async fn command(
    handle: Arc<Handle>,
    container: &str,
    is_exec: bool,
    query: &Query,
    mut request: Request<Body>,
) -> Answer {
    let pod = handle.read().await?;
    let running = handle.running(&pod).into_iter().find(|(member, _)| member.spec.name == container);
    let (_, launch) = running.ok_or_else(|| Status::internal(format_args!("container not found ({container:?})")))?;
    let tty = query.is_on("tty");
    let streams =
        Streams { stdin: query.is_on("input"), stdout: query.is_on("output"), stderr: query.is_on("error") && !tty };
    let exec = ExecSpec { command: query.all("command").map(Into::into).collect(), streams, tty };
    if is_exec && exec.command.is_empty() {
        return Err(Status::bad_request("you must specify a command"));
    }
    let start = async move {
        let runtime = &handle.node.runtime;
        let process =
            if is_exec { runtime.exec(&launch.id, exec).await } else { runtime.attach(&launch.id, streams).await };
        let Process { stdin, stdout, stderr, resize, exit } = process.map_err(|error| error.to_string())?;
        // An attached client is told only that the stream has ended.
        let exit = exit.map_ok(move |code| if is_exec { code } else { 0 }).map_err(|error| error.to_string()).boxed();
        Ok(Command { stdin, stdout, stderr, resize, exit })
    };
    let wanted = Wanted { stdin: streams.stdin, stdout: streams.stdout, stderr: streams.stderr, tty };
    upgraded(accept_command(&mut request, wanted, start.boxed()))
}

pub fn port_forward(handle: Arc<Handle>, query: &Query, mut request: Request<Body>) -> Answer {
    let ports = query.all("port").flat_map(|ports| ports.split(',')).map(str::parse).collect::<Result<_, _>>();
    let ports = ports.map_err(|_| Status::bad_request("a port is a number up to 65535"))?;
    let connect = move |port| {
        let (sandbox, runtime) = (handle.life.lock().as_ref().and_then(Life::sandbox_id), handle.node.runtime.clone());
        let connected = async move {
            let connection = runtime.connect(&sandbox.ok_or("the pod is not running")?, port).await;
            let (reader, writer) = tokio::io::split(connection.map_err(|error| error.to_string())?);
            Ok((Box::pin(reader) as Reader, Box::pin(writer) as Writer))
        };
        connected.boxed()
    };
    upgraded(accept_port_forward(&mut request, ports, Box::new(connect)))
}

fn upgraded(response: Result<Response<()>, Refusal>) -> Answer {
    Ok(response.map_err(|refusal| Status::bad_request(refusal.to_string()))?.map(|()| full_body("")))
}
