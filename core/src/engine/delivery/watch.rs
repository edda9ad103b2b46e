//! Looks after the attempts that run: it stops those that are cancelled, and tells others of the rest.

use std::convert::Infallible;
use std::pin::pin;

use tokio::time::sleep;

use super::Processor;
use crate::time::SECOND;

impl Processor {
    /// Must be polled for as long as jobs are processed. It makes no call while nothing runs.
    pub async fn watch(&self, worker: &str) -> Infallible {
        // Apart, so that a slow write holds up no cancellation.
        tokio::select! {
            biased;
            never = self.stop_cancelled() => never,
            never = self.keep_publishing(worker) => never,
        }
    }

    async fn until_busy(&self) {
        let woken = pin!(self.running.woken.notified());
        if self.running.is_idle() {
            woken.await;
        }
    }

    async fn stop_cancelled(&self) -> Infallible {
        loop {
            self.until_busy().await;
            sleep(SECOND / 4).await;
            if !self.running.is_idle() {
                let switches = self.switchboard.current().await;
                self.running.cancel(|job| switches.orders.cancel(job, true));
            }
        }
    }

    async fn keep_publishing(&self, worker: &str) -> Infallible {
        loop {
            self.until_busy().await;
            // The first look comes sooner, so that a job is soon seen to run.
            sleep(self.running.interval() / 2).await;
            while self.publish_running(worker).await || !self.running.is_idle() {
                sleep(self.running.interval()).await;
            }
        }
    }

    /// Says whether others may now see any job as running here.
    async fn publish_running(&self, worker: &str) -> bool {
        let published = self.running.publish(worker, &self.setup.config()).await;
        // What was published before expires by itself.
        published
            .inspect_err(|error| tracing::debug!("cannot say what runs: {error:#}"))
            .unwrap_or(false)
    }
}
