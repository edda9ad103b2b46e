//! One simulated process's way to the world: every call takes time, and may fail or be its last.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;
use jobwick::backend::{
    CallLimits, Commit, Delivery, Key, Outgoing, Queue, QueueState, Range, Record, Store, Write,
};
use jobwick::config::Config;
use jobwick::engine::{Engine, Setup};
use jobwick::time::{Clock, SECOND, Time};
use parking_lot::Mutex;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cast::{self, Flow};
use super::cloud::{Queues, Table};
use super::ledger::Ledger;
use super::mixed::Settings;

/// 2030-01-01T00:00:10Z
const START: i64 = 1_893_456_010_000;
pub const CLOCK_JUMP: Duration = Duration::from_mins(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// As throttling and conflicts do.
    Before,
    /// It takes effect, and the reply is lost.
    After,
    /// It takes effect, and the process dies.
    Death,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Queue,
    Store,
    Channel,
    /// What the jobs call.
    Dependency,
}

#[derive(Debug, Clone, Default)]
pub struct Weather {
    /// The chance for each call of each [`Fault`], and for each message of a twin.
    pub faults: [f64; 3],
    pub twins: f64,
    /// How far a process's clock may be from the truth.
    pub skew: Duration,
    /// For this while, every process's clock is [`CLOCK_JUMP`] ahead.
    pub clock_jump: Option<std::ops::Range<Duration>>,
    /// Counted from the start.
    pub outages: Vec<(Part, std::ops::Range<Duration>)>,
    /// One fault, at the call with this number.
    pub planned: Option<(u64, Fault)>,
    /// After this, nothing more goes wrong.
    pub lasts: Duration,
}

pub struct State {
    pub rng: ChaCha8Rng,
    pub queues: Queues,
    pub table: Table,
    pub ledger: Ledger,
    calls: u64,
    /// The numbers of the calls that were more than an idle poll.
    pub busy_calls: Vec<u64>,
}

pub struct Universe {
    flows: Vec<Flow>,
    config: Mutex<Arc<Config>>,
    /// The processes that take up a changed config.
    processes: Mutex<Vec<(Weak<Link>, Weak<Engine>)>>,
    pub weather: Weather,
    pub state: Mutex<State>,
    began: Instant,
    changed: Notify,
}

