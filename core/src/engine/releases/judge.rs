//! Acts on the rule's verdict: rolls a canary back, gives it more jobs, or makes it current.

use std::sync::Arc;

use anyhow::Result;

use super::Releases;
use super::index::Trial;
use super::notes::{End, Note, Notes, Stage};
use super::rule::{self, Sides};
use super::tally::Failure;
use crate::engine::ports::Alert;
use crate::engine::records::{Kept, unchanged};

impl Releases {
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

    /// Of the workers that come to one verdict, one wins the commit, and that one raises the alert.
    async fn judge(&self, job: &str, trial: &Trial, notes: &Notes) -> Result<bool> {
        let (mut stage, now) = (notes.stage(job, trial), self.records.now());
        if stage.end.is_some() {
            return Ok(true);
        }
        let figures = self.figures(&trial.id).await?;
        let stages: Vec<_> = figures.values().copied().collect();
        let latest = figures.get(&stage.number);
        let has_earned_more = |sides| rule::has_earned_more(sides, stage.share, now - stage.since);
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
