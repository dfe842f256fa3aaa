//! Validation of probes and lifecycle hooks.

use crate::prelude::*;

pub(super) fn of_container(container: Field, spec: &Value) {
    if let Some(lifecycle) = container.given("lifecycle") {
        for hook in ["postStart", "preStop"] {
            lifecycle.at(hook).then(|hook| handler(hook, spec));
        }
    }
    for name in super::PROBES {
        let Some(probe) = container.given(name) else { continue };
        handler(probe, spec);
        probe.counts(&[
            "initialDelaySeconds",
            "timeoutSeconds",
            "periodSeconds",
            "successThreshold",
            "failureThreshold",
        ]);
        let (grace, successes) = (probe.at("terminationGracePeriodSeconds"), probe.at("successThreshold"));
        grace.must(grace.int() > 0, "must be greater than 0");
        if name == "readinessProbe" {
            grace.must(false, "must not be set for readinessProbes");
        } else {
            successes.must(successes.int() == 1, "must be 1");
        }
    }
}

fn handler(handler: Field, spec: &Value) {
    let kinds = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];
    let found = handler.first_of(&kinds, "may not specify more than 1 handler type", |kind, action| match kind {
        "exec" => action.needs(&["command"]),
        "sleep" => {
            let (seconds, most) = (action.at("seconds").int(), spec["terminationGracePeriodSeconds"].int());
            if !(0..=most).contains(&seconds) {
                action.invalid_as(
                    seconds,
                    format_args!("must be non-negative and less than terminationGracePeriodSeconds ({most})"),
                );
            }
        }
        _ => {
            action.at("port").port_or_name();
            action.at("scheme").one_of(&["HTTP", "HTTPS"]);
            let headers = action.at("httpHeaders");
            headers.value.items().iter().for_each(|header| headers.text_is(header["name"].text(), HeaderName));
        }
    });
    if !found {
        handler.missing("must specify a handler type");
    }
}
