//! Works out a container's capabilities.

use rustix::thread::CapabilitySet as Set;

use crate::{Capabilities, Error, Result, Security};

const DEFAULT: [Set; 14] = [
    Set::AUDIT_WRITE,
    Set::CHOWN,
    Set::DAC_OVERRIDE,
    Set::FOWNER,
    Set::FSETID,
    Set::KILL,
    Set::MKNOD,
    Set::NET_BIND_SERVICE,
    Set::NET_RAW,
    Set::SETFCAP,
    Set::SETGID,
    Set::SETPCAP,
    Set::SETUID,
    Set::SYS_CHROOT,
];

pub(crate) fn named(name: &str) -> Option<Set> {
    let name = name.to_ascii_uppercase();
    Set::from_name(name.strip_prefix("CAP_").unwrap_or(&name))
}

/// What a container gets, out of what we hold ourselves. Single names win over `ALL`, and dropping over adding.
pub(crate) fn granted(security: &Security, available: Set) -> Result<Set> {
    if security.privileged {
        return Ok(available);
    }
    let Capabilities { add, drop } = &security.capabilities;
    let is_all = |name: &&String| name.eq_ignore_ascii_case("ALL");
    let singles = |names: &[String]| -> Result<Set> {
        let known = |name: &String| named(name).ok_or_else(|| Error::Refused(format!("unknown capability {name:?}")));
        names.iter().filter(|name| !is_all(name)).map(known).collect()
    };
    let base = match (add.iter().find(is_all), drop.iter().find(is_all)) {
        (_, Some(_)) => Set::empty(),
        (Some(_), None) => available,
        (None, None) => Set::from_iter(DEFAULT) & available,
    };
    let granted = (base | singles(add)?) - singles(drop)?;
    match (granted - available).iter_names().next() {
        Some((name, _)) => Err(Error::Refused(format!("cannot add the capability {name}: Coracle itself lacks it"))),
        None => Ok(granted),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(add: &[&str], drop: &[&str]) -> Result<Set> {
        let names = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let capabilities = Capabilities { add: names(add), drop: names(drop) };
        granted(&Security { capabilities, ..Security::default() }, Set::all() - Set::SYS_RESOURCE)
    }

    #[test]
    fn names_change_the_default_set() {
        assert_eq!(with(&[], &[]).unwrap().bits(), 0xa804_25fb);
        assert_eq!(with(&["cap_net_admin"], &["all"]).unwrap(), Set::NET_ADMIN);
        assert_eq!(with(&["ALL"], &["KILL"]).unwrap(), Set::all() - Set::SYS_RESOURCE - Set::KILL);
        assert!(with(&[], &["NET_RAWW"]).unwrap_err().to_string().contains("unknown"));
        assert!(with(&["SYS_RESOURCE"], &[]).unwrap_err().to_string().contains("lacks"));
    }
}
