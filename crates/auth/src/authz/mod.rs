//! Decides whether a user may make a request. The authorizers are asked in turn, and the first with an opinion wins.

mod abac;
mod access;
mod built_in;
mod config;
mod node;
pub(crate) mod rbac;
mod webhook;

use std::sync::Arc;

use anyhow::Result;
use coracle_model::{Status, User};

pub use access::Access;
pub(crate) use built_in::BUILT_IN;
pub use built_in::{loop_user, node_user};

use crate::cluster::Cluster;
use crate::{Auth, Options};

enum Authorizer {
    Node,
    Rbac,
    Abac(abac::Policies),
    Webhook(Box<webhook::Webhook>),
    AlwaysAllow,
    AlwaysDeny,
}

/// One authorizer's answer, or that of them all.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decision {
    Allow(Grant),
    /// Later authorizers are not asked.
    Deny(String),
    NoOpinion(String),
    /// It could not tell.
    Failed(String),
}

/// Why a request was allowed. It is put into words only for a review.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Grant {
    Plain,
    Said(String),
    Bound(rbac::Granted),
}

/// What a user may do in a namespace.
#[derive(Default)]
pub(crate) struct Rights {
    pub rules: Vec<rbac::Rule>,
    /// Why the list may be short.
    pub gaps: Vec<String>,
    /// Whether an authorizer cannot list what it allows.
    pub is_incomplete: bool,
}

impl Rights {
    fn cannot_list(&mut self, authorizer: &str) {
        self.gaps.push(format!("{authorizer} authorizer does not support user rule resolution"));
        self.is_incomplete = true;
    }
}

pub(crate) struct Authorizers {
    chain: Vec<Authorizer>,
    cluster: Arc<Cluster>,
    pub rbac: rbac::Rbac,
}

impl Authorizers {
    pub fn new(options: &Options, cluster: &Arc<Cluster>) -> Result<Self> {
        Ok(Self { chain: config::chain(options)?, cluster: cluster.clone(), rbac: rbac::Rbac::default() })
    }

    fn uses_rbac(&self) -> bool {
        self.chain.iter().any(|authorizer| matches!(authorizer, Authorizer::Rbac))
    }

    pub fn allows_anyone(&self) -> bool {
        self.chain.iter().any(|authorizer| matches!(authorizer, Authorizer::AlwaysAllow))
    }

    pub async fn start(&self) -> Result<(), Status> {
        self.rbac.start(&self.cluster.objects().await.client, self.uses_rbac()).await
    }

    pub async fn decide(&self, access: &Access<'_>) -> Decision {
        if access.user.in_group(User::MASTERS) {
            return Decision::Allow(Grant::Plain);
        }
        if access.user.in_group(BUILT_IN) {
            let decision = match access.user.as_node() {
                Some(_) => node::decide(&self.cluster, access).await,
                None => built_in::decide(access),
            };
            if matches!(decision, Decision::Allow(_)) {
                return decision;
            }
        }
        let (mut reasons, mut failure) = (Vec::new(), None);
        for authorizer in &self.chain {
            let decision = match authorizer {
                Authorizer::Node => node::decide(&self.cluster, access).await,
                Authorizer::Rbac => self.rbac.policy().await.decide(access),
                Authorizer::Abac(policies) => policies.decide(access),
                Authorizer::Webhook(webhook) => Box::pin(webhook.decide(access)).await,
                Authorizer::AlwaysAllow => Decision::Allow(Grant::Plain),
                Authorizer::AlwaysDeny => Decision::NoOpinion("Everything is forbidden.".into()),
            };
            match decision {
                Decision::NoOpinion(reason) => reasons.extend((!reason.is_empty()).then_some(reason)),
                Decision::Failed(cause) => failure = Some(cause),
                settled => return settled,
            }
        }
        failure.map_or_else(|| Decision::NoOpinion(reasons.join("\n")), Decision::Failed)
    }

    pub async fn rights_of(&self, user: &User, namespace: &str) -> Rights {
        let mut rights = Rights::default();
        for authorizer in &self.chain {
            match authorizer {
                Authorizer::Node if user.as_node().is_some() => rights.cannot_list("node"),
                Authorizer::Webhook(_) => rights.cannot_list("webhook"),
                Authorizer::Rbac => {
                    let rules = self.rbac.policy().await.rules_of(user, namespace, &mut rights.gaps);
                    rights.rules.extend(rules);
                }
                Authorizer::Abac(policies) => rights.rules.extend(policies.rules_of(user, namespace)),
                Authorizer::AlwaysAllow => rights.rules.extend(rbac::Rule::everything()),
                Authorizer::Node | Authorizer::AlwaysDeny => {}
            }
        }
        rights
    }
}

impl Auth {
    /// Refuses with upstream's Forbidden, to which it adds the rule that would allow the request.
    pub async fn authorize(&self, access: &Access<'_>) -> Result<(), Status> {
        let is_anonymous = access.user.name == "system:anonymous";
        match self.authorizers.decide(&access.narrowed()).await {
            Decision::Allow(_) => Ok(()),
            Decision::Deny(reason) => Err(access.forbidden(&reason, "")),
            Decision::NoOpinion(reason) if is_anonymous || !self.authorizers.uses_rbac() => {
                Err(access.forbidden(&reason, ""))
            }
            Decision::NoOpinion(reason) => Err(access.forbidden(&reason, &rbac::advice(access))),
            Decision::Failed(cause) => Err(Status::internal(cause)),
        }
    }

    pub async fn allows(&self, access: &Access<'_>) -> bool {
        matches!(self.authorizers.decide(access).await, Decision::Allow(_))
    }
}