impl Universe {
    pub fn new(seed: u64, flows: &[Flow], mixed: Settings, weather: Weather) -> Arc<Self> {
        let config = cast::config(flows, &mixed);
        jobwick::random::seed_this_thread(seed);
        let (rng, queues) = (ChaCha8Rng::seed_from_u64(seed), Queues::new(config.topology()));
        let state = Mutex::new(State {
            rng,
            queues,
            table: Table::default(),
            ledger: Ledger { settings: vec![(Time::default(), mixed)], ..Ledger::default() },
            calls: 0,
            busy_calls: Vec::new(),
        });
        Arc::new(Self {
            flows: flows.into(),
            config: Mutex::new(config.into()),
            processes: Mutex::default(),
            weather,
            state,
            began: Instant::now(),
            changed: Notify::new(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub fn settings(&self) -> Settings {
        self.state.lock().ledger.settings.last().unwrap().1.clone()
    }

    fn setup(&self, link: &Arc<Link>) -> Setup {
        let storage = Arc::default();
        Setup { config: self.config(), sandbox: link.clone(), channels: link.clone(), storage }
    }

    /// The processes reload one after another.
    pub async fn change_settings(&self, mixed: Settings, within: Duration) {
        *self.config.lock() = cast::config(&self.flows, &mixed).into();
        self.state.lock().ledger.settings.push((self.now(), mixed));
        self.processes.lock().retain(|(_, engine)| engine.strong_count() > 0);
        let processes = self.processes.lock().clone();
        for (link, engine) in &processes {
            tokio::time::sleep(within / processes.len() as u32).await;
            if let Some((link, engine)) = link.upgrade().zip(engine.upgrade()) {
                engine.reload(self.setup(&link));
            }
        }
    }

    pub fn is_near_a_clock_jump(&self) -> bool {
        let near = |jump: &std::ops::Range<Duration>| {
            (jump.start..jump.end + 40 * SECOND).contains(&self.age())
        };
        self.weather.clock_jump.as_ref().is_some_and(near)
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn now(&self) -> Time {
        Time::from_millis(START) + self.age()
    }

    pub fn up_to(&self, longest: Duration) -> Duration {
        longest.mul_f64(self.state.lock().rng.random())
    }

    pub fn is_down(&self, part: Part) -> bool {
        self.weather.outages.iter().any(|(down, when)| *down == part && when.contains(&self.age()))
    }

    /// A process starts. Nothing goes wrong for a `sheltered` one.
    pub fn boot(self: &Arc<Self>, sheltered: bool) -> (Arc<Link>, Arc<Engine>) {
        let ahead = if sheltered { self.weather.skew } else { self.up_to(2 * self.weather.skew) };
        let link = Arc::new(Link {
            universe: self.clone(),
            sheltered,
            ahead,
            dead: false.into(),
            died: Notify::new(),
        });
        let setup = self.setup(&link);
        let engine = Engine::new(setup, link.clone(), link.clone(), link.clone());
        self.processes.lock().push((Arc::downgrade(&link), Arc::downgrade(&engine)));
        (link, engine)
    }
}

pub struct Link {
    pub universe: Arc<Universe>,
    sheltered: bool,
    /// Less the skew, how far its clock is ahead.
    ahead: Duration,
    dead: AtomicBool,
    pub died: Notify,
}

impl Clock for Link {
    fn now(&self) -> Time {
        let Weather { skew, clock_jump, .. } = &self.universe.weather;
        let has_jumped =
            clock_jump.as_ref().is_some_and(|jump| jump.contains(&self.universe.age()));
        self.universe.now() + self.ahead - *skew
            + if has_jumped { CLOCK_JUMP } else { Duration::ZERO }
    }
}

impl Link {
    /// A dead process's tasks stop here for good.
    pub async fn pass(&self, time: Duration) {
        tokio::time::sleep(time).await;
        if self.dead.load(Relaxed) {
            std::future::pending().await
        }
    }

    /// `act` says whether the call was more than an idle poll.
    pub async fn call<T>(
        &self,
        part: Part,
        act: impl FnOnce(&mut State, Time) -> (T, bool),
    ) -> Result<T> {
        let Universe { weather, state, .. } = &*self.universe;
        self.pass(self.universe.up_to(SECOND / 100)).await;
        let (answer, fault) = {
            let state = &mut *state.lock();
            state.calls += 1;
            let stormy = self.universe.age() < weather.lasts;
            let by_chance = [Fault::Before, Fault::After, Fault::Death]
                .into_iter()
                .zip(weather.faults)
                .find(|(_, chance)| stormy && state.rng.random_bool(*chance));
            let planned =
                weather.planned.filter(|(call, _)| *call == state.calls).map(|(_, fault)| fault);
            let outage = self.universe.is_down(part).then_some(Fault::Before);
            let fault = outage
                .or(planned)
                .or(by_chance.map(|(fault, _)| fault))
                .filter(|_| !self.sheltered);
            state.ledger.faults += u32::from(fault.is_some());
            let is_error = matches!(fault, Some(Fault::Before | Fault::After));
            state.ledger.store_faults += u32::from(is_error && part == Part::Store);
            if fault == Some(Fault::Before) {
                bail!("{part:?} refused the call");
            }
            let (answer, busy) = act(state, self.universe.now());
            state.busy_calls.extend((busy && !self.sheltered).then_some(state.calls));
            (answer, fault)
        };
        if fault == Some(Fault::Death) {
            self.dead.store(true, Relaxed);
            self.died.notify_one();
        }
        self.pass(self.universe.up_to(SECOND / 100)).await;
        fault.map_or(Ok(answer), |_| Err(anyhow!("the reply was lost")))
    }

    async fn each<E>(
        &self,
        entries: Vec<E>,
        mut act: impl FnMut(&mut State, E, Time) -> Result<()>,
    ) -> Vec<Result<()>> {
        let count = entries.len();
        let act_on_all = |state: &mut State, now| {
            self.universe.changed.notify_waiters();
            (entries.into_iter().map(|entry| act(state, entry, now)).collect(), count > 0)
        };
        self.call(Part::Queue, act_on_all)
            .await
            .unwrap_or_else(|error| (0..count).map(|_| Err(anyhow!("{error}"))).collect())
    }
}

#[async_trait]
impl Queue for Link {
    fn call_limits(&self) -> CallLimits {
        CallLimits {
            batch: 10,
            calls: 4,
            longest_poll: 20 * SECOND,
            metered: true,
            heads_only: false,
        }
    }

    async fn send(&self, queue: &str, messages: Vec<Outgoing>) -> Vec<Result<()>> {
        let weather = &self.universe.weather;
        let send = |state: &mut State, message, now| {
            let twice = self.universe.age() < weather.lasts && state.rng.random_bool(weather.twins);
            state.ledger.faults += u32::from(twice);
            state.queues.send(queue, message, twice, now);
            Ok(())
        };
        self.each(messages, send).await
    }

    async fn receive(
        &self,
        queue: &str,
        most: usize,
        wait: Duration,
        visibility: Duration,
    ) -> Result<Vec<Delivery>> {
        let give_up = self.universe.now() + wait;
        loop {
            let (changed, now) = (self.universe.changed.notified(), self.universe.now());
            let (ready, next) = {
                let queues = &self.universe.state.lock().queues;
                (queues.state(queue, now).ready > 0, queues.next_visible(queue, now))
            };
            if ready || now >= give_up {
                let take = |state: &mut State, now| {
                    let mut taken =
                        state.queues.receive(queue, most, visibility, &mut state.rng, now);
                    for delivery in &mut taken {
                        delivery.received = self.now();
                        state.ledger.note_delivery(queue, &delivery.body);
                    }
                    (taken.clone(), !taken.is_empty())
                };
                let taken = self.call(Part::Queue, take).await?;
                if !taken.is_empty() || now >= give_up {
                    return Ok(taken);
                }
            }
            let _ =
                tokio::time::timeout(next.map_or(give_up, |next| next.min(give_up)) - now, changed)
                    .await;
        }
    }

    async fn delete(&self, queue: &str, receipts: Vec<String>) -> Vec<Result<()>> {
        self.each(receipts, |state, receipt, _| (state.queues.delete(queue, &receipt), Ok(())).1)
            .await
    }

    async fn hide(&self, queue: &str, entries: Vec<(String, Duration)>) -> Vec<Result<()>> {
        self.each(entries, |state, (receipt, wait), now| {
            state.queues.hide(queue, &receipt, wait, now)
        })
        .await
    }

    async fn state(&self, queue: &str) -> Result<QueueState> {
        self.call(Part::Queue, |state, now| (state.queues.state(queue, now), false)).await
    }
}

#[async_trait]
impl Store for Link {
    async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.call(Part::Store, |state, _| (state.table.get(key, self.now()), true)).await
    }

    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>> {
        let polled = matches!(
            partition,
            "alerts" | "switches" | "batches-unfinished" | "lines" | "workers" | "queues"
        );
        let scan = |state: &mut State, _| {
            let page = state.table.scan(partition, range, most, self.now());
            let busy = !page.is_empty() && !polled;
            (page, busy)
        };
        self.call(Part::Store, scan).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<Commit> {
        let is_heartbeat =
            writes.iter().all(|write| matches!(&*write.key.partition, "workers" | "queues"));
        let commit = |state: &mut State, _| {
            let joins = state.table.joins_in(&writes);
            let commit = state.table.commit(writes, self.now());
            state.ledger.note_joins(joins);
            (commit, !is_heartbeat)
        };
        self.call(Part::Store, commit).await
    }
}
