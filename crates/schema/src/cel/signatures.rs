//! Which functions there are, and the types that they take and give.

use std::sync::LazyLock;

use foldhash::HashMap;

/// A line is `NAMES: PARAMETERS > RESULT`. A dot before a name makes it a method, whose first parameter is its
/// receiver. `|` is a choice and `?` may be left out. The result `same` is the first parameter's type, `item` is what
/// that holds, and `maybe` is an optional one of those.
const TABLE: &str = "\
size .size: string|bytes|list|map > int
type: dyn > type
dyn: dyn > dyn
bool: bool|string > bool
bytes: bytes|string > bytes
double: int|uint|double|string > double
int: int|uint|double|string|timestamp|duration > int
uint: int|uint|double|string > uint
string: bool|int|uint|double|string|bytes|timestamp|duration|ip|cidr > string
timestamp: timestamp|string|int > timestamp
duration: duration|string > duration
.getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek: timestamp ?string > int
.getHours .getMinutes .getSeconds .getMilliseconds: timestamp|duration ?string > int
.contains .startsWith .endsWith .matches matches: string string > bool
.charAt: string int > string
.indexOf .lastIndexOf: string string ?int > int
.lowerAscii .upperAscii .trim strings.quote: string > string
.replace: string string string ?int > string
.split: string string ?int > strings
.substring: string int ?int > string
.format: string list > string
.find: string string > string
.findAll: string string ?int > strings
.join: list ?string > string
.indexOf .lastIndexOf: list dyn > int
.isSorted: list > bool
.sum .min .max: list > item
.distinct .reverse .sort: list > same
.slice: list int int > same
.flatten: list ?int > list
.first .last: list > maybe
lists.range: int > list
sets.contains sets.equivalent sets.intersects: list list > bool
optional.of optional.ofNonZeroValue: dyn > optional
optional.none: > optional
optional.unwrap .unwrapOpt: list > list
.hasValue: optional > bool
.value: optional > item
.or: optional optional > same
.orValue: optional dyn > item
isURL isQuantity isIP isCIDR ip.isCanonical: string > bool
url: string > url
.getScheme .getHost .getHostname .getPort .getEscapedPath: url > string
.getQuery: url > map
quantity: string > quantity
.sign sign .asInteger: quantity > int
.isInteger: quantity > bool
.asApproximateFloat: quantity > double
.add .sub: quantity quantity|int > quantity
.isLessThan .isGreaterThan: quantity|semver quantity|semver > bool
.compareTo: quantity|semver quantity|semver > int
ip: string > ip
.family: ip > int
.isUnspecified .isLoopback .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast: ip > bool
cidr: string > cidr
.containsIP: cidr ip|string > bool
.containsCIDR: cidr cidr|string > bool
.ip: cidr > ip
.masked: cidr > cidr
.prefixLength: cidr > int
semver: string ?bool > semver
isSemver: string ?bool > bool
.major .minor .patch: semver > int
format.named: string > optional
format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName format.labelValue: > format
format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix: > format
format.uri format.uuid format.byte format.date format.datetime: > format
.validate: format string > optional
.path .group .resource .subresource .namespace .name .fieldSelector .labelSelector: authorizer string > authorizer
.serviceAccount: authorizer string string > authorizer
.check: authorizer string > decision
.allowed .errored: decision > bool
.reason .error: decision > string";

pub(super) struct Signature {
    is_method: bool,
    parameters: Vec<&'static str>,
    pub result: &'static str,
}

static BY_NAME: LazyLock<HashMap<&str, Vec<Signature>>> = LazyLock::new(|| {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::default();
    for (names, types) in TABLE.lines().filter_map(|line| line.split_once(':')) {
        let (parameters, result) = types.split_once("> ").unwrap_or_default();
        for name in names.split(' ') {
            let parameters = parameters.split_whitespace().collect();
            let signature = Signature { is_method: name.starts_with('.'), parameters, result };
            by_name.entry(name.trim_start_matches('.')).or_default().push(signature);
        }
    }
    by_name
});

pub(super) fn of(name: &str) -> impl Iterator<Item = &'static Signature> + use<> {
    BY_NAME.get(name).into_iter().flatten()
}

impl Signature {
    pub fn takes(&self, is_method: bool, types: &[&str]) -> bool {
        let fits = |parameter: &str, given: &str| {
            given == "dyn" || parameter.trim_start_matches('?').split('|').any(|name| name == "dyn" || name == given)
        };
        self.is_method == is_method
            && self.parameters.get(types.len()..).is_some_and(|rest| rest.iter().all(|name| name.starts_with('?')))
            && self.parameters.iter().zip(types).all(|(parameter, given)| fits(parameter, given))
    }
}
