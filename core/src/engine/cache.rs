//! The cache that plugins share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::backend::{Key, Write};
use crate::batcher::each_of;
use crate::engine::records::{Change, Records, keys, put};
use crate::job::{Json, json};
use crate::time::Time;

#[derive(Serialize, Deserialize)]
struct Entry {
    value: Json,
    expires: Time,
}

struct Increment {
    by: i64,
    ttl: Duration,
}

type Reply = oneshot::Sender<Result<Option<i64>>>;
type Waiting = Vec<(Increment, Reply)>;

#[derive(Clone)]
pub struct Cache {
    records: Records,
    /// For each key that is being incremented, those that wait to share its next write. Otherwise a
    /// process would race with itself.
    waiting: Arc<Mutex<HashMap<Key, Waiting>>>,
}

impl Cache {
    pub fn new(records: Records) -> Self {
        Self { records, waiting: Arc::default() }
    }

    pub async fn get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        let found = self.records.get::<Entry>(&keys::cache(namespace, key)).await?;
        Ok(found.map(|entry| entry.value.value.get().into()))
    }

    /// With no value, it deletes the entry.
    pub async fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
        ttl: Duration,
    ) -> Result<()> {
        let (key, expires) = (keys::cache(namespace, key), self.records.now() + ttl);
        let write = match value {
            Some(value) => {
                put(key, &Entry { value: serde_json::from_str(value)?, expires }).until(expires)
            }
            None => Write::delete(key),
        };
        self.records.write([write]).await
    }

    /// Returns the sum. `None` if the entry is no whole number, or would overflow.
    pub async fn add(
        &self,
        namespace: &str,
        key: &str,
        by: i64,
        ttl: Duration,
    ) -> Result<Option<i64>> {
        let (reply, sum) = oneshot::channel();
        let start = |key: &Key| {
            tokio::spawn(self.clone().write_increments(key.clone()));
            Vec::new()
        };
        let key = keys::cache(namespace, key);
        self.waiting
            .lock()
            .entry(key)
            .or_insert_with_key(start)
            .push((Increment { by, ttl }, reply));
        sum.await?
    }

    async fn write_increments(self, key: Key) {
        while let Some((increments, replies)) = self.take_waiting(&key) {
            let sums = self.records.update(&key, |entry, now| add_all(entry, &increments, now));
            let sums = each_of(replies.len(), sums.await);
            for (reply, sum) in replies.into_iter().zip(sums) {
                let _ = reply.send(sum);
            }
        }
    }

    /// With none left, the next increment of the key starts another task.
    fn take_waiting(&self, key: &Key) -> Option<(Vec<Increment>, Vec<Reply>)> {
        let mut waiting = self.waiting.lock();
        let mut taken = std::mem::take(waiting.get_mut(key)?);
        // An attempt that has ended must have no further effect.
        taken.retain(|(_, reply)| !reply.is_closed());
        if taken.is_empty() {
            waiting.remove(key);
            return None;
        }
        Some(taken.into_iter().unzip())
    }
}

/// Each gets the answer that it would have had if they had come one after another.
fn add_all(
    mut entry: Option<Entry>,
    increments: &[Increment],
    now: Time,
) -> (Change<Entry>, Vec<Option<i64>>) {
    let mut sums = Vec::with_capacity(increments.len());
    for Increment { by, ttl, .. } in increments {
        entry.take_if(|entry| entry.expires <= now);
        let entry = entry.get_or_insert_with(|| Entry { value: json(&0), expires: now + *ttl });
        let sum = entry.value.get().parse().ok().and_then(|old: i64| old.checked_add(*by));
        sum.inspect(|sum| entry.value = json(sum));
        sums.push(sum);
    }
    let change = match entry.filter(|_| sums.iter().any(Option::is_some)) {
        Some(entry @ Entry { expires, .. }) => Change::Put(entry, Some(expires)),
        None => Change::Keep,
    };
    (change, sums)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{HOUR, MINUTE};

    #[test]
    fn increments_that_share_a_write_answer_as_they_would_alone() {
        let now = Time::from_millis(1 << 40);
        let increment = |by, ttl| Increment { by, ttl };
        let all = [increment(2, MINUTE), increment(i64::MAX, HOUR), increment(3, HOUR)];
        let (Change::Put(entry, expires), sums) = add_all(None, &all, now) else { panic!() };
        assert_eq!(sums, [Some(2), None, Some(5)]);
        assert_eq!((entry.value.get(), expires), ("5", Some(now + MINUTE)));

        let text = Entry { value: json(&"five"), expires: now + HOUR };
        let (change, sums) = add_all(Some(text), &all, now);
        assert!(matches!(change, Change::Keep));
        assert_eq!(sums, [None; 3]);
    }
}
