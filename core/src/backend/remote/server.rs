//! What a database server must do. Each call is atomic.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::ServerClock;
use crate::backend::{Examination, Inbox, Key, QueueState, Range, Record, ReleaseStore, Write};
use crate::limits::MIB;
use crate::time::Time;

/// A call that reads messages ends with the page that takes it past this many bytes.
pub const CALL_BYTES: usize = 8 * MIB;
/// Stands for the inbox where queues are named. No queue has this name.
pub const INBOX: &str = "";

/// Messages to send.
#[derive(Debug, Default)]
pub struct NewPage {
    /// The job type's lane. Each tenant's first message goes to the lane `stream + 4`.
    pub stream: i32,
    pub tenant: Option<i64>,
    pub group: Option<String>,
    pub dedup: Option<String>,
    /// By slot, in milliseconds.
    pub delays: Vec<i64>,
    /// By slot: a hash of the job's id.
    pub id_hashes: Vec<i32>,
    pub bodies: Vec<u8>,
}

/// Some of the messages of a stored page.
#[derive(Debug)]
pub struct Page {
    pub id: i64,
    pub queue: String,
    pub sent: Time,
    pub group: Option<String>,
    /// An earlier message of its FIFO group is still there.
    pub is_blocked: bool,
    /// Of every slot.
    pub bodies: Vec<u8>,
    /// The slots that were asked for, counted from 1. The next two lists go with this one.
    pub slots: Vec<i32>,
    pub receives: Vec<i32>,
    pub visible: Vec<i64>,
}

/// A change to one message, unless it has been deleted or received again.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    pub page: i64,
    /// A server that has lost its last writes may give a page's id to another page.
    pub sent: i64,
    pub slot: i32,
    pub receives: i32,
    /// In milliseconds.
    pub hide_for: i64,
}

impl Change {
    /// The runs of sorted changes that are for one page.
    pub fn by_page(changes: &[Self]) -> impl Iterator<Item = &[Self]> {
        changes.chunk_by(|a, b| (a.page, a.sent) == (b.page, b.sent))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Delete,
    Hide,
    /// Hides the message and counts a receive.
    Receive,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Hide => "hide",
            Self::Receive => "receive",
        }
    }
}

/// What is worth fetching.
#[derive(Debug)]
pub struct Look {
    /// Queues, and perhaps the [`INBOX`].
    pub ready: Vec<String>,
    /// How long until a delayed or hidden message is ready, if that is within a second.
    pub next: Option<Duration>,
}

impl Look {
    pub fn new(ready: Vec<String>, next_millis: Option<i64>) -> Self {
        Self { ready, next: next_millis.map(|millis| Duration::from_millis(millis.unsigned_abs())) }
    }
}

#[async_trait]
pub trait Server: ReleaseStore {
    fn clock(&self) -> &Arc<ServerClock>;

    /// Connects, which checks the server and sets the clock.
    async fn connect(&self) -> Result<()>;

    /// Makes what the backend needs, and names it.
    async fn provision(&self) -> Result<String>;

    async fn examine(self: Arc<Self>) -> Result<Examination>;

    async fn send(&self, queue: &str, pages: Vec<NewPage>) -> Result<()>;

    /// Starts with the lane after `last_lane`. Also returns the last lane that it took from.
    async fn receive(
        &self,
        queue: &str,
        most: usize,
        visibility: Duration,
        last_lane: i32,
    ) -> Result<(Vec<Page>, i32)>;

    /// `changes` are sorted. Returns the positions, from 1, of those that found no message.
    async fn change(&self, step: Step, changes: &[Change]) -> Result<Vec<i32>>;

    /// Fills in the counts and the oldest message's time.
    async fn count(&self, queue: &str) -> Result<QueueState>;

    async fn queues_in_use(&self) -> Result<Vec<String>>;

    /// The newest pages with an id up to `last`, with all their messages.
    async fn pages_up_to(&self, last: i64, most: usize) -> Result<Vec<Page>>;

    /// The pages that may have a job with one of these ids.
    async fn pages_with(&self, id_hashes: &[i32]) -> Result<Vec<i64>>;

    /// Those of the pages that are still there, with all their messages.
    async fn pages(&self, ids: &[i64]) -> Result<Vec<Page>>;

    /// Also sets the clock.
    async fn look(&self) -> Result<Look>;

    /// Passes on each hint that a queue or the inbox has news, until the connection fails. It
    /// returns `Ok` at once where hints cannot be had.
    async fn listen(&self, hear: &(dyn for<'a> Fn(&'a str) + Sync)) -> Result<()>;

    /// The upkeep that a worker does about once a second. Says whether there is more to do now.
    async fn tidy(&self) -> Result<bool>;

    /// Upkeep that is seldom needed and may be slow, which a worker does as often as it can afford.
    async fn inspect(&self) -> Result<()>;

    /// Fails if the server has no room for new jobs.
    async fn check_room(&self) -> Result<()> {
        Ok(())
    }

    fn inboxes(self: Arc<Self>) -> Vec<Arc<dyn Inbox>>;

    async fn read_records(&self, keys: &[Key]) -> Result<Vec<Option<Record>>>;

    async fn scan_records(
        &self,
        partition: &str,
        range: &Range,
        most: usize,
    ) -> Result<Vec<Record>>;

    /// Makes each commit in order, whole or not at all. Returns the positions of the writes whose
    /// conditions did not hold, counted from 1 through all the commits.
    async fn write_records(&self, commits: &[Vec<Write>], synced: bool) -> Result<Vec<i32>>;
}
