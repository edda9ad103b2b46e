//! Merges recent pages into archived ones, and keeps the archive within its size.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use super::page::{Page, PageBuilder, Search, Summary};
use super::{History, PAGES_A_CHECK};
use crate::backend::{Key, Range, Write};
use crate::engine::records::{keys, put};
use crate::job::derived_id;
use crate::limits::KIB;
use crate::time::{DAY, MINUTE, Time};

/// A look-up reads one bucket, and each page writes to all of them.
pub(super) const BUCKETS: u32 = 16;
/// Roughly what the store takes for a record, beyond its key and value.
const OVERHEAD: usize = 60;
/// Recent pages are merged once they number this many, or hold this many records or bytes.
const ENOUGH_PAGES: usize = 256;
const ENOUGH_RECORDS: usize = 1000;
const ENOUGH_BYTES: usize = 256 * KIB;
/// A delete costs DynamoDB as much as the write did. There, recent pages are left to expire, and a
/// cursor says how far they have been archived. It stays this far behind, for slow writes and clocks.
pub(super) const LAG: Duration = MINUTE;

/// The writes that archive a page. `name` is an id that tells it from any other.
pub(super) fn writes(page: PageBuilder, name: &str) -> Vec<Write> {
    let bytes = page.encode();
    let mut buckets = BTreeMap::<u32, Vec<u8>>::new();
    for hash in &page.hashes {
        buckets.entry(hash % BUCKETS).or_default().extend(hash.to_le_bytes());
    }
    let (mut summary, highest) = page.summary(0);
    let sort = format!("{highest} {}", &name[20..]);
    // SQLite keeps each key twice.
    summary.bytes =
        bytes.len() + 4 * page.len() + (buckets.len() + 2) * (2 * sort.len() + OVERHEAD);

    let key = |partition| Key::new(partition, &sort);
    let mut writes = vec![Write::put(key(keys::history_pages()), bytes)];
    writes.extend(
        buckets.into_iter().map(|(bucket, ids)| Write::put(key(keys::history_ids(bucket)), ids)),
    );
    writes.push(put(key(keys::history_directory()), &summary));
    let mut writes: Vec<_> = writes.into_iter().map(|write| write.until(page.expires())).collect();
    writes.push(count_bytes(summary.bytes as i64));
    writes
}

fn count_bytes(more: i64) -> Write {
    Write::add(keys::history_bytes(), [("bytes".into(), more)].into())
}

pub(super) struct Recent {
    pub key: Key,
    pub page: Page,
}

impl History {
    /// The recent pages after this key have not been archived.
    pub(super) async fn archived_through(&self) -> Result<Option<String>> {
        if !self.metered {
            return Ok(None);
        }
        let now = self.records.now();
        let through = self.records.get::<String>(&keys::history_archived()).await?;
        // A cursor in the future was written by a clock that was wrong.
        let is_plausible = |through: &String| *through < now.sortable();
        Ok(through
            .map(|kept| Some(kept.value).filter(is_plausible).unwrap_or((now - DAY).sortable())))
    }

    /// The first pages in `range`. If there are more, also the key up to which it has read.
    pub(super) async fn some_recent(&self, range: &Range) -> Result<(Vec<Recent>, Option<String>)> {
        let read = async |shard| {
            let partition = keys::history_recent(shard);
            let mut found = self.records.raw_page(&partition, range).await?;
            // Only an empty read says that a shard has no more.
            let mut stopped_at = found.last().map(|last| last.sort.clone());
            if let Some(last) = stopped_at.clone() {
                let rest = Range { after: Some(last), ..range.clone() };
                found.extend(self.records.store.scan(&partition, &rest, 1).await?);
                stopped_at.take_if(|last| found.last().is_some_and(|found| found.sort == *last));
            }
            let recent = found.into_iter().map(|record| {
                Ok(Recent {
                    key: Key::new(&partition, record.sort),
                    page: Page::decode(record.value)?,
                })
            });
            anyhow::Ok((recent.collect::<Result<Vec<_>>>()?, stopped_at))
        };
        let shards = try_join_all((0..self.shards()).map(read).collect::<Vec<_>>()).await?;
        let stopped_at = shards.iter().filter_map(|(_, stopped_at)| stopped_at.clone()).min();
        let mut pages: Vec<_> = shards.into_iter().flat_map(|(pages, _)| pages).collect();
        pages.retain(|recent| stopped_at.as_ref().is_none_or(|last| recent.key.sort <= *last));
        Ok((pages, stopped_at))
    }

    pub fn is_untidy(&self) -> bool {
        self.pages_to_check.load(Relaxed) == 0
    }

