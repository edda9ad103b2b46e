//! Reads the jobs that match a filter from one of the places that keep jobs, a stretch at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::found::{Found, state_in_line};
use super::view::Scene;
use super::{AT_ONCE, Jobs};
use crate::backend::{Peeked, Range};
use crate::engine::failed::Failed;
use crate::engine::flow::Line;
use crate::engine::history::{Scan, rank};
use crate::engine::records::{Kept, Mark, Stretch, StretchOf, keys};
use crate::engine::send::{Listing, Scheduled};
use crate::engine::steps::Sleeper;
use crate::job::{JobFilter, Sieve, State};
use crate::time::{MINUTE, Time};

/// About how many jobs a stretch holds.
const SIZE: usize = 1000;
/// A stretch of the lines makes at most this many reads.
const READS: usize = 64;
/// Stands between a line and one of its pages in a mark. No key holds it.
const THEN: char = '\t';

enum Place {
    Running,
    Inboxes,
    Queues,
    /// They are listed at the first read.
    Lines(Option<BTreeMap<String, Line>>),
    Listings(String),
    Sleepers(String),
    Failures,
    History(Box<Scan>),
}

pub(super) struct Source {
    place: Place,
    filter: Arc<JobFilter>,
    sieve: Sieve,
}

fn ranked(found: Found, tie: &str) -> (String, Found) {
    let facts = found.facts();
    (format!("{} {tie}", rank(facts.accepted, Time::default(), facts.id)), found)
}

impl Jobs {
    /// The places that can hold a match. Without `ended`, only those of jobs that have not ended.
    pub(super) fn sources(&self, filter: &JobFilter, ended: bool) -> Vec<Source> {
        let takes = |states: &[State]| states.iter().any(|state| filter.takes(*state));
        let mut places = Vec::new();
        if ended && takes(&[State::Succeeded, State::Cancelled]) {
            places.push(Place::History(self.history.scan(filter.clone()).into()));
        }
        places.extend((ended && takes(&[State::Failed])).then_some(Place::Failures));
        places.extend(takes(&[State::Running]).then_some(Place::Running));
        let is_unsorted = !self.inboxes.is_absent() && takes(&[State::Waiting, State::Scheduled]);
        places.extend(is_unsorted.then_some(Place::Inboxes));
        places.extend((self.sees_queues() && takes(&[State::Waiting])).then_some(Place::Queues));
        places.extend(takes(&[State::Waiting, State::Retrying]).then_some(Place::Lines(None)));
        let may_match = |partition: &String| {
            takes(&[State::Scheduled]) || takes(&[State::Retrying]) && partition != keys::SCHEDULED
        };
        places.extend(Scheduled::partitions().filter(may_match).map(Place::Listings));
        if takes(&[State::Sleeping]) {
            places.extend(keys::sleeping_partitions().map(Place::Sleepers));
        }
        let (sieve, filter) = (filter.sieve(), Arc::new(filter.clone()));
        let source = |place| {
            let sieve = match &place {
                Place::Listings(partition) => {
                    let is_for_snoozes =
                        partition != keys::SCHEDULED && !filter.takes(State::Retrying);
                    Listing::narrow(sieve.clone(), is_for_snoozes)
                }
                _ => sieve.clone(),
            };
            Source { place, filter: filter.clone(), sieve }
        };
        places.into_iter().map(source).collect()
    }
}

impl Source {
    pub async fn read(
        &mut self,
        jobs: &Jobs,
        scene: &Scene,
        mark: &Mark,
    ) -> Result<Stretch<Found>> {
        let Self { place, filter, sieve } = self;
        let of = |partition| StretchOf { partition, mark, sieve, size: SIZE };
        let mut stretch = match place {
            Place::Running => Stretch::new(
                scene.running_jobs().map(|found| ranked(found, "")).collect(),
                mark,
                None,
            ),
            Place::Inboxes => {
                let unsorted = jobs.unsorted(scene).await?;
                Stretch::new(
                    unsorted.into_iter().map(|found| ranked(found, "")).collect(),
                    mark,
                    None,
                )
            }
            Place::Queues => on_queues(jobs, scene, filter, sieve, mark).await?,
            Place::Lines(lines) => {
                let lines = match lines {
                    Some(lines) => lines,
                    None => lines.insert(lines_for(jobs, filter).await?),
                };
                in_lines(jobs, lines, sieve, mark).await?
            }
            Place::Listings(partition) => {
                let unmarked = |listing: Kept<Listing>| {
                    let tie = listing.job.state.sending.to_string();
                    (!listing.cancelled).then(|| ranked(Found::Listed(listing.into()), &tie))
                };
                jobs.records.stretch(of(partition), unmarked).await?
            }
            Place::Sleepers(partition) => {
                let any = |sleeper: Kept<Sleeper>| {
                    let tie = sleeper.sort.clone();
                    Some(ranked(Found::Sleeping(sleeper.into()), &tie))
                };
                jobs.records.stretch(of(partition), any).await?
            }
            Place::Failures => {
                let any = |failed: Kept<Failed>| {
                    let tie = failed.sort.clone();
                    Some(ranked(Found::Failed(failed.into()), &tie))
                };
                jobs.records.stretch(of(keys::FAILED), any).await?
            }
            Place::History(scan) => {
                let Stretch { items, mark, next } = scan.stretch(mark).await?;
                let items =
                    items.into_iter().map(|(rank, record)| (rank, Found::Ended(record.into())));
                return Ok(Stretch { items: items.collect(), mark, next });
            }
        };
        stretch.items.retain(|(_, found)| filter.matches(found.facts()));
        Ok(stretch)
    }
}

