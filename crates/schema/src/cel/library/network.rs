//! URLs, IP addresses and ranges.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Answer, converted};
use crate::cel::value::{Budget, Map, Outcome, Val};
use crate::formats::Url;

const ESCAPED_IN_PATHS: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

/// An IPv4 address written as IPv6 is refused, as upstream does.
fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn range(text: &str) -> Option<IpNet> {
    address(text.split_once('/')?.0).and(text.parse().ok())
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    let to_address = |from: &Val<'a>, text: &str| converted(address(text).map(Val::Ip), from, "IP address");
    let to_range = |from: &Val<'a>, text: &str| converted(range(text).map(Val::Cidr), from, "network address");
    Ok(Some(match (name, arguments) {
        ("isURL", [Val::String(text)]) => Val::Bool(Url::parse(text).is_some()),
        ("url", [from @ Val::String(text)]) => {
            converted(Url::parse(text).map(|_| Val::Url(text.clone())), from, "URL")?
        }
        (_, [Val::Url(text)]) => return Url::parse(text).and_then(|url| url_part(name, &url, budget)).transpose(),
        ("isIP", [Val::String(text)]) => Val::Bool(address(text).is_some()),
        ("ip", [from @ Val::String(text)]) => to_address(from, text)?,
        ("ip.isCanonical", [from @ Val::String(text)]) => {
            Val::Bool(to_address(from, text)?.spelt().as_deref() == Some(text))
        }
        ("family", [Val::Ip(address)]) => Val::Int(if address.is_ipv4() { 4 } else { 6 }),
        (_, [Val::Ip(address)]) => return Ok(classify(name, *address).map(Val::Bool)),
        ("isCIDR", [Val::String(text)]) => Val::Bool(range(text).is_some()),
        ("cidr", [from @ Val::String(text)]) => to_range(from, text)?,
        ("containsIP", [Val::Cidr(outer), Val::Ip(address)]) => Val::Bool(outer.contains(address)),
        ("containsCIDR", [Val::Cidr(outer), Val::Cidr(inner)]) => Val::Bool(outer.contains(inner)),
        ("containsIP", [outer, from @ Val::String(text)]) => {
            return call(name, &[outer.clone(), to_address(from, text)?], budget);
        }
        ("containsCIDR", [outer, from @ Val::String(text)]) => {
            return call(name, &[outer.clone(), to_range(from, text)?], budget);
        }
        ("ip", [Val::Cidr(range)]) => Val::Ip(range.addr()),
        ("masked", [Val::Cidr(range)]) => Val::Cidr(range.trunc()),
        ("prefixLength", [Val::Cidr(range)]) => Val::Int(range.prefix_len().into()),
        _ => return Ok(None),
    }))
}

fn url_part<'a>(name: &str, url: &Url, budget: &mut Budget) -> Option<Outcome<'a>> {
    Some(Ok(match name {
        "getScheme" => Val::text(url.scheme.to_ascii_lowercase()),
        "getHost" => Val::text(url.host),
        "getHostname" => Val::text(url.name_and_port().0),
        "getPort" => Val::text(url.name_and_port().1),
        "getEscapedPath" => Val::text(utf8_percent_encode(url.path, ESCAPED_IN_PATHS).to_string()),
        "getQuery" => return Some(budget.steps(url.query.split('&').count()).map(|()| query(url.query))),
        _ => return None,
    }))
}

fn query<'a>(text: &str) -> Val<'a> {
    let mut values: BTreeMap<_, Vec<Val>> = BTreeMap::new();
    for (key, value) in form_urlencoded::parse(text.as_bytes()) {
        values.entry(key).or_default().push(Val::text(value));
    }
    Val::Map(Map::Made(values.into_iter().map(|(key, values)| (Val::text(key), Val::list(values))).collect()))
}

fn classify(question: &str, address: IpAddr) -> Option<bool> {
    let (is_link_local, is_link_multicast, is_broadcast) = match address {
        IpAddr::V4(v4) => (v4.is_link_local(), v4.octets().starts_with(&[224, 0, 0]), v4.is_broadcast()),
        IpAddr::V6(v6) => (v6.is_unicast_link_local(), v6.segments()[0] & 0xff0f == 0xff02, false),
    };
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    match question {
        "isUnspecified" => Some(address.is_unspecified()),
        "isLoopback" => Some(address.is_loopback()),
        "isLinkLocalMulticast" => Some(is_link_multicast),
        "isLinkLocalUnicast" => Some(is_link_local),
        "isGlobalUnicast" => Some(!is_special && !is_link_local && !is_broadcast),
        _ => None,
    }
}
