//! A queue that Laravel writes to with its own `redis` driver.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use redis::{FromRedisValue, ScriptInvocation};
use serde::Deserialize;

use super::connection::Link;
use super::scripts::LARAVEL;
use super::{Redis, operation};
use crate::backend::remote::{CALL_BYTES, NewPage, Server};
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::job::{check_batch_name, derived_id};
use crate::time::{Clock, Time};

pub(super) struct LaravelQueue {
    /// Its own, since in a cluster these keys may be on another node than Jobwick's.
    link: Link,
    list: String,
    backend: Arc<Redis>,
}

impl LaravelQueue {
    pub fn new(backend: Arc<Redis>, list: String) -> Self {
        Self {
            link: Link::new(backend.link.url.clone(), None, backend.clock().clone()),
            list,
            backend,
        }
    }

    async fn run<T: FromRedisValue>(&self, call: &ScriptInvocation<'_>) -> Result<T> {
        self.link
            .run(call)
            .await
            .with_context(|| format!("cannot use Laravel's keys {}*", self.list))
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
        let taken: Option<Vec<(Vec<u8>, Option<i64>)>> = self.run(&call).await?;
        Ok(taken
            .map(|all| all.into_iter().map(|(payload, due)| self.arrival(payload, due)).collect()))
    }

    /// Two steps, since these keys may be in another hash slot. Laravel's queues keep no order.
    async fn exchange(
        &self,
        receipts: Vec<Vec<u8>>,
        sends: Vec<(String, Vec<NewPage>)>,
    ) -> Result<()> {
        for (queue, pages) in sends {
            self.backend.send(&queue, pages).await?;
        }
        self.run(self.call("remove").arg(receipts)).await
    }

    /// These jobs are Laravel's until a worker takes them.
    async fn newest(&self, _most: usize) -> Result<Vec<Arrival>> {
        Ok(Vec::new())
    }

    async fn count(&self) -> Result<u64> {
        self.run(&self.call("count")).await
    }
}
