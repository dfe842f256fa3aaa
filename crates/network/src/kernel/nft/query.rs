//! Reading back the little that we need from the kernel's tables.

use std::io;

use super::*;
use crate::kernel::if_present;
use crate::kernel::netlink::{Attributes, DUMP, Request, Socket};

#[derive(PartialEq)]
pub enum Chain {
    Absent,
    DropsByDefault,
    Other,
}

impl Socket {
    pub fn chain(&mut self, table: &str, name: &str) -> io::Result<Chain> {
        let drops = self.query(libc::NFT_MSG_GETCHAIN, 0, table, (CHAIN_NAME, name), |chain| {
            Some(chain.array(CHAIN_POLICY).map(i32::from_be_bytes) == Some(libc::NF_DROP))
        })?;
        Ok(match drops.first() {
            None => Chain::Absent,
            Some(true) => Chain::DropsByDefault,
            Some(false) => Chain::Other,
        })
    }

    /// The handles of a chain's rules that carry the comment.
    pub fn rules_commented(&mut self, table: &str, chain: &str, comment: &str) -> io::Result<Vec<u64>> {
        let wanted = comment_data(comment);
        self.query(libc::NFT_MSG_GETRULE, DUMP, table, (RULE_CHAIN, chain), |rule| {
            // `iptables-restore` turns a comment into a match of its own.
            let text = wanted.get(2..)?;
            let as_match = rule.nested(RULE_EXPRESSIONS)?.0.windows(text.len()).any(|window| window == text);
            let as_data = rule.nested(RULE_USERDATA).is_some_and(|data| data.0 == wanted);
            rule.array(RULE_HANDLE).filter(|_| as_match || as_data).map(u64::from_be_bytes)
        })
    }

    /// The first word of each key in a set.
    pub fn first_words(&mut self, table: &str, set: &Set) -> io::Result<Vec<Word>> {
        let lists = self.query(libc::NFT_MSG_GETSETELEM, DUMP, table, (ELEM_LIST_SET, set.name), |list| {
            let elements = list.nested(ELEM_LIST_ELEMENTS)?.iter();
            let words = elements.filter_map(|(_, element)| Attributes(element).nested(ELEM_KEY)?.array(DATA_VALUE));
            Some(words.collect::<Vec<Word>>())
        })?;
        Ok(lists.concat())
    }

    fn query<T>(
        &mut self,
        operation: i32,
        flags: u16,
        table: &str,
        (attribute, name): (u16, &str),
        read: impl Fn(Attributes) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let mut request = Request::default();
        request.message(message_kind(operation), flags, &HEADER, |request| {
            request.text(TABLE, table).text(attribute, name);
        });
        Ok(if_present(self.list(&request, |reply| read(Attributes::after(HEADER.len(), reply))))?.unwrap_or_default())
    }
}
