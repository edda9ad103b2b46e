//! The shared cache, in the namespaces that a job type is granted.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Answer, Attempt, check_entry, live, misuse, store_down, wit};
use crate::config::JobType;
use crate::job::Fault;
use crate::limits;

fn check(job: &JobType, namespace: &str, key: &str, value: Option<&str>) -> Result<(), Fault> {
    if !job.cache.iter().any(|granted| granted == namespace) {
        let name = limits::shorten(namespace, limits::NAME);
        return Err(
            job.denied(&format!("cache {name:?} is not granted"), &format!("cache = [{name:?}]"))
        );
    }
    check_entry(key, value)
}

impl Attempt {
    async fn cache_write(
        &mut self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
        ttl_ms: u64,
    ) -> Answer<()> {
        let request = Arc::new(json!({ "namespace": namespace, "key": key, "value": value }));
        let write = async {
            check(&self.job, namespace, key, value)?;
            let shared = &live(&mut self.live).shared;
            shared
                .cache_set(namespace, key, value, Duration::from_millis(ttl_ms))
                .await
                .map_err(store_down)
        };
        let call = if value.is_some() { "cache.set" } else { "cache.delete" };
        Ok(self.tape.call(call, request, write).await?.map_err(Into::into))
    }
}

impl wit::cache::Host for Attempt {
    async fn get(&mut self, namespace: String, key: String) -> Answer<Option<String>> {
        let request = Arc::new(json!({ "namespace": namespace, "key": key }));
        let get = async {
            check(&self.job, &namespace, &key, None)?;
            live(&mut self.live).shared.cache_get(&namespace, &key).await.map_err(store_down)
        };
        Ok(self.tape.call("cache.get", request, get).await?.map_err(Into::into))
    }

    async fn set(
        &mut self,
        namespace: String,
        key: String,
        value: String,
        ttl_ms: u64,
    ) -> Answer<()> {
        self.cache_write(&namespace, &key, Some(&value), ttl_ms).await
    }

    async fn delete(&mut self, namespace: String, key: String) -> Answer<()> {
        self.cache_write(&namespace, &key, None, 0).await
    }

    async fn increment(
        &mut self,
        namespace: String,
        key: String,
        by: i64,
        ttl_ms: u64,
    ) -> Answer<i64> {
        let request = Arc::new(json!({ "namespace": namespace, "key": key, "by": by }));
        let add = async {
            check(&self.job, &namespace, &key, None)?;
            let add = live(&mut self.live).shared.cache_add(
                &namespace,
                &key,
                by,
                Duration::from_millis(ttl_ms),
            );
            add.await
                .map_err(store_down)?
                .ok_or_else(|| misuse("the entry is not a whole number, or would overflow"))
        };
        Ok(self.tape.call("cache.increment", request, add).await?.map_err(Into::into))
    }
}
