//! The scripted jobs and channels, and the record of all that they did.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use jobwick::config::{Channel, JobType};
use jobwick::engine::{
    Alert, Channels, Interruption, Invocation, Pausable, Refusal, Sandbox, Steps,
};
use jobwick::job::{
    Contact, Envelope, Fault, FollowUp, Health, Kind, Membership, NewBatch, Outcome, Report, json,
};
use jobwick::time::{SECOND, Time};
use serde::{Deserialize, Serialize};

use super::durable::{self, DurableLedger};
use super::link::{Link, Part};
use super::mixed::Settings;

/// A job's payload.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// Its first this many attempts fail.
    pub fails: u32,
    pub snoozes: usize,
    pub millis: u64,
    /// Follow-ups.
    pub children: u32,
    /// It fills the batch `paged` with three members a page, for this many more pages.
    pub pages: Option<u32>,
    /// Its place in its FIFO group.
    pub turn: u32,
    /// For keys.
    pub tenant: u32,
    pub shop: u32,
    /// It starts with a `once` step.
    pub has_step: bool,
    /// It changes something outside before it calls the dependency.
    pub writes_first: bool,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub id: String,
    pub job: String,
    pub group: Option<String>,
    pub is_unique: bool,
    pub payload: String,
    pub script: Script,
    pub attempt: u32,
    pub due: Time,
    pub began: Time,
    /// `None` if its process died, or cut it off.
    pub ended: Option<(Time, &'static str)>,
}

#[derive(Debug, Clone)]
pub struct Promise {
    pub id: String,
    pub script: Script,
    pub due: Time,
    pub batch: Option<&'static str>,
    pub cancelled: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub promises: Vec<Promise>,
    pub runs: Vec<Run>,
    pub alerts: Vec<(Time, Alert)>,
    /// Injected, of any kind.
    pub faults: u32,
    /// Calls that the store has refused, or whose reply was lost.
    pub store_faults: u32,
    /// When an operator first began to cancel each job.
    pub cancels: BTreeMap<String, Time>,
    /// The jobs that had ended by then, as the operator was told. A death may still repeat them.
    pub too_late: BTreeSet<String>,
    /// The jobs that an operator has told to run now.
    pub hurried: BTreeSet<String>,
    /// The settings of the mixed types, from each time on.
    pub settings: Vec<(Time, Settings)>,
    pub pauses: Vec<(Pausable, Time, Option<Time>)>,
    pub batch_cancelled: Option<Time>,
    /// The jobs whose step is kept, and those that have run it again although it was.
    pub steps_kept: BTreeSet<String>,
    pub steps_repeated: Vec<String>,
    pub durable: DurableLedger,
    /// From the default queue, by job.
    pub deliveries: BTreeMap<String, usize>,
    /// By job and line, since the job last ran and the operator last acted.
    pub joins: BTreeMap<(String, String, usize), usize>,
}

impl Ledger {
    /// Whether the job type is paused at `time`, and has been for `margin`.
    pub fn is_paused(&self, job: &JobType, time: Time, margin: Duration) -> bool {
        let its_own = [Pausable::Job(job.name.clone()), Pausable::Queue(job.queue.clone())];
        self.pauses.iter().any(|(what, from, to)| {
            its_own.contains(what) && *from + margin <= time && to.is_none_or(|to| time < to)
        })
    }

    pub fn note_delivery(&mut self, queue: &str, body: &str) {
        if queue == "default" {
            let job: Envelope = serde_json::from_str(body).unwrap();
            if !job.is_signal() && !durable::TYPES.contains(&&*job.job) {
                *self.deliveries.entry(job.id).or_default() += 1;
            }
        }
    }

    pub fn note_joins(&mut self, joins: Vec<(String, Envelope)>) {
        for (line, job) in joins.into_iter().filter(|(_, job)| !durable::TYPES.contains(&&*job.job))
        {
            let runs = self.runs.iter().filter(|run| run.id == job.id).count();
            let episode = runs + self.settings.len() + self.pauses.len();
            *self.joins.entry((job.id, line, episode)).or_default() += 1;
        }
    }
}

impl Link {
    async fn run_step(&self, job: &Envelope, steps: &dyn Steps) -> Result<(), Interruption> {
        let was_kept = self.universe.state.lock().ledger.steps_kept.contains(&job.id);
        if steps.recall("step").await?.is_none() {
            self.universe
                .state
                .lock()
                .ledger
                .steps_repeated
                .extend(was_kept.then(|| job.id.clone()));
            steps.keep("step", "null", &Default::default()).await?;
            self.universe.state.lock().ledger.steps_kept.insert(job.id.clone());
        }
        Ok(())
    }
}

pub const DEPENDENCY: &str = "https://supplier.test";

