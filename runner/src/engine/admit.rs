//! Decides whether a delivery may run now. Nothing here costs an attempt, and for a plain job
//! nothing here calls the store.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::process::Case;
use crate::config::JobType;
use crate::job::{Fault, Finished, Json, Kind, derived_id};
use crate::limits;
use crate::time::{MINUTE, Period, SECOND, jittered};

/// From this many unexplained receives, a job runs alone.
const SUSPECT: u32 = 3;

pub(super) enum Stop {
    Wait(Duration),
    /// It has waited out its delay on the default queue, and belongs on a FIFO queue.
    Forward,
    Dead(Fault),
    Cancelled(&'static str),
    /// It has run already.
    Finished(Finished),
    Trouble(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Trouble(error)
    }
}

/// A wait for something of unknown length: a quarter of what it has lasted, from a second to a minute.
pub(super) fn patience(so_far: Duration) -> Duration {
    jittered((so_far / 4).clamp(SECOND, MINUTE))
}

/// Names the limit that a job falls under: its type's, or that of one value in its payload.
pub(super) fn limit_name(job: &JobType, field: Option<&String>, payload: &Json) -> String {
    let Some(field) = field else { return job.name.clone() };
    let payload: serde_json::Value = serde_json::from_str(payload.get()).unwrap_or_default();
    let found = field.split('.').try_fold(&payload, |value, name| {
        let any_case = || {
            value
                .as_object()?
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        value.get(name).or_else(any_case)
    });
    let text = found.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    format!("{} {}", job.name, derived_id(&[&text.unwrap_or_default()]))
}

impl Engine {
    /// On `Ok` the case holds a seat, and a slot if its type has a concurrency limit.
    pub(super) async fn admit(&self, case: &mut Case<'_>) -> Result<Arc<JobType>, Stop> {
        if let Some(failure) = &case.envelope.failure {
            return Err(Stop::Dead(failure.error.clone()));
        }
        if let Some(finished) = &case.envelope.finished {
            return Err(Stop::Finished(finished.clone()));
        }
        let job = case.setup.config.job(&case.envelope.job).map_err(Stop::Dead)?.clone();
        if case.delivery.receives > 1 || case.envelope.unsure {
            Box::pin(self.recall(case, &job)).await?;
        }
        self.watch_age(case).await;
        self.check_time(case, &job)?;
        self.check_history(case)?;
        if case.envelope.listed || case.envelope.unique.is_some() || case.envelope.firing.is_some()
        {
            Box::pin(self.check_claims(case)).await?;
        }
        if case.envelope.lost >= SUSPECT && !case.ticket.ask_for_solitude().await {
            return Err(Stop::Wait(crate::random::up_to(10 * SECOND)));
        }
        sit(case, &job).await?;
        self.check_switches(case, &job).await?;
        if job.rate.is_some() || job.concurrency.is_some() {
            Box::pin(self.check_limits(case, &job)).await?;
        }
        Ok(job)
    }

    fn check_time(&self, case: &Case<'_>, job: &JobType) -> Result<(), Stop> {
        let (envelope, now) = (&case.envelope, self.now());
        if let Some(due) = envelope.not_before.filter(|due| *due > now) {
            return Err(Stop::Wait(due - now));
        }
        if let Some(limit) =
            envelope.expire.or(job.expire).filter(|limit| now - envelope.since > limit.0)
        {
            let age = Period::rounded(now - envelope.since);
            return Err(Stop::Dead(Fault::new(
                Kind::Expired,
                format!("the job is {age} old, and expires after {limit}"),
            )));
        }
        if !case.fifo && case.setup.config.is_fifo(&job.queue) {
            return Err(Stop::Forward);
        }
        Ok(())
    }

    fn check_history(&self, case: &Case<'_>) -> Result<(), Stop> {
        let (envelope, config) = (&case.envelope, &case.setup.config);
        if envelope.depth.saturating_sub(envelope.depth_from) > config.max_depth {
            let message = format!(
                "{} jobs in a row each enqueued the next; end the loop, or raise `max_depth`",
                config.max_depth
            );
            return Err(Stop::Dead(Fault::new(Kind::Depth, message)));
        }
        // Deferrals reset the queue's own count, so the runner keeps this one.
        if envelope.lost > limits::SPARE_RECEIVES && envelope.lost >= config.max_receives() {
            return Err(Stop::Dead(super::dead_letters::redriven()));
        }
        Ok(())
    }

    async fn check_claims(&self, case: &mut Case<'_>) -> Result<(), Stop> {
        if case.envelope.listed {
            if !self.unlist(&case.envelope.id).await? {
                return Err(Stop::Cancelled("it was cancelled"));
            }
            case.edit().listed = false;
        }
        if case.envelope.unique.is_some() && !case.envelope.claimed {
            if !self.claim_late(&case.envelope).await? {
                return Err(Stop::Cancelled("another job holds its unique key"));
            }
            case.edit().claimed = true;
        }
        if !self.start_firing(&case.setup.config, &case.envelope).await? {
            return Err(Stop::Cancelled("the schedule's last firing is unfinished"));
        }
        Ok(())
    }

    async fn check_switches(&self, case: &mut Case<'_>, job: &JobType) -> Result<(), Stop> {
        let switches = self.switches().await;
        if case
            .envelope
            .member
            .as_ref()
            .is_some_and(|member| switches.cancelled.contains(&member.batch))
        {
            return Err(Stop::Cancelled("its batch was cancelled"));
        }
        if let Some(since) = switches.paused_since(job) {
            return Err(Stop::Wait(patience(self.now() - since)));
        }
        if !switches.circuits.is_empty() {
            Box::pin(self.check_breakers(case, job, &switches)).await?;
        }
        Ok(())
    }

    async fn check_limits(&self, case: &mut Case<'_>, job: &JobType) -> Result<(), Stop> {
        self.pass_gate(case, job).await?;
        self.take_slot(case, job).await
    }
}

pub(super) async fn sit(case: &mut Case<'_>, job: &JobType) -> Result<(), Stop> {
    if case.ticket.sit(job).await { Ok(()) } else { Err(Stop::Wait(Duration::ZERO)) }
}
