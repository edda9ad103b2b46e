//! The life of one delivery. The worker and the Lambda both come here.
//!
//! A message is deleted only once something else holds the job: a line, a copy, a timer, its
//! suspension, the DLQ, or the record of its end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::admit::Stop;
use super::breakers::Verdict;
use super::capacity::Permit;
use super::{Processor, large};
use crate::backend::{Delivery, Settlement};
use crate::config::JobType;
use crate::engine::batch::Ending;
use crate::engine::debounce::reason_for_superseded;
use crate::engine::flow::{CANCELLED, Slot, TurnUse};
use crate::engine::history::AttemptRecord;
use crate::engine::ports::{Code, Control, Invocation, Setup};
use crate::engine::send::Unlisted;
use crate::engine::steps::{Session, Taken};
use crate::job::{Envelope, Fault, Finished, Health, Json, Kind, Outcome, Progress, Report, Turn};
use crate::time::{MINUTE, Period, SECOND, Time, doubled, jittered};

/// A delivery that is being worked on.
pub(super) struct ActiveJob<'a> {
    pub setup: &'a Setup,
    pub queue: &'a str,
    pub fifo: bool,
    pub delivery: &'a Delivery,
    /// With what the store knows of its attempts.
    pub envelope: Arc<Envelope>,
    pub permit: Permit,
    pub slot: Option<Slot>,
    /// The dependencies that this attempt probes.
    pub probing: Vec<String>,
    pub spent_turns: Vec<(Turn, TurnUse)>,
    /// An earlier delivery may have listed the job for a retry, and hidden this message.
    pub was_hidden: bool,
    /// What the attempt last said, once it has ended.
    pub progress: Option<Progress>,
    /// The job's journal, from the end of an attempt that has taken it until it is given back.
    pub journal: Option<Box<Taken>>,
    /// What history is to keep of a large result, where that is not the result itself.
    pub shown_result: Option<Json>,
    /// The deliveries that were lost before the attempt.
    lost: Option<u32>,
}

impl ActiveJob<'_> {
    pub(super) fn edit(&mut self) -> &mut Envelope {
        Arc::make_mut(&mut self.envelope)
    }

    pub(super) fn may_be_listed(&self) -> bool {
        self.envelope.state.listed || self.envelope.state.retry_listed || self.was_hidden
    }

    /// Takes the report's logs.
    pub(super) fn record_attempt(&self, report: &mut Report, now: Time) -> AttemptRecord {
        let attempt = self.envelope.state.attempts.saturating_add(1);
        AttemptRecord { lost: self.lost, ..AttemptRecord::new(attempt, report, self.progress, now) }
    }
}

/// An attempt that has come to an outcome.
pub(super) struct Ran {
    pub job: Arc<JobType>,
    pub report: Report,
    /// Its hash, if a canary ran the job.
    pub canary: Option<String>,
    began: Time,
    /// It waited for its slot, and so met the end of the function's time.
    is_cut_off: bool,
}

/// Says whether the attempt timed out, and if so that the function's time was too short.
fn blame_the_deadline(report: &mut Report, timeout: Duration) -> bool {
    let Outcome::Retry { error: Fault { kind: Kind::Timeout, message }, .. } = &mut report.outcome
    else {
        return false;
    };
    *message = format!(
        "the function's time ran out after {}; raise the function's timeout",
        Period::rounded(timeout)
    );
    true
}

impl Processor {
    pub async fn process(&self, queue: &str, delivery: &Delivery, permit: Permit) -> Settlement {
        let setup = self.setup.get();
        let settled = async {
            let envelope = Arc::new(self.outbox.open(&setup.config, delivery).await?);
            let was_hidden = delivery.receives > 1 || envelope.state.unsure;
            let fifo = setup.config.is_fifo(queue);
            let mut active = ActiveJob {
                setup: &setup,
                queue,
                fifo,
                delivery,
                envelope,
                permit,
                slot: None,
                probing: Vec::new(),
                spent_turns: Vec::new(),
                was_hidden,
                progress: None,
                journal: None,
                shown_result: None,
                lost: None,
            };
            let settled = self.handle(&mut active).await;
            self.release_journal(&mut active).await;
            if !active.spent_turns.is_empty() {
                Box::pin(self.give_back_turns(&mut active)).await;
            }
            settled
        };
        settled.await.unwrap_or_else(|error| {
            // Growing waits keep a long outage from using up the queue's receives.
            let wait = jittered(doubled(2 * SECOND, delivery.receives, 15 * MINUTE));
            tracing::warn!(
                queue,
                message_id = delivery.message_id,
                "the message stays on the queue: {error:#}"
            );
            Settlement::Hide(wait)
        })
    }

