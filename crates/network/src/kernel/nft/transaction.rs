//! Changes to one table, which take effect together or not at all.

use std::io;

use super::set::type_number;
use super::*;
use crate::kernel::netlink::{APPEND, CREATE, Request, Socket};

const SET_NAME: u16 = 2;
const SET_FLAGS: u16 = 3;
const SET_KEY_TYPE: u16 = 4;
const SET_KEY_LEN: u16 = 5;
const SET_DATA_TYPE: u16 = 6;
const SET_DATA_LEN: u16 = 7;
const SET_DESC: u16 = 9;
const SET_ID: u16 = 10;
const SET_DESC_SIZE: u16 = 1;
const HOOK_NUMBER: u16 = 1;
const HOOK_PRIORITY: u16 = 2;
const DATA_TYPE_VERDICT: u32 = 0xffff_ff00;

/// Where the kernel calls a chain.
#[derive(Clone, Copy)]
pub enum Hook {
    /// Changes the destination of a connection that arrives.
    NatPrerouting,
    /// Changes the destination of a connection that starts here.
    NatOutput,
    /// Changes a connection's source.
    NatPostrouting,
    Input,
    Forward,
    /// Filters a packet as it leaves, with both of its addresses final.
    Leaving,
}

impl Hook {
    fn parts(self) -> (&'static str, i32, i32) {
        match self {
            Self::NatPrerouting => ("nat", libc::NF_INET_PRE_ROUTING, libc::NF_IP_PRI_NAT_DST),
            Self::NatOutput => ("nat", libc::NF_INET_LOCAL_OUT, libc::NF_IP_PRI_NAT_DST),
            Self::NatPostrouting => ("nat", libc::NF_INET_POST_ROUTING, libc::NF_IP_PRI_NAT_SRC),
            Self::Input => ("filter", libc::NF_INET_LOCAL_IN, libc::NF_IP_PRI_FILTER),
            Self::Forward => ("filter", libc::NF_INET_FORWARD, libc::NF_IP_PRI_FILTER),
            Self::Leaving => ("filter", libc::NF_INET_POST_ROUTING, libc::NF_IP_PRI_NAT_SRC + 10),
        }
    }
}

/// Adding a table, chain, set or element that exists is not an error.
pub struct Transaction {
    table: String,
    request: Request,
    is_empty: bool,
}

