//! Tells the receives that wait when a queue has news, with one poll for all queues.
//!
//! The poll alone is enough. A hint only brings it forward, and producers leave out most hints, so
//! each one is followed by a few quick polls for what was sent beside it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use crate::time::{MINUTE, SECOND, doubled};

const AFTER_A_HINT: [Duration; 3] =
    [Duration::from_millis(3), Duration::from_millis(10), Duration::from_millis(40)];
const POLL: Duration = Duration::from_millis(200);
/// Where there are no hints, as behind a pooler.
const QUICK_POLL: Duration = Duration::from_millis(20);
/// Inspections take about one part in this many of the time, at most.
const INSPECTION_SHARE: u32 = 50;

pub(super) struct Watch {
    shared: Arc<Shared>,
    /// It starts with the first wait, so a process that only sends has none.
    task: OnceLock<AbortOnDropHandle<()>>,
}

struct Shared {
    server: Arc<dyn Server>,
    /// By queue. Each remembers one wake-up that nobody was waiting for.
    signals: Mutex<HashMap<String, Arc<Notify>>>,
    hinted: Notify,
    interval: Mutex<Duration>,
}

impl Watch {
    pub fn new(server: Arc<dyn Server>) -> Self {
        let shared = Shared {
            server,
            signals: Mutex::default(),
            hinted: Notify::new(),
            interval: POLL.into(),
        };
        Self { shared: Arc::new(shared), task: OnceLock::new() }
    }

    /// Returns when the queue is worth a try.
    pub async fn news(&self, queue: &str) {
        let untried = || {
            let signal = Notify::new();
            signal.notify_one();
            Arc::new(signal)
        };
        let signal = self.shared.signals.lock().entry(queue.into()).or_insert_with(untried).clone();
        self.task.get_or_init(|| {
            let shared = self.shared.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::join!(
                    shared.keep_looking(),
                    shared.keep_listening(),
                    shared.keep_tidy(),
                    shared.keep_inspecting()
                );
            }))
        });
        signal.notified().await;
    }

    pub fn wake(&self, queue: &str) {
        self.shared.wake(queue);
    }

    /// Hears that something has been sent, which may be delayed.
    pub fn hear(&self, queue: &str) {
        self.shared.hear(queue);
    }
}

impl Shared {
    fn wake(&self, queue: &str) {
        self.signals.lock().get(queue).into_iter().for_each(|signal| signal.notify_one());
    }

    fn hear(&self, queue: &str) {
        self.wake(queue);
        self.hinted.notify_one();
    }

    async fn keep_looking(&self) {
        let mut quick_polls = [].iter();
        loop {
            let mut pause = quick_polls.next().copied().unwrap_or(POLL).min(*self.interval.lock());
            match self.server.look().await {
                Ok(look) => {
                    look.ready.iter().for_each(|queue| self.wake(queue));
                    pause = pause.min(look.next.unwrap_or(POLL));
                }
                // Each receive then fails by itself, and reports it.
                Err(_) => {
                    self.signals.lock().values().for_each(|signal| signal.notify_one());
                    pause = POLL;
                }
            }
            if tokio::time::timeout(pause, self.hinted.notified()).await.is_ok() {
                quick_polls = AFTER_A_HINT.iter();
                sleep(quick_polls.next().copied().unwrap_or_default()).await;
            }
        }
    }

    async fn keep_listening(&self) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let Err(error) = self.server.listen(&|queue| self.hear(queue)).await else {
                *self.interval.lock() = QUICK_POLL;
                return;
            };
            tracing::debug!("cannot listen for new jobs, so it only polls: {error:#}");
            failures = if began.elapsed() > 30 * SECOND { 0 } else { failures + 1 };
            sleep(doubled(SECOND / 10, failures, 5 * SECOND)).await;
        }
    }

    async fn keep_tidy(&self) {
        loop {
            let began = Instant::now();
            let tidied = self.server.tidy().await;
            let tidied =
                tidied.inspect_err(|error| tracing::debug!("cannot tidy the backend: {error:#}"));
            sleep(if tidied.unwrap_or(false) { began.elapsed() } else { SECOND }).await;
        }
    }

    async fn keep_inspecting(&self) {
        loop {
            let began = Instant::now();
            if let Err(error) = self.server.inspect().await {
                tracing::debug!("cannot inspect the backend: {error:#}");
            }
            sleep((began.elapsed() * INSPECTION_SHARE).clamp(SECOND, MINUTE)).await;
        }
    }
}
