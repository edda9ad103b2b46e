//! Concurrency limits across workers.
//!
//! For each limit that it uses, a process has a [`Share`]: the slots that it holds, and a few jobs
//! that wait for one. A task keeps the store in step with it.

mod share;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::lines::{Line, Lines, Visit};
use super::rate::Claim;
use crate::engine::records::Records;
use crate::job::Turn;
use crate::time::SECOND;
use share::{Answer, Share};

/// How long a job that has exchanged its slot for a turn is expected to be away.
const AWAY: Duration = SECOND.saturating_mul(5);

pub struct Slots {
    lines: Arc<Lines>,
    records: Records,
    shares: Mutex<HashMap<Line, Share>>,
}

/// Dropping it frees the slot too, but does not wait until the store knows.
pub struct Slot {
    slots: Arc<Slots>,
    line: Line,
    /// `None` once it has been freed.
    token: Option<String>,
    taken: Instant,
}

impl Slot {
    pub async fn release(mut self) {
        let (stored, has_been_stored) = oneshot::channel();
        self.free(Some(stored));
        let _ = has_been_stored.await;
    }

    /// Frees the slot, and keeps it from the line until the turn that this returns is back.
    pub async fn exchange_for_turn(mut self) -> Turn {
        let due = self.slots.records.now() + AWAY;
        let (stored, has_been_stored) = oneshot::channel();
        if let Some(token) = self.token.take() {
            self.slots.with_share(&self.line, |share| share.exchange(&token, due, stored));
        }
        let _ = has_been_stored.await;
        Turn { line: self.line.reason.clone(), due, probe: false }
    }

    fn free(&mut self, stored: Option<oneshot::Sender<()>>) {
        let Some(token) = self.token.take() else { return };
        let now = self.slots.records.now();
        let mut shares = self.slots.shares.lock();
        let Some(share) = shares.get_mut(&self.line) else { return };
        let heir = share.free(token, self.taken.elapsed(), stored, now);
        drop(shares);
        self.slots.answer(&self.line, heir);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free(None);
    }
}

impl Slots {
    pub fn new(lines: Arc<Lines>, records: Records) -> Arc<Self> {
        Arc::new(Self { lines, records, shares: Mutex::default() })
    }

    /// It may wait a few seconds. With `None` the job should join the line, and still has its turn.
    pub async fn take(
        self: &Arc<Self>,
        claim: Claim,
        most: u32,
        lease: Duration,
    ) -> Result<Option<Slot>> {
        let (reply, answer) = oneshot::channel();
        self.shares
            .lock()
            .entry(claim.line.clone())
            .or_insert_with_key(|line| {
                let share = Share::default();
                tokio::spawn(self.clone().keep_in_step(line.clone(), share.changed.clone()));
                share
            })
            .ask(&claim, most as usize, lease, reply);
        answer.await?
    }

    /// A slot that nobody waits for any more frees itself, so the shares must not be locked.
    fn answer(self: &Arc<Self>, line: &Line, answers: impl IntoIterator<Item = Answer>) {
        for Answer { reply, token } in answers {
            let slot = |token| Slot {
                slots: self.clone(),
                line: line.clone(),
                token: Some(token),
                taken: Instant::now(),
            };
            let _ = reply.send(token.map(|token| token.map(slot)));
        }
    }

    fn with_share<R>(&self, line: &Line, work: impl FnOnce(&mut Share) -> R) -> R {
        work(
            self.shares
                .lock()
                .get_mut(line)
                .expect("a share stays while it has a slot or its task"),
        )
    }

    async fn keep_in_step(self: Arc<Self>, line: Line, changed: Arc<Notify>) {
        loop {
            let request = self.with_share(&line, Share::request);
            let granted = self
                .lines
                .update(&line, Visit::Limit, |state, now| request.apply(state, now))
                .await;
            if let Err(error) = &granted {
                tracing::warn!(
                    job = line.job,
                    "cannot take, renew or free concurrency slots: {error:#}"
                );
            }
            let answers = self.with_share(&line, |share| share.settle(&request, granted));
            self.answer(&line, answers);
            // This tells those who have freed a slot that the store knows.
            drop(request);

            let rest = {
                let mut shares = self.shares.lock();
                let Some(rest) = shares[&line].rest(self.lines.pace().metered) else {
                    shares.remove(&line);
                    return;
                };
                rest
            };
            let _ = tokio::time::timeout(rest, changed.notified()).await;
        }
    }
}
