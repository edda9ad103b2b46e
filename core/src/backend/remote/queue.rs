//! An imitation of SQS, with receive counts, redrive and FIFO groups. Nothing in it expires.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::time::{Instant, timeout_at};

use super::page::pack;
use super::{Change, INBOX, RemoteQueue, Step};
use crate::backend::queue::check_hiding;
use crate::backend::{Browse, CallLimits, Delivery, Inbox, Outgoing, Queue, QueueState};
use crate::batcher::{all_failed, copy_error};
use crate::config::{DLQ, QueueSpec};
use crate::time::{Clock, Time};

impl RemoteQueue {
    /// Says for each change whether it found its message.
    pub(super) async fn change(
        &self,
        step: Step,
        changes: Vec<Result<Change>>,
    ) -> Vec<Result<bool>> {
        let mut valid: Vec<(Change, usize)> = Vec::with_capacity(changes.len());
        let mut results: Vec<Result<bool>> = Vec::with_capacity(changes.len());
        for change in changes {
            valid.extend(change.as_ref().ok().map(|change| (*change, results.len())));
            results.push(change.map(|_| true));
        }
        if valid.is_empty() {
            return results;
        }
        // In one order everywhere, so that no two calls wait for each other's pages.
        valid.sort_by_key(|(change, _)| change.page);
        let (sorted, places): (Vec<_>, Vec<_>) = valid.into_iter().unzip();
        match self.server.change(step, &sorted).await {
            Ok(missed) => missed
                .into_iter()
                .for_each(|from_one| results[places[from_one as usize - 1]] = Ok(false)),
            Err(error) => {
                places.into_iter().for_each(|place| results[place] = Err(copy_error(&error)))
            }
        }
        results
    }

    /// One call to the server, which does not wait. Says whether the queue may have more ready.
    async fn take(
        &self,
        spec: &QueueSpec,
        most: usize,
        visibility: Duration,
    ) -> Result<(Vec<Delivery>, bool)> {
        let last_lane = self.last_lanes.lock().get(&spec.name).copied().unwrap_or(-1);
        let now = self.server.clock().now();
        let (pages, last_lane) =
            self.server.receive(&spec.name, most, visibility, last_lane).await?;
        self.last_lanes.lock().insert(spec.name.clone(), last_lane);
        let mut deliveries = Vec::new();
        for page in &pages {
            deliveries.extend(page.messages()?.iter().map(|message| message.delivery(now)));
        }
        let bytes: usize = pages.iter().map(|page| page.bodies.len()).sum();
        let may_have_more = deliveries.len() >= most || bytes > super::CALL_BYTES;
        let is_spent = |delivery: &mut Delivery| {
            spec.max_receives.is_some_and(|allowed| delivery.receives > allowed)
        };
        let spent: Vec<_> = deliveries.extract_if(.., is_spent).collect();
        if !spent.is_empty()
            && let Err(error) = Box::pin(self.redrive(spec, spent)).await
        {
            tracing::warn!(queue = spec.name, "cannot move messages to the DLQ yet: {error:#}");
        }
        Ok((deliveries, may_have_more))
    }

    async fn redrive(&self, spec: &QueueSpec, spent: Vec<Delivery>) -> Result<()> {
        let split = |delivery: Delivery| (Outgoing::new(delivery.body), delivery.receipt);
        let (messages, receipts) = spent.into_iter().map(split).unzip();
        self.send(DLQ, messages).await.into_iter().collect::<Result<()>>()?;
        self.delete(&spec.name, receipts).await.into_iter().collect()
    }
}

#[async_trait]
impl Queue for RemoteQueue {
    fn call_limits(&self) -> CallLimits {
        CallLimits::OWN_QUEUE
    }

    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let spec = match self.topology.resolve(queue) {
            Ok(spec) => spec,
            Err(error) => return all_failed(messages.len(), &error),
        };
        let mut valid = Vec::with_capacity(messages.len());
        let check = |message: Outgoing| message.checked(&spec).map(|message| valid.push(message));
        let mut results: Vec<_> = messages.into_iter().map(check).collect();
        if valid.is_empty() {
            return results;
        }
        match self.server.send(&spec.name, pack(valid)).await {
            Ok(()) => self.watch.hear(&spec.name),
            Err(error) => {
                let unsent = results.iter_mut().filter(|result| result.is_ok());
                unsent.for_each(|result| *result = Err(copy_error(&error)));
            }
        }
        results
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>> {
        let (spec, give_up) = (self.topology.resolve(queue)?, Instant::now() + wait);
        loop {
            if !wait.is_zero() && timeout_at(give_up, self.watch.news(&spec.name)).await.is_err() {
                return Ok(Vec::new());
            }
            let (deliveries, may_have_more) = self.take(&spec, most, visibility).await?;
            if may_have_more {
                self.watch.wake(&spec.name);
            }
            if !deliveries.is_empty() || !may_have_more && Instant::now() >= give_up {
                return Ok(deliveries);
            }
        }
    }

    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>> {
        let changes = receipts.iter().map(|receipt| Change::of(receipt, 0)).collect();
        let results = self.change(Step::Delete, changes).await;
        if self.topology.get(queue).is_ok_and(|spec| spec.fifo) {
            self.watch.wake(queue);
        }
        results.into_iter().map(|found| found.map(drop)).collect()
    }

    async fn hide(&self, _queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>> {
        let change = |(receipt, wait): &(String, Duration)| {
            check_hiding(*wait)?;
            Change::of(receipt, (Time::default() + *wait).millis())
        };
        let results = self.change(Step::Hide, entries.iter().map(change).collect()).await;
        let gone = || anyhow!("the message was deleted, or received again");
        results.into_iter().map(|found| found?.then_some(()).ok_or_else(gone)).collect()
    }

    async fn state(&self, queue: &str) -> Result<QueueState> {
        let spec = self.topology.resolve(queue)?;
        Ok(QueueState { max_receives: spec.max_receives, ..self.server.count(&spec.name).await? })
    }

    async fn in_use(&self) -> Result<Vec<String>> {
        self.server.queues_in_use().await
    }

    fn browser(&self) -> Option<&dyn Browse> {
        Some(self)
    }

    async fn check_room(&self) -> Result<()> {
        self.server.check_room().await
    }

    fn inboxes(&self) -> Vec<Arc<dyn Inbox>> {
        self.server.clone().inboxes()
    }

    async fn transfer(
        &self,
        inbox: &dyn Inbox,
        receipts: Vec<Vec<u8>>,
        messages: BTreeMap<String, Vec<Outgoing>>,
    ) -> Result<()> {
        let queues: Vec<_> = messages.keys().cloned().collect();
        let mut sends = Vec::new();
        for (queue, messages) in messages {
            let spec = self.topology.get(&queue)?;
            // This call is never repeated, so the server need not remember it.
            let check = |message: Outgoing| Ok(Outgoing { dedup: None, ..message.checked(spec)? });
            sends.push((queue, pack(messages.into_iter().map(check).collect::<Result<_>>()?)));
        }
        inbox.exchange(receipts, sends).await?;
        queues.iter().for_each(|queue| self.watch.hear(queue));
        Ok(())
    }

    async fn wait_for_arrivals(&self, wait: Duration) {
        let _ = tokio::time::timeout(wait, self.watch.news(INBOX)).await;
    }
}
