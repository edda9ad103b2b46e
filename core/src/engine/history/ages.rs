//! Alerts when a queue's jobs wait too long.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::config::Config;
use crate::engine::alerts::Alerts;
use crate::engine::ports::{Alert, Event};
use crate::engine::records::Records;
use crate::limits;
use crate::time::{Period, SECOND, Time};

pub struct AgeWatch {
    records: Records,
    alerts: Alerts,
    /// Whether the queue drops a message that has grown old.
    drops: bool,
    /// By queue: when this process last raised an alert about its age.
    warned: Mutex<HashMap<String, Time>>,
}

impl AgeWatch {
    pub fn new(records: Records, alerts: Alerts, drops: bool) -> Self {
        Self { records, alerts, drops, warned: Mutex::default() }
    }

    /// Hears that a message has waited for so long on `queue`.
    pub async fn note(&self, config: &Config, queue: &str, waited: Duration) {
        let is_dropped_soon = self.drops && waited > limits::RETENTION / 2;
        self.check(config, queue, waited, is_dropped_soon).await;
    }

    /// Hears that a job for `queue` has waited for so long in a line, where nothing drops it.
    pub async fn note_in_line(&self, config: &Config, queue: &str, waited: Duration) {
        self.check(config, queue, waited, false).await;
    }

    async fn check(&self, config: &Config, queue: &str, waited: Duration, is_dropped_soon: bool) {
        if waited <= SECOND {
            return;
        }
        let max_age = config.queues.get(queue).and_then(|queue| queue.max_age);
        let is_stale = is_dropped_soon || max_age.is_some_and(|most| waited > most.0);
        if !is_stale || !self.is_time_to_warn(config, queue) {
            return;
        }
        let mut note =
            format!("A job on the queue {queue} has waited for {}.", Period::rounded(waited));
        if is_dropped_soon {
            note += &format!(" SQS drops a message after {}.", Period(limits::RETENTION));
        }
        let alert = Alert::notice(config, Event::Stale, &format!("queue {queue}"), note);
        Box::pin(self.alerts.raise(config, &alert, false)).await;
    }

    fn is_time_to_warn(&self, config: &Config, queue: &str) -> bool {
        let now = self.records.now();
        let mut warned = self.warned.lock();
        let last = warned.entry(queue.into()).or_default();
        let is_time = now - *last >= config.notify.throttle.0;
        if is_time {
            *last = now;
        }
        is_time
    }
}
