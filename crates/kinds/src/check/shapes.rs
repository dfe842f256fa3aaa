//! Checks of the small structures that many kinds share.

use crate::prelude::*;

const MOST_ANNOTATION_BYTES: usize = 256 << 10;

/// Node labels that are no longer set, and the advice for each.
const OLD_NODE_LABELS: &[(&str, &str)] = &[
    ("beta.kubernetes.io/arch", r#"deprecated since v1.14; use "kubernetes.io/arch" instead"#),
    ("beta.kubernetes.io/os", r#"deprecated since v1.14; use "kubernetes.io/os" instead"#),
    (
        "failure-domain.beta.kubernetes.io/region",
        r#"deprecated since v1.17; use "topology.kubernetes.io/region" instead"#,
    ),
    ("failure-domain.beta.kubernetes.io/zone", r#"deprecated since v1.17; use "topology.kubernetes.io/zone" instead"#),
    ("beta.kubernetes.io/instance-type", r#"deprecated since v1.17; use "node.kubernetes.io/instance-type" instead"#),
    ("node-role.kubernetes.io/master", r#"use "node-role.kubernetes.io/control-plane" instead"#),
];

fn advice_on(node_label: &str) -> Option<&'static str> {
    OLD_NODE_LABELS.iter().find(|(old, _)| *old == node_label).map(|(_, advice)| *advice)
}

impl Field<'_, '_> {
    pub(crate) fn labels(self) -> Self {
        for (key, value) in self.value.entries() {
            self.text_is(key, Qualified);
            self.text_is(value.text(), LabelValue);
        }
        self
    }

    pub(crate) fn annotations(self) {
        let mut bytes = 0;
        for (key, value) in self.value.entries() {
            if !Qualified.accepts(key) {
                Qualified.faults(&key.to_lowercase(), &mut |fault| self.invalid_as(key, fault));
            }
            bytes += key.len() + value.text().len();
        }
        if bytes > MOST_ANNOTATION_BYTES {
            self.too_long(MOST_ANNOTATION_BYTES);
        }
    }

    /// The `metadata` of a template.
    pub(crate) fn labels_and_annotations(self) {
        self.at("labels").labels();
        self.at("annotations").annotations();
    }

    /// The `metadata` of a template that may hold nothing else.
    pub(crate) fn template_metadata(self) {
        self.labels_and_annotations();
        for (name, _) in self.value.entries().filter(|(name, _)| !matches!(*name, "labels" | "annotations")) {
            self.at(name).forbidden("cannot be set");
        }
    }

    pub(crate) fn label_selector(self) -> Self {
        self.at("matchLabels").labels();
        self.at("matchExpressions").each(|term| term.requirement(false, true));
        self
    }

    fn requirement(self, of_node: bool, judge_values: bool) {
        let (operator, values) = (self.at("operator"), self.at("values"));
        match operator.text() {
            "In" | "NotIn" => _ = values.required_with("must be specified when `operator` is 'In' or 'NotIn'"),
            "Exists" | "DoesNotExist" => {
                values.absent("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
            }
            "Gt" | "Lt" if of_node && values.count() == 1 => {}
            "Gt" | "Lt" if of_node => values.missing("must be specified single value when `operator` is 'Lt' or 'Gt'"),
            _ => operator.invalid("not a valid selector operator"),
        }
        self.at("key").is(Qualified);
        if judge_values {
            values.each_is(LabelValue);
        }
    }

    pub(crate) fn node_selector(self) {
        self.at("nodeSelectorTerms")
            .required_with("must have at least one node selector term")
            .each(|term| term.node_selector_term(true));
    }

    /// A term that is only preferred may name values that no label can have.
    pub(crate) fn node_selector_term(self, is_required: bool) {
        self.at("matchExpressions").each(|term| {
            term.requirement(true, is_required);
            term.at("key").warn_of_old_node_label();
        });
        self.at("matchFields").each(|term| {
            let (key, operator, values) = (term.at("key"), term.at("operator"), term.at("values"));
            if !matches!(operator.text(), "In" | "NotIn") {
                operator.invalid("not a valid selector operator");
            } else if values.count() != 1 {
                values.missing("must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
            }
            if key.text() == "metadata.name" {
                values.each_is(Subdomain);
            } else {
                key.invalid("not a valid field selector key");
            }
        });
    }

    pub(crate) fn warn_of_old_node_label(self) {
        if let Some(advice) = advice_on(self.text()) {
            self.warn(format_args!("{} is {advice}", self.text()));
        }
    }

    /// A map of labels that a node must have.
    pub(crate) fn node_labels(self) {
        for (key, entry) in self.labels().entries() {
            advice_on(key).into_iter().for_each(|advice| entry.warn(advice));
        }
    }

    /// A list of texts in one format.
    pub(crate) fn each_is(self, format: Format) -> Self {
        self.each(|item| _ = item.is(format))
    }

    /// Requires each of these fields.
    pub(crate) fn needs(self, paths: &[&str]) {
        paths.iter().for_each(|path| _ = self.at(path).required());
    }

    /// Refuses a negative number in each of these fields.
    pub(crate) fn counts(self, paths: &[&str]) {
        paths.iter().for_each(|path| _ = self.at(path).non_negative());
    }

    /// A port's number or name.
    pub(crate) fn port_or_name(self) {
        if self.value.is_string() {
            self.is(PortName)
        } else {
            self.port()
        };
    }

    /// A count or a percentage. Gives the number either way.
    pub(crate) fn count_or_percent(self) -> i64 {
        if !self.value.is_string() {
            return self.non_negative().int();
        }
        self.is(Percent).text().trim_end_matches('%').parse().unwrap_or_default()
    }

    /// A count, or a percentage up to 100.
    pub(crate) fn share(self) -> i64 {
        let number = self.count_or_percent();
        self.must(number <= 100 || !self.text().ends_with('%'), "must not be greater than 100%");
        number
    }

    /// An expression that reads `variables` and, if that matters, gives a `bool` or a `string`.
    pub(crate) fn cel(self, variables: &[&str], gives: Option<&str>) {
        match (coracle_schema::cel::Program::compile(self.text(), variables), gives) {
            (Err(fault), _) => self.invalid(fault),
            (Ok(program), Some(wanted)) => {
                self.must(
                    if wanted == "bool" { program.gives_bool() } else { program.gives_string() },
                    format_args!("must evaluate to {wanted}"),
                );
            }
            _ => {}
        }
    }

    pub(crate) fn token_lifetime(self) {
        self.must(self.int() >= 600, "may not specify a duration less than 10 minutes")
            .must(self.int() <= 1 << 32, "may not specify a duration larger than 2^32 seconds");
    }

    pub(crate) fn no_backsteps(self) -> Self {
        self.must(self.text().split('/').all(|step| step != ".."), "must not contain '..'")
    }

    pub(crate) fn descending_path(self) -> Self {
        self.must(!self.text().starts_with('/'), "must be a relative path").no_backsteps()
    }

    /// A subdomain with at least `segments` labels.
    pub(crate) fn domain(self, segments: usize) {
        let words = if segments == 2 { "two" } else { "three" };
        if Subdomain.accepts(self.is(Subdomain).text()) {
            let enough = self.text().split('.').count() >= segments;
            self.must(enough, format_args!("should be a domain with at least {words} segments separated by dots"));
        }
    }

    /// A name such as `acme.io/foo`.
    pub(crate) fn domain_prefixed_path(self) {
        let Some((host, path)) =
            self.text().split_once('/').filter(|(host, path)| !host.is_empty() && !path.is_empty())
        else {
            self.must(false, r#"must be a domain-prefixed path (such as "acme.io/foo")"#);
            return;
        };
        self.text_is(host, Subdomain);
        if !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte)) {
            self.invalid_as(path, r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')");
        }
    }

    /// The name of a CSI or device driver, in which case does not matter.
    pub(crate) fn driver_name(self) {
        let name = self.required().max_bytes(63);
        Subdomain.faults(&self.text().to_lowercase(), &mut |fault| name.invalid_as(self.text(), fault));
    }

    /// A list of `meta.k8s.io` conditions.
    pub(crate) fn conditions(self) {
        let mut types = Seen::default();
        self.each(|condition| {
            condition.at("type").unique(&mut types).is(Qualified);
            condition.at("status").one_of(&["False", "True", "Unknown"]);
            let generation = condition.at("observedGeneration");
            generation.must(generation.int() >= 0, "must be greater than or equal to zero");
            condition.at("lastTransitionTime").required();
            let reason = condition.at("reason").required().max_bytes(1024);
            let text = reason.text();
            let is_word = text.starts_with(char::is_alphabetic)
                && !text.ends_with([',', ':'])
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_,:".contains(&byte));
            reason.must(is_word, "a condition reason must start with alphabetic character, optionally followed by a string of alphanumeric characters or '_,:', and must end with an alphanumeric character or '_'");
            condition.at("message").max_bytes(32 << 10);
        });
    }
}
