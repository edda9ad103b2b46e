//! Ends a delivery whose job has succeeded, or has failed for good.

use std::time::Duration;

use anyhow::Result;

use super::Processor;
use super::process::ActiveJob;
use crate::backend::{Settlement, Write};
use crate::config::DLQ;
use crate::engine::batch::BatchClosed;
use crate::engine::history::{Children, kept_json};
use crate::engine::plugin_store::Steps;
use crate::engine::records::keys;
use crate::job::{Fault, Finished, Kind, Outcome, Report, State};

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
        let has_steps =
            active.setup.config.jobs.get(&active.envelope.job).is_some_and(|job| job.once);
        let mut held = Vec::new();
        if has_steps {
            match Box::pin(Steps(&self.records).add_held(&active.envelope, &mut effects)).await {
                Ok(removals) => held = removals,
                Err(error) => return Box::pin(self.wait_out(active, &error)).await,
            }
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
            && job.state.firing.is_none();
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
        if !held.is_empty() || job.state.attempts > 0 || job.state.run > 0 {
            // A write that seemed to fail may have listed it.
            held.extend((job.state.attempts > 0).then(|| Write::delete(keys::retrying(job))));
            Box::pin(self.endings.discard_records(job, held)).await;
        }
        if let Some((mut record, kept)) = record {
            record.result = Some(kept_json(&result, usize::MAX, &config.secrets).0);
            record.children = children;
            self.history.note(&record, kept);
        }
        Ok(Settlement::Delete)
    }

    /// For a job that has succeeded, and whose follow-ups or counts could not be made.
    async fn end_later(
        &self,
        active: &mut ActiveJob<'_>,
        finished: Option<Finished>,
        error: anyhow::Error,
    ) -> Result<Settlement> {
        if let Some(closed) = error.downcast_ref::<BatchClosed>() {
            return self.dead_letter(active, Fault::new(Kind::Permanent, closed)).await;
        }
        active.edit().state.finished = finished;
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
