//! The formats of names, with upstream's message for each way to miss one.

use std::fmt::Display;

use coracle_model::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

use super::{parse_cidr, parse_ip};

const LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const SUBDOMAIN: &str = r"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const SEARCH_DOMAIN: &str = r"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '_', '-' or '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is '_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\._?[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*')";
const WILDCARD: &str = r"a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which must consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric character (e.g. '*.example.com', regex used for validation is '\*\.[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const HOST_LABEL: &str = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation is '[a-z]([-a-z0-9]*[a-z0-9])?')";
const NAME_PART: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const LABEL_VALUE: &str = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";
const CONFIG_KEY: &str = "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')";
const HEADER: &str = "a valid HTTP header must consist of alphanumeric characters or '-' (e.g. 'X-Header-Name', regex used for validation is '[-A-Za-z0-9]+')";
const PERCENT: &str = "a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or '93%', regex used for validation is '[0-9]+%')";
const IDENTIFIER: &str = "a valid C identifier must start with alphabetic character or '_', followed by a string of alphanumeric characters or '_' (e.g. 'my_name',  or 'MY_NAME',  or 'MyName', regex used for validation is '[A-Za-z_][A-Za-z0-9_]*')";
const ENV_NAME: &str =
    "a valid environment variable name must consist only of printable ASCII characters other than '='";
const IP: &str = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)";
const CIDR: &str = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// RFC 1123.
    Label,
    Subdomain,
    /// RFC 1035: a label that starts with a letter.
    HostLabel,
    /// A subdomain that may hold underscores.
    SearchDomain,
    Wildcard,
    /// A label's key.
    Qualified,
    LabelValue,
    PortName,
    ConfigKey,
    EnvName,
    HeaderName,
    Identifier,
    Percent,
    /// Anything that can be one step of a URL's path.
    PathSegment,
    Ip,
    /// An IP address in its one canonical spelling.
    CanonicalIp,
    Cidr,
}

type Sink<'a> = &'a mut dyn FnMut(&dyn Display);

fn made_of(text: &str, others: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

fn is_word(text: &str, inside: &[u8]) -> bool {
    let is_end = |letter: char| letter.is_ascii_alphanumeric();
    made_of(text, inside) && text.starts_with(is_end) && text.ends_with(is_end)
}

pub(crate) fn is_lowercase_word(text: &str, inside: &[u8]) -> bool {
    is_word(text, inside) && !text.bytes().any(|byte| byte.is_ascii_uppercase())
}

fn is_dotted(text: &str) -> bool {
    text.split('.').all(|part| is_lowercase_word(part, b"-"))
}

impl Format {
    pub fn accepts(self, text: &str) -> bool {
        let mut accepted = true;
        self.faults(text, &mut |_| accepted = false);
        accepted
    }

    /// Hands `fault` the reason for each rule that `text` breaks.
    pub fn faults(self, text: &str, fault: Sink) {
        let usual = match self {
            Self::Label => is_dns_label(text),
            Self::Subdomain => is_dns_subdomain(text),
            Self::Qualified => is_qualified_name(text),
            Self::LabelValue => is_label_value(text),
            _ => false,
        };
        if !usual {
            self.explain(text, fault);
        }
    }

    pub(crate) fn longest(self) -> usize {
        match self {
            Self::PortName => 15,
            Self::Label | Self::HostLabel | Self::LabelValue => 63,
            Self::Subdomain | Self::SearchDomain | Self::Wildcard | Self::ConfigKey => 253,
            _ => usize::MAX,
        }
    }

    fn explain(self, text: &str, fault: Sink) {
        if text.len() > self.longest() {
            fault(&format_args!("must be no more than {} characters", self.longest()));
        }
        let mut need = |holds: bool, reason: &str| {
            if !holds {
                fault(&reason);
            }
        };
        match self {
            Self::Label => {
                need(is_lowercase_word(text, b"-"), if is_dotted(text) { "must not contain dots" } else { LABEL })
            }
            Self::Subdomain => need(is_dotted(text), SUBDOMAIN),
            Self::HostLabel => need(is_lowercase_word(text, b"-") && text.starts_with(char::is_alphabetic), HOST_LABEL),
            Self::SearchDomain => {
                let is_part = |part: &str| is_lowercase_word(part.strip_prefix('_').unwrap_or(part), b"-_");
                need(text.split('.').all(is_part), SEARCH_DOMAIN);
            }
            Self::Wildcard => need(text.strip_prefix("*.").is_some_and(is_dotted), WILDCARD),
            Self::Qualified => qualified_name(text, fault),
            Self::LabelValue => need(is_word(text, b"-_."), LABEL_VALUE),
            Self::PortName => {
                let plain = made_of(text, b"-") && !text.contains(char::is_uppercase);
                need(plain, "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)");
                need(text.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter (a-z)");
                need(!text.contains("--"), "must not contain consecutive hyphens");
                need(!text.starts_with('-') && !text.ends_with('-'), "must not begin or end with a hyphen");
            }
            Self::ConfigKey => {
                need(made_of(text, b"-._"), CONFIG_KEY);
                need(text != ".", "must not be '.'");
                need(
                    !text.starts_with(".."),
                    if text == ".." { "must not be '..'" } else { "must not start with '..'" },
                );
            }
            Self::EnvName => need(text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'='), ENV_NAME),
            Self::HeaderName => need(made_of(text, b"-"), HEADER),
            Self::Identifier => need(made_of(text, b"_") && !text.starts_with(char::is_numeric), IDENTIFIER),
            Self::Percent => {
                let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
                need(text.strip_suffix('%').is_some_and(is_number), PERCENT);
            }
            Self::PathSegment => {
                need(text != ".", "may not be '.'");
                need(text != "..", "may not be '..'");
                need(!text.contains('/'), "may not contain '/'");
                need(!text.contains('%'), "may not contain '%'");
            }
            Self::Ip => need(parse_ip(text).is_some(), IP),
            Self::CanonicalIp => match parse_ip(text).map(|ip| ip.to_string()) {
                Some(canonical) => need(canonical == text, &format!("must be in canonical form ({canonical:?})")),
                None => need(false, IP),
            },
            Self::Cidr => need(parse_cidr(text).is_some(), CIDR),
        }
    }
}

fn qualified_name(text: &str, fault: Sink) {
    let name = match text.split_once('/') {
        Some((_, name)) if name.contains('/') => {
            let prefix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return fault(&format_args!("a qualified name {NAME_PART} {prefix}"));
        }
        Some(("", name)) => {
            fault(&"prefix part must be non-empty");
            name
        }
        Some((prefix, name)) => {
            Format::Subdomain.faults(prefix, &mut |reason| fault(&format_args!("prefix part {reason}")));
            name
        }
        None => text,
    };
    if name.is_empty() {
        fault(&"name part must be non-empty");
    } else if name.len() > 63 {
        fault(&"name part must be no more than 63 characters");
    }
    if !is_word(name, b"-_.") {
        fault(&format_args!("name part {NAME_PART}"));
    }
}
