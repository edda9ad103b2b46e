//! Sends one job.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Admin, Error, Result};
use crate::engine::{Accepted, NewJob};
use crate::job::{Envelope, Json, Step, derived_id, empty_payload};
use crate::time::{DAY, Period, SECOND, Time};

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewJob)]
pub struct SendRequest {
    /// The job type.
    pub job: String,
    /// Any JSON. The default is `{}`.
    #[serde(default = "empty_payload")]
    #[schema(value_type = Value, required = false)]
    pub payload: Json,
    /// An id of your own, by which to find the job. It does not keep a second job from being sent.
    #[schema(pattern = "^[!-~]{1,128}$")]
    pub id: Option<String>,
    /// Runs it no sooner than this from now.
    pub delay: Option<Period>,
    /// Runs it no sooner than this.
    pub at: Option<Time>,
    /// Fails it unrun if it has not finished this long after it was due.
    pub expire: Option<Period>,
    /// Sends nothing if a job of this type with this key is waiting or running.
    #[schema(min_length = 1, max_length = 512)]
    pub unique: Option<String>,
    /// Holds the unique key for this long instead.
    pub unique_for: Option<Period>,
    /// On a FIFO queue, jobs of one group run in order.
    #[schema(pattern = "^[!-~]{1,128}$")]
    pub group: Option<String>,
    /// Job types to run afterwards, each with the result of the one before.
    #[serde(default)]
    #[schema(max_items = 1000)]
    pub chain: Vec<String>,
    /// The W3C trace that the job continues.
    #[schema(pattern = "^[!-~]{1,128}$")]
    pub traceparent: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Sent {
    pub id: String,
    /// Nothing was sent, since the job with this id holds the key.
    pub duplicate: bool,
}

impl SendRequest {
    pub fn new(job: &str, payload: Json) -> Self {
        Self {
            job: job.into(),
            payload,
            id: None,
            delay: None,
            at: None,
            expire: None,
            unique: None,
            unique_for: None,
            group: None,
            chain: Vec::new(),
            traceparent: None,
        }
    }

    pub fn into_envelope(self, now: Time) -> Envelope {
        let mut job = Envelope {
            expire: self.expire,
            unique: self.unique,
            unique_for: self.unique_for,
            group: self.group,
            chain: self.chain.into_iter().map(|job| Step { job, payload: None }).collect(),
            traceparent: self.traceparent,
            ..Envelope::new(&self.job, self.payload, now)
        };
        if let Some(id) = self.id {
            job.name(id);
        }
        if let Some(due) = self.at.max(self.delay.map(|delay| now + delay.0)) {
            job.schedule(due);
        }
        job
    }
}

impl Admin {
    /// Jobs that share an id are told apart by when they were accepted, so each gets its own time.
    fn time_for(&self, id: Option<&String>) -> Time {
        let now = self.engine.now();
        let Some(id) = id else { return now };
        let mut named = self.named.lock();
        named.retain(|_, last| (now..now + SECOND).contains(last));
        *named.entry(id.clone()).and_modify(|last| *last = *last + SECOND / 1000).or_insert(now)
    }

    /// For a day, a repeat with the same `idempotency_key` sends nothing.
    pub async fn send(&self, request: SendRequest, idempotency_key: Option<&str>) -> Result<Sent> {
        let is_named = request.id.is_some();
        let now = self.time_for(request.id.as_ref());
        let mut job = request.into_envelope(now);
        let Some(key) = idempotency_key else {
            return self.send_checked(self.engine.producer.check(job).await?).await;
        };
        let has_unique = job.unique.is_some();
        // A key may be used again after a day, and then for another job. So an id only starts with
        // what tells this request from another that has the same key.
        let mut start = job.id.clone();
        if !is_named {
            start = derived_id(&["post", &job.job, key, job.payload.get()])[..16].to_owned();
            job.id = format!("{start}{:016x}", rand::random::<u64>());
        }
        job.unique = Some(format!("post {}", derived_id(&[key])));
        job.unique_for = Some(Period(DAY));
        let job = self.engine.producer.check(job).await?;
        if has_unique {
            return Err(Error::Invalid("give either `unique` or an Idempotency-Key".into()));
        }
        let sent = self.send_checked(job).await?;
        if sent.duplicate && !sent.id.starts_with(&start) {
            return Err(Error::Conflict(
                "this Idempotency-Key was used with another payload".into(),
            ));
        }
        Ok(sent)
    }

    /// In a task of its own, so that a caller who hangs up cannot cut a send in half.
    pub async fn send_checked(&self, job: NewJob) -> Result<Sent> {
        let (engine, id, is_named) = (self.engine.clone(), job.id.clone(), job.state.sending != 0);
        let sending = tokio::spawn(async move { engine.producer.send(job).await });
        Ok(match sending.await.map_err(anyhow::Error::from)?? {
            // A new id can only hold the key through a try whose answer was lost.
            Accepted::Duplicate(holder) if holder != id || is_named => {
                Sent { id: holder, duplicate: true }
            }
            _ => Sent { id, duplicate: false },
        })
    }
}
