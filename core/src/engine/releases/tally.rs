//! Counts how both sides of a trial do, in this process and then in the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Releases;
use super::index::Trial;
use super::notes::Stage;
use super::rule::Sides;
use crate::backend::{Range, Write};
use crate::engine::records::{keys, put};
use crate::job::{Fault, new_id};
use crate::time::{DAY, SECOND, Time};

/// A trial's figures stay this long after its start.
const FIGURES_KEPT: Duration = DAY.saturating_mul(400);
/// A process that has been silent for this long has died, and its attempts with it.
const RUNNING_BELIEVED: Duration = SECOND.saturating_mul(30);

/// A job that a canary has failed.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub job_id: String,
    pub error: Fault,
}

impl Failure {
    pub fn split(self) -> (String, Fault) {
        (self.job_id, self.error)
    }
}

/// The attempts that one process is making in one stage.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Running {
    canary: i64,
    current: i64,
}

/// What this process has seen of one stage, and not yet added to its counter.
pub struct Tally {
    /// Tells it from the tallies of other processes.
    id: String,
    trial: String,
    expires: Time,
    pub runs: Mutex<Sides>,
    pub last_failure: Mutex<Option<Failure>>,
    /// The attempts that the canary is making in this process.
    pub canary_slots: AtomicU32,
    /// The store says that this process has attempts running.
    has_stored_running: AtomicBool,
}

impl Tally {
    fn has_news(&self) -> bool {
        *self.runs.lock() != Sides::default() || self.has_stored_running.load(SeqCst)
    }

    /// Takes the attempts that have ended, and says how many have not.
    fn take(&self) -> (Sides, Running) {
        let mut runs = self.runs.lock();
        let mut ended = std::mem::take(&mut *runs);
        std::mem::swap(&mut ended.canary.running, &mut runs.canary.running);
        std::mem::swap(&mut ended.current.running, &mut runs.current.running);
        (ended, Running { canary: runs.canary.running, current: runs.current.running })
    }
}

impl Releases {
    pub(super) fn tally(&self, trial: &Trial, stage: &Stage) -> Arc<Tally> {
        let fresh = || Tally {
            id: new_id(),
            trial: trial.id.clone(),
            expires: trial.began + FIGURES_KEPT,
            runs: Mutex::default(),
            last_failure: Mutex::default(),
            canary_slots: AtomicU32::default(),
            has_stored_running: AtomicBool::default(),
        };
        let name = format!("{} {:04}", trial.id, stage.number);
        self.tallies.lock().entry(name).or_insert_with(|| fresh().into()).clone()
    }

    pub(super) async fn store_tallies(&self) -> Result<()> {
        self.tallies.lock().retain(|_, tally| Arc::strong_count(tally) > 1 || tally.has_news());
        let tallies = self.tallies.lock().clone();
        for (name, tally) in tallies.iter().filter(|(_, tally)| tally.has_news()) {
            self.store_tally(name, tally).await?;
        }
        Ok(())
    }

    async fn store_tally(&self, name: &str, tally: &Tally) -> Result<()> {
        let (ended, running) = tally.take();
        let mut writes = Vec::new();
        if ended != Sides::default() {
            writes.push(Write::add(keys::trial_stage(name), ended.counts()).until(tally.expires));
        }
        if let Some(failure) = tally.last_failure.lock().take() {
            writes.push(put(keys::trial_error(&tally.trial), &failure).until(tally.expires));
        }
        let (key, is_running) =
            (keys::trial_running(name, &tally.id), running != Running::default());
        if is_running {
            writes.push(put(key, &running).until(self.records.now() + RUNNING_BELIEVED));
        } else if tally.has_stored_running.load(SeqCst) {
            writes.push(Write::delete(key));
        }
        self.records.write(writes).await.inspect_err(|_| tally.runs.lock().add(&ended))?;
        tally.has_stored_running.store(is_running, SeqCst);
        Ok(())
    }

    /// By stage. One that has had no job is left out.
    pub(super) async fn figures(&self, trial: &str) -> Result<BTreeMap<u32, Sides>> {
        let prefix = format!("{trial} ");
        let stage_of = |name: &str| name.strip_prefix(&prefix)?.split(' ').next()?.parse().ok();
        // In this order, an attempt that ends meanwhile is not missed.
        let running = self.records.scan::<Running>(keys::TRIAL_RUNNING, Range::prefix(&prefix));
        let running = running.all().await?;
        let counters = self.records.counters(keys::TRIAL_STAGES, Range::prefix(&prefix)).await?;

        let counted = |(name, counts): &(String, _)| Some((stage_of(name)?, Sides::of(counts)));
        let mut stages: BTreeMap<_, _> = counters.iter().filter_map(counted).collect();
        for process in running {
            let Some(stage) = stage_of(&process.sort) else { continue };
            let sides = stages.entry(stage).or_default();
            sides.canary.running += process.canary;
            sides.current.running += process.current;
        }
        Ok(stages)
    }

    pub(super) async fn last_failure(&self, trial: &str) -> Result<Option<Failure>> {
        Ok(self.records.get(&keys::trial_error(trial)).await?.map(|kept| kept.value))
    }
}