    /// Archives what is worth it, and drops the oldest pages past `history_size`.
    pub async fn tidy(&self) -> Result<()> {
        self.pages_to_check.store(PAGES_A_CHECK, Relaxed);
        let (through, pages, _) = self.worth_archiving().await?;
        if pages.is_empty() && self.excess().await? <= 0 {
            return Ok(());
        }
        let Some(lease) = self.records.lease("history", MINUTE).await? else { return Ok(()) };
        let tidy = async {
            // Another process may have done it before the lease was taken.
            let is_current = self.metered && self.archived_through().await? == through;
            let mut has_more = !is_current || self.archive(pages).await?;
            while has_more && self.records.now() < lease.until - MINUTE / 2 {
                let (_, pages, more) = self.worth_archiving().await?;
                has_more = self.archive(pages).await? && more;
            }
            self.trim().await
        };
        let tidied = tidy.await;
        self.records.release(lease).await?;
        tidied
    }

    /// The cursor, the pages after it if there are enough, and whether there are more beyond them.
    async fn worth_archiving(&self) -> Result<(Option<String>, Vec<Recent>, bool)> {
        let before = self.metered.then(|| (self.records.now() - LAG).sortable());
        let range = Range { after: self.archived_through().await?, before, backwards: false };
        let (mut pages, stopped_at) = self.some_recent(&range).await?;
        let sum =
            |of: fn(&Page) -> usize| pages.iter().map(|recent| of(&recent.page)).sum::<usize>();
        let is_enough = stopped_at.is_some()
            || pages.len() >= ENOUGH_PAGES
            || sum(Page::len) >= ENOUGH_RECORDS
            || sum(Page::size) >= ENOUGH_BYTES;
        if !is_enough {
            pages.clear();
        }
        Ok((range.after, pages, stopped_at.is_some()))
    }

    /// Says whether there was anything.
    async fn archive(&self, mut pages: Vec<Recent>) -> Result<bool> {
        pages.sort_by(|a, b| a.key.sort.cmp(&b.key.sort));
        let Some(last) = pages.last().map(|last| last.key.sort.clone()) else { return Ok(false) };
        let everything = Search::new(Default::default());
        let mut open = BTreeMap::<Duration, PageBuilder>::new();
        let mut stored = 0;
        // Done again after a crash, it mostly writes the same keys.
        let mut store = async |page| {
            stored += 1;
            self.store(writes(page, &derived_id(&[&last, &stored.to_string()]))).await
        };
        for Recent { page, .. } in &pages {
            for record in page.matching(&everything, self.records.now())? {
                let merged = open.entry(page.kept).or_insert_with(|| PageBuilder::new(page.kept));
                merged.push(&record);
                if merged.is_full() {
                    store(std::mem::replace(merged, PageBuilder::new(page.kept))).await?;
                }
            }
        }
        for page in open.into_values().filter(|page| page.len() > 0) {
            store(page).await?;
        }
        if self.metered {
            self.records.write([put(keys::history_archived(), &last)]).await?;
        } else {
            self.remove(pages.into_iter().map(|recent| recent.key).collect()).await?;
        }
        Ok(true)
    }

    async fn remove(&self, keys: Vec<Key>) -> Result<()> {
        for some in keys.chunks(crate::backend::COMMIT_WRITES) {
            self.store(some.iter().cloned().map(Write::delete).collect()).await?;
        }
        Ok(())
    }

    async fn counted_bytes(&self) -> Result<i64> {
        Ok(self.records.counter(&keys::history_bytes()).await?.values().sum())
    }

    /// At most this much, since the count knows nothing of the pages that have expired.
    async fn excess(&self) -> Result<i64> {
        Ok(self.counted_bytes().await? - self.setup.config().history_size() as i64)
    }

    async fn trim(&self) -> Result<()> {
        if self.excess().await? <= 0 {
            return Ok(());
        }
        let counted = self.counted_bytes().await?;
        // It frees a little more than it must, so that it need not count again at once.
        let room = self.setup.config().history_size() / 10 * 9;
        let newest_first = Range { backwards: true, ..Range::default() };
        let mut directory = self.records.scan::<Summary>(keys::history_directory(), newest_first);
        let (mut seen, mut kept) = (0, 0);
        while let Some(page) = directory.next().await? {
            seen += page.bytes;
            if seen <= room || kept == 0 {
                kept = seen;
                continue;
            }
            let others = [keys::history_pages(), keys::history_directory()];
            let partitions = (0..BUCKETS).map(keys::history_ids).chain(others);
            self.remove(partitions.map(|partition| Key::new(partition, &page.sort)).collect())
                .await?;
        }
        self.records.write([count_bytes(kept as i64 - counted)]).await
    }
}

/// The key from which recent pages may hold a job that ended at `time` or later.
pub(super) fn recent_from(time: Time) -> String {
    (time - LAG / 4).sortable()
}
