//! Releases, and the code that each job type runs, as operators see them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::Releases;
use super::index::{Index, Release, Track};
use super::notes::Notes;
use super::rule::{Runs, Sides};
use super::tally::Failure;
use crate::engine::workers::{CodeInUse, LAMBDA, WorkerRecord};
use crate::job::{Fault, short_hash};
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReleaseState {
    Current,
    Canary,
    RolledBack,
    Earlier,
}

impl std::fmt::Display for ReleaseState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Release)]
pub struct ReleaseView {
    pub job: String,
    /// The SHA-256 of the plugin.
    pub hash: String,
    pub state: ReleaseState,
    pub pushed: Time,
    pub bytes: usize,
    /// Why it was rolled back.
    pub reason: Option<String>,
    /// Null unless it was pushed as a canary.
    pub trial: Option<CanaryView>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Trial)]
pub struct CanaryView {
    /// The percentage of jobs that it gets. Null once the trial has ended.
    pub share: Option<f64>,
    pub canary: RunsView,
    /// The code that it was compared with, in the same period.
    pub current: RunsView,
    pub last_error: Option<Fault>,
    /// The job that met that error.
    pub last_job_id: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Runs)]
pub struct RunsView {
    /// Those that have succeeded or failed. One that is asleep has done neither.
    pub jobs: u64,
    pub failed: u64,
    /// Attempts that are running. They are not among `jobs`.
    pub unfinished: u64,
    /// The mean time of an attempt.
    pub mean_ms: Option<f64>,
}

impl From<Runs> for RunsView {
    fn from(runs: Runs) -> Self {
        let jobs = runs.ended().unsigned_abs();
        let timed = runs.ended() + runs.slept;
        let mean_ms = (timed > 0).then(|| runs.micros as f64 / 1000.0 / timed as f64);
        let unfinished = runs.running.unsigned_abs();
        Self { jobs, failed: runs.failed.unsigned_abs(), unfinished, mean_ms }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = CodeOrigin)]
pub enum Origin {
    File,
    Release,
}

/// Code that a job type runs. It has several of these while its workers differ.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Code)]
pub struct CodeStatus {
    pub job: String,
    pub source: Origin,
    /// Null for a file that no worker has loaded yet.
    pub hash: Option<String>,
    pub canary: Option<String>,
    /// The canary's percentage of jobs.
    pub share: Option<f64>,
    /// The live workers that run it. With none, it is what the next one would run.
    pub workers: Vec<String>,
    /// Why these workers do not run what the releases say.
    pub problem: Option<String>,
}

impl CodeStatus {
    /// Such as "release 0123456789ab".
    pub fn name(&self) -> String {
        match (self.source, self.hash.as_deref().map(short_hash)) {
            (Origin::Release, Some(hash)) => format!("release {hash}"),
            (_, Some(hash)) => format!("file {hash}"),
            (_, None) => "file".into(),
        }
    }
}

/// How far the live workers have come with the last change.
#[derive(Debug, Default)]
pub struct Rollout {
    /// Lambda is not among them, since it looks only when it has jobs.
    pub workers: usize,
    pub has_lambda: bool,
    /// The ids of those that do not run what they should, each with its reason if it has given one.
    pub behind: Vec<(String, Option<String>)>,
}

/// What a process with this plugin file should run.
fn expected(track: Option<&Track>, file: &str) -> CodeInUse {
    let track = track.filter(|track| file.is_empty() || track.files.contains(file));
    CodeInUse {
        file: file.into(),
        release: track.and_then(|track| track.current().cloned()),
        canary: track.and_then(|track| Some(track.trial.as_ref()?.hash.clone())),
        problem: None,
    }
}

impl Releases {
    async fn settled_index(&self, notes: &Notes) -> Result<Index> {
        if notes.index.is_none() {
            return Ok(Index::default());
        }
        let mut index = self.archive_to_look_at()?.index().await?.unwrap_or_default();
        index.jobs.iter_mut().for_each(|(job, track)| notes.apply(job, track));
        Ok(index)
    }

    /// By job type, and the newest first.
    pub async fn list(&self, only: Option<&str>) -> Result<Vec<ReleaseView>> {
        let notes = Notes::read(&self.records).await?;
        let index = self.settled_index(&notes).await?;
        let mut views = Vec::new();
        for (job, track) in
            index.jobs.iter().filter(|(job, _)| only.is_none_or(|only| only == *job))
        {
            let releases = track.releases.iter().rev();
            let of_job: Vec<_> =
                releases.map(|release| self.view(job, track, release, &notes)).collect();
            views.extend(futures::future::try_join_all(of_job).await?);
        }
        Ok(views)
    }

