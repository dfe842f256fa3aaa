//! Where in a value a walk is. It lives on the stack, and costs nothing until an error prints it.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    /// A map's key, where upstream puts that in brackets.
    Entry(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl<'a> Path<'a> {
    pub fn key(&'a self, name: &'a str) -> Self {
        Self::Key(self, name)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

/// `spec.containers[0].name`.
impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, name) => out.write_str(name),
            Self::Key(parent, name) => write!(out, "{parent}.{name}"),
            Self::Entry(parent, key) => write!(out, "{parent}[{key}]"),
            Self::Index(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}
