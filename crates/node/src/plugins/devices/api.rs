//! The parts of the device plug-in API, `v1beta1`, that we use.

pub type Map = std::collections::BTreeMap<String, String>;

pub const VERSION: &str = "v1beta1";

coracle_grpc::messages! {
    Register { 1 version: String [string], 2 endpoint: String [string], 3 resource: String [string] }
    Options { 1 needs_pre_start: bool [bool], 2 has_preferences: bool [bool] }
    Devices { 1 items: Vec<Device> [message, repeated] }
    Device { 1 id: String [string], 2 health: String [string] }

    Ids { 1 ids: Vec<String> [string, repeated] }
    /// The request to allocate, or the answer about preferences. We ask for one container at a time.
    Chosen { 1 container: Option<Ids> [message, optional] }
    AskPreference { 1 container: Option<Choice> [message, optional] }
    Choice {
        1 available: Vec<String> [string, repeated],
        2 must_include: Vec<String> [string, repeated],
        3 count: u64 [uint64],
    }
    Allocated { 1 container: Option<Allocation> [message, optional] }
    Allocation {
        1 env: Map [btree_map = "string, string"],
        2 mounts: Vec<Mount> [message, repeated],
        3 devices: Vec<DeviceFile> [message, repeated],
        4 annotations: Map [btree_map = "string, string"],
        5 cdi_devices: Vec<CdiDevice> [message, repeated],
    }
    Mount { 1 container_path: String [string], 2 host_path: String [string], 3 read_only: bool [bool] }
    DeviceFile { 1 container_path: String [string], 2 host_path: String [string], 3 permissions: String [string] }
    CdiDevice { 1 name: String [string] }
}
