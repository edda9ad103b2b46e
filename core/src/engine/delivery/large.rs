//! An attempt sees and gives whole values. Before it they are fetched, and after it those that have
//! no room in a message are stored.

use std::sync::Arc;

use anyhow::Result;

use super::Processor;
use super::admit::Stop;
use super::process::ActiveJob;
use crate::config::JobType;
use crate::engine::history::kept_json;
use crate::engine::payloads::{BlobGone, NowhereToStore, size_once_stored};
use crate::job::{
    BlobRef, Contact, Envelope, Fault, Health, Json, Kind, Outcome, Report, whole_size,
};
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

/// Tells the breaker of `[payloads]`. Whatever goes wrong there is no fault of the job's.
pub(super) fn note_contact(report: &mut Report, health: Health) {
    let dependency = JobType::PAYLOADS_DEPENDENCY.to_owned();
    report.contacts.retain(|contact| contact.dependency != dependency);
    report.contacts.push(Contact { dependency, health });
}

impl ActiveJob<'_> {
    /// Whether history is to keep only the start of a large result, which could not be stored.
    pub(super) fn is_result_cut(&self) -> bool {
        self.shown_result.as_ref().is_some_and(|shown| BlobRef::of(shown).is_none())
    }
}

impl Processor {
    /// The job as its handler sees it, or the report of an attempt that has failed before its start.
    pub(super) async fn whole(
        &self,
        job: &Envelope,
        job_type: &JobType,
    ) -> Result<Result<Arc<Envelope>, Box<Report>>, Stop> {
        let size = whole_size(&job.payload);
        if size > job_type.memory.0 {
            let size = limits::bytes(size);
            let message =
                format!("the payload of {size} does not fit the job's memory; raise `memory`");
            let outcome = Outcome::retry(Fault::new(Kind::Memory, message));
            return Ok(Err(Box::new(outcome.into())));
        }
        let gone = match self.outbox.payloads.whole(job).await.map_err(|error| error.downcast()) {
            Ok(whole) => return Ok(Ok(whole.into())),
            Err(Err(error)) => {
                let mut report = Report::from(self.failed_transfer(&error));
                note_contact(&mut report, Health::DOWN);
                return Ok(Err(report.into()));
            }
            Err(Ok(gone @ BlobGone(_))) => gone,
        };
        if self.outbox.payloads.has_ended(job, &gone.0).await? {
            tracing::info!(job = job.job, id = job.id, "not run: the job has ended before");
            return Err(Stop::Spare(None));
        }
        Err(Stop::Dead(Fault::new(Kind::BadMessage, gone)))
    }

    fn failed_transfer(&self, error: &anyhow::Error) -> Outcome {
        let secrets = &self.setup.config().secrets;
        let message = secrets.shorten(&format!("{error:#}"), limits::ERROR_MESSAGE);
        Outcome::retry(Fault::new(Kind::Error, message))
    }

    /// An attempt whose values cannot be stored has failed.
    pub(super) async fn store_large(&self, active: &mut ActiveJob<'_>, report: &mut Report) {
        match self.try_store_large(active, report).await {
            // History alone may have gone without, which says nothing good of the server.
            Ok(()) if active.is_result_cut() => {}
            Ok(()) => note_contact(report, Health::Up),
            Err(error) if error.is::<NowhereToStore>() => {
                report.outcome = Outcome::Permanent(Fault::new(Kind::ResultSize, error));
            }
            Err(error) => {
                report.outcome = self.failed_transfer(&error);
                note_contact(report, Health::DOWN);
            }
        }
    }

    async fn try_store_large(&self, active: &mut ActiveJob<'_>, report: &mut Report) -> Result<()> {
        for next in &mut report.effects.follow_ups {
            self.outbox.payloads.shrink(&mut next.envelope).await?;
        }
        match &mut report.outcome {
            Outcome::Suspend(suspension) => {
                for child in &mut suspension.children {
                    self.outbox.payloads.shrink(child).await?;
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
            active.shown_result = Some(match self.outbox.payloads.store(&shown).await {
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
            true => self.outbox.payloads.store(result).await?,
            false => active.shown_result.clone().unwrap_or_default(),
        };
        Ok(())
    }

    /// For a job that has succeeded, and has handed its result on.
    pub(super) async fn release_blobs(&self, active: &ActiveJob<'_>, result: &Json) {
        let history = active.setup.config.history_of(&active.envelope.job);
        let until = history.map(|kept| self.records.now() + kept);
        let shown = active.shown_result.as_ref().unwrap_or(result);
        self.outbox.payloads.release_result(shown, until).await;
        if shown.get() != result.get() {
            self.outbox.payloads.release_result(result, None).await;
        }
        self.outbox.payloads.release_job(&active.envelope).await;
    }
}
