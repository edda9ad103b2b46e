//! Runs a job sooner. It passes no pause, breaker or limit: at most it goes to the front.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::found::{Found, is_held};
use super::view::Scene;
use super::{AT_ONCE, Jobs, LiveOutcomes, Steered};
use crate::backend::Peeked;
use crate::engine::failed::Unrepaired;
use crate::engine::flow::InLine;
use crate::engine::history::RetryState;
use crate::engine::records::{Change, IN_TRANSIT, Kept, Mark, keys};
use crate::engine::send::{Listing, Timer};
use crate::job::{Envelope, JobFilter, Reason, State};
use crate::time::{MINUTE, SECOND};

const HAS_STARTED: Steered = Steered::Needless("a worker has it already");
const IS_DUE: Steered = Steered::Needless("it is due already, and waits for a worker");

impl Jobs {
    /// There is a result for each id, in order.
    pub async fn run_now(&self, ids: &[String]) -> Result<Vec<Steered>> {
        let scene = self.scene().await?;
        let mut results = Vec::new();
        for mut traces in self.trace(&scene, ids).await? {
            results.push(match traces.pop() {
                Some(found) => self.hurry_all(&scene, vec![found]).await?.remove(0),
                None => Steered::Unknown,
            });
        }
        Ok(results)
    }

    /// With no state in the filter, it takes the jobs that are scheduled or retrying.
    pub(super) async fn run_matching(
        &self,
        filter: JobFilter,
        outcomes: &LiveOutcomes,
    ) -> Result<()> {
        let scene = self.scene().await?;
        let states =
            filter.state.map_or(vec![State::Scheduled, State::Retrying], |state| vec![state]);
        for state in states {
            let filter = JobFilter { state: Some(state), ..filter.clone() };
            for mut source in self.sources(&filter, state == State::Failed) {
                let mut mark = Some(Mark::default());
                while let Some(at) = mark {
                    let stretch = source.read(self, &scene, &at).await?;
                    // A job that fails again meanwhile must not be taken a second time.
                    let is_old = |found: &Found| match found {
                        Found::Listed(listing) => {
                            listing.retry.as_ref().is_none_or(|retry| retry.at <= scene.now)
                        }
                        _ => true,
                    };
                    let oldest_first = stretch.items.into_iter().rev().map(|(_, found)| found);
                    for steered in
                        self.hurry_all(&scene, oldest_first.filter(is_old).collect()).await?
                    {
                        outcomes.lock().add(steered);
                    }
                    mark = stretch.next;
                }
            }
        }
        Ok(())
    }

    async fn hurry_all(&self, scene: &Scene, found: Vec<Found>) -> Result<Vec<Steered>> {
        let hurries: Vec<_> = found.iter().map(|found| self.hurry(scene, found)).collect();
        let results: Vec<_> = stream::iter(hurries).buffered(AT_ONCE).try_collect().await?;
        let replaced = found.iter().zip(&results).filter_map(|(found, steered)| match found {
            Found::Listed(listing)
                if *steered == Steered::Done && !listing.heads_group(&scene.config) =>
            {
                Some(&listing.value)
            }
            _ => None,
        });
        self.remove_messages(&replaced.collect::<Vec<_>>()).await;
        Ok(results)
    }

    async fn hurry(&self, scene: &Scene, found: &Found) -> Result<Steered> {
        if scene.cancellation(found).is_some() {
            return Ok(Steered::TooLate(State::Cancelled));
        }
        Ok(match found {
            Found::Failed(failed) => {
                match self.failed.retry(std::slice::from_ref(failed)).await?.remove(0) {
                    Ok(()) => Steered::Done,
                    Err(Unrepaired::Changed) => {
                        Steered::Needless("someone else has just retried or removed it")
                    }
                    Err(Unrepaired::Invalid(why)) => Steered::Refused(why),
                }
            }
            _ if found.state() == State::Failed => {
                Steered::Refused("it has just failed, and is not stored yet; try again".into())
            }
            _ if found.state().has_ended() => Steered::TooLate(found.state()),
            Found::Running(..) => HAS_STARTED,
            Found::Listed(listing) if listing.due() <= self.records.now() => IS_DUE,
            Found::Listed(listing) => Box::pin(self.end_wait(scene, listing)).await?,
            Found::Sleeping(sleeper) => Box::pin(self.wake_early(sleeper)).await?,
            Found::InLine(in_line) => Box::pin(self.to_front_of_line(scene, in_line)).await?,
            Found::Queued(message, job) => {
                Box::pin(self.to_front_of_queue(scene, message, job)).await?
            }
            Found::Unsorted(..) => {
                Steered::Refused("no worker has sorted it into its queue yet; start one".into())
            }
            Found::InTimer(_) | Found::Ended(_) => IS_DUE,
        })
    }

