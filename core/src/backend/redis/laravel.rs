//! A queue that Laravel writes to with its own `redis` driver.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use redis::ScriptInvocation;
use serde::Deserialize;

use super::connection::Link;
use super::operation;
use super::scripts::LARAVEL;
use crate::backend::remote::{CALL_BYTES, ServerClock};
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::config::RedisUrl;
use crate::job::{check_batch_name, derived_id};
use crate::time::{Clock, Time};

pub(super) struct LaravelQueue {
    /// Its own, since in a cluster these keys may be on another node than Jobwick's.
    link: Link,
    pub list: String,
}

impl LaravelQueue {
    pub fn new(url: RedisUrl, list: String, clock: Arc<ServerClock>) -> Self {
        Self { link: Link::new(url, None, clock), list }
    }

    fn call(&self, name: &str) -> ScriptInvocation<'static> {
        let suffixes = ["", ":delayed", ":reserved", ":notify", ":jobwick"];
        let keys = suffixes.map(|suffix| format!("{}{suffix}", self.list));
        operation(&LARAVEL, &keys, name, &self.link.clock)
    }

    /// The job keeps the UUID that Laravel gave it.
    fn arrival(&self, payload: Vec<u8>, due: Option<i64>) -> Arrival {
        #[derive(Deserialize)]
        struct Named {
            uuid: String,
        }
        let body = String::from_utf8_lossy(&payload).into_owned();
        let uuid = serde_json::from_str(&body).ok().map(|named: Named| named.uuid);
        Arrival {
            id: uuid
                .filter(|uuid| check_batch_name(uuid).is_ok())
                .unwrap_or_else(|| derived_id(&[&body])),
            body: Ok(body),
            sent: self.link.clock.now(),
            due: due.map(Time::from_millis),
            receipt: payload,
        }
    }
}

#[async_trait]
impl Inbox for LaravelQueue {
    async fn take(&self) -> Result<Option<Vec<Arrival>>> {
        let mut call = self.call("take");
        call.arg(INBOX_BATCH).arg(CALL_BYTES).arg(INBOX_LEASE.as_millis() as u64);
        let taken: Option<Vec<(Vec<u8>, Option<i64>)>> = self.link.run(&call).await?;
        Ok(taken
            .map(|all| all.into_iter().map(|(payload, due)| self.arrival(payload, due)).collect()))
    }

    async fn remove(&self, receipts: Vec<Vec<u8>>) -> Result<()> {
        self.link.run(self.call("remove").arg(receipts)).await
    }

    async fn count(&self) -> Result<u64> {
        self.link.run(&self.call("count")).await
    }
}
