//! EndpointSlice, and its forerunner Endpoints.

use crate::column::{and_more, first_few};
use crate::prelude::*;

pub(crate) static ENDPOINT_SLICES: Row = Row {
    habits: Habits { generation: Generation::ContentAnd("labels"), ..Habits::USUAL },
    defaults: |slice| {
        for port in slice.items_mut("ports") {
            port.fill("name", "");
            port.fill("protocol", "TCP");
        }
    },
    prepare: |slice, _| {
        slice.items_mut("endpoints").iter_mut().for_each(|endpoint| _ = endpoint.remove("deprecatedTopology"))
    },
    validate: validate_slice,
    validate_change: |slice, old| slice.immutable(old, &["addressType"]),
    cells: &[
        NAME,
        Cell::new("AddressType", Text("addressType")),
        Cell::new("Ports", With(slice_ports)),
        Cell::new("Endpoints", With(slice_addresses)),
        AGE,
    ],
    ..Row::of(resource::ENDPOINT_SLICES)
};

pub(crate) static ENDPOINTS: Row = Row {
    short_names: &["ep"],
    habits: Habits { creates_on_update: true, ..Habits::USUAL },
    deprecation: Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"),
    defaults: |endpoints| {
        let ports = endpoints.items_mut("subsets").iter_mut().flat_map(|subset| subset.items_mut("ports"));
        ports.for_each(|port| port.fill("protocol", "TCP"));
    },
    validate: |endpoints, _| _ = endpoints.at("subsets").each(validate_subset),
    cells: &[NAME, Cell::new("Endpoints", With(host_ports)), AGE],
    ..Row::of(resource::ENDPOINTS)
};

fn validate_slice(slice: Field, _: &Write) {
    let family = slice.at("addressType").required().one_of(&["FQDN", "IPv4", "IPv6"]);
    if family.text() == "FQDN" {
        family.rooted("spec.addressType").warn("FQDN endpoints are deprecated");
    }
    slice.at("endpoints").max_items(1000).each(|endpoint| {
        endpoint.at("addresses").required_with("must contain at least 1 address").max_items(100).each(|address| {
            match family.text() {
                "FQDN" => address.holding(&address.text().trim_end_matches('.').into()).required().domain(2),
                family @ ("IPv4" | "IPv6") => {
                    let other_family = Ip.accepts(address.text()) && address.text().contains(':') != (family == "IPv6");
                    address.must(!other_family, format_args!("must be an {family} address")).routable_ip();
                    if family == "IPv6" && Ip.accepts(address.text()) {
                        address.is(CanonicalIp);
                    }
                }
                _ => {}
            }
        });
        endpoint.at("nodeName").is(Subdomain);
        endpoint.at("hostname").is(Label);
        for (hints, format) in [("hints.forZones", LabelValue), ("hints.forNodes", Subdomain)] {
            let mut names = Seen::default();
            endpoint.at(hints).max_items(8).each(|hint| _ = hint.at("name").unique(&mut names).is(format));
        }
    });
    let mut names = Seen::default();
    slice.at("ports").max_items(20_000).each(|port| {
        port.at("name").unique(&mut names).optional().is(Label);
        port.at("protocol").one_of(PROTOCOLS);
        port.at("appProtocol").is(Qualified);
    });
}

fn validate_subset(subset: Field) {
    if subset.count_of(&["addresses", "notReadyAddresses"]) == 0 {
        subset.missing("must specify `addresses` or `notReadyAddresses`");
    }
    for list in ["addresses", "notReadyAddresses"] {
        subset.at(list).each(|address| {
            address.at("ip").routable_ip();
            address.at("hostname").is(Label);
            address.at("nodeName").is(Subdomain);
        });
    }
    let ports = subset.at("ports");
    ports.each(|port| {
        super::port_name(port.at("name"), ports.count());
        port.at("port").port();
        port.at("protocol").one_of(PROTOCOLS);
        port.at("appProtocol").is(Qualified);
    });
}

fn or_unset(texts: Vec<String>) -> String {
    if texts.is_empty() { UNSET.into() } else { first_few(&texts) }
}

fn slice_ports(slice: &Value) -> String {
    or_unset(
        slice["ports"]
            .items()
            .iter()
            .map(|port| port.get("port").unwrap_or(&port["name"]).plain_text().into())
            .collect(),
    )
}

fn slice_addresses(slice: &Value) -> String {
    or_unset(
        slice["endpoints"]
            .items()
            .iter()
            .flat_map(|endpoint| endpoint["addresses"].texts())
            .map(String::from)
            .collect(),
    )
}

fn host_ports(endpoints: &Value) -> String {
    let (mut shown, mut total) = (Vec::new(), 0);
    for subset in endpoints["subsets"].items() {
        let addresses = subset["addresses"].items();
        let ports = if subset["ports"].is_set() { subset["ports"].items() } else { &[Value::Null] };
        total += addresses.len() * ports.len();
        let pairs = ports
            .iter()
            .flat_map(|port| addresses.iter().map(move |address| (address["ip"].text(), port["port"].as_i64())));
        shown.extend(pairs.take(3 - shown.len()).map(|pair| match pair {
            (ip, None) => ip.to_owned(),
            (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{port}"),
            (ip, Some(port)) => format!("{ip}:{port}"),
        }));
    }
    if endpoints["subsets"].is_blank() { NONE.into() } else { and_more(shown.join(","), 3, total) }
}
