//! Validation of security contexts.

use super::each_container;
use crate::check::is_lowercase_word;
use crate::prelude::*;

pub(super) const APPARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const PROFILE_TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];
const SYSCTL_FORMAT: &str = r"must have at most 253 characters and match regex ^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$";
/// Each namespace that a pod can share with its host, and how the names of its sysctls start.
const NAMESPACED_SYSCTLS: [(&str, &[&str]); 2] =
    [("hostNetwork", &["net."]), ("hostIPC", &["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."])];
const LINUX_ONLY_IN_POD: &[&str] = &[
    "securityContext.appArmorProfile",
    "securityContext.seLinuxOptions",
    "hostUsers",
    "hostPID",
    "hostIPC",
    "securityContext.seccompProfile",
    "securityContext.fsGroup",
    "securityContext.fsGroupChangePolicy",
    "securityContext.sysctls",
    "shareProcessNamespace",
    "securityContext.runAsUser",
    "securityContext.runAsGroup",
    "securityContext.supplementalGroups",
    "securityContext.supplementalGroupsPolicy",
    "securityContext.seLinuxChangePolicy",
];
const LINUX_ONLY_IN_CONTAINER: &[&str] = &[
    "appArmorProfile",
    "seLinuxOptions",
    "seccompProfile",
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
    "runAsUser",
    "runAsGroup",
];

pub(super) fn is_seccomp_annotation(key: &str) -> bool {
    key == "seccomp.security.alpha.kubernetes.io/pod"
        || key.starts_with("container.seccomp.security.alpha.kubernetes.io/")
}

/// The field that says what an AppArmor annotation does.
pub(super) fn apparmor_profile(annotation: &str) -> Option<Value> {
    match annotation {
        "unconfined" => Some(json!({"type": "Unconfined"})),
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        _ => annotation.strip_prefix("localhost/").map(|name| json!({"type": "Localhost", "localhostProfile": name})),
    }
}

fn id(id: Field) {
    id.between(0, i32::MAX.into());
}

pub(super) fn of_pod(spec: Field) {
    let context = spec.at("securityContext");
    let shares = context.at("shareProcessNamespace").holding(&spec.value["shareProcessNamespace"]);
    shares.must(
        !(shares.flag() && spec.at("hostPID").flag()),
        "ShareProcessNamespace and HostPID cannot both be enabled",
    );
    if context.is_blank() {
        return;
    }
    id(context.at("fsGroup"));
    shared(context);
    context.at("supplementalGroups").each(id);
    sysctls(context.at("sysctls"), spec);
    context.at("fsGroupChangePolicy").one_of(&["Always", "OnRootMismatch"]);
    context.at("supplementalGroupsPolicy").one_of(&["Merge", "Strict"]);
    context.at("seLinuxChangePolicy").one_of(&["Recursive"]);
}

