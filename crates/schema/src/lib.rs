//! The field table, codecs, patches, server-side apply, CEL and OpenAPI. No I/O.
//!
//! A write goes [`decode`] (or [`parse`], [`patch::apply`], [`normalize`]) → defaults → [`managed::update`] → [`json::encode`].
//! An apply goes [`parse`] → [`managed::apply`] → defaults → [`json::encode`].
//!
//! Values may nest [`MAX_DEPTH`] deep and are walked recursively: give threads 16 MiB of (untouched) stack, and read
//! stored objects with [`json::parse`], since `serde_json` stops at 128 levels.

pub mod cel;
mod codec;
pub mod custom;
mod error;
mod extension;
mod formats;
mod limits;
pub mod managed;
mod manifest;
pub mod openapi;
pub mod patch;
mod path;
mod pattern;
mod schema;
mod table;
#[cfg(test)]
mod tests;

pub use codec::{Decoded, Excerpt, Format, decode, json, normalize, parse, protobuf, prune, yaml};
pub use error::{Conflict, Error, FieldValidation, Finding};
pub use limits::MAX_DEPTH;
pub use manifest::Manifest;
pub use schema::Schema;
