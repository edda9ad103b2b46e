//! A job as people see it: its state, and in words why it is in that state.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::Jobs;
use super::found::{Found, is_held};
use crate::backend::Peeked;
use crate::config::Config;
use crate::engine::flow::{CANCELLED, InLine, Switches};
use crate::engine::history::{AttemptRecord, Children, JobRecord, kept_json, next_types};
use crate::engine::send::Listing;
use crate::engine::steps::StepView;
use crate::engine::workers::RunningJobs;
use crate::job::{BlobRef, Envelope, Fault, Json, Progress, Reason, State};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    pub id: String,
    /// The job type.
    pub job: String,
    pub state: State,
    /// Why it waits, or why it was cancelled.
    #[schema(required)]
    pub reason: Option<String>,
    /// Until when it waits, if that is known.
    pub until: Option<Time>,
    #[schema(value_type = Value)]
    pub payload: Json,
    /// Long values of the payload or the result have been cut or left out.
    pub truncated: bool,
    #[schema(value_type = Value, required)]
    pub result: Option<Json>,
    /// That of the last attempt, unless the job has succeeded.
    #[schema(required)]
    pub error: Option<Fault>,
    /// In this run, with the one that is running.
    pub attempts: u32,
    #[schema(required)]
    pub progress: Option<Progress>,
    pub accepted: Time,
    /// When the running or last attempt started.
    pub started: Option<Time>,
    pub ended: Option<Time>,
    pub queue: String,
    /// How often it has been retried from the failed-job store.
    pub run: u32,
    /// The worker that runs it.
    pub worker: Option<String>,
    /// Deliveries whose worker never reported, as when it was killed. Each may have run in part.
    pub lost: u32,
    pub unique: Option<String>,
    /// Its FIFO group.
    pub group: Option<String>,
    /// The job types that follow it, or would have, up to 20.
    pub chain: Vec<String>,
    pub batch: Option<String>,
    /// The job that enqueued it.
    pub parent: Option<String>,
    pub schedule: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: JobView,
    /// The last attempts of this run that have ended, the oldest first.
    pub history: Vec<AttemptRecord>,
    /// Its last 1,000 steps, the oldest first.
    pub steps: Vec<StepView>,
    pub step_count: usize,
    pub children: Children,
    /// Failures that were retried, and earlier jobs that were given this id. The oldest first.
    pub earlier_runs: Vec<EarlierRun>,
    /// Other jobs that were given this id, and have failed or not ended. The newest 20.
    pub namesakes: Vec<JobView>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct EarlierRun {
    pub run: u32,
    pub state: State,
    pub accepted: Time,
    pub ended: Time,
    #[schema(value_type = Value)]
    pub payload: Json,
    #[schema(value_type = Value, required)]
    pub result: Option<Json>,
    pub error: Option<Fault>,
    pub history: Vec<AttemptRecord>,
}

impl From<JobRecord> for EarlierRun {
    fn from(record: JobRecord) -> Self {
        let JobRecord { run, state, accepted, ended, payload, result, error, attempts, .. } =
            record;
        Self { run, state, accepted, ended, payload, result, error, history: attempts }
    }
}

impl JobView {
    pub(super) fn note_attempts(&mut self, attempts: &[AttemptRecord]) {
        let lost = attempts.iter().filter_map(|attempt| attempt.lost).fold(0, u32::saturating_add);
        self.lost = self.lost.max(lost);
        let Some(last) = attempts.last().filter(|_| self.state != State::Running) else { return };
        self.attempts = self.attempts.max(last.attempt);
        self.started = Some(last.started());
        self.progress = last.progress;
        if self.error.is_none() && !self.state.has_ended() && self.state != State::Sleeping {
            self.error.clone_from(&last.error);
        }
    }
}

/// What is read once to describe any number of jobs.
pub(super) struct Scene {
    pub config: Arc<Config>,
    pub now: Time,
    pub switches: Switches,
    pub running: Vec<RunningJobs>,
    /// With the time when each was accepted.
    running_ids: BTreeSet<(String, Time)>,
    unserved: BTreeSet<String>,
}

