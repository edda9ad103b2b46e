//! Accepts new jobs. A job is durable once its result is `Ok`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};

use super::Engine;
use crate::backend::Missing;
use crate::batcher::all_failed;
use crate::job::Envelope;
use crate::time::{SECOND, doubled};

/// How long `send` keeps trying while the queue or the store cannot be reached.
const PERSISTENCE: Duration = Duration::from_secs(8);

#[derive(Debug, Clone, PartialEq)]
pub enum Accepted {
    New,
    /// Not sent: the job with this id holds the unique key.
    Duplicate(String),
}

/// Rides out a short outage.
pub(super) async fn persistently<T, F: Future<Output = Result<T>>>(
    call: impl Fn() -> F,
) -> Result<T> {
    let (began, mut round) = (tokio::time::Instant::now(), 0);
    loop {
        match call().await {
            Err(error) if !Missing::caused(&error) && began.elapsed() < PERSISTENCE => {
                pause(round).await
            }
            result => return result,
        }
        round += 1;
    }
}

async fn pause(round: u32) {
    tokio::time::sleep(doubled(Duration::from_millis(100), round, 2 * SECOND)).await;
}

impl Engine {
    /// Refuses a job that could never run.
    pub fn check(&self, job: &Envelope) -> Result<(), String> {
        let config = self.config();
        for name in job.chain.iter().map(|step| &step.job).chain([&job.job]) {
            config.job(name).map_err(|unknown| unknown.message)?;
        }
        job.check_new(self.now())
    }

    pub async fn send(&self, job: Envelope) -> Result<Accepted> {
        self.check(&job).map_err(|why| anyhow!(why))?;
        self.send_many(vec![job]).await.pop().expect("each job has a result")
    }

    /// Sends checked jobs, and rides out a short outage. There is a result for each, in order.
    pub async fn send_many(&self, jobs: Vec<Envelope>) -> Vec<Result<Accepted>> {
        let began = tokio::time::Instant::now();
        let mut results = self.enqueue(jobs.clone()).await;
        for round in 0.. {
            let passing =
                |result: &Result<_>| result.as_ref().is_err_and(|error| !Missing::caused(error));
            let open: Vec<usize> =
                (0..jobs.len()).filter(|&place| passing(&results[place])).collect();
            if open.is_empty() || began.elapsed() > PERSISTENCE {
                break;
            }
            pause(round).await;
            let again = self.enqueue(open.iter().map(|&place| jobs[place].clone()).collect()).await;
            open.into_iter().zip(again).for_each(|(place, result)| results[place] = result);
        }
        results
    }

    pub(super) async fn enqueue(&self, jobs: Vec<Envelope>) -> Vec<Result<Accepted>> {
        // A batch must count a duplicate, so a member claims its key as it starts.
        let claims = |job: &Envelope| job.unique.is_some() && job.member.is_none();
        let kinds: Vec<bool> = jobs.iter().map(claims).collect();
        let (unique, mut plain): (Vec<_>, Vec<_>) = jobs.into_iter().partition(claims);

        let listings = self.list(plain.iter_mut());
        let mut plain = match self.records.write(listings).await {
            Ok(()) => self.dispatch(plain).await.into_iter(),
            Err(error) => all_failed(plain.len(), &error).into_iter(),
        };
        let claimed: Vec<_> =
            unique.into_iter().map(|job| Box::pin(self.send_unique(job))).collect();
        let mut unique = stream::iter(claimed).buffered(16).collect::<Vec<_>>().await.into_iter();
        let next = |claims| {
            if claims {
                unique.next()
            } else {
                plain.next().map(|sent| sent.map(|()| Accepted::New))
            }
        };
        kinds.into_iter().filter_map(next).collect()
    }
}
