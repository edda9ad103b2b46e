//! The failed-job store. A failure stays until someone retries or forgets it.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::progress::{AttemptRecord, recording_key};
use super::records::{of_job, put, unchanged};
use super::{Engine, Kept, Pager};
use crate::backend::{Commit, Condition, Counts, Key, Range, Write};
use crate::job::{Envelope, Failure, Json, Kind, json, parse_json};
use crate::limits;
use crate::time::Time;

const PARTITION: &str = "failed";

pub(super) fn failed_key(job: &Envelope) -> Key {
    Key::new(PARTITION, format!("{} {}", job.id, job.run_key()))
}

pub(super) fn history_key(id: &str, run_key: &str) -> Key {
    of_job(id, format!("history {run_key}"))
}

pub(super) fn count_key() -> Key {
    Key::new("counts", "failed")
}

fn original_key(id: &str) -> Key {
    of_job(id, "original")
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failed {
    pub job: Envelope,
    /// What it is counted under.
    pub subject: String,
}

impl Failed {
    pub fn failure(&self) -> &Failure {
        self.job.failure.as_ref().expect("only a job with a failure is stored")
    }

    /// The payload; for a message that was no job, its body.
    pub fn payload(&self) -> Json {
        match &self.failure().body {
            Some(body) if self.job.job.is_empty() => json(body),
            _ => self.job.payload.clone(),
        }
    }

    /// What an editor starts from: a body that is JSON is shown as JSON.
    pub fn editable_payload(&self) -> Json {
        let body = self.failure().body.as_ref().filter(|_| self.job.job.is_empty());
        body.and_then(|body| parse_json(body).ok()).unwrap_or_else(|| self.payload())
    }

    /// The error with its particulars blanked, so that failures with one cause read the same.
    pub fn pattern(&self) -> String {
        static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?<origin>https?://[^/\s]+)(?:/\S*[^\s:,;)])?|(?<kept>answered \d{3}|\(at \S+\))|(?:\d+(?:ms|[dhms]) )+\d+(?:ms|[dhms])|"[^"]*"|'[^']*'|[\w.+@/-]*[\d@][\w+@/-]*"#).expect("it is valid")
        });
        let blank = |found: &regex::Captures| {
            found.name("origin").or(found.name("kept")).map_or("…", |kept| kept.as_str()).to_owned()
        };
        let first_line = self.failure().error.message.lines().next().unwrap_or_default();
        limits::shorten(&PARTICULARS.replace_all(first_line, blank), 200)
    }

    /// A short name for its job type, kind and pattern.
    pub fn cause(&self) -> String {
        crate::job::derived_id(&[
            &self.subject,
            &self.failure().error.kind.to_string(),
            &self.pattern(),
        ])[..8]
            .into()
    }
}

impl Kept<Failed> {
    /// As it was when the job failed, whatever has been edited since.
    fn run_key(&self) -> &str {
        self.sort.rsplit(' ').next().unwrap_or_default()
    }

