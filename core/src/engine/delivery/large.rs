//! An attempt sees and gives whole values. Before it they are fetched, and after it those that have
//! no room in a message are stored.

use std::sync::Arc;

use anyhow::Result;

use super::Processor;
use super::admit::Stop;
use super::process::ActiveJob;
use crate::engine::history::kept_json;
use crate::engine::payloads::{BlobGone, NowhereToStore, size_once_stored};
use crate::job::{Envelope, Fault, Json, Kind, Outcome, Report};
use crate::limits;

/// Whether the attempt has given something that must be stored.
pub(super) fn has_large(report: &Report) -> bool {
    let is_large = |job: &Envelope| size_once_stored(job).is_some();
    let in_outcome = match &report.outcome {
        Outcome::Ok(result) => result.get().len() > limits::JOB,
        Outcome::Suspend(suspension) => suspension.children.iter().any(is_large),
        _ => false,
    };
    in_outcome || report.effects.follow_ups.iter().any(|next| is_large(&next.envelope))
}

impl Processor {
    pub(super) async fn whole(&self, job: &Envelope) -> Result<Arc<Envelope>, Stop> {
        let gone = match self.payloads.whole(job).await {
            Ok(whole) => return Ok(whole.into()),
            Err(error) => error.downcast::<BlobGone>()?,
        };
        if self.payloads.has_ended(job, &gone.0).await? {
            tracing::info!(job = job.job, id = job.id, "not run: the job has ended before");
            return Err(Stop::Spare(None));
        }
        Err(Stop::Dead(Fault::new(Kind::BadMessage, gone)))
    }

    /// An attempt whose values cannot be stored has failed.
    pub(super) async fn store_large(&self, active: &mut ActiveJob<'_>, report: &mut Report) {
        let Err(error) = self.try_store_large(active, report).await else { return };
        let message =
            active.setup.config.secrets.shorten(&format!("{error:#}"), limits::ERROR_MESSAGE);
        report.outcome = match error.is::<NowhereToStore>() {
            true => Outcome::Permanent(Fault::new(Kind::ResultSize, message)),
            false => Outcome::retry(Fault::new(Kind::Error, message)),
        };
    }

    async fn try_store_large(&self, active: &mut ActiveJob<'_>, report: &mut Report) -> Result<()> {
        for next in &mut report.effects.follow_ups {
            self.payloads.shrink(&mut next.envelope).await?;
        }
        match &mut report.outcome {
            Outcome::Suspend(suspension) => {
                for child in &mut suspension.children {
                    self.payloads.shrink(child).await?;
                }
            }
            Outcome::Ok(result) if result.get().len() > limits::JOB => {
                self.store_result(active, result).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// It is stored only for those who will read it, and once unless it holds a secret.
    async fn store_result(&self, active: &mut ActiveJob<'_>, result: &mut Json) -> Result<()> {
        let (job, config) = (&active.envelope, &active.setup.config);
        let is_passed_on =
            !job.chain.is_empty() || job.state.member.is_some() || job.state.caller.is_some();
        let shown =
            config.history_of(&job.job).map(|_| kept_json(result, usize::MAX, &config.secrets).0);
        let shown = shown.filter(|shown| !is_passed_on || shown.get() != result.get());
        if let Some(shown) = shown {
            active.shown_result = Some(match self.payloads.store(&shown).await {
                Ok(stored) => stored,
                Err(error) if error.is::<NowhereToStore>() => return Err(error),
                // No job's progress depends on its history.
                Err(error) => {
                    tracing::warn!(
                        job = job.job,
                        id = job.id,
                        "history keeps only the result's start: {error:#}"
                    );
                    kept_json(&shown, limits::HISTORY_PAYLOAD, &config.secrets).0
                }
            });
        }
        *result = match is_passed_on {
            true => self.payloads.store(result).await?,
            false => active.shown_result.clone().unwrap_or_default(),
        };
        Ok(())
    }

    /// For a job that has succeeded, and has handed its result on.
    pub(super) async fn release_blobs(&self, active: &ActiveJob<'_>, result: &Json) {
        let history = active.setup.config.history_of(&active.envelope.job);
        let until = history.map(|kept| self.records.now() + kept);
        let shown = active.shown_result.as_ref().unwrap_or(result);
        self.payloads.release_result(shown, until).await;
        if shown.get() != result.get() {
            self.payloads.release_result(result, None).await;
        }
        self.payloads.release_job(&active.envelope).await;
    }
}
