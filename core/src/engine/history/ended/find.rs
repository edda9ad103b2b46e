//! Finds the records of one id.

use anyhow::Result;

use super::archive::{BUCKETS, recent_from};
use super::page::{Page, hash};
use super::{History, JobRecord};
use crate::backend::{Key, Range};
use crate::engine::records::keys;
use crate::time::Time;

/// What is known of the record that is sought, so that less need be read. Others may come too.
#[derive(Debug, Clone, Copy, Default)]
pub struct Window {
    pub accepted_from: Option<Time>,
    /// A look at this time, which must be within seconds, has found nothing.
    pub ended_from: Option<Time>,
}

impl History {
    /// Calls `visit` with each recent page. A page is archived before it stops being recent, so a
    /// reader that comes here first misses nothing.
    pub(super) async fn each_recent(
        &self,
        after: Option<String>,
        mut visit: impl FnMut(Page) -> Result<()>,
    ) -> Result<()> {
        let mut range = Range::after(after);
        loop {
            let (pages, stopped_at) = self.some_recent(&range).await?;
            pages.into_iter().try_for_each(|recent| visit(recent.page))?;
            if stopped_at.is_none() {
                return Ok(());
            }
            range.after = stopped_at;
        }
    }

    /// `None` if it has just been dropped.
    pub(super) async fn archived_page(&self, sort: &str) -> Result<Option<Page>> {
        let found = self.records.store.get(&Key::new(keys::history_pages(), sort)).await?;
        found.map(|record| Page::decode(record.value)).transpose()
    }

    /// The oldest first.
    pub async fn find(&self, id: &str, window: Window) -> Result<Vec<JobRecord>> {
        let now = self.records.now();
        // Where archiving lags, a job that has just ended is in a recent page.
        let just_now = window.ended_from.filter(|_| self.metered).map(recent_from);
        let after = match &just_now {
            Some(from) => Some(from.clone()),
            None => self.archived_through().await?,
        };
        let mut found = Vec::new();
        self.each_recent(after, |page| page.with_id(id, now).map(|some| found.extend(some)))
            .await?;
        if just_now.is_none() {
            for sort in self.pages_with(id, window.accepted_from).await? {
                let Some(page) = self.archived_page(&sort).await? else { continue };
                found.extend(page.with_id(id, now)?);
            }
        }
        // Of a run that ended twice, a success counts, as it does in a batch.
        found.sort_by_key(|record| (record.accepted, record.run, record.state, record.ended));
        found.dedup_by_key(|record| (record.accepted, record.run));
        Ok(found)
    }

    async fn pages_with(&self, id: &str, accepted_from: Option<Time>) -> Result<Vec<String>> {
        let wanted = hash(id);
        let bucket = keys::history_ids(wanted % BUCKETS);
        let mut range = Range::after(accepted_from.map(Time::sortable));
        let mut pages = Vec::new();
        loop {
            let entries = self.records.raw_page(&bucket, &range).await?;
            let Some(last) = entries.last() else { return Ok(pages) };
            range.after = Some(last.sort.clone());
            let hits = entries
                .into_iter()
                .filter(|entry| entry.value.as_chunks().0.contains(&wanted.to_le_bytes()));
            pages.extend(hits.map(|entry| entry.sort));
        }
    }
}
