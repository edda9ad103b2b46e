//! What SQS promises, and no more. Queues go by their names in the config.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;

use super::{Browse, FairGroup, Inbox};
use crate::config::QueueSpec;
use crate::limits;
use crate::time::{HOUR, Time};

#[derive(Debug, Clone)]
pub struct Outgoing {
    pub body: String,
    /// At most 15 minutes, and zero on a FIFO queue.
    pub delay: Duration,
    /// Required on a FIFO queue, and ignored elsewhere.
    pub group: Option<String>,
    /// On a FIFO queue, a repeat within five minutes is acknowledged and dropped. On another queue
    /// of PostgreSQL or Redis, so is a repeat of the whole call.
    pub dedup: Option<String>,
    pub fair: Option<FairGroup>,
}

impl Outgoing {
    /// To be delivered at once, in no group.
    pub fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), delay: Duration::ZERO, group: None, dedup: None, fair: None }
    }

    /// Holds a queue of our own to SQS's rules, and drops a group that it does not need.
    pub(super) fn checked(self, spec: &QueueSpec) -> Result<Self> {
        let Self { body, delay, group, dedup, .. } = &self;
        ensure!((1..=limits::MESSAGE).contains(&body.len()), "a message must hold 1 byte to 1 MiB");
        ensure!(*delay <= limits::QUEUE_DELAY, "a delay may be at most 15 minutes");
        if !spec.fifo {
            return Ok(Self { group: None, ..self });
        }
        ensure!(delay.is_zero(), "a FIFO queue takes no delay");
        ensure!(group.is_some() && dedup.is_some(), "a FIFO queue needs a group and a dedup id");
        Ok(self)
    }
}

pub(super) fn check_hiding(wait: Duration) -> Result<()> {
    ensure!(wait < 12 * HOUR, "a message may be hidden for less than 12 hours");
    Ok(())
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
    /// From what a queue of our own has counted. `oldest` is in milliseconds.
    pub fn counted(total: i64, hidden: i64, delayed: i64, oldest: Option<i64>) -> Self {
        Self {
            ready: (total - hidden - delayed).unsigned_abs(),
            hidden: hidden.unsigned_abs(),
            delayed: delayed.unsigned_abs(),
            oldest: oldest.map(Time::from_millis),
            ..Self::default()
        }
    }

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

impl CallLimits {
    /// For any queue but SQS.
    pub const OWN_QUEUE: Self = Self {
        batch: 1000,
        calls: 2,
        longest_poll: Duration::from_millis(200),
        metered: false,
        heads_only: true,
    };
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

    /// Fails with [`Full`](super::Full) if new jobs must be refused. Other sends still work then.
    async fn check_room(&self) -> Result<()> {
        Ok(())
    }

    fn inboxes(&self) -> Vec<Arc<dyn Inbox>> {
        Vec::new()
    }

    /// Puts messages, by queue, in the place of arrivals from one of [`Self::inboxes`].
    async fn transfer(
        &self,
        _inbox: &dyn Inbox,
        _receipts: Vec<Vec<u8>>,
        _messages: BTreeMap<String, Vec<Outgoing>>,
    ) -> Result<()> {
        bail!("this backend has no inbox")
    }

    /// Waits for `wait`, or for less if an inbox has news.
    async fn wait_for_arrivals(&self, wait: Duration) {
        tokio::time::sleep(wait).await;
    }
}
