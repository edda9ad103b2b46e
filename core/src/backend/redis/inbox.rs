//! The stream that any client may add a job to.

use anyhow::Result;
use async_trait::async_trait;

use super::Redis;
use super::scripts::INBOX;
use crate::backend::remote::{CALL_BYTES, Server};
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::limits;
use crate::time::{Clock, Time};

impl Redis {
    /// An entry's id starts with the time at which it was added, unless its producer chose it.
    fn arrival(&self, id: String, body: Option<Vec<u8>>) -> Arrival {
        let now = self.clock().now();
        let added = id.split('-').next().and_then(|millis| millis.parse().ok());
        let refusal = || {
            format!(
                "an entry of the inbox must have one field, with a job of at most 1 MiB; `HGET {}refused {id}` shows this one",
                self.prefix
            )
        };
        Arrival {
            body: body.map(|body| String::from_utf8_lossy(&body).into()).ok_or_else(refusal),
            sent: added.map_or(now, Time::from_millis).min(now),
            due: None,
            receipt: id.clone().into(),
            id,
        }
    }
}

#[async_trait]
impl Inbox for Redis {
    async fn take(&self) -> Result<Option<Vec<Arrival>>> {
        let mut call = self.call(&INBOX, "take");
        call.arg(INBOX_BATCH)
            .arg(CALL_BYTES)
            .arg(limits::MESSAGE)
            .arg(INBOX_LEASE.as_millis() as u64);
        let taken: Option<Vec<(String, Option<Vec<u8>>)>> = self.link.run(&call).await?;
        Ok(taken.map(|all| all.into_iter().map(|(id, body)| self.arrival(id, body)).collect()))
    }

    async fn remove(&self, receipts: Vec<Vec<u8>>) -> Result<()> {
        self.link.run(self.call(&INBOX, "remove").arg(receipts)).await
    }

    async fn count(&self) -> Result<u64> {
        self.link.run(&self.call(&INBOX, "count")).await
    }
}
