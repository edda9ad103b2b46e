//! A line's jobs, stored several to a record.
//!
//! Each tenant has a *lane*: a run of pages, sorted by when their jobs were due. Lanes take turns.

use std::collections::{BTreeMap, HashSet, VecDeque};

use anyhow::Result;

use super::{Line, Pace};
use crate::backend::{COMMIT_WRITES, FairGroup, Key, Range, Write};
use crate::config::JobType;
use crate::engine::records::{Kept, Records, keys, pack, put, unchanged};
use crate::engine::send::weight;
use crate::job::{Envelope, Reason, new_id};
use crate::limits::KIB;
use crate::time::Time;

/// Of a job type that has no `fair_key`.
const ONLY_LANE: &str = "-";
/// In a breaker's line, for the jobs that have failed. They may be at fault themselves, so it sorts last.
const FAILED_LANE: &str = "z";
/// With the head, the limit, two entries, a count and a timer, they fill one commit.
pub(super) const PAGES_A_COMMIT: usize = COMMIT_WRITES - 8;
const BYTES_A_RELEASE: usize = 700 * KIB;

pub(super) type Page = Kept<Vec<Envelope>>;

fn lane_of_page(page: &Page) -> &str {
    page.sort.split(' ').next().unwrap_or_default()
}

/// Sorts after every page of the lane.
fn end_of_lane(lane: &str) -> String {
    format!("{lane}!")
}

fn lane_of(line: &Line, job: &Envelope, job_type: Option<&JobType>) -> String {
    let tenant = match line.reason {
        Reason::RetryAfter(_) => None,
        Reason::Breaker(_) if job.state.met_outage => return FAILED_LANE.into(),
        _ => job_type.and_then(|job_type| FairGroup::of(job_type, &job.payload).tenant),
    };
    tenant.map_or_else(|| ONLY_LANE.into(), |tenant| format!("{tenant:016x}"))
}

/// Near enough for a page, where most jobs are small.
fn size(job: &Envelope) -> usize {
    weight(job) - KIB + 200
}

/// A page that is not stored yet.
pub(super) struct NewPage {
    pub write: Write,
    /// Where its jobs stood among those that were given.
    pub places: Vec<usize>,
}

pub(super) fn new_pages(
    line: &Line,
    jobs: &[Envelope],
    job_type: Option<&JobType>,
    pace: Pace,
) -> Vec<NewPage> {
    // A release rewrites what it leaves of a page, and DynamoDB charges by the kilobyte.
    let most_bytes = if pace.metered { 4 * KIB } else { 48 * KIB };
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (place, job) in jobs.iter().enumerate() {
        // Such a line releases whole pages, by the times of their last jobs.
        let second =
            matches!(line.reason, Reason::RetryAfter(_)).then(|| job.due_since().millis() / 1000);
        groups.entry((lane_of(line, job, job_type), second)).or_default().push(place);
    }
    let mut pages = Vec::new();
    for ((lane, second), mut places) in groups {
        places.sort_by_key(|place| jobs[*place].due_since());
        for places in pack(places, usize::MAX, most_bytes, |place| size(&jobs[*place])) {
            let page: Vec<_> = places.iter().map(|place| &jobs[*place]).collect();
            let leader = if second.is_some() { page[page.len() - 1] } else { page[0] };
            let sort = format!("{lane} {} {}", leader.due_since().sortable(), new_id());
            let key = Key::new(keys::line_pages(&line.job, &line.reason), sort);
            pages.push(NewPage { write: put(key, &page), places });
        }
    }
    pages
}

/// Leaves `rest` in the page, unless another process has changed it.
pub(super) fn rewrite(line: &Line, page: &Page, rest: &[Envelope]) -> Write {
    let key = Key::new(keys::line_pages(&line.job, &line.reason), &page.sort);
    let write = if rest.is_empty() { Write::delete(key) } else { put(key, &rest) };
    write.when(unchanged(Some(page)))
}

/// The first pages of some lanes, from which jobs are dealt in turn.
#[derive(Default)]
pub(super) struct Front {
    lanes: VecDeque<VecDeque<Page>>,
    /// The pages that have lost jobs, and have none left.
    emptied: Vec<Page>,
    /// The sort keys of those that have lost some.
    touched: HashSet<String>,
    /// The line has no page beyond these.
    is_whole: bool,
    bytes_dealt: usize,
    pub last_lane: Option<String>,
}

impl Front {
    /// The next lane's first job. `None` also once a commit would be full.
    pub fn deal(&mut self) -> Option<Envelope> {
        if self.bytes_dealt > BYTES_A_RELEASE || self.touched.len() >= PAGES_A_COMMIT {
            return None;
        }
        let mut lane = self.lanes.pop_front()?;
        let page = lane.front_mut()?;
        let job = page.value.remove(0);
        self.bytes_dealt += size(&job);
        if !self.touched.contains(&page.sort) {
            self.touched.insert(page.sort.clone());
        }
        self.last_lane = Some(lane_of_page(page).into());
        if page.value.is_empty() {
            self.emptied.extend(lane.pop_front());
        }
        if !lane.is_empty() {
            self.lanes.push_back(lane);
        }
        Some(job)
    }

