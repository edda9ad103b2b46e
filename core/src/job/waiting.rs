//! Why a job waits in a line, and the turn that it carries when it is let out.

use serde::{Deserialize, Serialize};

use super::{Json, derived_id, field_text};
use crate::time::Time;

/// Each job type has a line for each reason. The texts are hashes, so a message shows neither a
/// payload's value nor a secret origin.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Paused,
    /// With the value of the `rate_key`, if the type has one.
    Rate(Option<String>),
    /// With the value of the `concurrency_key`, if the type has one.
    Concurrency(Option<String>),
    /// This dependency is down.
    Breaker(String),
    /// This dependency has told the job when to come back.
    RetryAfter(String),
}

impl Reason {
    /// `field` is the type's `rate_key`.
    pub fn of_rate(field: Option<&String>, payload: &Json) -> Self {
        Self::Rate(key_of(field, payload))
    }

    /// `field` is the type's `concurrency_key`.
    pub fn of_concurrency(field: Option<&String>, payload: &Json) -> Self {
        Self::Concurrency(key_of(field, payload))
    }

    /// How a reason names a dependency.
    pub fn tag(dependency: &str) -> String {
        derived_id(&[dependency])[..16].into()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Rate(_) => "rate",
            Self::Concurrency(_) => "concurrency",
            Self::Breaker(_) => "breaker",
            Self::RetryAfter(_) => "retry-after",
        }
    }

    /// The hash of the key's value, or of the dependency.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Self::Paused => None,
            Self::Rate(key) | Self::Concurrency(key) => key.as_deref(),
            Self::Breaker(tag) | Self::RetryAfter(tag) => Some(tag),
        }
    }

    pub fn dependency_tag(&self) -> Option<&str> {
        self.detail().filter(|_| !self.is_limit())
    }

    pub fn is_limit(&self) -> bool {
        matches!(self, Self::Rate(_) | Self::Concurrency(_))
    }
}

/// Lets a job go before those that are still in its line. It is no pass: every limit is checked
/// again when the job starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub line: Reason,
    /// When the job should be back.
    pub due: Time,
    /// The job may run although the breaker is open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub probe: bool,
}

/// The hash of the value that picks one of a keyed limit's lines. Jobs that lack it share one.
fn key_of(field: Option<&String>, payload: &Json) -> Option<String> {
    field.map(|field| derived_id(&[&field_text(payload, field).unwrap_or_default()]))
}