    /// Where a listing that ended here goes on.
    pub fn cursor(&self) -> &str {
        &self.sort
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub job: Option<String>,
    pub kind: Option<Kind>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// In the error or the payload, in any letter case.
    pub text: Option<String>,
    pub cause: Option<String>,
    pub batch: Option<String>,
}

impl Filter {
    pub fn matches(&self, failed: &Failed) -> bool {
        let (job, Failure { error, at, body }) = (&failed.job, failed.failure());
        let mentions = |text: &String| {
            let places =
                [&*error.message, job.payload.get(), body.as_deref().unwrap_or_default(), &job.id];
            places.iter().any(|place| place.to_lowercase().contains(&text.to_lowercase()))
        };
        self.job.as_ref().is_none_or(|name| *name == job.job || *name == failed.subject)
            && self.kind.is_none_or(|kind| kind == error.kind)
            && self.since.is_none_or(|since| *at >= since)
            && self.until.is_none_or(|until| *at <= until)
            && self.batch.as_ref().is_none_or(|batch| {
                job.member.as_ref().is_some_and(|member| member.batch == *batch)
            })
            && self.text.as_ref().is_none_or(mentions)
            && self.cause.as_ref().is_none_or(|cause| *cause == failed.cause())
    }
}

/// The failures that match a filter, by id.
pub struct Failures {
    pager: Pager<Failed>,
    filter: Filter,
}

impl Failures {
    /// Empty only at the end.
    pub async fn page(&mut self) -> Result<Vec<Kept<Failed>>> {
        loop {
            let mut page = self.pager.page().await?;
            let ended = page.is_empty();
            page.retain(|failed| self.filter.matches(failed));
            if ended || !page.is_empty() {
                return Ok(page);
            }
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Cause {
    pub cause: String,
    pub count: u64,
    pub job: String,
    pub kind: Kind,
    pub pattern: String,
    pub example: String,
    pub last: Time,
}

/// Groups failures by cause, in bounded memory.
#[derive(Default)]
pub struct Causes {
    known: HashMap<String, Cause>,
    /// Failures whose causes found no room.
    pub others: u64,
}

impl Causes {
    pub fn add(&mut self, failed: &Failed) {
        const MOST: usize = 10_000;
        let (cause, failure) = (failed.cause(), failed.failure());
        if self.known.len() >= MOST && !self.known.contains_key(&cause) {
            self.others += 1;
            return;
        }
        let entry = self.known.entry(cause.clone()).or_insert_with(|| {
            let (job, example) = (failed.subject.clone(), failed.job.id.clone());
            Cause {
                cause,
                count: 0,
                job,
                kind: failure.error.kind,
                pattern: failed.pattern(),
                example,
                last: failure.at,
            }
        });
        entry.count += 1;
        entry.last = entry.last.max(failure.at);
    }

    /// The most common first.
    pub fn ranked(&self) -> Vec<&Cause> {
        let mut causes: Vec<_> = self.known.values().collect();
        causes.sort_by_key(|cause| (std::cmp::Reverse(cause.count), &cause.cause));
        causes
    }
}

impl Engine {
    pub fn failures(&self, filter: Filter, after: Option<String>) -> Failures {
        Failures {
            pager: self.records.scan(PARTITION, Range { after, before: None, backwards: false }),
            filter,
        }
    }

    /// By id from the last, which for jobs that were sent is from the newest.
    pub fn latest_failures(&self, before: Option<String>) -> Pager<Failed> {
        self.records.scan(PARTITION, Range { after: None, before, backwards: true })
    }

    /// The job's latest failure.
    pub async fn failure(&self, id: &str) -> Result<Kept<Failed>> {
        let missing = || {
            format!(
                "no failed job has the id {}; `jobwick failed list` shows the ids",
                limits::shorten(id, limits::ID)
            )
        };
        self.find_failure(id).await?.with_context(missing)
    }

    pub async fn find_failure(&self, id: &str) -> Result<Option<Kept<Failed>>> {
        let prefix = format!("{} ", limits::shorten(id, limits::KEY));
        Ok(self.records.scan(PARTITION, Range::prefix(&prefix)).page().await?.pop())
    }

    /// By subject.
    pub async fn failure_counts(&self) -> Result<Counts> {
        let Some(record) = self.records.store.get(&count_key()).await? else {
            return Ok(Counts::new());
        };
        Ok(serde_json::from_slice::<Counts>(&record.value)?
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect())
    }

    pub async fn history(&self, failed: &Kept<Failed>) -> Result<Vec<AttemptRecord>> {
        Ok(self
            .records
            .get(&history_key(&failed.job.id, failed.run_key()))
            .await?
            .map(|kept| kept.value)
            .unwrap_or_default())
    }

    /// That of the last attempt.
    pub async fn recording(&self, failed: &Kept<Failed>) -> Result<Option<Json>> {
        Ok(self
            .records
            .get(&recording_key(&failed.job.id, failed.run_key()))
            .await?
            .map(|kept| kept.value))
    }

    /// The payload before the first edit.
    pub async fn original_payload(&self, id: &str) -> Result<Option<Json>> {
        Ok(self.records.get(&original_key(id)).await?.map(|kept| kept.value))
    }

    /// The failure with another payload, and maybe another job type. Nothing is saved.
    pub fn edited(
        &self,
        failed: &Kept<Failed>,
        job: Option<&str>,
        payload: &str,
    ) -> Result<Kept<Failed>> {
        let mut kept = failed.clone();
        let edited = &mut kept.value;
        edited.job.payload = parse_json(payload).context("the payload is not JSON")?;
        if let Some(job) = job {
            edited.job.job =
                self.config().job(job).map_err(|unknown| anyhow!(unknown.message))?.name.clone();
        }
        ensure!(!edited.job.job.is_empty(), "this message names no job type; give one with --job");
        Envelope { failure: None, ..edited.job.clone() }
            .check_new(self.now())
            .map_err(|why| anyhow!(why))?;
        Ok(kept)
    }

    pub async fn edit_failure(
        &self,
        failed: &Kept<Failed>,
        job: Option<&str>,
        payload: &str,
    ) -> Result<Kept<Failed>> {
        let edited = self.edited(failed, job, payload)?.value;
        let (id, key) = (&failed.job.id, Key::new(PARTITION, &failed.sort));
        let original = self.original_payload(id).await?.unwrap_or_else(|| failed.payload());
        self.records.write([put(original_key(id), &original)]).await?;
        let saved = self
            .records
            .commit(vec![put(key.clone(), &edited).when(unchanged(Some(failed)))])
            .await?;
        self.records
            .get(&key)
            .await?
            .filter(|_| saved)
            .with_context(|| format!("someone else has just changed or retried {id}"))
    }

    /// The job as it would be sent again, or why it cannot be.
    pub fn revived(&self, failed: &Failed) -> Result<Envelope> {
        let (config, now, mut job) = (self.config(), self.now(), failed.job.clone());
        if let Some(body) = failed.failure().body.as_ref().filter(|_| job.job.is_empty()) {
            let read = crate::job::read_message(&config, body, &job.id, now);
            let read = read.map_err(|why| {
                anyhow!(
                    "{why}; mend it with `jobwick failed edit {} --job NAME --payload JSON`",
                    job.id
                )
            })?;
            job = Envelope { run: job.run, ..read };
        }
        config.job(&job.job).map_err(|unknown| anyhow!(unknown.message))?;
        let Envelope {
            id,
            job: name,
            payload,
            expire,
            group,
            chain,
            traceparent,
            run,
            alert,
            depth,
            previous,
            member,
            after_batch,
            ..
        } = job;
        let fresh = Envelope::with_id(id, &name, payload, now);
        Ok(Envelope {
            expire,
            group,
            chain,
            traceparent,
            run: run.saturating_add(1),
            alert,
            depth,
            depth_from: depth,
            previous,
            member,
            after_batch,
            ..fresh
        })
    }

    /// Sends each job again and only then removes its failure, so an interruption loses nothing.
    pub async fn retry_failures(&self, failures: &[Kept<Failed>]) -> Result<Vec<Result<()>>> {
        let (mut results, mut jobs, mut created) = (Vec::new(), Vec::new(), HashMap::new());
        for failed in failures {
            let mut job = self.revived(failed);
            // Its batch may be cancelled or gone by now, and another may have the name.
            if let Ok(job) = &mut job
                && let Some(batch) = job.member.as_ref().map(|member| member.batch.clone())
            {
                if !created.contains_key(&batch) {
                    let live = self.find_batch(&batch).await?.filter(|state| !state.cancelled);
                    created.insert(batch.clone(), live.map(|state| state.created));
                }
                job.member.take_if(|_| {
                    created[&batch].is_none_or(|created| created > failed.failure().at)
                });
            }
            results.push(job.map(|job| jobs.push(job)));
        }
        let mut sent = self.send_many(jobs).await.into_iter();
        for result in results.iter_mut().filter(|result| result.is_ok()) {
            *result = sent.next().expect("each job has a result").map(drop);
        }
        let retried: Vec<_> = failures
            .iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .map(|(failed, _)| failed)
            .collect();
        self.remove_failures(&retried, false).await?;
        Ok(results)
    }

    pub async fn forget_failures(&self, failures: &[Kept<Failed>]) -> Result<()> {
        self.remove_failures(&failures.iter().collect::<Vec<_>>(), true).await
    }

    async fn remove_failures(&self, failures: &[&Kept<Failed>], for_good: bool) -> Result<()> {
        let removals: Vec<_> =
            failures.chunks(15).map(|some| self.remove_some(some.to_vec(), for_good)).collect();
        stream::iter(removals).buffered(4).try_collect().await
    }

    async fn remove_some(&self, mut failures: Vec<&Kept<Failed>>, for_good: bool) -> Result<()> {
        while !failures.is_empty() {
            let mut writes: Vec<_> = failures
                .iter()
                .map(|failed| {
                    Write::delete(Key::new(PARTITION, &failed.sort))
                        .when(Condition::Is(failed.version))
                })
                .collect();
            let (mut counts, mut belongings) = (Counts::new(), std::collections::BTreeSet::new());
            for failed in &failures {
                *counts.entry(failed.subject.clone()).or_default() -= 1;
                let id = &failed.job.id;
                belongings.extend([
                    history_key(id, failed.run_key()),
                    recording_key(id, failed.run_key()),
                ]);
                belongings.extend(for_good.then(|| original_key(id)));
            }
            writes.extend(
                belongings.into_iter().map(Write::delete).chain([Write::add(count_key(), counts)]),
            );
            let Commit::Refused(changed) = self.records.store.commit(writes).await? else { break };
            for place in changed.into_iter().rev() {
                failures.remove(place);
            }
        }
        Ok(())
    }
}
