//! All behaviour, written once for every backend and mode.
//!
//! The engine knows a queue, a store, a clock, a sandbox and channels only by their traits. Each
//! feature is a type that holds what it needs, and this file only wires them together.
//! `delivery/process.rs` is the place to start reading.

mod alerts;
mod batch;
mod cache;
mod cron;
mod debounce;
mod delivery;
mod endings;
mod failed;
mod flow;
mod history;
mod inboxes;
mod jobs;
mod payloads;
mod plugin_store;
mod ports;
mod records;
mod releases;
mod retired;
mod send;
mod status;
mod steps;
mod sweeper;
mod tick;
mod workers;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use alerts::SentAlert;
pub use batch::{BatchState, Ending, MemberResult, Tally, UploadPlan};
pub use delivery::{Capacity, Permit, Throughput};
pub use failed::{Cause, Causes, Edit, Failed, Failures, Filter, Unrepaired};
pub use flow::Pausable;
pub use history::{AttemptRecord, Children, Figures, Grain, Observer, Spread};
pub use inboxes::Sorted;
pub use jobs::{
    Action, Cursor, EarlierRun, JobDetail, JobListing, JobPage, JobView, LiveOutcomes, Outcomes,
    StateCounts, Steered, Task, TooManyOrders, Which,
};
pub use payloads::{NowhereToStore, Payloads};
pub use ports::{
    Alert, Channels, Code, Control, Event, Fetched, Interruption, Invocation, Loader, PayloadCheck,
    Refusal, Sandbox, Setup, Shared, Steps,
};
pub use records::{Kept, Mark, Stretch, keys, pack};
pub use releases::{
    CanaryView, CodeStatus, NewRelease, Origin, ReleaseState, ReleaseView, Restored, Rollout,
    RunsView, Target, Undeployable,
};
pub use send::{Accepted, NewJob, Refused};
pub use status::{BreakerStatus, QueueStatus, ScheduleStatus, Status, WaitingStatus};
pub use steps::{StepKind, StepState, StepView};
pub use workers::{CodeInUse, HEARTBEAT, LAMBDA, WorkerRecord};

use crate::backend::{Queue, Store};
use crate::config::{Config, JobType};
use crate::job::Envelope;
use crate::time::{Clock, Time};
use alerts::Alerts;
use batch::{Batches, Uploads};
use cron::Cron;
use debounce::Debouncer;
use delivery::Processor;
use endings::Endings;
use failed::{DeadLetters, FailedJobs};
use flow::{Breakers, Gates, Joins, Lines, Slots, Switchboard};
use history::{AgeWatch, History, Reporter, Stats};
use inboxes::Inboxes;
use jobs::{Actions, Jobs};
use plugin_store::PluginStore;
use ports::LiveSetup;
use records::Records;
use releases::Releases;
use retired::RetiredQueues;
use send::{Outbox, Producer, Scheduled, UniqueKeys};
use steps::{Session, Sleepers};
use sweeper::Sweeper;
use workers::{Running, Workers};

pub struct Engine {
    pub producer: Producer,
    pub uploads: Uploads,
    pub scheduled: Scheduled,
    pub sleepers: Arc<Sleepers>,
    pub processor: Processor,
    pub switchboard: Arc<Switchboard>,
    pub breakers: Arc<Breakers>,
    pub lines: Arc<Lines>,
    pub workers: Arc<Workers>,
    pub releases: Arc<Releases>,
    pub retired: RetiredQueues,
    pub batches: Batches,
    pub endings: Arc<Endings>,
    pub inboxes: Arc<Inboxes>,
    pub dead_letters: DeadLetters,
    pub failed: Arc<FailedJobs>,
    pub jobs: Arc<Jobs>,
    pub actions: Actions,
    pub history: Arc<History>,
    pub running: Arc<Running>,
    pub cron: Arc<Cron>,
    pub alerts: Alerts,
    pub stats: Arc<Stats>,
    pub reporter: Arc<Reporter>,
    pub payloads: Payloads,
    pub sweeper: Sweeper,
    pub shared: Arc<dyn Shared>,
    /// Rings after each reload.
    pub reloaded: Notify,

