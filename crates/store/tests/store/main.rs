//! The store on both of its back ends.

mod contract;
mod embedded;
mod etcd;
mod objects;
mod place;
