//! Runs only the last of the jobs that are sent for one key in quick succession.
//!
//! It happens when a worker first receives a job, so it holds for every producer. The job becomes an
//! ordinary delayed one, and in the same commit the one before it is cancelled, unless that has started.
//! One that is due and still waits, in a line or for a retry, gives way when a later one is due too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::endings::Endings;
use super::records::{Contention, IN_TRANSIT, Kept, Records, keys, put, unchanged};
use super::send::{Listing, Timer};
use crate::backend::Key;
use crate::batcher::{Batcher, Shape};
use crate::config::JobType;
use crate::job::{Envelope, field_text};
use crate::time::{SECOND, Time};

/// A job that comes late still waits this long, for others that are in the same backlog.
const GRACE: Duration = SECOND;

#[derive(Debug, Clone, PartialEq)]
pub enum Debounced {
    /// A delayed copy has taken the message's place.
    Delayed,
    /// The job with this id was sent later.
    Superseded(String),
    /// It has had its wait.
    Due,
}

/// Tells the jobs of one key apart, and sorts as they were sent.
#[derive(Debug, Clone, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
struct Sending {
    at: Time,
    serial: u64,
    id: String,
    /// What else a twin has in common with it.
    identity: String,
}

impl Sending {
    fn of(job: &Envelope) -> Self {
        let identity = format!("{} {}", job.state.sending, job.run_key());
        Self { at: job.accepted(), serial: job.state.serial, id: job.id.clone(), identity }
    }

    fn is_after(&self, other: &Self) -> bool {
        (self.at, self.serial, &self.id) > (other.at, other.serial, &other.id)
    }

    fn is_twin(&self, other: &Self) -> bool {
        self.id == other.id && self.identity == other.identity
    }
}

#[derive(Serialize, Deserialize)]
struct Latest {
    sending: Sending,
    /// The sort key of its listing.
    listing: String,
    /// From `debounce_max`. A job that is sent after it no longer puts this one off.
    deadline: Option<Time>,
    /// The last job before it that had left its listing to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    released: Option<Sending>,
}

fn key_of(job_type: &JobType, job: &Envelope) -> Key {
    let value = job_type.debounce_key.as_ref().and_then(|field| field_text(&job.payload, field));
    keys::debounce(&job.job, &value.unwrap_or_default())
}

/// The id of a later job for its key that has had its wait too, and so has the last word.
pub async fn overtaken(
    records: &Records,
    job_type: &JobType,
    job: &Envelope,
) -> Result<Option<String>> {
    let Some(latest) = records.get::<Latest>(&key_of(job_type, job)).await? else {
        return Ok(None);
    };
    let own = Sending::of(job);
    if !latest.sending.is_after(&own) {
        return Ok(None);
    }
    let listing = records.get::<Listing>(&Key::new(keys::SCHEDULED, &latest.listing)).await?;
    let is_due = listing.is_none_or(|listing| !listing.cancelled && listing.due() <= records.now());
    let later = if is_due { Some(latest.value.sending) } else { latest.value.released };
    Ok(later.filter(|later| later.is_after(&own)).map(|later| later.id))
}

pub fn reason_for_superseded(by: &str) -> String {
    format!("the job {by} was sent later for its debounce key, and runs in its place")
}

type Arrival = (Key, Arc<JobType>, Arc<Envelope>);

pub struct Debouncer(Batcher<Arrival, Debounced>);

impl Debouncer {
    pub fn new(endings: Arc<Endings>) -> Self {
        // One call at a time, so that a burst for one key does not contend with itself.
        let shape = Shape { size: 1000, calls: 1, linger: Duration::ZERO };
        let debounce = move |key, arrivals| debounce(endings.clone(), key, arrivals);
        Self(Batcher::by_key(shape, |(key, ..): &Arrival| key, debounce))
    }

    /// Whether the job is still to be debounced. One that has run never is.
    pub fn applies(job_type: &JobType, job: &Envelope) -> bool {
        let state = &job.state;
        let has_run = state.attempts > 0 || state.run > 0 || state.resumed > 0;
        job_type.debounce.is_some() && !state.debounced && !has_run
    }

    /// Whether a later job may still take its place. One that has slept or been retried by hand stays.
    pub fn may_overtake(job_type: &JobType, job: &Envelope) -> bool {
        let state = &job.state;
        job_type.debounce.is_some() && state.debounced && state.run == 0 && state.resumed == 0
    }

    pub async fn submit(&self, job_type: &Arc<JobType>, job: &Arc<Envelope>) -> Result<Debounced> {
        self.0.submit((key_of(job_type, job), job_type.clone(), job.clone())).await
    }
}

