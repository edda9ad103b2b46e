//! Lines: where a job waits, at no cost, until it may start.
//!
//! A job joins a line once. It has no due time there: whoever sees the reason ease releases the
//! first jobs, in the same commit that eases it. A line has
//!
//! - *pages*, which hold its jobs, and which anyone may add without a condition;
//! - a *head*, which changes by compare-and-swap together with the limit's own record;
//! - an *entry* in the index, which says when the tick must look at it.
//!
//! Joining races with releasing. So a joiner writes its page and then looks at the head, and
//! whoever finds the line empty writes the head and then looks at the pages. One sees the other.

mod allowance;
mod browse;
mod counts;
mod head;
mod join;
mod pages;
mod state;
mod sweep;
mod tend;
mod terms;
mod turns;
mod update;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use browse::InLine;
pub use counts::{Waiting, waiting};
pub use join::{Joins, TurnUse};
pub use state::LineState;
pub use terms::expiry;
pub use update::Visit;

use super::switches::Switchboard;
use crate::engine::history::AgeWatch;
use crate::engine::ports::LiveSetup;
use crate::engine::records::Records;
use crate::engine::send::Outbox;
use crate::engine::workers::Workers;
use crate::job::Reason;
use tend::Tending;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Line {
    pub job: String,
    pub reason: Reason,
}

impl Line {
    pub fn new(job: &str, reason: Reason) -> Self {
        Self { job: job.into(), reason }
    }
}

/// How this process should release jobs.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Calls cost money and take longer.
    pub metered: bool,
    /// On Lambda no process stays to release a job at its time. So those whose time comes before
    /// the next tick are released now, with delays.
    pub plan_ahead: Duration,
}

pub struct Lines {
    setup: LiveSetup,
    records: Records,
    outbox: Outbox,
    switchboard: Arc<Switchboard>,
    workers: Arc<Workers>,
    ages: Arc<AgeWatch>,
    pace: Mutex<Pace>,
    /// One update of a line at a time, so that this process does not race with itself.
    locks: Mutex<Locks>,
    tending: tokio::sync::Mutex<Tending>,
    /// Rings when this process has brought a line's next look forward.
    pub rescheduled: Notify,
}

#[derive(Default)]
struct Locks {
    by_line: HashMap<Line, Weak<tokio::sync::Mutex<()>>>,
    /// With this many entries, the unused ones are dropped.
    tidy_at: usize,
}

impl Lines {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        outbox: Outbox,
        switchboard: Arc<Switchboard>,
        workers: Arc<Workers>,
        ages: Arc<AgeWatch>,
    ) -> Self {
        let pace = Pace { metered: outbox.queues.limits().metered, plan_ahead: Duration::ZERO };
        Self {
            setup,
            records,
            outbox,
            switchboard,
            workers,
            ages,
            pace: Mutex::new(pace),
            locks: Mutex::default(),
            tending: Default::default(),
            rescheduled: Notify::new(),
        }
    }

    pub fn pace(&self) -> Pace {
        *self.pace.lock()
    }

    pub fn plan_ahead(&self, by: Duration) {
        self.pace.lock().plan_ahead = by;
    }

    fn lock_of(&self, line: &Line) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.locks.lock();
        if let Some(lock) = locks.by_line.get(line).and_then(Weak::upgrade) {
            return lock;
        }
        if locks.by_line.len() >= locks.tidy_at {
            locks.by_line.retain(|_, lock| lock.strong_count() > 0);
            locks.tidy_at = 2 * locks.by_line.len() + 64;
        }
        let lock = Arc::default();
        locks.by_line.insert(line.clone(), Arc::downgrade(&lock));
        lock
    }

    /// Commits that touch one DynamoDB item conflict, so what every joiner writes is spread out.
    fn shard(&self) -> u32 {
        crate::random::below(if self.pace().metered { 8 } else { 1 })
    }
}
