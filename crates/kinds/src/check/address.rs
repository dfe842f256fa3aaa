//! IP addresses, read as leniently as upstream's older fields are.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Field, Format};

/// Takes leading zeros as decimal, and an IPv4-mapped address as IPv4.
pub(crate) fn parse_ip(text: &str) -> Option<IpAddr> {
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Some(ip.to_canonical());
    }
    let octets: Option<Vec<u8>> = text.splitn(5, '.').map(|part| part.parse().ok()).collect();
    <[u8; 4]>::try_from(octets?).ok().filter(|_| !text.contains('+')).map(|octets| Ipv4Addr::from(octets).into())
}

pub(crate) fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|_| !text.contains('+'))?;
    IpNet::new(parse_ip(address)?, length.parse().ok()?).ok()
}

impl Field<'_, '_> {
    /// An IP address, with a warning for an unusual spelling.
    pub(crate) fn ip(self) -> Option<IpAddr> {
        let ip = parse_ip(self.is(Format::Ip).text())?;
        let text = self.text();
        if ip.is_ipv4() && text.parse::<Ipv4Addr>().is_err() {
            self.warn(format_args!("non-standard IP address {text:?} will be considered invalid in a future Kubernetes release: use \"{ip}\""));
        } else if ip.is_ipv6() && ip.to_string() != text {
            self.warn(format_args!("IPv6 address {text:?} should be in RFC 5952 canonical format (\"{ip}\")"));
        }
        Some(ip)
    }

    /// A range of addresses, with a warning if it has host bits.
    pub(crate) fn cidr(self) -> Option<IpNet> {
        let range = parse_cidr(self.is(Format::Cidr).text())?;
        if range.trunc() != range {
            let (network, host) = (range.trunc(), IpNet::from(range.addr()));
            self.warn(format_args!(
                "CIDR value {:?} is ambiguous in this context (should be \"{network}\" or \"{host}\"?)",
                self.text()
            ));
        }
        Some(range.trunc())
    }

    /// An address that traffic from another machine can be sent to.
    pub(crate) fn routable_ip(self) {
        let Some(ip) = self.ip() else { return };
        let (link_local, local_multicast) = match ip {
            IpAddr::V4(ip) => (ip.is_link_local(), matches!(ip.octets(), [224, 0, 0, _])),
            IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.segments()[0] & 0xff0f == 0xff02),
        };
        self.must(!ip.is_unspecified(), format_args!("may not be unspecified ({})", self.text()))
            .must(!ip.is_loopback(), "may not be in the loopback range (127.0.0.0/8, ::1/128)")
            .must(!link_local, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
            .must(!local_multicast, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)");
    }

    /// Refuses a list of more than one address or range unless it has exactly one of each family.
    pub(crate) fn one_per_family<'t>(self, texts: impl Iterator<Item = &'t str>, detail: &str) {
        let families: Vec<_> = texts.map(|text| text.contains(':')).collect();
        self.must(matches!(families[..], [] | [_] | [true, false] | [false, true]), detail);
    }
}
