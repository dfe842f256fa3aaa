//! Judges one subject again and again. What no watch holds is fetched in the background and kept for a while.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use coracle_model::resource::{EVENTS, SECRETS};
use coracle_model::{Resource, Status, Str};
use futures::future::join_all;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout_at};

use super::Mirror;
use crate::case::Case;
use crate::dossier::{self, Dossier, Fleet, FleetQuery};
use crate::facts::{Answer, Facts, Question, Reach};
use crate::gather::QUESTIONS_AT_ONCE;
use crate::rules::outline::Outlines;
use crate::{Inquiry, Reports, rules};

/// How long a look waits for answers before it tells what it has.
const GRACE: Duration = Duration::from_millis(250);
/// Logs, requests and the passing of time change a verdict too, so watches alone would not do.
const TICK: Duration = Duration::from_secs(2);
/// Answers are kept longer when there are many, so that no more than this many a second are fetched again.
const REFRESHES_A_SECOND: u32 = 30;
/// A pod that has answered is left in peace for this long, unless it changes.
const PROOF_LIFE: Duration = Duration::from_secs(30);
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// What a lookout saw.
#[derive(Clone, Debug)]
pub struct Look<T> {
    pub seen: T,
    /// How many reads are still to be answered, which may change what was seen.
    pub open: usize,
}

type Answered = (Question, Result<Answer, Status>);

pub struct Lookout {
    mirror: Arc<Mirror>,
    inquiry: Inquiry,
    facts: Facts,
    /// When each question was last sent, and the mirror's stamp for it then.
    asked: HashMap<Question, (Instant, u64)>,
    under_way: HashSet<Question>,
    fetches: JoinSet<Vec<Answered>>,
    read_turns: Arc<Semaphore>,
    /// Apart, since requests to pods can be many and slow, and must not hold up the reads.
    request_turns: Arc<Semaphore>,
    changes: watch::Receiver<Vec<(Resource, Status)>>,
    /// How long the rules last took.
    effort: Duration,
}

