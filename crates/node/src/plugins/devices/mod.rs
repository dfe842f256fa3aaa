//! Device plug-ins: their registration, and the devices that they list.

mod allocate;
mod api;
mod inventory;

use std::io;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use allocate::{allocate, equip};
use anyhow::{Context, ensure};
use coracle_client::keep_alive;
use coracle_grpc::{Call, Status};
use coracle_model::names;
pub(super) use inventory::Inventory;
use inventory::Offer;

use super::root::{DEVICE_PLUGINS, Link, failure, short_address};
use super::{Plugins, Root};
use crate::retry::persist;

const PATIENCE: Duration = Duration::from_secs(30);
/// How long the devices of a plug-in that has gone still count in the Node's capacity.
const ABSENCE: Duration = Duration::from_secs(300);

struct Plugin {
    link: Link,
    options: api::Options,
}

/// Removes every socket first: that, or a new `kubelet.sock`, is what tells plug-ins to register again.
pub(super) fn listen(root: &Root) -> io::Result<UnixListener> {
    let folder = root.real(DEVICE_PLUGINS);
    for entry in std::fs::read_dir(&folder)?.flatten() {
        if entry.file_type()?.is_socket() {
            std::fs::remove_file(entry.path())?;
        }
    }
    let (_folder, address) = short_address(&folder.join("kubelet.sock"))?;
    let listener = UnixListener::bind(address)?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// The socket outlasts a failure, so the plug-ins that have registered need not do so again.
pub(super) async fn serve(plugins: &Arc<Plugins>, listener: &UnixListener) {
    persist("listening for device plug-ins", || accept(plugins.clone(), listener)).await;
}

async fn accept(plugins: Arc<Plugins>, listener: &UnixListener) -> io::Result<()> {
    let listener = tokio::net::UnixListener::from_std(listener.try_clone()?)?;
    let route = move |call: Call| {
        let plugins = plugins.clone();
        call.answer(move |request| answer(plugins.clone(), request))
    };
    Err(coracle_grpc::serve_only("/v1beta1.Registration/Register", listener, route).await)
}

async fn answer(plugins: Arc<Plugins>, request: api::Register) -> Result<(), Status> {
    let socket = plugins.root.real(DEVICE_PLUGINS).join(request.endpoint.trim_start_matches('/'));
    register(&plugins, request.resource, &[request.version], &socket).await.map_err(|error| {
        tracing::warn!("registering a device plug-in: {error:#}");
        Status::unknown(format!("{error:#}"))
    })
}

/// The newest plug-in for a resource takes the place of an earlier one.
pub(super) async fn register(
    plugins: &Arc<Plugins>,
    resource: String,
    versions: &[String],
    socket: &Path,
) -> anyhow::Result<()> {
    let ours = api::VERSION;
    ensure!(
        versions.iter().any(|version| version == ours),
        "requested API version {versions:?} is not supported by kubelet. Supported version is {ours:?}"
    );
    let is_extended =
        resource.contains('/') && !resource.contains("kubernetes.io/") && !resource.starts_with("requests.");
    ensure!(is_extended && names::is_qualified_name(&resource), "the ResourceName {resource:?} is invalid");
    let link = Link::to(socket)?;
    let options = link.call(PATIENCE, "/v1beta1.DevicePlugin/GetDevicePluginOptions", ()).await;
    let plugin = Arc::new(Plugin { options: options.context("failed to get device plugin options")?, link });
    plugins.devices.change(|state| state.offers.entry(resource.clone()).or_default().plugin = Some(plugin.clone()));
    let plugins = plugins.clone();
    tokio::spawn(keep_alive("device-list", move || follow(plugins.clone(), resource.clone(), plugin.clone())));
    Ok(())
}

async fn follow(plugins: Arc<Plugins>, resource: String, plugin: Arc<Plugin>) {
    let update = |change: &dyn Fn(&mut Offer)| {
        plugins.devices.update(&resource, &plugin, change);
        plugins.report_is_due.notify_one();
    };
    let listed = async {
        let lists = plugin.link.channel.stream("/v1beta1.DevicePlugin/ListAndWatch", futures::stream::iter([()]));
        let mut lists = lists.await?;
        while let Some(api::Devices { items }) = lists.message().await? {
            update(&|offer| offer.devices = items.iter().map(|it| (it.id.clone(), it.health == "Healthy")).collect());
        }
        Ok(())
    };
    if let Err(error) = listed.await.map_err(failure) {
        tracing::info!("the device plug-in for {resource} has gone: {error}");
    }
    update(&|offer| offer.devices.values_mut().for_each(|is_healthy| *is_healthy = false));
    tokio::time::sleep(ABSENCE).await;
    update(&|offer| *offer = Offer::default());
}
