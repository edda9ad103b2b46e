//! Sends a file's jobs so that an interrupted send can resume.
//!
//! Ids follow from a row's position, and a checkpoint says how far the send has come. After a
//! crash a few jobs may be sent again, with the same ids, so a batch counts each row once.

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::Batches;
use crate::backend::{Condition, Key, Write};
use crate::engine::records::{Records, keys, put, unchanged};
use crate::engine::send::{NewJob, Producer, persistently};
use crate::job::{Membership, NewBatch, new_id};
use crate::time::DAY;

const RIVAL: &str = "another process is sending the same file";

pub struct UploadPlan {
    /// The same for the same file and options.
    pub fingerprint: String,
    pub batch: Option<NewBatch>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Checkpoint {
    stem: String,
    batch: Option<String>,
    jobs: u64,
    rows: u64,
}

pub struct Upload<'a> {
    uploads: &'a Uploads,
    key: Key,
    at: Checkpoint,
}

pub struct Uploads {
    records: Records,
    producer: Producer,
    batches: Batches,
}

impl Uploads {
    pub fn new(records: Records, producer: Producer, batches: Batches) -> Self {
        Self { records, producer, batches }
    }

    /// Starts a send, or takes up one that was interrupted. The outer error says that the store
    /// stayed out of reach, and the inner one that the send is refused.
    pub async fn start(
        &self,
        UploadPlan { fingerprint, batch }: UploadPlan,
    ) -> Result<Result<Upload<'_>>> {
        let key = keys::upload(&fingerprint);
        let at = Checkpoint {
            stem: new_id(),
            batch: batch.as_ref().map(|batch| batch.name.clone()),
            jobs: 0,
            rows: 0,
        };
        let fresh = Upload { uploads: self, key: key.clone(), at };
        let writes = [
            Some(fresh.checkpoint().when(Condition::Absent)),
            batch.map(|batch| self.batches.creation(batch)),
        ];
        let writes: Vec<_> = writes.into_iter().flatten().collect();
        if persistently(|| self.records.commit(writes.clone())).await? {
            return Ok(Ok(fresh));
        }
        let found = self.records.get::<Checkpoint>(&key).await?;
        // A batch that the user did not name has a new name at each try.
        if let Some(name) = &found.as_ref().map_or(&fresh.at, |found| &found.value).batch {
            match (&found, self.batches.find(name).await?) {
                (Some(_), Some(batch)) if !batch.cancelled => {}
                (_, Some(_)) => {
                    return Ok(Err(anyhow!(
                        "a batch named {name} exists; choose another name, or remove it with `jobwick batch forget {name}`"
                    )));
                }
                // The interrupted send's batch was removed, and what it had sent went with it.
                (_, None) => {
                    let mut writes = writes;
                    writes[0] = fresh.checkpoint().when(unchanged(found.as_ref()));
                    let started = self.records.commit(writes).await?;
                    return Ok(started.then_some(fresh).context(RIVAL));
                }
            }
        }
        Ok(found.map(|found| Upload { uploads: self, key, at: found.value }).context(RIVAL))
    }
}

impl Upload<'_> {
    /// How many jobs have been sent, by this process or an earlier one.
    pub fn jobs(&self) -> u64 {
        self.at.jobs
    }

    pub fn rows(&self) -> u64 {
        self.at.rows
    }

    fn checkpoint(&self) -> Write {
        put(self.key.clone(), &self.at).until(self.uploads.records.now() + 14 * DAY)
    }

    /// Sends the next jobs, each with the number of rows that it carries. After an error,
    /// [`Upload::jobs`] says how many are certainly sent.
    pub async fn send(&mut self, jobs: Vec<(NewJob, u32)>) -> Result<()> {
        let rows: Vec<u64> = jobs.iter().map(|(_, rows)| u64::from(*rows)).collect();
        let named = jobs.into_iter().zip(self.at.jobs..).map(|((job, rows), index)| {
            let mut job = job.into_envelope();
            job.id = format!("{}-{:07}", self.at.stem, index + 1);
            job.state.member =
                self.at.batch.as_ref().map(|batch| Membership::of_file(batch, index, rows));
            job
        });
        let results = self.uploads.producer.send_persistently(named.collect()).await;
        let sent = results.iter().take_while(|result| result.is_ok()).count();
        if sent > 0 {
            self.advance(sent as u64, rows[..sent].iter().sum()).await?;
        }
        results.into_iter().try_for_each(|result| result.map(drop))
    }

    async fn advance(&mut self, jobs: u64, rows: u64) -> Result<()> {
        let (records, before) = (&self.uploads.records, self.at.clone());
        (self.at.jobs, self.at.rows) = (before.jobs + jobs, before.rows + rows);
        let joined = self.at.batch.as_ref().map(|batch| super::count::joined(batch, jobs, rows));
        let save = || async {
            let found = records.get::<Checkpoint>(&self.key).await?;
            // A commit whose answer was lost may have been made.
            if found.as_ref().is_none_or(|found| found.value != before) {
                return Ok(found.is_some_and(|found| found.value == self.at));
            }
            let writes = [Some(self.checkpoint().when(unchanged(found.as_ref()))), joined.clone()];
            records.commit(writes.into_iter().flatten().collect()).await
        };
        let saved = persistently(save).await;
        if !matches!(saved, Ok(true)) {
            self.at = before;
        }
        ensure!(saved?, RIVAL);
        Ok(())
    }

    /// Seals the batch, and returns its name.
    pub async fn finish(self) -> Result<Option<String>> {
        if let Some(batch) = &self.at.batch {
            persistently(|| self.uploads.batches.seal(batch)).await?;
        }
        persistently(|| self.uploads.records.write([Write::delete(self.key.clone())])).await?;
        Ok(self.at.batch)
    }
}
