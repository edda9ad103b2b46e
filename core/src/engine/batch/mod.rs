//! Batches: groups of jobs that are counted, with one callback at the end.
//!
//! A batch completes once it is sealed and every member has ended. Its completion and a timer for
//! the callback share one commit, so the callback is dispatched once.

mod count;
mod join;
mod results;
mod tend;
mod upload;

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use count::{Ending, Tally};
pub use join::BatchClosed;
pub use results::MemberResult;
pub use results::results_page;
pub use upload::{UploadPlan, Uploads};

use crate::backend::{Condition, Key, Write};
use crate::engine::flow::Switchboard;
use crate::engine::records::{
    Contention, Kept, Mark, Records, Stretch, StretchOf, keys, put, unchanged,
};
use crate::engine::send::{Outbox, Timer};
use crate::job::{Envelope, Json, NewBatch, Sieve, derived_id, json};
use crate::limits;
use crate::time::Time;
use count::Counter;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BatchState {
    pub name: String,
    pub created: Time,
    pub then: Option<String>,
    pub data: Option<Json>,
    pub sealed: bool,
    pub cancelled: bool,
    pub completed: Option<Time>,
}

impl BatchState {
    pub fn phase(&self) -> &'static str {
        match self {
            Self { completed: Some(_), cancelled: true, .. } => "cancelled",
            Self { completed: Some(_), .. } => "complete",
            Self { cancelled: true, .. } => "cancelling",
            Self { sealed: true, .. } => "running",
            _ => "filling",
        }
    }
}

/// One DynamoDB partition takes only 1,000 write units a second, so members spread over several.
const MEMBER_SHARDS: u8 = 8;

fn member_partitions(name: &str) -> impl Iterator<Item = String> {
    (0..MEMBER_SHARDS).map(move |shard| keys::batch_members(name, shard))
}

fn member_key(name: &str, sort: String) -> Key {
    let shard = sort.bytes().fold(0, u8::wrapping_add) % MEMBER_SHARDS;
    Key::new(member_partitions(name).nth(shard.into()).expect("it is one of them"), sort)
}

#[derive(Clone)]
pub struct Batches {
    records: Records,
    outbox: Outbox,
    switchboard: Arc<Switchboard>,
    counter: Arc<Counter>,
}

impl Batches {
    pub fn new(records: Records, outbox: Outbox, switchboard: Arc<Switchboard>) -> Self {
        Self { counter: Arc::new(Counter::new(&records)), records, outbox, switchboard }
    }

    /// The write that creates a batch, unless its name is taken.
    pub fn creation(&self, NewBatch { name, then, data }: NewBatch) -> Write {
        let key = keys::batch(&name);
        let state = BatchState {
            name,
            created: self.records.now(),
            then,
            data,
            sealed: false,
            cancelled: false,
            completed: None,
        };
        put(key, &state).when(Condition::Absent)
    }

    pub async fn open(&self, batch: &NewBatch) -> Result<()> {
        self.records.commit(vec![self.creation(batch.clone())]).await.map(drop)
    }

    pub async fn seal(&self, name: &str) -> Result<()> {
        self.close(name, false).await
    }

    /// Members that have not started are counted as cancelled when they are delivered.
    pub async fn cancel(&self, name: &str) -> Result<()> {
        self.close(name, true).await
    }

    async fn close(&self, name: &str, cancel: bool) -> Result<()> {
        let mut contention = Contention::default();
        while let Some(found) = self.find(name).await?.filter(|batch| batch.completed.is_none()) {
            let closed = BatchState {
                sealed: true,
                cancelled: found.cancelled || cancel,
                ..found.value.clone()
            };
            let mut writes = vec![
                put(keys::batch(name), &closed).when(unchanged(Some(&found))),
                put(Key::new(keys::UNFINISHED_BATCHES, name), &()),
            ];
            writes.extend(cancel.then(|| put(keys::switch("cancelled", name), &())));
            if self.records.commit(writes).await? {
                self.switchboard.forget();
                break;
            }
            contention.lost().await?;
        }
        self.complete(name).await
    }

    /// Completes the batch if its time has come.
    pub async fn complete(&self, name: &str) -> Result<()> {
        let Some(found) =
            self.find(name).await?.filter(|batch| batch.sealed && batch.completed.is_none())
        else {
            return Ok(());
        };
        if self.tally(name).await?.0.pending > 0 {
            return Ok(());
        }
        // Members may still join a sealed batch. The closing fails if one does from here on, so the
        // total that is read next is final.
        let closing =
            if found.cancelled { Vec::new() } else { join::closing(&self.records, name).await? };
        let (tally, now) = (self.tally(name).await?.0, self.records.now());
        if tally.pending > 0 {
            return Ok(());
        }
        let callback = found.then.as_ref().map(|then| {
            #[derive(Serialize)]
            struct Ended<'a> {
                batch: &'a str,
                total: u64,
                succeeded: u64,
                failed: u64,
                cancelled: u64,
                data: &'a Option<Json>,
            }
            let Tally { total, succeeded, failed, cancelled, .. } = tally;
            let payload = json(&Ended {
                batch: name,
                total,
                succeeded,
                failed,
                cancelled,
                data: &found.data,
            });
            let id = derived_id(&["then", name, &found.created.sortable()]);
            let mut callback = Envelope::with_id(id, then, payload, now);
            callback.state.after_batch = Some(name.into());
            Timer::now(now, vec![callback])
        });
        let mut writes = vec![
            put(keys::batch(name), &BatchState { completed: Some(now), ..found.value.clone() })
                .when(unchanged(Some(&found))),
            Write::delete(Key::new(keys::UNFINISHED_BATCHES, name)),
            put(keys::batch_removal(name, now + limits::BATCHES_KEPT), &name),
        ];
        // Pages that were on their way may still add members to a cancelled batch.
        writes.extend(
            found
                .cancelled
                .then(|| put(keys::switch("cancelled", name), &()).until(now + limits::RETENTION)),
        );
        writes.extend(closing);
        writes.extend(callback.as_ref().map(Timer::write));
        if self.records.commit(writes).await? {
            tracing::info!(batch = name, "the batch is complete: {tally}");
            if let Some(callback) = callback {
                self.outbox.fire(callback).await;
            }
        }
        Ok(())
    }

    pub async fn find(&self, name: &str) -> Result<Option<Kept<BatchState>>> {
        self.records.get(&keys::batch(name)).await
    }

    /// The newest first.
    pub async fn list(&self, mark: &Mark) -> Result<Stretch<BatchState>> {
        let which =
            StretchOf { partition: keys::BATCHES, mark, sieve: &Sieve::default(), size: 20_000 };
        let by_age = |batch: Kept<BatchState>| {
            Some((format!("{} {}", batch.created.sortable(), batch.name), batch.value))
        };
        self.records.stretch(which, by_age).await
    }

    pub async fn are_complete(&self, names: &[String]) -> Result<bool> {
        for name in names {
            if self.find(name).await?.is_some_and(|batch| batch.completed.is_none()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
