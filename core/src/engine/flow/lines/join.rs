//! Adds jobs to lines, and gives turns back. Those that come together share a write.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;

use super::head::{Head, Joined};
use super::pages::{NewPage, PAGES_A_COMMIT, new_pages};
use super::state::{IndexEntry, LineState};
use super::terms::Terms;
use super::update::Visit;
use super::{Line, Lines};
use crate::batcher::{Batcher, Shape, copy_error};
use crate::engine::records::{keys, pack, put};
use crate::job::{Envelope, Reason, Turn};
use crate::limits::MIB;
use crate::time::Time;

/// What became of a turn that is given back.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TurnUse {
    Unused,
    /// For a breaker's turn: the job has made its attempt.
    Used,
}

pub struct Joins {
    jobs: Batcher<(Line, Envelope), Result<()>>,
    turns: Batcher<(Line, Turn, TurnUse), ()>,
}

impl Joins {
    pub fn new(lines: &Arc<Lines>) -> Self {
        let (for_jobs, for_turns) = (lines.clone(), lines.clone());
        let shape = Shape { size: 2000, calls: 2, linger: Duration::from_millis(2) };
        let jobs = Batcher::by_key(
            shape,
            |(line, _): &(Line, Envelope)| line,
            move |line, entries| {
                let lines = for_jobs.clone();
                async move { lines.join(&line, entries.into_iter().map(|(_, job)| job).collect()).await }
            },
        );
        let shape = Shape { linger: Duration::ZERO, ..shape };
        let turns = Batcher::by_key(
            shape,
            |(line, ..): &(Line, Turn, TurnUse)| line,
            move |line, entries| {
                let lines = for_turns.clone();
                async move {
                    let give_back = |state: &mut LineState, now| {
                        entries
                            .iter()
                            .map(|(_, turn, used)| take_back(&mut state.head, turn, *used, now))
                            .collect()
                    };
                    lines.update(&line, Visit::Limit, give_back).await
                }
            },
        );
        Self { jobs, turns }
    }

    /// Once this has succeeded the line holds the job, and its message may go.
    pub async fn join(&self, reason: Reason, job: Envelope) -> Result<()> {
        self.jobs.submit((Line::new(&job.job, reason), job)).await?
    }

    /// If this fails, the turn lapses in a while.
    pub async fn give_back(&self, job: &str, turn: Turn, used: TurnUse) {
        let line = Line::new(job, turn.line.clone());
        if let Err(error) = self.turns.submit((line, turn, used)).await {
            tracing::warn!(job, "the next job in line must wait a little longer: {error:#}");
        }
    }
}

fn take_back(head: &mut Head, turn: &Turn, used: TurnUse, now: Time) {
    head.turns.take_back(turn.due);
    match used {
        TurnUse::Used if turn.probe => head.probed = Some(now),
        TurnUse::Used => head.recovered += 1,
        TurnUse::Unused => {}
    }
}

impl Lines {
    /// There is a result for each job, in order.
    async fn join(&self, line: &Line, jobs: Vec<Envelope>) -> Result<Vec<Result<()>>> {
        let terms = Terms::new(line, self.setup.config(), self.switchboard.last_known());
        let now = self.records.now();
        let pages = new_pages(line, &jobs, terms.job.as_deref(), self.pace());
        let commits = pack(pages, PAGES_A_COMMIT, MIB, |page| page.write.size());
        let oldest = jobs.iter().map(Envelope::due_since).min().unwrap_or(now);
        let stored =
            join_all(commits.iter().map(|pages| self.store_pages(line, pages, oldest))).await;
        let mut results: Vec<Result<()>> = jobs.iter().map(|_| Ok(())).collect();
        for (pages, stored) in commits.iter().zip(stored) {
            let Err(error) = stored else { continue };
            for place in pages.iter().flat_map(|page| &page.places) {
                results[*place] = Err(copy_error(&error));
            }
        }
        if results.iter().all(Result::is_err) {
            return Ok(results);
        }

        let joined = Joined {
            oldest,
            first_end: jobs.iter().filter_map(|job| terms.next_end(job, now)).min(),
            has_members: jobs.iter().any(|job| job.state.member.is_some()),
        };
        drop(jobs);
        if let Err(error) = self.update(line, Visit::Joined(joined), |_, _| ()).await {
            tracing::warn!(job = line.job, "a later tick will look at a line again: {error:#}");
        }
        Ok(results)
    }

    async fn store_pages(&self, line: &Line, pages: &[NewPage], oldest: Time) -> Result<()> {
        let now = self.records.now();
        let count: usize = pages.iter().map(|page| page.places.len()).sum();
        let mut writes: Vec<_> = pages.iter().map(|page| page.write.clone()).collect();
        writes.push(self.count(line, count as i64));
        // If this process dies before its look at the head, the tick finds the pages by this entry.
        let at = Time::from_millis((now.millis() / 60_000 + 1) * 60_000);
        let entry =
            IndexEntry { line: line.clone(), at, written: now, oldest: Some(oldest), terms: None };
        writes.push(put(keys::line_entry(&line.job, &line.reason, at, Some(self.shard())), &entry));
        self.records.commit(writes).await.map(drop)
    }
}
