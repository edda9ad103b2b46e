//! Finds any job, wherever it is kept, and steers it.
//!
//! A job has no one record that follows it. It is on a queue, in a line, on a list of jobs that wait
//! for a time, asleep, in a worker's heartbeat, in the failed-job store or in the history, and this module
//! reads them all. In reading order: `found`, `view`, `find`, `sources` and `list`; then `cancel`,
//! `orders` and `run_now`; and `actions` for those that run in the background.

mod actions;
mod cancel;
mod counts;
mod find;
mod found;
mod list;
mod orders;
mod run_now;
mod sleeping;
mod sources;
mod view;
mod waiting;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use actions::{Action, Actions, Task};
pub use counts::StateCounts;
pub use find::Which;
pub use list::{Cursor, JobPage, Listing as JobListing};
pub use orders::TooManyOrders;
pub use view::{EarlierRun, JobDetail, JobView};

use crate::backend::{Browse, Queue};
use crate::engine::batch::Batches;
use crate::engine::endings::Endings;
use crate::engine::failed::FailedJobs;
use crate::engine::flow::{Lines, Switchboard};
use crate::engine::history::History;
use crate::engine::inboxes::Inboxes;
use crate::engine::ports::LiveSetup;
use crate::engine::records::Records;
use crate::engine::send::{Outbox, Scheduled};
use crate::engine::steps::Sleepers;
use crate::engine::workers::{Running, Workers};
use crate::job::State;

/// How many jobs a bulk action works on at once.
const AT_ONCE: usize = 64;

pub struct Jobs {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) queue: Arc<dyn Queue>,
    pub(super) outbox: Outbox,
    pub(super) scheduled: Scheduled,
    pub(super) sleepers: Arc<Sleepers>,
    pub(super) switchboard: Arc<Switchboard>,
    pub(super) lines: Arc<Lines>,
    pub(super) workers: Arc<Workers>,
    pub(super) running: Arc<Running>,
    pub(super) history: Arc<History>,
    pub(super) batches: Batches,
    pub(super) endings: Arc<Endings>,
    pub(super) inboxes: Arc<Inboxes>,
    pub(super) failed: Arc<FailedJobs>,
}

impl Jobs {
    fn browser(&self) -> Option<&dyn Browse> {
        self.queue.browser()
    }

    /// False on SQS, where a job that no worker has received is counted and cannot be seen.
    pub fn sees_queues(&self) -> bool {
        self.browser().is_some()
    }
}

/// What an order has done to one job.
#[derive(Debug, Clone, PartialEq)]
pub enum Steered {
    Done,
    /// It was so already.
    Needless(&'static str),
    /// A worker has it, or it cannot be seen, so a worker will carry out the order.
    Pending,
    /// It has ended like this.
    TooLate(State),
    Refused(String),
    Unknown,
}

/// What an order has done to many.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Outcomes {
    pub done: u64,
    /// Jobs that workers have in hand, and will stop within seconds.
    pub stopping: u64,
    pub refused: u64,
    /// Why the first of those was refused.
    pub refusal: Option<String>,
}

impl Outcomes {
    pub fn add(&mut self, steered: Steered) {
        match steered {
            Steered::Done => self.done += 1,
            Steered::Pending => self.stopping += 1,
            Steered::Refused(why) => {
                self.refused += 1;
                self.refusal.get_or_insert(why);
            }
            Steered::Needless(_) | Steered::TooLate(_) | Steered::Unknown => {}
        }
    }
}

/// Others can read it while the order is carried out.
pub type LiveOutcomes = parking_lot::Mutex<Outcomes>;
