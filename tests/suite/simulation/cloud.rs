//! SQS and DynamoDB in memory, on simulated time. It enforces the limits that LocalStack lets pass.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jobwick::backend::{
    COMMIT_BYTES, Commit, Condition, Counts, Delivery, Key, Op, Outgoing, QueueState, Range,
    Record, Version, Write,
};
use jobwick::config::Topology;
use jobwick::job::Envelope;
use jobwick::time::{HOUR, MINUTE, Time};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

#[derive(Clone)]
struct Message {
    id: u64,
    body: String,
    group: Option<String>,
    sent: Time,
    visible: Time,
    received: Time,
    receives: u32,
}

pub struct Queues {
    topology: Topology,
    messages: BTreeMap<String, Vec<Message>>,
    /// Dedup ids, and when each was seen.
    seen: BTreeMap<String, Time>,
    count: u64,
    /// With this many messages in flight, a queue delivers no more.
    pub most_in_flight: u64,
}

impl Queues {
    pub fn new(topology: Topology) -> Self {
        Self {
            messages: topology.all().map(|spec| (spec.name.clone(), Vec::new())).collect(),
            topology,
            seen: BTreeMap::new(),
            count: 0,
            most_in_flight: 120_000,
        }
    }

    fn of(&mut self, queue: &str) -> &mut Vec<Message> {
        self.messages.get_mut(queue).unwrap()
    }

    pub fn send(&mut self, queue: &str, message: Outgoing, twice: bool, now: Time) {
        let fifo = self.topology.get(queue).unwrap().fifo;
        assert!(
            (1..=1 << 20).contains(&message.body.len()) && message.delay <= 15 * MINUTE,
            "SQS would refuse this message"
        );
        if fifo {
            assert!(
                message.delay.is_zero() && message.group.is_some(),
                "a FIFO queue would refuse this message"
            );
            if self
                .seen
                .insert(message.dedup.unwrap(), now)
                .is_some_and(|seen| now - seen < 5 * MINUTE)
            {
                return;
            }
        }
        self.count += 1;
        let group = if fifo { message.group } else { message.fair.map(|group| group.id()) };
        let message = Message {
            id: self.count,
            body: message.body,
            group,
            sent: now,
            visible: now + whole_seconds(message.delay),
            received: now,
            receives: 0,
        };
        self.of(queue).extend(vec![message; if twice && !fifo { 2 } else { 1 }]);
    }

    /// A standard queue gives its messages in any order.
    pub fn receive(
        &mut self,
        queue: &str,
        most: usize,
        visibility: Duration,
        rng: &mut ChaCha8Rng,
        now: Time,
    ) -> Vec<Delivery> {
        let spec = self.topology.get(queue).unwrap().clone();
        let mut deliveries = Vec::new();
        let room = self.most_in_flight.saturating_sub(self.state(queue, now).hidden);
        while deliveries.len() < most.min(10).min(room as usize) {
            let messages = self.of(queue);
            let is_head = |place: usize| {
                !spec.fifo
                    || messages[..place]
                        .iter()
                        .all(|earlier| earlier.group != messages[place].group)
            };
            let ready: Vec<_> = (0..messages.len())
                .filter(|&place| messages[place].visible <= now && is_head(place))
                .take(20)
                .collect();
            if ready.is_empty() {
                break;
            }
            let place = ready[rng.random_range(0..ready.len())];
            assert!(
                now - messages[place].sent < spec.retention(),
                "SQS would have dropped a message"
            );
            if spec.max_receives.is_some_and(|most| messages[place].receives >= most) {
                let redriven = messages.remove(place);
                self.of(spec.dlq()).push(redriven);
                continue;
            }
            let message = &mut messages[place];
            (message.receives, message.received, message.visible) =
                (message.receives + 1, now, now + whole_seconds(visibility));
            let Message { id, body, group, sent, receives, .. } = message.clone();
            deliveries.push(Delivery {
                message_id: format!("message-{id}"),
                receipt: receipt(message),
                body,
                receives,
                sent,
                received: now,
                group,
            });
        }
        deliveries
    }

    /// A stale receipt deletes nothing, and gets no error.
    pub fn delete(&mut self, queue: &str, given: &str) {
        let messages = self.of(queue);
        messages
            .iter()
            .position(|message| receipt(message) == given)
            .map(|place| messages.remove(place));
    }

    pub fn hide(&mut self, queue: &str, given: &str, wait: Duration, now: Time) -> Result<()> {
        let Some(message) = self.of(queue).iter_mut().find(|message| receipt(message) == given)
        else {
            bail!("ReceiptHandleIsInvalid")
        };
        assert!(now + wait - message.received <= 12 * HOUR, "SQS would refuse this visibility");
        ensure!(message.visible > now, "MessageNotInflight");
        message.visible = now + whole_seconds(wait);
        Ok(())
    }

    pub fn state(&self, queue: &str, now: Time) -> QueueState {
        let (spec, messages) = (self.topology.get(queue).unwrap(), &self.messages[queue]);
        let ready = messages.iter().filter(|message| message.visible <= now).count() as u64;
        let in_flight =
            messages.iter().filter(|message| message.visible > now && message.receives > 0);
        let hidden = in_flight.count() as u64;
        QueueState {
            ready,
            hidden,
            delayed: messages.len() as u64 - ready - hidden,
            most_hidden: Some(self.most_in_flight),
            max_receives: spec.max_receives,
            retention: Some(spec.retention()),
            ..Default::default()
        }
    }

    pub fn next_visible(&self, queue: &str, now: Time) -> Option<Time> {
        self.messages[queue]
            .iter()
            .map(|message| message.visible)
            .filter(|visible| *visible > now)
            .min()
    }

