//! Where a producer in SQL or Redis leaves its jobs. It knows neither a job type's queue nor its
//! keys, so workers sort what it leaves.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::time::Time;

/// How long others leave alone what one process has taken. If it dies, the inbox waits this long.
pub const INBOX_LEASE: Duration = Duration::from_secs(10);
/// The most that one call takes.
pub const INBOX_BATCH: usize = 1000;

#[derive(Debug, Clone)]
pub struct Arrival {
    /// What the inbox knows it by.
    pub receipt: Vec<u8>,
    /// The job's id, unless the body has its own.
    pub id: String,
    /// An error says why there is no body, and where the original is kept.
    pub body: Result<String, String>,
    pub sent: Time,
    /// Set where the inbox, and not the body, says that the job is delayed.
    pub due: Option<Time>,
}

#[async_trait]
pub trait Inbox: Send + Sync {
    /// The oldest arrivals. To keep their order only one process sorts at a time, so this gives
    /// `None` while another one does.
    async fn take(&self) -> Result<Option<Vec<Arrival>>>;

    /// Removes all that one call has taken.
    async fn remove(&self, receipts: Vec<Vec<u8>>) -> Result<()>;

    async fn count(&self) -> Result<u64>;
}
