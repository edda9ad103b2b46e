//! Keeps a process on the code that the index names. Whatever fails, it keeps what it has.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Releases;
use super::canary::Canary;
use super::index::{Index, Track};
use super::notes::{Files, Note, Notes};
use crate::backend::Write;
use crate::config::JobType;
use crate::engine::ports::{Code, Loader, Setup};
use crate::engine::workers::{CodeInUse, LAMBDA};
use crate::job::short_hash;
use crate::limits;
use crate::time::{MINUTE, SECOND, Time, doubled};

/// The index is read this often even if nobody has said that it has changed.
const REREAD: Duration = SECOND.saturating_mul(30);
/// A load that has failed, or was cut off, is tried again after at most this long.
const LONGEST_PAUSE: Duration = MINUTE;

/// What this process runs for one job type.
#[derive(Default)]
pub struct Plan {
    /// The plan holds only for as long as the plugin file has this hash.
    pub file: Arc<str>,
    /// With its hash. `None` is the file.
    pub release: Option<(String, Code)>,
    pub canary: Option<Canary>,
    problem: Option<String>,
}

#[derive(Default)]
pub struct Follower {
    looked: Option<Time>,
    index: Index,
    /// The token that the index was read for, and when.
    read: Option<(String, Time)>,
    /// Why the index may be out of date.
    problem: Option<String>,
    /// By hash.
    plugins: HashMap<String, Loading>,
    /// What this process has told the store.
    told_files: Option<Files>,
    told_problems: Option<Time>,
}

enum Loading {
    Done(Code),
    Failed { why: String, times: u32, again: Time },
}

/// What one look has at hand.
struct Look<'a> {
    setup: &'a Setup,
    loader: &'a dyn Loader,
    notes: Notes,
    now: Time,
}

impl Look<'_> {
    /// The plugin files that this process has.
    fn files(&self) -> Files {
        let hash = |job: &String| Some((job.clone(), self.loader.file(job)?.to_string()));
        Files {
            hashes: self.setup.config.jobs.keys().filter_map(hash).collect(),
            architecture: self.loader.architecture().map(str::to_owned),
        }
    }
}

impl Releases {
    /// How long a process may go between looks.
    pub fn interval(&self) -> Duration {
        if self.metered { 3 * SECOND } else { SECOND / 2 }
    }

    /// For a process that runs only while it has jobs.
    pub async fn follow_if_due(&self, worker: &str) -> Result<()> {
        let (looked, now) = (self.follower.lock().await.looked, self.records.now());
        match looked {
            Some(then) if then <= now && now - then < self.interval() => Ok(()),
            _ => self.follow(worker).await,
        }
    }

    /// Takes up any change, and writes nothing: a store that is full must not keep a worker from
    /// starting. It fails only if the store cannot be read; other problems go into the report.
    pub async fn load(&self) -> Result<()> {
        let follower = &mut *self.follower.lock().await;
        let setup = self.setup.get();
        if let Some(look) = self.look(follower, &setup).await? {
            self.take_up(follower, &look).await;
        }
        Ok(())
    }

    /// As `load`, and then tells the store what this process has found.
    pub async fn follow(&self, worker: &str) -> Result<()> {
        let follower = &mut *self.follower.lock().await;
        let setup = self.setup.get();
        let Some(look) = self.look(follower, &setup).await? else { return Ok(()) };
        let outdated = self.take_up(follower, &look).await;

        // Once for each set of files, so that a rolling deploy's workers do not take turns at it.
        let files = look.files();
        let is_news = follower.told_files.as_ref() != Some(&files) && look.notes.files != files;
        let mut writes = Vec::from_iter(is_news.then(|| Note::Files(files.clone()).write()));
        for (job, track) in outdated {
            writes.extend(self.news_of_newer_file(worker, &job, &track).await?);
        }
        if worker == LAMBDA {
            writes.extend(self.news_of_problems(follower, look.now));
        }
        self.records.write(writes).await?;
        follower.told_files = Some(files);
        Ok(())
    }

