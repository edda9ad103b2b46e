//! The stream that any client may add a job to.

use anyhow::Result;
use async_trait::async_trait;

use super::scripts::{INBOX, QUEUE};
use super::{Redis, add_sends};
use crate::backend::remote::{CALL_BYTES, NewPage, Server};
use crate::backend::{Arrival, INBOX_BATCH, INBOX_LEASE, Inbox};
use crate::limits;
use crate::time::{Clock, Time};

/// Each one's id, and its body unless it cannot be a job.
type Entries = Vec<(String, Option<Vec<u8>>)>;

impl Redis {
    fn arrivals(&self, entries: Entries) -> Vec<Arrival> {
        entries.into_iter().map(|(id, body)| self.arrival(id, body)).collect()
    }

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
        call.arg(INBOX_LEASE.as_millis() as u64)
            .arg(INBOX_BATCH)
            .arg(CALL_BYTES)
            .arg(limits::MESSAGE);
        let taken: Option<Entries> = self.link.run(&call).await?;
        Ok(taken.map(|entries| self.arrivals(entries)))
    }

    async fn exchange(
        &self,
        receipts: Vec<Vec<u8>>,
        sends: Vec<(String, Vec<NewPage>)>,
    ) -> Result<()> {
        let mut call = self.call(&QUEUE, "exchange");
        call.arg(receipts.len()).arg(receipts);
        add_sends(&mut call, sends)?;
        self.link.run(&call).await
    }

    async fn newest(&self, most: usize) -> Result<Vec<Arrival>> {
        let mut call = self.call(&INBOX, "newest");
        call.arg(most).arg(CALL_BYTES).arg(limits::MESSAGE);
        Ok(self.arrivals(self.link.run(&call).await?))
    }

    async fn count(&self) -> Result<u64> {
        self.link.run(&self.call(&INBOX, "count")).await
    }
}
