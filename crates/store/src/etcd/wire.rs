//! The messages of etcd's v3 API, with only the fields that are used. A `oneof` is declared as optional fields, which
//! are the same on the wire.

use bytes::Bytes;
use prost::Message;

pub(super) const RANGE: &str = "/etcdserverpb.KV/Range";
pub(super) const TXN: &str = "/etcdserverpb.KV/Txn";
pub(super) const COMPACT: &str = "/etcdserverpb.KV/Compact";
pub(super) const WATCH: &str = "/etcdserverpb.Watch/Watch";

coracle_grpc::messages! {
    #[derive(Copy)]
    Header { 1 cluster_id: u64 [uint64], 3 revision: i64 [int64] }
    KeyValue {
        1 key: Vec<u8> [bytes = "vec"],
        3 mod_revision: i64 [int64],
        // How many times the key has been put.
        4 version: i64 [int64],
        5 value: Bytes [bytes = "bytes"],
    }

    /// It is linearizable, and its keys come in order.
    Range {
        1 key: Vec<u8> [bytes = "vec"],
        2 range_end: Vec<u8> [bytes = "vec"],
        3 limit: i64 [int64],
        // Zero for the latest.
        4 revision: i64 [int64],
        8 keys_only: bool [bool],
    }
    Found { 1 header: Header [message, required], 2 kvs: Vec<KeyValue> [message, repeated], 3 more: bool [bool] }

    Put { 1 key: Vec<u8> [bytes = "vec"], 2 value: Vec<u8> [bytes = "vec"] }
    DeleteRange { 1 key: Vec<u8> [bytes = "vec"], 2 range_end: Vec<u8> [bytes = "vec"] }
    Operation { 2 put: Option<Put> [message, optional], 3 delete: Option<DeleteRange> [message, optional] }
    Compare { 2 target: i32 [int32], 3 key: Vec<u8> [bytes = "vec"], 6 mod_revision: Option<i64> [int64, optional] }
    Txn { 1 compare: Vec<Compare> [message, repeated], 2 success: Vec<Operation> [message, repeated] }
    Decided { 1 header: Header [message, required], 2 succeeded: bool [bool] }

    Compact { 1 revision: i64 [int64] }

    Watch { 1 create: CreateWatch [message, required] }
    CreateWatch {
        1 key: Vec<u8> [bytes = "vec"],
        2 range_end: Vec<u8> [bytes = "vec"],
        3 start_revision: i64 [int64],
        8 fragment: bool [bool],
    }
    Watched {
        1 header: Header [message, required],
        4 canceled: bool [bool],
        5 compact_revision: i64 [int64],
        6 cancel_reason: String [string],
        // More of this response follows. Only whole responses end where a revision does.
        7 fragment: bool [bool],
        11 events: Vec<Event> [message, repeated],
    }
    Event {
        // An enumeration of PUT and DELETE.
        1 deleted: bool [bool],
        2 kv: KeyValue [message, required],
    }
}

impl Operation {
    pub fn put(key: Vec<u8>, value: &impl Message) -> Self {
        Self { put: Some(Put { key, value: value.encode_to_vec() }), delete: None }
    }

    /// An empty `range_end` names the one key.
    pub fn delete(key: Vec<u8>, range_end: Vec<u8>) -> Self {
        Self { put: None, delete: Some(DeleteRange { key, range_end }) }
    }
}

impl Compare {
    /// A key that does not exist compares as written at zero.
    pub fn written_at(key: Vec<u8>, revision: i64) -> Self {
        const MOD: i32 = 2;
        Self { target: MOD, key, mod_revision: Some(revision) }
    }
}
