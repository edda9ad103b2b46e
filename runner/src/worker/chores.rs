//! What a worker does beside running jobs.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Worker;
use super::lane::Lane;
use super::presence::Presence;
use crate::engine::Sorted;
use crate::time::{SECOND, Time, doubled};

impl Worker {
    pub(super) async fn nap(&self, wait: Duration) {
        self.stop.run_until_cancelled(tokio::time::sleep(wait)).await;
    }

    /// How often to look for what other processes have left.
    fn interval(&self) -> Duration {
        if self.engine.queue().call_limits().metered { 5 * SECOND } else { SECOND }
    }

    fn until(&self, chore: &str, next: Result<Option<Time>>) -> Duration {
        let next = next
            .inspect_err(|error| tracing::warn!("cannot {chore}, and will try again: {error:#}"));
        next.ok()
            .flatten()
            .map_or(Duration::MAX, |next| next - self.engine.now())
            .clamp(SECOND / 200, self.interval())
    }

    pub(super) async fn tick(&self) {
        while !self.stop.is_cancelled() {
            let next = self.engine.tick_timed(Duration::ZERO).await;
            self.nap(self.until("tick", next)).await;
        }
    }

    pub(super) async fn sort_inboxes(&self) {
        let inboxes = &self.engine.inboxes;
        let mut failures = 0;
        while !inboxes.is_absent() && !self.stop.is_cancelled() {
            // In a task of its own, since reading a thousand jobs would hold up the polls.
            let sorter = inboxes.clone();
            let sorting = tokio::spawn(async move { sorter.sort_some().await });
            match sorting.await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(sorted) => {
                    failures = 0;
                    if sorted != Sorted::Some {
                        self.engine.queue().wait_for_arrivals(self.poll_wait()).await;
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot sort the inbox, and will try again: {error:#}");
                    self.nap(doubled(SECOND / 2, failures, 5 * SECOND)).await;
                    failures += 1;
                }
            }
        }
    }

    pub(super) async fn tend_lines(&self) {
        let lines = &self.engine.lines;
        self.repeat("release waiting jobs", &lines.rescheduled, || lines.tend()).await;
    }

    pub(super) async fn ring_alarms(&self) {
        let sleepers = &self.engine.sleepers;
        let ring = || Box::pin(sleepers.ring_alarms());
        self.repeat("wake sleeping jobs", &sleepers.alarms.rescheduled, ring).await;
    }

    /// Does `work` at the time that it last gave, or sooner if `rescheduled` rings.
    async fn repeat<F>(&self, chore: &str, rescheduled: &Notify, work: impl Fn() -> F)
    where
        F: Future<Output = Result<Option<Time>>>,
    {
        while !self.stop.is_cancelled() {
            let rest = self.until(chore, work().await);
            // However often it is woken, it leaves most of a core to the jobs.
            self.nap(SECOND / 200).await;
            tokio::select! {
                biased;
                () = self.nap(rest - SECOND / 200) => {}
                () = rescheduled.notified() => {}
            }
        }
    }

    /// Serves each channel by itself, so that one which hangs delays no other.
    pub(super) async fn alert(&self) {
        let mut serving = FuturesUnordered::new();
        let mut busy = HashSet::new();
        let mut next_look = Instant::now();
        while !self.stop.is_cancelled() {
            tokio::select! {
                biased;
                Some((channel, next)) = serving.next() => {
                    busy.remove(&channel);
                    next_look = next_look.min(Instant::now() + self.until("send alerts", next));
                }
                () = self.stop.cancelled() => {}
                () = tokio::time::sleep_until(next_look) => {
                    next_look = Instant::now() + self.interval();
                    let due = self.engine.alerts.channels_with_alerts().await;
                    let due = due.inspect_err(|error| tracing::warn!("cannot send alerts, and will try again: {error:#}"));
                    for channel in due.unwrap_or_default() {
                        if busy.insert(channel.clone()) {
                            serving.push(async move {
                                let next = self.engine.alerts.serve_channel(&channel).await;
                                (channel, next)
                            });
                        }
                    }
                }
                // A moment's wait lets failures that come together share an alert.
                () = self.engine.alerts.raised.notified() => {
                    next_look = next_look.min(Instant::now() + SECOND / 20);
                }
            }
        }
        // An alert that is dropped on its way would be sent twice.
        while serving.next().await.is_some() {}
    }

    pub(super) async fn flush_stats(&self) {
        while !self.stop.is_cancelled() {
            self.nap(2 * self.interval()).await;
            if let Err(error) = self.engine.flush_stats().await {
                tracing::warn!("some figures are lost: {error:#}");
            }
        }
    }

    pub(super) async fn tidy_history(&self) {
        let history = &self.engine.history;
        while self.stop.run_until_cancelled(history.untidy.notified()).await.is_some() {
            if let Err(error) = history.tidy().await {
                tracing::warn!("cannot tidy the history, and will try again: {error:#}");
            }
            self.nap(SECOND / 10).await;
        }
    }

    /// What is cut off here, another worker takes up.
    pub(super) async fn do_slow_work(&self) {
        let look = async || {
            if !self.queues.is_empty() {
                self.engine.watch_for_workers().await?;
            }
            Box::pin(self.engine.do_slow_work()).await
        };
        while let Some(looked) = self.stop.run_until_cancelled(look()).await {
            if let Err(error) = looked {
                tracing::warn!("cannot finish a chore, and will try again: {error:#}");
            }
            self.nap(4 * self.interval()).await;
        }
    }

    pub(super) async fn stop_when_empty(&self, lanes: &[Arc<Lane>], presence: &Presence<'_>) {
        // SQS's counts lag, so it must say so more than once.
        let (needed, pause) = if self.engine.queue().call_limits().metered {
            (3, SECOND / 3)
        } else {
            (2, SECOND / 100)
        };
        let mut agreed = 0;
        while self.until_empty && !self.stop.is_cancelled() {
            let done = async {
                let idle =
                    !presence.has_strays() && lanes.iter().all(|lane| lane.open.load(Relaxed) == 0);
                // A schedule may owe a catch-up run, and an alert may become a job.
                anyhow::Ok(
                    idle && self.engine.are_empty(|queue| self.serves(queue)).await? && {
                        self.engine.tick(Duration::ZERO).await?;
                        self.engine.alerts.send_due().await?.is_none()
                            && self.engine.are_empty(|queue| self.serves(queue)).await?
                    },
                )
            };
            agreed = if done.await.unwrap_or(false) { agreed + 1 } else { 0 };
            if agreed == needed {
                self.stop.cancel();
            }
            self.nap(if agreed == 0 { pause.max(SECOND / 20) } else { pause }).await;
        }
    }
}
