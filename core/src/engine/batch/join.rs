//! Adds members to a batch, unless it has completed.
//!
//! Joining races with completing. So each join leaves a new *stamp*, in a commit that needs a
//! *gate* to be open; and the completion closes the gates, in a commit that needs the stamps to be
//! as it saw them. Each shard of members has one of both, so that joins seldom meet.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;

use super::{Batches, MEMBER_SHARDS, member_key, member_partitions};
use crate::backend::{COMMIT_WRITES, Commit, Condition, Key, Write};
use crate::engine::records::{Records, pack, put, unchanged};
use crate::engine::send::{Timer, list_delayed, weight};
use crate::job::Envelope;
use crate::limits::KIB;

const STAMP: &str = "join-stamp";
const CLOSED_GATE: &str = "join-closed";
/// Beside its members, a commit holds a count, a timer, a stamp and a gate.
const OTHER_WRITES: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error(
    "the job added members to the batch {0}, which has completed or does not exist; seal a batch \
     only after its last member. A retry sends them, and the batch's `then` does not run again"
)]
pub struct BatchClosed(String);

/// The jobs that a join leaves to its caller: members that it has not sent, and those whose batch
/// is gone, as plain jobs.
#[derive(Default)]
pub struct ToSend {
    pub jobs: Vec<Envelope>,
    /// The writes that remove the members' timers, for when they have been sent.
    pub timers: Vec<Write>,
}

/// The writes that close a batch's gates, if no member joins meanwhile.
pub async fn closing(records: &Records, batch: &str) -> Result<Vec<Write>> {
    let close = async |partition: String| {
        let key = Key::new(&partition, STAMP);
        let stamp = records.get::<()>(&key).await?;
        let gate = put(Key::new(partition, CLOSED_GATE), &());
        anyhow::Ok([Write::delete(key).when(unchanged(stamp.as_ref())), gate])
    };
    let shards: Vec<_> = member_partitions(batch).map(close).collect();
    Ok(try_join_all(shards).await?.concat())
}

fn joined_key(batch: &str, job: &Envelope) -> Key {
    member_key(batch, format!("joined {}", job.id))
}

impl Batches {
    /// Registers members. One that is registered already has been sent, or will be.
    ///
    /// `is_retry` says that someone has retried the parent by hand, and so wants its members
    /// sent in any case. With `sends`, members are sent as they join.
    pub async fn join(&self, jobs: Vec<Envelope>, is_retry: bool, sends: bool) -> Result<ToSend> {
        let mut by_batch = BTreeMap::<String, Vec<Envelope>>::new();
        for job in jobs {
            let batch = job.state.member.as_ref().expect("only members join").batch.clone();
            by_batch.entry(batch).or_default().push(job);
        }
        let mut left = ToSend::default();
        for (batch, mut jobs) in by_batch {
            let is_gated = match self.find(&batch).await? {
                None if is_retry => {
                    jobs.iter_mut().for_each(|job| job.state.member = None);
                    left.jobs.extend(jobs);
                    continue;
                }
                None => return Err(BatchClosed(batch).into()),
                Some(state) if state.completed.is_none() => true,
                // A cancelled batch counts its late members as cancelled.
                Some(state) if state.cancelled || is_retry => false,
                Some(_) => {
                    self.check_all_joined(&batch, &jobs).await?;
                    continue;
                }
            };
            // A delayed job needs a listing too.
            let writes_each = if jobs.iter().any(|job| job.not_before.is_some()) { 2 } else { 1 };
            for jobs in pack(jobs, (COMMIT_WRITES - OTHER_WRITES) / writes_each, 300 * KIB, weight)
            {
                match self.join_batch(&batch, jobs, is_gated).await? {
                    Some(timer) if sends => self.outbox.fire(timer).await,
                    Some(timer) => {
                        let (jobs, removal) = timer.into_parts();
                        left.jobs.extend(jobs);
                        left.timers.push(removal);
                    }
                    None => {}
                }
            }
        }
        Ok(left)
    }

    /// A parent that runs twice finds its members in the batch, and has added nothing late.
    async fn check_all_joined(&self, batch: &str, jobs: &[Envelope]) -> Result<()> {
        for job in jobs {
            if self.records.get::<()>(&joined_key(batch, job)).await?.is_none() {
                return Err(BatchClosed(batch.into()).into());
            }
        }
        Ok(())
    }

    /// Returns the timer that holds the jobs which have joined.
    async fn join_batch(
        &self,
        batch: &str,
        mut jobs: Vec<Envelope>,
        is_gated: bool,
    ) -> Result<Option<Timer>> {
        while !jobs.is_empty() {
            let register = |job| put(joined_key(batch, job), &()).when(Condition::Absent);
            let mut writes: Vec<_> = jobs.iter().map(register).collect();
            let mut sent = jobs.clone();
            writes.extend(list_delayed(sent.iter_mut(), self.records.now()));
            let timer = Timer::now(self.records.now(), sent);
            writes.extend([
                super::count::joined(batch, jobs.len() as u64, jobs.len() as u64),
                timer.write(),
            ]);
            if is_gated {
                let shard = crate::random::below(MEMBER_SHARDS.into()) as usize;
                let partition = member_partitions(batch).nth(shard).expect("it is one of them");
                writes.push(put(Key::new(&partition, STAMP), &()));
                writes
                    .push(Write::delete(Key::new(partition, CLOSED_GATE)).when(Condition::Absent));
            }
            let Commit::Refused(places) = self.records.store.commit(writes).await? else {
                return Ok(Some(timer));
            };
            if places.iter().any(|place| *place >= jobs.len()) {
                return self.check_all_joined(batch, &jobs).await.map(|()| None);
            }
            places.into_iter().rev().for_each(|place| drop(jobs.remove(place)));
        }
        Ok(None)
    }
}
