//! FlowSchema and PriorityLevelConfiguration.

use coracle_model::Resource;

use super::lone_wildcard;
use crate::prelude::*;

const QUEUING: &str = "spec.limited.limitResponse.queuing";
const VERBS: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

const fn row(resource: &'static Resource) -> Row {
    Row {
        habits: Habits { generation: Generation::Content, status_ignores: &["metadata", "spec"], ..Habits::USUAL },
        validate_status: |object, _| {
            let mut types = Seen::default();
            object.at("status.conditions").each(|condition| _ = condition.at("type").required().unique(&mut types));
        },
        ..Row::with_status(resource, "{}")
    }
}

pub(crate) static FLOW_SCHEMAS: Row = Row {
    defaults: |schema| {
        if schema.at("spec.matchingPrecedence").int() == 0 {
            schema.put("spec.matchingPrecedence", 1000);
        }
    },
    validate: validate_schema,
    cells: &[
        NAME,
        Cell::new("PriorityLevel", Text("spec.priorityLevelConfiguration.name")),
        Cell::new("MatchingPrecedence", Int("spec.matchingPrecedence")).typed("string"),
        Cell::new("DistinguisherMethod", TextOr("spec.distinguisherMethod.type", NONE)),
        AGE,
        Cell::new(
            "MissingPL",
            With(|schema| {
                schema.at("status.conditions").find("type", "Dangling")["status"].as_str().unwrap_or("?").into()
            }),
        ),
    ],
    ..row(resource::FLOW_SCHEMAS)
};

pub(crate) static PRIORITY_LEVELS: Row = Row {
    defaults: level_defaults,
    validate: validate_level,
    cells: &[
        NAME,
        Cell::new("Type", Text("spec.type")),
        Cell::new(
            "NominalConcurrencyShares",
            Raw(|level| number_or_none(level.at("spec.limited.nominalConcurrencyShares"))),
        ),
        Cell::new("Queues", Raw(|level| number_or_none(&level.at(QUEUING)["queues"]))),
        Cell::new("HandSize", Raw(|level| number_or_none(&level.at(QUEUING)["handSize"]))),
        Cell::new("QueueLengthLimit", Raw(|level| number_or_none(&level.at(QUEUING)["queueLengthLimit"]))),
        AGE,
    ],
    ..row(resource::PRIORITY_LEVEL_CONFIGURATIONS)
};

fn number_or_none(number: &Value) -> Value {
    if number.is_set() { number.clone() } else { NONE.into() }
}

fn validate_schema(schema: Field, _: &Write) {
    let spec = schema.at("spec");
    let precedence = spec.at("matchingPrecedence");
    precedence
        .must(precedence.int() > 0, "must be a positive value")
        .must(precedence.int() <= 10_000, "must not be greater than 10000")
        .must(
            precedence.int() != 1 || schema.at("metadata.name").text() == "exempt",
            "only the schema named 'exempt' may have matchingPrecedence 1",
        );
    spec.at("distinguisherMethod.type").one_of(&["ByNamespace", "ByUser"]);
    spec.at("priorityLevelConfiguration.name").required_with("must reference a priority level").is(Subdomain);
    spec.at("rules").each(|rule| {
        rule.at("subjects").required_with("subjects must contain at least one value").each(subject);
        if rule.count_of(&["resourceRules", "nonResourceRules"]) == 0 {
            rule.missing("at least one of resourceRules and nonResourceRules has to be non-empty");
        }
        rule.at("resourceRules").each(resource_rule);
        rule.at("nonResourceRules").each(|rule| {
            verbs(rule.at("verbs"));
            let urls = rule.at("nonResourceURLs").required_with("nonResourceURLs must contain at least one value");
            if !lone_wildcard(urls, "if '*' is present, must not specify other non-resource URLs") {
                urls.each(url);
            }
        });
    });
}

fn subject(subject: Field) {
    let kind = subject.at("kind").one_of(&["Group", "ServiceAccount", "User"]).text();
    let parts = [("ServiceAccount", "serviceAccount"), ("User", "user"), ("Group", "group")];
    for (owner, field) in parts.into_iter().filter(|_| parts.iter().any(|(owner, _)| *owner == kind)) {
        let part = subject.at(field).only_when(
            kind == owner,
            &format!("{field} is required when subject kind is '{owner}'"),
            &format!("{field} is forbidden when subject kind is not '{owner}'"),
        );
        part.then(|part| {
            let name = part.at("name").required();
            if owner == "ServiceAccount" {
                if name.text() != "*" {
                    name.is(Subdomain);
                }
                part.at("namespace").required_with("must specify namespace for service account").is(Label);
            }
        });
    }
}

