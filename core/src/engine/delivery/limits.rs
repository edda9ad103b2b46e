//! Takes a delivery past its type's rate and concurrency limit.

use std::time::Duration;

use super::Processor;
use super::admit::{Stop, acquire_slot};
use super::process::ActiveJob;
use super::wait_in_line::keeps_slots_turn;
use crate::config::JobType;
use crate::engine::flow::{Claim, LONGEST_WAIT, Line, Passage};
use crate::job::Reason;
use crate::time::{MINUTE, SECOND, Time};

/// A job that is this late for its start would begin in a burst with others, and asks again.
const LATE: Duration = Duration::from_millis(500);

/// Starts this close together cannot wait for the store a few slots at a time.
const CLOSE: Duration = Duration::from_micros(200);
/// How late such a job may find its slot.
const LATE_FOR_A_SLOT: Duration = Duration::from_millis(50);

impl ActiveJob<'_> {
    fn claim(&self, reason: Reason) -> Claim {
        let turns = &self.envelope.state.turns;
        let turn = turns.iter().find(|turn| turn.line == reason).map(|turn| turn.due);
        let has_priority = turn.is_some() || self.fifo || turns.iter().any(|turn| turn.probe);
        Claim { line: Line::new(&self.envelope.job, reason), has_priority, turn }
    }

    fn use_turn(&mut self, claim: &Claim) {
        if claim.turn.is_some() {
            self.edit().state.turns.retain(|turn| turn.line != claim.line.reason);
        }
    }
}

impl Processor {
    /// On `Ok` the job holds one of the worker's slots too.
    pub(super) async fn pass_limits(
        &self,
        active: &mut ActiveJob<'_>,
        job: &JobType,
    ) -> Result<(), Stop> {
        let Some(rate) = job.rate else {
            self.take_slot(active, job).await?;
            return acquire_slot(active, job).await;
        };
        // The start is taken last, so that starts stay spaced. A job that waits for it holds its
        // slot, so it waits only briefly where jobs of other keys could use that slot.
        let reason = Reason::of_rate(job.rate_key.as_ref(), &active.envelope.payload);
        let shares_slots = job.concurrency.is_some()
            && job.rate_key.is_some()
            && job.rate_key != job.concurrency_key;
        let patience = if shares_slots { SECOND / 10 } else { SECOND };
        if shares_slots && let Some(due) = active.claim(reason.clone()).turn {
            self.sleep_until(active, due).await;
        }
        self.take_slot(active, job).await?;
        // Under a very high rate, all the jobs in hand ask together, and only then wait for slots.
        let mut asks_early = rate.spacing <= CLOSE && job.concurrency.is_none();
        if !asks_early {
            acquire_slot(active, job).await?;
        }

        let mut claim = active.claim(reason);
        loop {
            // A job may wait long in the process, and a changed rate holds for it too.
            let current = self.setup.config().jobs.get(&job.name).and_then(|job| job.rate);
            let rate = current.unwrap_or(rate);
            let start = match self.gates.pass(claim.clone(), rate, patience).await? {
                Passage::Start(start) => start,
                // It comes back in time to notice a rate that has been raised.
                Passage::Refused(free) if active.fifo => {
                    return Err(Stop::Wait((free - self.records.now()).min(MINUTE)));
                }
                Passage::Refused(_) => {
                    if keeps_slots_turn(job)
                        && let Some(slot) = active.slot.take()
                    {
                        let turn = slot.exchange_for_turn().await;
                        active.edit().state.turns.push(turn);
                    }
                    return Err(Stop::Join(claim.line.reason));
                }
            };
            active.use_turn(&claim);
            let has_slept = start > self.records.now();
            self.sleep_until(active, start).await;
            let was_ready = self.records.now();
            acquire_slot(active, job).await?;
            let is_late = match has_slept {
                true => self.records.now() - start >= LATE,
                false => asks_early && self.records.now() - was_ready >= LATE_FOR_A_SLOT,
            };
            if !is_late {
                return Ok(());
            }
            asks_early = false;
            claim = Claim { has_priority: true, turn: None, ..claim };
        }
    }

    async fn sleep_until(&self, active: &mut ActiveJob<'_>, start: Time) {
        // No start is further off, unless the clock has just been put back.
        let wait = (start - self.records.now()).min(LONGEST_WAIT);
        if !wait.is_zero() {
            active.permit.sleep(wait).await;
        }
    }

    async fn take_slot(&self, active: &mut ActiveJob<'_>, job: &JobType) -> Result<(), Stop> {
        let Some(most) = job.concurrency else { return Ok(()) };
        let claim = active
            .claim(Reason::of_concurrency(job.concurrency_key.as_ref(), &active.envelope.payload));
        let lease = active.setup.config.backend.visibility.0;
        let taken = active.permit.wait_for(self.slots.take(claim.clone(), most, lease)).await;
        active.slot = taken.ok_or(Stop::Wait(Duration::ZERO))??;
        match active.slot {
            Some(_) => {
                active.use_turn(&claim);
                Ok(())
            }
            // It has waited in the process, and does so again at each delivery.
            None if active.fifo => Err(Stop::Wait(crate::random::up_to(SECOND))),
            None => Err(Stop::Join(claim.line.reason)),
        }
    }
}
