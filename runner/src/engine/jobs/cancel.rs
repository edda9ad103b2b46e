//! Cancels jobs. One that can be reached is ended here and now. For the rest, a standing order
//! makes the workers do it.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::found::{Found, is_held};
use super::view::Scene;
use super::{AT_ONCE, Jobs, LiveOutcomes, Steered};
use crate::backend::Peeked;
use crate::engine::flow::{BATCH_CANCELLED, CANCELLED, InLine, Target};
use crate::engine::records::{Kept, Mark};
use crate::engine::send::Listing;
use crate::job::{Envelope, JobFilter, State};
use crate::limits;
use crate::time::{MINUTE, SECOND};

impl Jobs {
    /// There is a result for each id, in order.
    pub async fn cancel(&self, ids: &[String]) -> Result<Vec<Steered>> {
        let scene = self.scene().await?;
        let mut results = Vec::new();
        let (mut ordered, mut before) = (Vec::new(), scene.now);
        let mut in_hand = Vec::new();
        for (id, traces) in ids.iter().zip(self.trace(&scene, ids).await?) {
            let newest = traces.last().map(|found| (found.state(), found.run().0));
            let live = live_runs(traces);
            let is_listed = live.iter().all(|found| matches!(found, Found::Listed(_)));
            let steered = self.cancel_found(live, CANCELLED).await?;
            let result = match newest {
                _ if steered.contains(&Steered::Pending) => Steered::Pending,
                _ if steered.contains(&Steered::Done) => Steered::Done,
                Some((State::Cancelled, _)) => Steered::Needless("it had been cancelled already"),
                Some((state, _)) if state.has_ended() => Steered::TooLate(state),
                Some(_) => Steered::TooLate(State::Succeeded),
                None if self.sees_queues() => Steered::Unknown,
                None => Steered::Pending,
            };
            // SQS may hold a second copy of any message, and only a listing would stop that.
            let may_have_twin = result == Steered::Done && !is_listed && !self.sees_queues();
            if result == Steered::Pending || may_have_twin {
                ordered.push(id.clone());
                // Its producer's clock may be ahead of ours.
                before = before.max(newest.map(|(_, accepted)| accepted).unwrap_or_default());
            }
            if let Some((_, accepted)) = newest.filter(|_| result == Steered::Pending) {
                in_hand.push((results.len(), accepted));
            }
            results.push(result);
        }
        if ordered.is_empty() {
            return Ok(results);
        }
        self.place_order(Target::Ids(ordered), before).await?;

        let waits = in_hand.iter().map(async |&(place, accepted)| {
            let id = &ids[place];
            let has_ended =
                self.wait_for_end(id, accepted, self.switchboard.bound() + SECOND).await?;
            anyhow::Ok((place, if has_ended { self.show(id).await? } else { None }))
        });
        for (place, ended) in futures::future::try_join_all(waits.collect::<Vec<_>>()).await? {
            results[place] = match ended.map(|detail| detail.job.state) {
                Some(State::Cancelled) => Steered::Done,
                Some(state) if state.has_ended() => Steered::TooLate(state),
                _ => Steered::Pending,
            };
        }
        Ok(results)
    }

    /// Cancels the jobs that match, of those that have been accepted by now.
    pub async fn cancel_matching(
        &self,
        mut filter: JobFilter,
        outcomes: &LiveOutcomes,
    ) -> Result<()> {
        let now = self.records.now();
        filter.until = Some(filter.until.map_or(now, |until| until.min(now)));
        let scene = self.scene().await?;
        let pass = self.cancel_each(&scene, &filter, |_| true, outcomes);
        match filter.state {
            // Some such jobs cannot be seen, and others move while they are sought.
            None | Some(State::Waiting) => {
                let order = self.place_order(Target::Filter(filter.clone().into()), now).await?;
                self.holding_back_recheck(&order, pass).await
            }
            Some(State::Running) => {
                let running = scene.running_jobs().filter(|found| filter.matches(found.facts()));
                let ids: Vec<_> = running.map(|found| found.facts().id.to_owned()).collect();
                for some in ids.chunks(limits::PAGE) {
                    self.cancel(some)
                        .await?
                        .into_iter()
                        .for_each(|steered| outcomes.lock().add(steered));
                }
                Ok(())
            }
            Some(_) => pass.await,
        }
    }

