//! The plug-ins that the tests provide. They are this very program, run as a DaemonSet that is laid out as those of
//! real plug-ins are. They declare their own messages, and print each call that they get.

mod device_plugin;
mod driver;

use std::path::Path;

use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::pods::BUSYBOX;

const ROLE: &str = "CORACLE_TEST_PLUG_IN";
type Map = std::collections::BTreeMap<String, String>;

/// Runs before the test harness's `main`, which leaves no other way in.
#[used]
// SAFETY: the section holds functions that the C library calls at the start, with arguments that they may ignore.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = serve_if_asked;

extern "C" fn serve_if_asked() {
    let Ok(role) = std::env::var(ROLE) else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async {
        let mut stop = signal(SignalKind::terminate()).expect("handling SIGTERM");
        tokio::select! {
            () = driver::serve(), if role == "driver" => {}
            () = device_plugin::serve(), if role == "device-plugin" => {}
            _ = stop.recv() => {}
        }
    });
    // As the registrar does. The device plug-in has no such file.
    let _ = std::fs::remove_file(driver::REGISTRATION);
    std::process::exit(0);
}

fn listen(socket: &str) -> UnixListener {
    // An earlier run may have left one.
    let _ = std::fs::remove_file(socket);
    UnixListener::bind(socket).expect("listening")
}

/// Each of `paths` is a `hostPath`, its type, where it is mounted, and the propagation.
pub fn daemon_set(role: &str, paths: &[[&str; 4]]) -> Value {
    let program = std::env::current_exe().expect("the test's program");
    let libraries = ["/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists());
    let own = libraries.map(|folder| [folder, "", folder, "None"]);
    let own = own.chain([[program.to_str().expect("a plain path"), "File", "/plug-in", "None"]]);
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (number, [path, kind, inside, propagation]) in own.chain(paths.iter().copied()).enumerate() {
        volumes.push(json!({"name": format!("v{number}"), "hostPath": {"path": path, "type": kind}}));
        mounts.push(json!({"name": format!("v{number}"), "mountPath": inside, "mountPropagation": propagation}));
    }
    let container = json!({
        "name": "app", "image": BUSYBOX, "command": ["/plug-in"], "env": [{"name": ROLE, "value": role}],
        "securityContext": {"privileged": true}, "volumeMounts": mounts,
    });
    let template =
        json!({"metadata": {"labels": {"app": role}}, "spec": {"containers": [container], "volumes": volumes}});
    let spec = json!({"selector": {"matchLabels": {"app": role}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": role}, "spec": spec})
}
