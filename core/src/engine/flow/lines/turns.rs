//! The turns that a line has given out, and that have not come back.
//!
//! They are counted as if they were in use, so that a line releases no more than can start. One
//! that never comes back lapses.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{MINUTE, SECOND, Time, doubled};

/// Longer than a released job may wait in a process for its slot or its start.
const LIFE: Duration = SECOND.saturating_mul(6);
const LONGEST_LIFE: Duration = MINUTE.saturating_mul(15);
/// A released job that takes longer than this is stuck behind others on its queue.
const OVERDUE: Duration = SECOND.saturating_mul(2);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns {
    /// How many are due in each second.
    by_second: BTreeMap<i64, usize>,
    /// Each lapse doubles a turn's life. Otherwise a line would drain into a queue that is not moving.
    lapses: u32,
}

fn second(time: Time) -> i64 {
    time.millis() / 1000
}

impl Turns {
    pub fn count(&self) -> usize {
        self.by_second.values().sum()
    }

    pub fn due_by(&self, time: Time) -> usize {
        self.by_second.range(..=second(time)).map(|(_, count)| count).sum()
    }

    pub fn give(&mut self, due: Time) {
        *self.by_second.entry(second(due)).or_default() += 1;
    }

    pub fn take_back(&mut self, due: Time) {
        let Some(count) = self.by_second.get_mut(&second(due)) else { return };
        *count -= 1;
        self.by_second.retain(|_, count| *count > 0);
        self.lapses = self.lapses.saturating_sub(1);
    }

    /// The end of the second in which the first is due.
    fn first_due(&self) -> Option<Time> {
        self.by_second.keys().next().map(|second| Time::from_millis((second + 1) * 1000))
    }

    pub fn are_overdue(&self, now: Time) -> bool {
        self.first_due().is_some_and(|due| now >= due + OVERDUE)
    }

    pub fn next_lapse(&self) -> Option<Time> {
        Some(self.first_due()? + doubled(LIFE, self.lapses, LONGEST_LIFE))
    }

    pub fn drop_lapsed(&mut self, now: Time) {
        // No turn is planned so far ahead, unless by a clock that was wrong.
        self.by_second.retain(|due, _| *due <= second(now + 5 * MINUTE));
        let before = self.by_second.len();
        while self.next_lapse().is_some_and(|lapse| lapse <= now) {
            self.by_second.pop_first();
        }
        if self.by_second.len() < before {
            self.lapses = (self.lapses + 1).min(8);
        }
    }
}
