//! What becomes of a journal when its attempt ends.

use anyhow::Result;

use super::entry::Fact;
use super::held;
use super::journal::{Fenced, Journal, Journals};
use super::unjournaled::Unjournaled;
use crate::backend::Write;
use crate::engine::records::Records;
use crate::job::{Effects, Envelope, Wait};

/// An entry names at most this many follow-ups.
const IDS_AN_ENTRY: usize = 10_000;

/// The journal that an attempt has taken, and must give back in one of three ways.
pub struct Taken {
    pub(super) journal: Journal,
    /// The position of the attempt's first entry.
    pub(super) start: u32,
    /// The `once` step in which it has ended.
    pub(super) tried: Option<String>,
}

impl Taken {
    pub fn name(&self) -> &str {
        &self.journal.id.name
    }

    pub fn renewed(&self) -> u32 {
        self.journal.state.renewed
    }

    /// Adds what the steps of earlier attempts have enqueued, and takes out what has been sent.
    pub fn complete(&self, effects: &mut Effects) {
        let state = &self.journal.state;
        if !state.held.is_empty() {
            held::merge(effects, state.held.clone());
        }
        effects.follow_ups.retain(|next| {
            let id = &next.envelope.id;
            !state.sent_jobs.contains(id) && !state.sent_others.contains(id)
        });
        effects.opened.retain(|batch| !state.sent_others.contains(&opening(&batch.name)));
        effects.sealed.retain(|name| !state.sent_others.contains(&sealing(name)));
    }

    /// For a job that has succeeded, or been cancelled.
    pub async fn end(mut self) -> Result<()> {
        self.journal.end().await
    }

    /// For a job that will run again, or has failed.
    pub async fn release(mut self, records: &Records, job: &Envelope) -> Result<()> {
        let Self { journal, start, tried } = &mut self;
        // Only a step that follows a failed call changes what a retry does.
        let tried = tried.take().filter(|_| journal.state.failed_call().is_some());
        let tried = tried.map(|name| Fact::Tried { name });
        journal.add(tried.into_iter().chain([Fact::Stopped]), Vec::new());
        let is_ours = journal.flush_unsynced().await?.is_ok();
        // No older worker runs a job that has slept, and none tells named jobs apart.
        if !is_ours || job.state.resumed > 0 || job.state.sending > 0 {
            return Ok(());
        }
        let done = journal.state.done.iter().filter(|(_, step)| step.position >= *start);
        let results: Vec<_> = done.map(|(name, step)| (name, &step.result)).collect();
        if results.is_empty() {
            return Ok(());
        }
        Unjournaled(records).write(job, results).await
    }

    /// Commits a suspension with what `beside` gives for the position of the wait's end.
    pub(super) async fn suspend(
        mut self,
        records: &Records,
        sent: Receipt,
        wait: Wait,
        beside: impl FnOnce(u32) -> Vec<Write>,
    ) -> Result<Result<(), Fenced>> {
        let journal = &mut self.journal;
        if !journal.state.is_lasting {
            if let Err(fenced) = journal.flush().await? {
                return Ok(Err(fenced));
            }
            Journals(records).set_expiry(&journal.id, None).await?;
        }
        let jobs = sent.jobs.chunks(IDS_AN_ENTRY).map(|some| (some.to_vec(), Vec::new()));
        let others = sent.others.chunks(IDS_AN_ENTRY / 4).map(|some| (Vec::new(), some.to_vec()));
        let mut facts: Vec<_> =
            jobs.chain(others).map(|(jobs, others)| Fact::Sent { jobs, others }).collect();
        facts.push(Fact::Waits { wait, suspends: true });
        let beside = beside(journal.length + facts.len() as u32);
        journal.add(facts, beside);
        journal.flush().await
    }
}

fn opening(batch: &str) -> String {
    format!("open {batch}")
}

fn sealing(batch: &str) -> String {
    format!("seal {batch}")
}

/// Names what a suspension sends, so that a resume does not send it again.
pub struct Receipt {
    jobs: Vec<String>,
    others: Vec<String>,
}

impl Receipt {
    pub fn of(effects: &Effects) -> Self {
        let sent = effects.follow_ups.iter().map(|next| &next.envelope);
        let (events, jobs): (Vec<_>, Vec<_>) = sent.partition(|next| next.is_signal());
        let events = events.into_iter().map(|event| event.id.clone());
        let opened = effects.opened.iter().map(|batch| opening(&batch.name));
        let sealed = effects.sealed.iter().map(|name| sealing(name));
        Self {
            jobs: jobs.into_iter().map(|job| job.id.clone()).collect(),
            others: events.chain(opened).chain(sealed).collect(),
        }
    }
}
