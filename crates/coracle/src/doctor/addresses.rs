//! The checks of the ports and address ranges that a cluster would take.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::Result;
use coracle_model::service::UNPRIVILEGED_SHIFT;
use coracle_network::{DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE, Ranges};
use coracle_runtime::Lack;

use super::Finding::{self, Broken, Limited};
use super::Options;
use crate::folder::Folder;
use crate::up::{FIRST_PORT, Settings};

pub fn check(options: &Options, data_dir: &Path) -> Result<Vec<(&'static str, Finding)>> {
    let folder = Folder::find(data_dir)?;
    let stored = folder.as_ref().map(Settings::stored).transpose()?.flatten();
    if let Some(daemon) = folder.as_ref().map(Folder::holder).transpose()?.flatten() {
        let detail = format!("held by this cluster, which runs as process {}", daemon.as_raw_nonzero());
        return Ok(vec![("ports", Finding::fine(&detail)), ("ranges", Finding::fine(detail))]);
    }
    let port = options.port.or(stored.as_ref().map(|stored| stored.port));
    let pods = options.pod_cidr.or(stored.as_ref().map(|stored| stored.pod_cidr));
    let services = options.service_cidr.or(stored.as_ref().map(|stored| stored.service_cidr));
    let ranges = Ranges::new(pods.unwrap_or(DEFAULT_POD_RANGE), services.unwrap_or(DEFAULT_SERVICE_RANGE));
    let name = folder.map(|folder| folder.cluster_name()).unwrap_or_default();
    let ranges = match ranges.and_then(|ranges| coracle_network::check_routes(&name, &ranges).map(|()| ranges)) {
        Ok(ranges) => Finding::fine(format!("{} and {} are free", ranges.pods(), ranges.services())),
        Err(error) => {
            let text = error.to_string();
            let (problem, fix) = text.rsplit_once(": ").unwrap_or((&text, "choose others"));
            let is_fixed = pods.or(services).is_some();
            let only_hides =
                matches!(error, coracle_network::Error::Collision { .. }) && !rustix::process::geteuid().is_root();
            match (is_fixed, only_hides) {
                (false, _) => Limited(Lack::new(problem, format!("let `coracle up` pick another, or {fix}"))),
                (true, true) => Limited(Lack::new(format!("{problem}, which pods then cannot reach"), fix)),
                (true, false) => Broken(Lack::new(problem, fix)),
            }
        }
    };
    Ok(vec![("API port", api_port(port)), ("web ports", web_ports()), ("ranges", ranges)])
}

fn try_port(address: Ipv4Addr, port: u16) -> io::Result<()> {
    TcpListener::bind((address, port)).map(drop)
}

fn busy(port: u16, error: &io::Error, otherwise: &str) -> Lack {
    let fix = format!("stop what listens there (`ss -ltnp sport = {port}` names it), or {otherwise}");
    Lack::new(
        format!("port {port}: {}", error.kind()),
        if error.kind() == ErrorKind::AddrInUse { &fix } else { otherwise },
    )
}

fn api_port(fixed: Option<u16>) -> Finding {
    let port = fixed.unwrap_or(FIRST_PORT);
    match try_port(Ipv4Addr::LOCALHOST, port) {
        Ok(()) => Finding::fine(format!("{port} is free")),
        Err(error) if fixed.is_some() => Broken(busy(port, &error, "choose another with --port")),
        Err(error) => Limited(busy(port, &error, "let `coracle up` pick another")),
    }
}

/// Those that the Ingress opens on the host.
fn web_ports() -> Finding {
    let try_web = |port: u16| match try_port(Ipv4Addr::UNSPECIFIED, port) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            (port + UNPRIVILEGED_SHIFT, try_port(Ipv4Addr::UNSPECIFIED, port + UNPRIVILEGED_SHIFT))
        }
        tried => (port, tried),
    };
    match [80, 443].map(try_web) {
        [(port, Err(error)), _] | [_, (port, Err(error))] => {
            Limited(busy(port, &error, "reach Services by node ports or `kubectl port-forward` in place of Ingress"))
        }
        [(http, _), (https, _)] => Finding::fine(format!("{http} and {https} are free for Ingress")),
    }
}
