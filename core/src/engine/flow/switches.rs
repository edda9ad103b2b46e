//! Pauses, breakers and cancellations: one small partition, read on an interval and not per job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::RwLock;
use serde::Serialize;

use super::cancel_orders::{self, CancelOrders};
use super::circuit::Circuit;
use crate::backend::{Condition, Key, Range, Write};
use crate::config::{Config, JobType};
use crate::engine::ports::LiveSetup;
use crate::engine::records::{Records, decode, keys, put};
use crate::job::{Envelope, derived_id};
use crate::time::{SECOND, Time};

pub const CANCELLED: &str = "it was cancelled";
pub const BATCH_CANCELLED: &str = "its batch was cancelled";
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Pausable {
    Job(String),
    Queue(String),
    Schedule(String),
}

impl Pausable {
    pub fn holds(&self, job: &JobType) -> bool {
        match self {
            Self::Job(name) => *name == job.name,
            Self::Queue(name) => *name == job.queue,
            Self::Schedule(_) => false,
        }
    }

    fn key(&self) -> Key {
        match self {
            Self::Job(name) => keys::switch("paused-job", name),
            Self::Queue(name) => keys::switch("paused-queue", name),
            Self::Schedule(name) => keys::switch("paused-schedule", name),
        }
    }
}

impl std::fmt::Display for Pausable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Job(name) => write!(f, "job type {name}"),
            Self::Queue(name) => write!(f, "queue {name}"),
            Self::Schedule(name) => write!(f, "schedule {name}"),
        }
    }
}

#[derive(Default, Clone)]
pub struct Switches {
    pub paused: BTreeMap<Pausable, Time>,
    pub cancelled: BTreeSet<String>,
    pub orders: Arc<CancelOrders>,
    pub circuits: BTreeMap<String, Circuit>,
}

impl Switches {
    fn set_circuit(&mut self, name: &str, circuit: Option<Circuit>) {
        match circuit {
            Some(circuit) => self.circuits.insert(name.into(), circuit),
            None => self.circuits.remove(name),
        };
    }

    pub fn may_hold(&self, job: &JobType) -> bool {
        let is_down = |name: String| self.circuits.get(&name).and_then(Circuit::outage).is_some();
        self.paused_since(job).is_some()
            || !self.circuits.is_empty() && job.dependencies().any(is_down)
    }

    /// Why a job that has not started must not, if it must not.
    pub fn cancellation(&self, job: &Envelope) -> Option<&'static str> {
        let member = job.state.member.as_ref();
        if member.is_some_and(|member| self.cancelled.contains(&member.batch)) {
            return Some(BATCH_CANCELLED);
        }
        // On Lambda, a firing is sent a little ahead of its time.
        let schedule = job.state.schedule.as_ref().filter(|_| job.state.attempts == 0);
        let paused = schedule.and_then(|name| self.paused.get(&Pausable::Schedule(name.clone())));
        if paused.is_some_and(|paused| job.accepted() <= *paused && *paused < job.since) {
            return Some("its schedule is paused");
        }
        self.orders.cancel(job, false).then_some(CANCELLED)
    }

    /// A dependency's name with no secret in it.
    pub fn shown(&self, dependency: &str, config: &Config) -> String {
        let stored = self.circuits.get(dependency).and_then(|circuit| circuit.shown.clone());
        stored.unwrap_or_else(|| config.secrets.text(dependency))
    }

    /// Changes whenever some line may need a new look.
    pub fn fingerprint(&self) -> String {
        let breakers: Vec<_> = self
            .circuits
            .iter()
            .map(|(name, circuit)| (name, std::mem::discriminant(&circuit.state)))
            .collect();
        derived_id(&[&format!("{:?} {:?} {breakers:?}", self.paused, self.cancelled)])
    }

    pub fn paused_since(&self, job: &JobType) -> Option<Time> {
        self.paused.iter().filter(|(what, _)| what.holds(job)).map(|(_, since)| *since).min()
    }
}

#[derive(Default)]
struct Known {
    switches: Arc<Switches>,
    read_at: Option<Time>,
    /// The breakers that this process has changed since the latest read began.
    amended: BTreeSet<String>,
}

pub struct Switchboard {
    setup: LiveSetup,
    records: Records,
    /// How long what was read is trusted.
    interval: Duration,
    known: RwLock<Known>,
    reading: tokio::sync::Mutex<()>,
}

impl Switchboard {
    pub fn new(setup: LiveSetup, records: Records, metered: bool) -> Self {
        let interval = if metered { 2 * SECOND } else { SECOND / 2 };
        Self { setup, records, interval, known: RwLock::default(), reading: Default::default() }
    }

    /// Makes the next job read the store.
    pub fn forget(&self) {
        self.known.write().read_at = None;
    }

    /// Applies what this process has just written or read of a breaker.
    pub fn amend(&self, name: &str, circuit: Option<Circuit>) {
        let mut known = self.known.write();
        Arc::make_mut(&mut known.switches).set_circuit(name, circuit);
        known.amended.insert(name.into());
    }

