//! Cancels jobs. One that can be reached is ended here and now. For the rest, a standing order
//! makes the workers do it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::found::{Found, is_held};
use super::view::Scene;
use super::{AT_ONCE, Jobs, LiveOutcomes, Steered, Which};
use crate::backend::{Commit, Peeked, Write};
use crate::engine::flow::{BATCH_CANCELLED, CANCELLED, CancelOrder, InLine, Target};
use crate::engine::records::{Kept, Mark, pack};
use crate::engine::send::{Listing, Timer, weight};
use crate::job::{Envelope, JobFilter, State};
use crate::limits::{self, MIB};
use crate::time::{MINUTE, SECOND, Time};

const LISTINGS_A_COMMIT: usize = 25;

impl Jobs {
    /// Cancels every job that has one of the ids. There is a result for each id, in order.
    pub async fn cancel(&self, ids: &[String]) -> Result<Vec<Steered>> {
        let scene = self.scene().await?;
        let mut traced: Vec<_> = self.trace(&scene, ids).await?.into_iter().enumerate().collect();
        // The newest first, or the head of a FIFO group would make way for the jobs behind it.
        traced
            .sort_by_key(|(place, traces)| Reverse((traces.last().map(Found::run), &ids[*place])));

        let unseen = if self.sees_queues() { Steered::Unknown } else { Steered::Pending };
        let unknown: Vec<_> = traced.extract_if(.., |(_, traces)| traces.is_empty()).collect();
        // These may be on SQS, behind a job of their FIFO group, so their order comes first.
        if unseen == Steered::Pending && !unknown.is_empty() {
            let unknown = unknown.into_iter().map(|(place, _)| ids[place].clone()).collect();
            self.place_order(CancelOrder::new(Target::Ids(unknown), scene.now)).await?;
        }

        let mut results = vec![unseen; ids.len()];
        let (mut ordered, mut before) = (Vec::new(), scene.now);
        let mut in_hand = Vec::new();
        for (place, traces) in traced {
            let newest = traces.last().map(Found::state);
            let live = live_runs(traces);
            let accepted = live.iter().map(|found| found.run().0).max();
            let is_listed =
                live.iter().all(|found| matches!(found, Found::Listed(_) | Found::Sleeping(_)));
            let steered = self.cancel_found(live, CANCELLED).await?;
            let result = match newest {
                _ if steered.contains(&Steered::Pending) => Steered::Pending,
                _ if steered.contains(&Steered::Done) => Steered::Done,
                Some(State::Cancelled) => Steered::Needless("it had been cancelled already"),
                Some(state) if state.has_ended() => Steered::TooLate(state),
                _ => Steered::TooLate(State::Succeeded),
            };
            // SQS may hold a second copy of any message, and only a listing or a journal would stop that.
            let may_have_twin = result == Steered::Done && !is_listed && !self.sees_queues();
            if result == Steered::Pending || may_have_twin {
                ordered.push(ids[place].clone());
                // Its producer's clock may be ahead of ours.
                before = before.max(accepted.unwrap_or_default());
            }
            in_hand.extend(accepted.filter(|_| result == Steered::Pending).map(|at| (place, at)));
            results[place] = result;
        }
        if ordered.is_empty() {
            return Ok(results);
        }
        self.place_order(CancelOrder::new(Target::Ids(ordered), before)).await?;

        let waits = in_hand.iter().map(|&(place, accepted)| self.await_stop(&ids[place], accepted));
        for ((place, _), result) in
            in_hand.iter().zip(try_join_all(waits.collect::<Vec<_>>()).await?)
        {
            results[*place] = result;
        }
        Ok(results)
    }

    /// What comes of an order for a job that a worker has.
    async fn await_stop(&self, id: &str, accepted: Time) -> Result<Steered> {
        let which = Which::Sent(accepted);
        // After this wait every worker has read the order, so a job that has not started never will.
        self.wait_for_end(id, which, self.switchboard.bound() + SECOND).await?;
        Ok(match self.show(id, which).await?.map(|detail| detail.job.state) {
            Some(State::Cancelled) => Steered::Done,
            Some(state) if state.has_ended() => Steered::TooLate(state),
            _ => Steered::Pending,
        })
    }

