//! The tree of a parsed expression.

use std::sync::OnceLock;

use crate::pattern::Pattern;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
}

#[derive(Debug)]
pub(super) enum Expr {
    Literal(Literal),
    Name(String),
    /// `a.b`, or `a.?b`.
    Select {
        from: Box<Expr>,
        field: String,
        is_optional: bool,
    },
    /// `a[b]`, or `a[?b]`.
    Index {
        from: Box<Expr>,
        index: Box<Expr>,
        is_optional: bool,
    },
    /// `has(a.b)`.
    Has {
        from: Box<Expr>,
        field: String,
    },
    /// Each item with whether it is marked `?`.
    List(Vec<(Expr, bool)>),
    Map(Vec<(Expr, Expr, bool)>),
    Unary(&'static str, Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    /// `||` if any true operand `decides`, and `&&` if any false one does.
    Logic {
        decides: bool,
        operands: Vec<Expr>,
    },
    Conditional(Box<[Expr; 3]>),
    Call(Call),
    Loop(Box<Loop>),
}

#[derive(Debug)]
pub(super) struct Call {
    pub name: String,
    /// A method's receiver comes first.
    pub arguments: Vec<Expr>,
    pub is_method: bool,
    /// Its regular expression, where that is a literal.
    pub pattern: Option<Box<Pattern>>,
    /// The name of its result's type, once it has been checked.
    pub gives: OnceLock<&'static str>,
}

/// A macro such as `range.map(name, filter, body)`.
#[derive(Debug)]
pub(super) struct Loop {
    pub kind: LoopKind,
    pub range: Expr,
    /// One name is a list's item or a map's key. Two are its index or key, and its value.
    pub names: Vec<String>,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    ToList,
    ToMap,
    ToEntries,
    SortBy,
    OptMap,
    OptFlatMap,
}

/// The property that an identifier stands for, where the property's own name is not one.
pub(super) fn unescape(field: &str) -> Option<String> {
    field.contains("__").then_some(())?;
    let parts = field.split("__").enumerate().map(|(at, part)| match (at % 2, part) {
        (1, "dash") => "-",
        (1, "dot") => ".",
        (1, "slash") => "/",
        (1, "underscores") => "__",
        _ => part,
    });
    Some(parts.collect())
}