    async fn view(
        &self,
        job: &str,
        track: &Track,
        release: &Release,
        notes: &Notes,
    ) -> Result<ReleaseView> {
        let open = track.trial.as_ref().filter(|trial| trial.hash == release.hash);
        let state = match () {
            () if open.is_some() => ReleaseState::Canary,
            () if track.current() == Some(&release.hash) => ReleaseState::Current,
            () if release.rolled_back.is_some() => ReleaseState::RolledBack,
            () => ReleaseState::Earlier,
        };
        let mut trial = None;
        if let Some(id) = &release.trial {
            let (figures, failure) = tokio::try_join!(self.figures(id), self.last_failure(id))?;
            let (last_job_id, last_error) = failure.map(Failure::split).unzip();
            let stages: Vec<_> = figures.into_values().collect();
            let Sides { canary, current } = Sides::total(&stages);
            let share = open.map(|trial| notes.stage(job, trial).share);
            trial = Some(CanaryView {
                share,
                canary: canary.into(),
                current: current.into(),
                last_error,
                last_job_id,
            });
        }
        Ok(ReleaseView {
            job: job.into(),
            hash: release.hash.clone(),
            state,
            pushed: release.pushed,
            bytes: release.bytes,
            reason: release.rolled_back.clone(),
            trial,
        })
    }

    pub async fn rollout(&self, jobs: &[&str]) -> Result<Rollout> {
        let (notes, alive) = tokio::try_join!(Notes::read(&self.records), self.workers.alive())?;
        let index = self.settled_index(&notes).await?;
        let mut rollout = Rollout::default();
        for (id, worker) in alive {
            rollout.has_lambda |= id == LAMBDA;
            let is_concerned = worker.job_types.iter().any(|known| jobs.contains(&known.as_str()));
            if !is_concerned || worker.stopping {
                continue;
            }
            rollout.workers += 1;
            let lagging = |job: &&str| {
                let code = worker.code.get(*job)?;
                let due = expected(index.jobs.get(*job), &code.file);
                let is_there = code.release == due.release && code.canary == due.canary;
                (!is_there).then(|| code.problem.clone())
            };
            if worker.code.is_empty() {
                rollout.behind.push((id, Some("it is from before releases; upgrade it".into())));
            } else if let Some(problem) = jobs.iter().find_map(lagging) {
                rollout.behind.push((id, problem));
            }
        }
        Ok(rollout)
    }

    /// For each job type in the config. It does not fail if only the releases cannot be read.
    pub async fn code(&self) -> Result<Vec<CodeStatus>> {
        let config = self.setup.config();
        let (notes, alive) = tokio::try_join!(Notes::read(&self.records), self.workers.alive())?;
        let index = self.settled_index(&notes).await;
        let unreadable =
            index.as_ref().err().map(|error| config.secrets.text(&format!("{error:#}")));
        let index = index.unwrap_or_default();
        let mut all = Vec::new();
        for job in config.jobs.keys() {
            let track = index.jobs.get(job);
            let guess =
                |file: &str| CodeInUse { problem: unreadable.clone(), ..expected(track, file) };
            let run_by = |id: &str, worker: &WorkerRecord| {
                let code = worker.code.get(job)?;
                // The function that ticks knows the bundle's files, and runs no job.
                Some(match (id == LAMBDA, notes.lambda_problems.get(job)) {
                    (false, _) => code.clone(),
                    (true, None) => guess(&code.file),
                    (true, problem) => CodeInUse { problem: problem.cloned(), ..code.clone() },
                })
            };
            let mut groups = BTreeMap::<CodeInUse, Vec<String>>::new();
            for (id, worker) in &alive {
                let Some(mut code) = run_by(id, worker) else { continue };
                // Under a release, it does not matter which file a worker has.
                code.release.iter().for_each(|_| code.file.clear());
                groups.entry(code).or_default().push(id.clone());
            }
            if groups.is_empty() {
                let file = notes.files.hashes.get(job);
                // A push that found no worker has gone by the deployer's own file too.
                let file = file.filter(|_| !track.is_some_and(Track::is_in_use));
                groups.insert(guess(file.map_or("", String::as_str)), Vec::new());
            }
            let trial = track.and_then(|track| track.trial.as_ref());
            let share = trial.map(|trial| notes.stage(job, trial).share);
            all.extend(groups.into_iter().map(|(code, workers)| CodeStatus {
                job: job.clone(),
                source: if code.release.is_some() { Origin::Release } else { Origin::File },
                hash: code.release.or(Some(code.file)).filter(|hash| !hash.is_empty()),
                share: share.filter(|_| code.canary.is_some()),
                canary: code.canary,
                workers,
                problem: code.problem,
            }));
        }
        Ok(all)
    }
}
