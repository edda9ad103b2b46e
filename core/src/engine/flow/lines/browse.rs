//! Looks at the jobs in lines, and takes chosen ones out.

use std::collections::BTreeMap;

use anyhow::Result;

use super::pages::{Page, Pages, rewrite};
use super::state::IndexEntry;
use super::{Line, Lines};
use crate::backend::{Key, Range};
use crate::engine::records::{Contention, decode, keys};
use crate::engine::send::Timer;
use crate::job::{Envelope, Sieve};
use crate::time::Time;

/// A job, and the page that holds it.
#[derive(Debug, Clone)]
pub struct InLine {
    pub line: Line,
    pub page: String,
    pub job: Envelope,
}

impl Lines {
    /// Every line that may hold jobs, by the partition of its pages.
    pub async fn all(&self) -> Result<BTreeMap<String, Line>> {
        let mut index = self.records.scan::<IndexEntry>(keys::LINES, Range::default());
        let mut lines = BTreeMap::new();
        while let Some(entry) = index.next().await? {
            let line = entry.value.line;
            lines.insert(keys::line_pages(&line.job, &line.reason), line);
        }
        Ok(lines)
    }

    /// The jobs of up to `most` pages in `range`, leaving out pages that `sieve` holds back. Also
    /// returns the key of the last page that was read, unless there was none.
    pub async fn browse(
        &self,
        line: &Line,
        range: &Range,
        most: usize,
        sieve: &Sieve,
    ) -> Result<(Vec<InLine>, Option<String>)> {
        let partition = keys::line_pages(&line.job, &line.reason);
        let pages = self.records.store.scan(&partition, range, most).await?;
        let last = pages.last().map(|page| page.sort.clone());
        let mut jobs = Vec::new();
        for page in pages.into_iter().filter(|page| sieve.passes(&page.value)) {
            let Page { value, sort, .. } = decode(page)?;
            let place = |job| InLine { line: line.clone(), page: sort.clone(), job };
            jobs.extend(value.into_iter().map(place));
        }
        Ok((jobs, last))
    }

    /// When the job at the front was due.
    pub async fn front(&self, line: &Line) -> Result<Option<Time>> {
        Ok(Pages { records: &self.records, line }.peek().await?.map(|(due, _)| due))
    }

    /// Moves the jobs of a page that `pick` takes, as it has changed them, to a timer. The caller
    /// fires the timer, or ends the jobs and removes it.
    pub async fn take_out(
        &self,
        line: &Line,
        page: &str,
        pick: impl Fn(&mut Envelope) -> bool,
    ) -> Result<Option<Timer>> {
        let key = Key::new(keys::line_pages(&line.job, &line.reason), page);
        let mut contention = Contention::default();
        while let Some(page) = self.records.get::<Vec<Envelope>>(&key).await? {
            let mut rest = page.value.clone();
            let taken: Vec<_> = rest.extract_if(.., &pick).collect();
            if taken.is_empty() {
                break;
            }
            let count = self.count(line, -(taken.len() as i64));
            let timer = Timer::now(self.records.now(), taken);
            if self.records.commit(vec![rewrite(line, &page, &rest), count, timer.write()]).await? {
                return Ok(Some(timer));
            }
            contention.lost().await?;
        }
        Ok(None)
    }
}
