//! Edits, retries and forgets failures.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Failed, FailedJobs};
use crate::backend::{Commit, Condition, Counts, Key, Write};
use crate::engine::history::{JobRecord, attempt_keys, kept_json};
use crate::engine::records::{Kept, keys, pack, put, unchanged};
use crate::engine::send::{Timer, UnsentJobs, weight};
use crate::engine::steps::{ChildOutcome, Journals};
use crate::job::{Caller, Envelope, RunnerState, State, new_id, parse_json, poses_as_blob, pretty};
use crate::limits::{self, MIB};

/// With their belongings, a count and a timer, they fill one commit.
const FAILURES_A_COMMIT: usize = 15;

/// Why a failure stays as it is.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Unrepaired {
    #[error("someone else has just changed, retried or removed it")]
    Changed,
    /// The job could not run like this.
    #[error("{0}")]
    Invalid(String),
}

fn invalid(why: impl std::fmt::Display) -> Unrepaired {
    Unrepaired::Invalid(why.to_string())
}

/// A failure that is to leave the store, and the job that is to be sent in its place.
type Removal<'a> = (&'a Kept<Failed>, Option<Envelope>);

/// What to change in a failed job.
#[derive(Debug, Clone, Copy)]
pub struct Edit<'a> {
    pub payload: &'a str,
    /// Another job type. Steps are a handler's own, so a new type starts with none.
    pub job: Option<&'a str>,
    /// The steps that are done will run again.
    pub drop_steps: bool,
}

impl Edit<'_> {
    fn keeps_steps(&self, failed: &Failed) -> bool {
        !self.drop_steps && self.job.is_none_or(|job| job == failed.job.job)
    }
}

impl FailedJobs {
    /// The failure as the edit would leave it. Nothing is saved.
    pub async fn edited(
        &self,
        failed: &Kept<Failed>,
        edit: Edit<'_>,
    ) -> Result<Kept<Failed>, Unrepaired> {
        let mut kept = failed.clone();
        let job = &mut kept.value.job;
        job.payload = parse_json(edit.payload)
            .map_err(|error| invalid(format_args!("the payload is not JSON: {error}")))?;
        job.job = edit.job.unwrap_or(&failed.job.job).into();
        job.state.steps_of = edit.keeps_steps(failed).then(|| failed.job.step_owner());
        if edit.keeps_steps(failed) {
            job.state.journal = Some(failed.job.journal().name);
        } else {
            job.state.journal = Some(new_id());
            job.state.resumed = 0;
        }
        if job.job.is_empty() {
            return Err(invalid(
                "this message names no job type; give one (on the command line, with --job)",
            ));
        }
        // A form shows a large payload as what stands for it, and gives that back.
        if poses_as_blob(&job.payload)
            && pretty(job.payload.get()) == pretty(failed.job.payload.get())
        {
            job.payload = self
                .whole(failed)
                .await
                .map_err(|error| invalid(format_args!("{error:#}")))?
                .job
                .payload;
        }
        // An edit cannot change the group or the chain, so they are no reason to refuse one.
        let mut as_sent = Envelope { group: None, chain: Vec::new(), ..job.clone() };
        as_sent.state.failure = None;
        as_sent.state.previous = None;
        self.producer.check(as_sent).await.map_err(invalid)?;
        Ok(kept)
    }

    /// An [`Unrepaired`] error has changed nothing.
    pub async fn edit(&self, failed: &Kept<Failed>, edit: Edit<'_>) -> Result<Kept<Failed>> {
        let mut edited = self.edited(failed, edit).await?.value;
        // The failure itself counts for nothing towards the size of a message.
        let failure = edited.job.state.failure.take();
        self.payloads.shrink(&mut edited.job).await?;
        edited.job.state.failure = failure;
        self.payloads.hold_job(&edited.job).await?;
        let secrets = &self.setup.config().secrets;
        let as_it_failed = || kept_json(&failed.payload(), limits::HISTORY_PAYLOAD, secrets).0;
        edited.failed_with.get_or_insert_with(as_it_failed);
        let (id, key) = (&failed.job.id, Key::new(keys::FAILED, &failed.sort));
        let original = self.original_payload(id).await?.unwrap_or_else(|| failed.payload());
        let writes = vec![
            put(key.clone(), &edited).when(unchanged(Some(failed))),
            put(keys::original_payload(id), &original),
        ];
        if !self.records.commit(writes).await? {
            return Err(Unrepaired::Changed.into());
        }
        self.payloads.release_replaced(&failed.job, &edited.job).await;
        if !edit.keeps_steps(failed) {
            Journals(&self.records).remove(&failed.job).await?;
        }
        Ok(self.records.get(&key).await?.ok_or(Unrepaired::Changed)?)
    }

