//! Typed records on the store, and the one compare-and-swap helper.
//!
//! A record is the JSON `[format, value]`. One of a newer format is refused, and so never changed.
//! A record has format 2 only if it holds an envelope of version 2, which an older worker would harm.

pub mod keys;
mod pager;
mod stretch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub use pager::Pager;
pub use stretch::{Mark, Stretch, StretchOf};

use crate::backend::{
    COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Counts, Key, Range, Record, Store, Version,
    Write,
};
use crate::job::new_id;
use crate::time::{Clock, DAY, Time, doubled};

const FORMAT: u32 = 2;
const PAGE: usize = 500;
/// Longer than a message can stay on a queue and then on the DLQ.
pub const IN_TRANSIT: Duration = DAY.saturating_mul(30);

#[derive(Clone)]
pub struct Records {
    pub store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
}

/// A value as it was read.
#[derive(Debug, Clone)]
pub struct Kept<T> {
    pub value: T,
    pub sort: String,
    pub version: Version,
}

impl<T> std::ops::Deref for Kept<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub fn decode<T: DeserializeOwned>(record: Record) -> Result<Kept<T>> {
    let damaged = || format!("the stored record {:?} is damaged", record.sort);
    let (format, value): (u32, &RawValue) =
        serde_json::from_slice(&record.value).with_context(damaged)?;
    ensure!(
        format <= FORMAT,
        "a stored record has format {format}, from a newer Jobwick; upgrade this one"
    );
    let value = serde_json::from_str(value.get()).with_context(damaged)?;
    Ok(Kept { value, sort: record.sort, version: record.version })
}

pub fn put(key: Key, value: &impl Serialize) -> Write {
    let mut text = serde_json::to_string(&(1, value)).expect("our own types serialise");
    if text.contains(r#"{"v":2,"id":"#) {
        text.replace_range(..2, "[2");
    }
    Write::put(key, text.into_bytes())
}

/// The condition that a record is still as it was found.
pub fn unchanged<T>(found: Option<&Kept<T>>) -> Condition {
    found.map_or(Condition::Absent, |kept| Condition::Is(kept.version))
}

/// Splits `items` into runs of at most `most`, and of at most `bytes` by `size`.
pub fn pack<T>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    bytes: usize,
    size: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut runs, mut used) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let size = size(&item);
        used += size;
        match runs.last_mut().filter(|run| run.len() < most && used <= bytes) {
            Some(run) => run.push(item),
            None => {
                runs.push(vec![item]);
                used = size;
            }
        }
    }
    runs
}

pub enum Change<T> {
    Keep,
    Put(T, Option<Time>),
    Delete,
}

/// Paces a loop that reads, decides, and commits if nothing has changed.
#[derive(Default)]
pub struct Contention(u32);

impl Contention {
    pub async fn lost(&mut self) -> Result<()> {
        self.0 += 1;
        ensure!(self.0 < 40, "the store is too busy: a record kept changing");
        let longest = doubled(Duration::from_millis(1), self.0, Duration::from_millis(250));
        tokio::time::sleep(crate::random::up_to(longest)).await;
        Ok(())
    }
}

impl Records {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock }
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<Kept<T>>> {
        self.store.get(key).await?.map(decode).transpose()
    }

    pub fn scan<T: DeserializeOwned>(
        &self,
        partition: impl Into<String>,
        range: Range,
    ) -> Pager<T> {
        Pager::new(self.store.clone(), partition.into(), range)
    }

    /// Reads a partition's records as they are stored, up to a page of them.
    pub async fn raw_page(&self, partition: &str, range: &Range) -> Result<Vec<Record>> {
        self.store.scan(partition, range, 4 * PAGE).await
    }

    /// Empty if nothing has been added to it.
    pub async fn counter(&self, key: &Key) -> Result<Counts> {
        let Some(record) = self.store.get(key).await? else { return Ok(Counts::new()) };
        Ok(serde_json::from_slice(&record.value)?)
    }

    /// The counters in `range`, by their sort keys.
    pub async fn counters(
        &self,
        partition: &str,
        mut range: Range,
    ) -> Result<Vec<(String, Counts)>> {
        let mut all = Vec::new();
        loop {
            let page = self.store.scan(partition, &range, PAGE).await?;
            let Some(last) = page.last() else { return Ok(all) };
            range.after = Some(last.sort.clone());
            for record in page {
                all.push((record.sort, serde_json::from_slice(&record.value)?));
            }
        }
    }

    /// Whether the conditions held.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<bool> {
        Ok(self.store.commit(writes).await? == Commit::Done)
    }

    /// Makes writes that have no conditions, in order, in as many commits as they need.
    pub async fn write(&self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        for writes in pack(writes, COMMIT_WRITES, COMMIT_BYTES, Write::size) {
            self.commit(writes).await?;
        }
        Ok(())
    }

    /// Applies `decide` to the record, again if another writer gets there first.
    pub async fn update<T: Serialize + DeserializeOwned, R>(
        &self,
        key: &Key,
        mut decide: impl FnMut(Option<T>, Time) -> (Change<T>, R),
    ) -> Result<R> {
        let mut contention = Contention::default();
        loop {
            let found = self.get::<T>(key).await?;
            let condition = unchanged(found.as_ref());
            let (change, answer) = decide(found.map(|kept| kept.value), self.now());
            let write = match change {
                Change::Put(value, expires) => put(key.clone(), &value).until(expires),
                Change::Delete if condition != Condition::Absent => Write::delete(key.clone()),
                Change::Keep | Change::Delete => return Ok(answer),
            };
            if self.commit(vec![write.when(condition)]).await? {
                return Ok(answer);
            }
            contention.lost().await?;
        }
    }

    /// Takes a duty that one process at a time should do. A dead holder's lease runs out.
    pub async fn lease(&self, duty: &str, period: Duration) -> Result<Option<Lease>> {
        let (key, token, until) = (keys::lease(duty), new_id(), self.now() + period);
        let taken = self
            .commit(vec![put(key.clone(), &token).until(until).when(Condition::Absent)])
            .await?;
        Ok(taken.then_some(Lease { key, token, until }))
    }

    pub async fn release(&self, lease: Lease) -> Result<()> {
        let ours = |holder: Option<String>, _| {
            (if holder.as_ref() == Some(&lease.token) { Change::Delete } else { Change::Keep }, ())
        };
        self.update(&lease.key, ours).await
    }
}

pub struct Lease {
    key: Key,
    token: String,
    pub until: Time,
}