impl Transaction {
    pub fn new(table: &str) -> Self {
        let mut transaction = Self { table: table.to_owned(), request: Request::default(), is_empty: true };
        transaction.mark(libc::NFNL_MSG_BATCH_BEGIN);
        transaction
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn commit(mut self, socket: &mut Socket) -> io::Result<()> {
        if self.is_empty {
            return Ok(());
        }
        self.mark(libc::NFNL_MSG_BATCH_END);
        socket.send(&self.request)
    }

    /// Makes the table, or empties its chains and keeps its sets.
    pub fn start_table(&mut self) -> &mut Self {
        self.change(libc::NFT_MSG_NEWTABLE, CREATE, |_| ()).change(libc::NFT_MSG_DELRULE, 0, |_| ())
    }

    /// Deletes the table if there is one.
    pub fn delete_table(&mut self) -> &mut Self {
        self.change(libc::NFT_MSG_NEWTABLE, CREATE, |_| ()).change(libc::NFT_MSG_DELTABLE, 0, |_| ())
    }

    pub fn chain(&mut self, name: &str, hook: Option<Hook>, rules: impl IntoIterator<Item = Rule>) -> &mut Self {
        self.change(libc::NFT_MSG_NEWCHAIN, CREATE, |chain| {
            chain.text(CHAIN_NAME, name);
            if let Some((kind, number, priority)) = hook.map(Hook::parts) {
                chain.text(CHAIN_TYPE, kind).nested(CHAIN_HOOK, |hook| {
                    hook.be32(HOOK_NUMBER, number.cast_unsigned()).be32(HOOK_PRIORITY, priority.cast_unsigned())
                });
            }
        });
        for rule in rules {
            self.rule(name, APPEND, &rule, None);
        }
        self
    }

    pub fn flush_chain(&mut self, name: &str) -> &mut Self {
        self.change(libc::NFT_MSG_DELRULE, 0, |rule| {
            rule.text(RULE_CHAIN, name);
        })
    }

    /// Puts a rule first in a chain, with a comment by which it can be found again.
    pub fn insert_rule(&mut self, chain: &str, rule: &Rule, comment: &str) -> &mut Self {
        self.rule(chain, 0, rule, Some(comment))
    }

    pub fn delete_rule(&mut self, chain: &str, handle: u64) -> &mut Self {
        self.change(libc::NFT_MSG_DELRULE, 0, |rule| {
            rule.text(RULE_CHAIN, chain).bytes(RULE_HANDLE, &handle.to_be_bytes());
        })
    }

    pub fn set(&mut self, set: &Set) -> &mut Self {
        self.change(libc::NFT_MSG_NEWSET, CREATE, |attributes| {
            // The kernel wants an id, though our rules find sets by name.
            attributes.text(SET_NAME, set.name).be32(SET_ID, 0);
            attributes.be32(SET_KEY_TYPE, type_number(set.key)).be32(SET_KEY_LEN, 4 * set.key.len() as u32);
            if set.holds_verdicts() {
                attributes.be32(SET_DATA_TYPE, DATA_TYPE_VERDICT);
            } else if !set.value.is_empty() {
                attributes.be32(SET_DATA_TYPE, type_number(set.value)).be32(SET_DATA_LEN, 4 * set.value.len() as u32);
            }
            let mut flags = if set.value.is_empty() { 0 } else { libc::NFT_SET_MAP };
            if let Some(capacity) = set.capacity {
                flags |= libc::NFT_SET_TIMEOUT | libc::NFT_SET_EVAL;
                attributes.nested(SET_DESC, |description| description.be32(SET_DESC_SIZE, capacity));
            }
            attributes.be32(SET_FLAGS, flags.cast_unsigned());
        })
    }

    pub fn flush_set(&mut self, set: &Set) -> &mut Self {
        self.change(libc::NFT_MSG_DELSETELEM, 0, |list| {
            list.text(ELEM_LIST_SET, set.name);
        })
    }

    /// `value` is empty for a plain set. To change a key's value, remove the key first.
    pub fn add(&mut self, set: &Set, key: &[Word], value: &[Word]) -> &mut Self {
        self.element(libc::NFT_MSG_NEWSETELEM, set, key, |element| match value {
            [] => element,
            _ => element.nested(ELEM_DATA, |data| data.bytes(DATA_VALUE, value.as_flattened())),
        })
    }

    pub fn add_verdict(&mut self, set: &Set, key: &[Word], verdict: Verdict) -> &mut Self {
        self.element(libc::NFT_MSG_NEWSETELEM, set, key, |element| {
            element.nested(ELEM_DATA, |data| verdict.write(data))
        })
    }

    pub fn remove(&mut self, set: &Set, key: &[Word]) -> &mut Self {
        self.element(libc::NFT_MSG_DELSETELEM, set, key, |element| element)
    }

    fn element(
        &mut self,
        operation: i32,
        set: &Set,
        key: &[Word],
        value: impl FnOnce(&mut Request) -> &mut Request,
    ) -> &mut Self {
        self.change(operation, 0, |list| {
            list.text(ELEM_LIST_SET, set.name).nested(ELEM_LIST_ELEMENTS, |elements| {
                elements.nested(LIST_ELEM, |element| {
                    value(element.nested(ELEM_KEY, |data| data.bytes(DATA_VALUE, key.as_flattened())))
                })
            });
        })
    }

    fn rule(&mut self, chain: &str, flags: u16, rule: &Rule, comment: Option<&str>) -> &mut Self {
        self.change(libc::NFT_MSG_NEWRULE, CREATE | flags, |attributes| {
            attributes.text(RULE_CHAIN, chain).nested(RULE_EXPRESSIONS, |list| list.raw(rule.as_bytes()));
            if let Some(comment) = comment {
                attributes.bytes(RULE_USERDATA, &comment_data(comment));
            }
        })
    }

    fn change(&mut self, operation: i32, flags: u16, attributes: impl FnOnce(&mut Request)) -> &mut Self {
        self.is_empty = false;
        let table = &self.table;
        self.request.message(message_kind(operation), flags, &HEADER, |request| attributes(request.text(TABLE, table)));
        self
    }

    fn mark(&mut self, kind: i32) {
        self.request.message(kind as u16, 0, &[0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8], |_| ());
    }
}
