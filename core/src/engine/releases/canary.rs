//! Gives a canary its share of jobs, counts how both sides do, and acts on the rule's verdict.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Releases;
use super::index::Trial;
use super::notes::{End, Note, Notes, Stage};
use super::rule::{self, Runs, Sides};
use crate::backend::{Range, Write};
use crate::engine::ports::{Alert, Code, Setup};
use crate::engine::records::{Kept, keys, put, unchanged};
use crate::job::{Envelope, Fault, Report, derived_id};
use crate::time::{DAY, Time};

/// A trial's figures stay this long after its start.
const FIGURES_KEPT: Duration = DAY.saturating_mul(400);

pub struct Canary {
    pub trial: Trial,
    /// A percentage.
    share: f64,
    code: Code,
    tally: Arc<Tally>,
}

impl Canary {
    /// False if it holds all that it may of this process's `slots`. A canary that hangs would
    /// otherwise gather every slot, and hold up the jobs of the current code.
    fn take_slot(&self, slots: u32) -> bool {
        let percent = (2.0 * self.share).min((self.share + 100.0) / 2.0);
        let most = (f64::from(slots) * percent / 100.0).ceil() as u32;
        let one_more = |held| (held < most).then_some(held + 1);
        self.tally.canary_slots.fetch_update(SeqCst, SeqCst, one_more).is_ok()
    }
}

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

/// What this process has seen of one stage, and not yet added to its counter.
pub struct Tally {
    trial: String,
    expires: Time,
    runs: Mutex<Sides>,
    last_failure: Mutex<Option<Failure>>,
    /// The attempts that the canary is making in this process.
    canary_slots: AtomicU32,
}

/// The code for one attempt.
#[derive(Default)]
pub struct Choice {
    /// `None` is the plugin file.
    pub code: Option<Code>,
    /// Its hash, if the code is a canary.
    pub canary: Option<String>,
    /// Set if the attempt counts in a trial, where it is running until this is dropped.
    tally: Option<Arc<Tally>>,
    /// Set while the attempt holds one of a canary's slots.
    slot_of: Option<Arc<Tally>>,
}

impl Choice {
    fn change(&self, change: impl FnOnce(&mut Runs)) {
        if let Some(tally) = &self.tally {
            let sides = &mut *tally.runs.lock();
            change(if self.canary.is_some() { &mut sides.canary } else { &mut sides.current });
        }
    }

    pub fn count(&self, job_id: &str, report: &Report) {
        let error = report.outcome.error();
        self.change(|runs| {
            *if error.is_some() { &mut runs.failed } else { &mut runs.succeeded } += 1;
            runs.micros += (report.usage.millis * 1000.0) as i64;
        });
        if let (Some(tally), Some(_), Some(error)) = (&self.tally, &self.canary, error) {
            let failure = Failure { job_id: job_id.into(), error: error.clone() };
            *tally.last_failure.lock() = Some(failure);
        }
    }

