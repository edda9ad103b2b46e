//! What follows from a job's end. Every step can be repeated, since a crash repeats them all.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::batch::{Batches, Ending};
use super::cron::Cron;
use super::history::{AttemptRecord, Children, History, JobRecord, attempt_keys, read_attempts};
use super::ports::LiveSetup;
use super::records::{Records, put};
use super::send::{Outbox, Producer, UniqueKeys, UnsentJobs};
use super::steps::{ChildOutcome, Journals, Sleepers};
use crate::backend::{Range, Write};
use crate::config::Config;
use crate::engine::records::keys;
use crate::job::{Effects, Envelope, Fault, FollowUp, Json, Kind, Membership, State};
use crate::limits;
use crate::time::{DAY, MINUTE, Time};

/// How many follow-ups for a FIFO queue are sent before a note is made of them.
const STRIDE: usize = 100;

pub struct Endings {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) outbox: Outbox,
    pub(super) producer: Producer,
    pub(super) sleepers: Arc<Sleepers>,
    pub(super) unique_keys: UniqueKeys,
    pub(super) batches: Batches,
    pub(super) cron: Arc<Cron>,
    pub(super) history: Arc<History>,
}

impl Endings {
    /// Removes what only served to retry or to repair a job, and makes `more` removals beside it.
    /// A failure is logged.
    pub async fn discard_records(&self, job: &Envelope, more: Vec<Write>) -> Result<()> {
        let run_key = job.run_key();
        let mut keys: Vec<_> = attempt_keys(&job.id, &run_key, job.state.attempts).collect();
        if job.state.attempts > 0 {
            keys.extend([keys::recording(&job.id, &run_key), keys::progress(job)]);
        }
        keys.extend((job.state.run > 0).then(|| keys::original_payload(&job.id)));
        let removals: Vec<_> = keys.into_iter().map(Write::delete).chain(more).collect();
        self.records.write(removals).await.inspect_err(|error| {
            tracing::warn!(job = job.job, id = job.id, "cannot remove the job's records: {error:#}")
        })
    }

    /// Sends what a job that has succeeded leads to, and lets go of what it holds.
    pub async fn follow_through(
        &self,
        job: &Envelope,
        result: &Json,
        effects: Effects,
    ) -> Result<Children> {
        let now = self.records.now();
        let mut followers: Vec<_> =
            effects.follow_ups.into_iter().map(|follow_up| due_from(follow_up, now)).collect();
        // First, so that a follow-up can take the same key.
        self.unique_keys.release(job).await?;
        for batch in &effects.opened {
            self.batches.open(batch).await?;
        }
        self.cron.advance_firing(job, &effects.opened, &mut followers).await?;

        followers.extend(next_in_chain(job, result, now));
        let children = Children::of(&followers);
        if !followers.is_empty() {
            Box::pin(self.send_followers(job, followers)).await?;
        }
        for batch in &effects.sealed {
            self.batches.seal(batch).await?;
        }
        if job.chain.is_empty() {
            self.batches.count_member(job, Ending::Succeeded, Some(result.clone())).await?;
        }
        if job.state.caller.is_some() {
            Box::pin(self.sleepers.report(job, ChildOutcome::Succeeded(result.clone()))).await?;
        }
        Ok(children)
    }

    /// Sends what a job has enqueued before it is suspended, and the jobs that it calls.
    pub async fn send_before_wait(
        &self,
        job: &Envelope,
        effects: Effects,
        called: Vec<Envelope>,
    ) -> Result<()> {
        let now = self.records.now();
        self.unique_keys.hold_until_end(job).await?;
        for batch in &effects.opened {
            self.batches.open(batch).await?;
        }
        self.cron.note_batches(job, &effects.opened).await?;
        let follow_ups = effects.follow_ups.into_iter().map(|follow_up| due_from(follow_up, now));
        let followers: Vec<_> = follow_ups.chain(called).collect();
        if !followers.is_empty() {
            Box::pin(self.send_followers(job, followers)).await?;
        }
        for batch in &effects.sealed {
            self.batches.seal(batch).await?;
        }
        Ok(())
    }

    async fn send_followers(&self, parent: &Envelope, followers: Vec<Envelope>) -> Result<()> {
        let config = self.setup.config();
        let (events, followers): (Vec<_>, Vec<_>) =
            followers.into_iter().partition(Envelope::is_signal);
        Box::pin(self.sleepers.send_events(events)).await?;
        let is_ordered = followers.iter().any(|job| config.is_fifo(config.queue_of(&job.job)));
        let places: HashMap<_, _> = followers
            .iter()
            .filter(|_| is_ordered)
            .enumerate()
            .map(|(place, job)| (job.id.clone(), place))
            .collect();
        // The next job of a chain is a member already. The others join before the next page is
        // sent, since that page may seal the batch.
        let own_key = parent.state.member.as_ref().map(|member| &member.key);
        let joins = |job: &Envelope| {
            job.state.member.as_ref().is_some_and(|member| Some(&member.key) != own_key)
        };
        let (members, mut jobs): (Vec<_>, Vec<_>) = followers.into_iter().partition(joins);
        let joined = self.batches.join(members, parent.state.run > 0, !is_ordered).await?;
        jobs.extend(joined.jobs);
        jobs.sort_by_key(|job| places.get(&job.id));

        // What a queue refuses waits in the store, so that the parent need not run again.
        let mut unsent = UnsentJobs { spare_timers: joined.timers, ..UnsentJobs::default() };
        if is_ordered && jobs.len() > STRIDE {
            self.send_in_strides(parent, jobs, &mut unsent).await?;
        } else {
            self.producer.hand_over(jobs, &mut unsent).await?;
        }
        self.note_duplicates(&unsent.duplicates).await;
        self.producer.store_unsent(unsent).await
    }