    async fn end_wait(&self, scene: &Scene, listing: &Kept<Listing>) -> Result<Steered> {
        if !listing.whole {
            return Ok(Steered::Refused("Jobwick 0.1.0 delayed it, and listed only a part of it; cancel it, and send it again".into()));
        }
        let now = self.records.now();
        if listing.retry.is_some() {
            self.forget_backoff(&listing.job).await?;
        }
        let mut job =
            Envelope { since: listing.job.since.min(now), not_before: None, ..listing.job.clone() };
        if listing.heads_group(&scene.config) {
            job.not_before = Some(now);
            return self.reveal(listing, Listing { job, ..listing.value.clone() }).await;
        }
        job.leave_lists();
        job.pin_journal();
        job.state.first = true;
        job.state.sending = now.millis().max(job.state.sending.saturating_add(1));
        let copy = Timer::now(now, vec![job]);
        if !self.records.commit(vec![listing.replacement(), copy.write()]).await? {
            return Ok(Steered::Needless("it has just started, or someone else has changed it"));
        }
        self.outbox.fire(copy).await;
        Ok(Steered::Done)
    }

    /// Otherwise a delivery would read of the backoff, and wait it out.
    async fn forget_backoff(&self, job: &Envelope) -> Result<()> {
        let forget = |found: Option<RetryState>, now| match found {
            Some(state) if state.attempts == job.state.attempts && state.not_before.is_some() => {
                (Change::Put(RetryState { not_before: None, ..state }, Some(now + IN_TRANSIT)), ())
            }
            _ => (Change::Keep, ()),
        };
        self.records.update(&keys::progress(job), forget).await
    }

    /// A copy would go to the end of its FIFO group, so the hidden message itself must come back.
    async fn reveal(&self, listing: &Kept<Listing>, due: Listing) -> Result<Steered> {
        // The worker lists the job first, and hides the message a moment later.
        let listed = listing.retry.as_ref().map(|retry| retry.at).unwrap_or_default();
        tokio::time::sleep((listed + SECOND - self.records.now()).min(SECOND)).await;
        let messages = self.messages_of(&[listing]).await?;
        if !self.records.commit(vec![listing.change_to(&due)]).await? {
            return Ok(HAS_STARTED);
        }
        for (queue, receipt) in messages {
            if let Some(Err(error)) =
                self.queue.hide(&queue, vec![(receipt, Duration::ZERO)]).await.pop()
            {
                return Ok(Steered::Refused(format!(
                    "its message stays hidden until its time: {error:#}"
                )));
            }
        }
        Ok(Steered::Done)
    }

    async fn to_front_of_line(
        &self,
        scene: &Scene,
        InLine { line, page, job }: &InLine,
    ) -> Result<Steered> {
        if let Some(pause) = scene.pause(&line.job) {
            return Ok(Steered::Refused(format!("{pause}; resume that")));
        }
        let front = match line.reason {
            Reason::Breaker(_) => {
                return Ok(Steered::Refused("its dependency is down; `jobwick resume --dependency` releases the jobs that wait for it".into()));
            }
            Reason::RetryAfter(_) => None,
            // It joins the line again, by this time.
            _ => self.lines.front(line).await?.map(|front| front - Duration::from_millis(1)),
        };
        if front.is_none() {
            self.forget_backoff(job).await?;
        }
        let move_up = |other: &mut Envelope| {
            let is_meant = other.id == job.id && other.accepted() == job.accepted();
            if is_meant {
                other.not_before = None;
                other.state.queued = front;
                other.state.first = true;
            }
            is_meant
        };
        let Some(timer) = self.lines.take_out(line, page, move_up).await? else {
            return Ok(HAS_STARTED);
        };
        self.outbox.fire(timer).await;
        Ok(Steered::Done)
    }

    async fn to_front_of_queue(
        &self,
        scene: &Scene,
        message: &Peeked,
        job: &Envelope,
    ) -> Result<Steered> {
        if let Some(pause) = scene.pause(&job.job) {
            return Ok(Steered::Refused(format!("{pause}; resume that")));
        }
        if message.is_behind {
            return Ok(Steered::Refused(
                "it cannot pass the earlier jobs of its FIFO group".into(),
            ));
        }
        if is_held(message, self.records.now()) {
            return Ok(HAS_STARTED);
        }
        let is_at_front = job.state.first || scene.config.is_fifo(&message.queue);
        let Some(browser) = self.browser().filter(|_| !is_at_front) else { return Ok(IS_DUE) };
        let taken = browser.take(vec![message.delivery.receipt.clone()], MINUTE).await?;
        let Some(Some(receipt)) = taken.into_iter().next() else { return Ok(HAS_STARTED) };
        let mut copy = Envelope { not_before: None, ..job.clone() };
        copy.state.first = true;
        copy.state.debounced = scene.config.job(&job.job).is_ok_and(|job| job.debounce.is_some());
        // The store may know of attempts that the message has made.
        copy.state.unsure |= message.delivery.receives > 0;
        self.outbox.dispatch_one(&copy).await?;
        let deleted = self.queue.delete(&self.queue_named(&message.queue), vec![receipt]).await;
        deleted.into_iter().collect::<Result<()>>().map(|()| Steered::Done)
    }
}