fn verbs(verbs: Field) {
    let verbs = verbs.required_with("verbs must contain at least one value");
    if !lone_wildcard(verbs, "if '*' is present, must not specify other verbs")
        && !verbs.value.texts().all(|verb| VERBS.contains(&verb))
    {
        verbs.unsupported(VERBS);
    }
}

fn resource_rule(rule: Field) {
    verbs(rule.at("verbs"));
    lone_wildcard(
        rule.at("apiGroups").required_with("resource rules must supply at least one api group"),
        "if '*' is present, must not specify other api groups",
    );
    lone_wildcard(
        rule.at("resources").required_with("resource rules must supply at least one resource"),
        "if '*' is present, must not specify other resources",
    );
    let namespaces = rule.at("namespaces");
    if !rule.at("clusterScope").flag() {
        namespaces.required_with("resource rules that are not cluster scoped must supply at least one namespace");
    }
    if !lone_wildcard(namespaces, "if '*' is present, must not specify other namespaces") {
        namespaces.each_is(Label);
    }
}

fn url(url: Field) {
    let path = url.text();
    url.must(path.starts_with('/'), "must start with slash")
        .must(!path.contains(' '), "must not contain white-space")
        .must(!path.contains("//"), "must not contain double slash")
        .must(!path.strip_suffix("/*").unwrap_or(path).contains('*'), "wildcard can only do suffix matching");
}

fn level_defaults(level: &mut Value) {
    for (path, shares) in [("spec.limited", 30), ("spec.exempt", 0)] {
        if let Some(part) = level.at_mut(path) {
            part.fill("nominalConcurrencyShares", shares);
            part.fill("lendablePercent", 0);
        }
    }
    if let Some(queuing) = level.at_mut(QUEUING) {
        for (field, usual) in [("handSize", 8), ("queues", 64), ("queueLengthLimit", 50)] {
            if queuing[field].int() == 0 {
                queuing.put(field, usual);
            }
        }
    }
}

fn validate_level(level: Field, _: &Write) {
    let spec = level.at("spec");
    let kind = spec.at("type");
    kind.must(
        (kind.text() == "Exempt") == (level.at("metadata.name").text() == "exempt"),
        "must be 'Exempt' if and only if `name` is 'exempt'",
    );
    match kind.one_of(&["Exempt", "Limited"]).text() {
        "Exempt" => spec.at("limited").absent("must be nil if the type is not Limited"),
        "Limited" => {
            spec.at("exempt").absent("must be nil if the type is Limited");
            spec.at("limited").present("must not be empty when type is Limited").then(limited);
        }
        _ => {}
    }
}

fn limited(limited: Field) {
    for field in ["nominalConcurrencyShares", "borrowingLimitPercent"].map(|field| limited.at(field)) {
        field.must(field.int() >= 0, "must be a non-negative integer");
    }
    limited.at("lendablePercent").between(0, 100);
    let response = limited.at("limitResponse");
    let queuing = response.at("queuing");
    match response.at("type").one_of(&["Queue", "Reject"]).text() {
        "Reject" => queuing.absent("must be nil if limited.limitResponse.type is not Limited"),
        "Queue" => {
            queuing.present("must not be empty if limited.limitResponse.type is Limited");
            let [_, queues, hand] = ["queueLengthLimit", "queues", "handSize"]
                .map(|field| queuing.at(field).must(queuing.at(field).int() > 0, "must be positive"));
            queues.must(queues.int() <= 10_000_000, "must not be greater than 10000000");
            let bits = (queues.int() as f64).log2() * hand.int() as f64;
            hand.must(
                bits <= 60.0,
                format_args!(
                    "required entropy bits of deckSize {} and handSize {} should not be greater than 60",
                    queues.int(),
                    hand.int()
                ),
            );
            hand.must(hand.int() <= queues.int(), format_args!("should not be greater than queues ({})", queues.int()));
        }
        _ => {}
    }
}
