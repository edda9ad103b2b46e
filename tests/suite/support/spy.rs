//! Stands between the engine and a real backend. It counts calls, injects faults, asserts the SQS
//! limits that LocalStack lets pass, and makes SQS's waits follow the test's clock.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use jobwick::backend::{
    Browse, CallLimits, Commit, Delivery, Inbox, Key, Outgoing, Parts, Queue, QueueState, Range,
    Record, Store, Write,
};
use jobwick::time::{Clock, HOUR, MINUTE, SystemClock, Time};
use parking_lot::Mutex;

/// The real time plus what the test has added, unless it is stopped.
#[derive(Default)]
pub struct TestClock(Mutex<(Duration, Option<Time>)>);

impl TestClock {
    pub fn advance(&self, by: Duration) {
        self.0.lock().0 += by;
    }

    pub fn stop(&self) {
        self.0.lock().1 = Some(SystemClock.now());
    }

    pub fn set(&self, time: &str) {
        *self.0.lock() = (Duration::ZERO, Some(Time::parse_local(time).unwrap()));
    }
}

impl Clock for TestClock {
    fn now(&self) -> Time {
        let (ahead, stopped) = *self.0.lock();
        stopped.unwrap_or_else(|| SystemClock.now()) + ahead
    }
}

#[derive(Default)]
struct State {
    calls: HashMap<String, usize>,
    down: HashSet<String>,
    twice: bool,
    /// What real SQS must not show until the test's clock says so.
    delayed: Vec<(Time, String, Outgoing)>,
    hidden: HashMap<String, (Time, String)>,
    /// By body.
    sent: HashMap<String, Time>,
}

pub struct Spy {
    queue: Arc<dyn Queue>,
    store: Arc<dyn Store>,
    clock: Arc<TestClock>,
    state: Mutex<State>,
    /// Commits wait while a test holds this for writing.
    pub commits: tokio::sync::RwLock<()>,
}

impl Spy {
    pub fn new(Parts { queue, store, .. }: Parts, clock: Arc<TestClock>) -> Arc<Self> {
        Arc::new(Self { queue, store, clock, state: Mutex::default(), commits: Default::default() })
    }

    /// `store`, `commit`, `hide`, `delete`, `delivery`, `send` and a queue's name, or the `bytes` committed.
    pub fn calls(&self, what: &str) -> usize {
        self.state.lock().calls.get(what).copied().unwrap_or(0)
    }

    pub fn set_down(&self, what: &str, down: bool) {
        let all = &mut self.state.lock().down;
        _ = if down { all.insert(what.into()) } else { all.remove(what) };
    }

    pub fn deliver_twice(&self) {
        self.state.lock().twice = true;
    }

    fn call(&self, what: &str) -> Result<()> {
        let mut state = self.state.lock();
        *state.calls.entry(what.into()).or_default() += 1;
        if state.down.contains(what) {
            bail!("{what} is down");
        }
        Ok(())
    }

    fn refused(&self, what: &str, count: usize) -> Option<Vec<Result<()>>> {
        self.call(what).err().map(|error| (0..count).map(|_| bail!("{error}")).collect())
    }

    async fn release_due(&self, queue: &str) {
        let now = self.clock.now();
        let (messages, receipts): (Vec<_>, Vec<_>) = {
            let State { delayed, hidden, .. } = &mut *self.state.lock();
            let messages = delayed
                .extract_if(.., |(due, to, _)| *due <= now && to == queue)
                .map(|(.., message)| message)
                .collect();
            (
                messages,
                hidden
                    .extract_if(|_, (due, of)| *due <= now && of == queue)
                    .map(|(receipt, _)| (receipt, Duration::ZERO))
                    .collect(),
            )
        };
        self.queue
            .send(queue, messages)
            .await
            .into_iter()
            .chain(self.queue.hide(queue, receipts).await)
            .for_each(Result::unwrap);
    }
}

#[async_trait]
impl Queue for Spy {
    fn call_limits(&self) -> CallLimits {
        self.queue.call_limits()
    }