    /// `None` for a process that runs no plugins.
    async fn look<'a>(
        &self,
        follower: &mut Follower,
        setup: &'a Setup,
    ) -> Result<Option<Look<'a>>> {
        let Some(loader) = setup.sandbox.loader() else { return Ok(None) };
        let now = self.records.now();
        follower.looked = Some(now);
        Ok(Some(Look { setup, loader, notes: Notes::read(&self.records).await?, now }))
    }

    /// Returns the job types whose releases stand in for another file than this process has.
    async fn take_up(&self, follower: &mut Follower, look: &Look<'_>) -> Vec<(String, Track)> {
        self.read_index(follower, look).await;
        let mut plans = HashMap::new();
        let mut wanted = Vec::new();
        let mut outdated = Vec::new();
        for job in look.setup.config.jobs.values() {
            let Some(file) = look.loader.file(&job.name) else { continue };
            let mut track = follower.index.jobs.get(&job.name).cloned().unwrap_or_default();
            look.notes.apply(&job.name, &mut track);
            if track.is_in_use() && !track.files.contains(&*file) {
                outdated.push((job.name.clone(), track.clone()));
                track.give_way_to_file();
            }
            wanted.extend(track.in_use().map(|release| release.hash.clone()));
            if track.is_in_use() || follower.problem.is_some() {
                let plan = Box::pin(self.plan(follower, look, job, file, &track)).await;
                plans.insert(job.name.clone(), Arc::new(plan));
            }
        }
        follower.plugins.retain(|hash, _| wanted.contains(hash));
        self.adopt(plans);
        outdated
    }

    async fn read_index(&self, follower: &mut Follower, look: &Look<'_>) {
        let Some(token) = &look.notes.index else { return };
        let pause = if follower.problem.is_some() { REREAD / 6 } else { REREAD };
        if follower.read.as_ref().is_some_and(|(read, at)| read == token && look.now < *at + pause)
        {
            return;
        }
        if follower.token() != Some(token) {
            // The change may have mended them.
            follower.plugins.retain(|_, plugin| matches!(plugin, Loading::Done(_)));
        }
        let index = async { self.archive().await?.index().await }.await;
        follower.read = Some((token.clone(), look.now));
        follower.problem = match index {
            Ok(Some(index)) => {
                follower.index = index;
                None
            }
            // The first push has not finished, or has failed.
            Ok(None) if follower.index.jobs.is_empty() => None,
            Ok(None) => Some("the releases' index.json is gone; restore it, or push again".into()),
            Err(error) => Some(format!("{error:#}")),
        };
    }

    async fn plan(
        &self,
        follower: &mut Follower,
        look: &Look<'_>,
        job: &JobType,
        file: Arc<str>,
        track: &Track,
    ) -> Plan {
        let mut plan = Plan { file, ..Plan::default() };
        let loaded = async {
            if let Some(hash) = track.current() {
                let code = self.handler(follower, look, job, hash).await.inspect_err(|_| {
                    let before = self.plan_for(&job.name, &plan.file);
                    plan.release = before.and_then(|before| before.release.clone());
                })?;
                plan.release = Some((hash.clone(), code));
            }
            if let Some(trial) = &track.trial {
                let code = self.handler(follower, look, job, &trial.hash).await?;
                let stage = look.notes.stage(&job.name, trial);
                plan.canary = Some(self.canary(trial.clone(), &stage, code));
            }
            anyhow::Ok(())
        };
        let problem = loaded.await.err().map(|error| format!("{error:#}"));
        let problem = follower.problem.clone().or(problem);
        plan.problem = problem.map(|why| look.setup.config.secrets.shorten(&why, limits::KIB));
        plan
    }

    async fn handler(
        &self,
        follower: &mut Follower,
        look: &Look<'_>,
        job: &JobType,
        hash: &str,
    ) -> Result<Code> {
        let plugin = self.plugin(follower, look, hash).await;
        let handler = plugin.and_then(|plugin| look.loader.handler(&plugin, job));
        handler
            .map_err(|error| error.context(format!("cannot load the release {}", short_hash(hash))))
    }

    async fn plugin(&self, follower: &mut Follower, look: &Look<'_>, hash: &str) -> Result<Code> {
        let (why, times) = match follower.plugins.get(hash) {
            Some(Loading::Done(plugin)) => return Ok(plugin.clone()),
            Some(Loading::Failed { why, again, .. }) if look.now < *again => {
                return Err(anyhow!("{why}"));
            }
            Some(Loading::Failed { why, times, .. }) => (why.clone(), *times),
            None => ("it did not load in time".into(), 0),
        };
        let failed = |why, pause| Loading::Failed {
            why,
            times: times + 1,
            again: self.records.now() + pause,
        };
        // This stays if a deadline cuts the load off.
        follower.plugins.insert(hash.into(), failed(why, LONGEST_PAUSE));
        let loaded = async {
            let archive = self.archive_to_look_at()?;
            look.loader.load(archive.fetch(hash, look.loader.architecture()).await?).await
        };
        let loaded = loaded.await;
        let state = match &loaded {
            Ok(plugin) => Loading::Done(plugin.clone()),
            Err(error) => failed(format!("{error:#}"), doubled(SECOND, times, LONGEST_PAUSE)),
        };
        follower.plugins.insert(hash.into(), state);
        loaded
    }

    pub(super) fn plan_for(&self, job: &str, file: &str) -> Option<Arc<Plan>> {
        self.plans.read().get(job).filter(|plan| *plan.file == *file).cloned()
    }

    /// Logs what has changed.
    fn adopt(&self, plans: HashMap<String, Arc<Plan>>) {
        if plans.is_empty() && self.plans.read().is_empty() {
            return;
        }
        let before = self.report();
        *self.plans.write() = plans;
        for (job, code) in self.report() {
            let Some(old) = before.get(&job).filter(|old| **old != code) else { continue };
            self.switched.notify_one();
            match &code.problem {
                Some(problem) => tracing::error!(job, "keeps running {code}: {problem}"),
                None if old.problem.is_some() || old.to_string() != code.to_string() => {
                    tracing::info!(job, "now runs {code}")
                }
                None => {}
            }
        }
    }

    /// By job type: what this process runs.
    pub fn report(&self) -> BTreeMap<String, CodeInUse> {
        let setup = self.setup.get();
        let in_use = |job: &String| {
            let file = setup.sandbox.loader()?.file(job)?;
            let plan = self.plan_for(job, &file).unwrap_or_default();
            let code = CodeInUse {
                file: file.to_string(),
                release: plan.release.as_ref().map(|(hash, _)| hash.clone()),
                canary: plan.canary.as_ref().map(|canary| canary.trial.hash.clone()),
                problem: plan.problem.clone(),
            };
            Some((job.clone(), code))
        };
        setup.config.jobs.keys().filter_map(in_use).collect()
    }

    /// A release ends once no worker has a file that it stands in for. Until then, those that do
    /// keep the release, since their own file is older still.
    async fn news_of_newer_file(
        &self,
        worker: &str,
        job: &str,
        track: &Track,
    ) -> Result<Option<Write>> {
        let alive = self.workers.alive().await?;
        let others = alive.iter().filter(|(id, _)| id != worker || id == LAMBDA);
        let mut files = others.filter_map(|(_, other)| other.code.get(job));
        if files.any(|code| track.files.contains(&code.file)) {
            return Ok(None);
        }
        for hash in track.in_use().map(|release| short_hash(&release.hash)) {
            tracing::warn!(
                job,
                "another plugin file is deployed, so the release {hash} has ended; to run it again: jobwick release rollback {job} --to {hash}"
            );
        }
        Ok(Some(Note::NewerFile { job: job.into(), track: track.id.clone() }.write()))
    }

    /// Lambda's instances have no heartbeat of their own to carry a problem.
    fn news_of_problems(&self, follower: &mut Follower, now: Time) -> Option<Write> {
        let plans = self.plans.read();
        let of_job =
            |(job, plan): (&String, &Arc<Plan>)| Some((job.clone(), plan.problem.clone()?));
        let problems: BTreeMap<_, _> = plans.iter().filter_map(of_job).collect();
        if problems.is_empty() {
            return follower
                .told_problems
                .take()
                .map(|_| Write::delete(Note::LambdaProblems(problems).key()));
        }
        if follower.told_problems.is_some_and(|told| now < told + MINUTE) {
            return None;
        }
        follower.told_problems = Some(now);
        Some(Note::LambdaProblems(problems).write().until(now + 5 * MINUTE))
    }
}

impl Follower {
    /// The one that the index was last read for.
    pub fn token(&self) -> Option<&String> {
        self.read.as_ref().map(|(token, _)| token)
    }
}
