//! The DLQ's consumer. A failure and its pending alerts share one commit, and the message may go
//! only after that.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};

use super::Failed;
use crate::backend::{Commit, Condition, Delivery, Settlement, Write};
use crate::config::Config;
use crate::engine::alerts::Alerts;
use crate::engine::batch::Ending;
use crate::engine::endings::Endings;
use crate::engine::history::{RetryState, read_attempts};
use crate::engine::ports::{Alert, LiveSetup};
use crate::engine::records::{Contention, Records, keys, pack, put};
use crate::engine::send::{Outbox, Scheduled, Unlisted, weight};
use crate::engine::steps::Journals;
use crate::job::{Envelope, Fault, Kind};
use crate::limits;
use crate::limits::MIB;
use crate::time::{MINUTE, SECOND, doubled};

/// A job's last attempts that are kept with its failure.
const HISTORY: usize = 100;

pub fn redriven() -> Fault {
    Fault::new(
        Kind::Redriven,
        "no error was recorded: the job was delivered again and again and never reported back, so it may be killing its worker",
    )
}

/// What a failure is counted and throttled under. Names that the config lacks share one.
pub fn subject(config: &Config, job: &Envelope) -> String {
    match job.state.failure.as_ref().map(|failure| failure.error.kind) {
        Some(Kind::BadMessage) => format!("({})", Kind::BadMessage),
        _ if config.jobs.contains_key(&job.job) => job.job.clone(),
        _ => format!("({})", Kind::UnknownJob),
    }
}

/// Whether it has ended with no attempt, which would have seen that it is stale.
fn may_be_spare(job: &Envelope) -> bool {
    let kind = job.state.failure.as_ref().map(|failure| failure.error.kind);
    kind.is_none_or(|kind| matches!(kind, Kind::Expired | Kind::Redriven | Kind::Outage))
}

pub struct DeadLetters {
    pub(in crate::engine) setup: LiveSetup,
    pub(in crate::engine) records: Records,
    pub(in crate::engine) outbox: Outbox,
    pub(in crate::engine) scheduled: Scheduled,
    pub(in crate::engine) alerts: Alerts,
    pub(in crate::engine) endings: Arc<Endings>,
}

impl DeadLetters {
    /// There is a settlement for each delivery, in order.
    pub async fn consume(&self, deliveries: &[Delivery]) -> Vec<Settlement> {
        let config = self.setup.config();
        let mut errors = BTreeMap::new();
        let mut groups = BTreeMap::<(String, bool), Vec<(usize, Envelope)>>::new();
        // On our own backends, reads and writes that come together share a call.
        let at_once = if self.outbox.queues.limits().metered { 64 } else { 500 };
        let examined: Vec<_> =
            deliveries.iter().map(|delivery| self.examine(&config, delivery)).collect();
        for (place, dead) in stream::iter(examined)
            .buffered(at_once)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .enumerate()
        {
            match dead {
                Ok(Some(dead)) => groups
                    .entry((subject(&config, &dead), dead.state.alert))
                    .or_default()
                    .push((place, dead)),
                Ok(None) => {}
                Err(error) => drop(errors.insert(place, format!("{error:#}"))),
            }
        }
        for ((subject, _), group) in groups {
            let size = |(_, dead): &(usize, Envelope)| {
                weight(dead)
                    + dead
                        .state
                        .failure
                        .iter()
                        .flat_map(|f| &f.body)
                        .map(|body| 2 * body.len())
                        .sum::<usize>()
            };
            // Each channel's alert and the count share the commit.
            let most = self.records.store.most_writes() - limits::CHANNELS - 1;
            for run in pack(group, most, MIB, size) {
                let (places, jobs): (Vec<_>, Vec<_>) = run.into_iter().unzip();
                if let Err(error) = self.store_failures(&config, &subject, jobs).await {
                    errors.extend(places.into_iter().map(|place| (place, format!("{error:#}"))));
                }
            }
        }
        if let Some(error) = errors.values().next() {
            tracing::warn!("{} dead letters stay on the DLQ: {error}", errors.len());
        }
        self.alerts.raised.notify_one();
        let settle = |(place, delivery): (usize, &Delivery)| match errors.contains_key(&place) {
            true => Settlement::Hide(doubled(SECOND, delivery.receives, MINUTE)),
            false => Settlement::Delete,
        };
        deliveries.iter().enumerate().map(settle).collect()
    }

    /// Finds a dead letter's error, and does all that must come before it is stored.
    async fn examine(&self, config: &Config, delivery: &Delivery) -> Result<Option<Envelope>> {
        let mut job = self.outbox.open(config, delivery).await?;
        if job.is_signal() {
            return Box::pin(self.endings.sleepers.receive(&job)).await.map(|()| None);
        }
        let was_redriven = job.state.failure.is_none();
        // The job itself has been suspended, and only a spare message of it has ended here.
        if may_be_spare(&job) && Box::pin(Journals(&self.records).is_stale(&job)).await? {
            return Box::pin(self.endings.sleepers.settle(&job.journal())).await.map(|_| None);
        }
        if was_redriven {
            // The queue moved it, so only the store can know why.
            let progress =
                self.records.get::<RetryState>(&keys::progress(&job)).await?.map(|kept| kept.value);
            job.state.attempts =
                job.state.attempts.max(progress.as_ref().map_or(0, |progress| progress.attempts));
            job = job.failed(
                progress.and_then(|progress| progress.error).unwrap_or_else(redriven),
                self.records.now(),
            );
        }
        let was_hidden = was_redriven || job.state.unsure;
        if self.scheduled.unlist(&mut job, was_hidden).await? != Unlisted::MayRun {
            return Ok(None);
        }
        if job.state.attempts > 0 {
            self.keep_history(&job).await?;
        }
        self.endings.conclude(&job, Ending::Failed).await?;
        Ok(Some(job))
    }

    /// Attempt records expire, and a failure does not, so it gets its own copy.
    async fn keep_history(&self, job: &Envelope) -> Result<()> {
        let history = read_attempts(&self.records, job, HISTORY, MIB).await?;
        self.records.write([put(keys::failure_history(&job.id, &job.run_key()), &history)]).await
    }

    async fn store_failures(
        &self,
        config: &Config,
        subject: &str,
        mut jobs: Vec<Envelope>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        jobs.retain(|job| seen.insert(keys::failed(job)));
        let mut contention = Contention::default();
        while let Some(last) = jobs.last() {
            let record = |job: &Envelope| {
                put(
                    keys::failed(job),
                    &Failed { job: job.clone(), subject: subject.into(), failed_with: None },
                )
                .when(Condition::Absent)
            };
            let mut writes: Vec<_> = jobs.iter().map(record).collect();
            writes.push(Write::add(
                keys::failure_counts(),
                [(subject.into(), jobs.len() as i64)].into(),
            ));
            let times = jobs.iter().filter_map(|job| Some(job.state.failure.as_ref()?.at));
            let alert = Alert {
                failed_between: times.clone().min().zip(times.max()),
                ..Alert::of_failures(config, subject, last, jobs.len() as u64)
            };
            writes.extend(self.alerts.writes(config, &alert, last.state.alert).await?);
            let Commit::Refused(places) = self.records.store.commit(writes).await? else { break };
            // Those that are stored already were counted then.
            let count = jobs.len();
            places
                .into_iter()
                .rev()
                .filter(|place| *place < count)
                .for_each(|place| drop(jobs.remove(place)));
            contention.lost().await?;
        }
        Ok(())
    }
}
