//! `--request`: one GET from end to end.

use coracle_model::json::Read;
use coracle_model::resource::SERVICES;
use serde_json::Value;

use crate::case::Case;
use crate::facts::{Question, Reach};
use crate::object::{key, name};
use crate::{Cause, Finding, Hop};

/// Where there is no Ingress.
pub(super) fn to_service(case: &mut Case, service: &Value, path: &str) -> Option<()> {
    let port = service.at("spec.ports").items().iter().find(|port| port["protocol"] == "TCP")?["port"]
        .int()
        .try_into()
        .ok()?;
    let reach = case.reach(Question::Knock {
        resource: SERVICES,
        key: key(service),
        port,
        https: port == 443,
        path: Some(path.into()),
    })?;
    judge(case, Hop::Service, &format!("GET {path} on Service {}", name(service)), reach);
    Some(())
}

pub(super) fn judge(case: &mut Case, hop: Hop, what: &str, reach: Reach) {
    let (cause, outcome, fix) = match reach {
        Reach::Answered(Some(status @ 502..=504)) if hop == Hop::Ingress => (
            Cause::BackendUnhealthy,
            format!("gets {status}"),
            "The controller cannot reach a healthy backend: see its log, and any NetworkPolicy.",
        ),
        Reach::Answered(Some(status @ 400..)) => {
            (Cause::RequestFailed, format!("gets {status}"), "Check the path, and the pods' logs.")
        }
        Reach::Refused => (Cause::RequestFailed, "is refused".into(), "See that something listens at that address."),
        Reach::Answered(status) => {
            return case.note(format!(
                "{what} answered {}.",
                status.map_or_else(|| "with something other than HTTP".into(), |status| status.to_string())
            ));
        }
        Reach::Unknown(reason) => return case.report.unseen.push(format!("{what}: {reason}")),
    };
    case.find(Finding::new(cause, format!("{what} {outcome}."), fix).at(hop));
}