    /// The job as it would be sent again, or why it cannot be.
    pub fn revived(&self, failed: &Failed) -> Result<Envelope, Unrepaired> {
        let (config, now, mut job) = (self.setup.config(), self.records.now(), failed.job.clone());
        job.state.caller = next_round(&failed.job);
        if let Some(body) = failed.failure().body.as_ref().filter(|_| job.job.is_empty()) {
            let read = crate::routes::read_message(&config, body, &job.id, now);
            let read = read.map_err(|why| {
                invalid(format_args!(
                    "{why}; mend it with `jobwick failed edit {} --job NAME --payload JSON`",
                    job.id
                ))
            })?;
            job = Envelope { state: RunnerState { run: job.state.run, ..read.state }, ..read };
        }
        if !job.is_signal() {
            config.job(&job.job).map_err(|unknown| invalid(unknown.message))?;
        }
        let state = RunnerState {
            run: job.state.run.saturating_add(1),
            alert: job.state.alert,
            depth: job.state.depth,
            depth_from: job.state.depth,
            previous: job.state.previous,
            member: job.state.member,
            after_batch: job.state.after_batch,
            steps_of: job.state.steps_of,
            journal: job.state.journal,
            resumed: job.state.resumed,
            caller: job.state.caller,
            signal: job.state.signal,
            parent: job.state.parent,
            sending: job.state.sending,
            ..RunnerState::default()
        };
        Ok(Envelope { since: now, not_before: None, unique: None, unique_for: None, state, ..job })
    }

    /// Sends each job again. Its failure leaves the store in one commit with a timer for it, so
    /// of two retries only one sends it, and an interruption loses nothing.
    ///
    /// A job that failed of a call waits for that call again, so its failed children go with it.
    pub async fn retry(&self, failures: &[Kept<Failed>]) -> Result<Vec<Result<(), Unrepaired>>> {
        let mut children = self.failed_children(failures).await?;
        let results = self.retry_alone(failures).await?;
        while !children.is_empty() {
            let grandchildren = self.failed_children(&children).await?;
            self.retry_alone(&children).await?;
            children = grandchildren;
        }
        Ok(results)
    }

    async fn failed_children(&self, parents: &[Kept<Failed>]) -> Result<Vec<Kept<Failed>>> {
        let mut children = Vec::new();
        for parent in parents.iter().filter(|parent| self.revived(parent).is_ok()) {
            let ids = Journals(&self.records).failed_children(&parent.job).await?;
            let searches: Vec<_> = ids.iter().map(|id| self.find(id)).collect();
            let found: Vec<_> = stream::iter(searches).buffered(32).try_collect().await?;
            children.extend(found.into_iter().flatten());
        }
        Ok(children)
    }

    async fn retry_alone(&self, failures: &[Kept<Failed>]) -> Result<Vec<Result<(), Unrepaired>>> {
        let (mut results, mut removals) = (Vec::new(), Vec::new());
        let mut created = HashMap::new();
        for failed in failures {
            let mut job = self.revived(failed);
            // Its batch may be cancelled or gone by now, and another may have the name.
            if let Ok(job) = &mut job
                && let Some(batch) = job.state.member.as_ref().map(|member| member.batch.clone())
            {
                if !created.contains_key(&batch) {
                    let live = self.batches.find(&batch).await?.filter(|state| !state.cancelled);
                    created.insert(batch.clone(), live.map(|state| state.created));
                }
                job.state.member.take_if(|_| {
                    created[&batch].is_none_or(|created| created > failed.failure().at)
                });
            }
            results.push(job.map(|job| removals.push((failed, Some(job)))));
        }
        let removed = self.remove(removals).await?;
        for (failed, result) in failures.iter().zip(&mut results) {
            if result.is_ok() && !removed.contains(&failed.sort) {
                *result = Err(Unrepaired::Changed);
            }
        }
        Ok(results)
    }

    /// Returns how many were still there.
    pub async fn forget(&self, failures: &[Kept<Failed>]) -> Result<usize> {
        // First, so that a parent which is retried later never waits for a child that is gone.
        for failed in failures.iter().filter(|failed| failed.job.state.caller.is_some()) {
            let mut child = failed.job.clone();
            child.state.caller = next_round(&failed.job);
            let outcome = ChildOutcome::Dropped(failed.failure().error.clone());
            self.sleepers.report(&child, outcome).await?;
        }
        let removed = self.remove(failures.iter().map(|failed| (failed, None)).collect()).await?;
        let config = self.setup.config();
        for failed in failures.iter().filter(|failed| removed.contains(&failed.sort)) {
            self.payloads.release_job(&failed.job).await;
            let has_once = config.jobs.get(&failed.job.job).is_none_or(|job| job.once);
            if has_once || failed.job.state.resumed > 0 {
                Journals(&self.records).remove(&failed.job).await?;
            }
        }
        Ok(removed.len())
    }

