//! Unique jobs. A key is held until its job ends, or with `unique_for` for a set time.

use anyhow::Result;

use super::scheduled::list_delayed;
use super::timers::Timer;
use crate::backend::{Condition, Key};
use crate::engine::records::{Change, Contention, IN_TRANSIT, Records, keys, put};
use crate::job::Envelope;
use crate::time::Time;

fn held_until(job: &Envelope, now: Time) -> Time {
    job.unique_for.map_or(job.since.max(now) + IN_TRANSIT, |period| now + period.0)
}

pub enum Claimed {
    Ours(Timer),
    /// The job with this id has the key.
    HeldBy(String),
}

#[derive(Clone)]
pub struct UniqueKeys {
    records: Records,
}

impl UniqueKeys {
    pub fn new(records: Records) -> Self {
        Self { records }
    }

    /// Takes the job's key, in one commit with a timer that will send the job if the caller does not.
    pub async fn claim(&self, mut job: Envelope) -> Result<Claimed> {
        job.state.claimed = true;
        let listing = list_delayed([&mut job].into_iter(), self.records.now());
        let key = keys::unique(&job);
        let mut contention = Contention::default();
        loop {
            let now = self.records.now();
            let timer = Timer::now(now, vec![job.clone()]);
            let claim =
                put(key.clone(), &job.id).until(held_until(&job, now)).when(Condition::Absent);
            if self.records.commit([vec![claim, timer.write()], listing.clone()].concat()).await? {
                return Ok(Claimed::Ours(timer));
            }
            if let Some(holder) = self.records.get::<String>(&key).await? {
                return Ok(Claimed::HeldBy(holder.value));
            }
            contention.lost().await?;
        }
    }

    /// Takes the key for a job that is still in an inbox, or returns the id of the job that has it.
    /// `mark` tells a second sorting of this arrival from another arrival with the same id.
    pub async fn claim_arrival(&self, job: &Envelope, mark: &Key) -> Result<Option<String>> {
        let key = keys::unique(job);
        let mut contention = Contention::default();
        loop {
            let now = self.records.now();
            let claim =
                put(key.clone(), &job.id).until(held_until(job, now)).when(Condition::Absent);
            if self
                .records
                .commit(vec![claim, put(mark.clone(), &()).until(now + IN_TRANSIT)])
                .await?
            {
                return Ok(None);
            }
            if let Some(holder) = self.records.get::<String>(&key).await? {
                let is_ours =
                    holder.value == job.id && self.records.get::<()>(mark).await?.is_some();
                return Ok((!is_ours).then_some(holder.value));
            }
            contention.lost().await?;
        }
    }

    /// Claims the key for a job that was sent without its claim. False if another job has it.
    pub async fn claim_late(&self, job: &Envelope) -> Result<bool> {
        let claim = |holder: Option<String>, now| match holder {
            Some(holder) => (Change::Keep, holder == job.id),
            None => (Change::Put(job.id.clone(), Some(held_until(job, now))), true),
        };
        self.records.update(&keys::unique(job), claim).await
    }

    /// For a job that is suspended, and may sleep for longer than a key is otherwise held.
    pub async fn hold_until_end(&self, job: &Envelope) -> Result<()> {
        if job.unique.is_none() || job.unique_for.is_some() || job.state.resumed > 0 {
            return Ok(());
        }
        let hold = |holder: Option<String>, _| match holder {
            Some(holder) if holder == job.id => (Change::Put(holder, None), ()),
            _ => (Change::Keep, ()),
        };
        self.records.update(&keys::unique(job), hold).await
    }

    pub async fn release(&self, job: &Envelope) -> Result<()> {
        if job.unique.is_none() || job.unique_for.is_some() {
            return Ok(());
        }
        let release = |holder: Option<String>, _| {
            (if holder.as_ref() == Some(&job.id) { Change::Delete } else { Change::Keep }, ())
        };
        self.records.update(&keys::unique(job), release).await
    }
}
