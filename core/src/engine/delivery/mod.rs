//! One job's life. In reading order: `process`, `admit` with `limits` and `breakers`, then
//! `wait_in_line` and `defer` for a job that must wait, and `retry` and `finish` for one that has run.
//! `suspend` is for one that has come to a wait, `large` for what has no room in a message,
//! `canary` for one that new code has failed, and `watch` looks after attempts while they run.

mod admit;
mod breakers;
mod canary;
mod capacity;
mod defer;
mod finish;
mod large;
mod limits;
mod process;
mod retry;
mod slot_planner;
mod suspend;
mod wait_in_line;
mod watch;

use std::sync::Arc;

pub use capacity::{Capacity, Permit, Throughput};

use crate::engine::alerts::Alerts;
use crate::engine::cron::Cron;
use crate::engine::debounce::Debouncer;
use crate::engine::endings::Endings;
use crate::engine::flow::{Breakers, Gates, Joins, Slots, Switchboard};
use crate::engine::history::{AgeWatch, History, Reporter, Stats};
use crate::engine::jobs::Jobs;
use crate::engine::ports::{LiveSetup, Shared};
use crate::engine::records::Records;
use crate::engine::releases::Releases;
use crate::engine::send::{Outbox, Scheduled, UniqueKeys};
use crate::engine::steps::Sleepers;
use crate::engine::workers::{Running, Workers};

/// Takes each delivery from its queue to its settlement.
pub struct Processor {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) shared: Arc<dyn Shared>,
    pub(super) outbox: Outbox,
    pub(super) scheduled: Scheduled,
    pub(super) unique_keys: UniqueKeys,
    pub(super) alerts: Alerts,
    pub(super) switchboard: Arc<Switchboard>,
    pub(super) breakers: Arc<Breakers>,
    pub(super) gates: Gates,
    pub(super) slots: Arc<Slots>,
    pub(super) joins: Joins,
    pub(super) workers: Arc<Workers>,
    pub(super) running: Arc<Running>,
    pub(super) history: Arc<History>,
    pub(super) cron: Arc<Cron>,
    pub(super) endings: Arc<Endings>,
    pub(super) releases: Arc<Releases>,
    pub(super) debouncer: Debouncer,
    pub(super) sleepers: Arc<Sleepers>,
    pub(super) jobs: Arc<Jobs>,
    pub(super) ages: Arc<AgeWatch>,
    pub(super) stats: Arc<Stats>,
    pub(super) reporter: Arc<Reporter>,
}
