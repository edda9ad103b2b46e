//! Decides whether a delivery may run now. Nothing here costs an attempt, and for a plain job
//! nothing here calls the store.

use std::sync::Arc;
use std::time::Duration;

use super::Processor;
use super::process::ActiveJob;
use crate::config::JobType;
use crate::engine::debounce::{Debounced, Debouncer, overtaken};
use crate::engine::failed::redriven;
use crate::engine::flow::{CANCELLED, expiry};
use crate::engine::send::Unlisted;
use crate::engine::steps::ChildOutcome;
use crate::job::{Caller, Fault, Finished, JournalId, Kind, Reason};
use crate::limits;
use crate::routes::read_message;
use crate::time::{MINUTE, SECOND, jittered};

/// From this many unexplained receives, a job may be the one that kills its worker.
const SUSPECT: u32 = 3;

pub(super) enum Stop {
    /// Until a known time, or where it cannot join a line.
    Wait(Duration),
    Join(Reason),
    /// It belongs on another queue: a FIFO queue, or one that this worker does not serve.
    Forward,
    /// Only other workers know its type.
    NotOurs,
    Dead(Fault),
    Cancelled(&'static str),
    /// Its listing says that it has been cancelled or replaced, which is on record already.
    StandDown(Unlisted),
    /// It has run already.
    Finished(Finished),
    /// The job with this id was sent later for its debounce key.
    Superseded(String),
    /// Something else holds the job, or it has ended. This journal's job may be due to wake.
    Spare(Option<JournalId>),
    Unavailable(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(error)
    }
}

/// A wait for something of unknown length: a quarter of what it has lasted, from a second to a minute.
pub(super) fn patience(so_far: Duration) -> Duration {
    jittered((so_far / 4).clamp(SECOND, MINUTE))
}

impl Processor {
    /// On `Ok` the job holds one of the worker's slots, and one of its type's if that has a limit.
    pub(super) async fn admit(&self, active: &mut ActiveJob<'_>) -> Result<Arc<JobType>, Stop> {
        active.drop_stale_turns(self.records.now());
        if active.envelope.state.listed && active.envelope.state.failure.is_some() {
            read_again(active);
        }
        if !active.setup.config.jobs.contains_key(&active.envelope.job) {
            Box::pin(self.check_other_workers(active)).await?;
        }
        let state = &active.envelope.state;
        if let Some(failure) = &state.failure {
            return Err(Stop::Dead(failure.error.clone()));
        }
        if let Some(finished) = &state.finished {
            return Err(Stop::Finished(finished.clone()));
        }
        if state.cancelled {
            let reason = self.switchboard.current().await.cancellation(&active.envelope);
            return Err(Stop::Cancelled(reason.unwrap_or(CANCELLED)));
        }
        let job = active.setup.config.job(&active.envelope.job).map_err(Stop::Dead)?.clone();
        if active.delivery.receives > 1 || active.envelope.state.unsure {
            Box::pin(self.recall(active, &job)).await?;
        }
        // First too, so that a cancelled job claims nothing, and is neither delayed nor failed.
        if let Some(reason) = self.switchboard.current().await.cancellation(&active.envelope) {
            return Err(Stop::Cancelled(reason));
        }
        if let Some(caller) = &active.envelope.state.caller {
            Box::pin(self.check_caller(caller)).await?;
        }
        self.watch_age(active).await;
        self.check_time(active, &job)?;
        self.check_history(active)?;
        if active.may_be_listed()
            || active.envelope.unique.is_some()
            || active.envelope.state.firing.is_some()
        {
            Box::pin(self.check_claims(active)).await?;
        }
        if Debouncer::applies(&job, &active.envelope) {
            Box::pin(self.debounce(active, &job)).await?;
        }
        if active.envelope.state.lost >= SUSPECT && !active.permit.take_suspects_turn().await {
            return Err(Stop::Wait(crate::random::up_to(10 * SECOND)));
        }
        if job.rate.is_some() || job.concurrency.is_some() {
            // First too, so that a job which will not run takes no start.
            Box::pin(self.check_switches(active, &job)).await?;
            Box::pin(self.pass_limits(active, &job)).await?;
        } else {
            acquire_slot(active, &job).await?;
        }
        self.check_switches(active, &job).await?;
        if Debouncer::may_overtake(&job, &active.envelope)
            && let Some(by) = Box::pin(overtaken(&self.records, &job, &active.envelope)).await?
        {
            return Err(Stop::Superseded(by));
        }
        Ok(job)
    }

    /// During a deploy, a job of a new type may come to a worker with the old config.
    async fn check_other_workers(&self, active: &mut ActiveJob<'_>) -> Result<(), Stop> {
        let state = &active.envelope.state;
        let has_failed =
            state.failure.as_ref().is_some_and(|failure| failure.error.kind != Kind::UnknownJob);
        if has_failed || state.finished.is_some() || state.cancelled {
            return Ok(());
        }
        if self.workers.any_knows(&active.envelope.job).await.unwrap_or(state.failure.is_none()) {
            active.edit().state.failure = None;
            return Err(Stop::NotOurs);
        }
        Ok(())
    }

    /// A child is a step of its parent, so one that has ended does not run again.
    async fn check_caller(&self, caller: &Caller) -> Result<(), Stop> {
        match self.sleepers.reported(caller).await? {
            None => Ok(()),
            Some(ChildOutcome::Succeeded(result)) => Err(Stop::Finished(Finished { result })),
            Some(_) => Err(Stop::Spare(Some(caller.journal.clone()))),
        }
    }

