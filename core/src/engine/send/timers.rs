//! Jobs that wait in the store until the queue can take them.
//!
//! Timers sort by time, so a tick reads only those that are due. They also tie a send to a claim:
//! the timer is committed with the claim, fired at once, and left to the tick only after a crash.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use indexmap::IndexMap;

use super::outbox::Outbox;
use super::scheduled::list_delayed;
use crate::backend::{Key, Missing, Range, Write};
use crate::engine::records::{decode, keys, pack, put};
use crate::job::{Envelope, Sieve, new_id};
use crate::limits;
use crate::limits::KIB;
use crate::time::{MINUTE, Time};

const SHARDS: u32 = 4;
/// A timer holds jobs due within one minute, and all must then fit the queue's longest delay.
const HAND_OVER: Duration = limits::QUEUE_DELAY.saturating_sub(MINUTE.saturating_mul(2));
/// How long the tick leaves a timer to the process that set it.
const HEAD_START: Duration = MINUTE;

/// Timers whose keys agree up to this mark are parts of one series, and fire one after another.
const PART: char = '#';

pub struct Timer {
    key: Key,
    jobs: Vec<Envelope>,
}

impl Timer {
    fn at(time: Time, jobs: Vec<Envelope>) -> Self {
        Self {
            key: Key::new(
                keys::timers(crate::random::below(SHARDS)),
                format!("{} {}", time.sortable(), new_id()),
            ),
            jobs,
        }
    }

    /// For the caller to commit, and then to fire.
    pub fn now(now: Time, jobs: Vec<Envelope>) -> Self {
        Self::at(now + HEAD_START, jobs)
    }

    /// For a caller that sends the jobs itself: they, and the write that then removes the timer.
    pub fn into_parts(self) -> (Vec<Envelope>, Write) {
        (self.jobs, Write::delete(self.key))
    }

    fn series(&self) -> &str {
        self.key.sort.split(PART).next().unwrap_or_default()
    }

    pub fn write(&self) -> Write {
        put(self.key.clone(), &self.jobs)
    }
}

fn due_by(time: Time) -> Range {
    Range {
        after: None,
        before: Some((time + Duration::from_millis(1)).sortable()),
        backwards: false,
    }
}

/// Roughly the bytes that a job takes in a record.
pub fn weight(job: &Envelope) -> usize {
    let steps = job.chain.iter().map(|step| &step.payload);
    let input = job.state.member.iter().map(|member| &member.input);
    let extras = steps
        .chain(input)
        .chain([&job.state.previous])
        .map(|json| json.as_ref().map_or(0, |json| json.get().len()) + limits::NAME);
    job.payload.get().len()
        + extras.sum::<usize>()
        + job.state.finished.as_ref().map_or(0, |done| done.result.get().len())
        + KIB
}

/// Timers whose queue does not take their jobs.
#[derive(Debug, thiserror::Error)]
#[error("{error:#}")]
pub struct Unsent {
    pub error: anyhow::Error,
    /// A blip is no news. A queue that is missing, or that has refused for a while, is.
    pub is_lasting: bool,
}

impl Outbox {
    pub async fn set_timers(&self, mut jobs: Vec<Envelope>) -> Result<()> {
        for job in jobs.iter().filter(|job| job.has_blobs()) {
            self.payloads.hold_job(job).await?;
        }
        let listings = list_delayed(jobs.iter_mut(), self.records.now());
        let mut by_minute = BTreeMap::<i64, Vec<Envelope>>::new();
        for job in jobs {
            by_minute
                .entry(job.not_before.unwrap_or_default().millis() / 60_000)
                .or_default()
                .push(job);
        }
        let timers = by_minute.into_iter().flat_map(|(minute, jobs)| {
            let time = Time::from_millis(minute * 60_000) - HAND_OVER;
            pack(jobs, 200, 300 * KIB, weight)
                .into_iter()
                .map(move |jobs| Timer::at(time, jobs).write())
        });
        self.records.write(listings.into_iter().chain(timers).collect::<Vec<_>>()).await
    }

    /// Leaves jobs to the next tick, which sends them in the order given.
    pub async fn set_timers_in_order(&self, jobs: Vec<Envelope>) -> Result<()> {
        let Key { partition, sort } = Timer::at(self.records.now(), Vec::new()).key;
        let parts = pack(jobs, 200, 300 * KIB, weight).into_iter().enumerate();
        let writes = parts
            .map(|(part, jobs)| put(Key::new(&partition, format!("{sort}{PART}{part:05}")), &jobs));
        self.records.write(writes.collect::<Vec<_>>()).await
    }

    /// Sends the jobs of a timer that has just been committed. If that fails, the tick will.
    pub async fn fire(&self, timer: Timer) {
        self.fire_together(vec![timer]).await;
    }

