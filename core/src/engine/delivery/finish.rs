//! Ends a delivery whose job has succeeded, or has failed for good.

use std::time::Duration;

use anyhow::Result;

use super::Processor;
use super::process::ActiveJob;
use crate::backend::{Settlement, Write};
use crate::config::DLQ;
use crate::engine::batch::BatchClosed;
use crate::engine::history::{Children, kept_json};
use crate::engine::records::keys;
use crate::engine::steps::Journals;
use crate::job::{BlobRef, Fault, Finished, Kind, Outcome, Report, State};

impl Processor {
    pub(super) async fn succeed(
        &self,
        active: &mut ActiveJob<'_>,
        mut report: Report,
    ) -> Result<Settlement> {
        let config = &active.setup.config;
        let mut record = self.endings.record_of(config, &active.envelope, State::Succeeded).await;
        // A job that had finished before has no report of its own.
        if let Some((record, _)) =
            record.as_mut().filter(|_| active.envelope.state.finished.is_none())
        {
            let attempt = active.record_attempt(&mut report, record.ended);
            record.attempts.push(attempt);
        }
        let (Outcome::Ok(result), mut effects) = (report.outcome, report.effects) else {
            unreachable!("only a success comes here")
        };
        if let Some(journal) = &active.journal {
            journal.complete(&mut effects);
        }
        if report.traceparent.is_some() {
            effects
                .follow_ups
                .iter_mut()
                .for_each(|next| next.envelope.traceparent.clone_from(&report.traceparent));
            active.edit().traceparent = report.traceparent;
        }
        let job = &active.envelope;
        let quiet = effects.is_empty();
        let is_plain = job.chain.is_empty()
            && job.state.member.is_none()
            && job.unique.is_none()
            && job.state.firing.is_none()
            && job.state.caller.is_none();
        let mut children = Children::default();
        if !(quiet && is_plain) {
            match Box::pin(self.endings.follow_through(job, &result, effects)).await {
                Ok(sent) => children = sent,
                Err(error) => {
                    // The copy carries the result, so the job need not run again. Follow-ups would not fit.
                    let finished = quiet.then_some(Finished { result });
                    return Box::pin(self.end_later(active, finished, error)).await;
                }
            }
        }
        if active.journal.is_some() || active.envelope.state.resumed > 0 {
            Box::pin(self.end_journal(active)).await;
        }
        let job = &active.envelope;
        if job.state.attempts > 0 || job.state.run > 0 {
            // A write that seemed to fail may have listed it.
            let listing = (job.state.attempts > 0).then(|| Write::delete(keys::retrying(job)));
            // A listing that stays would show the job as retrying. So a copy carries the result
            // until the store is back, where that repeats nothing.
            let can_wait = listing.is_some() && quiet && is_plain && !active.fifo;
            let discard = self.endings.discard_records(job, listing.into_iter().collect());
            if let Err(error) = Box::pin(discard).await
                && can_wait
            {
                return Box::pin(self.end_later(active, Some(Finished { result }), error)).await;
            }
        }
        if job.has_blobs() || BlobRef::of(&result).is_some() {
            Box::pin(self.release_blobs(active, &result)).await;
        }
        if let Some((mut record, kept)) = record {
            let shown = active.shown_result.as_ref().unwrap_or(&result);
            record.result = Some(kept_json(shown, usize::MAX, &config.secrets).0);
            record.truncated |= active.is_result_cut();
            record.children = children;
            self.history.note(&record, kept);
        }
        Ok(Settlement::Delete)
    }

    /// The job has succeeded whether or not this works.
    async fn end_journal(&self, active: &mut ActiveJob<'_>) {
        let ended = match active.journal.take() {
            Some(journal) => journal.end().await,
            None => Journals(&self.records).end(&active.envelope).await,
        };
        if let Err(error) = ended {
            tracing::warn!(id = active.envelope.id, "cannot close the job's journal: {error:#}");
        }
    }

    /// For a job whose follow-ups or counts could not be made.
    pub(super) async fn end_later(
        &self,
        active: &mut ActiveJob<'_>,
        finished: Option<Finished>,
        error: anyhow::Error,
    ) -> Result<Settlement> {
        if let Some(closed) = error.downcast_ref::<BatchClosed>() {
            return self.dead_letter(active, Fault::new(Kind::Permanent, closed)).await;
        }
        active.edit().state.finished = finished;
        active.edit().stamp_version();
        self.wait_out(active, &error).await
    }

    /// Sends the job to the DLQ. Its message may go only after that.
    pub(super) async fn dead_letter(
        &self,
        active: &ActiveJob<'_>,
        error: Fault,
    ) -> Result<Settlement> {
        let mut dead = (*active.envelope).clone();
        if dead.state.failure.is_none() {
            dead = dead.failed(error.clone(), self.records.now());
        }
        self.outbox.send_one(DLQ, &dead, Duration::ZERO).await?;
        tracing::error!(
            job = dead.job,
            id = dead.id,
            attempt = dead.state.attempts,
            "failed for good: {error}"
        );
        self.stats.dead(&active.setup.config, &dead.job, self.records.now());
        Ok(Settlement::Delete)
    }
}