    /// Each job comes with the id of the one that holds its unique key.
    pub async fn note_duplicates(&self, duplicates: &[(Envelope, String)]) {
        let config = self.setup.config();
        for (job, holder) in duplicates {
            if let Some((mut record, kept)) = self.record_of(&config, job, State::Cancelled).await {
                record.reason = Some(format!("the job {holder} holds its unique key"));
                self.history.note(&record, kept);
            }
        }
    }

    /// A FIFO group takes a call for each job, so a large fan-out can outlast an invocation. It
    /// notes what has gone, and a rerun sends only the rest.
    async fn send_in_strides(
        &self,
        parent: &Envelope,
        mut jobs: Vec<Envelope>,
        unsent: &mut UnsentJobs,
    ) -> Result<()> {
        let stem = keys::of_job(&parent.id, keys::sent_prefix(parent));
        let mut notes =
            self.records.scan::<Vec<String>>(&stem.partition, Range::prefix(&stem.sort));
        let mut sent = HashSet::new();
        while let Some(note) = notes.next().await? {
            sent.extend(note.value);
        }
        jobs.retain(|job| !sent.contains(&job.id));
        for some in jobs.chunks(STRIDE) {
            self.producer.hand_over(some.to_vec(), unsent).await?;
            if !unsent.jobs.is_empty() {
                continue;
            }
            let ids: Vec<_> = some.iter().map(|job| &job.id).collect();
            let note = put(keys::of_job(&parent.id, format!("{}{}", stem.sort, ids[0])), &ids);
            self.records.write([note.until(self.records.now() + DAY)]).await?;
        }
        Ok(())
    }

    /// Lets go of all that a failed or cancelled job holds.
    pub async fn conclude(&self, job: &Envelope, ending: Ending) -> Result<()> {
        self.conclude_for(job, ending, "it was cancelled").await
    }

    /// `reason` is for the job that waits for a cancelled one.
    async fn conclude_for(&self, job: &Envelope, ending: Ending, reason: &str) -> Result<()> {
        self.unique_keys.release(job).await?;
        self.cron.advance_firing(job, &[], &mut []).await?;
        self.batches.count_member(job, ending, None).await?;
        if job.state.caller.is_some() {
            let outcome = match job.state.failure.as_ref().filter(|_| ending == Ending::Failed) {
                Some(failure) => ChildOutcome::Failed(failure.error.clone()),
                None => ChildOutcome::Dropped(Fault::new(Kind::Cancelled, reason)),
            };
            Box::pin(self.sleepers.report(job, outcome)).await?;
        }
        if ending == Ending::Cancelled {
            Box::pin(Journals(&self.records).end(job)).await?;
            // The job has ended whether or not this works.
            let _ = self.discard_records(job, Vec::new()).await;
            Box::pin(self.outbox.payloads.release_job(job)).await;
        }
        Ok(())
    }

    /// A record for the job's end, with its failed attempts, and how long history is to keep it.
    /// `None` if its type has no history.
    pub async fn record_of(
        &self,
        config: &Config,
        job: &Envelope,
        state: State,
    ) -> Option<(JobRecord, Duration)> {
        let kept = config.history_of(&job.job).filter(|_| !job.job.is_empty())?;
        let mut record = JobRecord::new(job, state, self.records.now(), &config.secrets);
        if job.state.attempts > 0 {
            let read =
                read_attempts(&self.records, job, limits::HISTORY_ATTEMPTS, limits::HISTORY_LOGS);
            // The job ends whether or not they can be read.
            record.attempts = Box::pin(read).await.unwrap_or_default();
        }
        Some((record, kept))
    }

    /// Ends a job that must not run. `stopped` is an attempt that was cut off for that.
    pub async fn cancel(
        &self,
        job: &Envelope,
        reason: &str,
        stopped: Option<AttemptRecord>,
    ) -> Result<()> {
        let record = self.record_of(&self.setup.config(), job, State::Cancelled).await;
        self.conclude_for(job, Ending::Cancelled, reason).await?;
        if let Some((mut record, kept)) = record {
            record.reason = Some(reason.into());
            record.attempts.extend(stopped);
            self.history.note(&record, kept);
        }
        Ok(())
    }
}

fn due_from(FollowUp { mut envelope, delay, at }: FollowUp, now: Time) -> Envelope {
    envelope.since = now;
    envelope.not_before = None;
    envelope.state.accepted = None;
    if let Some(due) = at.max(delay.map(|delay| now + delay)) {
        envelope.schedule(due);
        // A job that comes back now and then is no runaway loop.
        if due - now >= MINUTE {
            envelope.state.depth_from = envelope.state.depth;
        }
    }
    envelope
}

/// A chain is one member of its batch, so the membership moves along it.
fn next_in_chain(job: &Envelope, result: &Json, now: Time) -> Option<Envelope> {
    let (step, rest) = job.chain.split_first()?;
    let payload = step.payload.as_ref().unwrap_or(result).clone();
    let member = job.state.member.clone().map(|member| Membership {
        input: member.input.or_else(|| Some(job.payload.clone())),
        ..member
    });
    let mut next = job.child(&step.job, payload, &["chain"], now);
    next.chain = rest.to_vec();
    next.group.clone_from(&job.group);
    next.state.previous = Some(result.clone());
    next.state.member = member;
    next.stamp_version();
    Some(next)
}
