//! Sorts what producers in SQL or Redis have left into the queues, as `send` would have sent it.
//!
//! An arrival is removed only once its job is elsewhere. So a process that dies between the two
//! loses nothing, and the next one sends the job again, with the same id.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::endings::Endings;
use super::send::{Outbox, UnsentJobs};
use crate::backend::{Arrival, Delivery, INBOX_BATCH, Inbox};
use crate::config::Config;
use crate::job::{Envelope, Fault, Kind, json};
use crate::limits;
use crate::time::SECOND;

/// In order of how soon to look again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sorted {
    All,
    /// Another process is sorting.
    Busy,
    Some,
}

pub struct Inboxes {
    pub(super) all: Vec<Arc<dyn Inbox>>,
    pub(super) outbox: Outbox,
    pub(super) endings: Arc<Endings>,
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

    /// Lets an operator see a job that was just enqueued, even with no worker. What it does not get
    /// to within a second is only counted.
    pub async fn catch_up(&self) {
        let give_up = Instant::now() + SECOND;
        while !self.is_absent() && Instant::now() < give_up {
            match Box::pin(self.sort_some()).await {
                Ok(Sorted::Some) => {}
                Ok(Sorted::Busy) => tokio::time::sleep(Duration::from_millis(10)).await,
                Ok(Sorted::All) => return,
                Err(error) => return tracing::warn!("cannot sort the inbox: {error:#}"),
            }
        }
    }

    async fn sort(&self, inbox: &dyn Inbox) -> Result<Sorted> {
        let Some(arrivals) = inbox.take().await? else { return Ok(Sorted::Busy) };
        if arrivals.is_empty() {
            return Ok(Sorted::All);
        }
        let bytes: usize = arrivals.iter().flat_map(|arrival| &arrival.body).map(String::len).sum();
        let is_full = arrivals.len() >= INBOX_BATCH || bytes >= limits::MESSAGE;
        let config = self.endings.setup.config();
        let (mut jobs, mut receipts) = (Vec::new(), Vec::new());
        for mut arrival in arrivals {
            receipts.push(std::mem::take(&mut arrival.receipt));
            jobs.push(self.open(&config, arrival).await?);
        }
        let mut unsent = UnsentJobs::default();
        self.endings.producer.hand_over(jobs, &mut unsent).await?;
        let has_duplicates = !unsent.duplicates.is_empty();
        self.endings.settle_unsent(unsent).await?;
        if has_duplicates {
            self.endings.history.flush().await;
        }
        inbox.remove(receipts).await?;
        Ok(if is_full { Sorted::Some } else { Sorted::All })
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