async fn on_queues(
    jobs: &Jobs,
    scene: &Scene,
    filter: &JobFilter,
    sieve: &Sieve,
    mark: &Mark,
) -> Result<Stretch<Found>> {
    let browser = jobs.browser().expect("only a queue that can be read is a source");
    // A message that is out of sight for longer than a worker holds one waits for a time.
    let soon = scene.now + scene.config.backend.visibility.0 + 2 * MINUTE;
    let visible_by = filter.state.map(|_| soon);
    let mut browsed = browser.browse(mark.before.as_deref(), sieve, visible_by).await?;
    // A stretch that has been shown in part ends where it did.
    if let Some(end) =
        mark.end.clone().filter(|end| browsed.end.as_ref().is_none_or(|last| last < end))
    {
        browsed.messages.retain(|message| message.place >= end);
        browsed.end = Some(end);
    }
    let opened: Vec<_> =
        browsed.messages.into_iter().map(|message| unlisted(jobs, scene, message)).collect();
    let opened: Vec<_> = stream::iter(opened).buffered(AT_ONCE).try_collect().await?;
    Ok(Stretch::new(opened.into_iter().flatten().collect(), mark, browsed.end))
}

/// `None` for a message whose job another source has.
async fn unlisted(jobs: &Jobs, scene: &Scene, message: Peeked) -> Result<Option<(String, Found)>> {
    let (place, receives) = (message.place.clone(), message.delivery.receives);
    let found = jobs.queued(scene, message).await?;
    let job = found.envelope().expect("a message holds an envelope");
    if job.is_signal() || scene.is_running(job) || job.state.listed || job.state.retry_listed {
        return Ok(None);
    }
    if (receives > 0 || job.state.unsure)
        && jobs.records.store.get(&keys::retrying(job)).await?.is_some()
    {
        return Ok(None);
    }
    Ok(Some(ranked(found, &place)))
}

async fn lines_for(jobs: &Jobs, filter: &JobFilter) -> Result<BTreeMap<String, Line>> {
    let mut lines = jobs.lines.all().await?;
    lines.retain(|_, line| {
        filter.takes(state_in_line(&line.reason))
            && filter.job.as_ref().is_none_or(|job| *job == line.job)
    });
    Ok(lines)
}

/// From the last line to the first, and in each from its end.
async fn in_lines(
    jobs: &Jobs,
    lines: &BTreeMap<String, Line>,
    sieve: &Sieve,
    mark: &Mark,
) -> Result<Stretch<Found>> {
    let (from_line, from_page) =
        match mark.before.as_ref().and_then(|before| before.split_once(THEN)) {
            Some((line, page)) => (line.to_owned(), Some(page.to_owned())),
            None => (char::MAX.to_string(), None),
        };
    let mut items = Vec::new();
    let mut reads = 0;
    for (name, line) in lines.range(..=from_line.clone()).rev() {
        let before = from_page.clone().filter(|_| *name == from_line);
        let mut range = Range { after: None, before, backwards: true };
        // A page may hold one job or hundreds, so the first read is small.
        let mut most = 4;
        while let (mut found, Some(last)) = jobs.lines.browse(line, &range, most, sieve).await? {
            let place = |page: &str| format!("{name}{THEN}{page}");
            found.retain(|job| mark.end.as_ref().is_none_or(|end| place(&job.page) >= *end));
            items.extend(found.into_iter().map(|job| ranked(Found::InLine(job.into()), "")));
            reads += 1;
            // A stretch that has been shown in part ends where it did.
            let end = match (&mark.shown, &mark.end) {
                (None, _) => (items.len() >= SIZE || reads >= READS).then(|| place(&last)),
                (Some(_), end) => end.clone().filter(|end| place(&last) <= *end),
            };
            if end.is_some() {
                return Ok(Stretch::new(items, mark, end));
            }
            range.before = Some(last);
            most = (2 * most).min(500);
        }
    }
    Ok(Stretch::new(items, mark, None))
}
