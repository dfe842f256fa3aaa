//! Sets an exercise up, and tells whether it is mended within the rules of its task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use coracle_client::discovery::resource_of;
use coracle_client::{Access, Client, Https, MetaOnly};
use coracle_model::json::Read;
use coracle_model::resource::{DEPLOYMENTS, SELF_SUBJECT_RULES_REVIEWS};
use coracle_model::{ObjectKey, Resource};
use coracle_schema::Manifest;
use coracle_ui::Standing;
use coracle_why::live::{Lookout, Mirror};
use coracle_why::{Cluster, Hop, HopState, Inquiry, Report, Subject, Target, Verdict};
use serde_json::{Value, json};

use super::exercise::{Brief, Exercise, NAMESPACE, WORKLOAD};
use crate::apply::apply;

/// For one request.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How long the workload must serve with no restart.
const STEADY: Duration = Duration::from_secs(2);

/// No watch tells of a change to a role or a quota, or that the steady time is over.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The kinds that hold back only new pods. A pod that got past a changed one stays when the change is undone.
const GATES: [&str; 2] = ["Node", "ResourceQuota"];
const SUSPECT: &str = "A rule was broken since the Deployment last changed. `kubectl rollout restart deployment/web` \
                       shows whether it serves without that.";

pub struct Referee {
    brief: Brief,
    admin: Client,
    lookout: Lookout,
    deployer: Option<Deployer>,
    /// The exercise's objects, as they were first stored.
    originals: Vec<Original>,
    has_stopped: bool,
    /// The Deployment's generation when a rule about a gate was last broken. Its pods may owe their place to that.
    suspect: Option<i64>,
    /// With the restarts by then.
    serves_since: Option<(Instant, i64)>,
}

struct Original {
    resource: Resource,
    key: ObjectKey,
    object: Value,
}

/// The user who is to apply the Deployment.
struct Deployer {
    name: String,
    cluster: Cluster,
    client: Client,
    /// The preview of what it applies.
    inquiry: Inquiry,
    /// What it has not been allowed to apply yet.
    waiting: Vec<Manifest>,
}

impl Referee {
    pub async fn set_up(exercise: Exercise, access: &Access, mirror: &Arc<Mirror>) -> Result<Self> {
        let target = Subject::Target(Target { resource: DEPLOYMENTS, name: Some(WORKLOAD.into()) });
        let inquiry = Inquiry { sends_requests: exercise.sends_requests(), ..Inquiry::quiet(target, NAMESPACE) };
        let Exercise { brief, manifests } = exercise;
        let is_held = |manifest: &Manifest| brief.deployer.is_some() && manifest.object["kind"] == "Deployment";
        let (waiting, manifests): (Vec<_>, Vec<_>) = manifests.into_iter().partition(is_held);
        let deployer = brief.deployer.clone().map(|name| {
            let access = Access { as_user: Some(name.clone()), ..access.clone() };
            let objects = waiting.iter().map(|manifest| manifest.object.clone()).collect();
            anyhow::Ok(Deployer {
                inquiry: Inquiry::quiet(Subject::Manifests(objects), NAMESPACE),
                name,
                client: Https::new(&access)?.client(),
                cluster: Cluster::new(access, PATIENCE)?,
                waiting,
            })
        });
        let mut referee = Self {
            admin: Https::new(access)?.client(),
            lookout: Lookout::new(mirror, inquiry),
            deployer: deployer.transpose()?,
            originals: Vec::new(),
            has_stopped: false,
            suspect: None,
            serves_since: None,
            brief,
        };
        referee.apply(&referee.admin.clone(), manifests).await.context("setting the exercise up")?;
        Ok(referee)
    }

    async fn apply(&mut self, client: &Client, manifests: Vec<Manifest>) -> Result<()> {
        let objects: Vec<_> = manifests.iter().map(|manifest| manifest.object.clone()).collect();
        apply(client, manifests).await?;
        for object in objects {
            let resource = resource_of(&self.admin, object["apiVersion"].text(), object["kind"].text()).await?;
            let key =
                ObjectKey::new(if resource.namespaced { NAMESPACE } else { "" }, object.at("metadata.name").text());
            self.originals.push(Original { object: self.admin.get(&resource, &key).await?, resource, key });
        }
        Ok(())
    }

    pub async fn changed(&mut self) {
        let _ = tokio::time::timeout(LONGEST_PAUSE, self.lookout.changed()).await;
    }

