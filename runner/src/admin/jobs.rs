//! Finds jobs, and steers them by their ids.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::page::no_such_page;
use super::{Admin, Error, Page, Paging, Result};
use crate::engine::{JobDetail, JobView, Steered, Which};
use crate::job::{JobFilter, State};
use crate::limits;
use crate::time::SECOND;

/// After this long, a search answers with what it has, and says where it goes on.
const SEARCH_TIME: Duration = SECOND.saturating_mul(3);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Cancel,
    RunNow,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Done,
    /// It was so already.
    Needless,
    /// A worker will carry it out, unless the job ends first.
    Pending,
    TooLate,
    Refused,
    NotFound,
}

/// What an order has done to one job.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Steering {
    pub id: String,
    pub outcome: Outcome,
    pub message: String,
}

impl Steering {
    pub fn into_result(self) -> Result<Self> {
        match self.outcome {
            Outcome::Done | Outcome::Needless | Outcome::Pending => Ok(self),
            Outcome::TooLate | Outcome::Refused => Err(Error::Conflict(self.message)),
            Outcome::NotFound => Err(Error::NotFound(self.message)),
        }
    }
}

/// No job has such an id, and the store might refuse it as a key.
pub(super) fn is_possible(id: &str) -> bool {
    (1..=limits::ID).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Admin {
    fn not_found(&self, id: &str) -> String {
        let id = limits::shorten(id, limits::ID);
        let unseen = if self.engine.jobs.sees_queues() {
            ""
        } else {
            "; on SQS, a job that no worker has received yet is counted, and cannot be seen"
        };
        format!("no job is known by the id {id}, or its history is no longer kept{unseen}")
    }

    /// The newest first.
    pub async fn jobs(&self, filter: JobFilter, paging: &Paging) -> Result<Page<JobView>> {
        let limit = paging.limit()?;
        let mut listing =
            self.engine.jobs.list(filter, paging.cursor()?).ok_or_else(no_such_page)?;
        let page = listing.page(limit, SEARCH_TIME).await?;
        Ok(Page::new(page.jobs, page.next))
    }

    /// Calls `visit` with every match, or with the first `most`. Says whether there may be more.
    pub async fn each_job(
        &self,
        filter: JobFilter,
        mut most: usize,
        mut visit: impl FnMut(JobView) -> anyhow::Result<()>,
    ) -> anyhow::Result<bool> {
        let mut listing = self.engine.jobs.list(filter, None).expect("there is no cursor");
        while most > 0 {
            let page = listing.page(most.min(10 * limits::PAGE), SEARCH_TIME).await?;
            most -= page.jobs.len();
            page.jobs.into_iter().try_for_each(&mut visit)?;
            if page.next.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The jobs that were sent with a delay, the first due first.
    pub async fn delayed(&self, filter: &JobFilter, paging: &Paging) -> Result<Page<JobView>> {
        paging.page_of(self.engine.jobs.delayed(filter, &paging.mark()?).await?)
    }

    pub async fn job(&self, id: &str) -> Result<JobDetail> {
        self.one_of(id, Which::Newest).await
    }

    /// With a payload and a result that are stored as blobs.
    pub async fn in_full(&self, mut detail: JobDetail) -> Result<JobDetail> {
        self.engine.jobs.load_whole(&mut detail.job).await?;
        Ok(detail)
    }

    async fn one_of(&self, id: &str, which: Which) -> Result<JobDetail> {
        let found = if is_possible(id) { self.engine.jobs.show(id, which).await? } else { None };
        found.ok_or_else(|| Error::NotFound(self.not_found(id)))
    }

    /// The job once it has ended, or as it is after `patience`.
    pub async fn job_when_ended(
        &self,
        id: &str,
        which: Which,
        patience: Duration,
    ) -> Result<JobDetail> {
        let which = match self.one_of(id, which).await {
            Ok(detail) if detail.job.state.has_ended() => return Ok(detail),
            Ok(detail) => Which::Sent(detail.job.accepted),
            Err(Error::NotFound(_)) if is_possible(id) && !self.engine.jobs.sees_queues() => which,
            Err(error) => return Err(error),
        };
        let _seat = self.long_polls.try_acquire().map_err(|_| {
            Error::TooMany(format!(
                "{} requests are waiting for jobs; try again soon",
                limits::LONG_POLLS
            ))
        })?;
        self.engine.jobs.wait_for_end(id, which, patience).await?;
        self.one_of(id, which).await
    }

    /// There is a result for each id, in order.
    pub async fn steer(&self, order: Order, ids: &[String]) -> Result<Vec<Steering>> {
        let possible: Vec<_> = ids.iter().filter(|id| is_possible(id)).cloned().collect();
        let mut steered = Vec::new();
        for some in possible.chunks(limits::PAGE) {
            steered.extend(match order {
                Order::Cancel => self.engine.jobs.cancel(some).await?,
                Order::RunNow => self.engine.jobs.run_now(some).await?,
            });
        }
        let mut steered = steered.into_iter();
        let describe = |id: &String| {
            let steered = is_possible(id).then(|| steered.next()).flatten();
            self.describe(order, id, steered.unwrap_or(Steered::Unknown))
        };
        Ok(ids.iter().map(describe).collect())
    }

    /// In a task of its own, so that a caller who hangs up cannot cut it in half.
    pub async fn steer_one(&self, order: Order, id: String) -> Result<Steering> {
        let admin = self.clone();
        let steering = tokio::spawn(async move { admin.steer(order, &[id]).await });
        steering.await.map_err(anyhow::Error::from)??.remove(0).into_result()
    }

    fn describe(&self, order: Order, id: &str, steered: Steered) -> Steering {
        let (outcome, message) = match (steered, order) {
            (Steered::Done, Order::Cancel) => (Outcome::Done, "the job is cancelled".into()),
            (Steered::Done, Order::RunNow) => {
                (Outcome::Done, "the job will run as soon as it may".into())
            }
            (Steered::Needless(why), _) => (Outcome::Needless, why.into()),
            (Steered::Pending, _) => {
                (Outcome::Pending, "a worker will cancel the job, unless it ends first".into())
            }
            (Steered::TooLate(State::Cancelled), _) => {
                (Outcome::TooLate, "too late: the job has been cancelled".into())
            }
            (Steered::TooLate(state), _) => {
                (Outcome::TooLate, format!("too late: the job has {state}"))
            }
            (Steered::Refused(why), _) => (Outcome::Refused, why),
            (Steered::Unknown, _) => (Outcome::NotFound, self.not_found(id)),
        };
        Steering { id: id.into(), outcome, message }
    }

    /// Only a job that waits for a time.
    pub async fn cancel_scheduled(&self, id: &str) -> Result<()> {
        if is_possible(id) && self.engine.jobs.cancel_scheduled(id).await? {
            return Ok(());
        }
        Err(Error::NotFound(format!(
            "no scheduled job has the id {id}; it may have started already"
        )))
    }
}
