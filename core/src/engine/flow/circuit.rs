//! One breaker's state, and how it changes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::job::{Envelope, Fault, Kind};
use crate::limits;
use crate::time::{DAY, MINUTE, Period, SECOND, Time};

/// How many failed jobs are remembered.
const REMEMBERED: usize = 100;
/// Jobs that are parked for this long are always worth an alert.
pub const LONG_PARKING: Duration = MINUTE;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum State {
    /// Jobs run. Fewer have failed since the last success than open it.
    #[default]
    Closed,
    /// One of those had no attempt left. Jobs that fail are parked, and others still run.
    Holding(Outage),
    /// Every job that needs the dependency is parked.
    Open(Outage),
    /// Someone has let the jobs run, and pay their attempts, until this time.
    Released(Time),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Outage {
    pub since: Time,
    pub last_failure: Time,
    /// When a job on a FIFO queue may probe. Other jobs are sent by their lines.
    pub probe_at: Time,
    pub cost: ProbeCost,
}

/// What the last failure says that the next probe will cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeCost {
    #[default]
    Nothing,
    /// The dependency has asked for fewer calls.
    Goodwill,
    Attempt,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredCircuit", into = "StoredCircuit")]
pub struct Circuit {
    pub state: State,
    /// The jobs that have failed since the last success.
    failed: Vec<String>,
    /// The `down` alert has been raised.
    pub reported: bool,
    pub error: Option<Fault>,
    /// The dependency's name with no secret in it, for those who do not hold the secrets.
    pub shown: Option<String>,
}

/// An attempt that has failed on the dependency.
#[derive(Debug, Clone, Copy)]
pub struct FailedCall<'a> {
    pub job: &'a Envelope,
    pub error: &'a Fault,
    pub retry_after: Option<Duration>,
    pub was_probe: bool,
    pub was_last_attempt: bool,
    /// Another attempt would repeat nothing, so this one can be excused.
    pub is_repeatable: bool,
}

impl Circuit {
    pub fn outage(&self) -> Option<Outage> {
        match self.state {
            State::Holding(outage) | State::Open(outage) => Some(outage),
            State::Closed | State::Released(_) => None,
        }
    }

    pub fn is_released(&self, now: Time) -> bool {
        matches!(self.state, State::Released(until) if now < until)
    }

    /// Whether a success would change anything.
    pub fn has_failures(&self) -> bool {
        self.reported || !self.failed.is_empty()
    }

    /// A job that has failed on the dependency before, with a success since, may be at fault itself.
    pub fn believes(&self, job: &Envelope) -> bool {
        !job.state.met_outage || self.failed.contains(&job.id)
    }

    /// The time between one probe and the next.
    pub fn probe_step(&self, spare_calls: bool, now: Time) -> Duration {
        let Some(outage) = self.outage() else { return Duration::ZERO };
        let lasted = now - outage.since;
        let is_lone = matches!(self.state, State::Holding(_));
        match outage.cost {
            ProbeCost::Attempt => (lasted / 2).clamp(SECOND, MINUTE),
            _ if spare_calls || is_lone => (lasted / 12).clamp(SECOND, 20 * SECOND),
            ProbeCost::Goodwill => (lasted / 8).clamp(SECOND, 5 * SECOND),
            ProbeCost::Nothing => SECOND,
        }
    }

    /// Lets one job from a FIFO queue probe, if it is time.
    pub fn claim_probe(&mut self, now: Time) -> bool {
        let step = self.probe_step(true, now);
        let (State::Holding(outage) | State::Open(outage)) = &mut self.state else { return true };
        // A time further ahead than any step was set by a clock that was wrong.
        let is_time = now >= outage.probe_at || outage.probe_at - now > 2 * MINUTE;
        if is_time {
            outage.probe_at = now + step;
        }
        is_time
    }

