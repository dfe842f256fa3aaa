//! One attempt of a probe or a lifecycle hook.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::IntOrString;
use coracle_runtime::{ContainerId, Runtime};

use super::connection::Endpoint;
use super::grpc;
use super::http::Get;
use crate::clock::{go_duration, seconds};
use crate::container::expand_with_plain_values;
use crate::node::Node;
use crate::spec::{Container, Handler, NetworkAction};

pub enum Check {
    Exec {
        runtime: Arc<dyn Runtime>,
        id: ContainerId,
        command: Vec<String>,
    },
    Http(Box<Get>),
    Tcp(Endpoint),
    Grpc(Endpoint, String),
    Sleep(Duration),
    /// A simulated container is always healthy.
    Simulated,
    /// Why it can never be run, such as a port name that the container lacks.
    Invalid(String),
}

pub enum Failure {
    /// The container gave the wrong answer, or none.
    Unhealthy(String),
    /// The container was never asked, so nothing is known of its health.
    NotRun(String),
}

impl Check {
    /// A probe `expands` the variables in its command, and a hook does not.
    pub fn new(
        node: &Node,
        handler: &Handler,
        container: &Container,
        ip: Option<IpAddr>,
        id: &ContainerId,
        expands: bool,
    ) -> Self {
        let endpoint = |action: &NetworkAction| endpoint(action, container, ip);
        let check = match handler {
            Handler { sleep: Some(sleep), .. } => Ok(Self::Sleep(seconds(sleep.seconds))),
            _ if node.host.is_none() => Ok(Self::Simulated),
            Handler { exec: Some(exec), .. } => {
                let command =
                    if expands { expand_with_plain_values(&exec.command, container) } else { Ok(exec.command.clone()) };
                let check =
                    command.map(|command| Self::Exec { runtime: node.runtime.clone(), id: id.clone(), command });
                check.map_err(|error| error.to_string())
            }
            Handler { http_get: Some(get), .. } => {
                endpoint(get).and_then(|to| Get::new(&to, get)).map(Box::new).map(Self::Http)
            }
            Handler { tcp_socket: Some(tcp), .. } => endpoint(tcp).map(Self::Tcp),
            Handler { grpc: Some(grpc), .. } => {
                endpoint(grpc).map(|to| Self::Grpc(to, grpc.service.clone().unwrap_or_default()))
            }
            _ => Err("no handler is set".into()),
        };
        check.unwrap_or_else(Self::Invalid)
    }

    pub async fn run_as_probe(&self, timeout: Duration) -> Result<(), Failure> {
        let timed_out = |_| match self {
            Self::Exec { command, .. } => {
                format!("command timed out: {:?} timed out after {}", command.join(" "), go_duration(timeout))
            }
            Self::Http(get) => {
                format!("{get}: context deadline exceeded (Client.Timeout exceeded while awaiting headers)")
            }
            Self::Tcp(to) => format!("dial tcp {to}: i/o timeout"),
            _ => format!("timeout: health rpc did not complete within {}", go_duration(timeout)),
        };
        tokio::time::timeout(timeout, self.run(false)).await.map_err(timed_out).map_err(Failure::Unhealthy)?
    }

    pub async fn run_as_hook(&self) -> Result<(), String> {
        self.run(true).await.map_err(|(Failure::Unhealthy(why) | Failure::NotRun(why))| why)
    }

    async fn run(&self, is_hook: bool) -> Result<(), Failure> {
        let verdict = match self {
            Self::Exec { runtime, id, command } => {
                let ran = runtime.exec_output(id, command.clone()).await;
                match ran.map_err(|error| Failure::NotRun(error.to_string()))? {
                    done if done.code == 0 => Ok(()),
                    done if is_hook => Err(format!("the command exited with {}", done.code)),
                    done => Err(String::from_utf8_lossy(&done.output).into_owned()),
                }
            }
            Self::Http(get) => match get.send(is_hook).await.map_err(Failure::Unhealthy)?.as_u16() {
                // Any answer means that a hook was delivered.
                code if is_hook || (200..400).contains(&code) => Ok(()),
                code => Err(format!("HTTP probe failed with statuscode: {code}")),
            },
            Self::Tcp(to) => to.connect().await.map(drop),
            Self::Grpc(to, service) => grpc::check(to, service).await,
            Self::Sleep(duration) => {
                tokio::time::sleep(*duration).await;
                Ok(())
            }
            Self::Simulated => Ok(()),
            Self::Invalid(why) => return Err(Failure::NotRun(why.clone())),
        };
        verdict.map_err(Failure::Unhealthy)
    }
}

fn endpoint(action: &NetworkAction, container: &Container, ip: Option<IpAddr>) -> Result<Endpoint, String> {
    let wanted = action.port.clone().unwrap_or_default();
    let port = match &wanted {
        IntOrString::Int(number) => u16::try_from(*number).ok(),
        IntOrString::String(name) => {
            let named = container.ports.iter().find(|port| port.name == *name);
            named.map(|port| port.container_port).or_else(|| name.parse().ok())
        }
    };
    let port = port.ok_or_else(|| format!("the container has no port named \"{wanted}\""))?;
    let host =
        if action.host.is_empty() { ip.ok_or("the pod has no address")?.to_string() } else { action.host.to_string() };
    Ok(Endpoint { host, port })
}
