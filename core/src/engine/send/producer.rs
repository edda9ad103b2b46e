//! Accepts new jobs. A job is durable once its result is `Ok`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use futures::{StreamExt, TryStreamExt, stream};

use super::new_job::{NewJob, Refused};
use super::outbox::Outbox;
use super::scheduled::list_delayed;
use super::unique::{Claimed, UniqueKeys};
use crate::backend::{Full, Inbox, Write, is_lasting};
use crate::batcher::all_failed;
use crate::engine::ports::{LiveSetup, PayloadCheck, Setup};
use crate::engine::records::{Records, keys};
use crate::job::{Envelope, Json};
use crate::time::SECOND;

/// How long `send` keeps trying while the queue or the store cannot be reached.
const PERSISTENCE: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, PartialEq)]
pub enum Accepted {
    New,
    /// Not sent: the job with this id holds the unique key.
    Duplicate(String),
}

enum Prepared {
    /// With the write that removes the job's timer, if it has one until it is sent.
    Ready {
        job: Box<Envelope>,
        timer: Option<Write>,
    },
    Duplicate {
        job: Box<Envelope>,
        holder: String,
    },
}

/// What is left to do once some follow-ups have been handed over.
#[derive(Default)]
pub struct UnsentJobs {
    pub jobs: Vec<Envelope>,
    /// Removals of the timers that held jobs until they were sent, or stored in their order.
    pub spare_timers: Vec<Write>,
    /// Those that are dropped, each with the id of the job that holds its unique key.
    pub duplicates: Vec<(Envelope, String)>,
}

/// Rides out a short outage.
pub async fn persistently<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    // A call that hangs for long counts against the time too.
    let began = tokio::time::Instant::now();
    call.retry(pauses()).when(|error| may_pass(error) && began.elapsed() < PERSISTENCE).await
}

fn may_pass(error: &anyhow::Error) -> bool {
    !is_lasting(error)
}

fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(SECOND / 10)
        .with_max_delay(2 * SECOND)
        .without_max_times()
}

/// Whether a job claims its unique key as it is sent. A batch must count a duplicate, so a member
/// claims its key as it starts.
fn claims(job: &Envelope) -> bool {
    job.unique.is_some() && job.state.member.is_none()
}

#[derive(Clone)]
pub struct Producer {
    setup: LiveSetup,
    records: Records,
    outbox: Outbox,
    unique_keys: UniqueKeys,
}

impl Producer {
    pub fn new(setup: LiveSetup, records: Records, outbox: Outbox) -> Self {
        let unique_keys = UniqueKeys::new(records.clone());
        Self { setup, records, outbox, unique_keys }
    }

    /// Refuses a job that could never run. It calls the store only for a payload that the plugin
    /// file does not take, which a release may.
    pub async fn check(&self, job: Envelope) -> Result<NewJob, Refused> {
        let setup = self.setup.get();
        for name in job.job_types() {
            setup.sandbox.load_schema(name).await;
        }
        let by_file = |name: &str, payload: &Json| setup.sandbox.check_payload(name, payload);
        match NewJob::admit(&job, &setup.config, by_file, self.records.now()) {
            Err(Refused::BadPayload { .. }) => Box::pin(self.checker(&job)).await(job),
            admitted => admitted.map(|()| NewJob(job)),
        }
    }

    /// Checks any number of jobs that have the types of `template`.
    pub async fn checker(
        &self,
        template: &Envelope,
    ) -> impl Fn(Envelope) -> Result<NewJob, Refused> + Send + use<> {
        let (setup, now) = (self.setup.get(), self.records.now());
        let mut released = HashMap::new();
        for name in template.job_types() {
            setup.sandbox.load_schema(name).await;
            released.insert(name.to_owned(), self.released_checks(&setup, name).await);
        }
        move |job| {
            let check_payload = |name: &str, payload: &Json| {
                let mut checks = released.get(name).into_iter().flatten();
                let by_file = setup.sandbox.check_payload(name, payload);
                by_file.or_else(|why| {
                    checks.any(|check| check(payload).is_ok()).then_some(()).ok_or(why)
                })
            };
            NewJob::check(job, &setup.config, check_payload, now)
        }
    }

