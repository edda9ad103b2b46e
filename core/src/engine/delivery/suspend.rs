//! A delivery's dealings with its job's journal: to resume, to be suspended, and to give way to a twin.

use anyhow::{Result, anyhow};

use super::Processor;
use super::admit::{Stop, patience};
use super::process::ActiveJob;
use crate::backend::Settlement;
use crate::engine::ports::Interruption;
use crate::engine::steps::{Closed, Displacement, Receipt, Session};
use crate::job::{Outcome, Report, Suspension};

impl Processor {
    /// Takes the journal of a job that has been woken.
    pub(super) async fn resume(&self, active: &ActiveJob<'_>, steps: &Session) -> Result<(), Stop> {
        match steps.open().await {
            Ok(()) => Ok(()),
            Err(Interruption::Refused(error)) => Err(Stop::Dead(error)),
            Err(Interruption::StoreDown(error)) => Err(Stop::Unavailable(error)),
            Err(_) => Err(self.give_way(active, steps.close().await.displaced)),
        }
    }

    fn give_way(&self, active: &ActiveJob<'_>, why: Option<Displacement>) -> Stop {
        let (job, id) = (&active.envelope.job, &active.envelope.id);
        if why == Some(Displacement::Stale) {
            tracing::info!(
                job,
                id,
                "not run: the job has been suspended since this message was sent"
            );
            return Stop::Spare(Some(active.envelope.journal()));
        }
        tracing::debug!(job, id, "another delivery of the job is running");
        Stop::Wait(patience(self.records.now() - active.envelope.since))
    }

    /// On `Err` the attempt does not count.
    pub(super) fn close_session(
        &self,
        active: &mut ActiveJob<'_>,
        Closed { taken, displaced, met_outage }: Closed,
        report: &Report,
    ) -> Result<(), Stop> {
        if displaced.is_some() {
            return Err(self.give_way(active, displaced));
        }
        if let Some(taken) = &taken {
            let job = active.edit();
            job.state.journal = Some(taken.name().into());
            job.state.renewed = job.state.renewed.max(taken.renewed().min(job.state.attempts));
        }
        active.journal = taken;
        match report.outcome.error().filter(|_| met_outage && !report.may_have_taken_effect) {
            Some(error) => Err(Stop::Unavailable(anyhow!("{}", error.message))),
            None => Ok(()),
        }
    }

    /// Lets the job's next delivery have the journal at once. It comes before anything that could
    /// bring that delivery about.
    pub(super) async fn release_journal(&self, active: &mut ActiveJob<'_>) {
        let Some(taken) = active.journal.take() else { return };
        if let Err(error) = Box::pin(taken.release(&self.records, &active.envelope)).await {
            let id = &active.envelope.id;
            tracing::warn!(id, "cannot note in the journal that the attempt has ended: {error:#}");
        }
    }

    pub(super) async fn suspend(
        &self,
        active: &mut ActiveJob<'_>,
        report: Report,
    ) -> Result<Settlement> {
        let (Outcome::Suspend(suspension), mut effects) = (report.outcome, report.effects) else {
            unreachable!("only a suspension comes here")
        };
        let Suspension { wait, mut children } = *suspension;
        active.journal.as_ref().expect("a wait takes the journal").complete(&mut effects);
        if report.traceparent.is_some() {
            let follow_ups = effects.follow_ups.iter_mut().map(|next| &mut next.envelope);
            for job in follow_ups.chain(&mut children).chain([active.edit()]) {
                job.traceparent.clone_from(&report.traceparent);
            }
        }
        // They go first, since nothing would send them once the job is asleep.
        let receipt = Receipt::of(&effects);
        let sent = self.endings.send_before_wait(&active.envelope, effects, children);
        if let Err(error) = Box::pin(sent).await {
            return self.end_later(active, None, error).await;
        }
        let taken = active.journal.take().expect("it was there above");
        let job = (*active.envelope).clone();
        match Box::pin(self.sleepers.suspend(*taken, job, wait, receipt)).await {
            Ok(true) => Ok(Settlement::Delete),
            Ok(false) => {
                let stop = self.give_way(active, Some(Displacement::Busy));
                Box::pin(self.turn_away(active, stop)).await
            }
            Err(error) => self.wait_out(active, &error).await,
        }
    }

    /// For a message that is an event or an alarm.
    pub(super) async fn pass_on_signal(&self, active: &mut ActiveJob<'_>) -> Result<Settlement> {
        let now = self.records.now();
        if let Some(due) = active.envelope.not_before.filter(|due| *due > now) {
            return self.defer(active, due - now).await;
        }
        let received = self.sleepers.receive(&active.envelope).await;
        self.delete_if_ended(active, received).await
    }
}
