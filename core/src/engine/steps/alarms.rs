//! Wakes jobs at a time. Alarms sort by their time, so a look reads only those that are near.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::sleepers::Sleepers;
use crate::backend::{Key, Range, Write};
use crate::engine::records::{Kept, keys, put};
use crate::job::{Envelope, JournalId, Signal, Topic, json, new_id};
use crate::time::{SECOND, Time};

/// A worker looks again within this time, so it need know of no alarm beyond it.
const HORIZON: Duration = SECOND.saturating_mul(5);
const PAGE: usize = 250;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Alarm {
    /// A sleep's end, or a timeout.
    Wait(JournalId),
    /// An event is stored, and those who wait for it may not all have been woken.
    Event(Topic),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    at: Time,
    alarm: Alarm,
}

impl Alarm {
    /// `name` tells it from others of its time.
    pub fn write(self, at: Time, name: &str) -> Write {
        put(keys::alarm(at, name), &Stored { at, alarm: self })
    }
}

/// How this process keeps the time of alarms.
#[derive(Default)]
pub struct AlarmClock {
    /// Rings when this process sets an alarm that is sooner than its next look.
    pub rescheduled: Notify,
    /// The first alarm that it knows to come.
    next: Mutex<Option<Time>>,
    plan_ahead: Mutex<Duration>,
}

impl AlarmClock {
    /// For a process that cannot wait, as on Lambda. An alarm that is this near is sent as a
    /// delayed message, so the queue keeps its time.
    pub fn plan_ahead(&self, by: Duration) {
        *self.plan_ahead.lock() = by;
    }

    /// Says whether `at` is the first that it knows of.
    fn expect(&self, at: Time) -> bool {
        let mut next = self.next.lock();
        let is_first = next.is_none_or(|next| at < next);
        if is_first {
            *next = Some(at);
        }
        is_first
    }
}

fn due_by(time: Time) -> Range {
    Range { before: Some((time + Duration::from_millis(1)).sortable()), ..Range::default() }
}

impl Sleepers {
    /// Sees to it that an alarm which has just been set rings on time.
    pub(super) async fn expect_alarm(&self, journal: JournalId, at: Time) {
        let wait = at - self.records.now();
        let plan_ahead = *self.alarms.plan_ahead.lock();
        if wait < plan_ahead {
            if let Err(error) = self.send_ahead(vec![(journal, at)]).await {
                tracing::warn!("a job sleeps on until the next tick: {error:#}");
            }
        } else if wait <= HORIZON && self.alarms.expect(at) {
            self.alarms.rescheduled.notify_one();
        }
    }

    async fn send_ahead(&self, alarms: Vec<(JournalId, Time)>) -> Result<()> {
        let now = self.records.now();
        let message = |(journal, at)| Envelope {
            not_before: Some(at),
            ..Envelope::of_signal(new_id(), Signal::Alarm(journal), json(&()), now)
        };
        let messages: Vec<_> = alarms.into_iter().map(message).collect();
        self.outbox.dispatch(&messages).await.into_iter().collect()
    }

    /// Rings the alarms that are due. Returns the next time at which it knows that one will be.
    pub async fn ring_alarms(&self) -> Result<Option<Time>> {
        *self.alarms.next.lock() = None;
        let shards = keys::alarm_partitions().map(|partition| self.ring_shard(partition));
        join_all(shards).await.into_iter().collect::<Result<()>>()?;
        Ok(*self.alarms.next.lock())
    }

    async fn ring_shard(&self, partition: String) -> Result<()> {
        let plan_ahead = *self.alarms.plan_ahead.lock();
        let now = self.records.now();
        let near = due_by(now + plan_ahead.max(HORIZON));
        let mut alarms = self.records.scan::<Stored>(&partition, near).by(PAGE);
        loop {
            let page = alarms.page().await?;
            let is_full = page.len() == PAGE;
            let (due, coming): (Vec<_>, Vec<_>) = page.into_iter().partition(|kept| kept.at <= now);
            if due.is_empty() && coming.is_empty() {
                return Ok(());
            }
            self.ring(&partition, due).await?;
            // The caller comes back at once for the rest of a backlog.
            let next = coming.first().map(|kept| kept.at).or(is_full.then_some(now));
            next.into_iter().for_each(|next| _ = self.alarms.expect(next));
            if plan_ahead.is_zero() || is_full && coming.is_empty() {
                return Ok(());
            }
            let of_wait = |kept: Kept<Stored>| match kept.value {
                Stored { at, alarm: Alarm::Wait(journal) } => Some((journal, at)),
                _ => None,
            };
            self.send_ahead(coming.into_iter().filter_map(of_wait).collect()).await?;
        }
    }

    async fn ring(&self, partition: &str, due: Vec<Kept<Stored>>) -> Result<()> {
        let (mut journals, mut removals) = (Vec::new(), Vec::new());
        for Kept { value, sort, .. } in due {
            let is_done = match value.alarm {
                Alarm::Wait(journal) => {
                    journals.push(journal);
                    true
                }
                Alarm::Event(topic) => self.wake_waiters(&topic).await?.is_done,
            };
            if is_done {
                removals.push(Write::delete(Key::new(partition, sort)));
            } else {
                self.alarms.expect(value.at);
            }
        }
        // A wake-up removes its own alarm. If each has, none is left over.
        if self.settle_all(journals).await? < removals.len() {
            self.records.write(removals).await?;
        }
        Ok(())
    }

    /// Whether a job is to be woken within `time`.
    pub async fn has_alarm_within(&self, time: Duration) -> Result<bool> {
        let near = due_by(self.records.now() + time);
        for partition in keys::alarm_partitions() {
            if !self.records.store.scan(&partition, &near, 1).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
