//! Tokens to a tree.

use std::sync::OnceLock;

use super::lexer::{Token, tokens};
use super::signatures;
use super::syntax::{Call, Expr, Literal, Loop, LoopKind};
use crate::error::line_and_column;
use crate::pattern::Pattern;

const MAX_LENGTH: usize = 100_000;
const MAX_NESTING: usize = 250;

/// From the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

type Parsed<T = Expr> = Result<T, String>;

/// An error reads `LINE:COLUMN: cause`.
pub(super) fn parse(source: &str) -> Parsed {
    let place = |at: usize, cause: &str| {
        let (line, column) = line_and_column(&source[..at]);
        format!("{line}:{column}: {cause}")
    };
    if source.len() > MAX_LENGTH {
        return Err(place(0, &format!("the expression is longer than {MAX_LENGTH} bytes")));
    }
    let mut tokens = tokens(source).map_err(|at| place(at, "Syntax error: token recognition error"))?;
    tokens.reverse();
    let mut parser = Parser { tokens, depth: 0, deepest: 0 };
    let parsed = parser.expression();
    let parsed = parsed.and_then(|expr| if parser.tokens.is_empty() { Ok(expr) } else { Err(expected("an operator")) });
    parsed.map_err(|cause| place(parser.tokens.last().map_or(source.len(), |(_, at)| *at), &cause))
}

fn expected(what: &str) -> String {
    format!("Syntax error: expected {what}")
}

struct Parser<'a> {
    /// The next is the last.
    tokens: Vec<(Token<'a>, usize)>,
    /// How far down the tree it is reading, and how far down what it has read there reaches.
    depth: usize,
    deepest: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.last().map(|(token, _)| token)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        self.tokens.pop_if(|(token, _)| *token == Token::Symbol(symbol)).is_some()
    }

    fn expect(&mut self, symbol: &'static str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(expected(&format!("'{symbol}'"))) }
    }

    fn reach(&mut self, depth: usize) -> Parsed<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_NESTING { Err(format!("expression recursion limit exceeded: {MAX_NESTING}")) } else { Ok(()) }
    }

    /// Reads something one level down.
    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        self.reach(self.depth)?;
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        let expr = read(self)?;
        (self.depth, self.deepest) = (self.depth - 1, self.deepest.max(outer));
        Ok(expr)
    }

    fn expression(&mut self) -> Parsed {
        self.nested(|parser| {
            let condition = parser.binary(0)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            parser.reach(parser.deepest + 1)?;
            let then = parser.expression()?;
            parser.expect(":")?;
            Ok(Expr::Conditional(Box::new([condition, then, parser.expression()?])))
        })
    }

    fn binary(&mut self, loosest: usize) -> Parsed {
        let mut left = self.unary()?;
        while let Some(&Token::Symbol(symbol)) = self.peek()
            && let Some(level) = LEVELS.iter().position(|symbols| symbols.contains(&symbol))
            && level >= loosest
        {
            self.tokens.pop();
            let decides = symbol == "||";
            let is_chained = matches!(left, Expr::Logic { decides: same, .. } if level < 2 && same == decides);
            self.reach(self.deepest + usize::from(!is_chained))?;
            let right = self.nested(|parser| parser.binary(level + 1))?;
            match &mut left {
                Expr::Logic { operands, .. } if is_chained => operands.push(right),
                _ if level < 2 => left = Expr::Logic { decides, operands: vec![left, right] },
                _ => left = Expr::Binary(symbol, Box::new([left, right])),
            }
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let Some(symbol) = ["!", "-"].into_iter().find(|symbol| self.eat(symbol)) else { return self.member() };
        if symbol == "-" && self.tokens.pop_if(|(token, _)| *token == Token::Magnitude(1 << 63)).is_some() {
            return Ok(Expr::Literal(Literal::Int(i64::MIN)));
        }
        Ok(Expr::Unary(symbol, Box::new(self.nested(Self::unary)?)))
    }

    fn member(&mut self) -> Parsed {
        let mut from = self.primary()?;
        while let Some(symbol) = [".", "["].into_iter().find(|symbol| self.eat(symbol)) {
            self.reach(self.deepest + 1)?;
            let is_optional = self.eat("?");
            from = if symbol == "[" {
                let index = Box::new(self.expression()?);
                self.expect("]")?;
                Expr::Index { from: Box::new(from), index, is_optional }
            } else {
                let field = self.word()?.to_owned();
                match !is_optional && self.eat("(") {
                    true => method(from, field, self.separated(")", Self::expression)?)?,
                    false => Expr::Select { from: Box::new(from), field, is_optional },
                }
            };
        }
        Ok(from)
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let Some(&Token::Word(word)) = self.peek() else { return Err(expected("a name or a value")) };
        self.tokens.pop();
        Ok(word)
    }

    fn separated<T>(&mut self, close: &'static str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("[") {
            return self.separated("]", Self::item).map(Expr::List);
        }
        if self.eat("{") {
            return self.separated("}", Self::entry).map(Expr::Map);
        }
        match self.tokens.pop_if(|(token, _)| matches!(token, Token::Literal(_) | Token::Magnitude(_))) {
            Some((Token::Literal(literal), _)) => return Ok(Expr::Literal(literal)),
            Some((Token::Magnitude(size), _)) => {
                return Ok(Expr::Literal(Literal::Int(size.try_into().map_err(|_| "invalid int literal")?)));
            }
            _ => {}
        }
        let name = self.word()?.to_owned();
        if self.eat("(") { function(name, self.separated(")", Self::expression)?, false) } else { Ok(Expr::Name(name)) }
    }

    fn item(&mut self) -> Parsed<(Expr, bool)> {
        let is_optional = self.eat("?");
        Ok((self.expression()?, is_optional))
    }

    fn entry(&mut self) -> Parsed<(Expr, Expr, bool)> {
        let (key, is_optional) = self.item()?;
        self.expect(":")?;
        Ok((key, self.expression()?, is_optional))
    }
}

