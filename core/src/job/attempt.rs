//! How an attempt went, and what it wants done.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Envelope, Fault, Json, Suspension};
use crate::time::Time;

#[derive(Debug, Clone)]
pub enum Outcome {
    Ok(Json),
    Retry { error: Fault, after: Option<Duration> },
    Permanent(Fault),
    Snooze(Duration),
    Suspend(Box<Suspension>),
}

impl Outcome {
    pub fn retry(error: Fault) -> Self {
        Self::Retry { error, after: None }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Ok(_) => "ok",
            Self::Retry { .. } => "retry",
            Self::Permanent(_) => "permanent",
            Self::Snooze(_) => "snooze",
            Self::Suspend(_) => "suspend",
        }
    }

    pub fn error(&self) -> Option<&Fault> {
        match self {
            Self::Retry { error, .. } | Self::Permanent(error) => Some(error),
            Self::Ok(_) | Self::Snooze(_) | Self::Suspend(_) => None,
        }
    }
}

/// Errors, logs and the recording hold no secret.
#[derive(Debug, Clone)]
pub struct Report {
    pub outcome: Outcome,
    pub usage: Usage,
    pub logs: Vec<LogLine>,
    /// The SHA-256 of the plugin's file.
    pub plugin: Arc<str>,
    pub effects: Effects,
    pub contacts: Vec<Contact>,
    /// A call may have changed something outside, which another attempt would change again.
    pub may_have_taken_effect: bool,
    /// The host's calls and answers, if the attempt failed.
    pub recording: Option<Json>,
    pub calls: Vec<TimedCall>,
    /// The attempt's place in a trace, which its follow-ups continue.
    pub traceparent: Option<String>,
}

#[derive(Debug, Clone)]
pub struct TimedCall {
    pub call: &'static str,
    pub summary: String,
    /// From the attempt's start.
    pub started_ms: f64,
    pub took_ms: f64,
    pub failed: Option<super::Kind>,
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        let (usage, logs, plugin, effects, contacts) = Default::default();
        Self {
            outcome,
            usage,
            logs,
            plugin,
            effects,
            contacts,
            may_have_taken_effect: false,
            recording: None,
            calls: Vec::new(),
            traceparent: None,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub fuel: u64,
    /// The peak, in bytes.
    pub memory: usize,
    pub millis: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LogLine {
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What an attempt wants done. None of it happens unless the attempt succeeds or is suspended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Effects {
    pub opened: Vec<NewBatch>,
    /// Events are among them.
    pub follow_ups: Vec<FollowUp>,
    pub sealed: Vec<String>,
    /// The steps that were found done, each with the number of follow-ups that came before it.
    #[serde(skip)]
    pub skipped_steps: Vec<(String, usize)>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.opened.is_empty() && self.follow_ups.is_empty() && self.sealed.is_empty()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FollowUp {
    pub envelope: Envelope,
    /// Counted from the parent's success.
    pub delay: Option<Duration>,
    pub at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewBatch {
    pub name: String,
    pub then: Option<String>,
    pub data: Option<Json>,
}

/// How a dependency answered an attempt's last call to it.
#[derive(Debug, Clone, PartialEq)]
pub struct Contact {
    pub dependency: String,
    pub health: Health,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Health {
    /// It answered, even if only to refuse a bad request.
    Up,
    Down {
        retry_after: Option<Duration>,
    },
}

impl Health {
    pub const DOWN: Self = Self::Down { retry_after: None };
}

/// How far an attempt says that it has come.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Progress {
    #[serde(serialize_with = "plain_number")]
    pub done: f64,
    #[serde(serialize_with = "plain_number")]
    pub total: f64,
}

impl Progress {
    /// `None` if a number is negative or not finite.
    pub fn new(done: f64, total: f64) -> Option<Self> {
        let is_usable = |number: f64| number.is_finite() && number >= 0.0;
        (is_usable(done) && is_usable(total)).then_some(Self { done, total })
    }
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.done, self.total)
    }
}

/// Writes `3` and not `3.0`.
fn plain_number<S: serde::Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = *number as u64;
    if whole as f64 == *number { whole.serialize(serializer) } else { number.serialize(serializer) }
}
