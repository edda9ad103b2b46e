//! Fetches as many messages as the worker can soon start, from each queue by its weight.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::Worker;
use super::lane::Lane;
use super::poll_planner::{Demand, MOST_AHEAD, Poll, PollPlanner, Prefetch};
use crate::backend::{Delivery, Settlement};
use crate::engine::{Capacity, Engine, Permit};
use crate::limits::MIB;
use crate::time::{DAY, SECOND, doubled};

/// With more than this in hand, the worker fetches only what it has slots for.
const MOST_BYTES: usize = 32 * MIB;

impl Worker {
    pub(super) async fn poll(
        &self,
        lanes: &[Arc<Lane>],
        capacity: &Arc<Capacity>,
        jobs: &TaskTracker,
    ) {
        let limits = self.engine.queue().call_limits();
        let mut planner = PollPlanner::new(lanes.iter().map(|lane| &lane.spec), limits);
        let mut prefetch =
            Prefetch::new(self.concurrency, if limits.metered { SECOND / 2 } else { SECOND / 50 });
        let mut measuring_since = Instant::now();
        let mut polls = FuturesUnordered::new();
        loop {
            let throughput = capacity.throughput();
            if measuring_since.elapsed() >= prefetch.horizon() {
                prefetch.restart(throughput, measuring_since.elapsed());
                measuring_since = Instant::now();
            }
            let ahead = prefetch.ahead(throughput).min(2 * limits.batch * limits.calls);
            let demand = self.demand(lanes, capacity, ahead);
            while !self.stop.is_cancelled()
                && let Some(poll) = planner.next(demand)
            {
                polls.push(async move { (poll, self.fetch(&lanes[poll.queue], poll).await) });
            }
            if self.stop.is_cancelled() {
                capacity.close();
                // An abandoned poll could still take a message, and leave it hidden.
                if polls.is_empty() {
                    return;
                }
            }
            tokio::select! {
                biased;
                Some((poll, fetched)) = polls.next() => {
                    let lane = &lanes[poll.queue];
                    let failures = planner.finish(poll, fetched.as_ref().map(Vec::len));
                    self.health.note_poll(&lane.spec.name, failures);
                    for delivery in lane.hold(fetched.unwrap_or_default(), self.engine.now()) {
                        let permit = capacity.permit_for_queue(poll.queue);
                        jobs.spawn(work_on(self.engine.clone(), lane.clone(), delivery, permit));
                    }
                }
                () = capacity.eased.notified() => {}
                // Room can also come from a settled message, which rings no bell.
                () = tokio::time::sleep(SECOND / 50), if planner.has_unpolled_queue() => {}
                () = self.stop.cancelled(), if !self.stop.is_cancelled() => {}
            }
        }
    }

    fn demand(&self, lanes: &[Arc<Lane>], capacity: &Capacity, ahead: usize) -> Demand {
        let slots = self.concurrency;
        let open: usize = lanes.iter().map(|lane| lane.open.load(Relaxed)).sum();
        let bytes: usize = lanes.iter().map(|lane| lane.bytes.load(Relaxed)).sum();
        if bytes > MOST_BYTES {
            return Demand { slots, ahead: 0, taken: open };
        }
        // Jobs that wait for a limit or settle have no slot, so they need a bound of their own.
        Demand { slots, ahead, taken: capacity.demand().max(open.saturating_sub(2 * MOST_AHEAD)) }
    }

    /// `None` if the queue could not be read.
    async fn fetch(&self, lane: &Lane, poll: Poll) -> Option<Vec<Delivery>> {
        let name = &lane.spec.name;
        // A FIFO queue's jobs cannot wait in a line. After a day they must move again, or the
        // queue would drop them in the end.
        let is_paused = lane.spec.fifo
            && self
                .engine
                .switchboard
                .queue_paused_for(name)
                .await
                .is_some_and(|paused| paused < DAY);
        if is_paused || poll.failures > 0 {
            self.nap(doubled(SECOND / 4, poll.failures, 5 * SECOND)).await;
        }
        if is_paused || self.stop.is_cancelled() {
            return Some(Vec::new());
        }
        let wait = match (poll.is_reserved, self.engine.queue().call_limits().metered) {
            (false, _) => self.poll_wait(),
            (true, true) => self.poll_wait().min(SECOND),
            (true, false) => Duration::ZERO,
        };
        let received = self.engine.queue().receive(name, poll.count, wait, lane.visibility).await;
        received
            .inspect_err(|error| {
                tracing::warn!(queue = name, "cannot poll, and will try again: {error:#}")
            })
            .ok()
    }
}

async fn work_on(engine: Arc<Engine>, lane: Arc<Lane>, delivery: Delivery, permit: Permit) {
    let settlement = {
        // It is large, and spawning a task copies its future several times.
        let process = Box::pin(engine.processor.process(&lane.spec.name, &delivery, permit));
        // After a panic of ours, the heartbeat would keep the message hidden for good.
        let work = pin!(AssertUnwindSafe(process).catch_unwind());
        let processed = lane.while_ours(&delivery.receipt, work).await;
        processed.map(|processed| processed.unwrap_or(Settlement::Hide(lane.visibility)))
    };
    lane.settle(delivery, settlement).await;
}
