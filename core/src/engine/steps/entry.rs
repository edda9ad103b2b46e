//! The entries of a journal, as they are stored. None is ever changed.

use serde::{Deserialize, Serialize};

use super::held::Held;
use crate::job::{Envelope, Json, Wait};
use crate::time::Time;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Random for each writer, who can so tell its own entry after a reply was lost.
    pub by: u64,
    pub at: Time,
    pub fact: Fact,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fact {
    /// An attempt has taken the journal.
    Began(Lease),
    /// It counts once its step is done, which the same writer says next.
    Held(Held),
    /// A `once` step. `millis` is how long it took, and is absent for one from before the journal.
    Done { name: String, millis: Option<u64>, result: Json },
    /// A suspension has sent these follow-ups, by their ids, and all that steps held.
    Sent { jobs: Vec<String>, others: Vec<String> },
    /// If it does not suspend the job, its end follows at once.
    Waits { wait: Wait, suspends: bool },
    /// Ends the last wait.
    Woke(WaitEnd),
    /// The attempt has ended inside a `once` step, which it began after its last wait.
    Tried { name: String },
    /// The attempt has ended, and the job has not.
    Stopped,
    /// The job has succeeded or been cancelled.
    Ended,
}

/// Keeps a twin from running beside the attempt. The fence, not this, keeps the journal right.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lease {
    pub rank: Rank,
    pub until: Time,
    pub accepted: Time,
    /// The entries before this one are of an earlier job that had the same id and payload.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub afresh: bool,
}

/// A delivery with a higher rank knows that the one with the lower has failed or been lost.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Rank {
    pub run: u32,
    pub attempts: u32,
    pub lost: u32,
}

impl Rank {
    pub fn of(job: &Envelope) -> Self {
        Self { run: job.state.run, attempts: job.state.attempts, lost: job.state.lost }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitEnd {
    /// A sleep is over, or no event has come in time.
    Time,
    Event {
        sort: String,
        payload: Json,
    },
    /// The children that have not succeeded, by index, each with the round of its last outcome.
    /// One that has no round had not ended by the timeout. Later outcomes change nothing here.
    Children {
        unsuccessful: Vec<(u32, Option<u32>)>,
    },
    Cancelled,
}
