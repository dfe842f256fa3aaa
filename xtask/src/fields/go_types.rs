//! Reads the type descriptions that Go's linker leaves in a 64-bit little-endian ELF binary.

use anyhow::{Context, Result, bail};

/// What a Go type is made of. Other types are named by address.
pub enum Kind {
    Scalar(&'static str),
    Byte,
    Pointer(u64),
    Slice(u64),
    Map(u64),
    Struct,
    Other,
}

pub struct StructField<'a> {
    pub tags: &'a str,
    pub type_at: u64,
}

impl<'a> StructField<'a> {
    /// The comma-separated parts of one tag, such as `json:"name,omitempty"`.
    pub fn tag(&self, key: &str) -> Vec<&'a str> {
        let value = self.tags.split_once(&format!("{key}:\"")).and_then(|(_, rest)| rest.split('"').next());
        value.map(|value| value.split(',').collect()).unwrap_or_default()
    }
}

struct Section {
    name: String,
    address: u64,
    offset: u64,
    size: u64,
}

pub struct Binary {
    bytes: Vec<u8>,
    sections: Vec<Section>,
    /// The address that offsets of names and types count from.
    base: u64,
}

// Offsets in Go's `abi.Type`, and in what follows it for each kind.
const FLAGS: u64 = 20;
const KIND: u64 = 23;
const NAME: u64 = 40;
const DETAILS: u64 = 48;
const HAS_PACKAGE: u64 = 1;

fn number(bytes: &[u8], offset: u64, size: u64) -> Result<u64> {
    let bytes = bytes.get(offset as usize..(offset + size) as usize).context("the binary is cut short")?;
    Ok(bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

impl Binary {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            bail!("not a 64-bit little-endian ELF file");
        }
        let table = number(&bytes, 0x28, 8)?;
        let header = |index: u64, at: u64, size: u64| number(&bytes, table + index * 64 + at, size);
        let names = header(number(&bytes, 0x3e, 2)?, 24, 8)?;
        let mut sections = Vec::new();
        for index in 0..number(&bytes, 0x3c, 2)? {
            let name = bytes.get((names + header(index, 0, 4)?) as usize..).unwrap_or_default();
            sections.push(Section {
                name: name.iter().take_while(|byte| **byte != 0).map(|byte| char::from(*byte)).collect(),
                address: header(index, 16, 8)?,
                offset: header(index, 24, 8)?,
                size: header(index, 32, 8)?,
            });
        }
        // A position-independent binary keeps its types in the first, any other in the second.
        let types = [".data.rel.ro", ".rodata"].iter().find_map(|name| sections.iter().find(|s| s.name == *name));
        let base = types.context("the binary has no section of types")?.address;
        Ok(Self { bytes, sections, base })
    }

    fn offset(&self, address: u64) -> Result<u64> {
        let section = self.sections.iter().find(|s| (s.address..s.address + s.size).contains(&address));
        section.map(|s| s.offset + address - s.address).with_context(|| format!("no section holds {address:#x}"))
    }

    fn read(&self, address: u64, size: u64) -> Result<u64> {
        number(&self.bytes, self.offset(address)?, size)
    }

    /// A length-prefixed text, and the address after it.
    fn text(&self, mut address: u64) -> Result<(&str, u64)> {
        let mut length = 0;
        for shift in [0, 7, 14] {
            let byte = self.read(address, 1)?;
            address += 1;
            length |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let start = self.offset(address)? as usize;
        let bytes = self.bytes.get(start..start + length as usize).context("a name is cut short")?;
        Ok((str::from_utf8(bytes)?, address + length))
    }

    fn name_at(&self, offset_at: u64) -> Result<&str> {
        Ok(self.text(self.base + self.read(offset_at, 4)? + 1)?.0)
    }

    /// Every struct that the program takes a pointer to.
    pub fn structs(&self) -> Result<Vec<u64>> {
        let links = self.sections.iter().find(|s| s.name.ends_with(".typelink")).context("not a Go binary")?;
        let mut found = Vec::new();
        for link in (links.address..links.address + links.size).step_by(4) {
            if let Kind::Pointer(target) = self.kind(self.base + self.read(link, 4)?)?
                && matches!(self.kind(target)?, Kind::Struct)
            {
                found.push(target);
            }
        }
        Ok(found)
    }

    pub fn kind(&self, at: u64) -> Result<Kind> {
        Ok(match self.read(at + KIND, 1)? & 31 {
            1 => Kind::Scalar("bool"),
            5 => Kind::Scalar("int32"),
            2 | 6 => Kind::Scalar("int64"),
            8 => Kind::Byte,
            14 => Kind::Scalar("number"),
            20 => Kind::Scalar("any"),
            21 => Kind::Map(self.read(at + DETAILS + 8, 8)?),
            22 => Kind::Pointer(self.read(at + DETAILS, 8)?),
            23 => Kind::Slice(self.read(at + DETAILS, 8)?),
            24 => Kind::Scalar("string"),
            25 => Kind::Struct,
            _ => Kind::Other,
        })
    }

    /// A type's name without its package.
    pub fn name(&self, at: u64) -> Result<&str> {
        Ok(self.name_at(at + NAME)?.rsplit('.').next().unwrap_or_default())
    }

    /// A struct's import path, or nothing if it has no name.
    pub fn package(&self, at: u64) -> Result<&str> {
        if self.read(at + FLAGS, 1)? & HAS_PACKAGE == 0 {
            return Ok("");
        }
        self.name_at(at + DETAILS + 32)
    }

    pub fn fields(&self, at: u64) -> Result<Vec<StructField<'_>>> {
        let first = self.read(at + DETAILS + 8, 8)?;
        let field = |index: u64| {
            let name = self.read(first + index * 24, 8)?;
            let (_, after_name) = self.text(name + 1)?;
            let tags = if self.read(name, 1)? & 2 == 0 { "" } else { self.text(after_name)?.0 };
            Ok(StructField { tags, type_at: self.read(first + index * 24 + 8, 8)? })
        };
        (0..self.read(at + DETAILS + 16, 8)?).map(field).collect()
    }
}