    /// The attempt no longer needs its slot.
    pub fn free_slot(&mut self) {
        if let Some(tally) = self.slot_of.take() {
            tally.canary_slots.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Choice {
    fn drop(&mut self) {
        self.free_slot();
        self.change(|runs| runs.running -= 1);
    }
}

/// From 0 to below 100. A job that is on the canary stays there as the share grows.
fn place(trial: &str, job: &str) -> f64 {
    let hash = u32::from_str_radix(&derived_id(&[trial, job])[..8], 16).expect("it is in hex");
    100.0 * f64::from(hash) / (f64::from(u32::MAX) + 1.0)
}

impl Releases {
    pub(super) fn canary(&self, trial: Trial, stage: &Stage, code: Code) -> Canary {
        let fresh = || Tally {
            trial: trial.id.clone(),
            expires: trial.began + FIGURES_KEPT,
            runs: Mutex::default(),
            last_failure: Mutex::default(),
            canary_slots: AtomicU32::default(),
        };
        let name = format!("{} {:04}", trial.id, stage.number);
        let tally = self.tallies.lock().entry(name).or_insert_with(|| fresh().into()).clone();
        Canary { trial, share: stage.share, code, tally }
    }

    /// Only a first try may go to a canary, and only first tries count for either side. Otherwise
    /// the retries of jobs that can never succeed would be held against the current release.
    ///
    /// `slots` is how many jobs of the type this process can run at once.
    pub fn choose(&self, setup: &Setup, job: &Envelope, is_first_try: bool, slots: u32) -> Choice {
        if self.plans.read().is_empty() {
            return Choice::default();
        }
        let file = setup.sandbox.loader().and_then(|loader| loader.file(&job.job));
        let Some(plan) = file.and_then(|file| self.plan_for(&job.job, &file)) else {
            return Choice::default();
        };
        let mut choice = Choice::default();
        choice.code = plan.release.as_ref().map(|(_, code)| code.clone());
        let Some(canary) = &plan.canary else { return choice };
        let is_in_share = is_first_try && place(&canary.trial.id, &job.id) < canary.share;
        if is_in_share && canary.take_slot(slots) {
            choice.slot_of = Some(canary.tally.clone());
            choice.code = Some(canary.code.clone());
            choice.canary = Some(canary.trial.hash.clone());
        }
        // A canary that has every job can be compared only with the reruns of those that it failed.
        let is_rerun = job.state.off_canary && job.state.attempts == 0 && !job.state.met_outage;
        if is_first_try || is_rerun && canary.share >= 100.0 {
            choice.tally = Some(canary.tally.clone());
            choice.change(|runs| runs.running += 1);
        }
        choice
    }

    /// Stores what this process has counted, and judges its canaries. Says whether one has changed.
    /// Without a canary it makes no call.
    pub async fn review(&self) -> Result<bool> {
        self.store_tallies().await?;
        let on_trial = |(job, plan): (&String, &Arc<super::Plan>)| {
            Some((job.clone(), plan.canary.as_ref()?.trial.clone()))
        };
        let trials: Vec<_> = self.plans.read().iter().filter_map(on_trial).collect();
        if trials.is_empty() {
            return Ok(false);
        }
        let notes = Notes::read(&self.records).await?;
        let mut has_changed = false;
        for (job, trial) in trials {
            has_changed |= Box::pin(self.judge(&job, &trial, &notes)).await?;
        }
        Ok(has_changed)
    }

    async fn store_tallies(&self) -> Result<()> {
        let is_live = |tally: &Arc<Tally>| {
            Arc::strong_count(tally) > 1 || *tally.runs.lock() != Sides::default()
        };
        self.tallies.lock().retain(|_, tally| is_live(tally));
        let tallies = self.tallies.lock().clone();
        for (name, tally) in tallies {
            let runs = std::mem::take(&mut *tally.runs.lock());
            if runs == Sides::default() {
                continue;
            }
            let failure = tally.last_failure.lock().take();
            let failure = failure.map(|failure| put(keys::trial_error(&tally.trial), &failure));
            let writes = [Write::add(keys::trial_stage(&name), runs.counts())].into_iter();
            let writes = writes.chain(failure).map(|write| write.until(tally.expires));
            if let Err(error) = self.records.write(writes.collect::<Vec<_>>()).await {
                tally.runs.lock().add(&runs);
                return Err(error);
            }
        }
        Ok(())
    }

    /// By stage. One that has had no job is left out.
    pub(super) async fn figures(&self, trial: &str) -> Result<Vec<(u32, Sides)>> {
        let prefix = format!("{trial} ");
        let counters = self.records.counters(keys::TRIAL_STAGES, Range::prefix(&prefix)).await?;
        let stage = |(name, counts): &(String, _)| {
            Some((name.strip_prefix(&prefix)?.parse().ok()?, Sides::of(counts)))
        };
        Ok(counters.iter().filter_map(stage).collect())
    }

    pub(super) async fn last_failure(&self, trial: &str) -> Result<Option<Failure>> {
        Ok(self.records.get(&keys::trial_error(trial)).await?.map(|kept| kept.value))
    }

    /// Of the workers that come to one verdict, one wins the commit, and that one raises the alert.
    async fn judge(&self, job: &str, trial: &Trial, notes: &Notes) -> Result<bool> {
        let (mut stage, now) = (notes.stage(job, trial), self.records.now());
        if stage.end.is_some() {
            return Ok(true);
        }
        let figures = self.figures(&trial.id).await?;
        let stages: Vec<_> = figures.iter().map(|(_, sides)| *sides).collect();
        let latest = figures.iter().find(|(number, _)| *number == stage.number);
        let has_earned_more = |(_, sides): &(u32, Sides)| {
            rule::has_earned_more(sides, stage.share, now - stage.since)
        };
        let is_worse = rule::is_clearly_worse(&stages);
        if !is_worse && !latest.is_some_and(has_earned_more) {
            return Ok(false);
        }
        // A deployer may have ended the trial, or begun another, without this process knowing.
        let is_later = |noted: &Kept<Stage>| noted.trial != trial.id && noted.since > trial.began;
        if self.follower.lock().await.token() != notes.index.as_ref()
            || notes.stages.get(job).is_some_and(is_later)
        {
            return Ok(true);
        }
        let mut writes = Vec::new();
        if is_worse {
            let (config, total) = (self.setup.config(), Sides::total(&stages));
            let why = total.to_string();
            let (job_id, error) = self.last_failure(&trial.id).await?.map(Failure::split).unzip();
            let failed = total.canary.failed.unsigned_abs();
            let alert = Alert::of_rollback(&config, job, &trial.hash, &why, failed, error);
            let alert = Alert { subject: format!("release {}", trial.id), job_id, ..alert };
            writes = self.alerts.writes(&config, &alert, false).await?;
            stage.end = Some(End::RolledBack(why));
        } else if let Some(share) = rule::next_share(stage.share) {
            stage = Stage { number: stage.number + 1, share, since: now, ..stage };
        } else {
            stage.end = Some(End::Promoted);
        }
        let verdict = match &stage.end {
            Some(End::RolledBack(why)) => format!("is rolled back: {why}"),
            Some(End::Promoted) => "has done well, and is now the current release".into(),
            None => format!("has done well, and now gets {}% of jobs", stage.share),
        };
        let note = Note::Stage { job: job.into(), stage };
        writes.push(note.write().when(unchanged(notes.stages.get(job))));
        if self.records.commit(writes).await? {
            tracing::info!(job, "the canary {} {verdict}", crate::job::short_hash(&trial.hash));
            self.alerts.raised.notify_one();
        }
        Ok(true)
    }
}
