//! Parks a delivery whose dependency is down, and tells the breakers how an attempt's calls went.

use std::time::Duration;

use super::Processor;
use super::admit::Stop;
use super::process::ActiveJob;
use crate::config::JobType;
use crate::engine::flow::{Circuit, FailedCall, LONG_PARKING, State, Switches};
use crate::job::{Contact, Health, Outcome, Reason, Report};
use crate::time::{HOUR, Time, jittered};

/// A dependency cannot keep a job away for longer than this at a time.
const LONGEST_RETRY_AFTER: Duration = HOUR;

/// What an attempt's failure on a dependency means for the job.
pub(super) enum Verdict {
    /// The attempt is free, and the job waits.
    Excused(Stop),
    /// It pays. If it was told to stay away for long, this is the line to wait in.
    Pays(Option<Reason>),
}

impl Processor {
    pub(super) async fn check_breakers(
        &self,
        active: &mut ActiveJob<'_>,
        job: &JobType,
        switches: &Switches,
    ) -> Result<(), Stop> {
        if switches.circuits.is_empty() {
            return Ok(());
        }
        let is_probe = active.envelope.state.turns.iter().any(|turn| turn.probe);
        // One with a small payload may have been parked for its result.
        let may_be_large = active.envelope.has_blobs() || active.envelope.state.parked.is_some();
        for name in
            job.breakers().filter(|name| may_be_large || name != JobType::PAYLOADS_DEPENDENCY)
        {
            let Some(circuit) = switches.circuits.get(&name) else { continue };
            let is_held = match circuit.state {
                State::Open(_) => true,
                State::Holding(_) => active.envelope.state.met_outage,
                State::Closed | State::Released(_) => false,
            };
            if !is_held || active.probing.contains(&name) {
                continue;
            }
            // A store that is down has no say, and the job probes on its own account.
            if is_probe || active.fifo && self.breakers.claim_probe(&name).await.unwrap_or(true) {
                active.probing.push(name);
            } else {
                return Err(self.park(active, &name, circuit, None));
            }
        }
        Ok(())
    }

    fn park(
        &self,
        active: &mut ActiveJob<'_>,
        name: &str,
        circuit: &Circuit,
        retry_after: Option<Duration>,
    ) -> Stop {
        let now = self.records.now();
        let parked = match active.envelope.state.parked {
            Some(parked) => parked,
            // A message on a FIFO queue cannot be changed to remember that it was parked.
            None if active.fifo && active.delivery.receives > 1 => active.envelope.since,
            None => now,
        };
        if let Some(error) = circuit.overdue(parked, active.setup.config.breaker.park, now) {
            return Stop::Dead(error);
        }
        let retry_after = retry_after.map(|wait| wait.min(LONGEST_RETRY_AFTER));
        if active.fifo {
            return Stop::Wait(
                retry_after.unwrap_or_else(|| jittered(circuit.probe_step(true, now))),
            );
        }
        let envelope = active.edit();
        envelope.state.parked = Some(parked);
        match retry_after {
            Some(wait) => {
                envelope.not_before = Some(now + wait);
                Stop::Join(Reason::RetryAfter(Reason::tag(name)))
            }
            None => Stop::Join(Reason::Breaker(Reason::tag(name))),
        }
    }

    pub(super) async fn weigh_contacts(
        &self,
        active: &mut ActiveJob<'_>,
        job: &JobType,
        report: &Report,
        began: Time,
    ) -> Verdict {
        let mut down = Vec::new();
        for Contact { dependency, health } in report.contacts.iter().filter(|_| job.breaker) {
            let noted = match (*health, &report.outcome) {
                (Health::Up, _) => {
                    self.breakers.note_up(dependency, active.probing.contains(dependency)).await
                }
                (Health::Down { retry_after }, Outcome::Retry { error, .. }) => {
                    down.push((dependency, retry_after));
                    let call = FailedCall {
                        job: &active.envelope,
                        error,
                        retry_after,
                        was_probe: active.probing.contains(dependency),
                        was_last_attempt: active.envelope.state.attempts + 1 >= job.attempts,
                        is_repeatable: !report.may_have_taken_effect,
                    };
                    Box::pin(self.breakers.note_down(dependency, call, began)).await
                }
                _ => Ok(()),
            };
            if let Err(error) = noted {
                let name = active.setup.config.secrets.text(dependency);
                tracing::warn!("cannot update the breaker of {name}: {error:#}");
            }
        }
        if down.is_empty() {
            return Verdict::Pays(None);
        }
        Box::pin(self.judge_failure(active, &down, report.may_have_taken_effect)).await
    }

    async fn judge_failure(
        &self,
        active: &mut ActiveJob<'_>,
        down: &[(&String, Option<Duration>)],
        may_have_taken_effect: bool,
    ) -> Verdict {
        let now = self.records.now();
        active.edit().state.met_outage = true;
        let mut line = None;
        for (name, retry_after) in down {
            let circuit = self.breakers.known(name);
            if circuit.outage().is_some() && !may_have_taken_effect {
                // It goes to the back, so that other jobs probe before it does again.
                active.edit().not_before = Some(now);
                let stop = self.park(active, name, &circuit, *retry_after);
                if active.fifo {
                    // If this is lost, the job is only excused once more than it should be.
                    let _ = self.records.write([self.retry_state(active, None, false)]).await;
                }
                return Verdict::Excused(stop);
            }
            if retry_after.is_some_and(|wait| wait >= LONG_PARKING) && !circuit.is_released(now) {
                line = Some(Reason::RetryAfter(Reason::tag(name)));
            }
        }
        Verdict::Pays(line.filter(|_| !active.fifo))
    }
}