    pub fn is_line_empty(&self) -> bool {
        self.is_whole && self.lanes.is_empty()
    }

    pub fn oldest(&self) -> Option<Time> {
        self.lanes.iter().filter_map(|lane| Some(lane.front()?.first()?.due_since())).min()
    }

    /// Removes the jobs that have been dealt.
    pub fn writes(&self, line: &Line) -> Vec<Write> {
        let begun = self
            .lanes
            .iter()
            .filter_map(VecDeque::front)
            .filter(|page| self.touched.contains(&page.sort));
        self.emptied.iter().chain(begun).map(|page| rewrite(line, page, page)).collect()
    }
}

/// Reads the pages of one line.
pub(super) struct Pages<'a> {
    pub records: &'a Records,
    pub line: &'a Line,
}

impl Pages<'_> {
    pub async fn read(&self, range: Range, most: usize) -> Result<Vec<Page>> {
        let partition = keys::line_pages(&self.line.job, &self.line.reason);
        self.records.scan(partition, range).by(most).page().await
    }

    /// When the first job was due, and whether that is sure to be the oldest.
    pub async fn peek(&self) -> Result<Option<(Time, bool)>> {
        let first = self.read(Range::default(), 1).await?.pop();
        Ok(first.and_then(|page| {
            let leader = if matches!(self.line.reason, Reason::RetryAfter(_)) {
                page.last()
            } else {
                page.first()
            };
            Some((leader?.due_since(), lane_of_page(&page) == ONLY_LANE))
        }))
    }

    /// About `wanted` jobs in the order of the pages, with no turns among lanes.
    pub async fn in_order(&self, wanted: usize, due_by: Option<Time>) -> Result<Front> {
        let before = due_by.map(|time| format!("{ONLY_LANE} {}!", time.sortable()));
        let mut range = Range { before, ..Range::default() };
        let mut front = Front::default();
        let mut pages = VecDeque::new();
        let (mut jobs, mut bytes) = (0, 0);
        while jobs < wanted && bytes < BYTES_A_RELEASE && pages.len() < PAGES_A_COMMIT {
            // A page may hold one job or hundreds, so the first read is small.
            let per_page = jobs.checked_div(pages.len()).unwrap_or(usize::MAX);
            let most = (wanted - jobs).div_ceil(per_page).clamp(1, 16);
            let read = self.read(range.clone(), most).await?;
            let Some(last) = read.last() else {
                front.is_whole = due_by.is_none();
                break;
            };
            range.after = Some(last.sort.clone());
            jobs += read.iter().map(|page| page.len()).sum::<usize>();
            bytes += read.iter().flat_map(|page| page.iter()).map(size).sum::<usize>();
            pages.extend(read);
        }
        front.lanes.extend(Some(pages).filter(|pages| !pages.is_empty()));
        Ok(front)
    }

    /// The first pages of up to `wanted` lanes, from the one after `last_lane` and round again.
    pub async fn in_turn(&self, wanted: usize, last_lane: &str) -> Result<Front> {
        let mut front = Front::default();
        let mut bytes = 0;
        let after_last = Range::after(Some(end_of_lane(last_lane)));
        let up_to_last = Range { before: Some(end_of_lane(last_lane)), ..Range::default() };
        for mut range in [after_last, up_to_last] {
            let mut most = 1;
            while front.lanes.len() < wanted.min(PAGES_A_COMMIT) && bytes < BYTES_A_RELEASE {
                let read = self.read(range.clone(), most).await?;
                let Some(last) = read.last() else { break };
                range.after = Some(end_of_lane(lane_of_page(last)));
                bytes += read.iter().flat_map(|page| page.iter()).map(size).sum::<usize>();
                let before = front.lanes.len();
                let mut read = read.into_iter().peekable();
                while let Some(first) = read.next() {
                    let lane = lane_of_page(&first).to_owned();
                    let rest =
                        std::iter::from_fn(|| read.next_if(|page| lane_of_page(page) == lane));
                    front.lanes.push_back([first].into_iter().chain(rest).collect());
                }
                // Many short lanes are read many at a time, and long ones a page each.
                most = if front.lanes.len() - before == most { 2 * most } else { 1 };
            }
        }
        // A lone lane may have all the turns, which can take more than its first page.
        if front.lanes.len() <= 1 && wanted > 1 && bytes < BYTES_A_RELEASE {
            return self.in_order(wanted, None).await;
        }
        front.is_whole = front.lanes.is_empty();
        Ok(front)
    }

    /// The last page of those jobs that have not failed.
    pub async fn newest(&self) -> Result<Front> {
        self.one_page(Range { after: None, before: Some(FAILED_LANE.into()), backwards: true })
            .await
    }

    /// The first page from that time on, where there are no tenants.
    pub async fn due_from(&self, time: Time) -> Result<Front> {
        let after = Some(format!("{ONLY_LANE} {}", time.sortable()));
        self.one_page(Range { after, before: Some(end_of_lane(ONLY_LANE)), backwards: false }).await
    }

    async fn one_page(&self, range: Range) -> Result<Front> {
        let lanes = self.read(range, 1).await?.into_iter().map(|page| [page].into()).collect();
        Ok(Front { lanes, ..Front::default() })
    }
}
