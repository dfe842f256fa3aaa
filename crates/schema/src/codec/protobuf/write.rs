//! JSON to a protobuf message, byte for byte as upstream writes it.

use super::wire::Message;
use crate::codec::outline::Part;
use crate::codec::scalars;
use crate::schema::{Field, Object, Presence, Schema, Shape};

/// No built-in type has more, which the table's test checks.
pub(crate) const MOST_FIELDS: usize = 64;

/// The members of one struct.
struct Members<'a> {
    object: &'a Object,
    holder: Option<Part<'a>>,
    /// The position of each field's value, or zero.
    positions: [u32; MOST_FIELDS],
}

impl<'a> Members<'a> {
    fn write(out: &mut Message, object: &'a Object, holder: Option<Part<'a>>) {
        let mut members = Self { object, holder, positions: [0; MOST_FIELDS] };
        for (name, given) in holder.into_iter().flat_map(Part::members).filter(|(_, given)| !given.is_null()) {
            if let Some(at) = object.position(&name) {
                members.positions[at] = given.position;
            }
        }
        members.write_fields(out, &object.by_number, 0);
    }

    /// Writes the fields at `order`, which are sorted by their numbers and agree on the first `level` of them.
    fn write_fields(&self, out: &mut Message, mut order: &[usize], level: usize) {
        while let Some(&at) = order.first() {
            let (field, position, mut written) = (&self.object.fields[at], self.positions[at], 1);
            match field.numbers.get(level..) {
                Some([number, _, ..]) => {
                    let is_inside = |at: &&usize| self.object.fields[**at].numbers.get(level) == Some(number);
                    written = order.iter().take_while(is_inside).count();
                    out.nested(*number, |out| self.write_fields(out, &order[..written], level + 1));
                }
                Some([number]) if position != 0 => {
                    value(out, *number, self.holder.map(|holder| holder.other(position)), &field.schema)
                }
                Some([number]) if is_always_written(field) => value(out, *number, None, &field.schema),
                _ => {}
            }
            order = &order[written..];
        }
    }
}

fn is_always_written(field: &Field) -> bool {
    matches!(field.presence, Presence::Always | Presence::OmitZero) && !matches!(field.schema.shape(), Shape::Bytes)
}

/// Null or nothing is written as zero.
pub(super) fn value(out: &mut Message, number: u32, given: Option<Part>, schema: &Schema) {
    let (text, json) = (|| given.and_then(Part::text), || given.map_or("", Part::json));
    match schema.shape() {
        Shape::Bool => out.integer(number, (json() == "true").into()),
        Shape::Int32 | Shape::Int64 => out.integer(number, json().parse().unwrap_or_default()),
        Shape::Number => out.double(number, json().parse().unwrap_or_default()),
        Shape::String => out.bytes(number, text().as_deref().unwrap_or_default()),
        Shape::Bytes => out.bytes(number, scalars::from_base64(&text().unwrap_or_default()).unwrap_or_default()),
        Shape::Quantity => out.nested(number, |out| out.bytes(1, text().as_deref().unwrap_or("0"))),
        Shape::Time | Shape::MicroTime => out.nested(number, |out| {
            if let Some(time) = text().as_deref().and_then(scalars::from_rfc3339) {
                out.integer(1, time.as_second());
                out.integer(2, time.subsec_nanosecond().into());
            }
        }),
        Shape::IntOrString => out.nested(number, |out| {
            let text = text();
            out.integer(1, text.is_some().into());
            out.integer(2, json().parse().unwrap_or_default());
            out.bytes(3, text.as_deref().unwrap_or_default());
        }),
        Shape::Raw | Shape::Any => out.nested(number, |out| {
            if !matches!(json(), "" | "null") {
                out.bytes(1, json());
            }
        }),
        Shape::Either(choices) => out.nested(number, |out| {
            for (number, choice) in (1..).zip(choices.iter()) {
                match (choice.shape(), given.map(Part::opening)) {
                    (Shape::Bool, Some(b't' | b'f'))
                    | (Shape::List(_), Some(b'['))
                    | (Shape::Object(_), Some(b'{')) => value(out, number, given, choice),
                    // A schema for additional properties also allows them.
                    (Shape::Bool, _) => out.integer(number, 1),
                    _ => {}
                }
            }
        }),
        Shape::List(list) => {
            let items = |out: &mut Message, number| {
                given.into_iter().flat_map(Part::items).for_each(|item| value(out, number, Some(item), &list.items));
            };
            if list.wrapped { out.nested(number, |out| items(out, 1)) } else { items(out, number) }
        }
        Shape::Object(Object { others: Some(values), .. }) => {
            for (key, member) in given.into_iter().flat_map(Part::members) {
                out.nested(number, |out| {
                    out.bytes(1, &*key);
                    value(out, 2, Some(member), values);
                });
            }
        }
        Shape::Object(object) => out.nested(number, |out| Members::write(out, object, given)),
    }
}
