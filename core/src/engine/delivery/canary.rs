//! A canary's failure costs the job nothing: the job runs again on the current release.

use super::Processor;
use super::process::{ActiveJob, Ran};
use crate::job::{Outcome, short_hash};

impl ActiveJob<'_> {
    /// Whether the job may go to a canary. A message that is delivered again may have been there
    /// already, and have had no way to note it.
    pub(super) fn is_first_try(&self) -> bool {
        let state = &self.envelope.state;
        let has_met_trouble = state.attempts > 0 || state.lost > 0 || state.met_outage;
        !has_met_trouble && !state.off_canary && self.delivery.receives <= 1
    }
}

impl Processor {
    /// Says whether the job is to run again at once. If a canary has failed it and it is not, the
    /// error now names the canary.
    pub(super) async fn excuse_canary(&self, active: &mut ActiveJob<'_>, ran: &mut Ran) -> bool {
        let Some(hash) = ran.canary.as_deref().map(short_hash) else { return false };
        let (Outcome::Retry { error, .. } | Outcome::Permanent(error)) = &mut ran.report.outcome
        else {
            return false;
        };
        active.edit().state.off_canary = true;
        // A job type with one attempt is one whose calls must not be made twice.
        let is_last = active.envelope.spent_attempts() + 1 >= ran.job.attempts;
        if is_last && ran.report.may_have_taken_effect {
            error.message = format!("on the canary {hash}: {}", error.message);
            return false;
        }
        self.reporter.note_canary_failure(&active.envelope, &ran.report, hash);
        active.shown_result = None;
        active.spend_turns_on(&ran.report);
        self.release_journal(active).await;
        true
    }
}