    /// Returns the sort keys of the failures that this call has removed.
    async fn remove(&self, removals: Vec<Removal<'_>>) -> Result<BTreeSet<String>> {
        let size = |(_, job): &Removal| job.as_ref().map_or(0, weight);
        let parts = pack(removals, FAILURES_A_COMMIT, MIB, size);
        let commits: Vec<_> = parts.into_iter().map(|some| self.remove_some(some)).collect();
        let parts: Vec<_> = stream::iter(commits).buffered(8).try_collect().await?;

        let (mut removed, mut jobs) = (BTreeSet::new(), Vec::new());
        let mut unsent = UnsentJobs::default();
        for (sorts, timer) in parts {
            removed.extend(sorts);
            if let Some((some, removal)) = timer.map(Timer::into_parts) {
                jobs.extend(some);
                unsent.spare_timers.push(removal);
            }
        }
        self.history.flush().await;
        self.producer.hand_over(jobs, &mut unsent).await?;
        self.producer.store_unsent(unsent).await?;
        Ok(removed)
    }

    async fn remove_some(
        &self,
        mut removals: Vec<Removal<'_>>,
    ) -> Result<(Vec<String>, Option<Timer>)> {
        let mut runs = Vec::new();
        for (failed, _) in removals.iter().filter(|(_, job)| job.is_some()) {
            runs.extend(self.earlier_run(failed).await?.map(|run| (&failed.sort, run)));
        }
        let timer = loop {
            if removals.is_empty() {
                return Ok((Vec::new(), None));
            }
            let jobs: Vec<_> = removals.iter().filter_map(|(_, job)| job.clone()).collect();
            let timer = (!jobs.is_empty()).then(|| Timer::now(self.records.now(), jobs));
            let mut writes = removal_writes(&removals);
            writes.extend(timer.as_ref().map(Timer::write));
            let Commit::Refused(changed) = self.records.store.commit(writes).await? else {
                break timer;
            };
            for place in changed.into_iter().rev() {
                removals.remove(place);
            }
        };
        let removed: Vec<_> = removals.iter().map(|(failed, _)| failed.sort.clone()).collect();
        for (_, (record, kept)) in runs.iter().filter(|(sort, _)| removed.contains(sort)) {
            self.history.note(record, *kept);
        }
        // These would expire in time, so they need not share the commit.
        let attempts = removals.iter().flat_map(|(failed, _)| {
            attempt_keys(&failed.job.id, failed.run_key(), failed.job.state.attempts)
        });
        if let Err(error) =
            self.records.write(attempts.map(Write::delete).collect::<Vec<_>>()).await
        {
            tracing::warn!("cannot remove the records of some attempts: {error:#}");
        }
        Ok((removed, timer))
    }

    /// What history is to keep of a failure that is retried, and for how long after it failed.
    async fn earlier_run(&self, failed: &Kept<Failed>) -> Result<Option<(JobRecord, Duration)>> {
        let config = self.setup.config();
        let Some(kept) = config.history_of(&failed.job.job) else { return Ok(None) };
        let failure = failed.failure();
        let mut record = JobRecord::new(&failed.job, State::Failed, failure.at, &config.secrets);
        record.payload = failed.failed_with.clone().unwrap_or(record.payload);
        record.error = Some(failure.error.clone());
        record.attempts = self.history(failed).await?;
        record.attempts.drain(..record.attempts.len().saturating_sub(limits::HISTORY_ATTEMPTS));
        // It is kept from its retry on, in whole periods so that failures of many ages share pages.
        let periods = (self.records.now() - failure.at).div_duration_f64(kept).ceil();
        let age = kept.saturating_mul(periods as u32);
        Ok(Some((record, kept.saturating_add(age))))
    }
}

/// A child reports its end once more after each retry by hand.
fn next_round(child: &Envelope) -> Option<Box<Caller>> {
    let caller = child.state.caller.as_deref()?;
    Some(Caller { round: caller.round.saturating_add(1), ..caller.clone() }.into())
}

/// The failures come first, so that a refused write has its failure's place.
fn removal_writes(removals: &[Removal]) -> Vec<Write> {
    let mut writes = Vec::new();
    let (mut counts, mut belongings) = (Counts::new(), BTreeSet::new());
    for (failed, job) in removals {
        let key = Key::new(keys::FAILED, &failed.sort);
        writes.push(Write::delete(key).when(Condition::Is(failed.version)));
        *counts.entry(failed.subject.clone()).or_default() -= 1;
        let id = &failed.job.id;
        belongings.insert(keys::failure_history(id, failed.run_key()));
        belongings.insert(keys::recording(id, failed.run_key()));
        belongings.extend(job.is_none().then(|| keys::original_payload(id)));
    }
    writes.extend(belongings.into_iter().map(Write::delete));
    writes.push(Write::add(keys::failure_counts(), counts));
    writes
}
