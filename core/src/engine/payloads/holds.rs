//! Who needs each blob. A hold is written before whatever refers to the blob, so none is ever missed.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Payloads;
use crate::backend::Write;
use crate::blobs::OpenUpload;
use crate::engine::records::{IN_TRANSIT, keys, put};
use crate::job::{BlobRef, Envelope, JournalId, Json};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold {
    pub holder: Holder,
    pub since: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// Whoever has stored it, until it is sent or this time has passed.
    Upload(Time),
    /// A job that has been sent. Each send renews the hold.
    Job(String),
    /// A job that has ended. A failure with its id may still refer to the blob.
    Ended(String),
    /// A child's result, or the payload of a job that a step has enqueued.
    Journal(JournalId),
    /// A member's payload or result.
    Batch(String),
    /// A result that can be looked up until this time.
    History(Time),
    /// Outlasts the last real hold, for one that is being handed on.
    Grace(Time),
}

impl Holder {
    fn name(&self) -> String {
        match self {
            Self::Upload(_) => "upload".into(),
            Self::Job(id) | Self::Ended(id) => format!("job {id}"),
            Self::Journal(JournalId { job, name }) => format!("journal {job} {name}"),
            Self::Batch(name) => format!("batch {name}"),
            Self::History(_) => "history".into(),
            Self::Grace(_) => "grace".into(),
        }
    }

    pub fn write(&self, blob: &str, now: Time) -> Write {
        put(keys::blob_hold(blob, &self.name()), &Hold { holder: self.clone(), since: now })
    }
}

/// What a worker is to look at, once its time has come. Every blob has at least one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sweep {
    Blob(String),
    /// An upload to `[files.NAME]`, whose attempt is over by then.
    Upload {
        files: String,
        upload: OpenUpload,
    },
}

impl Sweep {
    pub fn of_blob(id: &str, at: Time) -> Write {
        put(keys::sweep(at, id), &Self::Blob(id.into()))
    }
}

fn ids<'a>(blobs: impl Iterator<Item = BlobRef<'a>>) -> BTreeSet<&'a str> {
    blobs.map(|blob| blob.id).collect()
}

/// The upload's own hold has done its work, and the blob may be of no more use.
fn handed_on(id: &str, now: Time) -> [Write; 2] {
    let upload = keys::blob_hold(id, &Holder::Upload(now).name());
    [Write::delete(upload), Sweep::of_blob(id, now)]
}

impl Payloads {
    pub(super) async fn hold_upload(&self, id: &str, until: Time) -> Result<()> {
        let hold = Holder::Upload(until).write(id, self.records.now());
        self.records.write([hold, Sweep::of_blob(id, until)]).await
    }

    /// For a job that is about to be sent, or to wait in the store.
    pub async fn hold_job(&self, job: &Envelope) -> Result<()> {
        self.hold(Holder::Job(job.id.clone()), ids(job.blobs())).await
    }

    /// Holds those of `values` that are stored.
    pub async fn hold_values(&self, holder: Holder, values: &[&Json]) -> Result<()> {
        self.hold(holder, ids(values.iter().filter_map(|value| BlobRef::of(value)))).await
    }

    async fn hold(&self, holder: Holder, ids: BTreeSet<&str>) -> Result<()> {
        let writes: Vec<_> =
            ids.into_iter().map(|id| holder.write(id, self.records.now())).collect();
        self.records.write(writes).await
    }

    /// For a job that has succeeded, been cancelled or been forgotten. If this fails, the sweep
    /// finds out later.
    pub async fn release_job(&self, job: &Envelope) {
        self.release(job, ids(job.blobs())).await;
    }

    /// Lets go of the blobs that an edit has replaced.
    pub async fn release_replaced(&self, old: &Envelope, new: &Envelope) {
        self.release(old, &ids(old.blobs()) - &ids(new.blobs())).await;
    }

    async fn release(&self, job: &Envelope, ids: BTreeSet<&str>) {
        let now = self.records.now();
        let mut writes = Vec::new();
        for id in ids {
            writes.push(put(keys::blob_ended(id, &job.id), &()).until(now + IN_TRANSIT));
            writes.push(Holder::Ended(job.id.clone()).write(id, now));
            writes.extend(handed_on(id, now));
        }
        if let Err(error) = self.records.write(writes).await {
            tracing::warn!(id = job.id, "the job's payload is removed later: {error:#}");
        }
    }

    /// For a result that all who need it hold by now, except for history, which keeps it `until`.
    pub async fn release_result(&self, result: &Json, until: Option<Time>) {
        let Some(BlobRef { id, .. }) = BlobRef::of(result) else { return };
        let now = self.records.now();
        let history = until.map(|until| Holder::History(until).write(id, now));
        let writes: Vec<_> = history.into_iter().chain(handed_on(id, now)).collect();
        if let Err(error) = self.records.write(writes).await {
            tracing::warn!("history may lack a large result: {error:#}");
        }
    }

    /// Whether another delivery of the job has ended, and let go of the blob.
    pub async fn has_ended(&self, job: &Envelope, blob: &str) -> Result<bool> {
        Ok(self.records.get::<()>(&keys::blob_ended(blob, &job.id)).await?.is_some())
    }
}
