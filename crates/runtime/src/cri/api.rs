//! The parts of CRI's `runtime.v1` that we use.

pub type Map = std::collections::BTreeMap<String, String>;

pub const NAMESPACE_OF_POD: i32 = 0;
pub const NAMESPACE_OF_CONTAINER: i32 = 1;
pub const NAMESPACE_OF_NODE: i32 = 2;
pub const NAMESPACE_OF_TARGET: i32 = 3;
pub const SANDBOX_READY: i32 = 0;
pub const CONTAINER_CREATED: i32 = 0;
pub const CONTAINER_RUNNING: i32 = 1;
pub const CONTAINER_EXITED: i32 = 2;

coracle_grpc::messages! {
    /// Any message that is one id, name or URL.
    Text { 1 text: String [string] }
    /// `Int64Value` and `UInt64Value`.
    Number { 1 value: u64 [uint64] }
    /// The request for a sandbox's or a container's status.
    Inquiry { 1 id: String [string], 2 verbose: bool [bool] }

    Version { 2 name: String [string], 3 version: String [string] }
    Status {
        1 status: Option<Conditions> [message, optional],
        3 handlers: Vec<Handler> [message, repeated],
        4 features: Option<Features> [message, optional],
    }
    Conditions { 1 conditions: Vec<Condition> [message, repeated] }
    Condition { 1 kind: String [string], 2 holds: bool [bool], 3 reason: String [string], 4 message: String [string] }
    Handler { 2 features: Option<HandlerFeatures> [message, optional] }
    HandlerFeatures { 1 recursive_read_only_mounts: bool [bool] }
    Features { 1 supplemental_groups_policy: bool [bool] }

    RunSandbox { 1 config: Option<SandboxConfig> [message, optional], 2 handler: String [string] }
    SandboxConfig {
        1 metadata: Option<SandboxMetadata> [message, optional],
        2 hostname: String [string],
        3 log_directory: String [string],
        5 ports: Vec<PortMapping> [message, repeated],
        6 labels: Map [btree_map = "string, string"],
        7 annotations: Map [btree_map = "string, string"],
        8 linux: Option<LinuxSandbox> [message, optional],
    }
    PortMapping {
        1 protocol: i32 [int32],
        2 container_port: u32 [uint32],
        3 host_port: u32 [uint32],
        4 host_address: String [string],
    }
    SandboxMetadata { 1 name: String [string], 2 uid: String [string], 3 namespace: String [string] }
    LinuxSandbox {
        1 cgroup_parent: String [string],
        2 security: Option<SandboxSecurity> [message, optional],
        3 sysctls: Map [btree_map = "string, string"],
    }
    SandboxSecurity {
        1 namespaces: Option<Namespaces> [message, optional],
        6 privileged: bool [bool],
        9 seccomp: Option<Profile> [message, optional],
    }
    Namespaces { 1 network: i32 [int32], 2 pid: i32 [int32], 3 ipc: i32 [int32], 4 target: String [string] }
    Profile { 1 kind: i32 [int32], 2 path: String [string] }
    ListSandboxes { 1 filter: Option<SandboxFilter> [message, optional] }
    SandboxFilter { 3 labels: Map [btree_map = "string, string"] }
    Sandboxes { 1 items: Vec<Text> [message, repeated] }
    AboutSandbox { 1 status: Option<SandboxStatus> [message, optional] }
    SandboxStatus {
        1 id: String [string],
        2 metadata: Option<SandboxMetadata> [message, optional],
        3 state: i32 [int32],
        4 created_at: u64 [uint64],
        5 address: Option<Text> [message, optional],
    }

    CreateContainer {
        1 sandbox: String [string],
        2 config: Option<ContainerConfig> [message, optional],
        3 sandbox_config: Option<SandboxConfig> [message, optional],
    }
    ContainerConfig {
        1 metadata: Option<ContainerMetadata> [message, optional],
        2 image: Option<Text> [message, optional],
        3 command: Vec<String> [string, repeated],
        4 args: Vec<String> [string, repeated],
        5 working_dir: String [string],
        6 env: Vec<Variable> [message, repeated],
        7 mounts: Vec<Mount> [message, repeated],
        8 devices: Vec<Device> [message, repeated],
        9 labels: Map [btree_map = "string, string"],
        10 annotations: Map [btree_map = "string, string"],
        11 log_path: String [string],
        12 stdin: bool [bool],
        13 stdin_once: bool [bool],
        14 tty: bool [bool],
        15 linux: Option<LinuxContainer> [message, optional],
    }
    ContainerMetadata { 1 name: String [string], 2 attempt: u32 [uint32] }
    Variable { 1 name: String [string], 2 value: String [string] }
    Mount {
        1 container_path: String [string],
        2 host_path: String [string],
        3 read_only: bool [bool],
        5 propagation: i32 [int32],
        8 recursive_read_only: bool [bool],
    }
    Device { 1 container_path: String [string], 2 host_path: String [string], 3 permissions: String [string] }
    LinuxContainer { 1 resources: Option<Resources> [message, optional], 2 security: Option<Security> [message, optional] }
    Resources {
        1 cpu_period: u64 [uint64],
        2 cpu_quota: u64 [uint64],
        3 cpu_shares: u64 [uint64],
        4 memory_limit: u64 [uint64],
        5 oom_score_adj: i64 [int64],
        10 memory_and_swap_limit: u64 [uint64],
    }
    Security {
        1 capabilities: Option<Capabilities> [message, optional],
        2 privileged: bool [bool],
        3 namespaces: Option<Namespaces> [message, optional],
        5 run_as_user: Option<Number> [message, optional],
        6 run_as_username: String [string],
        7 read_only_root: bool [bool],
        8 supplemental_groups: Vec<u32> [uint32, repeated],
        11 no_new_privileges: bool [bool],
        12 run_as_group: Option<Number> [message, optional],
        13 masked_paths: Vec<String> [string, repeated],
        14 read_only_paths: Vec<String> [string, repeated],
        15 seccomp: Option<Profile> [message, optional],
        17 supplemental_groups_policy: i32 [int32],
    }
    Capabilities { 1 add: Vec<String> [string, repeated], 2 drop: Vec<String> [string, repeated] }
    StopContainer { 1 id: String [string], 2 seconds: u64 [uint64] }
    UpdateContainer { 1 id: String [string], 2 resources: Option<Resources> [message, optional] }
    ListContainers { 1 filter: Option<ContainerFilter> [message, optional] }
    ContainerFilter { 4 labels: Map [btree_map = "string, string"] }
    Containers { 1 items: Vec<ListedContainer> [message, repeated] }
    ListedContainer {
        1 id: String [string],
        2 sandbox: String [string],
        5 image: String [string],
        9 annotations: Map [btree_map = "string, string"],
    }
    AboutContainer { 1 status: Option<ContainerStatus> [message, optional], 2 info: Map [btree_map = "string, string"] }
    ContainerStatus {
        1 id: String [string],
        2 metadata: Option<ContainerMetadata> [message, optional],
        3 state: i32 [int32],
        4 created_at: u64 [uint64],
        5 started_at: u64 [uint64],
        6 finished_at: u64 [uint64],
        7 exit_code: i32 [int32],
        9 image: String [string],
        10 reason: String [string],
        11 message: String [string],
        13 annotations: Map [btree_map = "string, string"],
        15 log_path: String [string],
        18 user: Option<User> [message, optional],
    }
    User { 1 linux: Option<LinuxUser> [message, optional] }
    LinuxUser { 1 uid: u32 [uint32], 2 gid: u32 [uint32], 3 groups: Vec<u32> [uint32, repeated] }

    /// `ExecRequest`, whose first two fields are also `ExecSyncRequest`'s.
    Exec {
        1 id: String [string],
        2 command: Vec<String> [string, repeated],
        3 tty: bool [bool],
        4 stdin: bool [bool],
        5 stdout: bool [bool],
        6 stderr: bool [bool],
    }
    Executed { 1 stdout: Vec<u8> [bytes = "vec"], 2 stderr: Vec<u8> [bytes = "vec"], 3 code: i32 [int32] }
    Attach { 1 id: String [string], 2 stdin: bool [bool], 3 tty: bool [bool], 4 stdout: bool [bool], 5 stderr: bool [bool] }

    AboutStats { 1 stats: Option<Stats> [message, optional] }
    Stats {
        2 cpu: Option<Sample> [message, optional],
        3 memory: Option<Sample> [message, optional],
        4 writable_layer: Option<Filesystem> [message, optional],
    }
    /// `CpuUsage` with its total, or `MemoryUsage` with its working set.
    Sample { 1 at: u64 [uint64], 2 amount: Option<Number> [message, optional] }
    Filesystems { 1 items: Vec<Filesystem> [message, repeated] }
    Filesystem {
        2 mount_point: Option<Text> [message, optional],
        3 bytes: Option<Number> [message, optional],
        4 inodes: Option<Number> [message, optional],
    }

    /// The request to inspect, pull or remove an image.
    WhichImage { 1 image: Option<Text> [message, optional], 2 login: Option<Login> [message, optional] }
    Login { 1 username: String [string], 2 password: String [string] }
    /// All images, or the one that was asked about if it is present.
    Images { 1 items: Vec<Image> [message, repeated] }
    Image {
        1 id: String [string],
        2 tags: Vec<String> [string, repeated],
        3 digests: Vec<String> [string, repeated],
        4 size: u64 [uint64],
        5 uid: Option<Number> [message, optional],
        6 username: String [string],
        8 pinned: bool [bool],
    }
}

impl Text {
    pub fn of(text: &str) -> Self {
        Self { text: text.into() }
    }
}

pub fn number(number: Option<Number>) -> u64 {
    number.unwrap_or_default().value
}

pub fn moment(unix_nanos: u64) -> std::time::SystemTime {
    std::time::UNIX_EPOCH + std::time::Duration::from_nanos(unix_nanos)
}