    setup: LiveSetup,
    queue: Arc<dyn Queue>,
    records: Records,
    outbox: Outbox,
    ages: Arc<AgeWatch>,
    last_upkeep: Mutex<Time>,
    /// By queue: since when it has had jobs ready and no worker.
    unserved_since: Mutex<HashMap<String, Time>>,
}

impl Engine {
    /// Makes no call to the queue or the store.
    pub fn new(
        setup: Setup,
        queue: Arc<dyn Queue>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
    ) -> Arc<Self> {
        let setup = LiveSetup::new(setup);
        let records = Records::new(store, clock);
        let metered = queue.call_limits().metered;

        let payloads = Payloads::new(setup.clone(), records.clone());
        let shared = Arc::new(PluginStore {
            records: records.clone(),
            payloads: payloads.clone(),
            cache: cache::Cache::new(records.clone()),
        });
        let outbox = Outbox::new(setup.clone(), records.clone(), queue.clone(), payloads.clone());
        let producer = Producer::new(setup.clone(), records.clone(), outbox.clone());
        let scheduled = Scheduled::new(records.clone());
        let unique_keys = UniqueKeys::new(records.clone());
        let alerts = Alerts::new(setup.clone(), records.clone(), outbox.clone());
        let ages = Arc::new(AgeWatch::new(records.clone(), alerts.clone(), metered));
        let stats = Arc::new(Stats::new(records.clone(), metered));
        let reporter = Arc::new(Reporter::default());
        let history = Arc::new(History::new(setup.clone(), records.clone(), metered));
        let running = Arc::new(Running::new(records.clone(), metered));

        let switchboard = Arc::new(Switchboard::new(setup.clone(), records.clone(), metered));
        let breakers = Arc::new(Breakers::new(
            setup.clone(),
            records.clone(),
            alerts.clone(),
            switchboard.clone(),
        ));
        let workers = Arc::new(Workers::new(records.clone()));
        let releases = Arc::new(Releases::new(
            setup.clone(),
            records.clone(),
            alerts.clone(),
            workers.clone(),
            metered,
        ));
        let lines = Arc::new(Lines::new(
            setup.clone(),
            records.clone(),
            outbox.clone(),
            switchboard.clone(),
            workers.clone(),
            ages.clone(),
        ));
        let retired = RetiredQueues {
            setup: setup.clone(),
            records: records.clone(),
            queue: queue.clone(),
            outbox: outbox.clone(),
            workers: workers.clone(),
        };
        let batches = Batches::new(records.clone(), outbox.clone(), switchboard.clone());
        let cron = Arc::new(Cron::new(
            setup.clone(),
            records.clone(),
            outbox.clone(),
            batches.clone(),
            switchboard.clone(),
        ));
        let sleepers = Arc::new(Sleepers::new(setup.clone(), records.clone(), outbox.clone()));
        let endings = Arc::new(Endings {
            outbox: outbox.clone(),
            sleepers: sleepers.clone(),
            setup: setup.clone(),
            records: records.clone(),
            producer: producer.clone(),
            unique_keys: unique_keys.clone(),
            batches: batches.clone(),
            cron: cron.clone(),
            history: history.clone(),
        });
        let inboxes = Arc::new(Inboxes {
            all: queue.inboxes(),
            looked_at_end: Mutex::default(),
            outbox: outbox.clone(),
            endings: endings.clone(),
        });
        let failed = Arc::new(FailedJobs::new(
            setup.clone(),
            records.clone(),
            producer.clone(),
            batches.clone(),
            history.clone(),
            sleepers.clone(),
        ));
        let jobs = Arc::new(Jobs {
            setup: setup.clone(),
            records: records.clone(),
            queue: queue.clone(),
            outbox: outbox.clone(),
            scheduled: scheduled.clone(),
            sleepers: sleepers.clone(),
            switchboard: switchboard.clone(),
            lines: lines.clone(),
            workers: workers.clone(),
            running: running.clone(),
            history: history.clone(),
            batches: batches.clone(),
            endings: endings.clone(),
            inboxes: inboxes.clone(),
            failed: failed.clone(),
        });
        let dead_letters = DeadLetters {
            setup: setup.clone(),
            records: records.clone(),
            outbox: outbox.clone(),
            scheduled: scheduled.clone(),
            alerts: alerts.clone(),
            endings: endings.clone(),
        };
        let processor = Processor {
            setup: setup.clone(),
            records: records.clone(),
            shared: shared.clone(),
            outbox: outbox.clone(),
            scheduled: scheduled.clone(),
            unique_keys,
            alerts: alerts.clone(),
            switchboard: switchboard.clone(),
            breakers: breakers.clone(),
            gates: Gates::new(lines.clone()),
            slots: Slots::new(lines.clone(), records.clone()),
            joins: Joins::new(&lines),
            workers: workers.clone(),
            running: running.clone(),
            history: history.clone(),
            cron: cron.clone(),
            endings: endings.clone(),
            releases: releases.clone(),
            debouncer: Debouncer::new(endings.clone()),
            sleepers: sleepers.clone(),
            jobs: jobs.clone(),
            ages: ages.clone(),
            stats: stats.clone(),
            reporter: reporter.clone(),
        };
        let sweeper = Sweeper {
            setup: setup.clone(),
            records: records.clone(),
            outbox: outbox.clone(),
            batches: batches.clone(),
            failed: failed.clone(),
            jobs: jobs.clone(),
        };
        Arc::new(Self {
            payloads,
            sweeper,
            shared,
            uploads: Uploads::new(records.clone(), producer.clone(), batches.clone()),
            failed,
            actions: Actions(jobs.clone()),
            jobs,
            history,
            running,
            producer,
            scheduled,
            sleepers,
            processor,
            switchboard,
            breakers,
            lines,
            workers,
            releases,
            retired,
            batches,
            endings,
            inboxes,
            dead_letters,
            alerts,
            stats,
            reporter,
            setup,
            queue,
            records,
            outbox,
            cron,
            ages,
            last_upkeep: Mutex::default(),
            unserved_since: Mutex::default(),
            reloaded: Notify::new(),
        })
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.get()
    }

