//! Protobuf's wire format.

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed(u64),
    Bytes(&'a [u8]),
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("invalid protobuf: {cause}"))
}

pub(super) fn read_varint(bytes: &mut &[u8]) -> Result<u64, Error> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().ok_or_else(|| malformed("unexpected EOF"))?;
        number |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Ok(number);
        }
    }
    Err(malformed("integer overflow"))
}

fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8], Error> {
    usize::try_from(length).ok().and_then(|length| bytes.split_off(..length)).ok_or_else(|| malformed("unexpected EOF"))
}

/// Takes one field off the front of a message.
pub(super) fn read_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, Wire<'a>), Error> {
    let key = read_varint(bytes)?;
    let fixed = |bytes: &[u8]| Wire::Fixed(bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)));
    let wire = match key & 7 {
        0 => Wire::Varint(read_varint(bytes)?),
        1 => fixed(take(bytes, 8)?),
        2 => {
            let length = read_varint(bytes)?;
            Wire::Bytes(take(bytes, length)?)
        }
        5 => fixed(take(bytes, 4)?),
        other => return Err(malformed(format!("illegal wire type {other}"))),
    };
    Ok((u32::try_from(key >> 3).map_err(malformed)?, wire))
}

/// The last value of each of the fields 1 to `N`.
pub(super) fn read_small<const N: usize>(mut bytes: &[u8]) -> Result<[Option<Wire<'_>>; N], Error> {
    let mut fields = [None; N];
    while !bytes.is_empty() {
        let (number, wire) = read_field(&mut bytes)?;
        if let Some(slot) = fields.get_mut((number as usize).wrapping_sub(1)) {
            *slot = Some(wire);
        }
    }
    Ok(fields)
}

pub(super) fn bytes_of(wire: Option<Wire<'_>>) -> Result<&[u8], Error> {
    match wire {
        Some(Wire::Bytes(bytes)) => Ok(bytes),
        None => Ok(&[]),
        Some(_) => Err(malformed("wrong wire type: expected bytes")),
    }
}

pub(super) fn text_of(wire: Option<Wire>) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(bytes_of(wire)?).into_owned())
}

pub(super) fn integer_of(wire: Option<Wire>) -> Result<i64, Error> {
    match wire {
        Some(Wire::Varint(number)) => Ok(number as i64),
        None => Ok(0),
        Some(_) => Err(malformed("wrong wire type: expected a varint")),
    }
}

/// A message being written.
#[derive(Default)]
pub(crate) struct Message(pub Vec<u8>);

impl Message {
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn key(&mut self, number: u32, wire_type: u64) {
        self.varint(u64::from(number) << 3 | wire_type);
    }

    pub fn integer(&mut self, number: u32, value: i64) {
        self.key(number, 0);
        self.varint(value as u64);
    }

    pub fn double(&mut self, number: u32, value: f64) {
        self.key(number, 1);
        self.0.extend(value.to_le_bytes());
    }

    pub fn bytes(&mut self, number: u32, value: impl AsRef<[u8]>) {
        self.announce(number, value.as_ref().len());
        self.0.extend_from_slice(value.as_ref());
    }

    /// Opens a field whose `length` bytes the caller sends next.
    pub fn announce(&mut self, number: u32, length: usize) {
        self.key(number, 2);
        self.varint(length as u64);
    }

    pub fn nested(&mut self, number: u32, write: impl FnOnce(&mut Self)) {
        self.announce(number, 0);
        let start = self.0.len();
        write(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen_length(start, length),
        }
    }

    /// Moves a message along, to make room for a length of more than one byte before it.
    fn widen_length(&mut self, start: usize, length: usize) {
        let mut digits = [0; 10];
        self.varint(length as u64);
        let digits = &mut digits[..self.0.len() - start - length];
        digits.copy_from_slice(&self.0[start + length..]);
        self.0.pop();
        self.0.copy_within(start..start + length, start - 1 + digits.len());
        self.0[start - 1..][..digits.len()].copy_from_slice(digits);
    }
}
