//! Moves an embedded backend's records and messages to another backend.
//!
//! Rows leave the file once the other backend has them, so a second run goes on where the first
//! one stopped. Only the rows at the head of the file can be in both places, and each kind of row
//! has its own way not to arrive twice.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use crate::backend::sqlite::{Sqlite, StoredMessage, StoredRecord};
use crate::backend::{
    COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Counts, EXPENDABLE, Outgoing, Parts, Range,
    Store, Write,
};
use crate::config::{Config, DEFAULT_QUEUE, DLQ, Topology};
use crate::engine::{keys, pack};
use crate::job::{Envelope, derived_id};
use crate::limits;
use crate::time::{DAY, Time};

/// These describe the processes and the queues of one backend, and mean nothing on another.
const LEFT_BEHIND: [&str; 4] = [keys::WORKERS, keys::RUNNING, keys::QUEUES, keys::LEASES];
const COMMITS_AT_ONCE: usize = 8;
/// Marks the new backend from the start of a move to its end.
const BEGUN: &str = "begun";

/// Some of the backend's records may then be missing, so no worker may start.
pub async fn is_unfinished(store: &dyn Store) -> Result<bool> {
    Ok(store.get(&keys::migrated(BEGUN)).await?.is_some())
}

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Moved {
    pub records: u64,
    pub messages: u64,
}

pub struct Migration<'a> {
    pub from: &'a Sqlite,
    pub to: &'a Parts,
    pub config: &'a Config,
}

/// A record's writes, which stand or fall together.
type Step = Vec<Write>;

