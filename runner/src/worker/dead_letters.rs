//! Receives from a DLQ, and has the failures stored.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;

use super::Worker;
use crate::backend::{Delivery, Settlement};
use crate::engine::Engine;
use crate::time::{SECOND, doubled};

impl Worker {
    pub(super) async fn consume_dlq(&self, name: &str) {
        let queue = self.engine.queue();
        let visibility = self.engine.config().backend.visibility.0.max(10 * SECOND);
        let limits = queue.call_limits();
        let most = limits.batch.max(200);
        // In tasks of their own, since storing a thousand failures would hold up the polls.
        let mut storing = JoinSet::new();
        let mut failures = 0;
        while !self.stop.is_cancelled() {
            let consume = async {
                let deliveries = queue.receive(name, most, self.poll_wait(), visibility).await?;
                // With a backlog, the next letters are received while these are stored.
                let overlap = usize::from(deliveries.len() == most && !limits.metered);
                if !deliveries.is_empty() {
                    storing.spawn(store(self.engine.clone(), name.into(), deliveries));
                }
                while storing.len() > overlap {
                    storing.join_next().await.expect("there is a task")??;
                }
                anyhow::Ok(())
            };
            failures = match consume.await {
                Ok(()) => 0,
                Err(error) => {
                    tracing::warn!(queue = name, "cannot poll, and will try again: {error:#}");
                    self.nap(doubled(SECOND / 2, failures, 5 * SECOND)).await;
                    failures + 1
                }
            };
        }
        while storing.join_next().await.is_some() {}
    }
}

async fn store(engine: Arc<Engine>, name: String, deliveries: Vec<Delivery>) -> Result<()> {
    let settlements = engine.dead_letters.consume(&deliveries).await;
    let (mut deletes, mut hides) = (Vec::new(), Vec::new());
    for (delivery, settlement) in deliveries.into_iter().zip(settlements) {
        match settlement {
            Settlement::Delete => deletes.push(delivery.receipt),
            Settlement::Hide(wait) => hides.push((delivery.receipt, wait)),
        }
    }
    let queue = engine.queue();
    let (deleted, hidden) = tokio::join!(queue.delete(&name, deletes), queue.hide(&name, hides));
    deleted.into_iter().chain(hidden).collect()
}
