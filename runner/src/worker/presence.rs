//! What a worker does about configs that change: it tells the others what it can run, and empties
//! the queues that its config no longer has.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use tokio::time::Instant;

use super::Worker;
use crate::engine::{HEARTBEAT, WorkerRecord};
use crate::time::{DAY, MINUTE, SECOND, Time};

pub(super) struct Presence<'a> {
    worker: &'a Worker,
    started: Time,
    /// Retired queues may still hold jobs.
    has_strays: AtomicBool,
}

impl<'a> Presence<'a> {
    pub fn new(worker: &'a Worker) -> Self {
        Self { worker, started: worker.engine.now(), has_strays: true.into() }
    }

    pub fn has_strays(&self) -> bool {
        self.has_strays.load(Relaxed)
    }

    fn record(&self) -> WorkerRecord {
        let config = self.worker.engine.config();
        WorkerRecord {
            job_types: config.jobs.keys().cloned().collect(),
            known_queues: config.backend_queue_names(),
            queues: config
                .queues
                .keys()
                .filter(|queue| self.worker.serves(queue))
                .cloned()
                .collect(),
            host: whoami::hostname().unwrap_or_default(),
            pid: Some(std::process::id()),
            concurrency: Some(self.worker.concurrency),
            version: env!("CARGO_PKG_VERSION").into(),
            started: self.started,
            stopping: self.worker.stop.is_cancelled(),
            code: self.worker.engine.releases.report(),
            architecture: None,
        }
    }

    pub async fn keep_announcing(&self) {
        let engine = &self.worker.engine;
        let mut remembered: Option<Instant> = None;
        while !self.worker.stop.is_cancelled() {
            let announce = async {
                engine.workers.announce(&engine.running.id, self.record()).await?;
                if remembered.is_none_or(|at| at.elapsed() >= DAY) {
                    engine.retired.remember_current().await?;
                    remembered = Some(Instant::now());
                }
                anyhow::Ok(())
            };
            if let Err(error) = announce.await {
                tracing::warn!("cannot tell other workers what this one runs: {error:#}");
            }
            tokio::select! {
                biased;
                () = self.worker.nap(HEARTBEAT) => {}
                () = engine.reloaded.notified() => {}
                () = engine.releases.switched.notified() => {}
            }
        }
    }

    /// While the last jobs finish, which may take hours.
    pub async fn keep_announcing_stop(&self) -> std::convert::Infallible {
        let engine = &self.worker.engine;
        tokio::time::sleep(SECOND).await;
        loop {
            let _ = engine.workers.announce(&engine.running.id, self.record()).await;
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    pub async fn withdraw(&self) -> Result<()> {
        let engine = &self.worker.engine;
        engine.workers.withdraw(&engine.running.id, self.record()).await
    }

    /// Only the queues that were retired when the worker started. One that turns up later is more
    /// likely new, and waits for a worker that has it.
    pub async fn empty_retired_queues(&self) {
        let Worker { engine, stop, until_empty, .. } = self.worker;
        let metered = engine.queue().call_limits().metered;
        let rest = match (*until_empty, metered) {
            (true, _) => SECOND / 2,
            (false, true) => MINUTE,
            (false, false) => 2 * SECOND,
        };
        let mut retired = None;
        while !stop.is_cancelled() {
            match self.move_strays(&mut retired).await {
                Ok(0) if retired.as_ref().is_some_and(BTreeSet::is_empty) => return,
                Ok(0) => self.worker.nap(rest).await,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot empty the queues that have left the config: {error:#}");
                    self.worker.nap(rest).await;
                }
            }
        }
    }

    /// Returns how many jobs it has moved.
    async fn move_strays(&self, retired: &mut Option<BTreeSet<String>>) -> Result<usize> {
        let queues = &self.worker.engine.retired;
        let names = match retired {
            Some(names) => names,
            None => retired.insert(queues.find().await?),
        };
        let (mut moved, mut left) = (0, 0);
        for name in names.clone() {
            let count = queues.move_some(&name).await?;
            if count > 0 {
                tracing::info!(
                    "moved {count} jobs from the queue {name}, which has left the config"
                );
                moved += count;
                continue;
            }
            match queues.state(&name).await? {
                Some(state) => left += state.total(),
                None => drop(names.remove(&name)),
            }
        }
        self.has_strays.store(moved > 0 || left > 0, Relaxed);
        Ok(moved)
    }
}
