//! A CSI driver whose volumes are folders under `/data`, and its registrar.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use coracle_grpc::{Call, Reply, Status};
use rustix::mount::{UnmountFlags, mount_bind, unmount};

use super::{Map, listen};

pub const REGISTRATION: &str = "/registration/csi.example.com-reg.sock";

coracle_grpc::messages! {
    PluginInfo {
        1 kind: String [string],
        2 name: String [string],
        3 endpoint: String [string],
        4 supported_versions: Vec<String> [string, repeated],
    }
    RegistrationStatus { 1 plugin_registered: bool [bool], 2 error: String [string] }
    NodeGetInfoResponse {
        1 node_id: String [string],
        2 max_volumes_per_node: i64 [int64],
        3 accessible_topology: Option<Topology> [message, optional],
    }
    Topology { 1 segments: Map [btree_map = "string, string"] }
    NodeGetCapabilitiesResponse { 1 capabilities: Vec<NodeServiceCapability> [message, repeated] }
    NodeServiceCapability { 1 rpc: Option<Enumerated> [message, optional] }
    Enumerated { 1 value: i32 [int32] }
    VolumeCapability {
        1 block: Option<()> [message, optional],
        2 mount: Option<MountVolume> [message, optional],
        3 access_mode: Option<Enumerated> [message, optional],
    }
    MountVolume { 1 fs_type: String [string], 2 mount_flags: Vec<String> [string, repeated] }
    NodeStageVolumeRequest {
        1 volume_id: String [string],
        2 publish_context: Map [btree_map = "string, string"],
        3 staging_target_path: String [string],
        4 volume_capability: Option<VolumeCapability> [message, optional],
        5 secrets: Map [btree_map = "string, string"],
        6 volume_context: Map [btree_map = "string, string"],
    }
    NodePublishVolumeRequest {
        1 volume_id: String [string],
        2 publish_context: Map [btree_map = "string, string"],
        3 staging_target_path: String [string],
        4 target_path: String [string],
        5 volume_capability: Option<VolumeCapability> [message, optional],
        6 readonly: bool [bool],
        7 secrets: Map [btree_map = "string, string"],
        8 volume_context: Map [btree_map = "string, string"],
    }
    UndoRequest { 1 volume_id: String [string], 2 path: String [string] }
}

pub async fn serve() {
    let node = coracle_grpc::serve(listen("/csi/csi.sock"), route);
    let registrar = coracle_grpc::serve(listen(REGISTRATION), route);
    panic!("{:?}", tokio::join!(node, registrar));
}

async fn route(call: Call) -> Reply {
    match call.method() {
        "/pluginregistration.Registration/GetInfo" => {
            let info = PluginInfo {
                kind: "CSIPlugin".into(),
                name: "csi.example.com".into(),
                endpoint: "/var/lib/kubelet/plugins/csi.example.com/csi.sock".into(),
                supported_versions: vec!["1.0.0".into()],
            };
            call.answer(|()| std::future::ready(Ok(info.clone()))).await
        }
        "/pluginregistration.Registration/NotifyRegistrationStatus" => {
            call.answer(|status: RegistrationStatus| done("registered", &status, Ok(()))).await
        }
        "/csi.v1.Node/NodeGetInfo" => {
            let segments = Map::from([("csi.example.com/rack".into(), "r1".into())]);
            let accessible_topology = Some(Topology { segments });
            let info = NodeGetInfoResponse { node_id: "i-1".into(), max_volumes_per_node: 9, accessible_topology };
            call.answer(|()| std::future::ready(Ok(info.clone()))).await
        }
        "/csi.v1.Node/NodeGetCapabilities" => {
            let stages = NodeServiceCapability { rpc: Some(Enumerated { value: 1 }) };
            call.answer(|()| std::future::ready(Ok(NodeGetCapabilitiesResponse { capabilities: vec![stages.clone()] })))
                .await
        }
        "/csi.v1.Node/NodeStageVolume" => call.answer(|it| done("stage", &it, stage(&it))).await,
        "/csi.v1.Node/NodePublishVolume" => call.answer(|it| done("publish", &it, publish(&it))).await,
        "/csi.v1.Node/NodeUnpublishVolume" => call.answer(|it| done("unpublish", &it, undo(&it))).await,
        "/csi.v1.Node/NodeUnstageVolume" => call.answer(|it| done("unstage", &it, undo(&it))).await,
        _ => call.unimplemented(),
    }
}

type Done = std::future::Ready<Result<(), Status>>;

fn done(verb: &str, request: &dyn std::fmt::Debug, result: std::io::Result<()>) -> Done {
    println!("{verb} {request:?}");
    std::future::ready(result.map_err(|error| Status::internal(error.to_string())))
}

fn bind(source: &Path, target: &str) -> std::io::Result<()> {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    if identity(source.metadata()?) != identity(fs::metadata(target)?) {
        mount_bind(source, target)?;
    }
    Ok(())
}

fn stage(request: &NodeStageVolumeRequest) -> std::io::Result<()> {
    let volume = Path::new("/data").join(&request.volume_id);
    if request.volume_capability.as_ref().is_some_and(|capability| capability.block.is_some()) {
        return Ok(());
    }
    fs::create_dir_all(&volume).and_then(|()| bind(&volume, &request.staging_target_path))
}

fn publish(request: &NodePublishVolumeRequest) -> std::io::Result<()> {
    let target = &request.target_path;
    if let Some(why) = request.volume_context.get("fail") {
        return Err(std::io::Error::other(why.clone()));
    }
    if request.volume_capability.as_ref().is_some_and(|capability| capability.block.is_some()) {
        if !Path::new(target).exists() {
            fs::write(target, "")?;
        }
        return bind(&Path::new("/data").join(&request.volume_id), target);
    }
    fs::create_dir_all(target)?;
    let Some(text) = request.volume_context.get("text") else {
        return bind(Path::new(&request.staging_target_path), target);
    };
    let volume = Path::new("/data").join(&request.volume_id);
    fs::create_dir_all(&volume).and_then(|()| fs::write(volume.join("text"), text))?;
    bind(&volume, target)
}

fn undo(request: &UndoRequest) -> std::io::Result<()> {
    if Path::new("/data/stuck").exists() {
        return Err(std::io::Error::other("the volume is stuck"));
    }
    // It fails if nothing is mounted there.
    let _ = unmount(&request.path, UnmountFlags::empty());
    Ok(())
}
