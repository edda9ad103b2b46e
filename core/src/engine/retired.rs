//! Queues that have left the config. Their jobs are moved to where the config now puts them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::ports::LiveSetup;
use super::records::{Records, put};
use super::send::Outbox;
use super::workers::Workers;
use crate::backend::{Key, Missing, Queue, QueueState, Range};
use crate::config::retired_queue;
use crate::engine::records::keys;
use crate::limits;
use crate::time::{DAY, MINUTE, SECOND};

/// SQS has dropped a queue's last message by then.
const REMEMBERED: Duration = limits::DLQ_RETENTION.saturating_add(DAY);

pub struct RetiredQueues {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) queue: Arc<dyn Queue>,
    pub(super) outbox: Outbox,
    pub(super) workers: Arc<Workers>,
}

impl RetiredQueues {
    /// Notes the config's queues, for a later config that lacks them. Once a day is enough.
    pub async fn remember_current(&self) -> Result<()> {
        let until = self.records.now() + REMEMBERED;
        let note = |name| put(Key::new(keys::QUEUES, name), &()).until(until);
        self.records.write(self.setup.config().backend_queue_names().into_iter().map(note)).await
    }

    /// The backend's names for the queues that were in use, and that this config lacks.
    pub async fn find(&self) -> Result<BTreeSet<String>> {
        let remembered = self.records.scan::<()>(keys::QUEUES, Range::default()).all().await?;
        let remembered = remembered.into_iter().map(|kept| kept.sort);
        let current = self.setup.config().backend_queue_names();
        Ok(remembered
            .chain(self.queue.in_use().await?)
            .filter(|name| !current.contains(name))
            .collect())
    }

    /// `None` if the queue has been deleted.
    pub async fn state(&self, name: &str) -> Result<Option<QueueState>> {
        match self.queue.state(&retired_queue(name)).await {
            Err(error) if Missing::caused(&error) => Ok(None),
            state => state.map(Some),
        }
    }

    /// Moves some of the queue's jobs, unless a live worker still has it in its config. Returns how many.
    pub async fn move_some(&self, name: &str) -> Result<usize> {
        let workers = self.workers.as_of(self.records.now() - SECOND).await?;
        if workers.iter().any(|worker| worker.known_queues.iter().any(|known| known == name)) {
            return Ok(0);
        }
        let queue = retired_queue(name);
        let deliveries = match self.queue.receive(&queue, 200, Duration::ZERO, MINUTE).await {
            Err(error) if Missing::caused(&error) => Vec::new(),
            received => received?,
        };
        if deliveries.is_empty() {
            return Ok(0);
        }
        let config = self.setup.config();
        let mut jobs = Vec::new();
        for delivery in &deliveries {
            let mut job = self.outbox.open(&config, delivery).await?;
            // The store may know of attempts that this message has made.
            job.state.unsure |= delivery.receives > 1;
            jobs.push(job);
        }
        let sent = self.outbox.dispatch(&jobs).await;
        let moved = deliveries.into_iter().zip(&sent).filter(|(_, sent)| sent.is_ok());
        let receipts: Vec<_> = moved.map(|(delivery, _)| delivery.receipt).collect();
        let count = receipts.len();
        let deleted = self.queue.delete(&queue, receipts).await;
        sent.into_iter().chain(deleted).collect::<Result<()>>().map(|()| count)
    }
}
