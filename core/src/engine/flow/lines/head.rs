//! What is known of a line without reading its pages.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sweep::Sweep;
use super::turns::Turns;
use crate::time::Time;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub has_jobs: bool,
    /// When the first job in line was due. Where tenants take turns, it is an estimate.
    pub oldest: Time,
    pub turns: Turns,
    /// The lane that was served last.
    pub lane: String,

    /// For a concurrency limit: about how long a job keeps its slot.
    pub hold: Option<Duration>,
    /// For a breaker: when the last probe came back, and how many have been released.
    pub probed: Option<Time>,
    pub probes: u32,
    /// For a breaker that has closed: how many jobs have run since.
    pub recovered: usize,

    pub sweep: Sweep,
    /// The time of the line's entry in the index, and the [`Terms`] that it was written under.
    pub look_at: Option<Time>,
    pub terms: String,
}

/// What a joiner tells the head of the jobs that it has added.
#[derive(Debug, Clone, Copy)]
pub struct Joined {
    pub oldest: Time,
    /// When the first of them must end unrun.
    pub first_end: Option<Time>,
    pub has_members: bool,
}

impl Head {
    /// A head that is not in use is not stored.
    pub fn is_in_use(&self) -> bool {
        self.has_jobs || self.turns.count() > 0
    }

    pub fn hear(&mut self, joined: Joined) {
        self.oldest = if self.has_jobs { self.oldest.min(joined.oldest) } else { joined.oldest };
        self.has_jobs = true;
        self.sweep.expect_end(joined.first_end);
        self.sweep.has_members |= joined.has_members;
    }

    /// A slow job is believed at once, and quick ones only by and by: jobs that were released
    /// too early must join again.
    pub fn note_hold(&mut self, hold: Duration) {
        let blended = self.hold.map_or(hold, |old| (3 * old + hold) / 4);
        self.hold = Some(blended.max(hold));
    }
}
