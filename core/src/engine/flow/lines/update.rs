//! The one way in which a line changes: read it, change it, release what may go, and commit.

use std::time::Duration;

use anyhow::Result;

use super::allowance::{Allowance, allowance};
use super::head::{Head, Joined};
use super::pages::{Front, Pages};
use super::state::{LineState, Stored};
use super::terms::Terms;
use super::{Line, Lines};
use crate::backend::Write;
use crate::engine::flow::circuit::Circuit;
use crate::engine::records::Contention;
use crate::engine::send::Timer;
use crate::job::{Envelope, Turn};
use crate::time::{HOUR, MINUTE, SECOND, Time};

/// A line gets a look this often even if nothing is expected. A limit may have very many lines.
const SAFETY_LOOK: Duration = MINUTE;
const SAFETY_LOOK_AT_A_LIMIT: Duration = HOUR;

/// Why a line is looked at.
#[derive(Debug, Clone, Copy)]
pub enum Visit {
    /// To take or give back a start, a slot or a turn.
    Limit,
    Joined(Joined),
    /// It believes the pages, and not the head.
    Check,
}

/// Jobs that leave a line, once the writes are committed.
#[derive(Default)]
pub(super) struct Release {
    pub jobs: Vec<Envelope>,
    pub writes: Vec<Write>,
}

impl Lines {
    /// Applies `change`, again if another process gets there first.
    pub async fn update<R>(
        &self,
        line: &Line,
        visit: Visit,
        mut change: impl FnMut(&mut LineState, Time) -> R + Send,
    ) -> Result<R> {
        let lock = self.lock_of(line);
        let _turn = lock.lock().await;
        let (answer, mut has_emptied) = self.commit_change(line, visit, &mut change).await?;
        // Someone may have joined since the pages were read, and seen a head that still had jobs.
        while has_emptied {
            match self.commit_change(line, Visit::Check, &mut |_, _| ()).await {
                Ok(((), again)) => has_emptied = again,
                Err(error) => {
                    tracing::warn!(
                        job = line.job,
                        "a later tick will look at a line again: {error:#}"
                    );
                    break;
                }
            }
        }
        Ok(answer)
    }

    /// Also says whether the head has lost its last job.
    async fn commit_change<R>(
        &self,
        line: &Line,
        visit: Visit,
        change: &mut (dyn FnMut(&mut LineState, Time) -> R + Send),
    ) -> Result<(R, bool)> {
        let mut contention = Contention::default();
        loop {
            let stored = Stored::read(&self.records, line).await?;
            let mut state = stored.state.clone();
            self.catch_up(line, visit, &mut state).await?;
            let mut terms = match state.head.is_in_use() {
                true => Some(self.terms(line).await?),
                false => None,
            };
            let now = self.records.now();
            state.holders.drop_lapsed(self.setup.config().backend.visibility.0, now);
            state.head.turns.drop_lapsed(now);
            if let Some(terms) = &terms {
                state.head.sweep.follow(terms, now);
            }
            let answer = change(&mut state, now);

            let mut release = Release::default();
            if let Some(terms) = terms.as_ref().filter(|_| state.head.has_jobs) {
                release = Box::pin(self.release(line, &mut state, terms, now)).await?;
            }
            if terms.is_none() && state.head.is_in_use() {
                terms = Some(self.terms(line).await?);
            }
            match terms.filter(|_| state.head.is_in_use()) {
                Some(terms) => self.schedule(line, &mut state, &terms, now),
                None => state.head = Head::default(),
            }
            if state == stored.state && release.jobs.is_empty() {
                return Ok((answer, false));
            }
            if self.commit_release(line, stored.writes(line, &state, now), release).await? {
                let (old, new) = (&stored.state.head, &state.head);
                if new
                    .look_at
                    .is_some_and(|at| old.look_at.is_none_or(|old| at < old || old <= now))
                {
                    self.rescheduled.notify_one();
                }
                let had_jobs = old.has_jobs || matches!(visit, Visit::Joined(_));
                return Ok((answer, had_jobs && !new.has_jobs));
            }
            contention.lost().await?;
        }
    }

    /// Tells the head what is in the pages.
    async fn catch_up(&self, line: &Line, visit: Visit, state: &mut LineState) -> Result<()> {
        let head = &mut state.head;
        match visit {
            Visit::Limit => {}
            Visit::Joined(joined) => head.hear(joined),
            Visit::Check => match (Pages { records: &self.records, line }).peek().await? {
                None => head.has_jobs = false,
                Some((oldest, is_exact)) if head.has_jobs => {
                    if is_exact {
                        head.oldest = oldest;
                    }
                }
                // Nobody has said what these jobs are, so a sweep must find out.
                Some((oldest, _)) => head.hear(Joined {
                    oldest,
                    first_end: Some(self.records.now()),
                    has_members: true,
                }),
            },
        }
        Ok(())
    }

