//! Reads a job's journal, and adds to it at the next free position.

use anyhow::{Context, Result};

use super::calls::ChildOutcomes;
use super::entry::{Entry, Fact};
use super::state::JournalState;
use super::unjournaled::Unjournaled;
use crate::backend::{COMMIT_BYTES, COMMIT_WRITES, Commit, Condition, Range, Record, Write};
use crate::engine::records::{Records, decode, keys, pack, put};
use crate::job::{Envelope, JournalId};
use crate::limits::{self, MIB, STEPS_KEPT};
use crate::time::Time;

/// Entries leave this much of a commit for the writes that go with them.
const SPARE_WRITES: usize = 4;
const SPARE_BYTES: usize = MIB + MIB / 4;

pub struct Journal {
    pub id: JournalId,
    pub state: JournalState,
    pub outcomes: ChildOutcomes,
    /// The next free position.
    pub length: u32,
    records: Records,
    writer: u64,
    /// Commits that may or may not have been made. Each is made again before any other.
    unconfirmed: Vec<Vec<Write>>,
}

/// Another writer has taken the position.
#[derive(Debug, PartialEq)]
pub struct Fenced;

/// The write of an entry, which is refused if the position is taken.
pub fn entry_write(journal: &JournalId, position: u32, entry: &Entry) -> Write {
    put(keys::journal_entry(journal, position), entry).when(Condition::Absent)
}

impl Journal {
    fn empty(records: &Records, id: JournalId) -> Self {
        Self {
            id,
            state: JournalState::default(),
            outcomes: ChildOutcomes::default(),
            length: 0,
            records: records.clone(),
            writer: crate::random::any(),
            unconfirmed: Vec::new(),
        }
    }

    /// Reads all that is kept under `prefix`, or stops once the journal has `enough` entries.
    /// Returns the records that are not the journal's own.
    async fn read(&mut self, prefix: &str, enough: u32) -> Result<Vec<Record>> {
        let partition = keys::job_partition(&self.id.job);
        let own = keys::journal_prefix(&self.id);
        let mut range = Range::prefix(prefix);
        let mut others = Vec::new();
        while self.length < enough {
            let page = self.records.store.scan(&partition, &range, limits::STEPS).await?;
            let Some(last) = page.last() else { break };
            range.after = Some(last.sort.clone());
            for record in page {
                match record.sort.starts_with(&own) {
                    true => self.absorb(own.len(), record)?,
                    false => others.push(record),
                }
            }
        }
        Ok(others)
    }

    fn absorb(&mut self, prefix: usize, record: Record) -> Result<()> {
        let rest = &record.sort[prefix..];
        if let Some(position) = rest.strip_prefix(keys::JOURNAL_ENTRY) {
            let position: u32 = position.parse().context("a journal's key is damaged")?;
            self.state.apply(position, decode(record)?.value);
            self.length = position + 1;
        } else if rest.starts_with(keys::CHILD_OUTCOME) {
            self.state.bytes += record.value.len();
            self.outcomes.add(decode(record)?)?;
        }
        Ok(())
    }

    /// Adds entries to the state at once, and to the store at the next [`Self::flush`]. `beside` is
    /// committed with the last of them.
    pub fn add(&mut self, facts: impl IntoIterator<Item = Fact>, beside: Vec<Write>) {
        let at = self.records.now();
        let mut writes = Vec::new();
        for fact in facts {
            let entry = Entry { by: self.writer, at, fact };
            writes.push(entry_write(&self.id, self.length, &entry));
            self.state.apply(self.length, entry);
            self.length += 1;
        }
        let expires = (!self.state.is_lasting).then(|| at + STEPS_KEPT);
        let writes = writes.into_iter().map(|write| write.until(expires));
        let mut commits =
            pack(writes, COMMIT_WRITES - SPARE_WRITES, COMMIT_BYTES - SPARE_BYTES, Write::size);
        if let Some(last) = commits.last_mut() {
            last.extend(beside);
        }
        self.unconfirmed.extend(commits);
    }

    pub fn is_confirmed(&self) -> bool {
        self.unconfirmed.is_empty()
    }

    /// It may be called again after an error. After [`Fenced`], the state is of no use.
    pub async fn flush(&mut self) -> Result<Result<(), Fenced>> {
        self.flush_with(true).await
    }

    /// For entries that only spare others some waiting.
    pub async fn flush_unsynced(&mut self) -> Result<Result<(), Fenced>> {
        self.flush_with(false).await
    }

    async fn flush_with(&mut self, is_synced: bool) -> Result<Result<(), Fenced>> {
        let store = &self.records.store;
        while let Some(writes) = self.unconfirmed.first() {
            let commit = match is_synced {
                true => store.commit(writes.clone()).await?,
                false => store.commit_unsynced(writes.clone()).await?,
            };
            if commit != Commit::Done {
                let found = self.records.get::<Entry>(&writes[0].key).await?;
                if found.is_none_or(|entry| entry.by != self.writer) {
                    return Ok(Err(Fenced));
                }
            }
            self.unconfirmed.remove(0);
        }
        Ok(Ok(()))
    }