impl Migration<'_> {
    /// Records go first, since a message may refer to one. `tell` hears the totals as they grow.
    pub async fn run(&self, tell: impl Fn(Moved)) -> Result<Moved> {
        self.begin().await?;
        let mut moved = Moved::default();
        loop {
            let records = self.from.first_records(2000).await?;
            let Some(last) = records.last().map(|record| record.row) else { break };
            moved.records += self.write(records).await?;
            self.from.remove_records_through(last).await?;
            tell(moved);
        }
        // SQS cannot say what it has, so there an interruption may repeat one read's messages.
        let most = if self.to.queue.browser().is_some() { 1000 } else { 100 };
        loop {
            let messages = self.from.first_messages(most).await?;
            let Some(last) = messages.last().map(|message| message.row) else { break };
            self.send(&messages, moved.messages == 0).await?;
            self.from.remove_messages_through(last).await?;
            moved.messages += messages.len() as u64;
            tell(moved);
        }
        let _ = self.to.store.commit(vec![Write::delete(keys::migrated(BEGUN))]).await?;
        Ok(moved)
    }

    /// Marks the new backend. It refuses if both have lines, which cannot be merged record by record.
    async fn begin(&self) -> Result<()> {
        let has_lines = async |store: &dyn Store| {
            anyhow::Ok(!store.scan(keys::LINES, &Range::default(), 1).await?.is_empty())
        };
        let (store, begun) = (&*self.to.store, keys::migrated(BEGUN));
        if store.get(&begun).await?.is_none() {
            ensure!(
                !(has_lines(self.from).await? && has_lines(store).await?),
                "jobs wait for a pause or a limit on both backends; run workers on one of them until `jobwick status` shows none waiting there"
            );
            let _ = store
                .commit(vec![Write::put(begun, Vec::from("begun")).until(self.forget_at())])
                .await?;
        }
        Ok(())
    }

    fn forget_at(&self) -> Time {
        self.to.clock.now() + 30 * DAY
    }

    /// A record that the other backend has already stays as it is there. A counter is added to its
    /// namesake, together with a mark that it has been.
    fn step(&self, StoredRecord { key, version, expires, value, .. }: StoredRecord) -> Step {
        let counts = serde_json::from_slice::<Counts>(&value).ok();
        match counts.filter(|_| !key.partition.starts_with(EXPENDABLE)) {
            None => vec![Write::put(key, value).until(expires).when(Condition::Absent)],
            Some(counts) => {
                let mark = keys::migrated(&derived_id(&[
                    &key.partition,
                    &key.sort,
                    &version.0.to_string(),
                ]));
                let mark = Write::put(mark, Vec::from("added")).until(self.forget_at());
                vec![mark.when(Condition::Absent), Write::add(key, counts).until(expires)]
            }
        }
    }

    /// Returns how many of the records were worth moving.
    async fn write(&self, mut records: Vec<StoredRecord>) -> Result<u64> {
        let now = self.to.clock.now();
        records.retain(|record| {
            record.expires.is_none_or(|expires| expires > now)
                && !LEFT_BEHIND.contains(&&*record.key.partition)
        });
        let count = records.len() as u64;
        let steps = records.into_iter().map(|record| self.step(record));
        let size = |step: &Step| step.iter().map(Write::size).sum();
        let commits = pack(steps, COMMIT_WRITES / 2, COMMIT_BYTES, size);
        let committing = stream::iter(commits).map(|steps| self.commit(steps));
        committing.buffer_unordered(COMMITS_AT_ONCE).try_collect::<()>().await.map(|()| count)
    }

    /// Leaves out the steps that have been made before.
    async fn commit(&self, mut steps: Vec<Step>) -> Result<()> {
        while !steps.is_empty() {
            let writes = steps.concat();
            let Commit::Refused(places) = self.to.store.commit(writes.clone()).await? else {
                break;
            };
            steps.retain(|step| !places.iter().any(|place| writes[*place].key == step[0].key));
        }
        Ok(())
    }

    /// `may_be_sent` says that an earlier run may have sent some of these and then stopped.
    async fn send(&self, messages: &[StoredMessage], may_be_sent: bool) -> Result<()> {
        let topology = self.config.topology();
        let mut outgoing: Vec<_> =
            messages.iter().map(|message| self.outgoing(&topology, message)).collect();
        if may_be_sent && let Some(browser) = self.to.queue.browser() {
            let ids =
                outgoing.iter().filter_map(|(_, message)| Envelope::id_in(message.body.as_bytes()));
            let mut there = HashMap::<String, usize>::new();
            for found in browser.find(&ids.collect::<Vec<_>>()).await? {
                *there.entry(found.delivery.body).or_default() += 1;
            }
            outgoing.retain(|(_, message)| match there.get_mut(&message.body) {
                Some(copies @ 1..) => {
                    *copies -= 1;
                    false
                }
                _ => true,
            });
        }
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        outgoing
            .into_iter()
            .for_each(|(queue, message)| by_queue.entry(queue).or_default().push(message));
        for (queue, messages) in by_queue {
            self.to.queue.send(queue, messages).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    fn outgoing<'a>(&self, topology: &'a Topology, stored: &StoredMessage) -> (&'a str, Outgoing) {
        let mut job = serde_json::from_str::<Envelope>(&stored.body).ok();
        // The queue may have left the config.
        let fallback = match &job {
            _ if stored.queue.starts_with(DLQ) => DLQ,
            Some(job) => self.config.queue_of(&job.job),
            None => DEFAULT_QUEUE,
        };
        let spec = topology.get(&stored.queue).or_else(|_| topology.get(fallback));
        let spec = spec.expect("each job type's queue is in the topology");
        let mut message = Outgoing { fair: stored.fair, ..Outgoing::new(&*stored.body) };
        // The count of receives starts again, and the store may know of attempts that it stood for.
        if let Some(job) =
            job.as_mut().filter(|_| stored.receives > 0 && Envelope::is_ours(&stored.body))
        {
            job.state.unsure = true;
            message.body = job.encode();
        }
        // Admission holds a job back for whatever is left of its wait.
        let wait = (stored.visible - self.to.clock.now()).min(limits::QUEUE_DELAY);
        message.delay = if spec.fifo { Duration::ZERO } else { wait };
        if spec.fifo {
            let own_group = job.map(|job| job.group.unwrap_or(job.job));
            message.group = stored.group.clone().or(own_group).or(Some(spec.name.clone()));
        }
        // The server may still be carrying out the last call of a run that was killed.
        if spec.fifo || self.to.queue.browser().is_some() {
            message.dedup = Some(format!("migrated-{}-{}", stored.sent.millis(), stored.row));
        }
        (&spec.name, message)
    }
}
