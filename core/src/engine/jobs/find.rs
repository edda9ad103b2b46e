//! Finds a job by its id, and waits for its end.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::found::Found;
use super::view::{JobDetail, JobView, Scene};
use super::{AT_ONCE, Jobs};
use crate::backend::{Peeked, Range};
use crate::engine::history::{Window, kept_json, read_attempts};
use crate::engine::steps::{Journals, Timeline};
use crate::job::{BlobRef, Envelope, JournalId, Sieve, State};
use crate::limits;
use crate::time::{SECOND, Time};

/// The places where each id was found. In each list, the job as it is now comes last.
pub(super) type Traces = Vec<Vec<Found>>;

/// Picks one of the jobs that have an id.
#[derive(Debug, Clone, Copy)]
pub enum Which {
    Newest,
    /// The one that was accepted at this time, or its retry from the failed-job store.
    Sent(Time),
}

impl Which {
    fn takes(self, found: &Found) -> bool {
        let (accepted, run) = found.run();
        match self {
            Self::Newest => true,
            Self::Sent(time) => accepted == time || accepted > time && run > 0,
        }
    }
}

/// Whether no other job with this id can be waiting in a line, which takes long to search.
fn is_conclusive(traces: &[Found]) -> bool {
    traces.last().is_some_and(|found| match found {
        Found::Ended(record) => record.state != State::Failed && !record.named,
        _ => found.envelope().is_some_and(|job| job.state.sending == 0),
    })
}

fn add(traces: &mut Traces, ids: &[String], found: Found) {
    if let Some(place) = ids.iter().position(|id| id == found.facts().id) {
        traces[place].push(found);
        traces[place].sort_by_key(|found| (found.run(), found.weight()));
    }
}

/// The other jobs with the id that have failed or not ended. History has the rest.
fn namesakes<'a>(traces: &'a [Found], current: &'a Found) -> impl Iterator<Item = &'a Found> {
    let believed = traces.chunk_by(|a, b| a.run() == b.run()).filter_map(<[_]>::last);
    let is_other = |found: &&Found| found.run() != current.run();
    let is_open = |found: &&Found| found.envelope().is_some() && found.state() != State::Cancelled;
    believed.filter(is_other).filter(is_open).rev().take(limits::NAMESAKES)
}

impl Jobs {
    pub(super) async fn queued(&self, scene: &Scene, message: Peeked) -> Result<Found> {
        let job = self.outbox.open(&scene.config, &message.delivery).await?;
        Ok(Found::Queued(message.into(), job.into()))
    }

    pub(super) async fn unsorted(&self, scene: &Scene) -> Result<Vec<Found>> {
        let found = |job: Envelope| {
            let is_delayed = job.not_before.is_some_and(|due| due > scene.now);
            Found::Unsorted(job.into(), is_delayed)
        };
        Ok(self
            .inboxes
            .unsorted()
            .await?
            .into_iter()
            .filter(|job| !job.is_signal())
            .map(found)
            .collect())
    }

    pub(super) async fn trace(&self, scene: &Scene, ids: &[String]) -> Result<Traces> {
        let mut traces = vec![Vec::new(); ids.len()];
        for found in self.trace_quickly(scene, ids).await? {
            add(&mut traces, ids, found);
        }
        let open = ids.iter().zip(&traces).filter(|(_, traces)| !is_conclusive(traces));
        let open: Vec<_> = open.map(|(id, _)| id.clone()).collect();
        if open.is_empty() {
            return Ok(traces);
        }
        let mut more = self.in_lines(&open).await?;
        let in_timers = self.outbox.find_in_near_timers(&open).await?;
        more.extend(in_timers.into_iter().map(|job| Found::InTimer(job.into())));
        // A job may have moved on from a place that was yet to be read to one that had been.
        if more.len() < open.len() && self.sees_queues() {
            more.extend(self.trace_quickly(scene, &open).await?);
        }
        more.into_iter().for_each(|found| add(&mut traces, ids, found));
        Ok(traces)
    }

