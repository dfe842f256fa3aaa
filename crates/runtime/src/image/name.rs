//! Image names: `nginx` means `docker.io/library/nginx:latest`.

use std::fmt;
use std::str::FromStr;

pub(crate) const DOCKER_HUB: &str = "docker.io";
const LONGEST_NAME: usize = 255;
const LONGEST_TAG: usize = 128;

/// A checked image name with its defaults filled in. It prints in full.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageName {
    registry: String,
    repository: String,
    version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Version {
    Tag(String),
    Digest(String),
}

/// Why a text is no image name.
#[derive(Clone, Debug, thiserror::Error)]
#[error("couldn't parse image name {name:?}: invalid reference format{detail}")]
pub struct InvalidImageName {
    name: String,
    detail: &'static str,
}

impl ImageName {
    /// The host and port, such as `docker.io` or `localhost:5000`.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The path within the registry, such as `library/nginx`.
    pub fn repository(&self) -> &str {
        &self.repository
    }

    /// The digest if the name has one, or else the tag.
    pub fn version(&self) -> &str {
        let (Version::Tag(text) | Version::Digest(text)) = &self.version;
        text
    }

    /// The digest that the name asks for.
    pub fn digest(&self) -> Option<&str> {
        matches!(self.version, Version::Digest(_)).then(|| self.version())
    }

    /// The same repository, at a digest.
    pub fn at_digest(&self, digest: &str) -> Self {
        Self { version: Version::Digest(digest.to_owned()), ..self.clone() }
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = if self.digest().is_some() { '@' } else { ':' };
        write!(f, "{}/{}{mark}{}", self.registry, self.repository, self.version())
    }
}

impl FromStr for ImageName {
    type Err = InvalidImageName;

    fn from_str(text: &str) -> Result<Self, InvalidImageName> {
        let invalid = |detail| InvalidImageName { name: text.to_owned(), detail };
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (path, tag) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, "latest"));
        let (registry, repository) = match path.split_once('/') {
            Some(("index.docker.io", repository)) => (DOCKER_HUB, repository),
            Some((host, repository)) if host == "localhost" || host.contains(['.', ':']) => (host, repository),
            _ => (DOCKER_HUB, path),
        };
        if repository.contains(|c: char| c.is_ascii_uppercase()) {
            return Err(invalid(": repository name must be lowercase"));
        }
        if path.len() > LONGEST_NAME {
            return Err(invalid(": repository name must not be more than 255 characters"));
        }
        if !is_registry(registry) || !repository.split('/').all(is_path_part) || !is_tag(tag) {
            return Err(invalid(""));
        }
        let version = match digest {
            Some(digest) if sha256_hex(digest).is_some() => Version::Digest(digest.to_owned()),
            Some(_) => return Err(invalid(": a digest is sha256: and 64 hexadecimal digits")),
            None => Version::Tag(tag.to_owned()),
        };
        let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { registry: registry.to_owned(), repository: format!("{library}{repository}"), version })
    }
}

/// The digits of a well-formed digest, which are safe as a file name.
pub(crate) fn sha256_hex(digest: &str) -> Option<&str> {
    let digits = digest.strip_prefix("sha256:")?;
    (digits.len() == 64 && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))).then_some(digits)
}

fn is_registry(registry: &str) -> bool {
    let host = match registry.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => registry,
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    }
}

fn is_path_part(part: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    part.starts_with(plain) && part.ends_with(plain) && part.split(plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= LONGEST_TAG && tag.starts_with(word) && tag.chars().all(|c| word(c) || matches!(c, '.' | '-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_get_their_defaults() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (short, whole) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("nginx:1.27", "docker.io/library/nginx:1.27"),
            ("index.docker.io/nginx", "docker.io/library/nginx:latest"),
            ("bitnami/redis__x--y", "docker.io/bitnami/redis__x--y:latest"),
            ("localhost:5000/a/b", "localhost:5000/a/b:latest"),
            ("[::1]:5000/a:V1", "[::1]:5000/a:V1"),
            (&format!("ghcr.io/a/b:1@{digest}"), &format!("ghcr.io/a/b@{digest}")),
        ] {
            assert_eq!(short.parse::<ImageName>().unwrap().to_string(), whole);
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in
            ["", "Nginx", "nginx:", "nginx::1", "a/../b", "a b", "a@sha256:12", "http://a.io/b", "a.io/", "a:-1"]
        {
            assert!(name.parse::<ImageName>().is_err(), "{name}");
        }
    }
}
