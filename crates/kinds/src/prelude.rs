//! What the file of nearly every kind uses.

pub(crate) use coracle_model::json::{Edit, Read};
pub(crate) use coracle_model::{Quantity, Time, resource};
pub(crate) use serde_json::{Value, json};

pub(crate) use crate::check::Format::*;
pub(crate) use crate::check::{Field, Format, Seen};
pub(crate) use crate::column::{AGE, Cell, NAME, NONE, Source::*, UNSET, joined, or_none};
pub(crate) use crate::lookup::{by_name, holds};
pub(crate) use crate::row::Row;
pub(crate) use crate::{Generation, Habits, Part, Subresource, Write};

pub(crate) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];
pub(crate) const TAINT_EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
