//! A concurrency limit's stored state. A slot is a lease, so a dead worker's slots come back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{MINUTE, Time};

/// The end of each lease, by its token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Holders(pub BTreeMap<String, Time>);

impl Holders {
    pub fn drop_lapsed(&mut self, lease: Duration, now: Time) {
        self.0.retain(|_, until| *until > now);
        // A lease that ends so far ahead was taken by a clock that was wrong.
        let plausible = now + 2 * lease + 15 * MINUTE;
        for until in self.0.values_mut().filter(|until| **until > plausible) {
            *until = now + lease;
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn first_lapse(&self) -> Option<Time> {
        self.0.values().min().copied()
    }

    pub fn last_lapse(&self) -> Option<Time> {
        self.0.values().max().copied()
    }
}