    /// Reads the places in the order in which a job passes them.
    async fn trace_quickly(&self, scene: &Scene, ids: &[String]) -> Result<Vec<Found>> {
        let mut found = self.unsorted(scene).await?;
        found.retain(|found| ids.iter().any(|id| id == found.facts().id));
        if let Some(browser) = self.browser() {
            for message in browser.find(ids).await? {
                found.push(self.queued(scene, message).await?);
            }
        }
        found.extend(scene.running_jobs());
        let reads: Vec<_> = ids.iter().map(|id| self.in_store(id)).collect();
        let in_store: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_collect().await?;
        found.extend(in_store.into_iter().flatten());
        // Of a job that `run-now` has replaced, only the copy counts.
        let is_replaced =
            |found: &Found| matches!(found, Found::Listed(listing) if listing.replaced);
        let replaced: Vec<_> = found.extract_if(.., |found| is_replaced(found)).collect();
        let sending =
            |found: &Found| found.envelope().map(|job| (job.id.clone(), job.state.sending));
        found.retain(|found| !replaced.iter().any(|old| sending(old) == sending(found)));
        Ok(found)
    }

    async fn in_store(&self, id: &str) -> Result<Vec<Found>> {
        let (listed, sleepers) = tokio::try_join!(self.scheduled.find(id), self.sleepers.find(id))?;
        let mut found: Vec<_> =
            listed.into_iter().map(|listing| Found::Listed(listing.into())).collect();
        found.extend(sleepers.into_iter().map(|sleeper| Found::Sleeping(sleeper.into())));
        found.extend(self.ended(id, Window::default()).await?);
        Ok(found)
    }

    async fn ended(&self, id: &str, window: Window) -> Result<Vec<Found>> {
        let (failed, records) =
            tokio::try_join!(self.failed.with_id(id), self.history.find(id, window))?;
        let failed = failed.into_iter().map(|failed| Found::Failed(failed.into()));
        Ok(records.into_iter().map(|record| Found::Ended(record.into())).chain(failed).collect())
    }

    async fn in_lines(&self, ids: &[String]) -> Result<Vec<Found>> {
        let sieve = Sieve::default().with_strings(ids.iter().map(String::as_str));
        let search = async |line| {
            let (mut range, mut found) = (Range::default(), Vec::new());
            while let (jobs, Some(last)) = self.lines.browse(&line, &range, 500, &sieve).await? {
                found.extend(jobs.into_iter().filter(|in_line| ids.contains(&in_line.job.id)));
                range.after = Some(last);
            }
            anyhow::Ok(found)
        };
        let searches: Vec<_> = self.lines.all().await?.into_values().map(search).collect();
        let found: Vec<_> = stream::iter(searches).buffer_unordered(AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().map(|in_line| Found::InLine(in_line.into())).collect())
    }

    /// Every job with this id that has failed or not ended, wherever it can be seen.
    pub async fn envelopes(&self, id: &str) -> Result<Vec<Envelope>> {
        let ids = [id.to_owned()];
        let mut found = self.trace_quickly(&self.scene().await?, &ids).await?;
        found.extend(self.in_lines(&ids).await?);
        let mut jobs = self.outbox.find_in_near_timers(&ids).await?;
        jobs.extend(found.iter().filter_map(Found::envelope).filter(|job| job.id == id).cloned());
        Ok(jobs)
    }

    /// Fetches what a view has only the small fields of. History keeps no large payload.
    pub async fn load_whole(&self, job: &mut JobView) -> Result<()> {
        let (payloads, secrets) = (&self.outbox.payloads, &self.setup.config().secrets);
        let has_payload = !matches!(job.state, State::Succeeded | State::Cancelled);
        let payload = Some(&mut job.payload).filter(|_| has_payload);
        let values = payload.into_iter().chain(&mut job.result);
        for value in values.filter(|value| BlobRef::of(value).is_some()).collect::<Vec<_>>() {
            payloads.load_if_kept(value).await?;
            *value = kept_json(value, usize::MAX, secrets).0;
        }
        job.truncated &= !has_payload || job.payload.get().len() <= limits::HISTORY_PAYLOAD;
        let mut values = [&job.payload].into_iter().chain(&job.result);
        job.truncated |= values.any(|value| BlobRef::of(value).is_some());
        Ok(())
    }

