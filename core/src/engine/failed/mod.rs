//! The failed-job store. A failure stays until someone retries or forgets it.

mod causes;
mod dead_letters;
mod repair;
mod search;

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use causes::{Cause, Causes};
pub use dead_letters::{DeadLetters, redriven};
pub use repair::{Edit, Unrepaired};
pub use search::{Failures, Filter};

use crate::backend::{Counts, Range};
use crate::engine::batch::Batches;
use crate::engine::history::{AttemptRecord, History};
use crate::engine::payloads::Payloads;
use crate::engine::ports::LiveSetup;
use crate::engine::records::{Kept, Records, keys};
use crate::engine::send::Producer;
use crate::engine::steps::{Journals, Sleepers};
use crate::job::{Envelope, Facts, Failure, Json, State, json, parse_json};
use crate::limits;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failed {
    pub job: Envelope,
    /// What it is counted under.
    pub subject: String,
    /// Once it has been edited, the payload that it failed with, as history will keep it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_with: Option<Json>,
}

impl Failed {
    pub fn failure(&self) -> &Failure {
        self.job.state.failure.as_ref().expect("only a job with a failure is stored")
    }

    /// The payload; for a message that was no job, its body.
    pub fn payload(&self) -> Json {
        match &self.failure().body {
            Some(body) if self.job.job.is_empty() => json(body),
            _ => self.job.payload.clone(),
        }
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts { error: Some(&self.failure().error), ..Facts::of(&self.job, State::Failed) }
    }

    /// What an editor starts from: a body that is JSON is shown as JSON.
    pub fn editable_payload(&self) -> Json {
        let body = self.failure().body.as_ref().filter(|_| self.job.job.is_empty());
        body.and_then(|body| parse_json(body).ok()).unwrap_or_else(|| self.payload())
    }
}

impl Kept<Failed> {
    /// As it was when the job failed, whatever has been edited since.
    fn run_key(&self) -> &str {
        self.sort.split(' ').nth(1).unwrap_or_default()
    }
}

pub struct FailedJobs {
    setup: LiveSetup,
    records: Records,
    producer: Producer,
    batches: Batches,
    history: Arc<History>,
    sleepers: Arc<Sleepers>,
    payloads: Payloads,
}

impl FailedJobs {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        producer: Producer,
        batches: Batches,
        history: Arc<History>,
        sleepers: Arc<Sleepers>,
    ) -> Self {
        let payloads = Payloads::new(setup.clone(), records.clone());
        Self { setup, records, producer, batches, history, sleepers, payloads }
    }

    /// The job's latest failure.
    pub async fn find(&self, id: &str) -> Result<Option<Kept<Failed>>> {
        let failures = self.with_id(id).await?.into_iter();
        Ok(failures.max_by_key(|failed| (failed.job.accepted(), failed.job.state.run)))
    }

    /// Several jobs may have been given one id.
    pub async fn with_id(&self, id: &str) -> Result<Vec<Kept<Failed>>> {
        let prefix = format!("{} ", limits::shorten(id, limits::KEY));
        self.records.scan(keys::FAILED, Range::prefix(&prefix)).all().await
    }

    /// The failure with its whole payload, to show or to replay. It cannot be retried in this form.
    pub async fn whole(&self, failed: &Failed) -> Result<Failed> {
        let mut whole = failed.clone();
        let job = &mut whole.job;
        self.payloads.load_if_kept(&mut job.payload).await?;
        if let Some(previous) = &mut job.state.previous {
            self.payloads.load_if_kept(previous).await?;
        }
        Ok(whole)
    }

    /// By subject.
    pub async fn counts(&self) -> Result<Counts> {
        let mut counts = self.records.counter(&keys::failure_counts()).await?;
        counts.retain(|_, count| *count > 0);
        Ok(counts)
    }

    pub async fn history(&self, failed: &Kept<Failed>) -> Result<Vec<AttemptRecord>> {
        Ok(self
            .records
            .get(&keys::failure_history(&failed.job.id, failed.run_key()))
            .await?
            .map(|kept| kept.value)
            .unwrap_or_default())
    }

    /// That of the last attempt.
    pub async fn recording(&self, failed: &Kept<Failed>) -> Result<Option<Json>> {
        Ok(self
            .records
            .get(&keys::recording(&failed.job.id, failed.run_key()))
            .await?
            .map(|kept| kept.value))
    }

    /// The keys of the `once` steps that a retry would skip.
    pub async fn steps_done(&self, failed: &Failed) -> Result<Vec<String>> {
        Journals(&self.records).done(&failed.job).await
    }

    /// The payload before the first edit.
    pub async fn original_payload(&self, id: &str) -> Result<Option<Json>> {
        Ok(self.records.get(&keys::original_payload(id)).await?.map(|kept| kept.value))
    }
}