impl Jobs {
    pub(super) async fn scene(&self) -> Result<Scene> {
        let (config, now) = (self.setup.config(), self.records.now());
        let (running, unserved, switches) = tokio::try_join!(
            self.running.everywhere(),
            self.workers.unserved(&config),
            self.switchboard.read()
        )?;
        let jobs = running.iter().flat_map(|worker| &worker.jobs);
        let running_ids =
            jobs.map(|running| (running.job.id.clone(), running.job.accepted())).collect();
        Ok(Scene { config, now, switches, running, running_ids, unserved })
    }
}

impl Scene {
    pub fn is_running(&self, job: &Envelope) -> bool {
        self.running_ids.contains(&(job.id.clone(), job.accepted()))
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = Found> {
        self.running.iter().flat_map(|RunningJobs { worker, jobs, .. }| {
            jobs.iter().map(|job| Found::Running(worker.clone(), job.clone().into()))
        })
    }

    /// Why a job that has not ended will not start again, if it will not.
    pub fn cancellation(&self, found: &Found) -> Option<&'static str> {
        let waits = !found.state().has_ended() && found.state() != State::Running;
        let job = found.envelope().filter(|job| waits && job.state.finished.is_none())?;
        // A worker that holds it may have started it.
        let is_held = matches!(found, Found::Queued(message, _) if is_held(message, self.now));
        self.switches.cancellation(job).filter(|_| !is_held)
    }

    pub fn pause(&self, job: &str) -> Option<String> {
        let job = self.config.jobs.get(job)?;
        let what = self.switches.paused.keys().find(|what| what.holds(job))?;
        Some(format!("the {what} is paused"))
    }

    pub fn view(&self, found: &Found) -> JobView {
        let (facts, secrets) = (found.facts(), &self.config.secrets);
        let envelope = found.envelope();
        let mut view = JobView {
            id: facts.id.into(),
            job: facts.job.into(),
            state: facts.state,
            reason: None,
            until: None,
            payload: kept_json(facts.payload, usize::MAX, secrets).0,
            truncated: false,
            result: facts.result.map(ToOwned::to_owned),
            error: facts.error.cloned(),
            attempts: envelope.map_or(0, |job| job.state.attempts),
            progress: None,
            accepted: facts.accepted,
            started: None,
            ended: envelope.and_then(|job| job.state.failure.as_ref()).map(|failure| failure.at),
            queue: self.config.queue_of(facts.job).into(),
            run: found.run().1,
            worker: None,
            lost: envelope.map_or(0, |job| job.state.lost),
            group: envelope.and_then(|job| job.group.as_ref()).map(|group| secrets.text(group)),
            chain: envelope.map(next_types).unwrap_or_default(),
            unique: facts.unique.map(|key| secrets.text(key)),
            batch: facts.batch.map(str::to_owned),
            parent: facts.parent.map(str::to_owned),
            schedule: envelope.and_then(|job| job.state.schedule.clone()),
        };
        match found {
            _ if envelope.is_some() && view.state == State::Cancelled => {
                view.reason = Some(CANCELLED.into())
            }
            Found::Failed(failed) => {
                view.payload = kept_json(&failed.payload(), usize::MAX, secrets).0
            }
            _ if envelope.is_some() && view.state == State::Failed => {}
            Found::Queued(message, job) => self.on_queue(&mut view, message, job),
            Found::Unsorted(job, is_delayed) => {
                view.reason = Some("it is in the inbox, until a worker sorts it".into());
                view.until = job.not_before.filter(|_| *is_delayed);
            }
            Found::InLine(in_line) => self.in_line(&mut view, in_line),
            Found::InTimer(_) => view.reason = Some("it is on its way to its queue".into()),
            Found::Listed(listing) => self.on_list(&mut view, listing),
            Found::Sleeping(sleeper) => {
                view.reason = Some(secrets.text(&format!("it {}", sleeper.wait)));
                view.until = sleeper.wait.until;
            }
            Found::Running(worker, running) => {
                view.attempts = view.attempts.saturating_add(1);
                view.truncated = running.truncated;
                view.started = Some(running.started);
                view.progress = running.progress;
                view.worker = Some(worker.clone());
                let is_stopping = self.switches.orders.cancel(&running.job, true);
                view.reason = is_stopping.then(|| "it has been cancelled, and is stopping".into());
            }
            Found::Ended(record) => self.in_history(&mut view, record),
        }
        view.truncated |= BlobRef::of(&view.payload).is_some();
        if let Some(reason) = self.cancellation(found) {
            view.state = State::Cancelled;
            view.reason = Some(reason.into());
            view.until = None;
        }
        view
    }

