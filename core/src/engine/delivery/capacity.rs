//! How many attempts may run at once in this process, and until when.
//!
//! Each delivery has a permit. It holds a slot only while its plugin runs, so one that waits for a
//! rate limit or for the store keeps no other job from running.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::slot_planner::SlotPlanner;
use crate::backend::FairGroup;
use crate::config::{JobType, QueueSpec};
use crate::job::Json;
use crate::limits::MIB;
use crate::time::SECOND;

pub struct Capacity {
    slots: Mutex<FreeSlots>,
    size: u32,
    /// The queues that this process serves, in the planner's order. Empty if it serves any.
    queues: Vec<String>,
    /// A worker that has fetched ahead, and then met slow jobs, gives the rest back after this long.
    patience: Duration,
    /// Where there is a deadline, a slot is a mebibyte, and a job takes as many as it may use.
    deadline: Option<Instant>,
    /// The longest attempt of each job type so far, where there is a deadline.
    longest: Mutex<HashMap<String, Duration>>,
    /// Held by the one job that runs although it may have killed a worker.
    suspect: Arc<Semaphore>,
    demand: AtomicUsize,
    /// Rings when the demand falls.
    pub eased: Notify,
}

struct FreeSlots {
    free: u32,
    waiting: SlotPlanner<Waiter>,
    /// Its turn has come, and it needs more slots than are free.
    next: Option<Waiter>,
    is_closed: bool,
    usage: Throughput,
}

struct Waiter {
    wanted: u32,
    reply: oneshot::Sender<Held>,
}

/// Totals since the start, by which a worker judges how far to fetch ahead.
#[derive(Debug, Clone, Copy, Default)]
pub struct Throughput {
    /// How often a permit has stopped asking for a slot, whether or not it had one.
    pub served: usize,
    /// How often slots have been held, and for how long.
    pub holds: u32,
    pub held_for: Duration,
}

/// Slots that go to the next in turn when this is dropped.
struct Held {
    capacity: Arc<Capacity>,
    count: u32,
    since: Instant,
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut slots = self.capacity.slots.lock();
        slots.free += self.count;
        slots.usage.holds = slots.usage.holds.wrapping_add(1);
        slots.usage.held_for += self.since.elapsed();
        self.capacity.pass_on(slots);
    }
}

impl Capacity {
    /// For jobs from any queue, with no weights.
    pub fn for_jobs(count: usize) -> Arc<Self> {
        Arc::new(Self::new(count as u32, [1]))
    }

    pub fn for_queues(count: usize, queues: &[&QueueSpec], metered: bool) -> Arc<Self> {
        Arc::new(Self {
            queues: queues.iter().map(|spec| spec.name.clone()).collect(),
            patience: if metered { 10 * SECOND } else { 2 * SECOND },
            ..Self::new(count as u32, queues.iter().map(|spec| spec.weight))
        })
    }

    pub fn until(deadline: Instant, memory: usize) -> Arc<Self> {
        Arc::new(Self { deadline: Some(deadline), ..Self::new((memory / MIB).max(1) as u32, [1]) })
    }

    fn new(size: u32, weights: impl IntoIterator<Item = u32>) -> Self {
        let slots = FreeSlots {
            free: size,
            waiting: SlotPlanner::new(weights),
            next: None,
            is_closed: false,
            usage: Throughput::default(),
        };
        Self {
            slots: Mutex::new(slots),
            size,
            queues: Vec::new(),
            patience: 10 * SECOND,
            deadline: None,
            longest: Mutex::default(),
            suspect: Arc::new(Semaphore::new(1)),
            demand: 0.into(),
            eased: Notify::new(),
        }
    }

    pub fn permit(self: &Arc<Self>) -> Permit {
        self.permit_for_queue(0)
    }

    /// `queue` is its place among those that the capacity was made for.
    pub fn permit_for_queue(self: &Arc<Self>, queue: usize) -> Permit {
        self.demand.fetch_add(1, SeqCst);
        let waited = self.deadline.is_some() && !self.longest.lock().is_empty();
        Permit { capacity: self.clone(), queue, counted: true, held: None, suspect: None, waited }
    }

    /// The permits that have a slot, or are about to ask for one.
    pub fn demand(&self) -> usize {
        self.demand.load(SeqCst)
    }

    pub fn throughput(&self) -> Throughput {
        self.slots.lock().usage
    }

    /// Turns away every job that has not started.
    pub fn close(&self) {
        let mut slots = self.slots.lock();
        slots.is_closed = true;
        slots.next = None;
        while slots.waiting.pop().is_some() {}
    }

    fn held(self: &Arc<Self>, count: u32) -> Held {
        Held { capacity: self.clone(), count, since: Instant::now() }
    }

    /// Gives free slots to those whose turn it is.
    fn pass_on(self: &Arc<Self>, mut slots: MutexGuard<FreeSlots>) {
        let mut served = Vec::new();
        while slots.free > 0
            && let Some(waiter) = slots.next.take().or_else(|| slots.waiting.pop())
        {
            if waiter.reply.is_closed() {
                continue;
            }
            if waiter.wanted > slots.free {
                slots.next = Some(waiter);
                break;
            }
            slots.free -= waiter.wanted;
            served.push(waiter);
        }
        // Slots that nobody takes come back through here, so the lock must be gone by then.
        drop(slots);
        for Waiter { wanted, reply } in served {
            let _ = reply.send(self.held(wanted));
        }
    }
}

