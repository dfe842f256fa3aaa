//! Which view a page shows. It is all in the query string, so links, reloads and the Back button work.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// Of the one object shown. With no name, `node` is the list of nodes and anything else that of workloads.
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) search: String,
    /// The only verdict to list.
    pub(crate) verdict: String,
    /// `NAMESPACE/NAME` of the Pending pod to draw beside the nodes.
    pub(crate) pod: String,
    /// From zero.
    pub(crate) page: usize,
    /// Whether a lab's diagnosis has been asked for.
    pub(crate) reveals: bool,
}

impl Place {
    pub fn object(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_lowercase(), namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    pub(crate) fn nodes() -> Self {
        Self::object("Node", "", "")
    }

    pub(crate) fn is_about_nodes(&self) -> bool {
        self.kind == "node"
    }

    pub(crate) fn parse(query: &str) -> Self {
        let mut place = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "kind" => place.kind = value.into(),
                "namespace" => place.namespace = value.into(),
                "name" => place.name = value.into(),
                "q" => place.search = value.into(),
                "verdict" => place.verdict = value.into(),
                "pod" => place.pod = value.into(),
                "page" => place.page = value.parse::<u16>().unwrap_or_default().into(),
                "reveal" => place.reveals = true,
                _ => {}
            }
        }
        place
    }

    /// With its `?`.
    pub(crate) fn query(&self) -> String {
        let page = if self.page > 0 { self.page.to_string() } else { String::new() };
        let pairs = [
            ("kind", self.kind.as_str()),
            ("namespace", &self.namespace),
            ("name", &self.name),
            ("q", &self.search),
            ("verdict", &self.verdict),
            ("pod", &self.pod),
            ("page", &page),
            ("reveal", if self.reveals { "1" } else { "" }),
        ];
        let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_a_link() {
        let place = Place { page: 3, reveals: true, ..Place::object("Pod", "a&b", "\"><é #") };
        assert_eq!(Place::parse(&place.query()[1..]), place);
    }
}
