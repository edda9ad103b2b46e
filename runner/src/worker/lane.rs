//! The messages that this worker holds from one queue: it keeps them hidden, and settles them.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use anyhow::anyhow;
use backon::{ConstantBuilder, Retryable};
use futures::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::backend::{Delivery, Queue, Settlement};
use crate::batcher::{Batcher, Shape};
use crate::config::QueueSpec;
use crate::engine::Engine;
use crate::time::{SECOND, Time};

pub(super) struct Lane {
    pub spec: QueueSpec,
    pub visibility: Duration,
    /// By receipt.
    held: Mutex<IndexMap<String, Lease>>,
    /// Messages that are not settled yet, and the bytes in them.
    pub open: AtomicUsize,
    pub bytes: AtomicUsize,
    deletes: Batcher<String, ()>,
    /// One call at a time, so that a late heartbeat cannot overtake a backoff.
    hides: Batcher<(String, Duration), ()>,
}

/// When a message was last hidden.
#[derive(Clone, Copy)]
struct Lease {
    asked: Instant,
    /// Of the last request that the queue has answered.
    confirmed: Instant,
}

async fn hide(
    queue: Arc<dyn Queue>,
    name: String,
    mut entries: Vec<(String, Duration)>,
) -> Vec<anyhow::Result<()>> {
    // A call's entries have no order, so each takes the last word on its receipt.
    let last: HashMap<_, _> = entries.iter().cloned().collect();
    entries.iter_mut().for_each(|(receipt, wait)| *wait = last[receipt]);
    queue.hide(&name, entries).await
}

impl Lane {
    pub fn new(engine: &Engine, spec: &QueueSpec) -> Arc<Self> {
        let (call_limits, visibility) =
            (engine.queue().call_limits(), engine.config().backend.visibility.0);
        // On a FIFO queue, the next job of the group waits for the delete.
        let linger = match (spec.fifo, call_limits.metered) {
            (true, _) => Duration::ZERO,
            (false, true) => (visibility / 8).min(SECOND / 2),
            // Each commit is a sync of the disk.
            (false, false) => SECOND / 100,
        };
        let target = (engine.queue().clone(), spec.name.clone());
        let (queue, name) = target.clone();
        let history = engine.history.clone();
        // SQS's batches are small, so many more wait for one write of the history than it takes at once.
        let waiting = call_limits.calls * if call_limits.metered { 8 } else { 1 };
        let calls = Arc::new(Semaphore::new(call_limits.calls));
        let deletes = Batcher::new(
            Shape { size: call_limits.batch, calls: waiting, linger },
            move |receipts| {
                let (queue, name) = (queue.clone(), name.clone());
                let (history, calls) = (history.clone(), calls.clone());
                async move {
                    // First, so that a job whose message has gone has its record.
                    history.flush().await;
                    let _call = calls.acquire().await;
                    queue.delete(&name, receipts).await
                }
            },
        );
        let shape =
            Shape { size: call_limits.batch * call_limits.calls, calls: 1, linger: linger / 20 };
        let hides =
            Batcher::new(shape, move |entries| hide(target.0.clone(), target.1.clone(), entries));
        Arc::new(Self {
            spec: spec.clone(),
            visibility,
            held: Mutex::default(),
            open: 0.into(),
            bytes: 0.into(),
            deletes,
            hides,
        })
    }

    /// `now` is by the clock that the deliveries' times are.
    pub fn hold(&self, deliveries: Vec<Delivery>, now: Time) -> Vec<Delivery> {
        self.open.fetch_add(deliveries.len(), Relaxed);
        self.bytes.fetch_add(deliveries.iter().map(|delivery| delivery.body.len()).sum(), Relaxed);
        // The process may have been frozen since the queue answered.
        let age = deliveries.first().map(|first| now - first.received).unwrap_or_default();
        let received = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
        let lease = Lease { asked: received, confirmed: received };
        self.held
            .lock()
            .extend(deliveries.iter().map(|delivery| (delivery.receipt.clone(), lease)));
        deliveries
    }

    /// Another worker may have the message by now, and may have gone on to the next of its group.
    fn has_lost_its_place(&self, lease: &Lease) -> bool {
        self.spec.fifo && lease.confirmed.elapsed() >= self.visibility
    }

    /// Does `work`, but on a FIFO queue not one step more once the message is no longer hidden.
    pub fn while_ours<'a, F: Future>(
        &'a self,
        receipt: &'a str,
        mut work: Pin<&'a mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        std::future::poll_fn(move |context| {
            let is_lost = |lease: &Lease| self.has_lost_its_place(lease);
            if self.spec.fifo && self.held.lock().get(receipt).is_some_and(is_lost) {
                return Poll::Ready(None);
            }
            work.as_mut().poll(context).map(Some)
        })
    }

    pub async fn heartbeat(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.visibility / 6).await;
            let asked = Instant::now();
            let mut due = Vec::new();
            for (receipt, lease) in self.held.lock().iter_mut() {
                if asked - lease.asked >= self.visibility / 3 && !self.has_lost_its_place(lease) {
                    lease.asked = asked;
                    due.push((
                        receipt.clone(),
                        self.hides.submit((receipt.clone(), self.visibility)),
                    ));
                }
            }
            let mut failure = None;
            for (receipt, renewal) in due {
                match renewal.await {
                    Ok(()) => self
                        .held
                        .lock()
                        .get_mut(&receipt)
                        .into_iter()
                        .for_each(|lease| lease.confirmed = asked),
                    Err(error) if self.held.lock().contains_key(&receipt) => failure = Some(error),
                    // Its job has ended meanwhile.
                    Err(_) => {}
                }
            }
            if let Some(error) = failure {
                tracing::warn!(
                    queue = self.spec.name,
                    "cannot keep a running job hidden, so it may run twice: {error:#}"
                );
            }
        }
    }

    /// With no settlement, the message is left to whoever has it now.
    pub async fn settle(&self, delivery: Delivery, settlement: Option<Settlement>) {
        let Delivery { receipt, body, message_id, .. } = delivery;
        self.bytes.fetch_sub(body.len(), Relaxed);
        drop(body);
        self.held.lock().swap_remove(&receipt);
        let settled = match settlement {
            // Admission enforces a backoff anyway, but a missed delete runs the job again.
            Some(Settlement::Delete) => {
                let pauses = ConstantBuilder::new().with_delay(SECOND / 2).with_max_times(2);
                (|| self.deletes.submit(receipt.clone())).retry(pauses).await
            }
            Some(Settlement::Hide(wait)) => self.hides.submit((receipt, wait)).await,
            None => {
                Err(anyhow!("its visibility ran out, so it was stopped to keep its group in order"))
            }
        };
        if let Err(error) = settled {
            let queue = &self.spec.name;
            tracing::warn!(
                queue,
                message_id,
                "cannot settle a message, so it will come back: {error:#}"
            );
        }
        self.open.fetch_sub(1, Relaxed);
    }

    pub async fn give_back(&self) {
        let held = std::mem::take(&mut *self.held.lock());
        join_all(held.into_keys().map(|receipt| self.hides.submit((receipt, Duration::ZERO))))
            .await;
    }
}
