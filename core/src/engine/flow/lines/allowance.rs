//! How many jobs a line may release now, and when that may change. It is a pure function.

use std::time::Duration;

use super::head::Head;
use super::state::LineState;
use super::terms::Terms;
use super::{Line, Pace};
use crate::engine::flow::circuit::Circuit;
use crate::job::Reason;
use crate::time::{MINUTE, SECOND, Time};

/// The most turns that are out at once, apart from those that are planned for later.
const MOST_TURNS: usize = 2000;
/// After an outage this many jobs go first, and each that has run lets two more go.
const FIRST_WINDOW: usize = 8;
/// With this many behind it, the dependency has shown that it is back.
const FULL_RECOVERY: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Allowance {
    /// Nothing before this time, or before something else changes.
    Nothing {
        until: Option<Time>,
    },
    /// All jobs that are due by then. They need no turns.
    Everyone {
        due_by: Option<Time>,
    },
    /// So many jobs, with turns that are due from `first` on.
    Turns {
        count: usize,
        first: Time,
        spacing: Duration,
    },
    Probe {
        at: Time,
    },
}

const EVERYONE: Allowance = Allowance::Everyone { due_by: None };

pub(super) fn allowance(
    line: &Line,
    state: &LineState,
    terms: &Terms,
    pace: Pace,
    now: Time,
) -> Allowance {
    let Some(job) = &terms.job else {
        // With no worker to run them, they fail as any unknown job does.
        return if terms.is_foreign {
            Allowance::Nothing { until: Some(now + SECOND) }
        } else {
            EVERYONE
        };
    };
    if terms.is_paused() {
        return Allowance::Nothing { until: None };
    }
    match line.reason {
        Reason::Paused => EVERYONE,
        Reason::Rate(_) => {
            job.rate.map_or(EVERYONE, |rate| of_rate(state, rate.spacing, pace, now))
        }
        Reason::Concurrency(_) => {
            job.concurrency.map_or(EVERYONE, |most| of_slots(state, most as usize, pace, now))
        }
        Reason::Breaker(_) | Reason::RetryAfter(_) if terms.dependency.is_none() => EVERYONE,
        Reason::Breaker(_) | Reason::RetryAfter(_)
            if terms.circuit().is_some_and(|circuit| circuit.is_released(now)) =>
        {
            EVERYONE
        }
        Reason::Breaker(_) => match terms.circuit().and_then(Circuit::outage) {
            Some(_) => of_outage(&state.head, terms, pace, now),
            None => of_recovery(&state.head, now),
        },
        Reason::RetryAfter(_) if state.head.oldest <= now => {
            Allowance::Everyone { due_by: Some(now) }
        }
        Reason::RetryAfter(_) => Allowance::Nothing { until: Some(state.head.oldest) },
    }
}

/// Releases the jobs whose starts come within a horizon, a quarter of a horizon at a time.
fn of_rate(state: &LineState, spacing: Duration, pace: Pace, now: Time) -> Allowance {
    let horizon = pace.plan_ahead.max(if pace.metered { 2 * SECOND } else { SECOND });
    let turns = &state.head.turns;
    let first = state.gate.next_start(spacing, turns.count(), now);
    let release_at = first - horizon * 3 / 4;
    if release_at > now {
        return Allowance::Nothing { until: Some(release_at) };
    }
    let room = MOST_TURNS.saturating_sub(turns.due_by(now + 2 * SECOND));
    if room < MOST_TURNS / 4 {
        return Allowance::Nothing { until: None };
    }
    let within_horizon = (now + horizon - first).div_duration_f64(spacing) as usize + 1;
    Allowance::Turns { count: within_horizon.min(room), first, spacing }
}

/// Releases a job for each free slot, and as many more as the slots get through while the next
/// ones are on their way.
fn of_slots(state: &LineState, most: usize, pace: Pace, now: Time) -> Allowance {
    let on_the_way = if pace.metered { SECOND } else { SECOND / 4 };
    let rounds =
        state.head.hold.map_or(0.0, |hold| on_the_way.div_duration_f64(hold.max(SECOND / 10_000)));
    let lookahead = ((most as f64 * rounds) as usize).min(MOST_TURNS);
    let count = (most + lookahead).saturating_sub(state.holders.count() + state.head.turns.count());
    // Several at a time, since each release costs a few writes.
    if count < (lookahead / 4).max(1) {
        return Allowance::Nothing { until: state.holders.first_lapse() };
    }
    Allowance::Turns { count, first: now, spacing: Duration::ZERO }
}

/// One job at a time probes.
fn of_outage(head: &Head, terms: &Terms, pace: Pace, now: Time) -> Allowance {
    if head.turns.count() > 0 {
        return Allowance::Nothing { until: None };
    }
    // On Lambda each probe is an invocation.
    let spare_calls = !pace.plan_ahead.is_zero();
    let step = terms.circuit().map_or(SECOND, |circuit| circuit.probe_step(spare_calls, now));
    let last = head.probed.unwrap_or(now);
    let step = if head.probes == 0 { SECOND } else { step };
    // A probe that came sooner would only wait for its start.
    let rate = terms.job.as_ref().and_then(|job| job.rate);
    let at = last + step.max(rate.map_or(Duration::ZERO, |rate| rate.spacing.min(MINUTE)));
    if at > now + pace.plan_ahead {
        return Allowance::Nothing { until: Some(at) };
    }
    Allowance::Probe { at: at.max(now) }
}

fn of_recovery(head: &Head, now: Time) -> Allowance {
    if head.recovered >= FULL_RECOVERY {
        return EVERYONE;
    }
    match (FIRST_WINDOW + head.recovered).saturating_sub(head.turns.count()) {
        0 => Allowance::Nothing { until: None },
        count => Allowance::Turns { count, first: now, spacing: Duration::ZERO },
    }
}
