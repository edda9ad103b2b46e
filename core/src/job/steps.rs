//! What a suspended job waits for, and how a child finds its way back to the job that called it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Envelope, Json, derived_id};
use crate::time::Time;

/// Names the journal of one job's steps. Producers choose ids, so an id alone would not do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalId {
    /// The job's id.
    pub job: String,
    pub name: String,
}

/// Where a child reports its end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    pub journal: JournalId,
    /// The [`Call::id`].
    pub call: String,
    /// The child's place among the call's `count` children.
    pub index: u32,
    pub count: u32,
    /// How many failures the child has reported before.
    pub round: u32,
}

/// What a handler asks to wait for.
#[derive(Debug)]
pub struct WaitRequest<'a> {
    /// The step's name, or the event's.
    pub name: &'a str,
    /// A sleep's length, or a timeout.
    pub longest: Option<Duration>,
    pub subject: Subject<'a>,
}

#[derive(Debug)]
pub enum Subject<'a> {
    Time,
    Event {
        key: &'a str,
    },
    /// `payloads` is a JSON array.
    Children {
        job: &'a str,
        payloads: &'a str,
    },
}

/// A step that waits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wait {
    pub name: String,
    /// Counts from 1 the waits that are otherwise alike, as in a loop.
    pub number: u32,
    pub started: Time,
    pub until: Option<Time>,
    pub on: Awaited,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaited {
    Time,
    Event(Subscription),
    Children(Call),
}

/// Which events a wait may take.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subscription {
    pub key: String,
    /// When the job was first accepted.
    pub since: Time,
    /// The sort key of the last such event that the job has taken.
    pub after: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    /// Follows from the parent, the step's name and the payloads.
    pub id: String,
    /// The children's type.
    pub job: String,
    pub count: u32,
    /// After a retry of the parent: each child that had failed, with the round of that failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried: Vec<(u32, u32)>,
}

impl Call {
    pub fn child_id(&self, index: u32) -> String {
        derived_id(&[&self.id, &index.to_string()])
    }
}

/// Completes "it" in a sentence about the job.
impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.on {
            Awaited::Time => write!(f, "sleeps in the step {name:?}"),
            Awaited::Event(Subscription { key, .. }) if key.is_empty() => {
                write!(f, "waits for the event {name}")
            }
            Awaited::Event(Subscription { key, .. }) => {
                write!(f, "waits for the event {name} with the key {key:?}")
            }
            Awaited::Children(Call { job, count: 1, .. }) => {
                write!(f, "waits for the job {job}, in the step {name:?}")
            }
            Awaited::Children(Call { job, count, .. }) => {
                write!(f, "waits for {count} jobs of the type {job}, in the step {name:?}")
            }
        }
    }
}

/// An attempt has come to a wait that is not over.
#[derive(Debug, Clone)]
pub struct Suspension {
    pub wait: Wait,
    /// The children that are still to be sent.
    pub children: Vec<Envelope>,
}

/// How a child has ended, as its parent's handler is told.
#[derive(Serialize)]
pub struct ChildAnswer<'a> {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<super::Fault>,
}
