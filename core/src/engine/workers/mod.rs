//! Which workers are alive, and what each can run. During a deploy their configs differ.

mod running;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use running::{Running, RunningJob, RunningJobs};

use crate::backend::{Key, Range};
use crate::config::Config;
use crate::engine::records::{Kept, Records, keys, put};
use crate::job::short_hash;
use crate::time::{MINUTE, SECOND, Time};

/// The worker that all of Lambda's instances count as.
pub const LAMBDA: &str = "lambda";
pub const HEARTBEAT: Duration = SECOND.saturating_mul(20);
/// A worker that has missed two heartbeats counts as dead.
const LIFE: Duration = HEARTBEAT.saturating_mul(3);
/// A worker that stops may only be restarting, and the others wait this long for it.
const RESTART: Duration = MINUTE.saturating_mul(2);

/// Lambda's tick says this often that functions serve the queues, and is believed for three times as long.
const LAMBDA_HEARTBEAT: Duration = MINUTE.saturating_mul(10);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerRecord {
    pub job_types: Vec<String>,
    /// The backend's names for the queues in its config.
    pub known_queues: Vec<String>,
    /// The config's names for those that it serves.
    pub queues: Vec<String>,
    pub host: String,
    pub pid: Option<u32>,
    pub concurrency: Option<usize>,
    pub version: String,
    pub started: Time,
    /// It takes no more jobs, and finishes those that it has.
    pub stopping: bool,
    /// By job type.
    pub code: BTreeMap<String, CodeInUse>,
    /// Set if releases should be precompiled for it.
    pub architecture: Option<String>,
}

/// What a worker runs for one job type, as hashes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CodeInUse {
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<String>,
    /// Why that is not what the releases say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl std::fmt::Display for CodeInUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.release {
            Some(hash) => write!(f, "the release {}", short_hash(hash))?,
            None => write!(f, "the plugin file {}", short_hash(&self.file))?,
        }
        self.canary.iter().try_for_each(|hash| write!(f, " with the canary {}", short_hash(hash)))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    #[serde(flatten)]
    pub worker: WorkerRecord,
    #[serde(default)]
    pub seen: Time,
    pub stopped: Option<Time>,
}

pub struct Workers {
    records: Records,
    /// When this process took up its config.
    configured: Mutex<Time>,
    lambda_announced: Mutex<Time>,
    /// What was last read, and when.
    known: tokio::sync::Mutex<Option<(Time, Arc<[WorkerRecord]>)>>,
}

impl Workers {
    pub fn new(records: Records) -> Self {
        Self {
            configured: Mutex::new(records.now()),
            lambda_announced: Mutex::default(),
            records,
            known: Default::default(),
        }
    }

    pub fn note_reload(&self) {
        *self.configured.lock() = self.records.now();
    }

    pub async fn announce(&self, id: &str, worker: WorkerRecord) -> Result<()> {
        self.store(id, worker, None, LIFE).await
    }

    pub async fn withdraw(&self, id: &str, worker: WorkerRecord) -> Result<()> {
        self.store(id, worker, Some(self.records.now()), RESTART).await
    }

    /// One record stands for all of Lambda's instances.
    pub async fn announce_lambda(&self, function: WorkerRecord) -> Result<()> {
        let now = self.records.now();
        if now - *self.lambda_announced.lock() < LAMBDA_HEARTBEAT {
            return Ok(());
        }
        let worker = WorkerRecord {
            host: LAMBDA.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            started: now,
            ..function
        };
        self.store(LAMBDA, worker, None, 3 * LAMBDA_HEARTBEAT).await?;
        *self.lambda_announced.lock() = now;
        Ok(())
    }

    async fn store(
        &self,
        id: &str,
        worker: WorkerRecord,
        stopped: Option<Time>,
        life: Duration,
    ) -> Result<()> {
        let seen = self.records.now();
        let heartbeat = put(Key::new(keys::WORKERS, id), &Heartbeat { worker, seen, stopped });
        self.records.write([heartbeat.until(seen + life)]).await
    }

    /// By id. Workers that have just stopped are among them.
    pub async fn heartbeats(&self) -> Result<Vec<Kept<Heartbeat>>> {
        self.records.scan(keys::WORKERS, Range::default()).all().await
    }

    /// With their ids.
    pub async fn alive(&self) -> Result<Vec<(String, WorkerRecord)>> {
        let heartbeats = self.heartbeats().await?.into_iter();
        let alive = heartbeats.filter(|heartbeat| heartbeat.stopped.is_none());
        Ok(alive.map(|heartbeat| (heartbeat.sort, heartbeat.value.worker)).collect())
    }

    /// The config's queues that no live worker serves.
    pub async fn unserved(&self, config: &Config) -> Result<BTreeSet<String>> {
        let mut queues: BTreeSet<_> = config.queues.keys().cloned().collect();
        for (_, worker) in self.alive().await? {
            // One that names none does not say.
            let served = &worker.queues;
            queues.retain(|queue| !served.is_empty() && !served.contains(queue));
        }
        Ok(queues)
    }

    /// As they were no earlier than `time`.
    pub async fn as_of(&self, time: Time) -> Result<Arc<[WorkerRecord]>> {
        let mut known = self.known.lock().await;
        let now = self.records.now();
        if let Some((_, workers)) = known.as_ref().filter(|(read, _)| time < *read && *read <= now)
        {
            return Ok(workers.clone());
        }
        let read = self.heartbeats().await?;
        // One that stopped before this config was read has been replaced, and is not restarting.
        let configured = *self.configured.lock();
        let counts = |stored: &Heartbeat| stored.stopped.is_none_or(|stopped| stopped > configured);
        let workers: Arc<[_]> = read
            .into_iter()
            .map(|kept| kept.value)
            .filter(counts)
            .map(|stored| stored.worker)
            .collect();
        *known = Some((now, workers.clone()));
        Ok(workers)
    }

    /// A no fails jobs, so it is never given from memory.
    pub async fn any_knows(&self, job: &str) -> Result<bool> {
        let now = self.records.now();
        let knows = |worker: &WorkerRecord| worker.job_types.iter().any(|known| known == job);
        Ok(self.as_of(now - 2 * SECOND).await?.iter().any(knows)
            || self.as_of(now).await?.iter().any(knows))
    }
}
