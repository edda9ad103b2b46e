//! Cancels suspended jobs with their children, and wakes them early.

use anyhow::Result;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::cancel::first_done;
use super::{AT_ONCE, Jobs, Steered};
use crate::backend::Range;
use crate::engine::flow::BATCH_CANCELLED;
use crate::engine::records::{Kept, keys};
use crate::engine::send::Timer;
use crate::engine::steps::{Journals, Sleeper, WaitEnd};
use crate::job::{Awaited, Envelope};
use crate::limits;

impl Jobs {
    pub(super) async fn cancel_sleepers(
        &self,
        sleepers: Vec<Kept<Sleeper>>,
        reason: &str,
    ) -> Result<Vec<Steered>> {
        if sleepers.is_empty() {
            return Ok(Vec::new());
        }
        // If this process dies, the timers send the jobs to a worker, which ends them.
        let wake = |sleeper| self.sleepers.wake(sleeper, WaitEnd::Cancelled);
        let waking: Vec<_> = sleepers.iter().map(wake).collect();
        let timers: Vec<_> = stream::iter(waking).buffered(AT_ONCE).try_collect().await?;
        let (jobs, removals): (Vec<_>, Vec<_>) =
            timers.into_iter().flatten().map(Timer::into_parts).unzip();
        self.end_all(jobs.iter().flatten().collect(), reason).await?;
        self.records.write(removals).await?;
        Ok(first_done(jobs.len(), sleepers.len()))
    }

    pub(super) async fn cancel_sleeping_members(&self, batch: &str) -> Result<()> {
        let is_member = |sleeper: &&Kept<Sleeper>| {
            sleeper.job.state.member.as_ref().is_some_and(|member| member.batch == batch)
        };
        for partition in keys::sleeping_partitions() {
            let mut sleepers = self.records.scan::<Sleeper>(partition, Range::default());
            while let page @ [_, ..] = &sleepers.page().await?[..] {
                let members = page.iter().filter(is_member).cloned().collect();
                self.cancel_sleepers(members, BATCH_CANCELLED).await?;
            }
        }
        Ok(())
    }

    /// Cancels the jobs that these have called, and so in turn those that they have.
    pub fn cancel_children<'a>(&'a self, parents: &'a [&Envelope]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let journals = Journals(&self.records);
            let resumed = parents.iter().filter(|parent| parent.state.resumed > 0);
            let reads: Vec<_> =
                resumed.map(|parent| journals.unfinished_children(parent)).collect();
            let ids: Vec<_> = stream::iter(reads).buffered(AT_ONCE).try_concat().await?;
            for some in ids.chunks(limits::PAGE) {
                Box::pin(self.cancel(some)).await?;
            }
            Ok(())
        })
    }

    /// Ends a sleep now, and a wait for an event as its timeout would.
    pub(super) async fn wake_early(&self, sleeper: &Kept<Sleeper>) -> Result<Steered> {
        if matches!(sleeper.wait.on, Awaited::Children(_)) {
            return Ok(Steered::Refused(format!(
                "it waits for the jobs that it has called; see them with `jobwick jobs list --parent {}`",
                sleeper.job.id
            )));
        }
        let Some(timer) = self.sleepers.wake(sleeper, WaitEnd::Time).await? else {
            return Ok(Steered::Needless("it has just woken"));
        };
        self.outbox.fire(timer).await;
        Ok(Steered::Done)
    }
}
