//! The attempts that run in this process, and what each process has said that it runs.
//!
//! A process says so on an interval and not for each job, so a quick job costs no write.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use slab::Slab;
use tokio::sync::Notify;

use crate::backend::{Key, Range, Write};
use crate::config::Config;
use crate::engine::history::{kept_json, next_types};
use crate::engine::ports::Control;
use crate::engine::records::{Records, keys, put};
use crate::job::{Envelope, Progress, Step, new_id};
use crate::limits::{self, MIB};
use crate::time::{SECOND, Time};

/// One process's record holds about this much. With very many jobs, each payload gets less.
const MOST_BYTES: usize = MIB;
const MOST_JOBS: usize = 4000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunningJob {
    /// Without the payloads of its chain or the result before it, and with a large payload cut.
    pub job: Envelope,
    pub truncated: bool,
    pub started: Time,
    pub progress: Option<Progress>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunningJobs {
    pub worker: String,
    pub seen: Time,
    pub count: usize,
    pub jobs: Vec<RunningJob>,
}

#[derive(Clone)]
struct Attempt {
    job: Arc<Envelope>,
    started: Time,
    control: Arc<Control>,
}

/// What this process last wrote, and when.
#[derive(Default)]
struct Published {
    at: Time,
    attempts: Vec<(String, Time, Option<Progress>)>,
}

pub struct Running {
    /// Names this process among the workers.
    pub id: String,
    records: Records,
    metered: bool,
    attempts: Mutex<Slab<Attempt>>,
    /// Rings when an attempt starts while no other runs.
    pub woken: Notify,
    published: tokio::sync::Mutex<Published>,
}

/// The attempt counts as running until this is dropped.
pub struct Registration<'a> {
    running: &'a Running,
    key: usize,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let ended = self.running.attempts.lock().remove(self.key);
        drop(ended);
    }
}

impl Running {
    pub fn new(records: Records, metered: bool) -> Self {
        Self {
            id: new_id(),
            records,
            metered,
            attempts: Mutex::default(),
            woken: Notify::new(),
            published: Default::default(),
        }
    }

    /// How often a change is published.
    pub fn interval(&self) -> Duration {
        if self.metered { 2 * SECOND } else { SECOND / 4 }
    }

    /// How long a record is believed. It is renewed after a third of that.
    fn life(&self) -> Duration {
        if self.metered { 60 * SECOND } else { 9 * SECOND }
    }

    pub fn register(
        &self,
        job: Arc<Envelope>,
        control: Arc<Control>,
        started: Time,
    ) -> Registration<'_> {
        let mut attempts = self.attempts.lock();
        if attempts.is_empty() {
            self.woken.notify_waiters();
        }
        Registration { running: self, key: attempts.insert(Attempt { job, started, control }) }
    }

    pub fn is_idle(&self) -> bool {
        self.attempts.lock().is_empty()
    }

    fn snapshot(&self) -> Vec<Attempt> {
        self.attempts.lock().iter().map(|(_, attempt)| attempt.clone()).collect()
    }

    /// Stops each attempt whose job `is_cancelled`.
    pub fn cancel(&self, is_cancelled: impl Fn(&Envelope) -> bool) {
        for attempt in self.snapshot().into_iter().filter(|attempt| is_cancelled(&attempt.job)) {
            let _ = attempt.control.cancelled.set(());
        }
    }

    /// Writes what runs now, if that has changed. Says whether the record holds any job.
    pub async fn publish(&self, worker: &str, config: &Config) -> Result<bool> {
        let mut published = self.published.lock().await;
        let now = self.records.now();
        let mut attempts = self.snapshot();
        attempts.retain(|attempt| now - attempt.started >= self.interval() / 4);
        let describe = |attempt: &Attempt| {
            (attempt.job.id.clone(), attempt.started, *attempt.control.progress.lock())
        };
        let fresh = Published { at: now, attempts: attempts.iter().map(describe).collect() };
        let is_recent = published.at <= now && now - published.at < self.life() / 3;
        if fresh.attempts == published.attempts && (attempts.is_empty() || is_recent) {
            return Ok(!attempts.is_empty());
        }
        let key = Key::new(keys::RUNNING, &self.id);
        let write = if attempts.is_empty() {
            Write::delete(key)
        } else {
            let room = (MOST_BYTES / 4 / attempts.len()).clamp(64, limits::RUNNING_PAYLOAD);
            let jobs = attempts.iter().take(MOST_JOBS).map(|attempt| attempt.shown(room, config));
            let record = RunningJobs {
                worker: worker.into(),
                seen: now,
                count: attempts.len(),
                jobs: jobs.collect(),
            };
            put(key, &record).until(now + self.life())
        };
        let _ = self.records.store.commit_unsynced(vec![write]).await?;
        *published = fresh;
        Ok(!attempts.is_empty())
    }

    /// For a process that stops, and has given back whatever it was running.
    pub async fn withdraw(&self) -> Result<()> {
        if std::mem::take(&mut *self.published.lock().await).attempts.is_empty() {
            return Ok(());
        }
        self.records.write([Write::delete(Key::new(keys::RUNNING, &self.id))]).await
    }

    /// What every process has last published.
    pub async fn everywhere(&self) -> Result<Vec<RunningJobs>> {
        let all = self.records.scan(keys::RUNNING, Range::default()).all().await?;
        Ok(all.into_iter().map(|kept| kept.value).collect())
    }
}

impl Attempt {
    fn shown(&self, room: usize, config: &Config) -> RunningJob {
        let (payload, truncated) = kept_json(&self.job.payload, room, &config.secrets);
        let chain =
            next_types(&self.job).into_iter().map(|job| Step { job, payload: None }).collect();
        let mut job = Envelope { payload, chain, ..(*self.job).clone() };
        job.state.journal = Some(self.job.journal().name);
        job.state.previous = None;
        job.state.member.iter_mut().for_each(|member| member.input = None);
        RunningJob {
            job,
            truncated,
            started: self.started,
            progress: *self.control.progress.lock(),
        }
    }
}
