//! The built-in Ingress controller: a reverse proxy that listens only while an Ingress exists.

mod addresses;
mod backends;
mod certificates;
mod class;
mod controller;
mod headers;
mod member;
mod proxy;
mod routes;
mod server;
mod upstream;
mod views;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;

pub use controller::serve;

/// A body that is passed on, or one of our own.
type Body = Either<Incoming, Full<Bytes>>;
