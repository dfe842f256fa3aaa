//! Gets the pods' traffic past a forward policy of drop, such as Docker sets. An accept in our own table cannot.

use std::io;

use super::Names;
use crate::kernel::netlink::Socket;
use crate::kernel::nft::{Chain, Field, Rule, Transaction, Verdict};

const TABLE: &str = "filter";
const DOCKER_USER: &str = "DOCKER-USER";
const FORWARD: &str = "FORWARD";

pub fn let_through(names: &Names, socket: &mut Socket) -> io::Result<()> {
    if socket.chain(TABLE, FORWARD)? != Chain::DropsByDefault {
        return Ok(());
    }
    let chain = if socket.chain(TABLE, DOCKER_USER)? == Chain::Absent { FORWARD } else { DOCKER_USER };
    let mut transaction = Transaction::new(TABLE);
    if socket.rules_commented(TABLE, chain, &names.table)?.is_empty() {
        // Our own table still drops new connections into the cluster.
        for side in [Field::InName, Field::OutName] {
            transaction.insert_rule(chain, &Rule::new().named(side, &names.link).then(Verdict::Accept), &names.table);
        }
    }
    transaction.commit(socket)
}

pub fn remove(names: &Names, socket: &mut Socket) -> io::Result<()> {
    let mut transaction = Transaction::new(TABLE);
    for chain in [DOCKER_USER, FORWARD] {
        for handle in socket.rules_commented(TABLE, chain, &names.table)? {
            transaction.delete_rule(chain, handle);
        }
    }
    transaction.commit(socket)
}