    async fn debounce(&self, active: &mut ActiveJob<'_>, job: &Arc<JobType>) -> Result<(), Stop> {
        match self.debouncer.submit(job, &active.envelope).await? {
            Debounced::Delayed => return Err(Stop::Spare(None)),
            Debounced::Superseded(by) => return Err(Stop::Superseded(by)),
            Debounced::Due => active.edit().state.debounced = true,
        }
        Ok(())
    }

    async fn watch_age(&self, active: &ActiveJob<'_>) {
        let due = active.delivery.sent.max(active.envelope.not_before.unwrap_or_default());
        let waited = active.delivery.received - due;
        self.stats.received(active.queue, waited);
        let config = &active.setup.config;
        self.ages.note(config, active.queue, waited).await;
        if let Some(queued) = active.envelope.state.queued {
            self.ages.note_in_line(config, active.queue, active.delivery.received - queued).await;
        }
    }

    fn check_time(&self, active: &ActiveJob<'_>, job: &JobType) -> Result<(), Stop> {
        let (envelope, now) = (&active.envelope, self.records.now());
        if let Some(due) = envelope.not_before.filter(|due| *due > now) {
            return Err(Stop::Wait(due - now));
        }
        if let Some(error) = expiry(envelope, job, now) {
            return Err(Stop::Dead(error));
        }
        let needs_order = !active.fifo && active.setup.config.is_fifo(&job.queue);
        if needs_order || job.queue != active.queue && !active.permit.serves(&job.queue) {
            return Err(Stop::Forward);
        }
        Ok(())
    }

    fn check_history(&self, active: &ActiveJob<'_>) -> Result<(), Stop> {
        let (envelope, config) = (&active.envelope, &active.setup.config);
        if envelope.state.depth.saturating_sub(envelope.state.depth_from) > config.max_depth {
            let message = format!(
                "{} jobs in a row each enqueued the next; end the loop, or raise `max_depth`",
                config.max_depth
            );
            return Err(Stop::Dead(Fault::new(Kind::Depth, message)));
        }
        // Deferrals reset the queue's own count, so the runner keeps this one.
        if envelope.state.lost > limits::SPARE_RECEIVES
            && envelope.state.lost >= config.max_receives()
        {
            return Err(Stop::Dead(redriven()));
        }
        Ok(())
    }

    /// Takes the job off the lists of those that wait for a time, unless it is marked there.
    pub(super) async fn unlist(&self, active: &mut ActiveJob<'_>) -> Result<(), Stop> {
        if !active.may_be_listed() {
            return Ok(());
        }
        let was_hidden = active.was_hidden;
        match self.scheduled.unlist(active.edit(), was_hidden).await? {
            Unlisted::MayRun => active.was_hidden = false,
            marked => return Err(Stop::StandDown(marked)),
        }
        Ok(())
    }

    async fn check_claims(&self, active: &mut ActiveJob<'_>) -> Result<(), Stop> {
        self.unlist(active).await?;
        if active.envelope.unique.is_some() && !active.envelope.state.claimed {
            if !self.unique_keys.claim_late(&active.envelope).await? {
                return Err(Stop::Cancelled("another job holds its unique key"));
            }
            active.edit().state.claimed = true;
        }
        if !self.cron.start_firing(&active.setup.config, &active.envelope).await? {
            return Err(Stop::Cancelled("the schedule's last firing is unfinished"));
        }
        Ok(())
    }

    async fn check_switches(&self, active: &mut ActiveJob<'_>, job: &JobType) -> Result<(), Stop> {
        let mut switches = self.switchboard.current().await;
        // A job that a line has just released must not go back for a switch that is out of date.
        if active.envelope.state.queued.is_some() && switches.may_hold(job) {
            switches = Box::pin(self.switchboard.as_of(active.delivery.received)).await;
        }
        if let Some(reason) = switches.cancellation(&active.envelope) {
            return Err(Stop::Cancelled(reason));
        }
        match switches.paused_since(job) {
            Some(since) if active.fifo => {
                return Err(Stop::Wait(patience(self.records.now() - since)));
            }
            Some(_) => return Err(Stop::Join(Reason::Paused)),
            None => {}
        }
        if !switches.circuits.is_empty() {
            Box::pin(self.check_breakers(active, job, &switches)).await?;
        }
        Ok(())
    }
}

pub(super) async fn acquire_slot(active: &mut ActiveJob<'_>, job: &JobType) -> Result<(), Stop> {
    if active.permit.acquire(job, &active.envelope.payload).await {
        return Ok(());
    }
    // It has had its turn on the queue, so it does not go to the back.
    active.edit().state.first = true;
    Err(Stop::Wait(Duration::ZERO))
}

/// A delayed message that no route took when it was sorted may have one by now.
fn read_again(active: &mut ActiveJob<'_>) {
    let job = &active.envelope;
    let Some(body) = job.state.failure.as_ref().and_then(|failure| failure.body.as_ref()) else {
        return;
    };
    if let Ok(read) = read_message(&active.setup.config, body, &job.id, job.accepted()) {
        let job = active.edit();
        job.job = read.job;
        job.payload = read.payload;
        job.traceparent = read.traceparent;
        job.state.failure = None;
    }
}
