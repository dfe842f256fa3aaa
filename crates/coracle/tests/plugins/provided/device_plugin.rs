//! A device plug-in for `nvidia.com/gpu`. Its devices are the files `gpu*` in `/run/gpus`, where other files steer it.

use std::future::ready;
use std::path::Path;
use std::time::Duration;

use coracle_grpc::{Call, Channel, Reply, Status};
use futures::stream;

use super::{Map, listen};

const FOLDER: &str = "/var/lib/kubelet/device-plugins";
const DEVICES: &str = "/run/gpus";
const LOOK: Duration = Duration::from_millis(50);

coracle_grpc::messages! {
    RegisterRequest { 1 version: String [string], 2 endpoint: String [string], 3 resource_name: String [string] }
    DevicePluginOptions { 1 pre_start_required: bool [bool], 2 get_preferred_allocation_available: bool [bool] }
    ListAndWatchResponse { 1 devices: Vec<Device> [message, repeated] }
    Device { 1 id: String [string], 2 health: String [string] }
    Ids { 1 ids: Vec<String> [string, repeated] }
    IdsByContainer { 1 containers: Vec<Ids> [message, repeated] }
    AllocateResponse { 1 container_responses: Vec<ContainerAllocateResponse> [message, repeated] }
    ContainerAllocateResponse {
        1 envs: Map [btree_map = "string, string"],
        2 mounts: Vec<Mount> [message, repeated],
        3 devices: Vec<DeviceSpec> [message, repeated],
        5 cdi_devices: Vec<CdiDevice> [message, repeated],
    }
    Mount { 1 container_path: String [string], 2 host_path: String [string], 3 read_only: bool [bool] }
    DeviceSpec { 1 container_path: String [string], 2 host_path: String [string], 3 permissions: String [string] }
    CdiDevice { 1 name: String [string] }
}

fn is_told(what: &str) -> bool {
    Path::new(DEVICES).join(what).exists()
}

/// Starts over whenever the node has removed its socket.
pub async fn serve() {
    let socket = format!("{FOLDER}/gpu.sock");
    loop {
        let server = coracle_grpc::serve(listen(&socket), route);
        let registered = async {
            let (version, endpoint, resource_name) = ("v1beta1".into(), "gpu.sock".into(), "nvidia.com/gpu".into());
            let node = Channel::unix(&Path::new(FOLDER).join("kubelet.sock"));
            let answer = node
                .call::<()>("/v1beta1.Registration/Register", RegisterRequest { version, endpoint, resource_name })
                .await;
            println!("registered {answer:?}");
            tokio::time::sleep(LOOK).await;
            while answer.is_ok() && Path::new(&socket).exists() {
                tokio::time::sleep(LOOK).await;
            }
        };
        tokio::select! {
            error = server => panic!("{error}"),
            () = registered => {}
        }
    }
}

async fn route(call: Call) -> Reply {
    match call.method().trim_start_matches("/v1beta1.DevicePlugin/") {
        "GetDevicePluginOptions" => {
            let options = DevicePluginOptions { pre_start_required: true, get_preferred_allocation_available: true };
            call.answer(|()| ready(Ok(options.clone()))).await
        }
        "ListAndWatch" => call.answer_with_stream(|()| stream::unfold(None, next_list)).await,
        "GetPreferredAllocation" => {
            let last_first = |mut request: IdsByContainer| {
                request.containers.iter_mut().for_each(|available| available.ids.reverse());
                ready(Ok(request))
            };
            call.answer(last_first).await
        }
        "Allocate" => call.answer(|request| ready(allocate(request))).await,
        "PreStartContainer" => {
            let note = |request: Ids| {
                println!("pre-start {}", request.ids.join(","));
                ready(Ok(()))
            };
            call.answer(note).await
        }
        _ => call.unimplemented(),
    }
}

type Last = Option<ListAndWatchResponse>;

async fn next_list(last: Last) -> Option<(Result<ListAndWatchResponse, Status>, Last)> {
    loop {
        let health = |id: &str| if is_told(&format!("broken-{id}")) { "Unhealthy" } else { "Healthy" }.into();
        let devices = ["gpu0", "gpu1", "gpu2"].map(|id| Device { id: id.into(), health: health(id) }).into();
        let list = ListAndWatchResponse { devices };
        if last.as_ref() != Some(&list) {
            return Some((Ok(list.clone()), Some(list)));
        }
        tokio::time::sleep(LOOK).await;
    }
}

fn allocate(request: IdsByContainer) -> Result<AllocateResponse, Status> {
    if is_told("fail") {
        return Err(Status::unknown("the card fell off the bus"));
    }
    let device = |id: &String| DeviceSpec {
        container_path: format!("/dev/{id}"),
        host_path: format!("{DEVICES}/{id}"),
        permissions: "r".into(),
    };
    let library =
        Mount { container_path: "/opt/library".into(), host_path: format!("{DEVICES}/library"), read_only: true };
    let response = |Ids { ids }| ContainerAllocateResponse {
        envs: Map::from([("GPUS".into(), ids.join(","))]),
        mounts: vec![library.clone()],
        devices: ids.iter().map(device).collect(),
        cdi_devices: is_told("cdi").then(|| CdiDevice { name: "nvidia.com/gpu=0".into() }).into_iter().collect(),
    };
    Ok(AllocateResponse { container_responses: request.containers.into_iter().map(response).collect() })
}
