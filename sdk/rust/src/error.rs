//! The ways in which a handler can end without a result.

use std::fmt::{self, Display};
use std::time::Duration;

use crate::bindings::Outcome;
use crate::host::types::Failure;

/// Why a handler stopped: it wants a retry, has failed for good, or wants to wait.
///
/// Any standard error or `anyhow::Error` converts into a retry, so `?` does the usual thing. One of
/// these keeps its outcome on the way through an `anyhow::Error`.
#[derive(Debug, Clone)]
pub struct Error {
    next: Next,
    kind: Option<String>,
    message: String,
}

#[derive(Debug, Clone, Copy)]
enum Next {
    Retry(Option<Duration>),
    Permanent,
    Snooze(Duration),
}

impl Error {
    fn new(next: Next, message: impl Display) -> Self {
        Self { next, kind: None, message: message.to_string() }
    }

    /// Fails this attempt. The job runs again after its backoff, while it has attempts left.
    pub fn retry(message: impl Display) -> Self {
        Self::new(Next::Retry(None), message)
    }

    /// Like [`Error::retry`], with `wait` in place of the configured backoff.
    pub fn retry_after(wait: Duration, message: impl Display) -> Self {
        Self::new(Next::Retry(Some(wait)), message)
    }

    /// Sends the job to the failed-job store with no further attempt.
    pub fn permanent(message: impl Display) -> Self {
        Self::new(Next::Permanent, message)
    }

    /// Runs the job again after `wait`. This costs no attempt.
    pub fn snooze(wait: Duration) -> Self {
        Self::new(Next::Snooze(wait), "snoozed")
    }

    /// Puts `context` in front of the message.
    #[must_use]
    pub fn context(mut self, context: impl Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// The host's name for the fault, such as `denied`, if a host call or a called job caused it.
    pub fn kind(&self) -> Option<&str> {
        self.kind.as_deref()
    }

    /// Whether the job would go to the failed-job store at once.
    pub fn is_permanent(&self) -> bool {
        matches!(self.next, Next::Permanent)
    }

    /// The child has had its own attempts, so another of the parent would change nothing.
    pub(crate) fn of_child(kind: String, message: String) -> Self {
        Self { next: Next::Permanent, kind: Some(kind), message }
    }

    pub(crate) fn from_host(failure: Failure) -> Self {
        // The same call would be refused in the same way next time.
        let lasting = matches!(&*failure.kind, "denied" | "permanent" | "unknown-job");
        Self {
            next: if lasting { Next::Permanent } else { Next::Retry(None) },
            kind: Some(failure.kind),
            message: failure.message,
        }
    }

    pub(crate) fn into_outcome(self) -> Outcome {
        let details = |after: Option<Duration>| {
            let after_ms = after.map(millis);
            serde_json::json!({ "kind": self.kind, "message": self.message, "after_ms": after_ms })
                .to_string()
        };
        match self.next {
            Next::Retry(after) => Outcome::Retry(details(after)),
            Next::Permanent => Outcome::Permanent(details(None)),
            Next::Snooze(wait) => Outcome::Snooze(millis(wait)),
        }
    }
}

/// Rounded up, so that nothing happens early.
pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<'a, E: Into<Box<dyn std::error::Error + 'a>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut read = Self::retry(&error);
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            match cause.downcast_ref::<Chosen>() {
                Some(chosen) => (read.next, read.kind) = (chosen.next, chosen.kind.clone()),
                None => read.message += &format!(": {cause}"),
            }
        }
        read
    }
}

impl From<Error> for anyhow::Error {
    fn from(Error { next, kind, message }: Error) -> Self {
        match (next, &kind) {
            (Next::Retry(None), None) => Self::msg(message),
            _ => Self::new(Chosen { next, kind }).context(message),
        }
    }
}

/// For `Read` and `Write`. It keeps its outcome on the way back.
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(anyhow::Error::from(error))
    }
}

/// An [`Error`]'s outcome, as the innermost cause of an `anyhow::Error`. `Error` cannot be a
/// standard error itself, since every standard error converts into it.
#[derive(Debug)]
struct Chosen {
    next: Next,
    kind: Option<String>,
}

impl Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.next {
            Next::Retry(_) => "the job is to be tried again",
            Next::Permanent => "no retry would mend it",
            Next::Snooze(_) => "the job is to run later",
        })
    }
}

impl std::error::Error for Chosen {}

/// `anyhow`'s `context` for the results of this SDK, which its own trait does not take.
/// With both traits in scope, a result's type must be known, as in `text.parse::<u32>().context(…)`.
pub trait ErrorContext<T>: Sized {
    /// Puts `context` in front of the error's message.
    fn context(self, context: impl Display) -> anyhow::Result<T> {
        self.with_context(|| context)
    }

    /// Like `context`, but it makes the text only if there is an error.
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> anyhow::Result<T>;
}

impl<T> ErrorContext<T> for Result<T, Error> {
    fn with_context<C: Display>(self, context: impl FnOnce() -> C) -> anyhow::Result<T> {
        self.map_err(|error| error.context(context()).into())
    }
}
