//! A pod's logs, exec, attach and port forwarding: checks the request and hands it to the pod's node.

use coracle_client::{Body, full_body};
use coracle_model::json::Read;
use coracle_model::{FieldError, Status, Time, nearest};
use http::{Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::upstream::is_upgrade;
use super::{admit, gateway, set_target};
use crate::call::Call;
use crate::server::respond;
use crate::verbs::save::Live;

type Query = Vec<(String, String)>;

pub(super) async fn serve(call: Call<'_>, mut request: Request<Body>) -> Result<Response<Body>, Status> {
    let pod = Live::get(call).await?.object;
    let place = format!("{}/{}", call.namespace, call.name);
    let (path, query) = match call.subresource {
        "log" => (format!("/containerLogs/{place}/{}", container(call, &pod)?), log_query(call)?),
        "portforward" => (format!("/portForward/{place}"), forward_query(call).await?),
        action => (format!("/{action}/{place}/{}", container(call, &pod)?), command_query(call).await?),
    };
    set_target(&mut request, &path, &form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())?;
    match pod["spec"]["nodeName"].text() {
        "" if call.subresource == "log" => Ok(respond::response(204, "text/plain", full_body(""))),
        "" => Err(Status::bad_request(format!("pod {} does not have a host assigned", call.name))),
        node if call.subresource == "log" && is_upgrade(request.headers()) => {
            log_over_websocket(call, node, request).await
        }
        node => gateway(call.api)?.serve(node, request).await,
    }
}

/// Nodes send logs only as a plain body.
async fn log_over_websocket(call: Call<'_>, node: &str, mut request: Request<Body>) -> Result<Response<Body>, Status> {
    let plain = Request::get(request.uri()).body(full_body("")).map_err(Status::internal)?;
    let log = gateway(call.api)?.serve(node, plain).await?;
    if !log.status().is_success() {
        return Ok(log);
    }
    let chunks = log.into_body().map_err(std::io::Error::other).into_data_stream();
    let accepted = coracle_streams::accept_output(&mut request, chunks);
    Ok(accepted.map_err(|refusal| Status::bad_request(refusal.to_string()))?.map(|()| full_body("")))
}

fn container<'a>(call: Call<'a>, pod: &'a Value) -> Result<&'a str, Status> {
    let names =
        |list: &str| pod["spec"][list].items().iter().map(|container| container["name"].text()).collect::<Vec<_>>();
    let (main, name) = (names("containers"), call.name);
    let all = [&main[..], &names("initContainers"), &names("ephemeralContainers")].concat();
    match (call.params.text("container"), &main[..]) {
        ("", [only]) => Ok(only),
        ("", _) => Err(Status::bad_request(format!(
            "a container name must be specified for pod {name}, choose one of: [{}]",
            all.join(" ")
        ))),
        (asked, _) if all.contains(&asked) => Ok(asked),
        (asked, _) => {
            let guess = nearest(asked, all).map(|near| format!(" (did you mean {near:?}?)")).unwrap_or_default();
            Err(Status::bad_request(format!("container {asked} is not valid for pod {name}{guess}")))
        }
    }
}

fn log_query(call: Call<'_>) -> Result<Query, Status> {
    let params = call.params;
    let (mut query, mut errors) = (Query::new(), Vec::new());
    for (name, least, rule) in [
        ("tailLines", 0, "must be greater than or equal to 0"),
        ("limitBytes", 1, "must be greater than 0"),
        ("sinceSeconds", 1, "must be greater than 0"),
    ] {
        if let Some(number) = params.number::<i64>(name)? {
            errors.extend((number < least).then(|| FieldError::invalid(name, number, rule)));
            query.push((name.into(), number.to_string()));
        }
    }
    let since = params.text("sinceTime");
    if !since.is_empty() {
        since.parse::<Time>().map_err(|cause| Status::bad_request(format!("invalid sinceTime: {cause}")))?;
        if !params.text("sinceSeconds").is_empty() {
            errors.push(FieldError::forbidden(
                "sinceTime",
                "at most one of `sinceTime` or `sinceSeconds` may be specified",
            ));
        }
        query.push(("sinceTime".into(), since.into()));
    }
    let flags = ["follow", "previous", "timestamps"].into_iter().filter(|name| params.is_set(name));
    query.extend(flags.map(|name| (name.into(), "true".into())));
    if errors.is_empty() { Ok(query) } else { Err(Status::invalid("", "PodLogOptions", call.name, &errors)) }
}

async fn command_query(call: Call<'_>) -> Result<Query, Status> {
    let params = call.params;
    let command: Vec<_> = params.all("command").filter(|_| call.subresource == "exec").collect();
    let mut query: Query = command.iter().map(|word| ("command".into(), (*word).into())).collect();
    let mut options =
        json!({"container": params.all("container").next(), "command": (!command.is_empty()).then_some(&command)});
    for (asked, passed) in [("stdin", "input"), ("stdout", "output"), ("stderr", "error"), ("tty", "tty")] {
        options[asked] = params.is_set(asked).into();
        query.extend(params.is_set(asked).then(|| (passed.into(), "1".into())));
    }
    admit(call, options).await.map(|()| query)
}

async fn forward_query(call: Call<'_>) -> Result<Query, Status> {
    let listed = call.params.all("ports").flat_map(|ports| ports.split(',')).filter(|port| !port.is_empty());
    let parse = |port: &str| port.parse().map_err(|_| Status::bad_request(format!("invalid port {port:?}")));
    let ports = listed.map(parse).collect::<Result<Vec<u16>, _>>()?;
    admit(call, json!({"ports": (!ports.is_empty()).then_some(&ports)})).await?;
    Ok(ports.iter().map(|port| ("port".into(), port.to_string())).collect())
}
