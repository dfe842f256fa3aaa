//! Seccomp profiles in the OCI format, with Docker's conditions on capabilities and architectures.

mod filter;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use coracle_model::node::ARCHITECTURE;
use rustix::thread::CapabilitySet;
use serde::Deserialize;

use crate::error::Context;
use crate::{Error, Result, Seccomp, capabilities};
pub(crate) use filter::Filter;

const PROFILE_LIMIT: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    default_action: String,
    default_errno_ret: Option<u16>,
    syscalls: Option<Vec<Rule>>,
}

/// The first rule that matches a call decides it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    #[serde(default)]
    names: Vec<String>,
    name: Option<String>,
    action: String,
    errno_ret: Option<u16>,
    args: Option<Vec<Comparison>>,
    includes: Option<Condition>,
    excludes: Option<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comparison {
    index: u8,
    op: String,
    #[serde(default)]
    value: u64,
    #[serde(default)]
    value_two: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    caps: Vec<String>,
    arches: Vec<String>,
}

impl Rule {
    fn applies(&self, held: CapabilitySet) -> bool {
        let holds = |name: &String| capabilities::named(name).is_some_and(|capability| held.contains(capability));
        let here = |condition: &Condition| condition.arches.iter().any(|arch| arch == ARCHITECTURE);
        self.includes.iter().all(|when| when.caps.iter().all(holds) && (when.arches.is_empty() || here(when)))
            && !self.excludes.iter().any(|when| when.caps.iter().any(holds) || here(when))
    }
}

/// The filter for a container with the given capabilities.
pub(crate) fn compile(seccomp: &Seccomp, held: CapabilitySet) -> Result<Option<Filter>> {
    let (json, name) = match seccomp {
        Seccomp::Unconfined => return Ok(None),
        Seccomp::RuntimeDefault => (include_bytes!("default.json").to_vec(), Path::new("RuntimeDefault")),
        Seccomp::Localhost(path) => {
            let mut json = Vec::new();
            let read = File::open(path).and_then(|file| file.take(PROFILE_LIMIT).read_to_end(&mut json));
            read.context(format_args!("cannot load seccomp profile {path:?}"))?;
            (json, path.as_path())
        }
    };
    let profile = serde_json::from_slice::<Profile>(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json));
    let filter = profile.map_err(|error| error.to_string()).and_then(|mut profile| {
        profile.syscalls.iter_mut().for_each(|rules| rules.retain(|rule| rule.applies(held)));
        Filter::of(&profile)
    });
    filter.map(Some).map_err(|why| Error::Refused(format!("cannot load seccomp profile {name:?}: {why}")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kernel::{check, on_own_thread};

    fn localhost(profile: Value) -> Result<Option<Filter>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{profile:#}").replace('\n', "\r\n")).unwrap();
        compile(&Seccomp::Localhost(file.path().into()), CapabilitySet::empty())
    }

    /// The errno of a call that takes only numbers, under a filter.
    fn errno(filter: &Filter, call: libc::c_long, first: u64) -> Option<i32> {
        let call = || {
            rustix::thread::set_no_new_privs(true).unwrap();
            filter.load().unwrap();
            // SAFETY: the tests name only calls that take no pointer.
            Ok(check(unsafe { libc::syscall(call, first, 0, 0) }).err().and_then(|error| error.raw_os_error()))
        };
        on_own_thread(call).unwrap()
    }

    #[test]
    fn every_comparison_reads_both_halves_of_an_argument() {
        let value = 5 << 32 | 5;
        type Holds = fn(&u64, &u64) -> bool;
        let comparisons: [(&str, Holds); 6] =
            [("EQ", u64::eq), ("NE", u64::ne), ("LT", u64::lt), ("LE", u64::le), ("GT", u64::gt), ("GE", u64::ge)];
        for (op, holds) in comparisons {
            let args = json!([{"index": 0, "op": format!("SCMP_CMP_{op}"), "value": value}]);
            let rule = json!({"names": ["getppid"], "action": "SCMP_ACT_ERRNO", "errnoRet": 77, "args": args});
            let filter = localhost(json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})).unwrap().unwrap();
            for argument in [5, 4 << 32 | 6, value - 1, value, value + 1, 6 << 32 | 4] {
                let expected = holds(&argument, &value).then_some(77);
                assert_eq!(errno(&filter, libc::SYS_getppid, argument), expected, "{argument:x} {op}");
            }
        }
    }

    #[test]
    fn the_default_follows_the_capabilities() {
        let filter = |held| compile(&Seccomp::RuntimeDefault, held).unwrap().unwrap();
        let (plain, admin) = (filter(CapabilitySet::empty()), filter(CapabilitySet::SYS_ADMIN));
        assert_eq!(errno(&plain, libc::SYS_getppid, 0), None);
        assert_eq!(errno(&plain, libc::SYS_unshare, 0), Some(libc::EPERM));
        assert_eq!(errno(&admin, libc::SYS_unshare, 0), None);
        assert_eq!(errno(&plain, libc::SYS_socket, 1 << 32 | libc::AF_ALG as u64), Some(libc::EPERM));
        assert_eq!(errno(&plain, libc::SYS_personality, 0xffff_ffff), None);
        assert_eq!(errno(&plain, libc::SYS_personality, libc::ADDR_NO_RANDOMIZE as u64), Some(libc::EPERM));
    }

    #[test]
    fn a_profile_that_cannot_be_enforced_is_refused() {
        let error = localhost(json!({"defaultAction": "SCMP_ACT_NOTIFY"})).unwrap_err();
        assert!(error.to_string().contains("SCMP_ACT_NOTIFY"), "{error}");
        assert!(localhost(json!({})).is_err());
    }
}