    pub fn is_empty(&self) -> bool {
        self.messages.values().all(Vec::is_empty)
    }
}

fn receipt(message: &Message) -> String {
    format!("{}/{}/{}", message.id, message.receives, message.received.millis())
}

fn whole_seconds(duration: Duration) -> Duration {
    Duration::from_secs(duration.as_millis().div_ceil(1000) as u64)
}

fn jobs_of_page(key: &Key, page: &[u8]) -> Vec<(String, Envelope)> {
    let (_, jobs): (u32, Vec<Envelope>) = serde_json::from_slice(page).unwrap();
    jobs.into_iter().map(|job| (key.partition.clone(), job)).collect()
}

/// It never deletes what has expired.
#[derive(Default)]
pub struct Table {
    items: BTreeMap<Key, (Record, Option<Time>)>,
    versions: i64,
    /// Read and write units, by second and partition.
    pub units: BTreeMap<(i64, String), (usize, usize)>,
    pub metered: bool,
}

impl Table {
    fn charge(&mut self, partition: &str, reads: usize, writes: usize, now: Time) {
        if self.metered {
            let units = self.units.entry((now.millis() / 1000, partition.into())).or_default();
            *units = (units.0 + reads, units.1 + writes);
        }
    }

    fn live(&self, key: &Key, now: Time) -> Option<&Record> {
        self.items
            .get(key)
            .filter(|(_, expires)| expires.is_none_or(|expires| expires > now))
            .map(|(record, _)| record)
    }

    fn under(&self, prefix: &'static str) -> impl Iterator<Item = (&Key, &Record)> {
        let from = self.items.range(Key::new(prefix, "")..);
        from.take_while(move |(key, _)| key.partition.starts_with(prefix))
            .map(|(key, (record, _))| (key, record))
    }

    /// Whether any job waits in a line or a timer, or sleeps.
    pub fn holds_jobs(&self) -> bool {
        ["line/", "timers/", "sleeping/"]
            .into_iter()
            .any(|place| self.under(place).next().is_some())
    }

    /// Each with the name of its line.
    pub fn jobs_in_lines(&self) -> Vec<(String, Envelope)> {
        self.under("line/").flat_map(|(key, record)| jobs_of_page(key, &record.value)).collect()
    }

    /// The jobs that these writes add to lines. Only a new page has no condition.
    pub fn joins_in(&self, writes: &[Write]) -> Vec<(String, Envelope)> {
        let is_new_page = |write: &&Write| {
            write.key.partition.starts_with("line/") && write.condition == Condition::Any
        };
        let jobs = |write: &Write| match &write.op {
            Op::Put { value, .. } => jobs_of_page(&write.key, value),
            _ => Vec::new(),
        };
        writes.iter().filter(is_new_page).flat_map(jobs).collect()
    }

    pub fn get(&mut self, key: &Key, now: Time) -> Option<Record> {
        self.charge(&key.partition, 1, 0, now);
        self.live(key, now).cloned()
    }

    pub fn scan(&mut self, partition: &str, range: &Range, most: usize, now: Time) -> Vec<Record> {
        let from = Key::new(partition, range.after.clone().unwrap_or_default());
        let to = Key::new(
            partition,
            range.before.clone().unwrap_or_else(|| char::MAX.to_string().repeat(2)),
        );
        if from >= to {
            return Vec::new();
        }
        let within = self.items.range((Bound::Excluded(&from), Bound::Excluded(&to)));
        let live = within.filter_map(|(key, _)| self.live(key, now));
        let page: Vec<_> = match range.backwards {
            true => live.rev().take(most).cloned().collect(),
            false => live.take(most).cloned().collect(),
        };
        self.charge(
            partition,
            page.iter().map(|record| record.value.len() + 64).sum::<usize>().div_ceil(4096).max(1),
            0,
            now,
        );
        page
    }

    pub fn commit(&mut self, writes: Vec<Write>, now: Time) -> Commit {
        let distinct: std::collections::BTreeSet<_> =
            writes.iter().map(|write| &write.key).collect();
        assert!(
            distinct.len() == writes.len()
                && writes.len() <= 64
                && writes.iter().map(Write::size).sum::<usize>() <= COMMIT_BYTES,
            "the store would refuse this commit"
        );
        for write in &writes {
            self.charge(
                &write.key.partition,
                0,
                (write.size() + 100).div_ceil(1024) * writes.len().min(2),
                now,
            );
        }
        let holds = |write: &Write| {
            write.condition.holds(self.live(&write.key, now).map(|record| record.version))
        };
        let refused: Vec<_> = (0..writes.len()).filter(|&place| !holds(&writes[place])).collect();
        if !refused.is_empty() {
            return Commit::Refused(refused);
        }
        for Write { key, op, .. } in writes {
            let (value, expires) = match op {
                Op::Delete => {
                    self.items.remove(&key);
                    continue;
                }
                Op::Put { value, expires } => (value, expires),
                Op::Add { mut counts, expires } => {
                    let old: Counts = self
                        .live(&key, now)
                        .map(|record| serde_json::from_slice(&record.value).unwrap())
                        .unwrap_or_default();
                    old.into_iter()
                        .for_each(|(name, count)| *counts.entry(name).or_default() += count);
                    (serde_json::to_vec(&counts).unwrap(), expires)
                }
            };
            self.versions += 1;
            self.items.insert(
                key.clone(),
                (Record { sort: key.sort, value, version: Version(self.versions) }, expires),
            );
        }
        Commit::Done
    }
}
