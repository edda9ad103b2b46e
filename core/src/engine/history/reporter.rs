//! Tells the log and any observer about each attempt.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::job::{Envelope, Level, Outcome, Report};
use crate::time::{Period, Time};

/// In one second, this many successes are logged. The rest are counted.
const LOGGED: u64 = 20;

/// Metrics and traces.
pub trait Observer: Send + Sync + 'static {
    /// It may give the report a `traceparent`.
    fn attempt(&self, job: &Envelope, report: &mut Report, began: Time);

    fn wants_calls(&self) -> bool {
        false
    }
}

/// Counts lines of one kind by the second, so that a busy worker logs a summary of them.
struct Tally {
    /// Completes "12 more jobs".
    what: &'static str,
    /// A second, and the lines in it.
    seen: Mutex<(i64, u64)>,
}

impl Tally {
    fn of(what: &'static str) -> Self {
        Self { what, seen: Mutex::default() }
    }

    /// Counts a line, and says whether there is room to log it.
    fn count(&self, now: Time) -> bool {
        let mut seen = self.seen.lock();
        if seen.0 != now.millis() / 1000 {
            self.summarise(std::mem::replace(&mut *seen, (now.millis() / 1000, 0)).1);
        }
        seen.1 += 1;
        seen.1 <= LOGGED
    }

    fn flush(&self) {
        let count = &mut self.seen.lock().1;
        self.summarise(std::mem::replace(count, LOGGED.min(*count)));
    }

    fn summarise(&self, count: u64) {
        if count > LOGGED {
            tracing::info!("{} more jobs {}", count - LOGGED, self.what);
        }
    }
}

pub struct Reporter {
    observers: OnceLock<Vec<Arc<dyn Observer>>>,
    successes: Tally,
    suspensions: Tally,
}

impl Default for Reporter {
    fn default() -> Self {
        Self {
            observers: OnceLock::new(),
            successes: Tally::of("succeeded"),
            suspensions: Tally::of("were suspended"),
        }
    }
}

impl Reporter {
    pub fn flush(&self) {
        self.successes.flush();
        self.suspensions.flush();
    }

    /// Only the first call counts.
    pub fn observe(&self, observers: Vec<Arc<dyn Observer>>) {
        let _ = self.observers.set(observers);
    }

    pub fn calls_are_wanted(&self) -> bool {
        self.observers.get().into_iter().flatten().any(|observer| observer.wants_calls())
    }

    pub fn note_attempt(&self, envelope: &Envelope, report: &mut Report, began: Time, now: Time) {
        relay_logs(envelope, report);
        self.observers
            .get()
            .into_iter()
            .flatten()
            .for_each(|observer| observer.attempt(envelope, report, began));

        let (job, id, attempt) =
            (&envelope.job, &envelope.id, envelope.state.attempts.saturating_add(1));
        let millis = report.usage.millis;
        match report.outcome {
            Outcome::Ok(_) if self.successes.count(now) => {
                tracing::info!(job, id, attempt, "succeeded in {millis:.1} ms")
            }
            Outcome::Ok(_) => tracing::debug!(job, id, attempt, "succeeded in {millis:.1} ms"),
            Outcome::Snooze(wait) => {
                tracing::info!(job, id, attempt, "snoozed for {}", Period::rounded(wait))
            }
            Outcome::Suspend(_) if self.suspensions.count(now) => {
                tracing::info!(job, id, attempt, "suspended after {millis:.1} ms")
            }
            Outcome::Suspend(_) => {
                tracing::debug!(job, id, attempt, "suspended after {millis:.1} ms")
            }
            Outcome::Retry { .. } | Outcome::Permanent(_) => {}
        }
    }

    /// It is in no metric, since the job has not failed.
    pub fn note_canary_failure(&self, envelope: &Envelope, report: &Report, hash: &str) {
        relay_logs(envelope, report);
        self.note_free_attempt(envelope, report, &format!("it ran on the canary {hash}"));
    }

    pub fn note_free_attempt(&self, envelope: &Envelope, report: &Report, why: &str) {
        let (job, id, attempt) =
            (&envelope.job, &envelope.id, envelope.state.attempts.saturating_add(1));
        report.outcome.error().inspect(|error| {
            tracing::info!(job, id, attempt, "{error}; this costs no attempt, since {why}")
        });
    }
}

fn relay_logs(envelope: &Envelope, report: &Report) {
    let (job, id, attempt) =
        (&envelope.job, &envelope.id, envelope.state.attempts.saturating_add(1));
    for line in &report.logs {
        let message = &line.message;
        match line.level {
            Level::Debug => tracing::debug!(target: "plugin", job, id, attempt, "{message}"),
            Level::Info => tracing::info!(target: "plugin", job, id, attempt, "{message}"),
            Level::Warn => tracing::warn!(target: "plugin", job, id, attempt, "{message}"),
            Level::Error => tracing::error!(target: "plugin", job, id, attempt, "{message}"),
        }
    }
}
