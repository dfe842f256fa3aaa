//! A pod's host name, `/etc/hosts` and `/etc/resolv.conf`.

use std::fmt::Write;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use coracle_network::CLUSTER_DOMAIN;

use crate::node::{Node, machine};
use crate::spec::Pod;
use crate::volume::disk;

const LONGEST_LABEL: usize = 63;
const LONGEST_KERNEL_NAME: usize = 64;
const MOST_NAMESERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;
const WELL_KNOWN_HOSTS: &str = "127.0.0.1\tlocalhost
::1\tlocalhost ip6-localhost ip6-loopback
fe00::0\tip6-localnet
fe00::0\tip6-mcastprefix
fe00::1\tip6-allnodes
fe00::2\tip6-allrouters
";

pub async fn write(node: &Node, pod: &Pod, ip: IpAddr) -> anyhow::Result<()> {
    let Some(host) = &node.host else { return Ok(()) };
    let own_hosts = if pod.spec.host_network { machine::fact("/etc/hosts") } else { String::new() };
    let cluster_dns = node.cluster.ranges.dns_service().into();
    let resolver = resolv_conf(pod, &machine::fact("/etc/resolv.conf"), cluster_dns);
    let files = [("hosts", hosts(pod, ip, &own_hosts)), ("resolv.conf", resolver)];
    let folder = host.folders(&pod.metadata.uid).disk;
    let write = move || {
        std::fs::create_dir_all(&folder).context("creating the pod's folder")?;
        for (name, text) in files {
            // The containers of an adopted pod may be reading it.
            if !std::fs::read(folder.join(name)).is_ok_and(|old| old.starts_with(text.as_bytes())) {
                disk::write_file(&folder.join(name), text.as_bytes(), 0o644)
                    .with_context(|| format!("writing /etc/{name}"))?;
            }
        }
        Ok(())
    };
    host.quick.run(write).await
}

fn hostname(pod: &Pod) -> &str {
    let name = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    name.get(..LONGEST_LABEL).map_or(name, |start| start.trim_end_matches(['-', '.']))
}

fn qualified_name(pod: &Pod) -> Option<String> {
    let (subdomain, namespace) = (&pod.spec.subdomain, &pod.metadata.namespace);
    (!subdomain.is_empty()).then(|| format!("{}.{subdomain}.{namespace}.svc.{CLUSTER_DOMAIN}", hostname(pod)))
}

pub fn kernel_hostname(pod: &Pod) -> anyhow::Result<String> {
    let name = qualified_name(pod).filter(|_| pod.spec.set_hostname_as_fqdn).unwrap_or_else(|| hostname(pod).into());
    let length = name.len();
    ensure!(
        length <= LONGEST_KERNEL_NAME,
        "FQDN {name} is too long (64 characters is the max, {length} characters requested)"
    );
    Ok(name)
}

fn hosts(pod: &Pod, ip: IpAddr, machine_hosts: &str) -> String {
    let mut text = if pod.spec.host_network {
        format!("# Kubernetes-managed hosts file (host network).\n{machine_hosts}\n")
    } else {
        let qualified = qualified_name(pod).map(|name| name + "\t").unwrap_or_default();
        format!("# Kubernetes-managed hosts file.\n{WELL_KNOWN_HOSTS}{ip}\t{qualified}{}\n", hostname(pod))
    };
    if !pod.spec.host_aliases.is_empty() {
        text.push_str("\n# Entries added by HostAliases.\n");
    }
    for alias in &pod.spec.host_aliases {
        // Writing to a String cannot fail.
        let _ = writeln!(text, "{}\t{}", alias.ip, alias.hostnames.join("\t"));
    }
    text
}

