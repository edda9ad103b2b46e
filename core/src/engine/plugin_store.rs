//! The parts of the store that a plugin can reach: the cache, a batch's results, and what its files need.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::backend::{Key, Write};
use crate::blobs::{OpenUpload, UploadNotes};
use crate::engine::batch::results_page;
use crate::engine::payloads::{Payloads, Sweep};
use crate::engine::ports::Shared;
use crate::engine::records::{Change, Records, keys, put};
use crate::job::{Json, json, new_id};
use crate::time::{MINUTE, Time};

#[derive(Serialize, Deserialize)]
struct Entry {
    value: Json,
    expires: Time,
}

pub struct PluginStore {
    pub(super) records: Records,
    pub(super) payloads: Payloads,
}

#[async_trait]
impl Shared for PluginStore {
    async fn cache_get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        Ok(self
            .records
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
        let (key, expires) = (keys::cache(namespace, key), self.records.now() + ttl);
        let write = match value {
            Some(value) => {
                put(key, &Entry { value: serde_json::from_str(value)?, expires }).until(expires)
            }
            None => Write::delete(key),
        };
        self.records.write([write]).await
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
        self.records.update(&keys::cache(namespace, key), add).await
    }

    async fn batch_page(&self, batch: &str, cursor: Option<String>) -> Result<String> {
        results_page(&self.records, &self.payloads, batch, cursor).await
    }

    fn upload_notes(&self, files: &str, longest: Duration) -> Arc<dyn UploadNotes> {
        let key = keys::sweep(self.records.now() + longest + MINUTE, &new_id());
        Arc::new(NotedUpload { records: self.records.clone(), files: files.into(), key })
    }

    async fn link_secret(&self) -> Result<String> {
        let keep = |found: Option<String>, _| match found {
            Some(secret) => (Change::Keep, secret),
            None => {
                let secret = hex::encode(rand::random::<[u8; 32]>());
                (Change::Put(secret.clone(), None), secret)
            }
        };
        self.records.update(&keys::link_secret(), keep).await
    }
}

struct NotedUpload {
    records: Records,
    files: String,
    key: Key,
}

#[async_trait]
impl UploadNotes for NotedUpload {
    async fn note(&self, upload: &OpenUpload) -> Result<()> {
        let sweep = Sweep::Upload { files: self.files.clone(), upload: upload.clone() };
        self.records.write([put(self.key.clone(), &sweep)]).await
    }

    async fn forget(&self) {
        // Otherwise the sweep finds that there is nothing to abort.
        let _ = self.records.store.commit_unsynced(vec![Write::delete(self.key.clone())]).await;
    }
}
