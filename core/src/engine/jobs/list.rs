//! One list of the jobs of all sources, the newest first.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Jobs;
use super::found::Found;
use super::sources::Source;
use super::view::{JobView, Scene};
use crate::engine::records::Mark;
use crate::job::JobFilter;
use crate::limits::MIB;
use crate::time::Time;

/// Once a page can be filled, it waits this long for a source that has found nothing so far.
const GRACE: Duration = Duration::from_millis(40);
/// A page of large jobs ends early.
const MOST_BYTES: usize = 8 * MIB;
/// A job that moves while the list is read is shown once, if it was among the last this many.
const REMEMBERED: usize = 200_000;

/// Where each source goes on. `None` for one that has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cursor(Vec<Option<Mark>>);

pub struct JobPage {
    pub jobs: Vec<JobView>,
    /// `None` at the end. A search that is not finished may give one with few jobs, or with none.
    pub next: Option<Cursor>,
}

struct Reader {
    source: Source,
    /// Where the list goes on after the jobs that have been shown.
    mark: Option<Mark>,
    /// The rest of the last stretch, and where the list goes on after that.
    ahead: VecDeque<(String, Found)>,
    beyond: Option<Mark>,
}

impl Reader {
    fn is_dry(&self) -> bool {
        self.ahead.is_empty() && self.mark.is_some()
    }

    async fn fill(&mut self, jobs: &Jobs, scene: &Scene) -> Result<()> {
        let Some(mark) = &self.mark else { return Ok(()) };
        let stretch = self.source.read(jobs, scene, mark).await?;
        self.mark =
            if stretch.items.is_empty() { stretch.next.clone() } else { Some(stretch.mark) };
        self.ahead = stretch.items.into();
        self.beyond = stretch.next;
        Ok(())
    }

    fn pop(&mut self) -> Option<Found> {
        let (rank, found) = self.ahead.pop_front()?;
        match &mut self.mark {
            Some(mark) if !self.ahead.is_empty() => mark.shown = Some(rank),
            mark => *mark = self.beyond.take(),
        }
        Some(found)
    }
}

pub struct Listing<'a> {
    jobs: &'a Jobs,
    filter: JobFilter,
    readers: Vec<Reader>,
    shown: HashSet<(String, (Time, u32))>,
}

impl Jobs {
    /// `None` if the cursor is not of a list with this filter.
    pub fn list(&self, filter: JobFilter, cursor: Option<Cursor>) -> Option<Listing<'_>> {
        let sources = self.sources(&filter, true);
        let Cursor(marks) =
            cursor.unwrap_or_else(|| Cursor(vec![Some(Mark::default()); sources.len()]));
        let is_ours = marks.len() == sources.len();
        let reader = |(source, mark)| Reader { source, mark, ahead: VecDeque::new(), beyond: None };
        let readers = sources.into_iter().zip(marks).map(reader).collect();
        is_ours.then(|| Listing { jobs: self, filter, readers, shown: HashSet::new() })
    }
}

impl Listing<'_> {
    /// The next `most` jobs, or those that were found within about `patience`.
    pub async fn page(&mut self, most: usize, patience: Duration) -> Result<JobPage> {
        let began = Instant::now();
        let scene = self.jobs.scene().await?;
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        let mut has_read = false;
        while jobs.len() < most && bytes < MOST_BYTES {
            let at_hand: usize = self.readers.iter().map(|reader| reader.ahead.len()).sum();
            // Calls to AWS take longer, so there every source is waited for.
            let can_fill = jobs.len() + at_hand >= most && self.jobs.sees_queues();
            let is_late = began.elapsed() > if can_fill { GRACE } else { patience };
            if self.readers.iter().any(Reader::is_dry) && !(has_read && is_late) {
                let dry = self.readers.iter_mut().filter(|reader| reader.is_dry());
                try_join_all(dry.map(|reader| reader.fill(self.jobs, &scene)).collect::<Vec<_>>())
                    .await?;
                has_read = true;
                continue;
            }
            let Some(found) = self.next_at_hand() else { break };
            let view = scene.view(&found);
            if self.filter.takes(view.state) && self.is_new(&found) {
                bytes += view.payload.get().len()
                    + view.result.as_ref().map_or(0, |result| result.get().len());
                jobs.push(view);
            }
        }
        let marks: Vec<_> = self.readers.iter().map(|reader| reader.mark.clone()).collect();
        Ok(JobPage { jobs, next: marks.iter().any(Option::is_some).then_some(Cursor(marks)) })
    }

    fn next_at_hand(&mut self) -> Option<Found> {
        let order = |reader: &Reader| {
            reader
                .ahead
                .front()
                .map(|(_, found)| (found.run(), found.facts().id.to_owned(), found.weight()))
        };
        self.readers.iter_mut().max_by_key(|reader| order(reader))?.pop()
    }

    fn is_new(&mut self, found: &Found) -> bool {
        if self.shown.len() >= REMEMBERED {
            self.shown.clear();
        }
        self.shown.insert((found.facts().id.into(), found.run()))
    }
}
