//! Reads and writes a line's head together with its limit.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Line;
use super::head::Head;
use crate::backend::{Condition, Key, Range, Write};
use crate::engine::flow::gate::Gate;
use crate::engine::flow::holders::Holders;
use crate::engine::records::{Records, decode, keys, put};
use crate::job::Reason;
use crate::time::{MINUTE, Time};

/// A line that has no limit leaves `gate` and `holders` empty.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LineState {
    pub head: Head,
    pub gate: Gate,
    pub holders: Holders,
}

/// A state as it was read.
pub(super) struct Stored {
    pub state: LineState,
    limit: Condition,
    head: Condition,
}

/// What the index holds for a line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct IndexEntry {
    pub line: Line,
    pub at: Time,
    pub written: Time,
    pub oldest: Option<Time>,
    /// `None` in an entry that a joiner has left, in case it dies before it has looked at the head.
    pub terms: Option<String>,
}

impl Stored {
    /// The limit's record sorts first, and so is read first. A head that changes after it has been
    /// read rewrites the limit too, so the commit that follows fails.
    pub async fn read(records: &Records, line: &Line) -> Result<Self> {
        let mut stored =
            Self { state: LineState::default(), limit: Condition::Absent, head: Condition::Absent };
        let partition = keys::line_state(&line.job, &line.reason);
        for record in records.store.scan(&partition, &Range::default(), 2).await? {
            let condition = Condition::Is(record.version);
            match &*record.sort {
                keys::LINE_HEAD => {
                    stored.state.head = decode(record)?.value;
                    stored.head = condition;
                    continue;
                }
                keys::RATE_GATE => stored.state.gate = decode(record)?.value,
                _ => stored.state.holders = decode(record)?.value,
            }
            stored.limit = condition;
        }
        Ok(stored)
    }

    /// The conditional writes that make `new` the state.
    pub fn writes(&self, line: &Line, new: &LineState, now: Time) -> Vec<Write> {
        let key = |sort| Key::new(keys::line_state(&line.job, &line.reason), sort);
        let limit = match line.reason {
            Reason::Rate(_) => Some(
                put(key(keys::RATE_GATE), &new.gate).until(new.gate.expires().max(now + MINUTE)),
            ),
            Reason::Concurrency(_) => Some(match new.holders.last_lapse() {
                Some(last) => put(key(keys::SLOT_HOLDERS), &new.holders).until(last),
                None => Write::delete(key(keys::SLOT_HOLDERS)),
            }),
            _ => None,
        };
        let mut writes: Vec<_> = limit.into_iter().map(|write| write.when(self.limit)).collect();
        let old = &self.state.head;
        if new.head == *old {
            return writes;
        }
        let head = match new.head.look_at {
            Some(_) => put(key(keys::LINE_HEAD), &new.head),
            None => Write::delete(key(keys::LINE_HEAD)),
        };
        writes.push(head.when(self.head));

        let entry_key = |at| keys::line_entry(&line.job, &line.reason, at, None);
        let has_moved = new.head.look_at != old.look_at;
        writes.extend(old.look_at.filter(|_| has_moved).map(|at| Write::delete(entry_key(at))));
        if let Some(at) = new.head.look_at.filter(|_| has_moved || new.head.terms != old.terms) {
            let oldest = new.head.has_jobs.then_some(new.head.oldest);
            let terms = Some(new.head.terms.clone());
            writes.push(put(
                entry_key(at),
                &IndexEntry { line: line.clone(), at, written: now, oldest, terms },
            ));
        }
        writes
    }
}
