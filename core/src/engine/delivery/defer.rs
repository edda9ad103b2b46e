//! The two ways to make a job wait for a set time: hide its message, or send a delayed copy and delete it.
//!
//! Hiding keeps a FIFO group's order, but uses up receives and retention. A copy resets both.

use std::time::Duration;

use anyhow::Result;

use super::Processor;
use super::admit::patience;
use super::process::ActiveJob;
use crate::backend::Settlement;
use crate::job::Envelope;
use crate::limits;
use crate::time::SECOND;

/// Each wait on a FIFO queue uses up a receive, and the queue allows a thousand. So the waits must
/// grow, such that the receives last about as long as the queue keeps a message.
fn shortest_fifo_wait(receives: u32) -> Duration {
    // The squares of 1 to n add up to about n³/3.
    let most = limits::MOST_RECEIVES;
    limits::RETENTION / (most.pow(3) / 3) * receives.min(most).pow(2)
}

impl Processor {
    /// Whether the message can be hidden for `wait` with no risk that the queue ends the job.
    pub(super) async fn may_hide(&self, active: &ActiveJob<'_>, wait: Duration) -> bool {
        let state = self.outbox.queues.settings(active.queue, active.fifo).await;
        let delivery = active.delivery;
        let hidden = self.records.now() - delivery.received + wait;
        // A queue that someone else set up may redrive sooner than the config would.
        let receives_left = state.max_receives.is_none_or(|most| {
            delivery.receives.saturating_mul(2) < most
                || active.fifo && delivery.receives + 10 < most
        });
        let kept =
            state.retention.is_none_or(|kept| self.records.now() - delivery.sent + wait < kept / 2);
        receives_left && kept && (active.fifo || hidden <= limits::HIDING)
    }

    /// Brings the job back after `wait`, at no cost in attempts.
    pub(super) async fn defer(
        &self,
        active: &mut ActiveJob<'_>,
        wait: Duration,
    ) -> Result<Settlement> {
        self.release_journal(active).await;
        if active.fifo {
            let floor = shortest_fifo_wait(active.delivery.receives);
            if self.may_hide(active, wait.max(floor)).await {
                return Ok(Settlement::Hide(wait.max(floor).min(limits::HIDING)));
            }
        }
        let due = self.records.now() + wait;
        let envelope = active.edit();
        envelope.not_before = envelope.not_before.max(Some(due));
        self.resend_or_hide(active, wait).await
    }

    pub(super) async fn snooze(
        &self,
        active: &mut ActiveJob<'_>,
        wait: Duration,
    ) -> Result<Settlement> {
        let due = self.records.now() + wait;
        let envelope = active.edit();
        (envelope.not_before, envelope.state.parked) = (Some(due), None);
        envelope.state.retry_listed = true;
        let listing = self.retry_listing(active, None);
        if active.fifo {
            self.records.write([self.retry_state(active, None, false), listing]).await?;
        } else if let Err(error) = self.records.write([listing]).await {
            tracing::warn!(id = active.envelope.id, "cannot list the snoozed job: {error:#}");
        }
        self.defer(active, wait).await
    }

    /// Defers a job that cannot go on because the store or the queue is in trouble.
    pub(super) async fn wait_out(
        &self,
        active: &mut ActiveJob<'_>,
        error: &anyhow::Error,
    ) -> Result<Settlement> {
        let Envelope { id, job, since, .. } = &*active.envelope;
        tracing::warn!(job, id, "the job must wait: {error:#}");
        // The waits double. The queue may deliver any copy twice, so many copies would multiply.
        let wait = patience((self.records.now() - *since).saturating_mul(4));
        self.defer(active, wait).await
    }

    /// Sends the job back to the queue that it came from, for a worker that knows its type.
    pub(super) async fn leave_to_others(&self, active: &mut ActiveJob<'_>) -> Result<Settlement> {
        // Other jobs wait for one that has a turn, or that heads a group.
        let wait = if active.fifo || !active.envelope.state.turns.is_empty() {
            SECOND / 20
        } else {
            patience(self.records.now() - active.envelope.due_since()).min(10 * SECOND)
        };
        if active.fifo {
            return self.defer(active, wait).await;
        }
        // The store may know of attempts that this message has made.
        active.edit().state.unsure |= active.delivery.receives > 1;
        self.outbox.send_one(active.queue, &active.envelope, wait).await?;
        Ok(Settlement::Delete)
    }

    pub(super) async fn resend(&self, active: &ActiveJob<'_>) -> Result<Settlement> {
        self.outbox.dispatch_one(&active.envelope).await?;
        Ok(Settlement::Delete)
    }

    pub(super) async fn resend_or_hide(
        &self,
        active: &mut ActiveJob<'_>,
        wait: Duration,
    ) -> Result<Settlement> {
        let Err(error) = self.resend(active).await else { return Ok(Settlement::Delete) };
        // A timer needs the store. Without it, the job can still hop along the queue.
        if wait > limits::QUEUE_DELAY && self.outbox.hop(&active.envelope).await.is_ok() {
            return Ok(Settlement::Delete);
        }
        if wait < 10 * SECOND {
            return Err(error);
        }
        tracing::warn!(
            job = active.envelope.job,
            id = active.envelope.id,
            "cannot send a delayed copy: {error:#}"
        );
        Ok(Settlement::Hide(wait.min(limits::HIDING)))
    }
}