    /// `needed` different jobs must fail for the breaker to open.
    pub fn note_failure(&mut self, call: FailedCall<'_>, needed: usize, now: Time) {
        if self.is_released(now) {
            return;
        }
        if !self.failed.contains(&call.job.id) {
            self.failed.push(call.job.id.clone());
            self.failed.drain(..self.failed.len().saturating_sub(REMEMBERED.max(needed)));
        }
        self.error = Some(Fault::new(call.error.kind, limits::shorten(&call.error.message, 300)));
        let before = self.outage();
        let outage = Outage {
            since: before.map_or(now, |outage| outage.since),
            last_failure: now,
            probe_at: before.map_or(now + SECOND, |outage| outage.probe_at),
            cost: match call.retry_after {
                _ if !call.is_repeatable => ProbeCost::Attempt,
                Some(_) => ProbeCost::Goodwill,
                None => ProbeCost::Nothing,
            },
        };
        self.state = if self.failed.len() >= needed || matches!(self.state, State::Open(_)) {
            State::Open(outage)
        } else if before.is_some() || call.was_last_attempt && call.is_repeatable {
            State::Holding(outage)
        } else {
            State::Closed
        };
        let parks_for_long = call.retry_after.is_some_and(|wait| wait >= LONG_PARKING);
        self.reported |= self.outage().is_some() && (call.was_probe || parks_for_long);
    }

    /// A release outlasts a success, so that the lines that it frees are all freed.
    pub fn note_success(&mut self, now: Time) {
        let state = if self.is_released(now) { self.state } else { State::Closed };
        *self = Self { state, ..Self::default() };
    }

    pub fn release(&mut self, until: Time) {
        *self = Self {
            state: State::Released(until),
            reported: self.reported,
            shown: self.shown.take(),
            ..Self::default()
        };
    }

    /// The failure of a job that was parked at that time, if it has waited for all of `limit`.
    pub fn overdue(&self, parked: Time, limit: Period, now: Time) -> Option<Fault> {
        let since = self.outage()?.since;
        let name = self.shown.as_deref().unwrap_or("a dependency");
        let lasted = Period::rounded(now - since);
        let message =
            format!("{name} has been down for {lasted}; `park` under [breaker] is {limit}");
        (now - parked.max(since) >= limit.0).then(|| Fault::new(Kind::Outage, message))
    }

    pub fn expires(&self, now: Time) -> Option<Time> {
        (self.outage().is_none() && !self.reported).then(|| now + DAY)
    }
}

/// The record's format, in which flags and times stand for the state.
#[derive(Serialize, Deserialize)]
struct StoredCircuit {
    failed: Vec<String>,
    opened: Option<Time>,
    probe_at: Time,
    released_until: Time,
    reported: bool,
    error: Option<Fault>,
    #[serde(default)]
    holding: bool,
    #[serde(default)]
    cost: ProbeCost,
    last_failure: Option<Time>,
    shown: Option<String>,
}

impl From<StoredCircuit> for Circuit {
    fn from(stored: StoredCircuit) -> Self {
        let outage = stored.opened.map(|since| Outage {
            since,
            last_failure: stored.last_failure.unwrap_or(stored.probe_at),
            probe_at: stored.probe_at,
            cost: stored.cost,
        });
        let state = match outage {
            Some(outage) if stored.holding => State::Holding(outage),
            Some(outage) => State::Open(outage),
            None if stored.released_until > Time::default() => {
                State::Released(stored.released_until)
            }
            None => State::Closed,
        };
        Self {
            state,
            failed: stored.failed,
            reported: stored.reported,
            error: stored.error,
            shown: stored.shown,
        }
    }
}

impl From<Circuit> for StoredCircuit {
    fn from(circuit: Circuit) -> Self {
        let outage = circuit.outage();
        Self {
            opened: outage.map(|outage| outage.since),
            probe_at: outage.map(|outage| outage.probe_at).unwrap_or_default(),
            released_until: if let State::Released(until) = circuit.state {
                until
            } else {
                Time::default()
            },
            holding: matches!(circuit.state, State::Holding(_)),
            cost: outage.map(|outage| outage.cost).unwrap_or_default(),
            last_failure: outage.map(|outage| outage.last_failure),
            failed: circuit.failed,
            reported: circuit.reported,
            error: circuit.error,
            shown: circuit.shown,
        }
    }
}