    // The rare paths are boxed, so that each of many waiting jobs stays small.
    async fn handle(&self, active: &mut ActiveJob<'_>) -> Result<Settlement> {
        if active.envelope.is_signal() {
            return Box::pin(self.pass_on_signal(active)).await;
        }
        // A job goes round twice at most, since no canary gets it again.
        loop {
            let mut ran = match self.run(active).await {
                Ok(ran) => ran,
                Err(stop) => return Box::pin(self.turn_away(active, stop)).await,
            };
            if ran.report.outcome.error().is_some_and(|error| error.kind == Kind::Cancelled) {
                return Box::pin(self.end_stopped(active, ran.report)).await;
            }
            if ran.canary.is_none() || !Box::pin(self.excuse_canary(active, &mut ran)).await {
                return self.settle(active, ran).await;
            }
        }
    }

    async fn run(&self, active: &mut ActiveJob<'_>) -> Result<Ran, Stop> {
        let job = self.admit(active).await?;
        let (is_first_try, slots) = (active.is_first_try(), active.permit.most_at_once(&job));
        let choice =
            self.releases.choose(active.setup, &job, &active.envelope, is_first_try, slots);
        let mut choice = choice.await;
        let began = self.records.now();
        let timeout = active.permit.time_for(&job);
        let attempted = self.attempt(active, &job, choice.code.take(), began, timeout).await;
        self.releases.free_slot(&mut choice).await;
        self.release_slots(active).await;
        let mut report = attempted?;
        if large::has_large(&report) {
            Box::pin(self.store_large(active, &mut report)).await;
        }
        let is_late = timeout < job.timeout.0 && blame_the_deadline(&mut report, timeout);
        let is_cut_off = is_late && active.permit.waited;
        if !is_cut_off && report.outcome.error().is_none_or(|error| error.kind != Kind::Cancelled) {
            choice.count(&active.envelope.id, &report);
        }
        Ok(Ran { job, report, canary: choice.canary.clone(), began, is_cut_off })
    }

    async fn settle(&self, active: &mut ActiveJob<'_>, ran: Ran) -> Result<Settlement> {
        let Ran { job, mut report, began, is_cut_off, .. } = ran;
        self.stats.attempt(&job, &report, began);
        self.reporter.note_attempt(&active.envelope, &mut report, began, self.records.now());
        active.spend_turns_on(&report);

        let retry_line = match self.weigh_contacts(active, &job, &report, began).await {
            Verdict::Pays(line) => line,
            Verdict::Excused(stop) => {
                self.reporter.note_free_attempt(&active.envelope, &report, "a dependency is down");
                return Box::pin(self.turn_away(active, stop)).await;
            }
        };
        if is_cut_off {
            self.reporter.note_free_attempt(
                &active.envelope,
                &report,
                "the invocation ran out of time",
            );
            active.edit().state.first = true;
            return Box::pin(self.defer(active, Duration::ZERO)).await;
        }
        match report.outcome {
            Outcome::Ok(_) => self.succeed(active, report).await,
            Outcome::Snooze(wait) => Box::pin(self.snooze(active, wait)).await,
            Outcome::Suspend(_) => Box::pin(self.suspend(active, report)).await,
            Outcome::Retry { .. } | Outcome::Permanent(_) => {
                Box::pin(self.fail(active, &job, report, retry_line)).await
            }
        }
    }

    /// On `Err` the attempt was not made, or does not count.
    async fn attempt(
        &self,
        active: &mut ActiveJob<'_>,
        job: &Arc<JobType>,
        code: Option<Code>,
        began: Time,
        timeout: Duration,
    ) -> Result<Report, Stop> {
        let started = Instant::now();
        let envelope = active.envelope.clone();
        let whole = match envelope.has_blobs() {
            true => Box::pin(self.whole(&envelope, job)).await?,
            false => Ok(envelope.clone()),
        };
        let (records, payloads) = (self.records.clone(), self.outbox.payloads.clone());
        let steps = Arc::new(Session::new(records, payloads, envelope, timeout, active.fifo));
        // A stale message of a job that has slept must run none of its code.
        if active.envelope.state.resumed > 0 {
            Box::pin(self.resume(active, &steps)).await?;
        }
        let control = Arc::<Control>::default();
        let registration = self.running.register(active.envelope.clone(), control.clone(), began);
        let invocation = |envelope| Invocation {
            job: job.clone(),
            code,
            envelope,
            timeout,
            shared: self.shared.clone(),
            steps: steps.clone(),
            time_calls: self.reporter.calls_are_wanted(),
            control: control.clone(),
        };
        let is_fetched = whole.is_ok() && active.envelope.has_blobs();
        let mut report = match whole {
            Ok(whole) => active.setup.sandbox.run(invocation(whole)).await,
            Err(unstarted) => *unstarted,
        };
        drop(registration);
        if is_fetched {
            large::note_contact(&mut report, Health::Up);
        }
        active.progress = *control.progress.lock();
        active.lost = Some(active.envelope.state.lost).filter(|lost| *lost > 0);
        active.permit.note_attempt(job, started.elapsed());
        self.close_session(active, steps.close().await, &report)?;
        let state = &active.envelope.state;
        if state.lost > 0 || state.first || state.queued.is_some() {
            let state = &mut active.edit().state;
            // Whatever lost the earlier deliveries, it was not this job.
            state.lost = 0;
            state.first = false;
            state.queued = None;
        }
        Ok(report)
    }

