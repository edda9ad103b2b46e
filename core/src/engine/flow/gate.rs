//! A rate's stored state: one cursor, which moves on by one spacing for each start.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{MINUTE, SECOND, Time};

/// The furthest ahead that a start is ever reserved.
pub const LONGEST_WAIT: Duration = SECOND.saturating_mul(4);

/// In microseconds, and from the epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    /// The earliest time for the next start.
    gate: i64,
    /// The same. Format 1 of this record needs the field.
    plan: i64,
    /// What the last start added, so that a changed rate can take it back.
    #[serde(default)]
    spacing: Option<i64>,
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(i64::MAX as u128 / 4) as i64
}

impl Gate {
    fn next_micros(&self, spacing: Duration, now: Time) -> i64 {
        let now = now.millis() * 1000;
        let spacing = micros(spacing);
        let last_start = self.gate - self.spacing.unwrap_or(spacing);
        // A start further ahead than any is reserved was made by a clock that was wrong.
        let is_plausible = last_start <= now + micros(LONGEST_WAIT + MINUTE);
        if is_plausible { now.max(last_start + spacing) } else { now }
    }

    /// The earliest start for a job that has `behind` others before it.
    pub fn next_start(&self, spacing: Duration, behind: usize, now: Time) -> Time {
        let start = self.next_micros(spacing, now);
        let start = start.saturating_add(micros(spacing).saturating_mul(behind as i64));
        Time::from_millis(start.saturating_add(999) / 1000)
    }

    /// Takes the next start.
    pub fn reserve(&mut self, spacing: Duration, now: Time) {
        self.gate = self.next_micros(spacing, now) + micros(spacing);
        self.plan = self.gate;
        self.spacing = Some(micros(spacing));
    }

    pub fn expires(&self) -> Time {
        Time::from_millis(self.gate / 1000) + MINUTE
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::time::HOUR;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_two_starts_are_closer_than_the_spacing_of_the_time(arrivals in prop::collection::vec((0..2000u64, 1..3000u64), 1..200)) {
            let (mut gate, mut now, mut last) = (Gate::default(), Time::from_millis(1 << 40), Time::default());
            for (gap, spacing) in arrivals {
                now = now + Duration::from_millis(gap);
                let spacing = Duration::from_millis(spacing);
                let start = gate.next_start(spacing, 0, now);
                prop_assert_eq!(start, now.max(last + spacing));
                if start - now <= LONGEST_WAIT {
                    gate.reserve(spacing, now);
                    last = start;
                }
            }
        }
    }

    #[test]
    fn a_start_by_a_clock_that_was_ahead_holds_nothing_up() {
        let (mut gate, now) = (Gate::default(), Time::from_millis(1 << 40));
        gate.reserve(SECOND, now + HOUR);
        assert_eq!(gate.next_start(SECOND, 0, now), now);
    }
}