fn resolv_conf(pod: &Pod, machine_conf: &str, cluster_dns: IpAddr) -> String {
    let of_machine = |keyword: &str| -> Vec<String> {
        let lines = machine_conf.lines().map(|line| line.split_whitespace());
        let values = lines.filter_map(|mut words| (words.next() == Some(keyword)).then_some(words)).flatten();
        values.filter(|value| *value != ".").map(Into::into).collect()
    };
    let (mut servers, mut searches, mut options) = match (pod.spec.dns_policy.as_str(), pod.spec.host_network) {
        ("None", _) => Default::default(),
        ("Default", _) | ("ClusterFirst", true) => {
            // The machine's loopback is out of a pod's reach, but the cluster's DNS forwards to it.
            let has_loopback = pod.spec.host_network && !coracle_runtime::is_rootless();
            let is_in_reach =
                |server: &String| has_loopback || !server.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
            let mut servers: Vec<_> = of_machine("nameserver").into_iter().filter(is_in_reach).collect();
            servers.extend(servers.is_empty().then(|| cluster_dns.to_string()));
            (servers, of_machine("search"), of_machine("options"))
        }
        _ => {
            let own = [format!("{}.svc.", pod.metadata.namespace), "svc.".into(), String::new()];
            let searches = own.into_iter().map(|prefix| prefix + CLUSTER_DOMAIN).chain(of_machine("search"));
            (vec![cluster_dns.to_string()], searches.collect(), vec!["ndots:5".into()])
        }
    };
    let config = &pod.spec.dns_config;
    servers.extend(config.nameservers.iter().cloned());
    searches.extend(config.searches.iter().cloned());
    for option in &config.options {
        options.retain(|old| old.split(':').next() != Some(&option.name));
        let value = option.value.as_ref().map(|value| format!(":{value}")).unwrap_or_default();
        options.push(format!("{}{value}", option.name).replace(char::is_whitespace, ""));
    }
    let line = |keyword: &str, values: &[String]| match values {
        [] => String::new(),
        _ => format!("{keyword} {}\n", values.join(" ")),
    };
    let servers: String =
        distinct(servers, MOST_NAMESERVERS).chunks(1).map(|server| line("nameserver", server)).collect();
    line("search", &distinct(searches, MOST_SEARCHES)) + &servers + &line("options", &options)
}

fn distinct(values: Vec<String>, most: usize) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    values.into_iter().filter(|value| seen.insert(value.clone())).take(most).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(spec: Value) -> Pod {
        serde_json::from_value(json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": spec})).unwrap()
    }

    #[test]
    fn each_dns_policy_picks_its_servers() {
        let machine = "# note\r\nnameserver 127.0.0.53\r\nsearch lan .\r\noptions edns0";
        let conf = |spec| resolv_conf(&pod(spec), machine, [10, 96, 0, 10].into());
        let config =
            json!({"nameservers": ["10.1.1.1"], "searches": ["lan"], "options": [{"name": "ndots", "value": "2"}]});
        assert_eq!(
            conf(json!({"dnsPolicy": "ClusterFirst", "dnsConfig": config})),
            "search shop.svc.cluster.local svc.cluster.local cluster.local lan\n\
             nameserver 10.96.0.10\nnameserver 10.1.1.1\noptions ndots:2\n"
        );
        assert_eq!(conf(json!({"dnsPolicy": "Default"})), "search lan\nnameserver 10.96.0.10\noptions edns0\n");
        assert!(conf(json!({"dnsPolicy": "ClusterFirst", "hostNetwork": true})).contains("nameserver 127.0.0.53"));
        assert_eq!(
            conf(json!({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.1.1.1"]}})),
            "nameserver 10.1.1.1\n"
        );
    }

    #[test]
    fn a_qualified_name_must_fit_the_kernel() {
        let named = |hostname: &str| {
            kernel_hostname(&pod(json!({"hostname": hostname, "subdomain": "db", "setHostnameAsFQDN": true})))
        };
        assert_eq!(named("a").unwrap(), "a.db.shop.svc.cluster.local");
        assert!(named(&"a".repeat(50)).is_err());
    }
}
