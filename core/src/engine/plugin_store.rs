//! The parts of the store that a plugin can reach: the cache, a batch's results, and what its files need.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::backend::{Key, Write};
use crate::blobs::{OpenUpload, UploadNotes};
use crate::engine::batch::results_page;
use crate::engine::cache::Cache;
use crate::engine::payloads::{Payloads, Sweep};
use crate::engine::ports::Shared;
use crate::engine::records::{Change, Records, keys, put};
use crate::job::new_id;
use crate::time::MINUTE;

pub struct PluginStore {
    pub(super) records: Records,
    pub(super) payloads: Payloads,
    pub(super) cache: Cache,
}

#[async_trait]
impl Shared for PluginStore {
    async fn cache_get(&self, namespace: &str, key: &str) -> Result<Option<String>> {
        self.cache.get(namespace, key).await
    }

    async fn cache_set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
        ttl: Duration,
    ) -> Result<()> {
        self.cache.set(namespace, key, value, ttl).await
    }

    async fn cache_add(
        &self,
        namespace: &str,
        key: &str,
        by: i64,
        ttl: Duration,
    ) -> Result<Option<i64>> {
        self.cache.add(namespace, key, by, ttl).await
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
