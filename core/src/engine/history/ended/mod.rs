//! The record of each job that has ended. No job's progress depends on it.
//!
//! A row for each job would cost more than the job itself, so records share compressed *pages*:
//!
//! - What has gathered is written before its messages are deleted. Mostly that is a few records,
//!   and they become a *recent* page, at the cost of one write.
//! - Now and then a writer merges the recent pages into *archived* ones. Each of those has an entry
//!   in the *directory*, for lists, and the hashes of its ids in a few *buckets*, for look-ups.
//!
//! A crash or a duplicate delivery can leave a record twice, and readers show it once.

mod archive;
mod find;
mod page;
mod record;
mod scan;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use find::Window;
pub use record::{Children, JobRecord, kept_json, next_types, rank};
pub use scan::Scan;

use crate::backend::{Key, Write};
use crate::engine::ports::LiveSetup;
use crate::engine::records::{Records, keys};
use crate::job::new_id;
use crate::limits::MIB;
use crate::time::{SECOND, Time};
use page::PageBuilder;

/// How long a delete may wait for the store. After a failure, the store is left alone for a few
/// times as long as that took, so one that refuses at once is asked again at once.
const PATIENCE: Duration = SECOND.saturating_mul(3);
const REST: u32 = 3;
/// While the store is down, a process holds this much, and then drops the oldest.
const MOST_HELD: usize = 16 * MIB;
/// Where writes are free, a page of this many records is archived at once.
const WORTH_ARCHIVING: usize = 200;
/// A process sees whether there is enough to archive after about this many recent pages.
const PAGES_A_CHECK: u32 = 64;

pub struct History {
    setup: LiveSetup,
    records: Records,
    metered: bool,
    gathered: Mutex<Gathered>,
    unwritten: tokio::sync::Mutex<Unwritten>,
    /// How many flushes have begun.
    flushes: AtomicU64,
    pages_to_check: AtomicU32,
    /// Rings when [`History::tidy`] is due.
    pub untidy: Notify,
}

#[derive(Default)]
struct Gathered {
    /// By how long their records are kept.
    open: BTreeMap<Duration, PageBuilder>,
    full: Vec<PageBuilder>,
}

/// The writes of each page that the store has not taken yet.
#[derive(Default)]
struct Unwritten {
    pages: Vec<Vec<Write>>,
    failed_at: Option<Time>,
    rest: Duration,
    /// The number of the last flush that ran to its end.
    last_flush: u64,
}

impl History {
    pub fn new(setup: LiveSetup, records: Records, metered: bool) -> Self {
        Self {
            setup,
            records,
            metered,
            gathered: Mutex::default(),
            unwritten: Default::default(),
            flushes: 0.into(),
            // Lambda's instances may each write only a few pages.
            pages_to_check: (1 + crate::random::below(PAGES_A_CHECK)).into(),
            untidy: Notify::new(),
        }
    }

    /// One DynamoDB partition takes only 1,000 pages a second.
    fn shards(&self) -> u32 {
        if self.metered { 8 } else { 1 }
    }

    /// Holds the record until the next [`Self::flush`]. It is then kept for `kept`.
    pub fn note(&self, record: &JobRecord, kept: Duration) {
        let gathered = &mut *self.gathered.lock();
        let page = gathered.open.entry(kept).or_insert_with(|| PageBuilder::new(kept));
        page.push(record);
        if page.is_full() {
            gathered.full.extend(gathered.open.remove(&kept));
        }
    }

    /// Writes what has been noted. If the store does not take it, a later flush tries again.
    pub async fn flush(&self) {
        let begun_before = self.flushes.load(SeqCst);
        let unwritten = &mut *self.unwritten.lock().await;
        // A flush that began during the wait has taken the caller's records. If each caller wrote
        // what has come since, the last would wait for a write by each of the others.
        if unwritten.last_flush <= begun_before {
            let number = self.flushes.fetch_add(1, SeqCst) + 1;
            self.write_gathered(unwritten).await;
            unwritten.last_flush = number;
        }
    }

    async fn write_gathered(&self, unwritten: &mut Unwritten) {
        let Gathered { open, full } = std::mem::take(&mut *self.gathered.lock());
        unwritten
            .pages
            .extend(full.into_iter().chain(open.into_values()).map(|page| self.place(page)));
        let size = |page: &Vec<Write>| page.iter().map(Write::size).sum::<usize>();
        let mut held = 0;
        let kept = unwritten.pages.iter().rev().take_while(|page| {
            held += size(page);
            held <= MOST_HELD || unwritten.failed_at.is_none()
        });
        let dropped = unwritten.pages.len() - kept.count();
        unwritten.pages.drain(..dropped);

        let now = self.records.now();
        if unwritten.pages.is_empty()
            || unwritten.failed_at.is_some_and(|at| at <= now && now - at < unwritten.rest)
        {
            return;
        }
        let was_failing = unwritten.failed_at.is_some();
        let writing = unwritten.pages.iter_mut().map(async |page| {
            if was_failing {
                self.restamp(page);
            }
            tokio::time::timeout(PATIENCE, self.store(page.clone())).await?
        });
        let began = tokio::time::Instant::now();
        let results = join_all(writing.collect::<Vec<_>>()).await;
        unwritten.rest = REST * began.elapsed().saturating_sub(SECOND / 10);
        unwritten.failed_at =
            results.iter().find_map(|result| result.as_ref().err()).map(|error| {
                if !was_failing {
                    tracing::warn!("cannot write the history of some jobs yet: {error:#}");
                }
                self.records.now()
            });
        let mut results = results.iter();
        unwritten.pages.retain(|_| results.next().is_some_and(Result::is_err));
    }

    fn recent_key(&self) -> Key {
        let partition = keys::history_recent(crate::random::below(self.shards()));
        Key::new(partition, format!("{} {}", self.records.now().sortable(), &new_id()[16..]))
    }

    /// Archiving may have passed the time that a recent page was first given.
    fn restamp(&self, page: &mut [Write]) {
        if let [recent] = page {
            recent.key = self.recent_key();
        }
    }

    fn place(&self, page: PageBuilder) -> Vec<Write> {
        let count = page.len();
        // A page of large records counts for several, so that the limit on size is checked in time.
        let weight = 1 + (count / 20 + page.size() / (16 * crate::limits::KIB)) as u32;
        let count_down = |left: u32| Some(left.saturating_sub(weight));
        if self
            .pages_to_check
            .fetch_update(Relaxed, Relaxed, count_down)
            .is_ok_and(|left| left <= weight)
        {
            self.untidy.notify_one();
        }
        if !self.metered && count >= WORTH_ARCHIVING {
            return archive::writes(page, &new_id());
        }
        let expires = page.expires();
        vec![Write::put(self.recent_key(), page.encode()).until(expires)]
    }

    /// On DynamoDB, a write costs twice as much inside a transaction.
    async fn store(&self, writes: Vec<Write>) -> Result<()> {
        let store = &self.records.store;
        if !self.metered {
            return store.commit_unsynced(writes).await.map(drop);
        }
        let alone = writes.into_iter().map(|write| store.commit(vec![write]));
        join_all(alone).await.into_iter().try_for_each(|commit| commit.map(drop))
    }
}