    /// The same for many, which share their calls.
    pub async fn fire_together(&self, timers: Vec<Timer>) {
        if let Err(error) = self.try_fire(timers).await {
            tracing::warn!("jobs are stored, and a later tick will send them: {error:#}");
        }
    }

    async fn try_fire(&self, timers: Vec<Timer>) -> Result<()> {
        let sizes: Vec<_> =
            timers.iter().map(|timer| (timer.key.clone(), timer.jobs.len())).collect();
        let jobs: Vec<_> = timers.into_iter().flat_map(|timer| timer.jobs).collect();
        let results = self.dispatch(&jobs).await;
        let mut outcomes = jobs.iter().zip(&results);
        let mut writes = Vec::new();
        for (key, size) in sizes {
            let failed = outcomes.by_ref().take(size).filter(|(_, sent)| sent.is_err());
            let unsent: Vec<_> = failed.map(|(job, _)| job).collect();
            if unsent.is_empty() {
                writes.push(Write::delete(key));
            } else if unsent.len() < size {
                writes.push(put(key, &unsent));
            }
        }
        self.records.write(writes).await?;
        results.into_iter().collect()
    }

    /// Hands what is nearly due to the queue. Says whether it left some for the next tick.
    pub async fn fire_due_timers(&self) -> Result<bool> {
        let shards = (0..SHARDS).map(|shard| self.fire_shard(keys::timers(shard)));
        Ok(join_all(shards).await.into_iter().collect::<Result<Vec<_>>>()?.contains(&true))
    }

    async fn fire_shard(&self, partition: String) -> Result<bool> {
        if self.records.store.scan(&partition, &due_by(self.records.now()), 1).await?.is_empty() {
            return Ok(false);
        }
        let Some(lease) = self.records.lease(&partition, MINUTE).await? else { return Ok(false) };
        let more = self.fire_until(&partition, lease.until - MINUTE / 2).await;
        self.records.release(lease).await?;
        more
    }

    /// Says whether it had to stop before all were fired.
    async fn fire_until(&self, partition: &str, stop: Time) -> Result<bool> {
        let mut due =
            self.records.scan::<Vec<Envelope>>(partition, due_by(self.records.now())).by(20);
        // A timer that cannot be sent holds up only the rest of its own series.
        let mut stuck = IndexMap::new();
        let mut is_done = false;
        while !is_done && self.records.now() < stop {
            let page = due.page().await?;
            is_done = page.is_empty();
            let mut by_series = IndexMap::<String, Vec<Timer>>::new();
            for kept in page {
                let timer = Timer { key: Key::new(partition, kept.sort), jobs: kept.value };
                by_series.entry(timer.series().into()).or_default().push(timer);
            }
            by_series.retain(|series, _| !stuck.contains_key(series));
            let fire = async |(series, timers): (String, Vec<Timer>)| {
                for timer in timers {
                    if let Err(error) = self.try_fire(vec![timer]).await {
                        return Some((series, error));
                    }
                }
                None
            };
            let firing: Vec<_> = by_series.into_iter().map(fire).collect();
            stuck.extend(join_all(firing).await.into_iter().flatten());
        }
        let Some((oldest, error)) = stuck.into_iter().next() else { return Ok(!is_done) };
        let is_lasting =
            Missing::caused(&error) || oldest < (self.records.now() - MINUTE).sortable();
        Err(Unsent { error, is_lasting }.into())
    }

    /// The jobs with these ids that are on their way to their queue.
    pub async fn find_in_near_timers(&self, ids: &[String]) -> Result<Vec<Envelope>> {
        let sieve = Sieve::default().with_strings(ids.iter().map(String::as_str));
        let mut found = Vec::new();
        for shard in 0..SHARDS {
            // The newest are read first, and a backlog of delayed jobs is listed anyway.
            let near = Range { backwards: true, ..due_by(self.records.now() + HEAD_START) };
            let timers = self.records.raw_page(&keys::timers(shard), &near).await?;
            for timer in timers.into_iter().filter(|timer| sieve.passes(&timer.value)) {
                found.extend(decode::<Vec<Envelope>>(timer)?.value);
            }
        }
        found.retain(|job| ids.contains(&job.id));
        Ok(found)
    }

    /// Whether a timer is due, or is being fired by a process that may have died.
    pub async fn has_near_timers(&self) -> Result<bool> {
        self.has_timers_by(self.records.now() + HEAD_START).await
    }

    pub async fn has_timers_by(&self, time: Time) -> Result<bool> {
        let near = due_by(time);
        for shard in 0..SHARDS {
            if !self.records.store.scan(&keys::timers(shard), &near, 1).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
