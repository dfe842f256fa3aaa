//! `/livez`, `/readyz` and `/healthz`, and the named checks behind them.

use std::fmt::{Display, Write};
use std::sync::Arc;

use coracle_model::{Status, Str};
use parking_lot::Mutex;

use super::Page;
use crate::Api;
use crate::params::Params;
use crate::refusals::no_such_resource;

/// One line of `/readyz?verbose`. Anyone may read it, so a reason holds nothing private.
#[derive(Clone)]
pub struct Check(Arc<Mutex<Health>>);

/// The word for a check that passes, or the reason why it fails.
pub(crate) type Health = Result<&'static str, String>;

impl Check {
    pub fn pass(&self) {
        *self.0.lock() = Ok("ok");
    }

    /// Passes, for a part that was turned off.
    pub fn disable(&self) {
        *self.0.lock() = Ok("disabled");
    }

    pub fn fail(&self, reason: impl Display) {
        *self.0.lock() = Err(reason.to_string());
    }
}

#[derive(Default)]
pub(crate) struct Checks(Mutex<Vec<(Str, Check)>>);

impl Checks {
    pub fn add(&self, name: &str) -> Check {
        let check = Check(Arc::new(Mutex::new(Err("not started".into()))));
        let mut checks = self.0.lock();
        checks.retain(|(known, _)| known != name);
        checks.push((name.into(), check.clone()));
        check
    }
}

impl Api {
    pub(crate) fn readiness(&self) -> Vec<(Str, Health)> {
        let store = self.store.last_failure().map_or(Ok("ok"), |cause| Err(cause.to_string()));
        let mut results = vec![("store".into(), store)];
        results.extend(self.checks.0.lock().iter().map(|(name, check)| (name.clone(), check.0.lock().clone())));
        results
    }
}

/// `only` names one check, or is empty for all.
pub(super) fn report(api: &Api, endpoint: &str, only: &str, params: &Params) -> Result<Page, Status> {
    let mut results = vec![("ping".into(), Ok("ok"))];
    // A restart mends neither a loop that is not ready nor a full disk.
    if endpoint != "livez" {
        results.extend(api.readiness());
        results.push(("shutdown".into(), if api.closed.is_cancelled() { Err("stopping".into()) } else { Ok("ok") }));
    }
    results.retain(|(name, _): &(Str, _)| only.is_empty() || name == own_name(only));
    if results.is_empty() {
        return Err(no_such_resource());
    }
    let (mut lines, mut passed) = (String::new(), true);
    for (name, result) in results {
        match result {
            _ if params.all("exclude").any(|excluded| own_name(excluded) == name) => {
                writeln!(lines, "[+]{name} excluded: ok")
            }
            Ok(word) => writeln!(lines, "[+]{name} {word}"),
            Err(reason) => {
                passed = false;
                writeln!(lines, "[-]{name} failed: {reason}")
            }
        }
        .map_err(Status::internal)?;
    }
    let (code, text) = match passed {
        true if params.flag("verbose").is_none() => (200, "ok".into()),
        true => (200, format!("{lines}{endpoint} check passed\n")),
        false => (500, format!("{lines}{endpoint} check failed\n")),
    };
    Ok(Page { code, ..Page::new("text/plain; charset=utf-8", text) })
}

/// Probes that were written for upstream name the store after what holds it there.
fn own_name(check: &str) -> &str {
    if check == "etcd" { "store" } else { check }
}
