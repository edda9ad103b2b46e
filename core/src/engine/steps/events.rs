//! Events. A topic keeps its events in order until they expire, and each job reads it for itself.
//! So an event reaches every job that waits, and one that comes to its wait later.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::alarms::Alarm;
use super::entry::WaitEnd;
use super::sleepers::Sleepers;
use crate::backend::{Commit, Condition, Key, Range, Write};
use crate::engine::records::{Contention, Records, keys, put, unchanged};
use crate::job::{Awaited, Envelope, JournalId, Json, Topic, Wait, new_id};
use crate::time::{MINUTE, Time};

/// Its sender wakes about this many jobs, and leaves the rest to the workers.
const WOKEN_AT_ONCE: usize = 1000;
const TOPICS_AT_ONCE: usize = 32;

#[derive(Serialize, Deserialize)]
struct StoredEvent {
    sent: Time,
    stored: Time,
    payload: Json,
}

/// The place of a topic's last event. The next goes after it, whatever its sender's clock says.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Head {
    time: Time,
    number: u32,
}

impl Head {
    fn after(last: Option<Self>, time: Time) -> Self {
        match last {
            Some(last) if last.time >= time => Self { number: last.number + 1, ..last },
            _ => Self { time, number: 0 },
        }
    }

    fn sort(self) -> String {
        format!("{}{} {:010}", keys::EVENT, self.time.sortable(), self.number)
    }
}

pub(super) fn topic_of(wait: &Wait) -> Option<Topic> {
    let Awaited::Event(subscription) = &wait.on else { return None };
    Some(Topic { name: wait.name.clone(), key: subscription.key.clone() })
}

/// The first event that the wait may take.
pub(super) async fn next_event(records: &Records, wait: &Wait) -> Result<Option<WaitEnd>> {
    let (Some(topic), Awaited::Event(subscription)) = (topic_of(wait), &wait.on) else {
        return Ok(None);
    };
    let from_acceptance = format!("{}{}", keys::EVENT, subscription.since.sortable());
    let after = subscription.after.clone().max(Some(from_acceptance));
    let range = Range { after, ..Range::prefix(keys::EVENT) };
    let mut events = records.scan::<StoredEvent>(keys::topic(&topic), range).by(4);
    while let Some(event) = events.next().await? {
        // The second test needs no trust in the clock of whoever sent the job.
        let is_new = event.sent >= subscription.since || event.stored > wait.started;
        if is_new {
            let is_in_time = wait.until.is_none_or(|until| event.sent <= until);
            let end = WaitEnd::Event { sort: event.sort, payload: event.value.payload };
            return Ok(is_in_time.then_some(end));
        }
    }
    Ok(None)
}

pub(super) struct Woken {
    pub count: usize,
    /// False if more jobs may wait for an event that has come.
    pub is_done: bool,
}

impl Sleepers {
    /// Stores each event, unless its topic has one with its id, and wakes those who wait for it.
    /// Returns how many jobs it has woken itself. After an error it can be repeated.
    pub async fn send_events(&self, events: Vec<Envelope>) -> Result<usize> {
        let mut by_topic = IndexMap::<Topic, Vec<Envelope>>::new();
        for event in events {
            if let Some(topic) = event.topic() {
                by_topic.entry(topic.clone()).or_default().push(event);
            }
        }
        let sends = stream::iter(by_topic).map(|(topic, events)| self.send_on(topic, events));
        let woken: Vec<_> = sends.buffered(TOPICS_AT_ONCE).try_collect().await?;
        Ok(woken.into_iter().sum())
    }

    async fn send_on(&self, topic: Topic, events: Vec<Envelope>) -> Result<usize> {
        // If this process dies, the alarm has a worker wake them.
        let now = self.records.now();
        let reminder = Alarm::Event(topic.clone()).write(now + MINUTE, &new_id());
        for event in events {
            self.store_event(&topic, event, &reminder).await?;
        }
        let Woken { count, is_done } = self.wake_waiters(&topic).await?;
        let rest = (!is_done).then(|| Alarm::Event(topic).write(now, &new_id()));
        let writes = rest.into_iter().chain([Write::delete(reminder.key)]);
        if self.records.store.commit_unsynced(writes.collect()).await.is_ok() && !is_done {
            self.alarms.rescheduled.notify_one();
        }
        Ok(count)
    }

    async fn store_event(&self, topic: &Topic, event: Envelope, reminder: &Write) -> Result<()> {
        let mut contention = Contention::default();
        loop {
            let last = self.records.get::<Head>(&keys::topic_head(topic)).await?;
            let now = self.records.now();
            let head = Head::after(last.as_deref().copied(), now.max(event.since));
            let stored =
                StoredEvent { sent: event.since, stored: now, payload: event.payload.clone() };
            let expires = now + self.setup.config().event_expiry.0;
            let writes = vec![
                put(keys::event_id(topic, &event.id), &()).until(expires).when(Condition::Absent),
                put(keys::topic_head(topic), &head).until(expires).when(unchanged(last.as_ref())),
                put(Key::new(keys::topic(topic), head.sort()), &stored).until(expires),
                reminder.clone(),
            ];
            match self.records.store.commit(writes).await? {
                Commit::Refused(places) if !places.contains(&0) => contention.lost().await?,
                _ => return Ok(()),
            }
        }
    }

    pub(super) async fn wake_waiters(&self, topic: &Topic) -> Result<Woken> {
        let range = Range::prefix(keys::WAITER);
        let mut waiters = self.records.scan::<JournalId>(keys::topic(topic), range);
        let mut count = 0;
        while count < WOKEN_AT_ONCE {
            let page = waiters.page().await?;
            if page.is_empty() {
                return Ok(Woken { count, is_done: true });
            }
            count += self.settle_all(page.into_iter().map(|kept| kept.value).collect()).await?;
        }
        Ok(Woken { count, is_done: false })
    }
}
