//! Puts jobs where they wait: on their queue, or in a timer if the wait is too long for that.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};

use super::queues::Queues;
use crate::backend::{Delivery, FairGroup, Inbox, Outgoing, Queue};
use crate::batcher::all_failed;
use crate::config::{Config, DEFAULT_QUEUE};
use crate::engine::payloads::Payloads;
use crate::engine::ports::LiveSetup;
use crate::engine::records::{IN_TRANSIT, Records, keys, put};
use crate::job::{Envelope, Fault, Kind, json, new_id};
use crate::limits;
use crate::routes::read_message;
use crate::time::Time;

#[derive(Clone)]
pub struct Outbox {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub queues: Arc<Queues>,
    pub payloads: Payloads,
}

impl Outbox {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        queue: Arc<dyn Queue>,
        payloads: Payloads,
    ) -> Self {
        Self { setup, records, queues: Arc::new(Queues::new(queue)), payloads }
    }

    /// Sends each job to run at its `not_before`. It makes no claim and checks nothing.
    pub async fn dispatch(&self, jobs: &[Envelope]) -> Vec<Result<()>> {
        let (config, now) = (self.setup.config(), self.records.now());
        let mut results: Vec<Result<()>> = jobs.iter().map(|_| Ok(())).collect();
        let mut by_queue = BTreeMap::<&str, (Vec<usize>, Vec<Outgoing>)>::new();
        let (mut far_places, mut far) = (Vec::new(), Vec::new());
        for (place, job) in jobs.iter().enumerate() {
            match self.address(&config, job, now).await {
                Ok(None) => {
                    far_places.push(place);
                    far.push(job.clone());
                }
                Ok(Some((queue, message))) => {
                    let (places, messages) = by_queue.entry(queue).or_default();
                    places.push(place);
                    messages.push(message);
                }
                Err(error) => results[place] = Err(error),
            }
        }
        for (queue, (places, messages)) in by_queue {
            places
                .into_iter()
                .zip(self.queues.send(queue, messages).await)
                .for_each(|(place, sent)| results[place] = sent);
        }
        if !far.is_empty()
            && let Err(error) = Box::pin(self.set_timers(far)).await
        {
            let failures = all_failed(far_places.len(), &error);
            far_places
                .into_iter()
                .zip(failures)
                .for_each(|(place, failure)| results[place] = failure);
        }
        results
    }

    /// The job's queue and its message, or `None` if it must wait in a timer.
    async fn address<'a>(
        &self,
        config: &'a Config,
        job: &Envelope,
        now: Time,
    ) -> Result<Option<(&'a str, Outgoing)>> {
        let wait = job.not_before.map_or(Duration::ZERO, |due| due - now);
        if wait > limits::QUEUE_DELAY {
            return Ok(None);
        }
        let queue = route(config, job, wait);
        Ok(Some((queue, self.message(config, queue, job, wait, config.is_fifo(queue)).await?)))
    }

    /// Like [`Self::dispatch`], for jobs that come from an inbox, and leave it in the same step.
    pub async fn transfer(
        &self,
        inbox: &dyn Inbox,
        receipts: Vec<Vec<u8>>,
        jobs: Vec<Envelope>,
    ) -> Result<()> {
        let (config, now) = (self.setup.config(), self.records.now());
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        let mut far = Vec::new();
        for job in jobs {
            match self.address(&config, &job, now).await? {
                Some((queue, message)) => by_queue.entry(queue.into()).or_default().push(message),
                None => far.push(job),
            }
        }
        if !far.is_empty() {
            self.set_timers(far).await?;
        }
        self.queues.backend().transfer(inbox, receipts, by_queue).await
    }

    pub async fn dispatch_one(&self, job: &Envelope) -> Result<()> {
        self.dispatch(std::slice::from_ref(job)).await.into_iter().collect()
    }

    /// Sends a job on for as long as the queue can delay it. Admission sends it on again.
    pub async fn hop(&self, job: &Envelope) -> Result<()> {
        self.send_one(
            route(&self.setup.config(), job, limits::QUEUE_DELAY),
            job,
            limits::QUEUE_DELAY,
        )
        .await
    }

    pub async fn send_one(&self, queue: &str, job: &Envelope, delay: Duration) -> Result<()> {
        let message = self.message(&self.setup.config(), queue, job, delay, false).await?;
        self.queues.send(queue, vec![message]).await.into_iter().collect()
    }

    async fn message(
        &self,
        config: &Config,
        queue: &str,
        job: &Envelope,
        delay: Duration,
        fifo: bool,
    ) -> Result<Outgoing> {
        if job.has_blobs() {
            Box::pin(self.payloads.hold_job(job)).await?;
        }
        let job = &*with_serial(config, job);
        let mut body = job.encode();
        if !self.queues.fits(queue, body.len()).await {
            let key = keys::large_job(&new_id());
            let write =
                put(keys::of_job(&job.id, &key), job).until(self.records.now() + IN_TRANSIT);
            Box::pin(self.records.write([write])).await?;
            let mut pointer = Envelope::with_id(job.id.clone(), &job.job, json(&()), job.since);
            pointer.state.stored = Some(key);
            body = pointer.encode();
        }
        // SQS would drop a second send with the same dedup id, and every send here is meant.
        let (group, dedup) =
            fifo.then(|| (job.group.clone().unwrap_or_else(|| job.job.clone()), new_id())).unzip();
        // While a FIFO job waits on the default queue, its message's group could be taken for its own.
        let job_type =
            config.jobs.get(&job.job).filter(|job_type| fifo || !config.is_fifo(&job_type.queue));
        let has_waited = !job.state.turns.is_empty() || job.state.first;
        let fair = job_type
            .map(|job_type| FairGroup { has_waited, ..FairGroup::of(job_type, &job.payload) });
        Ok(Outgoing { body, delay, group, dedup, fair })
    }

    /// The job in a message. A body that is no job becomes one that has failed, with the body in it.
    pub async fn open(&self, config: &Config, delivery: &Delivery) -> Result<Envelope> {
        let Delivery { body, message_id, sent, .. } = delivery;
        let keeping_body = |envelope: Envelope, error| {
            let mut dead = envelope.failed(error, self.records.now());
            dead.state.failure.iter_mut().for_each(|failure| failure.body = Some(body.clone()));
            dead
        };
        let mut envelope = match read_message(config, body, message_id, *sent) {
            Ok(envelope) => envelope,
            Err(why) => {
                let blank = Envelope::with_id(message_id.clone(), "", json(&()), *sent);
                return Ok(keeping_body(blank, Fault::new(Kind::BadMessage, why)));
            }
        };
        if let Some(key) = &envelope.state.stored {
            let stored = Box::pin(self.records.get(&keys::of_job(&envelope.id, key)))
                .await
                .context("cannot read a large job")?;
            return Ok(match stored {
                Some(stored) => stored.value,
                None => keeping_body(
                    envelope,
                    Fault::new(Kind::BadMessage, "it refers to a stored job that does not exist"),
                ),
            });
        }
        if envelope.group.is_none() {
            envelope.group = delivery.group.clone().filter(|group| !FairGroup::is_id(group));
        }
        let is_job = envelope.state.finished.is_none() && !envelope.is_signal();
        Ok(match config.job(&envelope.job) {
            Err(unknown) if is_job && !Envelope::is_ours(body) => keeping_body(envelope, unknown),
            _ => envelope,
        })
    }
}

/// A queue may change the order of jobs, and a debounce must know which was sent last.
fn with_serial<'a>(config: &Config, job: &'a Envelope) -> Cow<'a, Envelope> {
    static SENT: AtomicU64 = AtomicU64::new(1);
    let mut job = Cow::Borrowed(job);
    let is_debounced = config.jobs.get(&job.job).is_some_and(|job| job.debounce.is_some());
    if is_debounced && job.state.serial == 0 {
        job.to_mut().state.serial = SENT.fetch_add(1, Relaxed);
    }
    job
}

/// A FIFO queue takes no delay, so its jobs wait on the default queue.
fn route<'a>(config: &'a Config, job: &Envelope, wait: Duration) -> &'a str {
    Some(config.queue_of(&job.job))
        .filter(|queue| wait.is_zero() || !config.is_fifo(queue))
        .unwrap_or(DEFAULT_QUEUE)
}
