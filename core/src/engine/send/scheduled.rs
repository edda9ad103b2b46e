//! The lists of jobs that wait for a set time: a delay, a retry or the end of a snooze.
//!
//! Such a message cannot be taken off SQS. So to cancel its job, or to run it early, is to mark its
//! listing, which admission reads. Marking and admission race by compare-and-swap, and one wins.

use std::collections::HashSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::{Condition, Key, Range, Write};
use crate::config::Config;
use crate::engine::records::{Change, IN_TRANSIT, Kept, Pager, Records, keys, put};
use crate::job::{Envelope, Fault, Sieve, json};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    pub job: Envelope,
    /// Its message must not run.
    pub cancelled: bool,
    /// That is because a copy has taken the message's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// Without this, the job lacks its chain, and may have a note in place of a large payload.
    #[serde(default)]
    pub whole: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
}

/// Why a job that has run waits again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Retry {
    /// `None` for a snooze.
    pub error: Option<Fault>,
    pub at: Time,
    /// The delivery that ran, whose message may now be hidden.
    pub queue: String,
    pub receipt: String,
}

/// What admission finds in a job's listing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unlisted {
    MayRun,
    Cancelled,
    Replaced,
}

impl Listing {
    pub fn new(job: Envelope, retry: Option<Retry>) -> Self {
        Self { job, cancelled: false, replaced: false, whole: true, retry }
    }

    /// Spares the parsing of listings that are marked, and if `only_snoozes` of retries too.
    pub fn narrow(sieve: Sieve, only_snoozes: bool) -> Sieve {
        let unmarked = sieve.with_piece(r#""cancelled":false"#);
        if only_snoozes { unmarked.with_piece(r#""retry":{"error":null"#) } else { unmarked }
    }

    pub fn due(&self) -> Time {
        self.job.not_before.unwrap_or(self.job.since)
    }

    /// Whether the job's message is hidden at the head of a FIFO group.
    pub fn heads_group(&self, config: &Config) -> bool {
        self.retry.as_ref().is_some_and(|retry| config.is_fifo(&retry.queue))
    }

    /// The job as a worker must get it, to end it unrun.
    pub fn cancelled_job(&self) -> Envelope {
        let mut job = self.job.clone();
        job.leave_lists();
        job.not_before = None;
        job.state.cancelled = true;
        job
    }

    pub fn write(&self) -> Write {
        let key = if self.retry.is_some() { keys::retrying } else { keys::scheduled };
        put(key(&self.job), self).until(self.due() + IN_TRANSIT)
    }
}

impl Kept<Listing> {
    /// Replaces the listing, unless its job has started or someone has changed it.
    pub fn change_to(&self, new: &Listing) -> Write {
        new.write().until(self.due() + IN_TRANSIT).when(Condition::Is(self.version))
    }

    pub fn cancellation(&self) -> Write {
        self.marking(false)
    }

    pub fn replacement(&self) -> Write {
        self.marking(true)
    }

    /// A mark stays until the job would have been due, so it keeps none of the job's data.
    fn marking(&self, replaced: bool) -> Write {
        let mut mark = Listing { cancelled: true, replaced, ..self.value.clone() };
        mark.job.payload = json(&());
        mark.job.chain.clear();
        mark.job.state.previous = None;
        mark.job.state.member.iter_mut().for_each(|member| member.input = None);
        mark.retry.iter_mut().for_each(|retry| retry.error = None);
        // The key of a retry's listing depends on the payload.
        Write { key: self.write().key, ..self.change_to(&mark) }
    }
}

/// Marks the delayed jobs as listed, and returns the writes that list them.
pub fn list_delayed<'a>(jobs: impl Iterator<Item = &'a mut Envelope>, now: Time) -> Vec<Write> {
    let needs_listing = |job: &&mut Envelope| {
        !job.state.listed && !job.state.retry_listed && job.not_before.is_some_and(|due| due > now)
    };
    let mut seen = HashSet::new();
    let mut writes = Vec::new();
    for job in jobs.filter(needs_listing) {
        job.state.listed = true;
        if seen.insert(keys::scheduled(job)) {
            writes.push(Listing::new(job.clone(), None).write());
        }
    }
    writes
}

#[derive(Clone)]
pub struct Scheduled {
    records: Records,
}

impl Scheduled {
    pub fn new(records: Records) -> Self {
        Self { records }
    }

    /// Takes a job off its list as it starts or ends. `was_hidden` says that its message has been
    /// received before, and so cannot tell whether the job waits for a retry.
    pub async fn unlist(&self, job: &mut Envelope, was_hidden: bool) -> Result<Unlisted> {
        let delayed = job.state.listed.then(|| keys::scheduled(job));
        let retrying = (job.state.retry_listed || was_hidden).then(|| keys::retrying(job));
        let take = |listing: Option<Listing>, _| match listing {
            Some(Listing { replaced: true, .. }) => (Change::Keep, Unlisted::Replaced),
            Some(Listing { cancelled: true, .. }) => (Change::Keep, Unlisted::Cancelled),
            _ => (Change::Delete, Unlisted::MayRun),
        };
        for key in delayed.into_iter().chain(retrying) {
            match self.records.update(&key, take).await? {
                Unlisted::MayRun => {}
                marked => return Ok(marked),
            }
        }
        job.leave_lists();
        Ok(Unlisted::MayRun)
    }

    /// Every list's partition, with the delayed jobs first.
    pub fn partitions() -> impl Iterator<Item = String> {
        [keys::SCHEDULED.into()].into_iter().chain(keys::retrying_partitions())
    }

    /// Each by id. Listings that are marked are among them.
    pub fn lists(&self) -> Vec<Pager<Listing>> {
        Self::partitions().map(|partition| self.records.scan(partition, Range::default())).collect()
    }

    /// The listings of the jobs that have this id, marked or not.
    pub async fn find(&self, id: &str) -> Result<Vec<Kept<Listing>>> {
        let plain = Key::new(keys::SCHEDULED, id);
        let longer =
            |partition| self.records.scan(partition, Range::prefix(&format!("{id} "))).all();
        let (plain, delayed, retrying) = tokio::try_join!(
            self.records.get(&plain),
            longer(keys::SCHEDULED.into()),
            longer(keys::retrying_partition(id))
        )?;
        Ok(plain.into_iter().chain(delayed).chain(retrying).collect())
    }
}
