//! What the config and the switches say of one line.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Line, Lines};
use crate::config::{Config, JobType};
use crate::engine::flow::circuit::Circuit;
use crate::engine::flow::switches::Switches;
use crate::job::{Envelope, Fault, Kind, Reason, derived_id};
use crate::time::{Period, Time};

pub struct Terms {
    reason: Reason,
    pub config: Arc<Config>,
    pub switches: Arc<Switches>,
    /// `None` if the config has no such job type.
    pub job: Option<Arc<JobType>>,
    /// The dependency that the line waits for, if its job type still has that.
    pub dependency: Option<String>,
    /// Only other workers know the job type, so they decide.
    pub is_foreign: bool,
}

/// Why a job must leave its line without a turn.
pub(super) enum End {
    /// The limit has another key now, and the job falls under another line.
    Misplaced,
    Cancelled,
    Failed(Fault),
}

/// The failure of a job that is past its `expire`.
pub fn expiry(envelope: &Envelope, job: &JobType, now: Time) -> Option<Fault> {
    let limit = lifespan(envelope, job).filter(|limit| now - envelope.since > limit.0)?;
    let age = Period::rounded(now - envelope.since);
    Some(Fault::new(Kind::Expired, format!("the job is {age} old, and expires after {limit}")))
}

/// A job that has been suspended no longer expires. Nor does one that began in time on a canary,
/// until the current code has had its try.
fn lifespan(envelope: &Envelope, job: &JobType) -> Option<Period> {
    let is_exempt = envelope.state.resumed > 0 || envelope.state.is_owed_a_rerun();
    envelope.expire.or(job.expire).filter(|_| !is_exempt)
}

impl Terms {
    pub fn new(line: &Line, config: Arc<Config>, switches: Arc<Switches>) -> Self {
        let job = config.jobs.get(&line.job).cloned();
        let dependency = line
            .reason
            .dependency_tag()
            .and_then(|tag| job.as_ref()?.breakers().find(|name| Reason::tag(name) == tag));
        Self { reason: line.reason.clone(), config, switches, job, dependency, is_foreign: false }
    }

    pub fn is_paused(&self) -> bool {
        self.job.as_ref().is_some_and(|job| self.switches.paused_since(job).is_some())
    }

    pub fn circuit(&self) -> Option<&Circuit> {
        self.switches.circuits.get(self.dependency.as_ref()?)
    }

    /// Changes whenever the line needs a new look, whatever its time.
    pub fn fingerprint(&self) -> String {
        let limits = self.job.as_ref().map(|job| {
            let max_age = self.config.queues.get(&job.queue).and_then(|queue| queue.max_age);
            (job.rate, job.concurrency, max_age)
        });
        let breaker = self.circuit().map(|circuit| std::mem::discriminant(&circuit.state));
        let text = format!("{limits:?} {} {:?} {breaker:?}", self.is_paused(), self.dependency);
        derived_id(&[&text, &self.ending_rules(true)])[..16].into()
    }

    /// Changes whenever jobs that were in order may have to end.
    pub(super) fn ending_rules(&self, has_members: bool) -> String {
        let expire = self.job.as_ref().and_then(|job| job.expire);
        let keys = self.job.as_ref().map(|job| (&job.rate_key, &job.concurrency_key));
        let limits = format!("{expire:?} {keys:?} {}", self.config.breaker.park);
        let cancelled = self.switches.cancelled.iter().filter(|_| has_members);
        let parts: Vec<&str> = [&limits].into_iter().chain(cancelled).map(String::as_str).collect();
        derived_id(&parts)[..16].into()
    }

    pub(super) fn end_of(&self, envelope: &Envelope, now: Time) -> Option<End> {
        if self.switches.cancellation(envelope).is_some() {
            return Some(End::Cancelled);
        }
        let parked_too_long =
            || self.circuit()?.overdue(envelope.state.parked?, self.config.breaker.park, now);
        let job = self.job.as_ref()?;
        if let Some(error) = expiry(envelope, job, now).or_else(parked_too_long) {
            return Some(End::Failed(error));
        }
        let its_line = match self.reason {
            Reason::Rate(_) => Reason::of_rate(job.rate_key.as_ref(), &envelope.payload),
            Reason::Concurrency(_) => {
                Reason::of_concurrency(job.concurrency_key.as_ref(), &envelope.payload)
            }
            _ => return None,
        };
        (its_line != self.reason).then_some(End::Misplaced)
    }

    /// The earliest time at which [`Self::end_of`] may find an end, if the terms stay as they are.
    pub(super) fn next_end(&self, envelope: &Envelope, now: Time) -> Option<Time> {
        if self.end_of(envelope, now).is_some() {
            return Some(now);
        }
        let expire = lifespan(envelope, self.job.as_ref()?);
        let expires = expire.map(|limit| envelope.since + limit.0 + Duration::from_millis(1));
        let parking_ends =
            envelope.state.parked.filter(|_| self.dependency.is_some()).map(|parked| {
                let outage = self.circuit().and_then(Circuit::outage);
                parked.max(outage.map_or(now, |outage| outage.since)) + self.config.breaker.park.0
            });
        expires.into_iter().chain(parking_ends).min()
    }
}

impl End {
    /// Marks a job that will never run, so that admission ends it wherever it is delivered.
    pub fn mark(self, mut job: Envelope, now: Time) -> Envelope {
        job.not_before = None;
        match self {
            Self::Misplaced => job,
            Self::Failed(error) => job.failed(error, now),
            Self::Cancelled => {
                job.state.cancelled = true;
                job
            }
        }
    }
}

impl Lines {
    pub(super) async fn terms(&self, line: &Line) -> Result<Terms> {
        let config = self.setup.config();
        let mut terms = Terms::new(line, config.clone(), self.switchboard.current().await);
        // To hold or release a whole line by a switch that has just changed would cost too much.
        if !line.reason.is_limit() || terms.is_paused() {
            terms = Terms::new(line, config, self.switchboard.as_of(self.records.now()).await);
        }
        terms.is_foreign = terms.job.is_none() && self.workers.any_knows(&line.job).await?;
        Ok(terms)
    }
}