pub struct Permit {
    capacity: Arc<Capacity>,
    queue: usize,
    counted: bool,
    held: Option<Held>,
    suspect: Option<OwnedSemaphorePermit>,
    /// It did not start with the invocation, so it has not had all of its time.
    pub waited: bool,
}

impl Permit {
    fn slots_for(&self, job: &JobType) -> u32 {
        match self.capacity.deadline {
            Some(_) => (job.memory.0.div_ceil(MIB) as u32).min(self.capacity.size),
            None => 1,
        }
    }

    /// How many jobs of the type this process has room for at once.
    pub fn most_at_once(&self, job: &JobType) -> u32 {
        self.capacity.size / self.slots_for(job).max(1)
    }

    pub fn serves(&self, queue: &str) -> bool {
        self.capacity.queues.is_empty() || self.capacity.queues.iter().any(|served| served == queue)
    }

    /// Takes the job's slot now, if it is free and nobody waits for it.
    pub fn reserve(&mut self, job: &JobType) {
        let wanted = self.slots_for(job);
        let mut slots = self.capacity.slots.lock();
        if !slots.is_closed
            && slots.free >= wanted
            && slots.next.is_none()
            && slots.waiting.is_empty()
        {
            slots.free -= wanted;
            drop(slots);
            self.held = Some(self.capacity.held(wanted));
        }
    }

    /// False if the job cannot start here.
    pub async fn acquire(&mut self, job: &JobType, payload: &Json) -> bool {
        if !std::mem::replace(&mut self.counted, true) {
            self.capacity.demand.fetch_add(1, SeqCst);
        }
        if self.held.is_some() {
            return true;
        }
        self.reserve(job);
        if self.held.is_none() {
            self.waited = true;
            let (reply, granted) = oneshot::channel();
            let waiter = Waiter { wanted: self.slots_for(job), reply };
            let group = FairGroup::of(job, payload);
            {
                let mut slots = self.capacity.slots.lock();
                if slots.is_closed {
                    return false;
                }
                slots.waiting.push(self.queue, group, waiter);
                self.capacity.pass_on(slots);
            }
            let give_up =
                self.capacity.deadline.unwrap_or_else(|| Instant::now() + self.capacity.patience);
            self.held = timeout_at(give_up, granted).await.ok().and_then(Result::ok);
        }
        self.held.is_some() && self.has_useful_time(job)
    }

    fn has_useful_time(&self, job: &JobType) -> bool {
        if self.capacity.deadline.is_none() || !self.waited {
            return !self.time_for(job).is_zero();
        }
        let expected = self.capacity.longest.lock().get(&job.name).copied().unwrap_or_default();
        self.time_for(job) >= expected.max(SECOND).min(job.timeout.0)
    }

    /// A job that kills its worker comes back together with its old neighbours, and all are
    /// suspects. One at a time runs, so that the others can finish. False if another is running.
    pub async fn take_suspects_turn(&mut self) -> bool {
        self.sleep(crate::random::up_to(SECOND)).await;
        let turn = timeout(SECOND / 4, self.capacity.suspect.clone().acquire_owned());
        self.suspect = turn.await.ok().and_then(Result::ok);
        self.suspect.is_some()
    }

    /// The job's timeout, or less if the deadline is nearer.
    pub fn time_for(&self, job: &JobType) -> Duration {
        let left = self.capacity.deadline.map(|deadline| deadline - Instant::now());
        left.map_or(job.timeout.0, |left| left.min(job.timeout.0))
    }

    pub fn note_attempt(&self, job: &JobType, took: Duration) {
        if self.capacity.deadline.is_some() {
            let mut longest = self.capacity.longest.lock();
            let longest = longest.entry(job.name.clone()).or_default();
            *longest = took.max(*longest);
        }
    }

    /// Sleeps without a slot, and not past the deadline.
    pub async fn sleep(&mut self, wait: Duration) {
        self.release();
        self.wait_for(tokio::time::sleep(wait)).await;
    }

    /// `None` if the deadline comes first. A slot that was reserved for the job is kept.
    pub async fn wait_for<T>(&mut self, event: impl Future<Output = T>) -> Option<T> {
        if self.held.is_none() {
            self.release();
        }
        let began = Instant::now();
        let outcome = match self.capacity.deadline {
            Some(deadline) => timeout_at(deadline, event).await.ok(),
            None => Some(event.await),
        };
        self.waited |= began.elapsed() > SECOND / 4;
        outcome
    }

    pub fn release(&mut self) {
        self.held = None;
        if std::mem::take(&mut self.counted) {
            self.capacity.demand.fetch_sub(1, SeqCst);
            self.capacity.slots.lock().usage.served += 1;
            self.capacity.eased.notify_one();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
    }
}
