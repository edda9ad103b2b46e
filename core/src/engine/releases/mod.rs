//! Which code each job type runs: its plugin file, a release, or for some jobs a canary.
//!
//! Code, and the index that names it, are in the release store, which only a deployer can write.
//! What workers learn goes into the ordinary store as notes. Producers can write there too, so no
//! note names code: it can only choose among what the index and the worker's own file offer.
//!
//! In reading order: `index`, `notes` and `archive` for what is stored; `deploy` for a deployer's
//! commands; `follow`, `canary`, `tally`, `rule` and `judge` for what workers do; and `view`.

mod archive;
mod canary;
mod deploy;
mod follow;
mod index;
mod judge;
mod notes;
mod rule;
mod tally;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub use deploy::{NewRelease, Restored, Undeployable};
pub use index::Target;
pub use view::{CanaryView, CodeStatus, Origin, ReleaseState, ReleaseView, Rollout, RunsView};

use crate::engine::alerts::Alerts;
use crate::engine::ports::LiveSetup;
use crate::engine::records::Records;
use crate::engine::workers::Workers;
use follow::{Follower, Plan};
use tally::Tally;

pub struct Releases {
    setup: LiveSetup,
    records: Records,
    alerts: Alerts,
    workers: Arc<Workers>,
    /// Each call to the store costs money.
    metered: bool,

    /// By job type. One that runs its file, with no canary and no problem, has no entry.
    plans: RwLock<HashMap<String, Arc<Plan>>>,
    follower: tokio::sync::Mutex<Follower>,
    /// The attempts that are not in the store's counters yet, by the counters' sort keys.
    tallies: Mutex<HashMap<String, Arc<Tally>>>,
    /// Rings when this process runs other code than before, or has a new problem.
    pub switched: Notify,
}

impl Releases {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        alerts: Alerts,
        workers: Arc<Workers>,
        metered: bool,
    ) -> Self {
        Self {
            setup,
            records,
            alerts,
            workers,
            metered,
            plans: RwLock::default(),
            follower: Default::default(),
            tallies: Mutex::default(),
            switched: Notify::new(),
        }
    }
}
