//! Chooses the code for each attempt, and so gives a canary its share of jobs.
//!
//! A canary that hangs would gather every slot, and hold up the jobs of the current code. So it has
//! a share of this process's slots too, and of the job type's `concurrency` across all workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::Releases;
use super::index::Trial;
use super::notes::Stage;
use super::rule::Runs;
use super::tally::{Failure, Tally};
use crate::config::JobType;
use crate::engine::ports::{Code, Setup};
use crate::engine::records::Lease;
use crate::job::{Envelope, Outcome, Report, derived_id};

/// How many of a canary's shared slots a job tries, before it runs on the current code.
const SLOTS_TRIED: u32 = 3;

pub struct Canary {
    pub trial: Trial,
    /// A percentage.
    share: f64,
    code: Code,
    tally: Arc<Tally>,
}

impl Canary {
    /// How many of so many slots it may hold.
    fn most_of(&self, slots: u32) -> u32 {
        let percent = (2.0 * self.share).min((self.share + 100.0) / 2.0);
        (f64::from(slots) * percent / 100.0).ceil() as u32
    }
}

/// One of a canary's slots. Dropping it frees this process's part.
struct CanarySlot {
    tally: Arc<Tally>,
    /// Its part of the job type's `concurrency`.
    shared: Option<Lease>,
}

impl Drop for CanarySlot {
    fn drop(&mut self) {
        self.tally.canary_slots.fetch_sub(1, SeqCst);
    }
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
    slot: Option<Box<CanarySlot>>,
}

impl Choice {
    fn change(&self, change: impl FnOnce(&mut Runs)) {
        if let Some(tally) = &self.tally {
            let sides = &mut *tally.runs.lock();
            change(if self.canary.is_some() { &mut sides.canary } else { &mut sides.current });
        }
    }

    pub fn count(&self, job_id: &str, report: &Report) {
        self.change(|runs| {
            match report.outcome {
                Outcome::Ok(_) => runs.succeeded += 1,
                Outcome::Retry { .. } | Outcome::Permanent(_) => runs.failed += 1,
                Outcome::Snooze(_) | Outcome::Suspend(_) => runs.slept += 1,
            }
            runs.micros += (report.usage.millis * 1000.0) as i64;
        });
        let error = report.outcome.error();
        if let (Some(tally), Some(_), Some(error)) = (&self.tally, &self.canary, error) {
            let failure = Failure { job_id: job_id.into(), error: error.clone() };
            *tally.last_failure.lock() = Some(failure);
        }
    }
}

impl Drop for Choice {
    fn drop(&mut self) {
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
        Canary { tally: self.tally(&trial, stage), trial, share: stage.share, code }
    }

    /// Only a first try may go to a canary, and only first tries count for either side. Otherwise
    /// the retries of jobs that can never succeed would be held against the current release.
    ///
    /// `slots` is how many jobs of the type this process has room for at once.
    pub async fn choose(
        &self,
        setup: &Setup,
        job_type: &JobType,
        job: &Envelope,
        is_first_try: bool,
        slots: u32,
    ) -> Choice {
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
        if is_in_share && let Some(slot) = Box::pin(self.take_slot(canary, job_type, slots)).await {
            choice.slot = Some(Box::new(slot));
            choice.code = Some(canary.code.clone());
            choice.canary = Some(canary.trial.hash.clone());
        }
        // A canary that has every job can be compared only with the reruns of those that it failed.
        if is_first_try || job.state.is_owed_a_rerun() && canary.share >= 100.0 {
            choice.tally = Some(canary.tally.clone());
            choice.change(|runs| runs.running += 1);
        }
        choice
    }

    /// `None` if the canary holds all that it may, or if the store cannot say.
    async fn take_slot(&self, canary: &Canary, job: &JobType, slots: u32) -> Option<CanarySlot> {
        let limit = job.concurrency.filter(|_| job.concurrency_key.is_none());
        let slots = limit.map_or(slots, |limit| limit.min(slots));
        let one_more = |held| (held < canary.most_of(slots)).then_some(held + 1);
        canary.tally.canary_slots.fetch_update(SeqCst, SeqCst, one_more).ok()?;
        let mut slot = CanarySlot { tally: canary.tally.clone(), shared: None };

        let Some(limit) = limit.filter(|limit| canary.most_of(*limit) < *limit) else {
            return Some(slot);
        };
        let most = canary.most_of(limit);
        let first = crate::random::below(most);
        for number in (first..).take(most.min(SLOTS_TRIED) as usize) {
            let duty = format!("canary {} {}", canary.trial.id, number % most);
            slot.shared = self.records.lease(&duty, job.timeout.0).await.ok()?;
            if slot.shared.is_some() {
                return Some(slot);
            }
        }
        None
    }

    /// The attempt no longer needs its slot.
    pub async fn free_slot(&self, choice: &mut Choice) {
        let Some(lease) = choice.slot.take().and_then(|mut slot| slot.shared.take()) else {
            return;
        };
        if let Err(error) = Box::pin(self.records.release(lease)).await {
            tracing::warn!("a canary's slot stays taken until the job's timeout: {error:#}");
        }
    }
}