    /// One pass over all that `filter` matches and `is_meant` picks.
    pub(super) async fn cancel_each(
        &self,
        scene: &Scene,
        filter: &JobFilter,
        is_meant: impl Fn(&Found) -> bool,
        outcomes: &LiveOutcomes,
    ) -> Result<()> {
        for mut source in self.sources(filter, false) {
            let mut mark = Some(Mark::default());
            while let Some(at) = mark {
                let stretch = source.read(self, scene, &at).await?;
                let found =
                    stretch.items.into_iter().map(|(_, found)| found).filter(&is_meant).collect();
                for steered in self.cancel_found(found, CANCELLED).await? {
                    // Without an order, nobody would stop a job that has just left its list.
                    if steered != Steered::Pending || filter.takes(State::Waiting) {
                        outcomes.lock().add(steered);
                    }
                }
                mark = stretch.next;
            }
        }
        Ok(())
    }

    /// Members that have not started are counted as cancelled when a worker comes to them.
    pub async fn cancel_batch(&self, name: &str) -> Result<()> {
        self.batches.cancel(name).await?;
        // One that waits for a time might not be delivered for days.
        let is_member = |listing: &Kept<Listing>| {
            !listing.cancelled
                && listing.job.state.member.as_ref().is_some_and(|member| member.batch == name)
        };
        for mut list in self.scheduled.lists() {
            while let page @ [_, ..] = &list.page().await?[..] {
                let members = page.iter().filter(|listing| is_member(listing)).cloned().collect();
                self.cancel_listed(members, BATCH_CANCELLED).await?;
            }
        }
        Ok(())
    }

    /// Cancels a job only if it waits for a time. False if none with this id does or did.
    pub async fn cancel_scheduled(&self, id: &str) -> Result<bool> {
        let mut listings = self.scheduled.find(id).await?;
        listings.retain(|listing| !listing.replaced);
        let was_cancelled = listings.iter().any(|listing| listing.cancelled);
        listings.retain(|listing| !listing.cancelled);
        Ok(self.cancel_listed(listings, CANCELLED).await?.contains(&Steered::Done) || was_cancelled)
    }

    /// The results are in no order, and a job that has ended has none.
    pub(super) async fn cancel_found(
        &self,
        found: Vec<Found>,
        reason: &str,
    ) -> Result<Vec<Steered>> {
        let (mut listed, mut in_lines, mut queued) = (Vec::new(), Vec::new(), Vec::new());
        let mut results = Vec::new();
        let now = self.records.now();
        for found in found.into_iter().filter(|found| !found.state().has_ended()) {
            match found {
                Found::Listed(listing) => listed.push(*listing),
                Found::InLine(in_line) => in_lines.push(*in_line),
                Found::Queued(_, job) if job.state.finished.is_some() => {}
                Found::Queued(message, job) if !is_held(&message, now) => {
                    queued.push((*message, *job))
                }
                _ => results.push(Steered::Pending),
            }
        }
        results.extend(self.cancel_listed(listed, reason).await?);
        results.extend(self.cancel_in_lines(in_lines, reason).await?);
        results.extend(self.cancel_queued(queued, reason).await?);
        Ok(results)
    }

    async fn end_all(&self, jobs: Vec<&Envelope>, reason: &str) -> Result<()> {
        let endings: Vec<_> =
            jobs.into_iter().map(|job| self.endings.cancel(job, reason, None)).collect();
        // Members of a batch that end together share their writes.
        let ended = stream::iter(endings).buffer_unordered(4 * AT_ONCE).try_collect().await;
        self.history.flush().await;
        if self.history.is_untidy() {
            self.history.tidy().await?;
        }
        ended
    }

    async fn cancel_listed(
        &self,
        listings: Vec<Kept<Listing>>,
        reason: &str,
    ) -> Result<Vec<Steered>> {
        let marks: Vec<_> = listings
            .iter()
            .map(|listing| self.records.commit(vec![listing.cancellation()]))
            .collect();
        let marked: Vec<bool> = stream::iter(marks).buffered(AT_ONCE).try_collect().await?;
        let ours: Vec<_> = listings
            .iter()
            .zip(&marked)
            .filter(|(_, won)| **won)
            .map(|(listing, _)| &listing.value)
            .collect();
        self.end_all(ours.iter().map(|listing| &listing.job).collect(), reason).await?;
        self.remove_messages(&ours).await;
        Ok(marked
            .into_iter()
            .map(|won| if won { Steered::Done } else { Steered::Pending })
            .collect())
    }

