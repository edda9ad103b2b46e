//! What a queue of our own can do and SQS cannot: show its messages, and hand out chosen ones.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::Delivery;
use crate::job::Sieve;
use crate::limits::MIB;
use crate::time::Time;

/// A message that has been looked at, and not received.
#[derive(Debug, Clone)]
pub struct Peeked {
    /// Sorts as the messages were sent.
    pub place: String,
    pub queue: String,
    /// Until this time it is delayed or hidden.
    pub visible: Time,
    /// An earlier message of its FIFO group is still there.
    pub is_behind: bool,
    /// As of its last receive, if it has had one.
    pub delivery: Delivery,
}

#[derive(Debug, Default)]
pub struct Browsed {
    pub messages: Vec<Peeked>,
    /// The last place that was looked at, unless there is none beyond it.
    pub end: Option<String>,
}

/// Bounds what one call of [`Browse::browse`] looks at, and what it returns.
#[derive(Default)]
pub(super) struct BrowseBudget {
    seen: usize,
    returned: usize,
    bytes: usize,
}

impl BrowseBudget {
    /// Counts one more message, which has a size if it is returned.
    pub fn is_spent_by(&mut self, returned_bytes: Option<usize>) -> bool {
        self.seen += 1;
        self.returned += usize::from(returned_bytes.is_some());
        self.bytes += returned_bytes.unwrap_or(0);
        self.seen >= 50_000 || self.returned >= 1000 || self.bytes >= 8 * MIB
    }
}

#[async_trait]
pub trait Browse: Send + Sync {
    /// Some of the messages of all queues, the newest first, from before the place `before`. It
    /// leaves out those that `sieve` holds back, and those that are not visible by `visible_by`.
    async fn browse(
        &self,
        before: Option<&str>,
        sieve: &Sieve,
        visible_by: Option<Time>,
    ) -> Result<Browsed>;

    /// The messages whose envelopes have one of these ids.
    async fn find(&self, ids: &[String]) -> Result<Vec<Peeked>>;

    /// Receives the messages that these receipts of [`Peeked`] ones name. Returns a new receipt
    /// for each, or `None` if someone has received or deleted it since.
    async fn take(
        &self,
        receipts: Vec<String>,
        visibility: Duration,
    ) -> Result<Vec<Option<String>>>;
}
