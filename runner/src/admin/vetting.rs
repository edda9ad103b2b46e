//! What new code would do with a job type's recent failures, and with its jobs that wait.

use serde::Serialize;

use super::{Admin, Result};
use crate::config::JobType;
use crate::engine::{Filter, Mark, Restored};
use crate::job::Json;
use crate::sandbox::{Entry, Portable, Replayed, Verdict};

/// How many of the latest failures are replayed.
const REPLAYS: usize = 20;
/// How many of the jobs that do not fit are named.
const EXAMPLES: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Vetting {
    pub replayed: Replays,
    pub waiting: Fit,
}

#[derive(Debug, Default, Serialize)]
pub struct Replays {
    pub passes: u64,
    pub fails: u64,
    pub diverged: u64,
    /// The latest of those that still fail, or else of those that diverged.
    pub example: Option<Example>,
}

#[derive(Debug, Default, Serialize)]
pub struct Fit {
    /// Without one, any payload fits.
    pub has_schema: bool,
    /// A schedule's payload counts as one.
    pub checked: u64,
    pub misfits: u64,
    pub examples: Vec<Example>,
    /// The jobs of any type that are on its queue in SQS, where they cannot be read.
    pub unseen: u64,
}

#[derive(Debug, Serialize)]
pub struct Example {
    pub id: String,
    pub why: String,
}

impl Admin {
    /// It has no side effect.
    pub async fn vet(&self, job: &JobType, entry: &Entry) -> Result<Vetting> {
        let waiting = async {
            match entry.published_schema() {
                Some(_) => self.check_waiting(job, |payload| entry.check_payload(payload)).await,
                None => Ok(Fit::default()),
            }
        };
        let (replayed, waiting) = tokio::try_join!(self.replay_failures(job, entry), waiting)?;
        Ok(Vetting { replayed, waiting })
    }

    /// The schema of the workers' plugin file is known only if the same file is here.
    pub async fn vet_rollback(&self, job: &JobType, restored: &Restored) -> Result<Fit> {
        let setup = self.engine.setup();
        match restored {
            Restored::Release { schema, .. } => {
                let check = schema.as_ref().and_then(|schema| setup.sandbox.payload_check(schema));
                let Some(check) = check else { return Ok(Fit::default()) };
                self.check_waiting(job, check).await
            }
            Restored::File(hashes) => {
                let own = self.engine.releases.own_file(&job.name).await;
                if !own.is_some_and(|hash| hashes.contains(&hash)) {
                    return Ok(Fit::default());
                }
                setup.sandbox.load_schema(&job.name).await;
                self.check_waiting(job, |payload| setup.sandbox.check_payload(&job.name, payload))
                    .await
            }
        }
    }

    async fn replay_failures(&self, job: &JobType, entry: &Entry) -> Result<Replays> {
        let config = self.engine.config();
        let filter = Filter { job: Some(job.name.clone()), ..Filter::default() };
        let (mut latest, mut mark) = (Vec::new(), Some(Mark::default()));
        while let Some(at) = mark.filter(|_| latest.len() < REPLAYS) {
            let stretch = self.engine.failed.latest(&filter, &at).await?;
            latest.extend(stretch.items.into_iter().take(REPLAYS - latest.len()));
            mark = stretch.next;
        }
        let replay = async |(_, failed): &(String, _)| {
            Result::Ok(match self.portable(failed).await? {
                Ok(Portable { job: envelope, recording }) => {
                    entry.replay(&recording, &envelope, Some(job), &config).await
                }
                Err(error) => Replayed::diverged(error),
            })
        };
        // Together, so that jobs which still time out take one timeout and not twenty.
        let verdicts = futures::future::try_join_all(latest.iter().map(replay)).await?;
        let mut replays = Replays::default();
        let (mut failing, mut diverging) = (None, None);
        for ((_, failed), Replayed { verdict, error, .. }) in latest.iter().zip(verdicts) {
            *match verdict {
                Verdict::Passes => &mut replays.passes,
                Verdict::Fails => &mut replays.fails,
                Verdict::Diverged => &mut replays.diverged,
            } += 1;
            let Some(error) = error else { continue };
            let example = if verdict == Verdict::Fails { &mut failing } else { &mut diverging };
            example.get_or_insert(Example { id: failed.job.id.clone(), why: error.to_string() });
        }
        Ok(Replays { example: failing.or(diverging), ..replays })
    }

    async fn check_waiting(
        &self,
        job: &JobType,
        check_payload: impl Fn(&Json) -> std::result::Result<(), String>,
    ) -> Result<Fit> {
        let mut fit = Fit { has_schema: true, ..Fit::default() };
        let config = self.engine.config();
        let mut check = |id: &str, payload: &Json| {
            fit.checked += 1;
            let Err(why) = check_payload(payload) else { return };
            fit.misfits += 1;
            if fit.examples.len() < EXAMPLES {
                fit.examples.push(Example { id: id.into(), why: config.secrets.text(&why) });
            }
        };
        for schedule in config.schedules.iter().filter(|schedule| schedule.job == job.name) {
            check(&format!("the schedule {}", schedule.name), &schedule.payload);
        }
        self.engine.jobs.each_waiting(&job.name, check).await?;
        if !self.engine.jobs.sees_queues() {
            fit.unseen = self.engine.queue().state(&job.queue).await?.ready;
        }
        Ok(fit)
    }
}
