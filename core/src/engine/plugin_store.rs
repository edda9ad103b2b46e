//! The parts of the store that a plugin can reach: the cache, and a batch's results.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::backend::Write;
use crate::engine::batch::results_page;
use crate::engine::ports::Shared;
use crate::engine::records::{Change, Records, keys, put};
use crate::job::{Json, json};
use crate::time::Time;

#[derive(Serialize, Deserialize)]
struct Entry {
    value: Json,
    expires: Time,
}

#[async_trait]
impl Shared for Records {
    async fn cache_get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        Ok(self
            .get::<Entry>(&keys::cache(namespace, key))
            .await?
            .map(|entry| entry.value.value.get().into()))
    }

    async fn cache_set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
        ttl: Duration,
    ) -> Result<()> {
        let (key, expires) = (keys::cache(namespace, key), self.now() + ttl);
        let write = match value {
            Some(value) => {
                put(key, &Entry { value: serde_json::from_str(value)?, expires }).until(expires)
            }
            None => Write::delete(key),
        };
        self.write([write]).await
    }

    async fn cache_add(
        &self,
        namespace: &str,
        key: &str,
        by: i64,
        ttl: Duration,
    ) -> Result<Option<i64>> {
        let add = |entry: Option<Entry>, now: Time| {
            let Entry { value, expires } =
                entry.unwrap_or_else(|| Entry { value: json(&0), expires: now + ttl });
            let sum = value.get().parse().ok().and_then(|old: i64| old.checked_add(by));
            (
                sum.map_or(Change::Keep, |sum| {
                    Change::Put(Entry { value: json(&sum), expires }, Some(expires))
                }),
                sum,
            )
        };
        self.update(&keys::cache(namespace, key), add).await
    }

    async fn batch_page(&self, batch: &str, cursor: Option<String>) -> Result<String> {
        results_page(self, batch, cursor).await
    }
}
