//! A small typed encoder for IPv4 nftables. Its numbers are those of `linux/netfilter/nf_tables.h`.

mod query;
mod rule;
mod set;
mod transaction;

pub use query::Chain;
pub use rule::{Field, Rule, Verdict};
pub use set::{Set, Type, Word, endpoint, port};
pub use transaction::{Hook, Transaction};

const HEADER: [u8; 4] = [libc::NFPROTO_IPV4 as u8, 0, 0, 0];
const LIST_ELEM: u16 = 1;
const DATA_VALUE: u16 = 1;
/// Every object names its table in its first attribute.
const TABLE: u16 = 1;
const CHAIN_NAME: u16 = 3;
const CHAIN_HOOK: u16 = 4;
const CHAIN_POLICY: u16 = 5;
const CHAIN_TYPE: u16 = 7;
const RULE_CHAIN: u16 = 2;
const RULE_HANDLE: u16 = 3;
const RULE_EXPRESSIONS: u16 = 4;
const RULE_USERDATA: u16 = 7;
const ELEM_LIST_SET: u16 = 2;
const ELEM_LIST_ELEMENTS: u16 = 3;
const ELEM_KEY: u16 = 1;
const ELEM_DATA: u16 = 2;

fn message_kind(operation: i32) -> u16 {
    (libc::NFNL_SUBSYS_NFTABLES << 8 | operation) as u16
}

/// A rule's comment, as `nft` and `iptables` keep it in the rule's user data.
fn comment_data(comment: &str) -> Vec<u8> {
    [&[0, (comment.len() + 1) as u8], comment.as_bytes(), &[0]].concat()
}
