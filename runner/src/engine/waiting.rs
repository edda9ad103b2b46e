//! The two ways to make a job wait: hide its message, or send a delayed copy and delete it.
//!
//! Hiding keeps a FIFO group's order, but uses up receives and retention. A copy resets both.

use std::time::Duration;

use anyhow::Result;

use super::admit::patience;
use super::process::Case;
use super::{Engine, Settlement};
use crate::job::Envelope;
use crate::limits;
use crate::time::SECOND;

impl Engine {
    /// Whether the message can be hidden for `wait` with no risk that the queue ends the job.
    pub(super) async fn may_hide(&self, case: &Case<'_>, wait: Duration) -> bool {
        let (state, delivery) = (self.outbox.settings(case.queue).await, case.delivery);
        let hidden = self.now() - delivery.received + wait;
        // A queue that someone else set up may redrive sooner than the config would.
        let receives_left = state.max_receives.is_none_or(|most| {
            delivery.receives.saturating_mul(2) < most || case.fifo && delivery.receives + 10 < most
        });
        let kept = state.retention.is_none_or(|kept| self.now() - delivery.sent + wait < kept / 2);
        receives_left && kept && (case.fifo || hidden <= limits::HIDING)
    }

    /// Brings the job back after `wait`, at no cost in attempts.
    pub(super) async fn defer(&self, case: &mut Case<'_>, wait: Duration) -> Result<Settlement> {
        if case.fifo {
            // These floors add up to a queue's retention over its thousand receives.
            let floor = SECOND * case.delivery.receives.min(limits::MOST_RECEIVES).pow(2) / 280;
            if self.may_hide(case, wait.max(floor)).await {
                return Ok(Settlement::Hide(wait.max(floor).min(limits::HIDING)));
            }
        }
        let due = self.now() + wait;
        let envelope = case.edit();
        envelope.not_before = envelope.not_before.max(Some(due));
        self.resend_or_hide(case, wait).await
    }

    pub(super) async fn snooze(&self, case: &mut Case<'_>, wait: Duration) -> Result<Settlement> {
        let due = self.now() + wait;
        let envelope = case.edit();
        (envelope.not_before, envelope.parked) = (Some(due), None);
        if case.fifo {
            self.records.write([self.progress(case, None, false)]).await?;
        }
        self.defer(case, wait).await
    }

    /// Defers a job that cannot go on because the store or the queue is in trouble.
    pub(super) async fn wait_out(
        &self,
        case: &mut Case<'_>,
        error: &anyhow::Error,
    ) -> Result<Settlement> {
        let Envelope { id, job, since, .. } = &*case.envelope;
        tracing::warn!(job, id, "the job must wait: {error:#}");
        let wait = patience(self.now() - *since);
        self.defer(case, wait).await
    }

    pub(super) async fn resend(&self, case: &Case<'_>) -> Result<Settlement> {
        self.dispatch_all(vec![(*case.envelope).clone()]).await?;
        Ok(Settlement::Delete)
    }

    pub(super) async fn resend_or_hide(
        &self,
        case: &mut Case<'_>,
        wait: Duration,
    ) -> Result<Settlement> {
        let Err(error) = self.resend(case).await else { return Ok(Settlement::Delete) };
        // A timer needs the store. Without it, the job can still hop along the queue.
        if wait > limits::QUEUE_DELAY && self.hop(&case.envelope).await.is_ok() {
            return Ok(Settlement::Delete);
        }
        if wait < 10 * SECOND {
            return Err(error);
        }
        tracing::warn!(
            job = case.envelope.job,
            id = case.envelope.id,
            "cannot send a delayed copy: {error:#}"
        );
        Ok(Settlement::Hide(wait.min(limits::HIDING)))
    }
}