    pub async fn show(&self, id: &str, which: Which) -> Result<Option<JobDetail>> {
        let scene = self.scene().await?;
        let mut traces = self.trace(&scene, &[id.into()]).await?.remove(0);
        let Some(place) = traces.iter().rposition(|found| which.takes(found)) else {
            return Ok(None);
        };
        let current = traces.remove(place);
        let namesakes = namesakes(&traces, &current).map(|found| scene.view(found)).collect();
        let mut job = scene.view(&current);
        let mut timeline = self.timeline(&scene, &current).await?;
        let history = match &current {
            Found::Ended(record) if record.state == State::Failed => Vec::new(),
            Found::Ended(record) => {
                timeline.children.add(record.children.count, record.children.ids.iter().cloned());
                record.attempts.clone()
            }
            Found::Failed(failed) => self.failed.history(failed).await?,
            // A hidden message does not know of its own attempts, and a running job's payload is cut.
            other => {
                let same_run = traces.iter().filter(|found| found.run() == current.run());
                let queued = same_run.filter(|found| matches!(found, Found::Queued(..)));
                let source =
                    queued.filter(|_| job.truncated).chain([other]).find_map(Found::envelope);
                let mut envelope = source.expect("it is not in the history").clone();
                envelope.state.attempts = limits::ATTEMPTS;
                read_attempts(
                    &self.records,
                    &envelope,
                    limits::HISTORY_ATTEMPTS,
                    limits::HISTORY_LOGS,
                )
                .await?
            }
        };
        job.note_attempts(&history);

        let is_retried = matches!(&current, Found::Ended(record) if record.state == State::Failed);
        traces.retain(|found| found.run() < current.run());
        traces.extend(is_retried.then_some(current));
        traces.dedup_by_key(|found| found.run());
        let earlier_runs = traces.into_iter().filter_map(|found| match found {
            Found::Ended(record) => Some((*record).into()),
            _ => None,
        });
        Ok(Some(JobDetail {
            job,
            history,
            steps: timeline.steps,
            step_count: timeline.count,
            children: timeline.children,
            earlier_runs: earlier_runs.collect(),
            namesakes,
        }))
    }

    async fn timeline(&self, scene: &Scene, found: &Found) -> Result<Timeline> {
        let journal = match found {
            Found::Ended(record) => {
                record.journal.clone().map(|name| JournalId { job: record.id.clone(), name })
            }
            _ => found.envelope().map(Envelope::journal),
        };
        let Some(journal) = journal else { return Ok(Timeline::default()) };
        Box::pin(Journals(&self.records).timeline(journal, &scene.config.secrets)).await
    }

    /// Says whether the job has ended in time.
    pub async fn wait_for_end(&self, id: &str, which: Which, patience: Duration) -> Result<bool> {
        let began = Instant::now();
        let (shortest, longest) =
            if self.sees_queues() { (SECOND / 200, SECOND / 2) } else { (SECOND / 5, 2 * SECOND) };
        let accepted_from = if let Which::Sent(time) = which { Some(time) } else { None };
        let mut window = Window { accepted_from, ended_from: None };
        loop {
            let now = self.records.now();
            let ended = self.ended(id, window).await?;
            if ended.iter().any(|found| which.takes(found) && found.state().has_ended()) {
                return Ok(true);
            }
            window.ended_from = Some(now);
            let left = patience.saturating_sub(began.elapsed());
            if left.is_zero() {
                return Ok(false);
            }
            sleep((began.elapsed() / 8).clamp(shortest, longest).min(left)).await;
        }
    }
}