    /// How the learner stands, and why the Deployment cannot be applied if it cannot.
    pub async fn look(&mut self) -> Result<(Standing, Option<Report>)> {
        let refusal = self.deploy().await?;
        let look = self.lookout.reports().await;
        let report = refusal.clone().or(look.seen.ok().and_then(|reports| reports.0.into_iter().next()));
        let verdict = report.as_ref().map(|report| report.verdict);
        // Read after the report, so that what made it serve is seen here too.
        let workload = self.admin.get_if_exists::<MetaOnly>(DEPLOYMENTS, &ObjectKey::new(NAMESPACE, WORKLOAD)).await;
        let generation = workload.context("reading the Deployment")?.map(|workload| workload.metadata.generation);
        let mut breach = self.breach(generation).await?;
        if verdict == Some(Verdict::Serving) && generation.is_some() && generation == self.suspect {
            breach = breach.or_else(|| Some(SUSPECT.into()));
        }
        self.has_stopped |= verdict == Some(Verdict::Stopped);
        let serving = report.filter(|report| report.verdict == Verdict::Serving && look.open == 0 && breach.is_none());
        let is_reached = |report: &Report| {
            report.hops.iter().any(|step| (step.hop, step.state) == (self.last_hop(), HopState::Done))
        };
        let restarts = serving.filter(is_reached).map(|report| report.restarts);
        let began = self.serves_since.filter(|(_, before)| Some(*before) == restarts);
        self.serves_since = began.or(restarts.map(|restarts| (Instant::now(), restarts)));
        let standing = match (breach, self.serves_since) {
            (Some(rule), _) => Standing::NotAccepted(rule),
            (_, Some((since, _))) if since.elapsed() >= STEADY => Standing::Mended(self.brief.moral.trim().into()),
            (_, Some(_)) => Standing::Settling,
            _ if self.has_stopped => Standing::Broken,
            _ => Standing::Starting,
        };
        Ok((standing, refusal))
    }

    /// A workload that nothing leads to counts as serving for `why`, but not here.
    fn last_hop(&self) -> Hop {
        if self.originals.iter().any(|original| original.resource.kind == "Ingress") {
            Hop::Ingress
        } else {
            Hop::Service
        }
    }

    /// Has the deployer apply once it may. Returns what `why -f` says whenever it may not.
    async fn deploy(&mut self) -> Result<Option<Report>> {
        let Some(deployer) = &mut self.deployer else { return Ok(None) };
        let previews = deployer.cluster.diagnose(&deployer.inquiry).await?;
        let refusal =
            previews.0.into_iter().find(|report| report.findings.iter().any(|finding| finding.hop == Hop::Api));
        if refusal.is_none() && !deployer.waiting.is_empty() {
            let (client, manifests) = (deployer.client.clone(), std::mem::take(&mut deployer.waiting));
            self.apply(&client, manifests).await.context("applying the Deployment")?;
        }
        Ok(refusal)
    }

    /// The first rule of the task that is broken, while the Deployment is at this generation.
    async fn breach(&mut self, generation: Option<i64>) -> Result<Option<String>> {
        for original in &self.originals {
            let now = self.admin.get_if_exists::<Value>(&original.resource, &original.key).await;
            let breach = original.breach(now.context("checking the task's rules")?, &self.brief);
            if breach.is_some() {
                if GATES.contains(&original.resource.kind.as_str()) {
                    self.suspect = generation;
                }
                return Ok(breach);
            }
        }
        let Some(Deployer { name, client, .. }) = &self.deployer else { return Ok(None) };
        let review = json!({"spec": {"namespace": NAMESPACE}});
        let review = client.create(SELF_SUBJECT_RULES_REVIEWS, "", review).await.and_then(|reply| reply.decode());
        let review: Value = review.with_context(|| format!("asking what {name} may do"))?;
        let reads_secrets = review.at("status.resourceRules").items().iter().any(shows_secrets);
        Ok(reads_secrets.then(|| format!("The user {name} can now read Secrets. Grant only what it needs.")))
    }
}

/// Whether an RBAC rule lets any Secret be read.
fn shows_secrets(rule: &Value) -> bool {
    let covers = |field: &str, wanted: &[&str]| rule[field].texts().any(|own| own == "*" || wanted.contains(&own));
    covers("apiGroups", &[""]) && covers("resources", &["secrets"]) && covers("verbs", &["get", "list", "watch"])
}

impl Original {
    /// The first rule that is broken by what has become of it.
    fn breach(&self, now: Option<Value>, brief: &Brief) -> Option<String> {
        let Self { resource, key, object } = self;
        let (title, replicas) = (format!("{} {}", resource.kind, key.name), object.at("spec.replicas").int());
        let Some(now) = now else {
            return Some(format!("The {title} is gone. Create it again, or start the exercise anew."));
        };
        if now.at("spec.replicas").int() < replicas {
            return Some(format!("The {title} must keep its {}.", coracle_why::count(replicas, "replica")));
        }
        let mut rules = brief.keep.iter().filter(|keep| keep.kind == resource.kind);
        let broken = rules.find(|keep| match now.pointer(&keep.field) {
            value if keep.any => value.is_none_or(|value| value == "0"),
            value => value != object.pointer(&keep.field),
        });
        broken.map(|keep| keep.rule.clone())
    }
}
