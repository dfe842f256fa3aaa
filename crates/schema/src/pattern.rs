//! Regular expressions in Go's syntax, which differs in small ways from that of the `regex` crate.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

const MAX_COMPILED_BYTES: usize = 4 << 20;

/// Compiled on first use, since most of a large schema's patterns never meet a value.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub source: String,
    compiled: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), compiled: OnceLock::new() }
    }

    /// Much cheaper than compiling.
    pub fn check(source: &str) -> Result<(), String> {
        regex_syntax::parse(&translate(source)).map(drop).map_err(|error| last_line(&error))
    }

    pub fn regex(&self) -> Result<&Regex, String> {
        let compile = || RegexBuilder::new(&translate(&self.source)).size_limit(MAX_COMPILED_BYTES).build();
        self.compiled.get_or_init(|| compile().map_err(|error| last_line(&error))).as_ref().map_err(String::clone)
    }
}

fn last_line(error: &impl ToString) -> String {
    let text = error.to_string();
    format!("error parsing regexp: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
}

fn is_repetition(rest: &str) -> bool {
    let length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
    rest.starts_with(|c: char| c.is_ascii_digit()) && rest[length..].starts_with('}')
}

/// In Go `\d`, `\w`, `\s` and `\b` are ASCII, classes do not nest or subtract, and a lone `{` is itself.
fn translate(source: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), source, false);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = translate_escape(rest, in_class, &mut out),
            '[' if !in_class => {
                in_class = true;
                out.push('[');
                if let Some(opening) = ["^]", "]", "^"].iter().find(|opening| rest.starts_with(**opening)) {
                    out.push_str(opening);
                    rest = &rest[opening.len()..];
                }
            }
            '[' if rest.starts_with(':') => {
                let (name, after) = rest.split_once(']').unwrap_or((rest, ""));
                out.push_str(&format!("[{name}]"));
                rest = after;
            }
            ']' => {
                in_class = false;
                out.push(']');
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && (out.ends_with('-') || out.ends_with(":]")) => out.push_str("\\-"),
            '{' if !is_repetition(rest) => out.push_str("\\{"),
            _ => out.push(c),
        }
    }
    out
}

/// Takes what follows a backslash, and returns the rest.
fn translate_escape<'a>(text: &'a str, in_class: bool, out: &mut String) -> &'a str {
    let mut chars = text.chars();
    let (escape, rest) = (chars.next(), chars.as_str());
    let class = match escape.map(|c| c.to_ascii_lowercase()) {
        Some('d') => "digit",
        Some('w') => "word",
        Some('s') => "space",
        _ => "",
    };
    match escape {
        Some(c) if !class.is_empty() => {
            let named = format!("[:{}{class}:]", if c.is_uppercase() { "^" } else { "" });
            out.push_str(&if in_class { named } else { format!("[{named}]") });
        }
        Some(c @ ('b' | 'B')) => out.push_str(&format!("(?-u:\\{c})")),
        Some(c @ ('<' | '>')) => out.push(c),
        Some('Q') => {
            let (literal, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
            out.push_str(&regex::escape(literal));
            return rest;
        }
        Some(c @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            out.extend(['\\', c, '{']);
            return &rest[1..];
        }
        _ => out.extend(['\\'].into_iter().chain(escape)),
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_patterns_as_go_does() {
        for (pattern, good, bad) in [
            (r"^\d+$", "12", "١٢"),
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^[a[]+$", "a[", "b"),
            (r"^[]a]$", "]", "b"),
            (r"^[^\s]{2}$", "ab", "a "),
            (r"^{{.*}}$", "{{a}}", "{a}"),
            (r"^[!#$%&'*+\-.^_`|~0-9]+$", "&~", "a"),
            (r"^[[:alpha:]]\<\Q.*\E$", "a<.*", "a<bc"),
            (r"^\p{Greek}a\b", "αa", "aa"),
        ] {
            let compiled = Pattern::new(pattern);
            let regex = compiled.regex().unwrap();
            assert!(regex.is_match(good), "{pattern} on {good}");
            assert!(!regex.is_match(bad), "{pattern} on {bad}");
        }
        assert_eq!(Pattern::check("(a").unwrap_err(), "error parsing regexp: unclosed group");
        assert!(Pattern::check("a(?=b)").is_err());
    }
}
