//! The shapes of names, making new ones, and finding the one that was meant.

/// No vowels, so that a generated name spells no word.
pub const SAFE_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The five characters that follow a `generateName`.
pub fn random_suffix() -> String {
    (0..5).map(|_| char::from(SAFE_ALPHABET[fastrand::usize(..SAFE_ALPHABET.len())])).collect()
}

/// The candidate that `wanted` is most likely a misspelling of.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME: usize = 320;
    if wanted.len() > LONGEST_NAME {
        return None;
    }
    let lowercase = wanted.to_lowercase();
    let allowed = (wanted.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != wanted && candidate.len().abs_diff(wanted.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

fn is_word(text: &str, at_ends: fn(&u8) -> bool, also_inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|byte| at_ends(byte) || also_inside.contains(byte))
}

fn is_lowercase_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// An RFC 1123 label.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_lowercase_word(text)
}

/// An RFC 1123 subdomain.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_lowercase_word)
}

/// The key of a label: a name, after an optional subdomain and slash.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_offered() {
        let fields = ["replicas", "selector", "containerPort"];
        assert_eq!(nearest("replcias", fields), Some("replicas"));
        assert_eq!(nearest("containerport", fields), Some("containerPort"));
        assert_eq!(nearest("image", fields), None);
    }

    #[test]
    fn label_keys_may_have_one_prefix() {
        assert!(is_qualified_name("app.kubernetes.io/Name_1"));
        assert!(!["", "a/", "/a", "a/b/c", "-a", "A/b"].into_iter().any(is_qualified_name));
    }
}
