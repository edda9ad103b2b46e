//! Payloads and results that have no room in a message. Each is stored once, as a blob.
//!
//! SQS cannot be searched for references, so whatever refers to a blob first writes a *hold* on it.
//! `engine/sweeper.rs` removes the holds whose holders are gone, and then the blob.

mod holds;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::value::RawValue;
use tokio::time::timeout;

pub use holds::{Hold, Holder, Sweep};

use super::ports::LiveSetup;
use super::records::Records;
use crate::blobs::{Blobs, Cause, Key};
use crate::job::{BlobRef, Envelope, Json};
use crate::limits::{self, KIB, MIB};
use crate::time::{MINUTE, SECOND};

/// A new blob needs no other hold for this long, which is over twice the longest upload.
const UNHELD: Duration = MINUTE.saturating_mul(10);
/// Of a job that is too large for a message, each payload above this size is stored.
const WORTH_STORING: usize = 64 * KIB;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error(
    "{} is too large for a message, and {why}; add a [payloads] table whose `url` names a bucket, or a folder that every worker and producer shares",
    limits::bytes(*size)
)]
pub struct NowhereToStore {
    size: usize,
    why: &'static str,
}

impl NowhereToStore {
    pub fn unset(size: usize) -> Self {
        Self { size, why: "this backend has nowhere else to keep it" }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the blob {0} is not where [payloads] says; if the sender has or had another [payloads], copy the blobs there and retry the job"
)]
pub struct BlobGone(pub String);

/// The size of a new job's message, if its large payloads are stored. `None` if it fits as it is.
pub fn size_once_stored(job: &Envelope) -> Option<usize> {
    // Most jobs are far below the limit, and need not be encoded twice.
    if job.payload.get().len() < limits::JOB / 4 && job.chain.is_empty() {
        return None;
    }
    let size = job.encode().len();
    let large =
        job.payloads().map(|payload| payload.get().len()).filter(|size| *size > WORTH_STORING);
    let spared: usize = large.map(|size| size - BlobRef::LARGEST).sum();
    (size > limits::JOB).then_some(size - spared)
}

/// An upload or a download may take this long, so that a server which hangs holds no slot for good.
fn transfer_time(bytes: usize) -> Duration {
    limits::BACKEND_CALL + 4 * SECOND * (bytes.min(limits::PAYLOAD) / MIB) as u32
}

#[derive(Clone)]
pub struct Payloads {
    setup: LiveSetup,
    records: Records,
}

impl Payloads {
    pub fn new(setup: LiveSetup, records: Records) -> Self {
        Self { setup, records }
    }

    pub fn blobs(&self) -> Result<Option<std::sync::Arc<dyn Blobs>>> {
        self.setup.get().storage.payloads.clone().transpose().context("cannot open [payloads]")
    }

    /// Returns what stands for the value. Something must hold it within a few minutes.
    pub async fn store(&self, value: &RawValue) -> Result<Json> {
        let (config, size) = (self.setup.config(), value.get().len());
        let blobs = self.blobs()?.ok_or(NowhereToStore::unset(size))?;
        let id = BlobRef::new_id(value);
        self.hold_upload(&id, self.records.now() + UNHELD).await?;
        let put = blobs.put(Key::new(&id)?, value.get().as_bytes().to_vec().into());
        let put = timeout(transfer_time(size), put).await;
        match put.context("the upload to [payloads] took too long")? {
            Err(error) if error.cause == Cause::Missing => {
                let why = match config.payloads {
                    Some(_) => "the bucket in [payloads] does not exist",
                    None => "the Terraform module has made no bucket for it",
                };
                return Err(NowhereToStore { size, why }.into());
            }
            stored => stored.context("cannot write to [payloads]")?,
        }
        Ok(BlobRef::stand_in(&id, value, config.key_fields()))
    }

    /// Makes a job that has passed the check fit a message.
    pub async fn shrink(&self, job: &mut Envelope) -> Result<()> {
        if job.is_signal() || size_once_stored(job).is_none() {
            return Ok(());
        }
        for payload in job.payloads_mut().collect::<Vec<_>>() {
            if payload.get().len() > WORTH_STORING {
                *payload = Box::pin(self.store(payload)).await?;
            }
        }
        job.stamp_version();
        Ok(())
    }

    /// Puts the value itself in the place of what stands for it.
    pub async fn load(&self, value: &mut Json) -> Result<()> {
        let Some(BlobRef { id, bytes, .. }) = BlobRef::of(value) else { return Ok(()) };
        let blobs = self
            .blobs()?
            .ok_or_else(|| anyhow!("a large payload needs [payloads] in the config"))?;
        let get = timeout(transfer_time(bytes), blobs.get(Key::new(id)?)).await;
        let content = get.context("the download from [payloads] took too long")?;
        let content = content.context("cannot read from [payloads]")?;
        // A damaged blob is no more use than none.
        let text = content.and_then(|content| String::from_utf8(content).ok());
        let whole = text.and_then(|text| RawValue::from_string(text).ok());
        *value = whole.ok_or_else(|| BlobGone(id.into()))?;
        Ok(())
    }

    /// For people, who would rather see the small fields than an error.
    pub async fn load_if_kept(&self, value: &mut Json) -> Result<()> {
        match self.load(value).await {
            Err(error) if error.is::<BlobGone>() => Ok(()),
            loaded => loaded,
        }
    }

    /// The job as its handler sees it.
    pub async fn whole(&self, job: &Envelope) -> Result<Envelope> {
        let mut whole = job.clone();
        self.load(&mut whole.payload).await?;
        match &mut whole.state.previous {
            Some(previous) if previous.get() == job.payload.get() => {
                previous.clone_from(&whole.payload)
            }
            Some(previous) => self.load(previous).await?,
            None => {}
        }
        Ok(whole)
    }
}
