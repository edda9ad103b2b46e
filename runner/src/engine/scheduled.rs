//! The list of delayed jobs. A delayed message cannot be taken off SQS, so a cancellation is a
//! mark here that admission reads.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::batch::Ending;
use super::progress::IN_TRANSIT;
use super::records::{Change, put};
use super::{Engine, Pager};
use crate::backend::{Key, Range, Write};
use crate::job::{Envelope, json};
use crate::limits::KIB;
use crate::time::Time;

const PARTITION: &str = "scheduled";
const LARGEST_PAYLOAD: usize = 16 * KIB;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    /// Without its chain, and with a note in place of a large payload.
    pub job: Envelope,
    pub cancelled: bool,
}

impl Listing {
    pub fn due(&self) -> Time {
        self.job.not_before.unwrap_or(self.job.since)
    }
}

impl Engine {
    /// Marks the delayed jobs as listed, and returns the writes that list them.
    pub(super) fn list<'a>(&self, jobs: impl Iterator<Item = &'a mut Envelope>) -> Vec<Write> {
        let (now, mut seen) = (self.now(), std::collections::HashSet::new());
        let mut writes = Vec::new();
        for job in jobs.filter(|job| !job.listed && job.not_before.is_some_and(|due| due > now)) {
            job.listed = true;
            let mut listing = Listing {
                job: Envelope { chain: Vec::new(), previous: None, ..job.clone() },
                cancelled: false,
            };
            if job.payload.get().len() > LARGEST_PAYLOAD {
                listing.job.payload = json(&format!("({} bytes)", job.payload.get().len()));
            }
            if seen.insert(job.id.clone()) {
                writes.push(
                    put(Key::new(PARTITION, &job.id), &listing).until(listing.due() + IN_TRANSIT),
                );
            }
        }
        writes
    }

    /// Takes a job off the list as it starts. False if it was cancelled.
    pub(super) async fn unlist(&self, id: &str) -> Result<bool> {
        let take = |listing: Option<Listing>, _| match listing {
            Some(Listing { cancelled: true, .. }) => (Change::Keep, false),
            _ => (Change::Delete, true),
        };
        self.records.update(&Key::new(PARTITION, id), take).await
    }

    /// By id. Cancelled jobs are among them.
    pub fn scheduled(&self, after: Option<String>) -> Pager<Listing> {
        self.records.scan(PARTITION, Range::after(after))
    }

    pub async fn cancel_scheduled(&self, id: &str) -> Result<()> {
        ensure!(
            self.cancel_if_listed(id).await?,
            "no scheduled job has the id {id}; it may have started already"
        );
        Ok(())
    }

    pub(super) async fn cancel_if_listed(&self, id: &str) -> Result<bool> {
        let mark = |listing: Option<Listing>, _| match listing {
            Some(listing) => {
                let (job, until) = (listing.job.clone(), listing.due() + IN_TRANSIT);
                (Change::Put(Listing { cancelled: true, ..listing }, Some(until)), Some(job))
            }
            None => (Change::Keep, None),
        };
        let Some(job) = self.records.update(&Key::new(PARTITION, id), mark).await? else {
            return Ok(false);
        };
        self.conclude(&job, Ending::Cancelled).await.map(|()| true)
    }
}
