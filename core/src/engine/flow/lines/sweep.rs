//! Takes out of a line the jobs that have expired, were parked for too long, were cancelled, or
//! belong in another line since a key has changed.
//!
//! A sweep reads the whole line, so it is made only when some job's time is known to have come.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::pages::{Page, Pages, rewrite};
use super::state::LineState;
use super::terms::Terms;
use super::update::{Release, Visit};
use super::{Line, Lines};
use crate::backend::Range;
use crate::time::{MINUTE, Time};

/// One look sweeps this many pages, and the next goes on from there.
const PAGES_A_LOOK: usize = 64;
/// How long a look may take before another process sweeps the same pages.
const CLAIM: Duration = MINUTE;
/// A sweep is followed by this long a rest for each page that it read, so that a long line whose
/// jobs expire one by one takes a small share of a core.
const REST_A_PAGE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// When the first job must end, of those that the running sweep has seen or will not see.
    first_end: Option<Time>,
    rest_until: Time,
    running: Option<Running>,
    /// Some jobs belong to a batch, which may be cancelled.
    pub has_members: bool,
    /// The rules that `first_end` was found under.
    rules: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Running {
    after: Option<String>,
    pages: u32,
    claimed_until: Time,
}

impl Sweep {
    pub fn expect_end(&mut self, at: Option<Time>) {
        self.first_end = self.first_end.into_iter().chain(at).min();
    }

    /// Under new rules, every job is looked at again.
    pub fn follow(&mut self, terms: &Terms, now: Time) {
        let rules = terms.ending_rules(self.has_members);
        if self.rules.as_ref().is_some_and(|old| *old != rules) {
            self.expect_end(Some(now));
            self.rest_until = now;
        }
        self.rules = Some(rules);
    }

    pub fn next(&self) -> Option<Time> {
        match &self.running {
            Some(running) => Some(running.claimed_until),
            None => Some(self.first_end?.max(self.rest_until)),
        }
    }

    /// The next part of a sweep, if one is due.
    pub(super) fn claim(&mut self, now: Time) -> Option<Running> {
        self.next().filter(|next| *next <= now)?;
        if self.running.is_none() {
            self.first_end = None;
        }
        let running = self.running.get_or_insert_default();
        running.claimed_until = now + CLAIM;
        Some(running.clone())
    }
}

impl Lines {
    pub(super) async fn sweep(&self, line: &Line, claim: Running) -> Result<()> {
        let terms = self.terms(line).await?;
        let pages = Pages { records: &self.records, line };
        let read = pages.read(Range::after(claim.after.clone()), PAGES_A_LOOK).await?;
        let ends =
            try_join_all(read.iter().map(|page| self.sweep_page(line, page, &terms))).await?;
        let first_end = ends.into_iter().flatten().min();
        let last = read.last().map(|page| page.sort.clone());
        let pages = claim.pages + read.len() as u32;

        let note = |state: &mut LineState, now: Time| {
            let sweep = &mut state.head.sweep;
            sweep.expect_end(first_end);
            if sweep.running.as_ref() != Some(&claim) {
                return;
            }
            sweep.running =
                last.clone().map(|last| Running { after: Some(last), pages, claimed_until: now });
            // New rules during the sweep leave no time for a rest.
            if sweep.running.is_none() && sweep.first_end.is_none_or(|end| end > sweep.rest_until) {
                sweep.rest_until = now + REST_A_PAGE * pages;
            }
        };
        self.update(line, Visit::Check, note).await
    }

    /// Returns when the first of the jobs that stay must end.
    async fn sweep_page(&self, line: &Line, page: &Page, terms: &Terms) -> Result<Option<Time>> {
        let now = self.records.now();
        let (mut ended, mut rest) = (Vec::new(), Vec::new());
        for job in page.iter().cloned() {
            match terms.end_of(&job, now) {
                Some(end) => ended.push(end.mark(job, now)),
                None => rest.push(job),
            }
        }
        if !ended.is_empty() {
            let release = Release { jobs: ended, writes: vec![rewrite(line, page, &rest)] };
            if !self.commit_release(line, Vec::new(), release).await? {
                return Ok(Some(now));
            }
        }
        Ok(rest.iter().filter_map(|job| terms.next_end(job, now)).min())
    }
}