pub(super) fn of_container(context: Field, spec: &Value) {
    shared(context);
    let proc_mount = context.at("procMount").one_of(&["Default", "Unmasked"]);
    proc_mount.must(
        proc_mount.text() != "Unmasked" || spec["hostUsers"] == false,
        "`hostUsers` must be false to use `Unmasked`",
    );
    if context.value["allowPrivilegeEscalation"] == false {
        let is_admin = context.value.at("capabilities.add").texts().any(|name| name == "CAP_SYS_ADMIN");
        context
            .must(
                !context.at("privileged").flag(),
                "cannot set `allowPrivilegeEscalation` to false and `privileged` to true",
            )
            .must(!is_admin, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
    }
}

/// The fields that pods and containers both have.
fn shared(context: Field) {
    id(context.at("runAsUser"));
    id(context.at("runAsGroup"));
    if let Some(profile) = context.given("seccompProfile") {
        let is_local = profile
            .at("type")
            .required_with("type is required when seccompProfile is set")
            .one_of(PROFILE_TYPES)
            .text()
            == "Localhost";
        let file = profile.at("localhostProfile").must(is_local, "can only be set when seccomp type is Localhost");
        if is_local {
            file.present("must be set when seccomp type is Localhost").descending_path();
        }
    }
    if let Some(options) = context.given("windowsOptions") {
        options.at("gmsaCredentialSpecName").is(Subdomain);
        for field in ["gmsaCredentialSpec", "runAsUserName"] {
            let text = options.at(field);
            text.must(!text.is_blank(), format_args!("{field} cannot be an empty string"));
        }
    }
    if let Some(profile) = context.given("appArmorProfile") {
        let kind =
            profile.at("type").required_with("type is required when appArmorProfile is set").one_of(PROFILE_TYPES);
        let name = profile.at("localhostProfile");
        if kind.text() == "Localhost" {
            name.must(name.text().trim() == name.text(), "must not be padded with whitespace");
            name.required_with("must be set when AppArmor type is Localhost").max_bytes(4095);
        } else if PROFILE_TYPES.contains(&kind.text()) {
            name.must(false, "can only be set when AppArmor type is Localhost");
        }
    }
}

fn is_sysctl_name(name: &str) -> bool {
    name.len() <= 253 && name.split(['.', '/']).all(|step| is_lowercase_word(step, b"-_"))
}

fn sysctls(list: Field, spec: Field) {
    let mut names = Seen::default();
    list.each(|sysctl| {
        let name = sysctl.at("name").required();
        if is_sysctl_name(name.text()) {
            name.unique(&mut names);
        } else {
            name.must(false, SYSCTL_FORMAT);
        }
        let dotted = name.text().replace('/', ".");
        for (shared, prefixes) in NAMESPACED_SYSCTLS {
            let is_of_host = spec.at(shared).flag() && prefixes.iter().any(|prefix| dotted.starts_with(*prefix));
            name.must(!is_of_host, format_args!("may not be specified when '{shared}' is true"));
        }
    });
}

pub(super) fn windows_host_process(spec: Field) {
    const SETTING: &str = "securityContext.windowsOptions.hostProcess";
    let (of_pod, mut kinds) = (spec.value.at(SETTING).as_bool(), [false; 2]);
    each_container(spec, |container| {
        let own = container.at(SETTING);
        own.must(
            of_pod.is_none_or(|all| all == own.flag()),
            format_args!("pod hostProcess value must be identical if both are specified, was {}", !own.flag()),
        );
        kinds[usize::from(own.value.as_bool().or(of_pod) == Some(true))] = true;
    });
    let [has_others, has_host_process] = kinds;
    if has_host_process && has_others {
        spec.invalid_as(
            "",
            "If pod contains any hostProcess containers then all containers must be HostProcess containers",
        );
    }
    if has_host_process && !spec.has("hostNetwork") {
        spec.at("hostNetwork").invalid_as(false, "hostNetwork must be true if pod contains any hostProcess containers");
    }
}

pub(super) fn user_namespace(spec: Field) {
    if spec.value["hostUsers"] != false {
        return;
    }
    for (field, reported) in [("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")] {
        spec.at(field).named(reported).absent("when `hostUsers` is false");
    }
    each_container(spec, |container| container.at("volumeDevices").absent("when `hostUsers` is false"));
}

pub(super) fn operating_system(os: Field, spec: Field) {
    os.at("name").required();
    let (in_pod, in_container, detail) =
        match os.holding(&os.value["name"]).optional().one_of(&["linux", "windows"]).text() {
            "linux" => (
                &["securityContext.windowsOptions"][..],
                &["windowsOptions"][..],
                "windows options cannot be set for a linux pod",
            ),
            "windows" => (LINUX_ONLY_IN_POD, LINUX_ONLY_IN_CONTAINER, "cannot be set for a windows pod"),
            _ => return,
        };
    in_pod.iter().for_each(|path| spec.at(path).absent(detail));
    each_container(spec, |container| {
        in_container.iter().for_each(|path| container.at("securityContext").at(path).absent(detail))
    });
}
