//! The backend's queues, with sends that share calls and settings that are read once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;

use crate::backend::{CallLimits, Outgoing, Queue, QueueState};
use crate::batcher::{Batcher, Shape};
use crate::limits;
use crate::time::{SECOND, Time};

/// This many messages are worth a call of their own.
const FEW: usize = 10;
/// Our own queues take a thousand messages in a call, which must not make it huge.
const SMALL: usize = 8 * limits::KIB;

pub struct Queues {
    queue: Arc<dyn Queue>,
    senders: Mutex<HashMap<String, Batcher<Outgoing, ()>>>,
    settings: tokio::sync::Mutex<HashMap<String, QueueState>>,
    hidden: tokio::sync::Mutex<HashMap<String, HiddenCount>>,
}

/// A queue's hidden messages: as it last counted them, and those that this process has hidden since.
struct HiddenCount {
    count: u64,
    until: Time,
}

impl Queues {
    pub fn new(queue: Arc<dyn Queue>) -> Self {
        Self {
            queue,
            senders: Mutex::default(),
            settings: Default::default(),
            hidden: Default::default(),
        }
    }

    pub fn backend(&self) -> &Arc<dyn Queue> {
        &self.queue
    }

    pub fn limits(&self) -> CallLimits {
        self.queue.call_limits()
    }

    /// A few messages share a call with others. Where calls cost money, they wait a moment for that.
    pub async fn send(&self, name: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let call_limits = self.queue.call_limits();
        let may_share = |message: &Outgoing| {
            message.group.is_none() && (call_limits.metered || message.body.len() <= SMALL)
        };
        if messages.len() >= call_limits.batch.min(FEW) || !messages.iter().all(may_share) {
            return self.queue.send(name, messages).await;
        }
        let sent: Vec<_> = {
            let mut senders = self.senders.lock();
            let sender = senders.entry(name.into()).or_insert_with(|| {
                let (queue, name) = (self.queue.clone(), name.to_owned());
                let shape = Shape {
                    size: call_limits.batch,
                    calls: call_limits.calls,
                    linger: Duration::from_millis(if call_limits.metered { 5 } else { 0 }),
                };
                Batcher::new(shape, move |messages| {
                    let (queue, name) = (queue.clone(), name.clone());
                    async move { queue.send(&name, messages).await }
                })
            });
            messages.into_iter().map(|message| sender.submit(message)).collect()
        };
        join_all(sent).await
    }

    /// A queue that someone else set up may take less than ours. Few take less than 64 KiB, so a
    /// small message costs no call to find out.
    pub async fn fits(&self, name: &str, size: usize) -> bool {
        size <= 64 * limits::KIB
            || size <= self.settings(name, false).await.largest.unwrap_or(limits::MESSAGE)
    }

    /// Whether one more retry may wait as a hidden message. A queue that has hidden all that it can
    /// delivers nothing, and other workers hide too, so retries take only a tenth of that.
    pub async fn has_room_to_hide(&self, name: &str, now: Time) -> bool {
        let Some(most) = self.settings(name, false).await.most_hidden else { return true };
        let mut counts = self.hidden.lock().await;
        if counts.get(name).is_none_or(|hidden| hidden.until <= now) {
            let count = self.queue.state(name).await.map_or(most, |state| state.hidden);
            counts.insert(name.into(), HiddenCount { count, until: now + 10 * SECOND });
        }
        let hidden = counts.get_mut(name).expect("it was counted above");
        hidden.count += 1;
        hidden.count <= most / 10
    }

    /// The queue's real redrive and retention, read once. Until then, those that we would set.
    pub async fn settings(&self, name: &str, fifo: bool) -> QueueState {
        let mut known = self.settings.lock().await;
        if let Some(state) = known.get(name) {
            return state.clone();
        }
        match self.queue.state(name).await {
            Ok(state) => known.entry(name.into()).or_insert(state).clone(),
            Err(_) => QueueState {
                max_receives: Some(if fifo {
                    limits::MOST_RECEIVES
                } else {
                    limits::SPARE_RECEIVES
                }),
                retention: Some(limits::RETENTION),
                ..Default::default()
            },
        }
    }
}