impl Lookout {
    pub fn new(mirror: &Arc<Mirror>, inquiry: Inquiry) -> Self {
        Self {
            mirror: mirror.clone(),
            facts: inquiry.facts(),
            inquiry,
            asked: HashMap::new(),
            under_way: HashSet::new(),
            fetches: JoinSet::new(),
            read_turns: Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)),
            request_turns: Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)),
            changes: mirror.outages.subscribe(),
            effort: Duration::ZERO,
        }
    }

    pub async fn reports(&mut self) -> Look<Result<Reports>> {
        self.look(rules::judge).await
    }

    /// For an inquiry about one object. `None` until that has been read.
    pub async fn dossier(&mut self) -> Look<Result<Option<Dossier>>> {
        self.look(|facts, inquiry| dossier::compile(facts, inquiry, None)).await
    }

    /// `None` until the nodes have been read.
    pub async fn fleet(&mut self, query: &FleetQuery) -> Look<Result<Option<Fleet>>> {
        let query = query.clone();
        self.look(move |facts, _| {
            let mut case = Case::new(facts, &Value::Null);
            let fleet = Fleet::of(&mut case, &query);
            case.report.unseen.pop().map_or(Ok(fleet), |refusal| Err(anyhow!(refusal)))
        })
        .await
    }

    /// Waits until another look is worth its while. Judging gets at most a third of one processor.
    pub async fn changed(&mut self) {
        sleep(SHORTEST_REST.max(2 * self.effort)).await;
        tokio::select! {
            _ = self.changes.changed() => {}
            Some(Ok(answers)) = self.fetches.join_next() => self.absorb(answers),
            () = sleep(TICK.max(20 * self.effort)) => {}
        }
    }

    /// A look that is cancelled leaves the lookout useless.
    async fn look<T: Send + 'static>(
        &mut self,
        judge: impl Fn(&Facts, &Inquiry) -> T + Clone + Send + 'static,
    ) -> Look<T> {
        self.mirror.fill().await;
        let deadline = Instant::now() + GRACE;
        loop {
            while let Some(Ok(answers)) = self.fetches.try_join_next() {
                self.absorb(answers);
            }
            self.changes.mark_unchanged();
            let began = Instant::now();
            let (mut facts, judge) = (std::mem::take(&mut self.facts), judge.clone());
            let (mirror, inquiry) = (self.mirror.clone(), self.inquiry.clone());
            let seen;
            (seen, self.facts) = aside(move || {
                (facts.now, facts.watched) = (jiff::Timestamp::now(), mirror.listings(&inquiry.namespace));
                facts.outlines = Outlines::default();
                (judge(&facts, &inquiry), facts)
            })
            .await;
            self.effort = began.elapsed();
            let open = self.ask();
            let mut has_news = false;
            // Another round must end by the deadline too.
            let last_call = deadline.checked_sub(self.effort).unwrap_or(began);
            while Instant::now() < last_call
                && let Ok(Some(Ok(answers))) = timeout_at(last_call, self.fetches.join_next()).await
            {
                self.absorb(answers);
                has_news = true;
            }
            if !has_news {
                return Look { seen, open };
            }
        }
    }

    fn absorb(&mut self, answers: Vec<Answered>) {
        for (question, answer) in answers {
            self.under_way.remove(&question);
            // While the cluster is away, the page says so and keeps what it knew.
            let is_outage = answer.as_ref().is_err_and(|status| status.code == 503) && self.mirror.outage().is_some();
            if !is_outage || !self.facts.answers.contains_key(&question) {
                self.facts.answers.insert(question, answer);
            }
        }
    }

    fn is_stale(&self, question: &Question, life: Duration) -> bool {
        let life = match self.facts.answers.get(question) {
            Some(Ok(Answer::Reach(Reach::Answered(_) | Reach::Unknown(_)))) => life.max(PROOF_LIFE),
            _ => life,
        };
        self.asked.get(question).is_none_or(|(at, stamp)| at.elapsed() >= life || *stamp != self.mirror.stamp(question))
    }

    /// Sends what the rules wanted, and what they used that has grown old. Returns how many they wanted.
    fn ask(&mut self) -> usize {
        let (wanted, used) = (self.facts.wanted.take(), self.facts.used.take());
        let open = wanted.len();
        // Some rules ask only once all else is known, so only then is an unused answer of no more use.
        if open == 0 {
            self.facts.answers.retain(|question, _| used.contains(question));
            self.asked.retain(|question, _| used.contains(question));
        }
        let life = TICK.max(Duration::from_secs(used.len() as u64) / REFRESHES_A_SECOND);
        let due: Vec<_> =
            wanted.into_iter().chain(used.iter().filter(|question| self.is_stale(question, life)).cloned()).collect();
        let mut texts: HashMap<Str, Vec<Question>> = HashMap::new();
        for question in due {
            if !self.under_way.insert(question.clone()) {
                continue;
            }
            self.asked.insert(question.clone(), (Instant::now(), self.mirror.stamp(&question)));
            match &question {
                Question::Log { pod, .. } => texts.entry(pod.namespace.clone()).or_default().push(question),
                Question::List { resource, namespace, .. } if *resource == EVENTS => {
                    texts.entry(namespace.clone()).or_default().push(question);
                }
                _ => self.fetch(vec![question], Vec::new()),
            }
        }
        // New text may hold a Secret's new value, so the two arrive together, and the Secret is read last.
        for (namespace, texts) in texts {
            let is_secret = |question: &&Question| matches!(question, Question::Get(resource, key) if *resource == SECRETS && key.namespace == namespace);
            self.fetch(texts, used.iter().filter(is_secret).cloned().collect());
        }
        open
    }

    fn fetch(&mut self, first: Vec<Question>, then: Vec<Question>) {
        let is_request = matches!(first.as_slice(), [Question::Knock { .. } | Question::Tunnel { .. }]);
        let (mirror, turns) =
            (self.mirror.clone(), if is_request { &self.request_turns } else { &self.read_turns }.clone());
        self.fetches.spawn(async move {
            let mut answers = Vec::new();
            for questions in [first, then] {
                answers.extend(join_all(questions.into_iter().map(|question| answer(&mirror, &turns, question))).await);
            }
            answers
        });
    }
}

/// Long work must not hold up the watches and the page.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

async fn answer(mirror: &Arc<Mirror>, turns: &Semaphore, question: Question) -> Answered {
    let _turn = turns.acquire().await;
    let watching = mirror.clone();
    let pods = if question == Question::Placement { aside(move || watching.pods()).await } else { None };
    let answer = mirror.cluster.answer(&question, pods).await;
    (question, answer)
}