    /// Why a job that is due has not started.
    fn when_due(&self, view: &JobView) -> String {
        let queue = &view.queue;
        self.pause(&view.job).unwrap_or_else(|| match self.unserved.contains(queue) {
            true => format!("no worker serves the queue {queue}"),
            false => format!("it waits on the queue {queue} for a free worker"),
        })
    }

    fn on_queue(&self, view: &mut JobView, message: &Peeked, job: &Envelope) {
        view.queue.clone_from(&message.queue);
        view.reason = Some(match () {
            () if job.state.finished.is_some() => {
                "it has run, and its end is still to be recorded".into()
            }
            () if message.is_behind => "an earlier job of its FIFO group has not ended".into(),
            () if is_held(message, self.now) && self.switches.cancellation(job).is_some() => {
                "it has been cancelled, and a worker that has taken it is still to report".into()
            }
            () if is_held(message, self.now) => {
                self.pause(&job.job).unwrap_or_else(|| "a worker has taken it".into())
            }
            () if message.visible > self.now => {
                view.until = Some(message.visible);
                "it could not start, and comes back soon".into()
            }
            () => self.when_due(view),
        });
    }

    fn in_line(&self, view: &mut JobView, InLine { line, job, .. }: &InLine) {
        let job_type = self.config.jobs.get(&line.job);
        let mut dependencies = job_type.into_iter().flat_map(|job_type| job_type.breakers());
        let dependency = dependencies
            .find(|name| Some(&*Reason::tag(name)) == line.reason.dependency_tag())
            .map_or("a dependency".into(), |name| self.switches.shown(&name, &self.config));
        view.reason = Some(self.pause(&line.job).unwrap_or_else(|| match &line.reason {
            Reason::Paused => "its pause has ended, and it is about to be released".into(),
            Reason::Rate(_) => "it waits for its turn under the job type's rate".into(),
            Reason::Concurrency(_) => {
                "it waits for a slot under the job type's concurrency limit".into()
            }
            Reason::Breaker(_) => format!("{dependency} is down"),
            Reason::RetryAfter(_) => format!("{dependency} has told it when to come back"),
        }));
        view.until = job.not_before.filter(|due| *due > self.now);
    }

    fn on_list(&self, view: &mut JobView, listing: &Listing) {
        view.until = Some(listing.due());
        view.truncated = !listing.whole && listing.job.payload.get().ends_with(" bytes)\"");
        view.reason = Some(match () {
            () if listing.due() <= self.now => format!("it is due, and {}", self.when_due(view)),
            () if view.state == State::Retrying => {
                format!("it waits to be tried again, since attempt {} failed", view.attempts)
            }
            () if listing.retry.is_some() => "it has snoozed".into(),
            () if listing.job.state.debounced => {
                "it is debounced, and a later job for its key may take its place".into()
            }
            () => "it was sent with a delay".into(),
        });
    }

    fn in_history(&self, view: &mut JobView, record: &JobRecord) {
        view.truncated = record.truncated;
        view.schedule.clone_from(&record.schedule);
        view.group.clone_from(&record.group);
        view.chain.clone_from(&record.chain);
        view.lost = record.lost;
        if record.state == State::Failed {
            view.run = view.run.saturating_add(1);
            view.error = None;
            view.reason = Some(format!("it has been retried, and {}", self.when_due(view)));
            return;
        }
        view.ended = Some(record.ended);
        view.reason.clone_from(&record.reason);
        view.note_attempts(&record.attempts);
    }
}
