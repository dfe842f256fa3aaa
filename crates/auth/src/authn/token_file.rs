//! Fixed tokens from a CSV file: `token,user,uid,"group1,group2"`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use coracle_files::read_text;
use coracle_model::{Str, User};
use foldhash::HashMap;

use super::authenticated;
use crate::memo::Fingerprint;

#[derive(Default)]
pub(super) struct TokenFile(HashMap<Fingerprint, Arc<User>>);

impl TokenFile {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        Self::parse(&read_text(path)?).with_context(|| format!("reading {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut users = HashMap::default();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let fields = split_fields(line);
            let [token, name, uid, rest @ ..] = fields.as_slice() else {
                bail!("line {number} needs at least 3 columns: token, user name, user uid");
            };
            ensure!(!token.is_empty() && !name.is_empty(), "line {number} has an empty token or user name");
            let groups = rest.iter().take(1).flat_map(|groups| groups.split(',')).map(str::trim);
            let groups = groups.filter(|group| !group.is_empty()).map(Str::from).collect();
            let user = User { name: name.clone(), uid: uid.clone(), groups, ..User::default() };
            users.insert(Fingerprint::of(token), authenticated(user));
        }
        Ok(Self(users))
    }

    pub fn owner_of(&self, token: Fingerprint) -> Option<Arc<User>> {
        self.0.get(&token).cloned()
    }
}

fn split_fields(line: &str) -> Vec<Str> {
    let mut quoted = false;
    let fields = line.split(|character| {
        quoted ^= character == '"';
        character == ',' && !quoted
    });
    let unquote = |field: &str| field.strip_prefix('"')?.strip_suffix('"').map(|inner| inner.replace("\"\"", "\""));
    fields.map(str::trim).map(|field| unquote(field).map_or(field.into(), Str::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quoted_groups_and_names_a_bad_line_without_quoting_it() {
        let file = TokenFile::parse("t1,ana,1,\"dev,ops\"\r\n\r\nt2,bo,2\r\n").unwrap();
        assert_eq!(file.owner_of(Fingerprint::of("t1")).unwrap().groups, ["dev", "ops", User::AUTHENTICATED]);
        assert_eq!(file.owner_of(Fingerprint::of("t2")).unwrap().uid, "2");
        assert_eq!(file.owner_of(Fingerprint::of("")), None);
        let error = TokenFile::parse("a,b,c\nhunter2,x").err().unwrap().to_string();
        assert!(error.starts_with("line 2") && !error.contains("hunter2"), "{error}");
    }
}
