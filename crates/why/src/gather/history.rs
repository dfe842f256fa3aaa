//! Reads Coracle's history.

use anyhow::{Context, Result, ensure};
use coracle_client::{Request, Verb, ignore_not_found};
use coracle_history::{HISTORY, Named, Page, Query};
use coracle_model::Status;

use super::{Cluster, Inquiry, Subject};

impl Cluster {
    /// The newest `limit` entries about the inquiry's subject, which need not exist any more.
    pub async fn history(&self, inquiry: &Inquiry, limit: usize) -> Result<Page> {
        let (about, namespace) = match &inquiry.subject {
            Subject::Target(target) => (
                Named::new(&target.resource.kind, target.name.as_deref().unwrap_or_default()),
                if target.resource.namespaced { inquiry.namespace.as_str() } else { "" },
            ),
            _ => (Named::default(), inquiry.namespace.as_str()),
        };
        let query = Query { namespace: namespace.into(), about, limit, ..Query::default() };
        let page = ignore_not_found(self.in_time(self.read_history(&query)).await).context("reading the history")?;
        let page = page.context("this cluster keeps no history: only Coracle does, unless --history-size is 0")?;
        let place = if namespace.is_empty() { "the cluster".into() } else { format!("namespace {namespace:?}") };
        ensure!(!page.items.is_empty() || !inquiry.is_about_one(), "{place} has no history of {}", query.about);
        Ok(page)
    }

    pub(super) async fn read_history(&self, query: &Query) -> Result<Page, Status> {
        let [since, until] = [query.since, query.until].map(|at| at.map(|at| at.to_string()).unwrap_or_default());
        let request = Request::new(Verb::List, HISTORY, &query.namespace, "")
            .param("kind", query.about.kind.as_str())
            .param("name", query.about.name.as_str())
            .param("since", since)
            .param("until", until)
            .param("limit", query.limit.to_string());
        self.client.call(request).await?.decode()
    }
}
