//! The life of one delivery. The worker and the Lambda both come here.
//!
//! A message is deleted only once something else holds the job: a copy, a timer, the DLQ, or the
//! record of its end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use super::admit::Stop;
use super::batch::Ending;
use super::records::of_job;
use super::slots::Slot;
use super::{Engine, Setup, Ticket};
use crate::backend::Delivery;
use crate::config::{Config, JobType};
use crate::job::{Envelope, Fault, Finished, Invocation, Kind, Outcome, Report, json};
use crate::time::{MINUTE, Period, SECOND, doubled, jittered};

/// What to do with the message.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Settlement {
    Delete,
    Hide(Duration),
}

/// A delivery that is being worked on.
pub(super) struct Case<'a> {
    pub setup: &'a Setup,
    pub queue: &'a str,
    pub fifo: bool,
    pub delivery: &'a Delivery,
    /// With what the store knows of its attempts.
    pub envelope: Arc<Envelope>,
    pub ticket: Ticket,
    pub slot: Option<Slot>,
    /// The dependencies that this attempt probes.
    pub probing: Vec<String>,
}

impl Case<'_> {
    pub fn edit(&mut self) -> &mut Envelope {
        Arc::make_mut(&mut self.envelope)
    }
}

/// Says whether the attempt timed out, and if so that the function's time was too short.
fn blame_the_deadline(report: &mut Report, timeout: Duration) -> bool {
    let Outcome::Retry { error: Fault { kind: Kind::Timeout, message }, .. } = &mut report.outcome
    else {
        return false;
    };
    *message = format!(
        "the function's time ran out after {}; raise the function's timeout",
        Period::rounded(timeout)
    );
    true
}

impl Engine {
    pub async fn process(&self, queue: &str, delivery: &Delivery, ticket: Ticket) -> Settlement {
        let setup = self.setup();
        let settled = async {
            let envelope = self.open(&setup.config, delivery).await?.into();
            let fifo = setup.config.is_fifo(queue);
            let mut case = Case {
                setup: &setup,
                queue,
                fifo,
                delivery,
                envelope,
                ticket,
                slot: None,
                probing: Vec::new(),
            };
            let settled = self.handle(&mut case).await;
            self.vacate(&mut case).await;
            settled
        };
        settled.await.unwrap_or_else(|error| {
            // Growing waits keep a long outage from using up the queue's receives.
            let wait = jittered(doubled(2 * SECOND, delivery.receives, 15 * MINUTE));
            tracing::warn!(
                queue,
                message_id = delivery.message_id,
                "the message stays on the queue: {error:#}"
            );
            Settlement::Hide(wait)
        })
    }

    // The rare paths are boxed, so that each of many waiting jobs stays small.
    async fn handle(&self, case: &mut Case<'_>) -> Result<Settlement> {
        let job = match self.admit(case).await {
            Ok(job) => job,
            Err(stop) => return Box::pin(self.turn_away(case, stop)).await,
        };
        let (began, timeout) = (self.now(), case.ticket.time_for(&job));
        let mut report = self.attempt(case, &job, timeout).await;
        self.vacate(case).await;
        let cut_off = timeout < job.timeout.0 && blame_the_deadline(&mut report, timeout);
        self.note_attempt(case, &job, &mut report, began);
        let outage = self.weigh_contacts(case, &job, &report, began).await;

        if let Some(stop) = outage {
            self.note_free_attempt(case, &report, "a dependency is down");
            return Box::pin(self.turn_away(case, stop)).await;
        }
        if cut_off && case.ticket.waited {
            self.note_free_attempt(case, &report, "the invocation ran out of time");
            case.edit().first = true;
            return Box::pin(self.defer(case, Duration::ZERO)).await;
        }
        match report.outcome {
            Outcome::Ok(_) => self.succeed(case, report).await,
            Outcome::Snooze(wait) => Box::pin(self.snooze(case, wait)).await,
            Outcome::Retry { .. } | Outcome::Permanent(_) => {
                Box::pin(self.fail(case, &job, report)).await
            }
        }
    }

    async fn attempt(&self, case: &mut Case<'_>, job: &Arc<JobType>, timeout: Duration) -> Report {
        let (envelope, shared, started) =
            (case.envelope.clone(), self.shared.clone(), Instant::now());
        let run = case.setup.sandbox.run(Invocation {
            job: job.clone(),
            envelope,
            timeout,
            shared,
            time_calls: self.calls_are_wanted(),
        });
        let report = match &case.slot {
            None => run.await,
            Some(slot) => tokio::select! {
                biased;
                report = run => report,
                never = self.slots.keep(slot) => match never {},
            },
        };
        case.ticket.note_attempt(job, started.elapsed());
        // Whatever lost the earlier deliveries, it was not this job.
        if case.envelope.lost > 0 || case.envelope.first || case.envelope.reserved.is_some() {
            let envelope = case.edit();
            (envelope.lost, envelope.first, envelope.reserved) = (0, false, None);
        }
        report
    }

    async fn vacate(&self, case: &mut Case<'_>) {
        case.ticket.stand();
        if let Some(slot) = case.slot.take() {
            self.slots.release(slot).await;
        }
    }

    async fn turn_away(&self, case: &mut Case<'_>, stop: Stop) -> Result<Settlement> {
        self.vacate(case).await;
        match stop {
            Stop::Wait(wait) => self.defer(case, wait).await,
            Stop::Forward => self.resend(case).await,
            Stop::Dead(error) => self.bury(case, error).await,
            Stop::Finished(Finished { result }) => {
                self.succeed(case, Outcome::Ok(result).into()).await
            }
            Stop::Trouble(error) => self.wait_out(case, &error).await,
            Stop::Cancelled(why) => {
                let Envelope { id, job, .. } = &*case.envelope;
                tracing::info!(job, id, "not run: {why}");
                match self.conclude(&case.envelope, Ending::Cancelled).await {
                    Ok(()) => Ok(Settlement::Delete),
                    Err(error) => self.wait_out(case, &error).await,
                }
            }
        }
    }

    /// The job in a message. A body that is no job becomes one that has failed, with the body in it.
    pub(super) async fn open(&self, config: &Config, delivery: &Delivery) -> Result<Envelope> {
        let Delivery { body, message_id, sent, .. } = delivery;
        let keeping_body = |envelope: Envelope, error| {
            let mut dead = envelope.failed(error, self.now());
            dead.failure.iter_mut().for_each(|failure| failure.body = Some(body.clone()));
            dead
        };
        let mut envelope = match crate::job::read_message(config, body, message_id, *sent) {
            Ok(envelope) => envelope,
            Err(why) => {
                let blank = Envelope::with_id(message_id.clone(), "", json(&()), *sent);
                return Ok(keeping_body(blank, Fault::new(Kind::BadMessage, why)));
            }
        };
        if let Some(key) = &envelope.stored {
            let stored = Box::pin(self.records.get(&of_job(&envelope.id, key)))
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
            envelope.group.clone_from(&delivery.group);
        }
        Ok(match config.job(&envelope.job) {
            Err(unknown) if !Envelope::is_ours(body) && envelope.finished.is_none() => {
                keeping_body(envelope, unknown)
            }
            _ => envelope,
        })
    }
}