    async fn send(&self, queue: &str, mut messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let (count, now) = (messages.len(), self.clock.now());
        assert!(
            messages
                .iter()
                .all(|message| message.delay <= 15 * MINUTE && message.body.len() <= 1 << 20)
        );
        if let Some(refused) = self.refused(&format!("send {queue}"), count) {
            return refused;
        }
        if self.state.lock().twice {
            messages.extend(messages.clone());
        }
        if !self.call_limits().metered {
            return self.queue.send(queue, messages).await.into_iter().take(count).collect();
        }
        self.state.lock().sent.extend(messages.iter().map(|message| (message.body.clone(), now)));
        let later = messages.extract_if(.., |message| !message.delay.is_zero());
        let later: Vec<_> = later
            .map(|message| {
                (now + message.delay, queue.into(), Outgoing { delay: Duration::ZERO, ..message })
            })
            .collect();
        self.state.lock().delayed.extend(later);
        self.queue.send(queue, messages).await.into_iter().for_each(Result::unwrap);
        (0..count).map(|_| Ok(())).collect()
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>> {
        let metered = self.call_limits().metered;
        if metered {
            self.release_due(queue).await;
        }
        let mut deliveries = self
            .queue
            .receive(
                queue,
                most,
                wait.min(jobwick::time::SECOND),
                if metered { HOUR } else { visibility },
            )
            .await?;
        let (mut state, now) = (self.state.lock(), self.clock.now());
        *state.calls.entry("delivery".into()).or_default() += deliveries.len();
        for delivery in deliveries.iter_mut().filter(|_| metered) {
            state.hidden.insert(delivery.receipt.clone(), (now + visibility, queue.into()));
            delivery.sent = state.sent.get(&delivery.body).copied().unwrap_or(now);
        }
        Ok(deliveries)
    }

    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>> {
        if let Some(refused) = self.refused("delete", receipts.len()) {
            return refused;
        }
        receipts.iter().for_each(|receipt| drop(self.state.lock().hidden.remove(receipt)));
        self.queue.delete(queue, receipts).await
    }

    async fn hide(&self, queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>> {
        assert!(entries.iter().all(|(_, wait)| *wait < 12 * HOUR));
        if let Some(refused) = self.refused("hide", entries.len()) {
            return refused;
        }
        if !self.call_limits().metered {
            return self.queue.hide(queue, entries).await;
        }
        let hide = |(receipt, wait)| {
            self.state.lock().hidden.insert(receipt, (self.clock.now() + wait, queue.into()));
            Ok(())
        };
        entries.into_iter().map(hide).collect()
    }

    fn browser(&self) -> Option<&dyn Browse> {
        self.queue.browser()
    }

    fn inboxes(&self) -> Vec<Arc<dyn Inbox>> {
        self.queue.inboxes()
    }

    async fn transfer(
        &self,
        inbox: &dyn Inbox,
        receipts: Vec<Vec<u8>>,
        messages: BTreeMap<String, Vec<Outgoing>>,
    ) -> Result<()> {
        self.call("transfer")?;
        self.queue.transfer(inbox, receipts, messages).await
    }

    async fn wait_for_arrivals(&self, wait: Duration) {
        self.queue.wait_for_arrivals(wait).await;
    }

    async fn in_use(&self) -> Result<Vec<String>> {
        self.queue.in_use().await
    }

    async fn state(&self, queue: &str) -> Result<QueueState> {
        let delayed =
            self.state.lock().delayed.iter().filter(|(_, to, _)| to == queue).count() as u64;
        let state = self.queue.state(queue).await?;
        Ok(QueueState { delayed: state.delayed + delayed, ..state })
    }
}

#[async_trait]
impl Store for Spy {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.call("store")?;
        self.store.get(key).await
    }

    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>> {
        self.call("store")?;
        self.store.scan(partition, range, most).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit> {
        self.call("store").and(self.call("commit"))?;
        *self.state.lock().calls.entry("bytes".into()).or_default() +=
            writes.iter().map(Write::size).sum::<usize>();
        drop(self.commits.read().await);
        self.store.commit(writes).await
    }

    fn most_writes(&self) -> usize {
        self.store.most_writes()
    }

    fn releases(&self) -> Option<Arc<dyn jobwick::backend::ReleaseStore>> {
        self.store.releases()
    }
}
