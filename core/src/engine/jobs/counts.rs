//! How many jobs are in each state that has not ended.

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;

use super::Jobs;
use super::found::state_on_list;
use super::view::JobView;
use crate::backend::Range;
use crate::engine::flow::waiting;
use crate::engine::records::{Kept, Mark, Pager, Stretch, StretchOf, keys};
use crate::engine::send::Listing;
use crate::job::{JobFilter, Reason, State};
use crate::time::Time;

/// Delayed jobs are sorted about this many at a time.
const STRETCH: usize = 20_000;

#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub struct StateCounts {
    pub scheduled: u64,
    pub waiting: u64,
    pub running: u64,
    pub retrying: u64,
    pub sleeping: u64,
    /// False if there are more scheduled, retrying or sleeping jobs than were counted.
    pub exact: bool,
}

impl Jobs {
    /// `ready` is the number of messages that are ready on the job queues.
    pub async fn count_states(&self, ready: u64) -> Result<StateCounts> {
        let lists = self.scheduled.lists().into_iter().map(|list| self.count_listed(list));
        let (lists, in_lines, running) = tokio::try_join!(
            try_join_all(lists.collect::<Vec<_>>()),
            waiting(&self.records),
            self.running.everywhere()
        )?;
        let mut counts = StateCounts { exact: true, ..StateCounts::default() };
        counts.running = running.iter().map(|worker| worker.count as u64).sum();
        let sleepers = keys::sleeping_partitions().map(|partition| self.count_sleepers(partition));
        for (count, is_exact) in try_join_all(sleepers.collect::<Vec<_>>()).await? {
            counts.sleeping += count;
            counts.exact &= is_exact;
        }
        let mut due = 0;
        for (list, list_due) in lists {
            counts.scheduled += list.scheduled;
            counts.retrying += list.retrying;
            counts.exact &= list.exact;
            due += list_due;
        }
        // The message of a listed job that is due is among those that are ready.
        counts.waiting = ready.saturating_sub(due);
        let retry_after = Reason::RetryAfter(String::new());
        for line in in_lines {
            *if line.reason == retry_after.name() {
                &mut counts.retrying
            } else {
                &mut counts.waiting
            } += line.count;
        }
        Ok(counts)
    }

    /// An open dashboard counts at each refresh, and DynamoDB charges for what is read.
    fn most_counted(&self) -> u64 {
        if self.sees_queues() { 20_000 } else { 1000 }
    }

    /// Also says whether those are all.
    async fn count_sleepers(&self, partition: String) -> Result<(u64, bool)> {
        let (mut range, mut count) = (Range::default(), 0);
        while count < self.most_counted() {
            let page = self.records.raw_page(&partition, &range).await?;
            let Some(last) = page.last() else { return Ok((count, true)) };
            range.after = Some(last.sort.clone());
            count += page.len() as u64;
        }
        Ok((count, false))
    }

    /// Also returns how many of them are due.
    async fn count_listed(&self, mut list: Pager<Listing>) -> Result<(StateCounts, u64)> {
        let (mut counts, mut due) = (StateCounts::default(), 0);
        for _ in 0..self.most_counted() {
            let Some(listing) = list.next().await? else {
                counts.exact = true;
                break;
            };
            counts.scheduled += u64::from(state_on_list(&listing) == State::Scheduled);
            counts.retrying += u64::from(state_on_list(&listing) == State::Retrying);
            due += u64::from(!listing.cancelled && listing.due() <= self.records.now());
        }
        Ok((counts, due))
    }

    /// The jobs that were sent with a delay, the first due first.
    pub async fn delayed(&self, filter: &JobFilter, mark: &Mark) -> Result<Stretch<JobView>> {
        let scene = self.scene().await?;
        let which =
            StretchOf { partition: keys::SCHEDULED, mark, sieve: &filter.sieve(), size: STRETCH };
        let by_due = |listing: Kept<Listing>| {
            let time_left = Time::from_millis(i64::MAX) - listing.due();
            let rank = format!("{:015} {}", time_left.as_millis(), listing.sort);
            let found = super::found::Found::Listed(listing.into());
            let view = filter.matches(found.facts()).then(|| scene.view(&found))?;
            (view.state != State::Cancelled).then_some((rank, view))
        };
        self.records.stretch(which, by_due).await
    }

    /// How many jobs match. `is_wanted` picks their states.
    pub async fn count(&self, filter: &JobFilter, is_wanted: fn(State) -> bool) -> Result<u64> {
        let scene = self.scene().await?;
        let mut count = 0;
        for mut source in self.sources(filter, filter.state.is_some_and(|state| state.has_ended()))
        {
            let mut mark = Some(Mark::default());
            while let Some(at) = mark {
                let stretch = source.read(self, &scene, &at).await?;
                let is_counted =
                    |found| scene.cancellation(found).is_none() && is_wanted(found.state());
                count += stretch.items.iter().filter(|(_, found)| is_counted(found)).count() as u64;
                mark = stretch.next;
            }
        }
        Ok(count)
    }
}
