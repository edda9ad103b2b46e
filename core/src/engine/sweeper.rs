//! Removes the blobs that nothing refers to, and what dead attempts have left of their writes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;

use super::batch::Batches;
use super::failed::FailedJobs;
use super::jobs::Jobs;
use super::payloads::{Hold, Holder, Sweep};
use super::ports::LiveSetup;
use super::records::{IN_TRANSIT, Kept, Records, keys, put};
use super::send::Outbox;
use super::steps::Journals;
use crate::backend::{COMMIT_WRITES, Condition, Key, Range, Write};
use crate::blobs::{self, Cause, OpenUpload};
use crate::job::{BlobRef, Envelope};
use crate::time::{DAY, HOUR, MINUTE, Time};

/// A job that is committed with a timer gets its hold only when it is sent. A blob outlasts its
/// last hold by this much, and by then such a timer has fired or is overdue.
const GRACE: Duration = MINUTE.saturating_mul(2);
const OVERDUE: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 16;

pub struct Sweeper {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) outbox: Outbox,
    pub(super) batches: Batches,
    pub(super) failed: Arc<FailedJobs>,
    pub(super) jobs: Arc<Jobs>,
}

/// When to ask again about a holder that cannot tell its end. Looks at one blob fall together.
fn next_look(since: Time, now: Time) -> Time {
    let period = match now - since {
        age if age < HOUR / 4 => MINUTE,
        age if age < DAY => HOUR,
        _ => DAY,
    };
    let period = period.as_millis() as i64;
    Time::from_millis((now.millis() / period + 1) * period)
}

impl Sweeper {
    /// Does what is due, or half a minute of it.
    pub async fn sweep(&self) -> Result<()> {
        let storage = self.setup.get().storage.clone();
        let tidied = join_all(storage.all().map(|blobs| blobs.tidy()).collect::<Vec<_>>()).await;
        let due = Range {
            before: Some((self.records.now() + Duration::from_millis(1)).sortable()),
            ..Range::default()
        };
        if !self.records.store.scan(keys::SWEEPS, &due, 1).await?.is_empty()
            && let Some(lease) = self.records.lease(keys::SWEEPS, MINUTE).await?
        {
            let swept = self.sweep_until(due, lease.until - MINUTE / 2).await;
            self.records.release(lease).await?;
            swept?;
        }
        Ok(tidied.into_iter().collect::<blobs::Result<()>>()?)
    }

    async fn sweep_until(&self, due: Range, stop: Time) -> Result<()> {
        let mut sweeps = self.records.scan::<Sweep>(keys::SWEEPS, due).by(AT_ONCE);
        let mut failure = Ok(());
        while self.records.now() < stop {
            let page = sweeps.page().await?;
            if page.is_empty() {
                break;
            }
            let looks: Vec<_> = page.into_iter().map(|sweep| self.look(sweep)).collect();
            failure = failure.and(join_all(looks).await.into_iter().collect());
        }
        failure
    }

    /// One that fails is put off, so that it holds up no other.
    async fn look(&self, Kept { value: sweep, sort, .. }: Kept<Sweep>) -> Result<()> {
        let next = match &sweep {
            Sweep::Blob(id) => self.look_at_blob(id).await,
            Sweep::Upload { files, upload } => self.abort(files, upload).await.map(|()| None),
        };
        let name = sort.split_once(' ').map_or("", |(_, name)| name);
        let again = next.as_ref().map_or(Some(self.records.now() + 10 * MINUTE), |next| *next);
        let again = again.map(|at| put(keys::sweep(at, name), &sweep));
        let done = Write::delete(Key::new(keys::SWEEPS, &sort));
        self.records.write(again.into_iter().chain([done]).collect::<Vec<_>>()).await?;
        next.map(drop)
    }

    async fn abort(&self, files: &str, upload: &OpenUpload) -> Result<()> {
        let blobs = self.setup.get().storage.files.get(files).cloned();
        let why = match blobs.transpose()? {
            None => format!("the config has no [files.{files}]"),
            Some(blobs) => match blobs.abort(upload).await {
                Err(error) if matches!(error.cause, Cause::Denied | Cause::Missing) => {
                    error.message
                }
                aborted => return Ok(aborted?),
            },
        };
        tracing::warn!("an upload to {:?} may stay open: {why}", upload.path);
        Ok(())
    }

    /// Returns when to look again, unless the blob is gone.
    async fn look_at_blob(&self, id: &str) -> Result<Option<Time>> {
        let (partition, now) = (keys::blob(id), self.records.now());
        let holds = self.records.scan::<Hold>(&partition, Range::prefix(keys::HOLD)).all().await?;
        let (mut needed_until, mut spent) = (Vec::new(), Vec::new());
        for hold in holds {
            match self.needed_until(id, &hold, now).await? {
                Some(time) => needed_until.push(time),
                None if matches!(hold.holder, Holder::Grace(_)) => {}
                None => {
                    let removal = Write::delete(Key::new(&partition, hold.sort));
                    spent.push(removal.when(Condition::Is(hold.version)));
                }
            }
        }
        if !spent.is_empty() {
            spent.truncate(COMMIT_WRITES - 1);
            spent.push(Holder::Grace(now + GRACE).write(id, now));
            // If a hold has just been renewed, the next look sees that.
            self.records.commit(spent).await?;
            return Ok(Some(now + GRACE));
        }
        if let Some(next) = needed_until.into_iter().min() {
            return Ok(Some(next));
        }
        if self.outbox.has_timers_by(now - OVERDUE).await? {
            return Ok(Some(now + MINUTE));
        }
        let Some(blobs) = self.outbox.payloads.blobs()? else { return Ok(Some(now + HOUR)) };
        match blobs.delete(blobs::Key::new(id)?).await {
            Err(error) if error.cause == Cause::Missing => {}
            deleted => deleted?,
        }
        self.records.write([Write::delete(Holder::Grace(now).write(id, now).key)]).await?;
        Ok(None)
    }

    /// When to ask again, or `None` if the holder is gone.
    async fn needed_until(&self, blob: &str, hold: &Hold, now: Time) -> Result<Option<Time>> {
        let refers = |job: &Envelope| job.blobs().any(|other| other.id == blob);
        let is_needed = match &hold.holder {
            Holder::Upload(until) | Holder::History(until) | Holder::Grace(until) => {
                return Ok(Some(*until).filter(|until| *until > now));
            }
            // Until then it may be on SQS, unseen. Afterwards it can only be in the store.
            Holder::Job(_) if now < hold.since + IN_TRANSIT => {
                return Ok(Some(hold.since + IN_TRANSIT));
            }
            Holder::Job(id) => {
                self.jobs.envelopes(id).await?.iter().any(refers)
                    || self.was_payload(id, blob).await?
            }
            Holder::Ended(id) => {
                self.failed.with_id(id).await?.iter().any(|failed| refers(&failed.job))
                    || self.was_payload(id, blob).await?
            }
            Holder::Journal(journal) => Journals(&self.records).is_open(journal).await?,
            Holder::Batch(name) => self.batches.find(name).await?.is_some(),
        };
        Ok(is_needed.then(|| next_look(hold.since, now)))
    }

    /// Whether the blob is what a failed job had before it was edited.
    async fn was_payload(&self, job: &str, blob: &str) -> Result<bool> {
        let original = self.failed.original_payload(job).await?;
        Ok(original.as_deref().and_then(BlobRef::of).is_some_and(|original| original.id == blob))
    }
}