    /// Removes the messages of marked listings, where they can be reached. One that stays will not
    /// run, but until its time it counts as delayed, and holds up its FIFO group.
    pub(super) async fn remove_messages(&self, listings: &[&Listing]) {
        let mut by_queue = BTreeMap::<String, Vec<String>>::new();
        match self.messages_of(listings).await {
            Ok(messages) => messages
                .into_iter()
                .for_each(|(queue, receipt)| by_queue.entry(queue).or_default().push(receipt)),
            Err(error) => tracing::warn!("cannot look for messages that will not run: {error:#}"),
        }
        for (queue, receipts) in by_queue {
            if let Some(Err(error)) =
                self.queue.delete(&queue, receipts).await.into_iter().find(Result::is_err)
            {
                tracing::debug!(
                    queue,
                    "a message that will not run stays until its time: {error:#}"
                );
            }
        }
    }

    /// The queue and the receipt of each message that can be reached.
    pub(super) async fn messages_of(&self, listings: &[&Listing]) -> Result<Vec<(String, String)>> {
        let Some(browser) = self.browser() else {
            let retries = listings.iter().filter_map(|listing| listing.retry.as_ref());
            return Ok(retries.map(|retry| (retry.queue.clone(), retry.receipt.clone())).collect());
        };
        let soon = self.records.now() + limits::QUEUE_DELAY;
        let sent =
            listings.iter().filter(|listing| listing.retry.is_some() || listing.due() <= soon);
        let identity = |job: &Envelope| (job.id.clone(), job.state.sending, job.state.run);
        let wanted: HashSet<_> = sent.map(|listing| identity(&listing.job)).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = wanted.iter().map(|(id, ..)| id.clone()).collect();
        let mut messages = browser.find(&ids).await?;
        messages.retain(|message| {
            serde_json::from_str(&message.delivery.body)
                .is_ok_and(|job| wanted.contains(&identity(&job)))
        });
        Ok(messages.into_iter().map(|message| (message.queue, message.delivery.receipt)).collect())
    }

    async fn cancel_in_lines(&self, jobs: Vec<InLine>, reason: &str) -> Result<Vec<Steered>> {
        let count = jobs.len();
        let mut pages = BTreeMap::<_, HashSet<_>>::new();
        for InLine { line, page, job } in jobs {
            pages.entry((line, page)).or_default().insert((job.accepted(), job.id));
        }
        let mut taken = Vec::new();
        let mut timers = Vec::new();
        for ((line, page), wanted) in &pages {
            // If this process dies, the timer sends them to a worker, which ends them.
            let mark = |job: &mut Envelope| {
                job.state.cancelled = wanted.contains(&(job.accepted(), job.id.clone()));
                job.not_before.take_if(|_| job.state.cancelled);
                job.state.cancelled
            };
            if let Some(timer) = self.lines.take_out(line, page, mark).await? {
                let (jobs, removal) = timer.into_parts();
                taken.extend(jobs);
                timers.push(removal);
            }
        }
        self.end_all(taken.iter().collect(), reason).await?;
        self.records.write(timers).await?;
        Ok((0..count)
            .map(|place| if place < taken.len() { Steered::Done } else { Steered::Pending })
            .collect())
    }

    async fn cancel_queued(
        &self,
        messages: Vec<(Peeked, Envelope)>,
        reason: &str,
    ) -> Result<Vec<Steered>> {
        let Some(browser) = self.browser().filter(|_| !messages.is_empty()) else {
            return Ok(Vec::new());
        };
        let receipts =
            messages.iter().map(|(message, _)| message.delivery.receipt.clone()).collect();
        let taken = browser.take(receipts, MINUTE).await?;
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        let mut jobs = Vec::new();
        for ((message, job), receipt) in messages.iter().zip(&taken) {
            let Some(receipt) = receipt else { continue };
            by_queue.entry(self.queue_named(&message.queue)).or_default().push(receipt.clone());
            jobs.push(job);
        }
        self.end_all(jobs, reason).await?;
        for (queue, receipts) in by_queue {
            self.queue.delete(&queue, receipts).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(taken
            .iter()
            .map(|receipt| if receipt.is_some() { Steered::Done } else { Steered::Pending })
            .collect())
    }

    /// What to call a queue that a message was seen on, which may have left the config.
    pub(super) fn queue_named(&self, name: &str) -> String {
        match self.setup.config().queues.contains_key(name) {
            true => name.into(),
            false => crate::config::retired_queue(name),
        }
    }
}

/// Of each run that has not ended, the place that is believed.
pub(super) fn live_runs(mut traces: Vec<Found>) -> Vec<Found> {
    let newest = traces.last().map(Found::run);
    traces.reverse();
    traces.dedup_by_key(|found| found.run());
    // A failure in the history stands for its retry only while nothing newer is known.
    traces.retain(|found| {
        !found.state().has_ended() && (found.envelope().is_some() || Some(found.run()) == newest)
    });
    traces
}