#[async_trait]
impl Sandbox for Link {
    async fn run(&self, invocation: Invocation) -> Report {
        self.pass(Duration::ZERO).await;
        if durable::TYPES.contains(&&*invocation.job.name) {
            return Box::pin(durable::run(self, &invocation)).await;
        }
        let Invocation { job, envelope, timeout, steps, control, .. } = invocation;
        let (universe, script) = (
            &self.universe,
            serde_json::from_str::<Script>(envelope.payload.get()).unwrap_or_default(),
        );
        let (attempt, began, payload) =
            (envelope.state.attempts + 1, universe.now(), envelope.payload.to_string());
        let run = Run {
            id: envelope.id.clone(),
            job: job.name.clone(),
            group: envelope.group.clone(),
            is_unique: envelope.unique.is_some(),
            payload,
            script: script.clone(),
            attempt,
            due: envelope.since,
            began,
            ended: None,
        };
        let (place, snoozed) = {
            let runs = &mut universe.state.lock().ledger.runs;
            runs.push(run);
            (
                runs.len() - 1,
                if script.snoozes == 0 {
                    0
                } else {
                    runs.iter().filter(|run| run.id == envelope.id).count() - 1
                },
            )
        };
        // A step that the store has failed is left to a later attempt, so that attempts stay as scripted.
        if script.has_step
            && let Ok(Err(Interruption::Displaced)) =
                tokio::time::timeout(SECOND, self.run_step(&envelope, &*steps)).await
        {
            universe.state.lock().ledger.runs[place].ended = Some((universe.now(), "displaced"));
            return Outcome::retry(Fault::new(Kind::Cancelled, "displaced")).into();
        }
        let length = Duration::from_millis(script.millis);
        let was_stopped =
            tokio::time::timeout(length.min(timeout), control.cancelled.wait()).await.is_ok();
        self.pass(Duration::ZERO).await;
        if was_stopped {
            universe.state.lock().ledger.runs[place].ended = Some((universe.now(), "stopped"));
            return Outcome::retry(Fault::new(Kind::Cancelled, "stopped")).into();
        }

        let needs_dependency = job.dependencies().next().is_some();
        let down = needs_dependency && universe.is_down(Part::Dependency);
        let mut report = Report::from(match () {
            () if length > timeout => Outcome::retry(Fault::new(Kind::Timeout, "cut off")),
            () if snoozed < script.snoozes => Outcome::Snooze(20 * SECOND),
            () if down || attempt <= script.fails => {
                Outcome::retry(Fault::new(Kind::Error, "scripted"))
            }
            () => Outcome::Ok(envelope.payload.clone()),
        });
        report.contacts.extend(needs_dependency.then(|| Contact {
            dependency: DEPENDENCY.into(),
            health: if down { Health::DOWN } else { Health::Up },
        }));
        report.may_have_taken_effect = script.writes_first;
        let ledger = &mut universe.state.lock().ledger;
        ledger.runs[place].ended = Some((
            universe.now(),
            if down && !script.writes_first || length > timeout {
                "excused"
            } else {
                report.outcome.name()
            },
        ));
        if !matches!(report.outcome, Outcome::Ok(_)) {
            return report;
        }
        let mut follow = |job: &str, script: Script, place: u32, batch: Option<&'static str>| {
            let mut child = envelope.child(job, json(&script), &[&place.to_string()], began);
            child.state.member = batch
                .map(|batch| Membership::added(batch.into(), &envelope, &child.id, place as usize));
            ledger.promises.push(Promise {
                id: child.id.clone(),
                script,
                due: Time::default(),
                batch,
                cancelled: false,
            });
            FollowUp { envelope: child, delay: None, at: None }
        };
        let effects = &mut report.effects;
        effects.follow_ups.extend(
            (0..script.children)
                .map(|n| follow("plain", Script { fails: n, ..Script::default() }, n, None)),
        );
        effects.opened.extend(
            (script.pages.is_some() && envelope.state.depth == 0).then(|| NewBatch {
                name: "paged".into(),
                then: Some("then".into()),
                data: None,
            }),
        );
        match script.pages {
            Some(0) => effects.sealed.push("paged".into()),
            Some(left) => {
                effects.follow_ups.extend([0, 1, 9].map(|fails| {
                    follow("plain", Script { fails, ..Script::default() }, fails, Some("paged"))
                }));
                effects.follow_ups.push(follow(
                    "plain",
                    Script { pages: Some(left - 1), ..Script::default() },
                    0,
                    None,
                ));
            }
            None => {}
        }
        report
    }
}

#[async_trait]
impl Channels for Link {
    async fn deliver(&self, _: &Channel, alert: &Alert) -> Result<(), Refusal> {
        self.call(Part::Channel, |state, now| {
            (state.ledger.alerts.push((now, alert.clone())), true)
        })
        .await
        .map_err(Refusal::passing)
    }
}
