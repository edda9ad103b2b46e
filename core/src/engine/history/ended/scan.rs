//! Lists the records that match a filter, from the highest rank down.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};

use super::page::{Search, Summary};
use super::{History, JobRecord};
use crate::backend::Range;
use crate::engine::records::{Kept, Mark, Pager, Stretch, keys};
use crate::job::{JobFilter, State};

/// One stretch reads about this many archived pages, if it has not found enough before.
const MOST_PAGES: usize = 128;
const PAGES_AT_ONCE: usize = 8;
/// The first stretch is short, and a scan that goes on takes longer ones.
const FIRST_SIZE: usize = 250;
const LARGEST_SIZE: usize = 16_000;

pub struct Scan {
    history: Arc<History>,
    search: Search,
    directory: Pager<Summary>,
    /// The pages that have been seen in the directory, and may hold more to come. The highest first.
    pages: Vec<Kept<Summary>>,
    /// What the recent pages held at the first read.
    recent: Option<Vec<(String, JobRecord)>>,
    size: usize,
}

impl History {
    pub fn scan(self: &Arc<Self>, filter: JobFilter) -> Scan {
        let after = filter.since.map(|since| since.sortable());
        let newest_first = Range { after, before: None, backwards: true };
        Scan {
            history: self.clone(),
            search: Search::new(filter),
            directory: self.records.scan(keys::history_directory(), newest_first),
            pages: Vec::new(),
            recent: None,
            size: FIRST_SIZE,
        }
    }
}

/// The highest rank in a page, which its key has before its name.
fn highest(page: &Kept<Summary>) -> &str {
    page.sort.rsplit_once(' ').map_or("", |(rank, _)| rank)
}

/// A failure here has been retried, and its job is listed in the state that it has now.
fn ranked(records: Vec<JobRecord>) -> impl Iterator<Item = (String, JobRecord)> {
    let last_runs = records.into_iter().filter(|record| record.state != State::Failed);
    last_runs.map(|record| (record.rank(), record))
}

impl Scan {
    fn may_hold(&self, page: &Summary, mark: &Mark) -> bool {
        let filter = &self.search.filter;
        mark.is_to_come(&page.lowest)
            && filter.state.is_none_or(|state| page.states.contains(&state))
            && filter.job.as_ref().is_none_or(|job| page.jobs.contains(job))
            && filter.until.is_none_or(|until| page.lowest < format!("{}!", until.sortable()))
    }

    /// Makes `self.pages` hold `count`, if the directory has that many.
    async fn read_directory(&mut self, count: usize, mark: &Mark) -> Result<()> {
        while self.pages.len() < count
            && let Some(page) = self.directory.next().await?
        {
            if self.may_hold(&page, mark) {
                self.pages.push(page);
            }
        }
        Ok(())
    }

    async fn recent(&mut self, mark: &Mark) -> Result<Vec<(String, JobRecord)>> {
        if self.recent.is_none() {
            let (history, search) = (&self.history, &self.search);
            let mut found = Vec::new();
            let visit = |page: super::page::Page| {
                page.matching(search, history.records.now()).map(|some| found.extend(ranked(some)))
            };
            history.each_recent(history.archived_through().await?, visit).await?;
            self.recent = Some(found);
        }
        let recent = self.recent.get_or_insert_default();
        recent.retain(|(rank, _)| mark.is_to_come(rank));
        Ok(recent.clone())
    }

    /// Pages overlap, so a record's place is sure only once every page that may hold a higher
    /// one has been read. Each call must have a mark below the last one's.
    pub async fn stretch(&mut self, mark: &Mark) -> Result<Stretch<JobRecord>> {
        let mut found = self.recent(mark).await?;
        self.pages.retain(|page| mark.is_to_come(&page.lowest));
        let mut read = 0;
        // All that ranks above this has been found.
        let unread = loop {
            // Where most records match, one page is enough.
            let batch = read.clamp(1, PAGES_AT_ONCE);
            self.read_directory(read + batch + 1, mark).await?;
            let Some(next) = self.pages.get(read).map(highest) else { break None };
            let sure = found.iter().filter(|(rank, _)| **rank > *next).count();
            if sure >= self.size || read >= MOST_PAGES && mark.is_to_come(&format!("{next} ")) {
                break Some(format!("{next} "));
            }
            let pages = self.pages[read..].iter().take(batch);
            let reads: Vec<_> = pages.map(|page| self.history.archived_page(&page.sort)).collect();
            read += reads.len();
            let mut pages = stream::iter(reads).buffered(PAGES_AT_ONCE);
            while let Some(page) = pages.next().await {
                let Some(page) = page? else { continue };
                let records = page.matching(&self.search, self.history.records.now())?;
                found.extend(ranked(records).filter(|(rank, _)| mark.is_to_come(rank)));
            }
            if found.len() > 4 * self.size {
                found.select_nth_unstable_by(self.size + 1, |a, b| b.0.cmp(&a.0));
                found.truncate(self.size + 1);
            }
        };
        found.retain(|(rank, _)| unread.as_ref().is_none_or(|unread| rank > unread));
        let stretch = Stretch::new(found, mark, None);
        let rest = match stretch.items.get(self.size) {
            Some(_) => Some(stretch.items[self.size - 1].0.clone()),
            None => unread,
        };
        let mut items = stretch.items;
        items.truncate(self.size);
        self.size = (2 * self.size).min(LARGEST_SIZE);
        let next = rest.map(|shown| Mark { shown: Some(shown), ..Mark::default() });
        Ok(Stretch { items, mark: mark.clone(), next })
    }
}
