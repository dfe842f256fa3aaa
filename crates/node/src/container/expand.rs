//! Expands `$(VAR)` in commands, arguments and variables.

use std::collections::BTreeMap;

use anyhow::ensure;

use crate::spec::Container;

/// More than the kernel lets a program be given. Variables that double each other would otherwise fill memory.
pub const LONGEST_EXPANSION: usize = 2 << 20;

pub type Variables = BTreeMap<String, String>;

/// `$$` is a plain `$`, and a reference to an unknown variable stays as it is.
pub fn expand(text: &str, variables: &Variables) -> anyhow::Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    let mut has_closers = true;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let opened = after.strip_prefix('(').filter(|_| has_closers);
        rest = match opened.map(|opened| opened.split_once(')')) {
            Some(Some((name, after))) => {
                match variables.get(name) {
                    Some(value) => expanded.push_str(value),
                    None => expanded.extend(["$(", name, ")"]),
                }
                after
            }
            unclosed => {
                has_closers &= unclosed.is_none();
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
        ensure!(expanded.len() <= LONGEST_EXPANSION, "expanding $(...) gives more than 2 MiB");
    }
    Ok(expanded + rest)
}

pub fn expand_all(words: &[String], variables: &Variables) -> anyhow::Result<Vec<String>> {
    let mut total = 0;
    let bounded = |word: &String| {
        let word = expand(word, variables)?;
        total += word.len();
        ensure!(total <= LONGEST_EXPANSION, "the command is longer than 2 MiB");
        Ok(word)
    };
    words.iter().map(bounded).collect()
}

/// A probe's command sees only the variables whose values are written in the spec.
pub fn expand_with_plain_values(words: &[String], container: &Container) -> anyhow::Result<Vec<String>> {
    expand_all(words, &container.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_references_to_known_variables_change() {
        let variables = Variables::from([("A".into(), "$(B)".into()), ("B".into(), "é".into())]);
        for (text, expanded) in [
            ("$(A)-$(B)", "$(B)-é"),
            ("$$(A) $$$(B)", "$(A) $é"),
            ("$(C) $(date +%s) $A $", "$(C) $(date +%s) $A $"),
            ("$(A $$", "$(A $"),
            ("$()", "$()"),
        ] {
            assert_eq!(expand(text, &variables).unwrap(), expanded);
        }
    }

    #[test]
    fn an_expansion_is_bounded() {
        let variables = Variables::from([("A".into(), "a".repeat(1 << 20))]);
        assert!(expand(&"$(A)".repeat(1000), &variables).is_err());
        assert!(expand_all(&vec!["$(A)".into(); 1000], &variables).is_err());
    }
}