fn function(name: String, mut arguments: Vec<Expr>, is_method: bool) -> Parsed {
    if name == "has" && !is_method {
        return match (arguments.pop(), arguments.is_empty()) {
            (Some(Expr::Select { from, field, is_optional: false }), true) => Ok(Expr::Has { from, field }),
            _ => Err("invalid argument to has() macro".into()),
        };
    }
    let pattern = match (name.as_str(), arguments.get(1)) {
        ("matches" | "find" | "findAll", Some(Expr::Literal(Literal::String(source)))) => {
            Pattern::check(source).map_err(|cause| format!("invalid {name} argument: {cause}"))?;
            Some(Box::new(Pattern::new(source)))
        }
        _ => None,
    };
    Ok(Expr::Call(Call { name, arguments, is_method, pattern, gives: OnceLock::new() }))
}

fn method(receiver: Expr, name: String, mut arguments: Vec<Expr>) -> Parsed {
    let (kind, name_count) = match (name.as_str(), arguments.len()) {
        ("all", count @ (2 | 3)) => (LoopKind::All, count - 1),
        ("exists", count @ (2 | 3)) => (LoopKind::Exists, count - 1),
        ("exists_one" | "existsOne", count @ (2 | 3)) => (LoopKind::ExistsOne, count - 1),
        ("filter", 2) => (LoopKind::Filter, 1),
        ("map", 2 | 3) => (LoopKind::ToList, 1),
        ("transformList", 3 | 4) => (LoopKind::ToList, 2),
        ("transformMap", 3 | 4) => (LoopKind::ToMap, 2),
        ("transformMapEntry", 3 | 4) => (LoopKind::ToEntries, 2),
        ("sortBy", 2) => (LoopKind::SortBy, 1),
        ("optMap", 2) => (LoopKind::OptMap, 1),
        ("optFlatMap", 2) => (LoopKind::OptFlatMap, 1),
        _ => {
            if let Expr::Name(library) = &receiver
                && let qualified = format!("{library}.{name}")
                && signatures::of(&qualified).next().is_some()
            {
                return function(qualified, arguments, false);
            }
            arguments.insert(0, receiver);
            return function(name, arguments, true);
        }
    };
    let names = arguments.drain(..name_count).map(|name| match name {
        Expr::Name(name) => Ok(name),
        _ => Err("argument must be a simple name"),
    });
    let names = names.collect::<Result<_, _>>()?;
    let body = arguments.pop().ok_or("a macro needs a body")?;
    Ok(Expr::Loop(Box::new(Loop { kind, range: receiver, names, filter: arguments.pop(), body })))
}