    /// Those of the job type's current release and canary. None while the store is down.
    async fn released_checks(&self, setup: &Setup, job: &str) -> Vec<PayloadCheck> {
        let key = keys::released_schemas(job);
        let read = self.records.get::<Vec<Option<serde_json::Value>>>(&key);
        let Ok(Ok(Some(schemas))) = tokio::time::timeout(2 * SECOND, read).await else {
            return Vec::new();
        };
        let check = |schema: &Option<serde_json::Value>| {
            let check = schema.as_ref().and_then(|schema| setup.sandbox.payload_check(schema));
            check.unwrap_or_else(|| Box::new(|_| Ok(())))
        };
        schemas.iter().map(check).collect()
    }

    pub async fn send(&self, job: NewJob) -> Result<Accepted> {
        self.send_many(vec![job]).await.pop().expect("each job has a result")
    }

    /// There is a result for each job, in order.
    pub async fn send_many(&self, jobs: Vec<NewJob>) -> Vec<Result<Accepted>> {
        self.send_persistently(jobs.into_iter().map(NewJob::into_envelope).collect()).await
    }

    /// Sends jobs that have once passed the check, and rides out a short outage.
    pub async fn send_persistently(&self, mut jobs: Vec<Envelope>) -> Vec<Result<Accepted>> {
        for place in 0..jobs.len() {
            if let Err(error) = self.outbox.payloads.shrink(&mut jobs[place]).await {
                return all_failed(jobs.len(), &error);
            }
        }
        let began = tokio::time::Instant::now();
        // Any other failure is one for the send itself to ride out.
        if let Err(error) = self.outbox.queues.backend().check_room().await
            && error.is::<Full>()
        {
            return all_failed(jobs.len(), &error);
        }
        let needs_the_store = |job: &Envelope| job.not_before.is_some() || claims(job);
        let mut results = if jobs.iter().any(needs_the_store) {
            self.enqueue(jobs.clone()).await
        } else {
            let sent = self.outbox.dispatch(&jobs).await;
            sent.into_iter().map(|sent| sent.map(|()| Accepted::New)).collect()
        };
        for pause in pauses().build() {
            let is_open = |place: &usize| results[*place].as_ref().is_err_and(may_pass);
            let open: Vec<usize> = (0..jobs.len()).filter(is_open).collect();
            if open.is_empty() || began.elapsed() > PERSISTENCE {
                break;
            }
            tokio::time::sleep(pause).await;
            let again = self.enqueue(open.iter().map(|&place| jobs[place].clone()).collect()).await;
            open.into_iter().zip(again).for_each(|(place, result)| results[place] = result);
        }
        results
    }

    /// Sends follow-ups in the order given. Those that their queue does not take join `unsent`.
    /// Once it holds any, all the rest join it too, so that none overtakes them.
    pub async fn hand_over(&self, jobs: Vec<Envelope>, unsent: &mut UnsentJobs) -> Result<()> {
        let mut ready = Vec::new();
        for prepared in self.prepare(jobs).await {
            match prepared? {
                Prepared::Ready { job, timer } => {
                    ready.push(*job);
                    unsent.spare_timers.extend(timer);
                }
                // An earlier run of its parent has sent it.
                Prepared::Duplicate { job, holder } if holder == job.id => {}
                Prepared::Duplicate { job, holder } => unsent.duplicates.push((*job, holder)),
            }
        }
        if unsent.jobs.is_empty() {
            let results = self.outbox.dispatch(&ready).await;
            if let Some(Err(error)) = results.iter().find(|sent| sent.is_err()) {
                tracing::warn!("jobs wait in the store for a later tick: {error:#}");
            }
            let mut results = results.iter();
            ready.retain(|_| results.next().is_some_and(Result::is_err));
        }
        unsent.jobs.extend(ready);
        Ok(())
    }

    /// Sends jobs from an inbox, each with its receipt there. If this fails they stay in the inbox,
    /// in their order. Returns the duplicates, each with the id of the job that holds its key.
    /// Events only leave the inbox.
    pub async fn transfer(
        &self,
        inbox: &dyn Inbox,
        arrivals: Vec<(Vec<u8>, Envelope)>,
    ) -> Result<Vec<(Envelope, String)>> {
        let mark = |(receipt, job): &(Vec<u8>, Envelope)| {
            claims(job).then(|| keys::claimed_arrival(job, receipt))
        };
        let marks: Vec<_> = arrivals.iter().map(mark).collect();
        let (receipts, jobs): (Vec<_>, Vec<_>) = arrivals.into_iter().unzip();
        let marked = jobs.iter().zip(&marks).filter_map(|(job, mark)| Some((job, mark.as_ref()?)));
        let claiming: Vec<_> =
            marked.map(|(job, mark)| self.unique_keys.claim_arrival(job, mark)).collect();
        let holders: Vec<_> = stream::iter(claiming).buffered(64).try_collect().await?;
        let mut holders = holders.into_iter();
        let (mut ready, mut duplicates) = (Vec::new(), Vec::new());
        for mut job in jobs.into_iter().filter(|job| !job.is_signal()) {
            job.state.claimed |= claims(&job);
            match claims(&job).then(|| holders.next().flatten()).flatten() {
                Some(holder) => duplicates.push((job, holder)),
                None => ready.push(job),
            }
        }
        self.records.write(list_delayed(ready.iter_mut(), self.records.now())).await?;
        self.outbox.transfer(inbox, receipts, ready).await?;
        // A mark that stays behind merely expires.
        let _ = self.records.write(marks.into_iter().flatten().map(Write::delete)).await;
        Ok(duplicates)
    }

