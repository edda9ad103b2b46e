//! Where a producer in SQL or Redis leaves its jobs. It knows neither a job type's queue nor its
//! keys, so workers sort what it leaves.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::remote::NewPage;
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

    /// Removes arrivals and sends their jobs, by queue. Where the inbox is the backend's own, that
    /// is one step, which fails if another process has removed any of them.
    async fn exchange(
        &self,
        receipts: Vec<Vec<u8>>,
        sends: Vec<(String, Vec<NewPage>)>,
    ) -> Result<()>;

    /// Reads up to `most` arrivals, the newest first, and changes nothing.
    async fn newest(&self, most: usize) -> Result<Vec<Arrival>>;

    async fn count(&self) -> Result<u64>;
}
