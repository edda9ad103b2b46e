//! Attempts are recorded failures, not receives. A failure writes them; only a redelivery reads them.

use anyhow::Result;

use super::Processor;
use super::admit::Stop;
use super::process::ActiveJob;
use crate::backend::{Settlement, Write};
use crate::config::{AlertOn, JobType};
use crate::engine::history::{AttemptRecord, RetryState};
use crate::engine::records::{IN_TRANSIT, keys, put};
use crate::engine::send::{Listing, Retry};
use crate::job::{Fault, Json, Outcome, Reason, Report};
use crate::limits;
use crate::time::{Period, jittered};

impl Processor {
    /// Brings the envelope up to date with what earlier deliveries recorded.
    pub(super) async fn recall(
        &self,
        active: &mut ActiveJob<'_>,
        job: &JobType,
    ) -> Result<(), Stop> {
        // If the store is down, a copy must still know to ask.
        active.edit().state.unsure = true;
        let progress = self.records.get::<RetryState>(&keys::progress(&active.envelope)).await?;
        let (delivery, fifo, envelope) = (active.delivery, active.fifo, active.edit());
        envelope.state.unsure = false;
        let mut explained = 0;
        if let Some(progress) = &progress {
            envelope.state.attempts = envelope.state.attempts.max(progress.attempts);
            envelope.state.renewed = envelope.state.renewed.max(progress.renewed);
            envelope.not_before = envelope.not_before.max(progress.not_before);
            envelope.state.retry_listed = true;
            envelope.state.met_outage |= progress.met_outage;
            if progress.message == delivery.message_id {
                (explained, envelope.state.lost) = (progress.receives, 0);
            }
        }
        // On a FIFO queue every wait is a receive, so its receives say nothing.
        if !fifo {
            envelope.state.lost =
                envelope.state.lost.saturating_add(delivery.receives.saturating_sub(explained + 1));
        }
        let spent =
            progress.filter(|progress| progress.dead || envelope.spent_attempts() >= job.attempts);
        spent
            .and_then(|progress| progress.value.error)
            .map_or(Ok(()), |error| Err(Stop::Dead(error)))
    }

    pub(super) fn retry_state(
        &self,
        active: &ActiveJob<'_>,
        error: Option<Fault>,
        dead: bool,
    ) -> Write {
        let attempts = active.envelope.state.attempts;
        let not_before = active.envelope.not_before;
        let (message, receives) = (active.delivery.message_id.clone(), active.delivery.receives);
        let progress = RetryState {
            attempts,
            not_before,
            message,
            receives,
            error,
            dead,
            met_outage: active.envelope.state.met_outage,
            renewed: active.envelope.state.renewed,
        };
        put(keys::progress(&active.envelope), &progress)
            .until(not_before.unwrap_or_default().max(self.records.now()) + IN_TRANSIT)
    }

    /// Counts a failed attempt, and retries the job or sends it to the DLQ. With a `line`, the
    /// retry waits there, where `resume --dependency` can reach it.
    pub(super) async fn fail(
        &self,
        active: &mut ActiveJob<'_>,
        job: &JobType,
        mut report: Report,
        line: Option<Reason>,
    ) -> Result<Settlement> {
        self.release_journal(active).await;
        let record = active.record_attempt(&mut report, self.records.now());
        let attempt = active.envelope.state.attempts.saturating_add(1);
        let spent = active.envelope.spent_attempts().saturating_add(1);
        let may_retry = spent < job.attempts && attempt < limits::ATTEMPTS;
        let (error, wait) = match report.outcome.clone() {
            Outcome::Retry { error, after } if may_retry => (
                error,
                Some(jittered(after.unwrap_or(job.backoff_after(spent))).min(limits::DELAY)),
            ),
            outcome => (outcome.error().expect("only a failure comes here").clone(), None),
        };
        let (now, envelope) = (self.records.now(), active.edit());
        (envelope.state.attempts, envelope.not_before, envelope.state.parked) =
            (attempt, wait.map(|wait| now + wait), None);

        let mut writes = self.attempt_writes(active, record, wait.is_none(), report.recording);
        let is_listed = wait.is_some() && line.is_none();
        if is_listed {
            writes.push(self.retry_listing(active, Some(error.clone())));
        } else if attempt > 1 {
            // A write that seemed to fail may have listed it.
            writes.push(Write::delete(keys::retrying(&active.envelope)));
        }
        let recorded = self.records.write(writes).await;
        active.edit().state.retry_listed = is_listed && recorded.is_ok();
        let (id, name) = (&active.envelope.id, &job.name);
        if let Err(error) = &recorded {
            tracing::warn!(job = name, id, attempt, "cannot record the attempt: {error:#}");
        }
        let Some(wait) = wait else { return self.dead_letter(active, error).await };
        tracing::warn!(job = name, id, attempt, "{error}; retry in {}", Period::rounded(wait));
        if job.alert_on == AlertOn::Attempt && recorded.is_ok() {
            self.alerts.raise_for_attempt(&active.setup.config, &active.envelope, error).await;
        }
        if let Some(reason) = line {
            return self.wait_in_line(active, reason).await;
        }
        // With no record, only a copy can carry the count. On a FIFO queue, order matters more.
        let prefers_hiding = active.fifo
            || recorded.is_ok() && self.outbox.queues.has_room_to_hide(active.queue, now).await;
        if prefers_hiding && self.may_hide(active, wait).await {
            return Ok(Settlement::Hide(wait.min(limits::HIDING)));
        }
        self.resend_or_hide(active, wait).await
    }

    /// Lists the job as waiting for its `not_before`, after a failure or a snooze.
    pub(super) fn retry_listing(&self, active: &ActiveJob<'_>, error: Option<Fault>) -> Write {
        let retry = Retry {
            error,
            at: self.records.now(),
            queue: active.queue.into(),
            receipt: active.delivery.receipt.clone(),
        };
        Listing::new((*active.envelope).clone(), Some(retry)).write()
    }

    fn attempt_writes(
        &self,
        active: &ActiveJob<'_>,
        record: AttemptRecord,
        dead: bool,
        recording: Option<Json>,
    ) -> Vec<Write> {
        let (envelope, now) = (&active.envelope, self.records.now());
        let run_key = envelope.run_key();
        let key = keys::attempt(&envelope.id, &run_key, record.attempt);
        let mut writes = vec![self.retry_state(active, record.error.clone(), dead)];
        writes.push(put(key, &record).until(envelope.not_before.unwrap_or(now) + IN_TRANSIT));
        writes.extend(recording.map(|recording| {
            put(keys::recording(&envelope.id, &run_key), &recording)
                .until(now + limits::RECORDINGS_KEPT)
        }));
        writes
    }
}
