//! Runs the rules, fetches what they asked for, and runs them again.

mod history;
mod read;
mod requests;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use coracle_client::{Access, Client, Https};
use coracle_model::Status;
use futures::StreamExt;
use serde_json::Value;

use crate::facts::{Answer, Facts, Question};
use crate::{Reports, Target, rules};

const QUESTIONS_AT_ONCE: usize = 32;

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
    pub fn is_about_one(&self) -> bool {
        matches!(&self.subject, Subject::Target(Target { name: Some(_), .. }))
    }
}

/// Any cluster, through its API.
pub struct Cluster {
    access: Access,
    https: Https,
    client: Client,
    timeout: Duration,
}

impl Cluster {
    /// `timeout` bounds each read.
    pub fn new(access: Access, timeout: Duration) -> Result<Self> {
        let https = Https::new(&access)?;
        Ok(Self { client: https.client(), https, access, timeout })
    }

    pub async fn diagnose(&self, inquiry: &Inquiry) -> Result<Reports> {
        let planned = match &inquiry.subject {
            Subject::Manifests(objects) => rules::preview::placed_in(objects, &inquiry.namespace),
            _ => Vec::new(),
        };
        let mut facts = Facts {
            now: jiff::Timestamp::now(),
            answers: HashMap::new(),
            wanted: RefCell::default(),
            lists_whole: (!inquiry.is_about_one() && planned.is_empty()).then(|| inquiry.namespace.as_str().into()),
            sends_requests: inquiry.sends_requests && planned.is_empty(),
            request_path: inquiry.request_path.clone(),
            planned,
        };
        loop {
            let reports = rules::judge(&facts, inquiry);
            let wanted = facts.wanted.take();
            if wanted.is_empty() {
                return reports;
            }
            let asked = wanted.into_iter().map(|question| async move { (self.answer(&question).await, question) });
            let mut answers = futures::stream::iter(asked).buffer_unordered(QUESTIONS_AT_ONCE);
            while let Some((answer, question)) = answers.next().await {
                facts.answers.insert(question, answer);
            }
        }
    }

    async fn answer(&self, question: &Question) -> Result<Answer, Status> {
        let answer = async {
            Ok(match question {
                Question::List { resource, namespace, labels, fields } => {
                    Answer::Objects(self.list(resource, namespace, labels, fields).await?)
                }
                Question::Get(resource, key) => {
                    Answer::Objects(Vec::from_iter(self.client.get_if_exists(resource, key).await?))
                }
                Question::Placement => Answer::Placement(Box::new(self.placement().await?)),
                Question::Log { pod, container, previous } => Answer::Log(self.log(pod, container, *previous).await?),
                Question::History(query) => Answer::History(self.read_history(query).await?.items),
                Question::DryRun { namespace, object } => Answer::Objects(vec![self.dry_run(namespace, object).await?]),
                Question::Knock { resource, key, port, https, path } => {
                    Answer::Reach(requests::briefly(self.knock(resource, key, *port, *https, path.as_deref())).await)
                }
                Question::Tunnel { pod, port } => Answer::Reach(requests::briefly(self.tunnel(pod, *port)).await),
                Question::Visit { address, host, https, path } => {
                    Answer::Reach(requests::briefly(requests::visit(address, host, *https, path)).await)
                }
            })
        };
        self.in_time(answer).await
    }

    async fn in_time<T>(&self, read: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let late = || Status::timeout(format_args!("{} did not answer within {:?}", self.access.server, self.timeout));
        tokio::time::timeout(self.timeout, read).await.unwrap_or_else(|_| Err(late()))
    }
}
