//! The named formats of strings, for a schema's `format` and for CEL.

use std::net::{Ipv4Addr, Ipv6Addr};

use coracle_model::go_duration;
use coracle_model::names::{is_dns_label, is_dns_subdomain};
use jiff::{SignedDuration, Timestamp};

use crate::codec::scalars;

/// The test for a format. Formats that Kubernetes does not know have none, and are not checked.
pub(crate) fn test_for(format: &str) -> Option<fn(&str) -> bool> {
    Some(match format.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_hex(text, 24),
        "byte" => |text| scalars::from_base64(text).is_ok(),
        "cidr" => |text| text.parse::<ipnet::IpNet>().is_ok(),
        "creditcard" => is_card_number,
        "date" => |text| date(text).is_some(),
        "datetime" => |text| date_time(text).is_some(),
        "duration" => |text| loose_duration(text).is_some(),
        "email" => is_email,
        "hexcolor" => |text| [3, 6].iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length)),
        "hostname" => is_hostname,
        "ipv4" => |text| text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "isbn" => |text| is_isbn(text, 10) || is_isbn(text, 13),
        "isbn10" => |text| is_isbn(text, 10),
        "isbn13" => |text| is_isbn(text, 13),
        "k8slongname" => is_dns_subdomain,
        "k8sshortname" => is_dns_label,
        "mac" => is_mac,
        "rgbcolor" => is_rgb,
        "ssn" => |text| text.split(['-', ' ']).map(digit_count).eq([3, 2, 4].map(Some)),
        "uri" => |text| Url::parse(text).is_some(),
        "uuid" => |text| is_uuid(text, None),
        "uuid3" => |text| is_uuid(text, Some(b'3')),
        "uuid4" => |text| is_uuid(text, Some(b'4')),
        "uuid5" => |text| is_uuid(text, Some(b'5')),
        _ => return None,
    })
}

pub(crate) fn date(text: &str) -> Option<Timestamp> {
    scalars::from_rfc3339(&format!("{text}T00:00:00Z"))
}

pub(crate) fn date_time(text: &str) -> Option<Timestamp> {
    scalars::from_rfc3339(&text.to_ascii_uppercase())
}

/// A schema's `duration` may also be `2d`, `1w` or `5 minutes`.
pub(crate) fn loose_duration(text: &str) -> Option<SignedDuration> {
    let relative = jiff::SpanRelativeTo::days_are_24_hours();
    go_duration(text).or_else(|| text.parse::<jiff::Span>().ok()?.to_duration(relative).ok())
}

/// An absolute URL or an absolute path, split but not normalised.
pub(crate) struct Url<'a> {
    pub scheme: &'a str,
    /// With its port.
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let before_fragment = text.split('#').next()?;
        let (rest, query) = before_fragment.split_once('?').unwrap_or((before_fragment, ""));
        let (scheme, rest) = if rest.starts_with('/') { ("", rest) } else { rest.split_once(':')? };
        let (authority, path) = match rest.strip_prefix("//").filter(|_| !scheme.is_empty()) {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", if rest.starts_with('/') { rest } else { "" }),
        };
        let url = Self { scheme, host: authority.rsplit('@').next()?, path, query };
        let is_valid = text.starts_with(|c: char| c == '/' || c.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
            && !text.contains(|c: char| c.is_ascii_control())
            && !url.host.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && digit_count(url.name_and_port().1).is_some()
            && path.split('%').skip(1).all(|escaped| escaped.get(..2).is_some_and(|digits| is_hex(digits, 2)));
        is_valid.then_some(url)
    }

    pub fn name_and_port(&self) -> (&'a str, &'a str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((self.host, ""));
        (name.trim_matches(['[', ']']), port)
    }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn digit_count(text: &str) -> Option<usize> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then_some(text.len())
}

fn is_uuid(text: &str, version: Option<u8>) -> bool {
    let digits = text.replace('-', "");
    let dashes_fit = text.len() == 32 || text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    dashes_fit && is_hex(&digits, 32) && version.is_none_or(|version| digits.as_bytes()[12] == version)
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        let digits = text.split(separator).count() * width;
        [12, 16, 40].contains(&digits) && text.split(separator).all(|group| is_hex(group, width))
    })
}

fn is_hostname(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    text.len() <= 255 && text.split('.').all(is_label)
}

fn is_email(text: &str) -> bool {
    let address = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')).map_or(text, |(_, address)| address);
    let is_atom =
        |atom: &str| !atom.is_empty() && !atom.contains(|c: char| c.is_control() || " ()<>[]:;@\\,\"".contains(c));
    address.split_once('@').is_some_and(|(user, host)| user.split('.').chain(host.split('.')).all(is_atom))
}

fn is_rgb(text: &str) -> bool {
    let parts = text.strip_prefix("rgb(").and_then(|text| text.strip_suffix(')')).unwrap_or_default();
    parts.split(',').map(|part| part.trim().parse::<u8>().is_ok()).eq([true; 3])
}

/// The digits of a number written with spaces or dashes, from the last. `X` is ten.
fn digits_from_last(text: &str) -> Option<Vec<usize>> {
    let digit = |c: char| if c == 'X' { Some(10) } else { c.to_digit(10).map(|digit| digit as usize) };
    text.chars().rev().filter(|c| !" -".contains(*c)).map(digit).collect()
}

fn is_isbn(text: &str, length: usize) -> bool {
    let Some(digits) = digits_from_last(text).filter(|digits| digits.len() == length) else { return false };
    let weighted =
        digits.iter().enumerate().map(|(at, digit)| digit * if length == 10 { at + 1 } else { 1 + at % 2 * 2 });
    weighted.sum::<usize>().is_multiple_of(if length == 10 { 11 } else { 10 })
}

fn is_card_number(text: &str) -> bool {
    let Some(digits) = digits_from_last(text).filter(|digits| (13..=16).contains(&digits.len())) else { return false };
    let doubled = digits.iter().enumerate().map(|(at, digit)| digit * (1 + at % 2));
    !text.contains('X') && doubled.map(|digit| digit / 10 + digit % 10).sum::<usize>().is_multiple_of(10)
}
