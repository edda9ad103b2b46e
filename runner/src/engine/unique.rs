//! Unique jobs. A key is held until its job ends, or with `unique_for` for a set time.

use anyhow::Result;

use super::progress::IN_TRANSIT;
use super::records::{Change, Contention, put};
use super::timers::Timer;
use super::{Accepted, Engine};
use crate::backend::{Condition, Key};
use crate::job::{Envelope, derived_id};
use crate::time::Time;

fn key(job: &Envelope) -> Key {
    Key::new(
        format!("unique/{}", derived_id(&[&job.job, job.unique.as_deref().unwrap_or_default()])),
        "holder",
    )
}

fn held_until(job: &Envelope, now: Time) -> Time {
    job.unique_for.map_or(job.since.max(now) + IN_TRANSIT, |period| now + period.0)
}

impl Engine {
    pub(super) async fn send_unique(&self, mut job: Envelope) -> Result<Accepted> {
        job.claimed = true;
        let listing = self.list([&mut job].into_iter());
        let mut contention = Contention::default();
        loop {
            let (now, timer) = (self.now(), Timer::now(self.now(), vec![job.clone()]));
            let claim =
                put(key(&job), &job.id).until(held_until(&job, now)).when(Condition::Absent);
            if self.records.commit([vec![claim, timer.write()], listing.clone()].concat()).await? {
                self.fire(timer).await;
                return Ok(Accepted::New);
            }
            if let Some(holder) = self.records.get::<String>(&key(&job)).await? {
                return Ok(Accepted::Duplicate(holder.value));
            }
            contention.lost().await?;
        }
    }

    /// Claims the key for a job that was sent without its claim. False if another job has it.
    pub(super) async fn claim_late(&self, job: &Envelope) -> Result<bool> {
        let claim = |holder: Option<String>, now| match holder {
            Some(holder) => (Change::Keep, holder == job.id),
            None => (Change::Put(job.id.clone(), Some(held_until(job, now))), true),
        };
        self.records.update(&key(job), claim).await
    }

    pub(super) async fn release_unique(&self, job: &Envelope) -> Result<()> {
        if job.unique.is_none() || job.unique_for.is_some() {
            return Ok(());
        }
        let release = |holder: Option<String>, _| {
            (if holder.as_ref() == Some(&job.id) { Change::Delete } else { Change::Keep }, ())
        };
        self.records.update(&key(job), release).await
    }
}
