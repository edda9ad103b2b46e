//! What SQS promises, and no more. Queues go by their names in the config.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Browse, FairGroup};
use crate::time::Time;

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub body: String,
    /// At most 15 minutes, and zero on a FIFO queue.
    pub delay: Duration,
    /// Required on a FIFO queue, and ignored elsewhere.
    pub group: Option<String>,
    /// On a FIFO queue, a repeat within five minutes is acknowledged and dropped.
    pub dedup: Option<String>,
    pub fair: Option<FairGroup>,
}

impl Outgoing {
    /// To be delivered at once, in no group.
    pub fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), delay: Duration::ZERO, group: None, dedup: None, fair: None }
    }
}

/// One receipt of a message.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub message_id: String,
    pub receipt: String,
    pub body: String,
    /// Receives so far, this one included. It is not a count of attempts.
    pub receives: u32,
    pub sent: Time,
    pub received: Time,
    pub group: Option<String>,
}

/// What to do with the message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Settlement {
    Delete,
    Hide(Duration),
}

/// A queue's depth, and the settings that it really has.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct QueueState {
    pub ready: u64,
    pub hidden: u64,
    pub delayed: u64,
    /// Since when the oldest ready message has been ready, if the queue can tell.
    pub oldest: Option<Time>,
    /// After this many receives the queue moves a message to the DLQ itself.
    pub max_receives: Option<u32>,
    /// After this long the queue drops a message.
    pub retention: Option<Duration>,
    /// The queue refuses a message of more bytes.
    pub largest: Option<usize>,
    /// With this many messages hidden, the queue delivers no more.
    pub most_hidden: Option<u64>,
}

impl QueueState {
    pub fn total(&self) -> u64 {
        self.ready + self.hidden + self.delayed
    }
}

/// How best to use a queue.
#[derive(Debug, Clone, Copy)]
pub struct CallLimits {
    /// The most messages that one call moves.
    pub batch: usize,
    /// The most calls of one kind that are worth making at once.
    pub calls: usize,
    pub longest_poll: Duration,
    /// Whether calls cost money, and so are worth a short wait to fill.
    pub metered: bool,
    /// Whether one receive gives at most one message of a FIFO group.
    pub heads_only: bool,
}

/// Calls with several entries take any number, and return a result for each, in order.
#[async_trait]
pub trait Queue: Send + Sync + 'static {
    fn call_limits(&self) -> CallLimits;

    /// A message is durable once its result is `Ok`. A FIFO group keeps the order given.
    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>>;

    /// Waits up to `wait` for messages, and hides them for `visibility`.
    /// Dropping the call can leave messages hidden, so let it finish.
    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>>;

    /// With a stale receipt this may succeed and delete nothing.
    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>>;

    /// Hides each message for this long from now, up to 12 hours from its receive.
    async fn hide(&self, queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>>;

    async fn state(&self, queue: &str) -> Result<QueueState>;

    /// The queues that hold messages, whether or not the config has them. SQS cannot tell.
    async fn in_use(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// `None` if a message can only be seen by receiving it, as on SQS.
    fn browser(&self) -> Option<&dyn Browse> {
        None
    }
}
