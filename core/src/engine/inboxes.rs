//! Sorts what producers in SQL or Redis have left into the queues, as `send` would have sent it.
//!
//! Only workers sort, since a job's queue and its order depend on the sorter's config. A job leaves
//! the inbox in the same step as it joins its queue.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::endings::Endings;
use super::send::Outbox;
use crate::backend::{Arrival, Delivery, FairGroup, INBOX_BATCH, Inbox};
use crate::config::Config;
use crate::job::{Envelope, Fault, Kind, json};
use crate::limits;
use crate::time::Time;

/// How many of an inbox's newest jobs can be found before they are sorted.
const VISIBLE: usize = 10_000;
/// While there is a backlog, it looks this often for quiet jobs at its end.
const LOOK_AT_END: Duration = Duration::from_millis(200);
/// A job type or a tenant is quiet if it has at most this many of the newest thousand jobs.
const FEW: usize = 10;

/// In order of how soon to look again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sorted {
    All,
    /// Another process is sorting.
    Busy,
    Some,
}

/// An arrival's receipt, and its job.
type Opened = (Vec<u8>, Envelope);

pub struct Inboxes {
    pub(super) all: Vec<Arc<dyn Inbox>>,
    pub(super) outbox: Outbox,
    pub(super) endings: Arc<Endings>,
    pub(super) looked_at_end: Mutex<Option<Instant>>,
}

impl Inboxes {
    /// The embedded backend and AWS have none.
    pub fn is_absent(&self) -> bool {
        self.all.is_empty()
    }

    pub async fn count(&self) -> Result<u64> {
        let counts = futures::future::try_join_all(self.all.iter().map(|inbox| inbox.count()));
        Ok(counts.await?.into_iter().sum())
    }

    /// One inbox that fails does not hold up the others.
    pub async fn sort_some(&self) -> Result<Sorted> {
        let each = futures::future::join_all(self.all.iter().map(|inbox| self.sort(&**inbox)));
        each.await.into_iter().try_fold(Sorted::All, |so_far, sorted| Ok(so_far.max(sorted?)))
    }

    /// The newest of the jobs and events that no worker has sorted yet.
    pub async fn unsorted(&self) -> Result<Vec<Envelope>> {
        let config = self.endings.setup.config();
        let mut jobs = Vec::new();
        for inbox in &self.all {
            let opened = self.open_all(&config, inbox.newest(VISIBLE).await?).await?;
            jobs.extend(opened.into_iter().map(|(_, job)| job));
        }
        Ok(jobs)
    }

    /// Whether a job that was accepted by `time` may still be unsorted.
    pub async fn may_hold(&self, time: Time) -> Result<bool> {
        let visible = self.unsorted().await?;
        Ok(visible.iter().any(|job| job.accepted() <= time)
            || self.count().await? > visible.len() as u64)
    }

    async fn sort(&self, inbox: &dyn Inbox) -> Result<Sorted> {
        let Some(arrivals) = inbox.take().await? else { return Ok(Sorted::Busy) };
        if arrivals.is_empty() {
            return Ok(Sorted::All);
        }
        let bytes: usize = arrivals.iter().flat_map(|arrival| &arrival.body).map(String::len).sum();
        let is_full = arrivals.len() >= INBOX_BATCH || bytes >= limits::MESSAGE;
        let config = self.endings.setup.config();
        let mut opened = self.open_all(&config, arrivals).await?;
        if is_full {
            let quiet = self.quiet_at_end(&config, inbox, &opened).await?;
            opened.extend(quiet);
        }
        // An event that is stored twice counts once, so it may stay in the inbox after a failure.
        let events =
            opened.iter().map(|(_, arrival)| arrival).filter(|arrival| arrival.is_signal());
        self.endings.sleepers.send_events(events.cloned().collect()).await?;
        let mut duplicates = self.endings.producer.transfer(inbox, opened).await?;
        // A record under the holder's own id would say that the holder had been cancelled.
        duplicates.retain(|(job, holder)| job.id != *holder);
        if !duplicates.is_empty() {
            self.endings.note_duplicates(&duplicates).await;
            self.endings.history.flush().await;
        }
        Ok(if is_full { Sorted::Some } else { Sorted::All })
    }

    /// Fair turns begin on the queue. So that a job of another type or tenant need not wait until a
    /// backlog has been sorted, it is taken from the inbox's end, unless it must keep its order.
    async fn quiet_at_end(
        &self,
        config: &Config,
        inbox: &dyn Inbox,
        head: &[Opened],
    ) -> Result<Vec<Opened>> {
        if self.looked_at_end.lock().is_some_and(|then| then.elapsed() < LOOK_AT_END) {
            return Ok(Vec::new());
        }
        *self.looked_at_end.lock() = Some(Instant::now());
        let group_of = |(_, job): &Opened| {
            let job_type =
                config.jobs.get(&job.job).filter(|job_type| !config.is_fifo(&job_type.queue))?;
            Some(FairGroup::of(job_type, &job.payload))
        };
        let busy: HashSet<_> = head.iter().filter_map(group_of).collect();
        let mut end = self.open_all(config, inbox.newest(INBOX_BATCH).await?).await?;
        let mut counts = HashMap::<_, usize>::new();
        end.iter().filter_map(group_of).for_each(|group| *counts.entry(group).or_default() += 1);
        end.retain(|opened| {
            group_of(opened).is_some_and(|group| counts[&group] <= FEW && !busy.contains(&group))
        });
        end.reverse();
        Ok(end)
    }

    async fn open_all(&self, config: &Config, arrivals: Vec<Arrival>) -> Result<Vec<Opened>> {
        let mut opened = Vec::with_capacity(arrivals.len());
        for mut arrival in arrivals {
            opened.push((std::mem::take(&mut arrival.receipt), self.open(config, arrival).await?));
        }
        Ok(opened)
    }

    /// What is no job becomes one that has failed, so that it is seen and blocks nothing.
    async fn open(&self, config: &Config, arrival: Arrival) -> Result<Envelope> {
        let Arrival { id, body, sent, due, .. } = arrival;
        let refused = |why| {
            Envelope::with_id(id.clone(), "", json(&()), sent)
                .failed(Fault::new(Kind::BadMessage, why), sent)
        };
        let body = match body {
            Ok(body) => body,
            Err(why) => return Ok(refused(why)),
        };
        let is_large = body.len() > limits::MESSAGE / 8;
        let delivery = Delivery {
            message_id: id.clone(),
            receipt: String::new(),
            body,
            receives: 1,
            sent,
            received: sent,
            group: None,
        };
        let mut job = self.outbox.open(config, &delivery).await?;
        // During a deploy other workers may know the type, so that is for admission to judge.
        job.state.failure.take_if(|failure| failure.error.kind == Kind::UnknownJob);
        if is_large && job.encode().len() > limits::STORED_JOB {
            let size = limits::bytes(delivery.body.len());
            job = refused(format!(
                "the message has {size}, and only its start is kept; send a key, not the data"
            ));
            let start = limits::shorten(&delivery.body, limits::MESSAGE / 8);
            job.state.failure.iter_mut().for_each(|failure| failure.body = Some(start.clone()));
        }
        if let Some(due) = due.filter(|due| *due > sent) {
            job.schedule(due);
        }
        Ok(job)
    }
}