    pub fn config(&self) -> Arc<Config> {
        self.setup.config()
    }

    pub fn reload(&self, setup: Setup) {
        self.setup.replace(setup);
        self.cron.forget();
        self.workers.note_reload();
        self.reloaded.notify_one();
        self.lines.rescheduled.notify_one();
    }

    pub fn queue(&self) -> &Arc<dyn Queue> {
        &self.queue
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.records.store
    }

    pub fn now(&self) -> Time {
        self.records.now()
    }

    /// For one attempt that has no delivery. Its steps are kept, and it is never woken.
    pub fn invocation(&self, job: Arc<JobType>, envelope: Arc<Envelope>) -> Invocation {
        let timeout = job.timeout.0;
        Invocation {
            shared: self.shared.clone(),
            steps: Arc::new(Session::new(
                self.records.clone(),
                self.payloads.clone(),
                envelope.clone(),
                timeout,
                true,
            )),
            job,
            code: None,
            envelope,
            timeout,
            time_calls: false,
            control: Arc::default(),
        }
    }

    /// Stores an event and wakes the jobs that wait for it, and rides out a short outage. Returns
    /// how many it has woken itself.
    pub async fn send_event(&self, event: Envelope) -> Result<usize> {
        send::persistently(|| self.sleepers.send_events(vec![event.clone()])).await
    }

    /// Writes out the figures, the log's summary, and any history that is left.
    pub async fn flush_stats(&self) -> Result<()> {
        self.reporter.flush();
        self.history.flush().await;
        self.stats.flush().await
    }
}