    /// Cancels the jobs that match.
    pub(super) async fn cancel_matching(
        &self,
        filter: JobFilter,
        outcomes: &LiveOutcomes,
    ) -> Result<()> {
        let now = self.records.now();
        let scene = self.scene().await?;
        let pass = self.cancel_each(&scene, &filter, |_| true, outcomes);
        match filter.state {
            // Some such jobs cannot be seen, and others move while they are sought.
            None | Some(State::Waiting) => {
                let mut order = CancelOrder::new(Target::Filter(filter.clone().into()), now);
                if !filter.takes(State::Running) {
                    order.spared.extend(scene.running_jobs().map(|found| found.facts().id.into()));
                }
                let order = self.place_order(order).await?;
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
                let mut found: Vec<_> =
                    stretch.items.into_iter().map(|(_, found)| found).filter(&is_meant).collect();
                let unsorted = found.extract_if(.., |found| matches!(found, Found::Unsorted(..)));
                let unsorted = unsorted.filter(|found| scene.cancellation(found).is_none());
                let ids: Vec<_> = unsorted.map(|found| found.facts().id.to_owned()).collect();
                // Only an order reaches these. A filter that takes waiting jobs has placed one.
                for some in ids.chunks(limits::PAGE).filter(|_| !filter.takes(State::Waiting)) {
                    self.place_order(CancelOrder::new(Target::Ids(some.into()), scene.now)).await?;
                }
                outcomes.lock().done += ids.len() as u64;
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
        self.cancel_sleeping_members(name).await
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
        let mut sleepers = Vec::new();
        let mut results = Vec::new();
        let now = self.records.now();
        for found in found.into_iter().filter(|found| !found.state().has_ended()) {
            match found {
                Found::Listed(listing) => listed.push(*listing),
                Found::Sleeping(sleeper) => sleepers.push(*sleeper),
                Found::InLine(in_line) => in_lines.push(*in_line),
                Found::Queued(_, job) if job.state.finished.is_some() => {}
                Found::Queued(message, job) if !is_held(&message, now) => {
                    queued.push((*message, *job))
                }
                _ => results.push(Steered::Pending),
            }
        }
        results.extend(Box::pin(self.cancel_sleepers(sleepers, reason)).await?);
        results.extend(self.cancel_queued(queued, reason).await?);
        results.extend(self.cancel_in_lines(in_lines, reason).await?);
        results.extend(self.cancel_listed(listed, reason).await?);
        Ok(results)
    }

    pub(super) async fn end_all(&self, jobs: Vec<&Envelope>, reason: &str) -> Result<()> {
        let endings: Vec<_> =
            jobs.iter().map(|job| self.endings.cancel(job, reason, None)).collect();
        // Members of a batch that end together share their writes.
        let ended: Result<()> =
            stream::iter(endings).buffer_unordered(4 * AT_ONCE).try_collect().await;
        self.history.flush().await;
        if self.history.is_untidy() {
            self.history.tidy().await?;
        }
        ended?;
        self.cancel_children(&jobs).await
    }

    async fn cancel_listed(
        &self,
        listings: Vec<Kept<Listing>>,
        reason: &str,
    ) -> Result<Vec<Steered>> {
        let count = listings.len();
        let parts = pack(listings, LISTINGS_A_COMMIT, MIB, |listing| weight(&listing.job));
        let marks: Vec<_> = parts.into_iter().map(|some| self.mark_cancelled(some)).collect();
        let marked: Vec<_> = stream::iter(marks).buffered(8).try_collect().await?;
        let ours: Vec<_> =
            marked.iter().flat_map(|(ours, _)| ours).map(|listing| &listing.value).collect();
        self.end_all(ours.iter().map(|listing| &listing.job).collect(), reason).await?;
        let config = self.setup.config();
        if !self.sees_queues() && ours.iter().any(|listing| listing.heads_group(&config)) {
            // Workers must first have read any order for the jobs that wait behind it.
            tokio::time::sleep(self.switchboard.bound() / 2).await;
        }
        self.remove_messages(&ours).await;
        let results = first_done(ours.len(), count);
        self.records
            .write(marked.into_iter().filter_map(|(_, timer)| timer).collect::<Vec<_>>())
            .await?;
        Ok(results)
    }

    /// Returns the listings that this call has marked, and the write that removes their timer. If
    /// this process dies, the timer sends the jobs to a worker, which ends them.
    async fn mark_cancelled(
        &self,
        mut listings: Vec<Kept<Listing>>,
    ) -> Result<(Vec<Kept<Listing>>, Option<Write>)> {
        while !listings.is_empty() {
            let jobs = listings.iter().map(|listing| listing.cancelled_job()).collect();
            let timer = Timer::now(self.records.now(), jobs);
            let marks = listings.iter().map(Kept::cancellation);
            let writes = marks.chain([timer.write()]).collect();
            let Commit::Refused(changed) = self.records.store.commit(writes).await? else {
                return Ok((listings, Some(timer.into_parts().1)));
            };
            for place in changed.into_iter().rev() {
                listings.remove(place);
            }
        }
        Ok((listings, None))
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
        Ok(first_done(taken.len(), count))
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
        Ok(first_done(taken.iter().flatten().count(), taken.len()))
    }

    /// What to call a queue that a message was seen on, which may have left the config.
    pub(super) fn queue_named(&self, name: &str) -> String {
        match self.setup.config().queues.contains_key(name) {
            true => name.into(),
            false => crate::config::retired_queue(name),
        }
    }
}

/// The rest have moved on, and are left to a worker.
pub(super) fn first_done(done: usize, count: usize) -> Vec<Steered> {
    (0..count).map(|place| if place < done { Steered::Done } else { Steered::Pending }).collect()
}

/// Of each run that has not ended, the places that are believed.
pub(super) fn live_runs(mut traces: Vec<Found>) -> Vec<Found> {
    let newest = traces.last().map(Found::run);
    let believed: HashMap<_, _> =
        traces.iter().map(|found| (found.run(), found.weight())).collect();
    let mut seen = HashSet::new();
    traces.retain(|found| {
        believed[&found.run()] == found.weight()
            && seen.insert((found.run(), found.place().to_owned()))
    });
    // A failure in the history stands for its retry only while nothing newer is known.
    traces.retain(|found| {
        !found.state().has_ended() && (found.envelope().is_some() || Some(found.run()) == newest)
    });
    traces
}