    async fn release(
        &self,
        line: &Line,
        state: &mut LineState,
        terms: &Terms,
        now: Time,
    ) -> Result<Release> {
        if terms.circuit().and_then(Circuit::outage).is_some() {
            state.head.recovered = 0;
            // A time still to come was written by a clock that was wrong.
            state.head.probed = Some(state.head.probed.map_or(now, |probed| probed.min(now)));
        }
        let allowed = allowance(line, state, terms, self.pace(), now);
        let head = &mut state.head;
        let pages = Pages { records: &self.records, line };
        let has_tenants = terms.job.as_ref().is_some_and(|job| job.fair_key.is_some());
        let (wanted, mut front) = match allowed {
            Allowance::Nothing { .. } => return Ok(Release::default()),
            Allowance::Everyone { due_by: None } if has_tenants => {
                (usize::MAX, pages.in_turn(usize::MAX, &head.lane).await?)
            }
            Allowance::Everyone { due_by } => {
                (usize::MAX, pages.in_order(usize::MAX, due_by).await?)
            }
            Allowance::Turns { count, .. } if has_tenants => {
                (count, pages.in_turn(count, &head.lane).await?)
            }
            Allowance::Turns { count, .. } => (count, pages.in_order(count, None).await?),
            Allowance::Probe { .. } => (1, self.probe_candidates(&pages, head).await?),
        };

        let oldest = head.oldest;
        let mut jobs = Vec::new();
        let mut given = 0;
        while given < wanted
            && let Some(mut job) = front.deal()
        {
            head.oldest = job.due_since();
            if let Some(end) = terms.end_of(&job, now) {
                jobs.push(end.mark(job, now));
                continue;
            }
            let due = match allowed {
                Allowance::Turns { first, spacing, .. } => {
                    Some(first + spacing.saturating_mul(given as u32))
                }
                Allowance::Probe { at } => Some(at),
                Allowance::Everyone { .. } | Allowance::Nothing { .. } => None,
            };
            // SQS rounds a delay up to the second, and a job that is early can wait for its start.
            job.not_before =
                due.map(|due| now + SECOND * (due - now).as_secs() as u32).filter(|due| *due > now);
            if let Some(due) = due {
                head.turns.give(due);
                let probe = matches!(allowed, Allowance::Probe { .. });
                job.state.turns.push(Turn { line: line.reason.clone(), due, probe });
            }
            given += 1;
            jobs.push(job);
        }
        head.has_jobs = !front.is_line_empty();
        head.oldest = match allowed {
            // A probe may come from anywhere in the line.
            Allowance::Probe { .. } => oldest,
            _ => front.oldest().unwrap_or(head.oldest),
        };
        if let Some(lane) = front.last_lane.take() {
            head.lane = lane;
        }
        Ok(Release { writes: front.writes(line), jobs })
    }

    /// The jobs in one part of the line may all be bad, or one tenant's whom the dependency refuses.
    /// So probes come by turns from its end, from somewhere within it, and from its front.
    async fn probe_candidates(&self, pages: &Pages<'_>, head: &mut Head) -> Result<Front> {
        head.probes += 1;
        let mut front = Front::default();
        if !head.probes.is_multiple_of(3) {
            front = pages.newest().await?;
        }
        if let Some(newest) = front.oldest().filter(|_| head.probes % 3 == 2) {
            front = pages.due_from(newest - crate::random::up_to(newest - head.oldest)).await?;
        }
        match front.oldest() {
            Some(_) => Ok(front),
            None => pages.in_turn(1, &head.lane).await,
        }
    }

    /// Makes sure that the index has the line no later than its next look.
    fn schedule(&self, line: &Line, state: &mut LineState, terms: &Terms, now: Time) {
        let head = &state.head;
        let safety =
            now + if line.reason.is_limit() { SAFETY_LOOK_AT_A_LIMIT } else { SAFETY_LOOK };
        let mut times = vec![Some(safety), head.turns.next_lapse()];
        if head.has_jobs {
            let max_age =
                terms.job.as_ref().and_then(|job| terms.config.queues.get(&job.queue)?.max_age);
            let too_old = max_age.map(|most| head.oldest + most.0 + SECOND);
            times.push(too_old.map(|at| if at > now { at } else { now + MINUTE }));
            times.push(head.sweep.next());
            times.push(match allowance(line, state, terms, self.pace(), now) {
                Allowance::Nothing { until } => until,
                // One commit could not take them all.
                _ => Some(now),
            });
        }
        let wanted = times.into_iter().flatten().min().unwrap_or(safety).max(now);
        // An early look does no harm, so an entry that is still to come can stay.
        let head = &mut state.head;
        if head.look_at.is_none_or(|at| at <= now || wanted < at) {
            head.look_at = Some(wanted);
        }
        head.terms = terms.fingerprint();
    }

    /// The jobs leave the line for a timer, which is then fired. Says whether the conditions held.
    pub(super) async fn commit_release(
        &self,
        line: &Line,
        mut writes: Vec<Write>,
        release: Release,
    ) -> Result<bool> {
        if release.jobs.is_empty() {
            return self.records.commit(writes).await;
        }
        writes.extend(release.writes);
        writes.push(self.count(line, -(release.jobs.len() as i64)));
        let timer = Timer::now(self.records.now(), release.jobs);
        writes.push(timer.write());
        let is_done = self.records.commit(writes).await?;
        if is_done {
            Box::pin(self.outbox.fire(timer)).await;
        }
        Ok(is_done)
    }
}
