//! Reads a table of roles. `cargo xtask roles` writes the one of upstream's defaults.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `role NAME [NAMESPACE]` | Starts a role, which the lines below it describe |
//! | `allow VERBS GROUPS RESOURCES [NAMES]` | A rule. Lists have commas, and `core` is the group with no name |
//! | `paths VERBS PATHS` | A rule on paths |
//! | `label KEY` | The role has the label `KEY=true` |
//! | `gather KEY` | It aggregates the roles that have that label |
//! | `bind NAME [KIND=NAME]...` | A binding. ServiceAccounts are those of `kube-system` |

use super::{Rule, Subject};

pub(crate) const DEFAULTS: &str = include_str!("defaults.txt");

#[derive(Default)]
pub(crate) struct TableRole {
    pub name: &'static str,
    pub namespace: &'static str,
    pub labels: Vec<&'static str>,
    pub gathers: Option<&'static str>,
    pub rules: Vec<Rule>,
    pub bindings: Vec<(&'static str, Vec<Subject>)>,
}

pub(crate) fn parse(table: &'static str) -> impl Iterator<Item = TableRole> {
    table.split("\nrole ").skip(1).map(|block| {
        let mut lines = block.lines().map(str::split_ascii_whitespace);
        let mut heading = lines.next().into_iter().flatten();
        let (name, namespace) = (heading.next().unwrap_or_default(), heading.next().unwrap_or_default());
        let mut role = TableRole { name, namespace, ..TableRole::default() };
        for mut words in lines {
            let mut word = || words.next().unwrap_or_default();
            match word() {
                "allow" => {
                    let mut rule = Rule::on_resources(word(), word(), word(), word());
                    rule.api_groups.iter_mut().filter(|group| **group == "core").for_each(|group| group.clear());
                    role.rules.push(rule);
                }
                "paths" => role.rules.push(Rule::on_paths(word(), word())),
                "label" => role.labels.push(word()),
                "gather" => role.gathers = Some(word()),
                "bind" => role.bindings.push((word(), words.filter_map(subject).collect())),
                _ => {}
            }
        }
        role
    })
}

fn subject(word: &str) -> Option<Subject> {
    let (kind, name) = word.split_once('=')?;
    let namespace = if kind == "ServiceAccount" { "kube-system" } else { "" };
    Some(Subject { kind: kind.into(), name: name.into(), namespace: namespace.into() })
}
