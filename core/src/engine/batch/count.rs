//! Counts each member once: a conditional write of its result, beside one of several counters.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::Batches;
use super::results::{MemberResult, result_key};
use crate::backend::{Commit, Condition, Counts, Key, Range, Write};
use crate::batcher::{Batcher, Shape};
use crate::engine::payloads::Holder;
use crate::engine::records::{Contention, Records, keys, pack, put, unchanged};
use crate::job::{BlobRef, Envelope, Json};
use crate::limits::MIB;

/// Transactions that touch one item conflict, and one partition takes only 1,000 write units a
/// second, so the count is spread over several of each.
const SHARDS: u32 = 32;
const PARTITIONS: u32 = 4;

#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Succeeded,
    Failed,
    Cancelled,
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Tally {
    pub total: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    pub pending: u64,
}

impl Tally {
    fn of(shards: &[Counts], unit: &str) -> Self {
        let sum = |what: &str| {
            let name = format!("{what}_{unit}");
            shards.iter().filter_map(|counts| counts.get(&name)).sum::<i64>().max(0).unsigned_abs()
        };
        let [total, succeeded, failed, cancelled] =
            ["total", "succeeded", "failed", "cancelled"].map(sum);
        // A file's rows are sent before they are added to the total.
        let ended = succeeded + failed + cancelled;
        Self {
            total: total.max(ended),
            succeeded,
            failed,
            cancelled,
            pending: total.saturating_sub(ended),
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { total, succeeded, failed, cancelled, pending } = self;
        write!(
            f,
            "{total} in = {succeeded} succeeded + {failed} failed + {cancelled} cancelled + {pending} pending"
        )
    }
}

fn partition(batch: &str, shard: u32) -> String {
    keys::batch_counts(batch, shard % PARTITIONS)
}

pub fn partitions(batch: &str) -> impl Iterator<Item = String> {
    (0..PARTITIONS).map(|shard| partition(batch, shard))
}

fn add(batch: &str, counts: Counts) -> Write {
    let shard = crate::random::below(SHARDS);
    Write::add(Key::new(partition(batch, shard), format!("{shard:02}")), counts)
}

async fn read(records: &Records, batch: &str) -> Result<Vec<Counts>> {
    // One page holds a partition's shards, so one read of each is enough.
    let page = async |partition: String| {
        records.store.scan(&partition, &Range::default(), SHARDS as usize).await
    };
    let pages = try_join_all(partitions(batch).map(page).collect::<Vec<_>>()).await?;
    pages.iter().flatten().map(|record| Ok(serde_json::from_slice(&record.value)?)).collect()
}

fn note(counts: &mut Counts, what: impl std::fmt::Display, jobs: i64, rows: i64) {
    *counts.entry(format!("{what}_jobs")).or_default() += jobs;
    *counts.entry(format!("{what}_rows")).or_default() += rows;
}

pub fn joined(batch: &str, jobs: u64, rows: u64) -> Write {
    let mut counts = Counts::new();
    note(&mut counts, "total", jobs as i64, rows as i64);
    add(batch, counts)
}

struct Entry {
    batch: String,
    key: Key,
    member: MemberResult,
    /// The ending that this one replaces, and the condition that it is still there.
    replaces: Option<(Ending, Condition)>,
}

/// Members that end at the same time share a commit. The answer is true for the one of them that
/// must see whether the batch is complete.
pub struct Counter(Batcher<Entry, bool>);

impl Counter {
    pub fn new(records: &Records) -> Self {
        let records = records.clone();
        let size = records.store.most_writes() - 1;
        let shape = Shape { size, calls: 4, linger: Duration::from_millis(2) };
        Self(Batcher::by_key(
            shape,
            |entry: &Entry| &entry.batch,
            move |batch, entries| {
                let records = records.clone();
                async move {
                    let count = entries.len();
                    for entries in pack(entries, count, MIB, |entry| entry.member.stored_size()) {
                        record(&records, &batch, entries).await?;
                    }
                    let all_ended = Tally::of(&read(&records, &batch).await?, "jobs").pending == 0;
                    Ok((0..count).map(|place| all_ended && place == 0).collect())
                }
            },
        ))
    }
}

async fn record(records: &Records, batch: &str, mut open: Vec<Entry>) -> Result<()> {
    let mut contention = Contention::default();
    while !open.is_empty() {
        // Twins take turns, since a commit may write a key only once.
        let mut seen = HashSet::new();
        let (mut round, twins): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|entry| seen.insert(entry.key.clone()));
        open = twins;
        let (mut writes, mut counts) = (Vec::new(), Counts::new());
        for Entry { key, member, replaces, .. } in &round {
            writes.push(
                put(key.clone(), member)
                    .when(replaces.map_or(Condition::Absent, |(_, condition)| condition)),
            );
            note(&mut counts, member.state, 1, member.rows.into());
            replaces.inspect(|(old, _)| note(&mut counts, old, -1, -i64::from(member.rows)));
        }
        writes.push(add(batch, counts));
        let Commit::Refused(places) = records.store.commit(writes).await? else { continue };
        for place in places.into_iter().rev() {
            let mut entry = round.remove(place);
            let found = records.get::<MemberResult>(&entry.key).await?;
            if found.as_ref().is_none_or(|old| entry.member.overrides(old)) {
                entry.replaces = found.as_ref().map(|old| (old.state, unchanged(Some(old))));
                round.push(entry);
            }
        }
        open.extend(round);
        contention.lost().await?;
    }
    Ok(())
}

impl Batches {
    pub async fn count_member(
        &self,
        job: &Envelope,
        ending: Ending,
        result: Option<Json>,
    ) -> Result<()> {
        let Some(membership) = &job.state.member else { return Ok(()) };
        let member = MemberResult::new(job, membership, ending, result);
        if member.values().any(|value| BlobRef::of(value).is_some()) {
            let (holder, values) =
                (Holder::Batch(membership.batch.clone()), Vec::from_iter(member.values()));
            Box::pin(self.outbox.payloads.hold_values(holder, &values)).await?;
        }
        let entry = Entry {
            batch: membership.batch.clone(),
            key: result_key(membership),
            member,
            replaces: None,
        };
        if self.counter.0.submit(entry).await? {
            Box::pin(self.complete(&membership.batch)).await?;
        }
        Ok(())
    }

    /// In jobs, and in the rows of a file that they carry.
    pub async fn tally(&self, name: &str) -> Result<(Tally, Tally)> {
        let shards = read(&self.records, name).await?;
        Ok((Tally::of(&shards, "jobs"), Tally::of(&shards, "rows")))
    }
}
