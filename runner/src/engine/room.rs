//! How many attempts may run at once in this process, and until when.
//!
//! A delivery holds a ticket. It sits only while its plugin runs, so one that waits for a rate
//! limit or for the store keeps no other job from running.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::config::JobType;
use crate::limits::MIB;
use crate::time::SECOND;

/// A worker that fetched ahead, and then met slow jobs, gives the rest back after this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Room {
    seats: Arc<Semaphore>,
    size: u32,
    /// In a room with a deadline, a seat is a mebibyte, and a job takes as many as it may use.
    deadline: Option<Instant>,
    /// The longest attempt of each job type so far, where there is a deadline.
    longest: Mutex<HashMap<String, Duration>>,
    /// Held by the job that runs alone.
    solo: Arc<Semaphore>,
    demand: AtomicUsize,
    served: AtomicUsize,
    /// Rings when the demand falls.
    pub eased: Notify,
}

impl Room {
    pub fn for_jobs(count: usize) -> Arc<Self> {
        Self::new(count as u32, None)
    }

    pub fn until(deadline: Instant, memory: usize) -> Arc<Self> {
        Self::new((memory / MIB).max(1) as u32, Some(deadline))
    }

    fn new(size: u32, deadline: Option<Instant>) -> Arc<Self> {
        let (seats, solo) = (Arc::new(Semaphore::new(size as usize)), Arc::new(Semaphore::new(1)));
        Arc::new(Self {
            seats,
            size,
            deadline,
            longest: Mutex::default(),
            solo,
            demand: 0.into(),
            served: 0.into(),
            eased: Notify::new(),
        })
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        self.demand.fetch_add(1, SeqCst);
        let waited = self.deadline.is_some() && !self.longest.lock().is_empty();
        Ticket { room: self.clone(), counted: true, seat: None, solo: None, waited }
    }

    /// The tickets that have a seat, or are about to ask for one.
    pub fn demand(&self) -> usize {
        self.demand.load(SeqCst)
    }

    /// How often a ticket has stood up so far.
    pub fn served(&self) -> usize {
        self.served.load(SeqCst)
    }

    /// Turns away every job that has not started.
    pub fn close(&self) {
        self.seats.close();
    }
}

pub struct Ticket {
    room: Arc<Room>,
    counted: bool,
    seat: Option<OwnedSemaphorePermit>,
    solo: Option<OwnedSemaphorePermit>,
    /// It did not start with the invocation, so it has not had all of its time.
    pub(super) waited: bool,
}

impl Ticket {
    fn seats_for(&self, job: &JobType) -> u32 {
        match self.room.deadline {
            _ if self.solo.is_some() => self.room.size,
            Some(_) => (job.memory.0.div_ceil(MIB) as u32).min(self.room.size),
            None => 1,
        }
    }

    /// Takes the job's seat now, if it is free.
    pub fn reserve(&mut self, job: &JobType) {
        self.seat = self.room.seats.clone().try_acquire_many_owned(self.seats_for(job)).ok();
    }

    /// False if the job cannot start here.
    pub(super) async fn sit(&mut self, job: &JobType) -> bool {
        if !std::mem::replace(&mut self.counted, true) {
            self.room.demand.fetch_add(1, SeqCst);
        }
        if self.seat.is_some() {
            return true;
        }
        self.reserve(job);
        let (room, wanted) = (&self.room, self.seats_for(job));
        if self.seat.is_none() {
            self.waited = true;
            let wait = room.seats.clone().acquire_many_owned(wanted);
            self.seat = match room.deadline {
                Some(deadline) => {
                    tokio::time::timeout_at(deadline, wait).await.ok().and_then(Result::ok)
                }
                None if self.solo.is_some() => wait.await.ok(),
                None => tokio::time::timeout(PATIENCE, wait).await.ok().and_then(Result::ok),
            };
        }
        self.seat.is_some() && self.has_useful_time(job)
    }

    fn has_useful_time(&self, job: &JobType) -> bool {
        if self.room.deadline.is_none() || !self.waited {
            return !self.time_for(job).is_zero();
        }
        let expected = self.room.longest.lock().get(&job.name).copied().unwrap_or_default();
        self.time_for(job) >= expected.max(SECOND).min(job.timeout.0)
    }

    /// Makes the next `sit` take every seat. False if another job already runs alone.
    pub(super) async fn ask_for_solitude(&mut self) -> bool {
        // A job that kills its worker and its old neighbours come back together. A random
        // order, and stepping aside, let the neighbours finish.
        self.rest(crate::random::up_to(SECOND)).await;
        let turn = tokio::time::timeout(SECOND / 4, self.room.solo.clone().acquire_owned());
        self.solo = turn.await.ok().and_then(Result::ok);
        self.solo.is_some()
    }

    pub(super) fn has_deadline(&self) -> bool {
        self.room.deadline.is_some()
    }

    /// The job's timeout, or less if the deadline is nearer.
    pub(super) fn time_for(&self, job: &JobType) -> Duration {
        self.room
            .deadline
            .map_or(job.timeout.0, |deadline| (deadline - Instant::now()).min(job.timeout.0))
    }

    pub(super) fn note_attempt(&self, job: &JobType, took: Duration) {
        if self.room.deadline.is_some() {
            let mut longest = self.room.longest.lock();
            let longest = longest.entry(job.name.clone()).or_default();
            *longest = took.max(*longest);
        }
    }

    /// Sleeps without a seat, and not past the deadline.
    pub(super) async fn rest(&mut self, wait: Duration) {
        self.stand();
        self.waited = true;
        let end = Instant::now() + wait;
        tokio::time::sleep_until(self.room.deadline.map_or(end, |deadline| deadline.min(end)))
            .await;
    }

    pub(super) fn stand(&mut self) {
        self.seat = None;
        if std::mem::take(&mut self.counted) {
            self.room.demand.fetch_sub(1, SeqCst);
            self.room.served.fetch_add(1, SeqCst);
            self.room.eased.notify_one();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.stand();
    }
}
