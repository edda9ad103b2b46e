//! The long-running worker: it polls the queues, runs the DLQ's consumer, and ticks.
//!
//! It waits out a queue or a store that is down. When it stops, it finishes the jobs that it has
//! started and gives back the rest.

mod chores;
mod dead_letters;
mod health;
mod lane;
mod poll_planner;
mod poller;
mod presence;
mod releases;
pub mod reload;

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use health::Health;

use crate::backend::is_lasting;
use crate::engine::{Capacity, Engine};
use crate::time::SECOND;
use lane::Lane;
use presence::Presence;

pub struct Worker {
    pub engine: Arc<Engine>,
    pub concurrency: usize,
    /// The queues to serve. With none named, it serves all.
    pub queues: Vec<String>,
    pub until_empty: bool,
    /// Takes no more jobs.
    pub stop: CancellationToken,
    /// Gives back the running jobs too.
    pub abort: CancellationToken,
    pub health: Health,
}

impl Worker {
    pub fn new(engine: Arc<Engine>, concurrency: usize, until_empty: bool) -> Self {
        let abort = CancellationToken::new();
        Self {
            engine,
            concurrency,
            queues: Vec::new(),
            until_empty,
            stop: abort.child_token(),
            abort,
            health: Health::default(),
        }
    }

    pub async fn run(&self) -> Result<()> {
        // Waiting would not create what is missing, nor mend a setting.
        if let Some(Err(error)) = self.stop.run_until_cancelled(self.engine.ping()).await
            && is_lasting(&error)
        {
            return Err(error);
        }
        let topology = self.engine.config().topology();
        let served: Vec<_> = topology.job_queues().filter(|spec| self.serves(&spec.name)).collect();
        let metered = self.engine.queue().call_limits().metered;
        let capacity = Capacity::for_queues(self.concurrency, &served, metered);
        let lanes: Vec<_> = served.iter().map(|spec| Lane::new(&self.engine, spec)).collect();
        let jobs = TaskTracker::new();
        let presence = Presence::new(self);
        let mut heartbeats: JoinSet<_> =
            lanes.iter().map(|lane| lane.clone().heartbeat()).collect();

        let run_jobs = async {
            self.load_releases().await;
            side_by_side([
                self.poll(&lanes, &capacity, &jobs).boxed(),
                self.follow_releases().boxed(),
            ])
            .await;
        };
        let mut duties = vec![
            run_jobs.boxed(),
            self.sort_inboxes().boxed(),
            self.tick().boxed(),
            self.tend_lines().boxed(),
            self.ring_alarms().boxed(),
            presence.keep_announcing().boxed(),
            presence.empty_retired_queues().boxed(),
            self.alert().boxed(),
            self.flush_stats().boxed(),
            self.tidy_history().boxed(),
            self.do_slow_work().boxed(),
            self.stop_when_empty(&lanes, &presence).boxed(),
        ];
        for spec in topology.dead_letter_queues() {
            duties.push(self.consume_dlq(&spec.name).boxed());
        }
        let work = async {
            side_by_side(duties).await;
            jobs.close();
            tokio::select! {
                biased;
                () = jobs.wait() => {}
                never = presence.keep_announcing_stop() => match never {},
            }
        };
        let work = async {
            tokio::select! {
                biased;
                () = work => {}
                never = self.engine.processor.watch(&self.engine.running.id) => match never {},
            }
        };
        if self.abort.run_until_cancelled(work).await.is_none() {
            let given_back = futures::future::join_all(lanes.iter().map(|lane| lane.give_back()));
            let _ = tokio::time::timeout(3 * SECOND, given_back).await;
        }
        heartbeats.abort_all();
        let engine = &self.engine;
        let farewell = async {
            // A short-lived worker may be the only one that has seen how a canary does.
            if engine.releases.review().await.is_ok_and(|has_changed| has_changed) {
                let _ = engine.alerts.send_due().await;
            }
            tokio::join!(engine.flush_stats(), presence.withdraw(), engine.running.withdraw())
        };
        let _ = tokio::time::timeout(3 * SECOND, farewell).await;
        Ok(())
    }

    pub fn serves(&self, queue: &str) -> bool {
        self.queues.is_empty() || self.queues.iter().any(|served| served == queue)
    }

    /// How long one poll may wait.
    fn poll_wait(&self) -> std::time::Duration {
        let longest = self.engine.queue().call_limits().longest_poll;
        if self.until_empty { longest / 20 } else { longest }
    }
}

/// Runs the duties until all have ended. A wake-up polls only the duty that it is for, where
/// `join!` would poll them all.
async fn side_by_side<'a>(duties: impl IntoIterator<Item = BoxFuture<'a, ()>>) {
    let mut running = FuturesUnordered::from_iter(duties);
    while running.next().await.is_some() {}
}
