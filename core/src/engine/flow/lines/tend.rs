//! The tick's part: it looks at the lines that are due, and at those whose terms have changed.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};

use super::state::{IndexEntry, LineState};
use super::terms::Terms;
use super::update::Visit;
use super::{Line, Lines};
use crate::backend::{Key, Range, Write};
use crate::config::Config;
use crate::engine::records::{Kept, keys, unchanged};
use crate::time::{MINUTE, SECOND, Time};

const ENTRIES_A_READ: usize = 200;
const LOOKS_AT_ONCE: usize = 32;

/// What this process remembers from one tick to the next.
#[derive(Default)]
pub(super) struct Tending {
    /// The config and the switches under which every line was last reviewed.
    reviewed: Option<(Arc<Config>, String)>,
    /// Where a review that is under way goes on.
    review: Option<Range>,
    last: Time,
}

impl Lines {
    /// Returns when to come again, or `None` if there is no line.
    pub async fn tend(&self) -> Result<Option<Time>> {
        let mut tending = self.tending.lock().await;
        let mut index =
            self.records.scan::<IndexEntry>(keys::LINES, Range::default()).by(ENTRIES_A_READ);
        let mut entries = index.page().await?;
        if entries.is_empty() {
            return Ok(None);
        }
        let now = self.records.now();
        let switches = self.switchboard.as_of(now - SECOND / 2).await;
        let config = self.setup.config();
        let fingerprint = switches.fingerprint();
        let is_reviewed = tending
            .reviewed
            .as_ref()
            .is_some_and(|(old, switches)| Arc::ptr_eq(old, &config) && *switches == fingerprint);
        if !is_reviewed || now < tending.last {
            tending.reviewed = Some((config.clone(), fingerprint));
            tending.review = Some(Range::default());
        }
        tending.last = now;

        // Lines that only other workers can serve stay due, and are passed over.
        let mut due = Vec::new();
        let mut next = None;
        while !entries.is_empty() && next.is_none() && due.is_empty() {
            for entry in entries {
                if entry.at > now {
                    next = Some(entry.at);
                    break;
                }
                if !self.is_foreign(&config, &entry.line).await? {
                    due.push(entry);
                }
            }
            entries =
                if next.is_none() && due.is_empty() { index.page().await? } else { Vec::new() };
        }
        if let Some(range) = tending.review.clone() {
            let page = self
                .records
                .scan::<IndexEntry>(keys::LINES, range)
                .by(ENTRIES_A_READ)
                .page()
                .await?;
            let rest = page.last().map(|last| Range::after(Some(last.sort.clone())));
            let is_stale = |entry: &Kept<IndexEntry>| {
                let terms = Terms::new(&entry.line, config.clone(), switches.clone()).fingerprint();
                let is_from_the_future = entry.written > now + MINUTE;
                entry.at > now
                    && (is_from_the_future || entry.terms.as_ref().is_some_and(|old| *old != terms))
            };
            self.look_at_all(page.into_iter().filter(is_stale).collect()).await?;
            tending.review = rest;
        }
        let has_looked = !due.is_empty();
        self.look_at_all(due).await?;

        // A switch may change at any time, and only a tick notices.
        let soon = now + SECOND;
        Ok(Some(if has_looked || tending.review.is_some() {
            now
        } else {
            next.map_or(soon, |next| next.min(soon))
        }))
    }

    async fn is_foreign(&self, config: &Config, line: &Line) -> Result<bool> {
        Ok(!config.jobs.contains_key(&line.job) && self.workers.any_knows(&line.job).await?)
    }

    /// One line's failure does not keep the others from their look.
    async fn look_at_all(&self, entries: Vec<Kept<IndexEntry>>) -> Result<()> {
        let looks: Vec<_> = entries.into_iter().map(|entry| self.look_at(entry)).collect();
        let results: Vec<_> = stream::iter(looks).buffer_unordered(LOOKS_AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    async fn look_at(&self, entry: Kept<IndexEntry>) -> Result<()> {
        let line = &entry.line;
        let look = |state: &mut LineState, now| {
            let head = &mut state.head;
            // Its time is no guide if the clock that wrote it was wrong.
            head.look_at =
                head.look_at.map(|at| if entry.written > now + MINUTE { now } else { at });
            head.has_jobs.then(|| (now - head.oldest, head.sweep.claim(now)))
        };
        if let Some((waited, sweep)) = self.update(line, Visit::Check, look).await? {
            let config = self.setup.config();
            self.ages.note_in_line(&config, config.queue_of(&line.job), waited).await;
            if let Some(claim) = sweep {
                self.sweep(line, claim).await?;
            }
        }
        if entry.terms.is_none() {
            // It stays if someone has joined since it was read.
            let removal =
                Write::delete(Key::new(keys::LINES, &entry.sort)).when(unchanged(Some(&entry)));
            self.records.commit(vec![removal]).await?;
        }
        Ok(())
    }
}
