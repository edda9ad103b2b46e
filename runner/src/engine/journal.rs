//! Tells the log, the figures and any observer about each attempt.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Engine;
use super::process::Case;
use crate::config::JobType;
use crate::job::{Envelope, Level, Outcome, Report};
use crate::time::{Period, Time};

/// In one second, this many successes are logged. The rest are counted.
const LOGGED: u64 = 20;

/// Metrics and traces.
pub trait Observer: Send + Sync + 'static {
    fn attempt(&self, job: &Envelope, report: &Report, began: Time);
}

#[derive(Default)]
pub(super) struct Journal {
    observers: OnceLock<Vec<Arc<dyn Observer>>>,
    /// A second, and the successes in it.
    successes: Mutex<(i64, u64)>,
}

impl Journal {
    /// Counts `new` successes, and says whether there is room to log them.
    pub fn count(&self, new: u64, now: Time) -> bool {
        let (second, count) = &mut *self.successes.lock();
        if *second != now.millis() / 1000 {
            if *count > LOGGED {
                tracing::info!("{} more jobs succeeded", *count - LOGGED);
            }
            (*second, *count) = (now.millis() / 1000, 0);
        }
        *count += new;
        *count <= LOGGED
    }
}

fn relay_logs(envelope: &Envelope, report: &Report) {
    let (job, id, attempt) = (&envelope.job, &envelope.id, envelope.attempts.saturating_add(1));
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

impl Engine {
    /// Only the first call counts.
    pub fn observe(&self, observers: Vec<Arc<dyn Observer>>) {
        let _ = self.journal.observers.set(observers);
    }

    pub(super) fn note_attempt(
        &self,
        case: &Case<'_>,
        job_type: &JobType,
        report: &Report,
        began: Time,
    ) {
        relay_logs(&case.envelope, report);
        self.stats.attempt(job_type, report, began);
        self.journal
            .observers
            .get()
            .into_iter()
            .flatten()
            .for_each(|observer| observer.attempt(&case.envelope, report, began));

        let (job, id, attempt) =
            (&case.envelope.job, &case.envelope.id, case.envelope.attempts.saturating_add(1));
        let millis = report.usage.millis;
        match report.outcome {
            Outcome::Ok(_) if self.journal.count(1, began.max(self.now())) => {
                tracing::info!(job, id, attempt, "succeeded in {millis:.1} ms")
            }
            Outcome::Ok(_) => tracing::debug!(job, id, attempt, "succeeded in {millis:.1} ms"),
            Outcome::Snooze(wait) => {
                tracing::info!(job, id, attempt, "snoozed for {}", Period::rounded(wait))
            }
            Outcome::Retry { .. } | Outcome::Permanent(_) => {}
        }
    }

    pub(super) fn note_free_attempt(&self, case: &Case<'_>, report: &Report, why: &str) {
        relay_logs(&case.envelope, report);
        let (job, id, attempt) =
            (&case.envelope.job, &case.envelope.id, case.envelope.attempts.saturating_add(1));
        report.outcome.error().inspect(|error| {
            tracing::info!(job, id, attempt, "{error}; this costs no attempt, since {why}")
        });
    }
}
