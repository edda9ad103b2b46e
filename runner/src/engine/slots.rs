//! Concurrency limits across workers. A slot is a lease, so a dead worker's slots come back.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Engine;
use super::admit::{Stop, limit_name, patience, sit};
use super::process::Case;
use super::rate::by_name;
use super::records::{Change, Records};
use crate::backend::Key;
use crate::batcher::{Batcher, Shape};
use crate::config::JobType;
use crate::job::new_id;
use crate::limits;
use crate::time::{SECOND, Time};

/// How long a job waits in the process for a slot, and how often it looks for one freed elsewhere.
const WAIT: Duration = Duration::from_secs(3);
const GLANCE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Slot {
    limit: String,
    token: String,
    lease: Duration,
}

#[derive(Clone, Copy)]
enum Request {
    Take { most: usize },
    Renew,
    Release,
}

type Holders = BTreeMap<String, Time>;

fn apply(holders: &mut Holders, slot: &Slot, request: Request, now: Time) -> bool {
    match request {
        Request::Take { most } if holders.len() >= most && !holders.contains_key(&slot.token) => {
            return false;
        }
        Request::Take { .. } | Request::Renew => {
            holders.insert(slot.token.clone(), now + slot.lease)
        }
        Request::Release => holders.remove(&slot.token),
    };
    true
}

pub(super) struct Slots {
    desk: Batcher<(Slot, Request), bool>,
    /// For each limit, the bell that its waiting jobs share.
    lines: Mutex<HashMap<String, Weak<Notify>>>,
}

impl Slots {
    pub fn new(records: &Records) -> Self {
        let records = records.clone();
        let desk = Batcher::new(
            Shape { size: 1000, calls: 1, linger: Duration::ZERO },
            move |asked: Vec<(Slot, Request)>| {
                let records = records.clone();
                by_name(
                    asked,
                    |(slot, _)| &slot.limit,
                    move |name, asked| {
                        let records = records.clone();
                        async move {
                            let serve = |holders: Option<Holders>, now| {
                                let mut holders = holders.unwrap_or_default();
                                holders.retain(|_, until| *until > now);
                                let answers: Vec<_> = asked
                                    .iter()
                                    .map(|(slot, request)| apply(&mut holders, slot, *request, now))
                                    .collect();
                                let change = match holders.values().max().copied() {
                                    _ if !answers.contains(&true) => Change::Keep,
                                    Some(last) => Change::Put(holders, Some(last)),
                                    None => Change::Delete,
                                };
                                (change, answers)
                            };
                            records
                                .update(&Key::new(format!("slots/{name}"), "holders"), serve)
                                .await
                        }
                    },
                )
            },
        );
        Self { desk, lines: Mutex::default() }
    }

    /// A place among the few jobs that may wait here for a slot.
    fn join_line(&self, limit: &str, most: usize) -> Option<Arc<Notify>> {
        let mut lines = self.lines.lock();
        lines.retain(|_, line| line.strong_count() > 0);
        let line = lines.get(limit).and_then(Weak::upgrade).unwrap_or_default();
        lines.insert(limit.into(), Arc::downgrade(&line));
        (Arc::strong_count(&line) <= most).then_some(line)
    }

    pub async fn keep(&self, slot: &Slot) -> Infallible {
        loop {
            tokio::time::sleep(slot.lease / 3).await;
            if let Err(error) = self.desk.submit((slot.clone(), Request::Renew)).await {
                tracing::warn!("cannot renew a concurrency slot: {error:#}");
            }
        }
    }

    pub async fn release(&self, slot: Slot) {
        // Queued first, so that the next job's request lands behind it, often in the same write.
        let released = self.desk.submit((slot.clone(), Request::Release));
        let line = self.lines.lock().get(&slot.limit).and_then(Weak::upgrade);
        line.inspect(|line| line.notify_one());
        if let Err(error) = released.await {
            tracing::warn!("a concurrency slot stays taken until its lease ends: {error:#}");
        }
    }
}

impl Engine {
    pub(super) async fn take_slot(&self, case: &mut Case<'_>, job: &JobType) -> Result<(), Stop> {
        let Some(most) = job.concurrency.map(|most| most as usize) else { return Ok(()) };
        let limit = limit_name(job, job.concurrency_key.as_ref(), &case.envelope.payload);
        let slot = Slot { limit, token: new_id(), lease: case.setup.config.backend.visibility.0 };
        let (give_up, mut line) = (Instant::now() + WAIT, None);
        while !self.slots.desk.submit((slot.clone(), Request::Take { most })).await? {
            line = line.or_else(|| self.slots.join_line(&slot.limit, 4 * most + 16));
            let Some(line) = line.as_ref().filter(|_| Instant::now() < give_up) else {
                // A long backlog must come back ever more rarely, or its cost grows as its square.
                // A full line shows one; an invocation sees too few jobs to tell.
                let (age, crowded) = (
                    self.now() - case.envelope.since,
                    line.is_none() || case.ticket.has_deadline(),
                );
                let window = if crowded {
                    (age / 4).clamp(SECOND, limits::QUEUE_DELAY)
                } else {
                    patience(age)
                };
                return Err(Stop::Wait(crate::random::up_to(window).max(GLANCE)));
            };
            tokio::select! {
                biased;
                () = case.ticket.rest(GLANCE) => {}
                () = line.notified() => {}
            }
            sit(case, job).await?;
        }
        case.slot = Some(slot);
        Ok(())
    }
}