    /// Says that the job has ended, and lets the journal expire.
    pub async fn end(&mut self) -> Result<()> {
        let has_slept = self.state.resumed > 0;
        self.add([Fact::Ended], Vec::new());
        if self.flush_unsynced().await?.is_ok() && has_slept {
            let expires = self.records.now() + STEPS_KEPT;
            Journals(&self.records).set_expiry(&self.id, Some(expires)).await?;
        }
        Ok(())
    }
}

/// The journals of all jobs.
#[derive(Clone, Copy)]
pub struct Journals<'a>(pub &'a Records);

impl Journals<'_> {
    pub(super) async fn read(self, id: JournalId) -> Result<Journal> {
        let mut journal = Journal::empty(self.0, id);
        journal.read(&keys::journal_prefix(&journal.id), u32::MAX).await?;
        Ok(journal)
    }

    /// The job's journal, and the entries that it lacks for steps which are kept outside of it.
    /// A first attempt and a resume each take one read. What that misses, the fence shows.
    pub(super) async fn read_for(self, job: &Envelope) -> Result<(Journal, Vec<Fact>)> {
        let mut journal = Journal::empty(self.0, job.journal());
        if job.state.resumed > 0 {
            journal.read(&keys::journal_prefix(&journal.id), job.state.resumed).await?;
            return Ok((journal, Vec::new()));
        }
        let others = journal.read(keys::ALL_STEPS, u32::MAX).await?;
        let missing = Unjournaled(self.0).missing_from(&journal.state, job, others).await?;
        Ok((journal, missing))
    }

    /// Entries stay in their places, since a missing one would let a stale writer through.
    pub(super) async fn set_expiry(self, id: &JournalId, expires: Option<Time>) -> Result<()> {
        let count = keys::in_journal(id, keys::CALL_COUNT).sort;
        self.rewrite(id, |Record { sort, value, .. }| {
            // A counter cannot change its expiry, and is of no use after the job's end.
            if sort.starts_with(&count) {
                return expires.map(|_| Write::delete(keys::of_job(&id.job, sort)));
            }
            Some(Write::put(keys::of_job(&id.job, sort), value).until(expires))
        })
        .await
    }

    async fn rewrite(self, id: &JournalId, change: impl Fn(Record) -> Option<Write>) -> Result<()> {
        let partition = keys::job_partition(&id.job);
        let mut range = Range::prefix(&keys::journal_prefix(id));
        loop {
            let page = self.0.raw_page(&partition, &range).await?;
            let Some(last) = page.last() else { return Ok(()) };
            range.after = Some(last.sort.clone());
            self.0.write(page.into_iter().filter_map(&change).collect::<Vec<_>>()).await?;
        }
    }

    /// Whether it exists, and its job has neither succeeded nor been cancelled.
    pub async fn is_open(self, id: &JournalId) -> Result<bool> {
        let entries = keys::in_journal(id, keys::JOURNAL_ENTRY);
        let range = Range { backwards: true, ..Range::prefix(&entries.sort) };
        let last = self.0.scan::<Entry>(entries.partition, range).by(1).next().await?;
        Ok(last.is_some_and(|entry| !matches!(entry.fact, Fact::Ended)))
    }

    /// Whether the job has been suspended since this message was sent.
    pub async fn is_stale(self, job: &Envelope) -> Result<bool> {
        let state = self.read(job.journal()).await?.state;
        Ok(state.is_asleep || state.resumed > job.state.resumed && state.ended.is_none())
    }

    /// For a job that has been suspended before, and ends outside of an attempt.
    pub async fn end(self, job: &Envelope) -> Result<()> {
        if job.state.resumed == 0 {
            return Ok(());
        }
        let mut journal = self.read(job.journal()).await?;
        if journal.state.is_asleep || journal.state.resumed != job.state.resumed {
            return Ok(());
        }
        journal.end().await
    }

    /// The names of the `once` steps that are done, in their order.
    pub async fn done(self, job: &Envelope) -> Result<Vec<String>> {
        let (mut journal, missing) = self.read_for(job).await?;
        journal.add(missing, Vec::new());
        let mut done: Vec<_> = journal.state.done.into_iter().collect();
        done.sort_by_key(|(_, step)| step.position);
        Ok(done.into_iter().map(|(name, _)| name).collect())
    }

    /// Makes every step of the job not done.
    pub async fn remove(self, job: &Envelope) -> Result<()> {
        Unjournaled(self.0).remove(job).await?;
        let removal = |record: Record| Some(Write::delete(keys::of_job(&job.id, record.sort)));
        self.rewrite(&job.journal(), removal).await
    }
}