async fn debounce(
    endings: Arc<Endings>,
    key: Key,
    arrivals: Vec<Arrival>,
) -> Result<Vec<Debounced>> {
    let sendings: Vec<_> = arrivals.iter().map(|(_, _, job)| Sending::of(job)).collect();
    let newest = (0..sendings.len()).max_by_key(|place| &sendings[*place]).unwrap_or_default();
    let first = arrivals.iter().map(|(_, _, job)| job.since).min().unwrap_or_default();
    let (_, job_type, job) = &arrivals[newest];
    let verdict = take_over(&endings, key, job_type, job, first).await?;
    let of_each = |sending: &Sending| match &verdict {
        Debounced::Superseded(_) => verdict.clone(),
        _ if sending.is_twin(&sendings[newest]) => verdict.clone(),
        _ => Debounced::Superseded(job.id.clone()),
    };
    Ok(sendings.iter().map(of_each).collect())
}

/// Makes `job` the latest of its key. `first` is when the first of those that came with it was sent.
async fn take_over(
    endings: &Endings,
    key: Key,
    job_type: &JobType,
    job: &Envelope,
    first: Time,
) -> Result<Debounced> {
    let (records, sending) = (&endings.records, Sending::of(job));
    let mut contention = Contention::default();
    loop {
        let latest = records.get::<Latest>(&key).await?;
        let mut waiting: Option<Kept<Listing>> = None;
        let mut released = None;
        if let Some(latest) = &latest {
            waiting = records.get(&Key::new(keys::SCHEDULED, &latest.listing)).await?;
            released =
                waiting.as_ref().map_or(Some(latest.sending.clone()), |_| latest.released.clone());
            waiting.take_if(|listing| listing.cancelled);
            if latest.sending.is_twin(&sending) {
                return Ok(if waiting.is_some() { Debounced::Delayed } else { Debounced::Due });
            }
            // A time that is still to come was written by a clock that was wrong.
            if latest.sending > sending && (waiting.is_some() || latest.sending.at <= records.now())
            {
                return Ok(Debounced::Superseded(latest.sending.id.clone()));
            }
            waiting.take_if(|_| latest.deadline.is_some_and(|deadline| deadline < sending.at));
        }

        let now = records.now();
        let quiet = job_type.debounce.map_or(Duration::ZERO, |quiet| quiet.0);
        let soonest = now + quiet.min(GRACE);
        let deadline = match latest.as_ref().filter(|_| waiting.is_some()) {
            Some(latest) if latest.deadline.is_some() => latest.deadline,
            _ => job_type.debounce_max.map(|most| (first + most.0).max(soonest)),
        };
        let due = (job.since + quiet).max(soonest);
        let copy =
            delayed(job, deadline.map_or(due, |deadline| due.min(deadline)), waiting.as_deref());

        let record = Latest {
            sending: sending.clone(),
            listing: keys::scheduled(&copy).sort,
            deadline,
            released,
        };
        let listing = Listing::new(copy.clone(), None);
        let timer = Timer::now(now, vec![copy]);
        let mut writes = vec![
            put(key.clone(), &record).until(due + IN_TRANSIT).when(unchanged(latest.as_ref())),
            listing.write(),
            timer.write(),
        ];
        // If this process dies, the timer sends the other job to a worker, which ends it.
        let ending = waiting.as_ref().map(|old| Timer::now(now, vec![old.cancelled_job()]));
        writes
            .extend(waiting.iter().map(Kept::cancellation).chain(ending.iter().map(Timer::write)));
        if !records.commit(writes).await? {
            contention.lost().await?;
            continue;
        }
        endings.outbox.fire(timer).await;
        if let Some(ending) = ending
            && let Err(error) = end_superseded(endings, ending, &job.id).await
        {
            tracing::warn!("a later tick ends a job that was debounced: {error:#}");
        }
        return Ok(Debounced::Delayed);
    }
}

fn delayed(job: &Envelope, due: Time, replaced: Option<&Listing>) -> Envelope {
    let mut copy = job.clone();
    copy.state.accepted = Some(job.accepted());
    copy.schedule(due);
    copy.state.debounced = true;
    copy.state.listed = true;
    // A producer may give one id to several jobs in one millisecond, and each needs its own listing.
    let has_same_key =
        replaced.is_some_and(|old| keys::scheduled(&old.job) == keys::scheduled(job));
    if job.state.sending < 0 || has_same_key {
        copy.state.sending = -1 - (crate::random::any() >> 16) as i64;
    }
    copy
}

async fn end_superseded(endings: &Endings, ending: Timer, by: &str) -> Result<()> {
    let (jobs, removal) = ending.into_parts();
    endings.cancel(&jobs[0], &reason_for_superseded(by), None).await?;
    endings.records.write([removal]).await
}