    async fn release_slots(&self, active: &mut ActiveJob<'_>) {
        active.permit.release();
        if let Some(slot) = active.slot.take() {
            Box::pin(slot.release()).await;
        }
    }

    async fn end_stopped(
        &self,
        active: &mut ActiveJob<'_>,
        mut report: Report,
    ) -> Result<Settlement> {
        active.spend_turns(|_| Some(TurnUse::Unused));
        let Envelope { id, job, .. } = &*active.envelope;
        tracing::info!(job, id, "stopped: {CANCELLED}");
        let attempt = active.record_attempt(&mut report, self.records.now());
        let reason = "it was cancelled while it ran";
        let ended = self.cancel(active, reason, Some(attempt)).await;
        if ended.is_err() {
            active.edit().state.cancelled = true;
        }
        self.delete_if_ended(active, ended).await
    }

    async fn cancel(
        &self,
        active: &mut ActiveJob<'_>,
        reason: &str,
        stopped: Option<AttemptRecord>,
    ) -> Result<()> {
        self.release_journal(active).await;
        self.endings.cancel(&active.envelope, reason, stopped).await?;
        self.jobs.cancel_children(&[&active.envelope]).await
    }

    pub(super) async fn delete_if_ended(
        &self,
        active: &mut ActiveJob<'_>,
        ended: Result<()>,
    ) -> Result<Settlement> {
        match ended {
            Ok(()) => Ok(Settlement::Delete),
            Err(error) => self.wait_out(active, &error).await,
        }
    }

    pub(super) async fn turn_away(
        &self,
        active: &mut ActiveJob<'_>,
        mut stop: Stop,
    ) -> Result<Settlement> {
        self.release_slots(active).await;
        if matches!(stop, Stop::Dead(_) | Stop::Cancelled(_)) {
            match self.unlist(active).await {
                Ok(()) => {}
                // The DLQ's consumer reads the listing too.
                Err(Stop::Unavailable(_)) if matches!(stop, Stop::Dead(_)) => {}
                Err(other) => stop = other,
            }
        }
        if matches!(
            stop,
            Stop::Dead(_)
                | Stop::Finished(_)
                | Stop::Cancelled(_)
                | Stop::StandDown(_)
                | Stop::Superseded(_)
                | Stop::Spare(_)
        ) {
            active.spend_turns(|_| Some(TurnUse::Unused));
        }
        match stop {
            Stop::Join(reason) => self.wait_in_line(active, reason).await,
            Stop::NotOurs => self.leave_to_others(active).await,
            Stop::Wait(wait) => self.defer(active, wait).await,
            Stop::Forward => self.resend(active).await,
            Stop::Dead(error) => self.dead_letter(active, error).await,
            Stop::Finished(Finished { result }) => {
                self.succeed(active, Outcome::Ok(result).into()).await
            }
            Stop::Unavailable(error) => self.wait_out(active, &error).await,
            Stop::Cancelled(why) => {
                let Envelope { id, job, .. } = &*active.envelope;
                tracing::info!(job, id, "not run: {why}");
                let ended = self.cancel(active, why, None).await;
                self.delete_if_ended(active, ended).await
            }
            Stop::Superseded(by) => {
                let ended = self.cancel(active, &reason_for_superseded(&by), None).await;
                self.delete_if_ended(active, ended).await
            }
            Stop::Spare(None) => Ok(Settlement::Delete),
            // Whoever made this message spare may have died before it looked at the wait.
            Stop::Spare(Some(journal)) => {
                let settled = Box::pin(self.sleepers.settle(&journal)).await;
                self.delete_if_ended(active, settled.map(drop)).await
            }
            // Whoever marked the listing may have died before the job's end was made.
            Stop::StandDown(Unlisted::Cancelled) => {
                let ended = self.endings.conclude(&active.envelope, Ending::Cancelled).await;
                self.delete_if_ended(active, ended).await
            }
            Stop::StandDown(_) => Ok(Settlement::Delete),
        }
    }
}
