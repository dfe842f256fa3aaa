//! Splits an expression into tokens.

use super::syntax::Literal;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token<'a> {
    Literal(Literal),
    /// Its sign comes later, and decides whether it fits.
    Magnitude(u64),
    Word(&'a str),
    Symbol(&'static str),
}

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "&&", "||", "<", ">", "+", "-", "*", "/", "%", "!", "?", ":", ".", ",", "(", ")", "[", "]",
    "{", "}",
];

/// What follows a backslash for the codes from 7, the bell, to 13, the carriage return.
pub(super) const CONTROL_LETTERS: &str = "abtnvfr";

/// Each token with its offset, or the offset where no token starts.
pub(super) fn tokens(source: &str) -> Result<Vec<(Token<'_>, usize)>, usize> {
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while !rest.is_empty() {
        let at = source.len() - rest.len();
        if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
        } else {
            tokens.push((token(&mut rest).ok_or(at)?, at));
        }
        rest = rest.trim_start();
    }
    Ok(tokens)
}

fn take_while<'a>(rest: &mut &'a str, test: impl Fn(u8) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.bytes().take_while(|byte| test(*byte)).count());
    taken
}

fn token<'a>(rest: &mut &'a str) -> Option<Token<'a>> {
    if matches!(rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
        return number(rest);
    }
    let word = take_while(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if rest.starts_with(['"', '\'']) && ["", "r", "b", "br", "rb"].iter().any(|known| known.eq_ignore_ascii_case(word))
    {
        return text(rest, word.contains(['r', 'R']), word.contains(['b', 'B'])).map(Token::Literal);
    }
    Some(match word {
        "true" | "false" => Token::Literal(Literal::Bool(word == "true")),
        "null" => Token::Literal(Literal::Null),
        "in" => Token::Symbol("in"),
        "" => {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol))?;
            *rest = &rest[symbol.len()..];
            Token::Symbol(symbol)
        }
        _ => Token::Word(word),
    })
}

fn number<'a>(rest: &mut &'a str) -> Option<Token<'a>> {
    let start = *rest;
    let magnitude = if let Some(digits) = rest.strip_prefix("0x") {
        *rest = digits;
        u64::from_str_radix(take_while(rest, |byte| byte.is_ascii_hexdigit()), 16)
    } else {
        let whole = take_while(rest, |byte| byte.is_ascii_digit());
        for openings in [&["."][..], &["e", "E", "e+", "E+", "e-", "E-"]] {
            let mut afters = openings.iter().filter_map(|opening| rest.strip_prefix(opening));
            if let Some(after) = afters.find(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
                *rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            }
        }
        let spelt = &start[..start.len() - rest.len()];
        if spelt != whole {
            return spelt.parse().ok().map(|number| Token::Literal(Literal::Double(number)));
        }
        whole.parse()
    };
    let Some(after) = rest.strip_prefix(['u', 'U']) else { return magnitude.ok().map(Token::Magnitude) };
    *rest = after;
    Some(Token::Literal(Literal::Uint(magnitude.ok()?)))
}

fn text(rest: &mut &str, is_raw: bool, is_bytes: bool) -> Option<Literal> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote))?;
    let mut chars = rest[quote.len()..].chars();
    let mut bytes = Vec::new();
    while !chars.as_str().starts_with(quote) {
        let c = match chars.next()? {
            '\n' | '\r' if quote.len() == 1 => return None,
            '\\' if !is_raw => {
                let code = escape(&mut chars)?;
                if is_bytes {
                    bytes.push(u8::try_from(code).ok()?);
                    continue;
                }
                char::from_u32(code)?
            }
            c => c,
        };
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
    }
    *rest = &chars.as_str()[quote.len()..];
    if is_bytes { Some(Literal::Bytes(bytes)) } else { String::from_utf8(bytes).ok().map(Literal::String) }
}

fn escape(chars: &mut std::str::Chars) -> Option<u32> {
    let (first, radix, digits) = match chars.next()? {
        'x' | 'X' => (0, 16, 2),
        'u' => (0, 16, 4),
        'U' => (0, 16, 8),
        c @ '0'..='3' => (c.to_digit(8)?, 8, 2),
        c @ ('\\' | '?' | '"' | '\'' | '`') => return Some(c.into()),
        c => return CONTROL_LETTERS.find(c).map(|at| at as u32 + 7),
    };
    (0..digits).try_fold(first, |code, _| Some(code * radix + chars.next()?.to_digit(radix)?))
}
