//! A job's failure, as a value.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The handler asked for a retry.
    Error,
    /// The handler gave up.
    Permanent,
    Panic,
    Trap,
    Stack,
    Fuel,
    Timeout,
    Memory,
    Logs,
    ResponseSize,
    ResultSize,
    FollowUps,
    /// The config does not grant the call.
    Denied,
    BadMessage,
    UnknownJob,
    /// The job was delivered again and again, and no attempt ever reported back.
    Redriven,
    Expired,
    /// Too many jobs in a row enqueued the next.
    Depth,
    /// A dependency stayed down for longer than jobs may be parked.
    Outage,
    /// Someone stopped the attempt. No job fails of this.
    Cancelled,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = Self::deserialize(
            serde::de::value::StrDeserializer::<serde::de::value::Error>::new(text),
        );
        read.map_err(|error| {
            error.to_string().replace("unknown variant", "no kind of error is named")
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Fault {
    pub kind: Kind,
    pub message: String,
}

impl Fault {
    pub fn new(kind: Kind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Fault {}