    /// Leaves to the tick what [`Self::hand_over`] could not send.
    pub async fn store_unsent(&self, unsent: UnsentJobs) -> Result<()> {
        if !unsent.jobs.is_empty() {
            self.outbox.set_timers_in_order(unsent.jobs).await?;
        }
        self.remove_timers(unsent.spare_timers).await;
        Ok(())
    }

    async fn remove_timers(&self, removals: Vec<Write>) {
        if let Err(error) = self.records.write(removals).await {
            tracing::warn!("some jobs will be sent twice: {error:#}");
        }
    }

    async fn enqueue(&self, jobs: Vec<Envelope>) -> Vec<Result<Accepted>> {
        let config = self.setup.config();
        let mut results = Vec::with_capacity(jobs.len());
        let (mut ready, mut places) = (Vec::new(), Vec::new());
        for prepared in self.prepare(jobs).await {
            let accepted = prepared.map(|prepared| match prepared {
                Prepared::Duplicate { holder, .. } => Accepted::Duplicate(holder),
                Prepared::Ready { job, timer } => {
                    // Later jobs of its group would overtake one that is left to its timer.
                    let is_ordered = timer.is_some() && config.is_fifo(config.queue_of(&job.job));
                    let claim = is_ordered.then(|| Write::delete(keys::unique(&job)));
                    ready.push(*job);
                    places.push((results.len(), timer, claim));
                    Accepted::New
                }
            });
            results.push(accepted);
        }
        let mut spare_timers = Vec::new();
        for ((place, timer, claim), sent) in
            places.into_iter().zip(self.outbox.dispatch(&ready).await)
        {
            match (sent, timer, claim) {
                (Ok(()), timer, _) => spare_timers.extend(timer),
                (Err(error), Some(timer), Some(claim)) => {
                    // If this fails too, the timer still sends the job.
                    let _ = self.records.commit(vec![timer, claim]).await;
                    results[place] = Err(error);
                }
                (Err(error), Some(_), None) => {
                    tracing::warn!("a job is stored, and a later tick will send it: {error:#}")
                }
                (Err(error), None, _) => results[place] = Err(error),
            }
        }
        self.remove_timers(spare_timers).await;
        results
    }

    /// Lists the delayed jobs and claims the unique keys. It sends nothing, so that the caller can
    /// send jobs of both kinds in their order.
    async fn prepare(&self, mut jobs: Vec<Envelope>) -> Vec<Result<Prepared>> {
        let listings = list_delayed(jobs.iter_mut().filter(|job| !claims(job)), self.records.now());
        if let Err(error) = self.records.write(listings).await {
            return all_failed(jobs.len(), &error);
        }
        let unique = jobs.iter().filter(|job| claims(job));
        let claiming: Vec<_> =
            unique.map(|job| Box::pin(self.unique_keys.claim(job.clone()))).collect();
        let mut claimed = stream::iter(claiming).buffered(16).collect::<Vec<_>>().await.into_iter();
        let prepared = |job: Envelope| {
            if !claims(&job) {
                return Ok(Prepared::Ready { job: Box::new(job), timer: None });
            }
            Ok(match claimed.next().expect("each unique job has a claim")? {
                Claimed::HeldBy(holder) => Prepared::Duplicate { job: Box::new(job), holder },
                Claimed::Ours(timer) => {
                    let (mut jobs, removal) = timer.into_parts();
                    Prepared::Ready { job: Box::new(jobs.remove(0)), timer: Some(removal) }
                }
            })
        };
        jobs.into_iter().map(prepared).collect()
    }
}
