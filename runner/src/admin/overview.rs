//! The state of the whole: its figures, its workers, and the alerts that it has sent.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Admin, Page, Paging, Result};
use crate::engine::{CodeStatus, LAMBDA, SentAlert, StateCounts, Status};
use crate::job::Progress;
use crate::time::Time;

#[derive(Debug, Serialize, ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub status: Status,
    /// The jobs that have not ended.
    pub states: StateCounts,
    /// The queues that no live worker serves.
    pub unserved: Vec<String>,
    /// What each job type runs.
    pub code: Vec<CodeStatus>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = Worker)]
pub struct WorkerView {
    /// All of Lambda's instances are one worker, `lambda`.
    pub id: String,
    pub host: String,
    pub pid: Option<u32>,
    pub version: String,
    pub queues: Vec<String>,
    /// How many jobs it runs.
    pub running: usize,
    pub concurrency: Option<usize>,
    pub started: Time,
    /// When it last gave a sign of life.
    pub seen: Time,
    /// It takes no more jobs, and finishes those that it has.
    pub stopping: bool,
    pub jobs: Vec<RunningView>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RunningJob)]
pub struct RunningView {
    pub id: String,
    pub job: String,
    pub started: Time,
    pub progress: Option<Progress>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Alert)]
pub struct AlertView {
    pub at: Time,
    pub channel: String,
    pub event: String,
    pub title: String,
    /// The last error, or a note.
    pub detail: Option<String>,
}

impl Admin {
    pub async fn overview(&self) -> Result<Overview> {
        let (engine, config) = (&self.engine, self.engine.config());
        let (status, unserved, code) = tokio::try_join!(
            engine.status(),
            engine.workers.unserved(&config),
            Box::pin(engine.releases.code())
        )?;
        let job_queues =
            status.queues.iter().filter(|queue| config.queues.contains_key(&queue.name));
        let states = engine.jobs.count_states(job_queues.map(|queue| queue.ready).sum()).await?;
        Ok(Overview { status, states, unserved: unserved.into_iter().collect(), code })
    }

    /// How many jobs are ready on SQS, where no list can show them.
    pub async fn unseen(&self) -> Result<u64> {
        let mut ready = 0;
        for name in self.engine.config().queues.keys().filter(|_| !self.engine.jobs.sees_queues()) {
            ready += self.engine.queue().state(name).await?.ready;
        }
        Ok(ready)
    }

    /// Those that are alive, the oldest first.
    pub async fn workers(&self) -> Result<Vec<WorkerView>> {
        let engine = &self.engine;
        let (heartbeats, running) =
            tokio::try_join!(engine.workers.heartbeats(), engine.running.everywhere())?;
        let mut workers = IndexMap::new();
        for heartbeat in heartbeats.into_iter().filter(|heartbeat| heartbeat.stopped.is_none()) {
            let (id, seen, worker) = (heartbeat.sort, heartbeat.value.seen, heartbeat.value.worker);
            let view = WorkerView {
                id: id.clone(),
                host: worker.host,
                pid: worker.pid,
                version: worker.version,
                queues: worker.queues,
                concurrency: worker.concurrency,
                started: worker.started,
                seen,
                stopping: worker.stopping,
                ..WorkerView::default()
            };
            workers.insert(id, view);
        }
        for process in running {
            // An instance may run a job before the first tick.
            if process.worker == LAMBDA && !workers.contains_key(LAMBDA) {
                let view = WorkerView {
                    id: LAMBDA.into(),
                    host: LAMBDA.into(),
                    started: process.seen,
                    ..WorkerView::default()
                };
                workers.insert(LAMBDA.into(), view);
            }
            let Some(worker) = workers.get_mut(&process.worker) else { continue };
            worker.running += process.count;
            worker.seen = worker.seen.max(process.seen);
            worker.jobs.extend(process.jobs.into_iter().map(|running| RunningView {
                id: running.job.id,
                job: running.job.job,
                started: running.started,
                progress: running.progress,
            }));
            worker.jobs.sort_by_key(|job| job.started);
        }
        Ok(workers.into_values().collect())
    }

    /// Those that channels have accepted in the last 30 days, the newest first.
    pub async fn alerts(&self, paging: &Paging) -> Result<Page<AlertView>> {
        let mut history = self.engine.alerts.history(paging.cursor()?);
        let limit = paging.limit()?;
        let mut sent = Vec::new();
        while sent.len() <= limit
            && let Some(alert) = history.next().await?
        {
            sent.push(alert);
        }
        let next = (sent.len() > limit).then(|| sent[limit - 1].sort.clone());
        sent.truncate(limit);
        Ok(Page::new(sent, next).map(|sent| {
            let SentAlert { at, channel, alert } = sent.value;
            let (event, title) = (alert.event.to_string(), alert.title());
            AlertView {
                at,
                channel,
                event,
                title,
                detail: alert.error.map(|error| error.message).or(alert.note),
            }
        }))
    }
}
