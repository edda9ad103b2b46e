//! What the runner adds to an envelope as its job goes on. Producers write none of it.

use serde::{Deserialize, Serialize};

use super::{Caller, Envelope, Fault, Json, Signal, Turn};
use crate::time::Time;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct RunnerState {
    /// Raised by each retry from the failed-job store. Attempts and failures are keyed by it.
    #[serde(skip_serializing_if = "is_default")]
    pub run: u32,
    /// Failed attempts before this message was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// How many of those came before the job last finished a step. They no longer count.
    #[serde(skip_serializing_if = "is_default")]
    pub renewed: u32,
    /// Receives of earlier copies that no outcome explains: crashes, or throttled Lambdas.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: u32,
    /// The store may know of attempts that this message does not.
    #[serde(skip_serializing_if = "is_default")]
    pub unsure: bool,
    /// The job found no slot, or an invocation's deadline cut it off. It goes first next time.
    #[serde(skip_serializing_if = "is_default")]
    pub first: bool,
    /// The job is in `scheduled list`, and may have been cancelled there.
    #[serde(skip_serializing_if = "is_default")]
    pub listed: bool,
    /// The job may be listed as waiting for a retry, or for the end of a snooze.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_listed: bool,
    /// Tells this message from others that have the job's id: the one that `run-now` has replaced,
    /// or another job to which a producer gave the id.
    #[serde(skip_serializing_if = "is_default")]
    /// It is negative for a message of another producer, which may have sent one job twice.
    pub sending: i64,
    /// When the job was accepted, if that was before it was due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Time>,
    /// The job that enqueued this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The schedule whose time this job is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The job already holds its `unique` key.
    #[serde(skip_serializing_if = "is_default")]
    pub claimed: bool,
    /// The job had no room in the message, and waits in the store under this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<String>,
    /// The job has succeeded, and only the record of that is still to be made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<Finished>,
    /// The job delivers an alert, so its own failure must not come back to it.
    #[serde(skip_serializing_if = "is_default")]
    pub alert: bool,
    /// When the job was due, once a line has held it. It goes back to that place if it must.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// The job was cancelled while it waited, and only its end is still to be recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub cancelled: bool,
    /// An attempt has failed on a dependency that seemed to be down.
    #[serde(skip_serializing_if = "is_default")]
    pub met_outage: bool,
    /// A canary has failed the job, and does not get it again.
    #[serde(skip_serializing_if = "is_default")]
    pub off_canary: bool,
    /// When an open breaker first held the job back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parked: Option<Time>,
    /// How many jobs led to this one.
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    /// The depth from which `max_depth` counts.
    #[serde(skip_serializing_if = "is_default")]
    pub depth_from: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<Membership>,
    /// The batch whose end started this job, and whose results it may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_batch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firing: Option<Firing>,
    /// After an edit that keeps the steps, the [owner](Self::step_owner) from before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps_of: Option<String>,
    /// The name of its [journal](Envelope::journal), where that no longer follows from the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<String>,
    /// The length of its journal when it was last woken. A message with an older one is stale.
    #[serde(skip_serializing_if = "is_default")]
    pub resumed: u32,
    /// The job that waits for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Box<Caller>>,
    /// Set if the message is no job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Box<Signal>>,
    /// For a type with a `debounce`: orders the jobs that one process sends in one millisecond.
    #[serde(skip_serializing_if = "is_default")]
    pub serial: u64,
    /// It has had its `debounce`.
    #[serde(skip_serializing_if = "is_default")]
    pub debounced: bool,
    /// Set on a dead letter and in the failed-job store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Failure>>,
}

impl RunnerState {
    /// A canary has failed the job, and the current code has not.
    pub fn is_owed_a_rerun(&self) -> bool {
        self.off_canary && self.attempts == 0 && !self.met_outage
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub result: Json,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Membership {
    pub batch: String,
    /// Unique within the batch, and sorts as the input did.
    pub key: String,
    /// How many rows of a file the job carries.
    pub rows: u32,
    /// Its place among the members that one job added. A rerun may change it, so it is not in the key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: usize,
    /// Further down a chain, the payload that the chain began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Json>,
}

impl Membership {
    pub fn of_file(batch: &str, index: u64, rows: u32) -> Self {
        Self { batch: batch.into(), key: format!("0{index:010}"), rows, place: 0, input: None }
    }

    /// The key starts with the parent's depth, which keeps pages in order.
    pub fn added(batch: String, parent: &Envelope, id: &str, place: usize) -> Self {
        let page = &super::derived_id(&[&parent.id])[..8];
        Self {
            batch,
            key: format!("1{:010}{page}/{id}", parent.state.depth),
            rows: 1,
            place,
            input: None,
        }
    }
}

/// The cron firing that a job is, or descends from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Firing {
    pub schedule: String,
    /// The job whose end the next firing waits for.
    pub id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub error: Fault,
    pub at: Time,
    /// The message as it arrived, where the envelope might not hold all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}
