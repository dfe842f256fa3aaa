//! Runs the rules, fetches what they asked for, and runs them again.

mod history;
mod read;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use coracle_client::{Access, Client, Https};
use coracle_model::Status;
use coracle_model::pod::Pod;
use futures::StreamExt;
use serde_json::Value;

use crate::facts::{Answer, Facts, Question};
use crate::{Reports, Target, rules};

pub(crate) const QUESTIONS_AT_ONCE: usize = 32;

/// What to diagnose.
#[derive(Clone, Debug)]
pub enum Subject {
    /// Every workload, and whatever else no workload leads to.
    Everything,
    Target(Target),
    /// Objects that have not been applied.
    Manifests(Vec<Value>),
}

#[derive(Clone, Debug)]
pub struct Inquiry {
    pub subject: Subject,
    /// Empty for all namespaces.
    pub namespace: String,
    pub sends_requests: bool,
    pub request_path: Option<String>,
}

impl Inquiry {
    /// One that sends nothing to pods.
    pub fn quiet(subject: Subject, namespace: &str) -> Self {
        Self { subject, namespace: namespace.into(), sends_requests: false, request_path: None }
    }

    pub fn is_about_one(&self) -> bool {
        matches!(&self.subject, Subject::Target(Target { name: Some(_), .. }))
    }

    /// With nothing known yet.
    pub(crate) fn facts(&self) -> Facts {
        let planned = match &self.subject {
            Subject::Manifests(objects) => rules::preview::placed_in(objects, &self.namespace),
            _ => Vec::new(),
        };
        Facts {
            now: jiff::Timestamp::now(),
            lists_whole: (!self.is_about_one() && planned.is_empty()).then(|| self.namespace.as_str().into()),
            sends_requests: self.sends_requests && planned.is_empty(),
            request_path: self.request_path.clone(),
            planned,
            ..Facts::default()
        }
    }
}

/// Any cluster, through its API.
pub struct Cluster {
    pub(crate) access: Access,
    https: Https,
    pub(crate) client: Client,
    timeout: Duration,
}

impl Cluster {
    /// `timeout` bounds each read.
    pub fn new(access: Access, timeout: Duration) -> Result<Self> {
        let https = Https::new(&access)?;
        Ok(Self { client: https.client(), https, access, timeout })
    }

    pub async fn diagnose(&self, inquiry: &Inquiry) -> Result<Reports> {
        self.gather(inquiry.facts(), |facts| rules::judge(facts, inquiry)).await
    }

    /// Runs `judge` until it wants no more facts.
    pub(crate) async fn gather<T>(&self, mut facts: Facts, judge: impl Fn(&Facts) -> T) -> T {
        facts.is_on_this_machine = requests::is_loopback(&self.access.server);
        loop {
            let outcome = judge(&facts);
            let wanted = facts.wanted.take();
            if wanted.is_empty() {
                return outcome;
            }
            let asked =
                wanted.into_iter().map(|question| async move { (self.answer(&question, None).await, question) });
            let mut answers = futures::stream::iter(asked).buffer_unordered(QUESTIONS_AT_ONCE);
            while let Some((answer, question)) = answers.next().await {
                facts.answers.insert(question, answer);
            }
        }
    }

    /// `pods` are all of the cluster's unfinished ones, where a watch has them.
    pub(crate) async fn answer(&self, question: &Question, pods: Option<Vec<Arc<Pod>>>) -> Result<Answer, Status> {
        let answer = async {
            Ok(match question {
                Question::List { resource, namespace, labels, fields } => {
                    Answer::Objects(self.list(resource, namespace, labels, fields).await?.into_iter().collect())
                }
                Question::Get(resource, key) => {
                    Answer::Objects(self.client.get_if_exists::<Value>(resource, key).await?.into_iter().collect())
                }
                Question::Placement => Answer::Placement(Box::new(self.placement(pods).await?)),
                Question::Log { pod, container, previous } => Answer::Log(self.log(pod, container, *previous).await?),
                Question::History(query) => Answer::History(self.read_history(query).await?),
                Question::DryRun { namespace, object } => {
                    Answer::Objects([self.dry_run(namespace, object).await?].into_iter().collect())
                }
                Question::Knock { resource, key, port, https, path } => {
                    Answer::Reach(requests::briefly(self.knock(resource, key, *port, *https, path.as_deref())).await)
                }
                Question::Tunnel { pod, port } => Answer::Reach(requests::briefly(self.tunnel(pod, *port)).await),
                Question::Visit { address, port, host, https, path } => {
                    Answer::Reach(requests::briefly(requests::visit(address, *port, host, *https, path)).await)
                }
            })
        };
        self.in_time(answer).await
    }

    pub(crate) async fn in_time<T>(&self, read: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let late = || Status::timeout(format_args!("{} did not answer within {:?}", self.access.server, self.timeout));
        tokio::time::timeout(self.timeout, read).await.unwrap_or_else(|_| Err(late()))
    }
}
