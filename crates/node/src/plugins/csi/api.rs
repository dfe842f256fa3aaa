//! The parts of CSI's `csi.v1.Node` that we use.

pub type Map = std::collections::BTreeMap<String, String>;

pub const STAGES: i32 = 1;
pub const COUNTS_WRITERS: i32 = 5;
pub const SETS_GROUP: i32 = 6;

pub const SINGLE_NODE_WRITER: i32 = 1;
pub const MULTI_NODE_READER_ONLY: i32 = 3;
pub const MULTI_NODE_MULTI_WRITER: i32 = 5;
pub const SINGLE_NODE_SINGLE_WRITER: i32 = 6;
pub const SINGLE_NODE_MULTI_WRITER: i32 = 7;

coracle_grpc::messages! {
    NodeInfo {
        1 id: String [string],
        2 most_volumes: i64 [int64],
        3 topology: Option<Topology> [message, optional],
    }
    Topology { 1 segments: Map [btree_map = "string, string"] }
    Abilities { 1 items: Vec<Ability> [message, repeated] }
    Ability { 1 rpc: Option<Choice> [message, optional] }
    /// Any message that is one value of an enumeration.
    Choice { 1 value: i32 [int32] }

    Capability {
        1 block: Option<()> [message, optional],
        2 mount: Option<Filesystem> [message, optional],
        3 access_mode: Option<Choice> [message, optional],
    }
    Filesystem { 1 kind: String [string], 2 flags: Vec<String> [string, repeated], 3 group: String [string] }
    Stage {
        1 volume: String [string],
        2 publish_context: Map [btree_map = "string, string"],
        3 staging_path: String [string],
        4 capability: Option<Capability> [message, optional],
        5 secrets: Map [btree_map = "string, string"],
        6 volume_context: Map [btree_map = "string, string"],
    }
    Publish {
        1 volume: String [string],
        2 publish_context: Map [btree_map = "string, string"],
        3 staging_path: String [string],
        4 target_path: String [string],
        5 capability: Option<Capability> [message, optional],
        6 read_only: bool [bool],
        7 secrets: Map [btree_map = "string, string"],
        8 volume_context: Map [btree_map = "string, string"],
    }
    /// The request to unpublish or to unstage.
    Undo { 1 volume: String [string], 2 path: String [string] }
}
