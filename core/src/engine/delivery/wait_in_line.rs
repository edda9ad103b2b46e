//! Puts a delivery in a line, and keeps track of the turns that it carries.

use std::time::Duration;

use anyhow::Result;

use super::Processor;
use super::process::ActiveJob;
use crate::backend::Settlement;
use crate::config::JobType;
use crate::engine::flow::TurnUse;
use crate::job::{Contact, Reason, Report, Turn};
use crate::time::{MINUTE, SECOND, Time};

/// After this long a turn gives no priority.
const TURN_LIFE: Duration = MINUTE.saturating_mul(15);

// A job that one limit lets through and the other refuses keeps a turn at the first. Otherwise the
// first line would follow it into the second, and might later come all the way back. A turn that is
// kept holds up its whole line, so only the limit with the finer key keeps one. If both did, each
// could wait for the other.

/// Whether a job that joins the rate's line keeps a turn at its concurrency limit.
pub(super) fn keeps_slots_turn(job: &JobType) -> bool {
    // With two different keys, either may be the finer one. A quick rate holds the turn only briefly.
    let is_quick = job.rate.is_some_and(|rate| rate.spacing <= SECOND / 4);
    job.concurrency_key.is_some()
        && (job.rate_key.is_none() || job.rate_key != job.concurrency_key && is_quick)
}

fn keeps(turn: &Turn, joining: &Reason, job: &JobType) -> bool {
    match (&turn.line, joining) {
        (Reason::Breaker(_), joining) => turn.probe && joining.is_limit(),
        (Reason::Concurrency(_), Reason::Rate(_)) => keeps_slots_turn(job),
        (Reason::Rate(_), Reason::Concurrency(_)) => {
            job.concurrency_key.is_none() || job.concurrency_key == job.rate_key
        }
        _ => false,
    }
}

impl ActiveJob<'_> {
    /// A message that is delivered again still shows what its first delivery has used up.
    pub(super) fn drop_stale_turns(&mut self, now: Time) {
        let state = &self.envelope.state;
        if state.turns.is_empty() && state.queued.is_none() {
            return;
        }
        let is_repeat = self.delivery.receives > 1;
        let state = &mut self.edit().state;
        state.turns.retain(|turn| !is_repeat && now < turn.due + TURN_LIFE);
        state.queued.take_if(|_| is_repeat);
    }

    /// Sets aside the turns that `is_spent` picks, to be given back when the delivery ends.
    pub(super) fn spend_turns(&mut self, is_spent: impl Fn(&Turn) -> Option<TurnUse>) {
        if self.envelope.state.turns.is_empty() {
            return;
        }
        for turn in std::mem::take(&mut self.edit().state.turns) {
            match is_spent(&turn) {
                Some(used) => self.spent_turns.push((turn, used)),
                None => self.edit().state.turns.push(turn),
            }
        }
    }

    /// A probe that never made the call has shown nothing, so the next may go at once.
    pub(super) fn spend_turns_on(&mut self, report: &Report) {
        self.spend_turns(|turn| {
            let was_called =
                |contact: &Contact| Some(&*Reason::tag(&contact.dependency)) == turn.line.detail();
            let is_used = !turn.probe || report.contacts.iter().any(was_called);
            Some(if is_used { TurnUse::Used } else { TurnUse::Unused })
        });
    }
}

impl Processor {
    pub(super) async fn wait_in_line(
        &self,
        active: &mut ActiveJob<'_>,
        reason: Reason,
    ) -> Result<Settlement> {
        self.release_journal(active).await;
        let job_type = active.setup.config.jobs.get(&active.envelope.job);
        active.spend_turns(|turn| {
            let is_kept = job_type.is_some_and(|job_type| keeps(turn, &reason, job_type));
            let goes_on = !turn.probe && reason.is_limit();
            (!is_kept).then_some(if goes_on { TurnUse::Used } else { TurnUse::Unused })
        });
        let mut job = (*active.envelope).clone();
        job.state.queued = Some(job.due_since());
        match self.joins.join(reason, job).await {
            Ok(()) => Ok(Settlement::Delete),
            Err(error) => self.wait_out(active, &error).await,
        }
    }

    pub(super) async fn give_back_turns(&self, active: &mut ActiveJob<'_>) {
        for (turn, used) in std::mem::take(&mut active.spent_turns) {
            self.joins.give_back(&active.envelope.job, turn, used).await;
        }
    }
}