    pub fn last_known(&self) -> Arc<Switches> {
        self.known.read().switches.clone()
    }

    fn read_since(&self, time: Time, now: Time) -> Option<Arc<Switches>> {
        let known = self.known.read();
        known.read_at.is_some_and(|read| time < read && read <= now).then(|| known.switches.clone())
    }

    /// While the store is down, the last known state holds.
    pub async fn current(&self) -> Arc<Switches> {
        let now = self.records.now();
        if let Some(fresh) = self.read_since(now - self.interval, now) {
            return fresh;
        }
        // While one job reads, the others go on with a state that is only a little old.
        let recent = self.read_since(now - 2 * self.interval, now);
        match recent.filter(|_| self.reading.try_lock().is_err()) {
            Some(recent) => recent,
            None => self.as_of(now - self.interval).await,
        }
    }

    /// With every change that was made before `time`, unless the store is down.
    pub async fn as_of(&self, time: Time) -> Arc<Switches> {
        let _turn = self.reading.lock().await;
        let began = self.records.now();
        if let Some(fresh) = self.read_since(time, began) {
            return fresh;
        }
        self.known.write().amended.clear();
        let read = tokio::time::timeout(PATIENCE, Box::pin(self.read())).await;
        let known = &mut *self.known.write();
        match read.map_err(anyhow::Error::from).flatten() {
            Ok(mut read) => {
                // What this process has written of a breaker meanwhile is newer than what was read.
                for name in &known.amended {
                    read.set_circuit(name, known.switches.circuits.get(name).cloned());
                }
                self.log_news(&known.switches, &read);
                known.switches = Arc::new(read);
                known.read_at = Some(began);
            }
            Err(error) => {
                tracing::warn!("cannot read pauses and breakers: {error:#}");
                known.read_at = Some(self.records.now());
            }
        }
        known.switches.clone()
    }

    fn log_news(&self, old: &Switches, new: &Switches) {
        for what in new.paused.keys().filter(|what| !old.paused.contains_key(what)) {
            tracing::info!("the {what} is paused until `jobwick resume`");
        }
        let is_down = |switches: &Switches, name: &str| {
            switches.circuits.get(name).and_then(Circuit::outage).is_some()
        };
        for name in new.circuits.keys().filter(|name| is_down(new, name) && !is_down(old, name)) {
            let name = new.shown(name, &self.setup.config());
            tracing::warn!("{name} is down; jobs that need it are parked");
        }
    }

    pub async fn read(&self) -> Result<Switches> {
        const PAGE: usize = 1000;
        let (mut switches, mut range) = (Switches::default(), Range::default());
        loop {
            let page = self.records.store.scan(keys::SWITCHES, &range, PAGE).await?;
            let Some(last) = page.last() else { return Ok(switches) };
            range.after = Some(last.sort.clone());
            for record in page {
                let sort = record.sort.clone();
                let (kind, name) = sort.split_once(' ').unwrap_or_default();
                let name = name.to_owned();
                match kind {
                    "paused-job" => {
                        _ = switches.paused.insert(Pausable::Job(name), decode(record)?.value);
                    }
                    "paused-queue" => {
                        _ = switches.paused.insert(Pausable::Queue(name), decode(record)?.value);
                    }
                    "paused-schedule" => {
                        _ = switches.paused.insert(Pausable::Schedule(name), decode(record)?.value);
                    }
                    cancel_orders::SWITCH => {
                        switches.orders = self.orders(decode(record)?.value).await?
                    }
                    "cancelled" => drop(switches.cancelled.insert(name)),
                    "breaker" => drop(switches.circuits.insert(name, decode(record)?.value)),
                    _ => {}
                }
            }
        }
    }

    async fn orders(&self, version: String) -> Result<Arc<CancelOrders>> {
        let known = self.last_known().orders.clone();
        if known.version == version {
            return Ok(known);
        }
        Ok(Arc::new(CancelOrders::read(&self.records, version).await?))
    }

    /// No worker starts a job more than this long after it could have read a change, unless the
    /// store is down or slow. It also stops a cancelled attempt by then.
    pub fn bound(&self) -> Duration {
        2 * self.interval + SECOND
    }

    /// False if it was paused already.
    pub async fn pause(&self, what: &Pausable) -> Result<bool> {
        let done = self
            .records
            .commit(vec![put(what.key(), &self.records.now()).when(Condition::Absent)])
            .await;
        self.forget();
        done
    }

    /// False if it was not paused.
    pub async fn resume(&self, what: &Pausable) -> Result<bool> {
        let paused = self.records.get::<Time>(&what.key()).await?.is_some();
        self.records.write([Write::delete(what.key())]).await?;
        self.forget();
        Ok(paused)
    }

    /// How long a queue has been paused.
    pub async fn queue_paused_for(&self, queue: &str) -> Option<Duration> {
        self.current()
            .await
            .paused
            .get(&Pausable::Queue(queue.into()))
            .map(|since| self.records.now() - *since)
    }
}
