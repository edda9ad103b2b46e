//! A circuit breaker for each dependency, shared by all workers.
//!
//! It opens when several jobs fail on the dependency with no success between. Then jobs are parked
//! in lines, and one at a time probes. Each change shares a commit with the alert that it calls for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::circuit::{Circuit, FailedCall, LONG_PARKING, State};
use super::lines::{Waiting, waiting};
use super::switches::Switchboard;
use crate::backend::{Counts, Write};
use crate::engine::alerts::Alerts;
use crate::engine::ports::{Alert, Event, LiveSetup};
use crate::engine::records::{Contention, Records, keys, put, unchanged};
use crate::job::Reason;
use crate::time::{MINUTE, SECOND, Time};

/// How long a breaker stays out of the way after someone has released its jobs.
const RELEASE: Duration = MINUTE.saturating_mul(10);
/// An outage that no job waits for is forgotten this long after its last failure.
const ABANDONED: Duration = SECOND.saturating_mul(30);

pub struct Breakers {
    setup: LiveSetup,
    records: Records,
    alerts: Alerts,
    switchboard: Arc<Switchboard>,
    /// When each dependency last answered this process.
    answered: Mutex<HashMap<String, Time>>,
    /// Many jobs learn the same news at once, and one of them is enough to write it.
    turn: tokio::sync::Mutex<()>,
}

/// What has led to a change, for the alert that it may call for.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// A parked job, which is out of its line for the moment.
    Probe,
    NoJobWaits,
    Other,
}

impl Cause {
    fn of_attempt(was_probe: bool) -> Self {
        if was_probe { Self::Probe } else { Self::Other }
    }
}

/// The jobs that wait for a dependency, by their type.
pub fn parked_on(dependency: &str, waiting: &[Waiting]) -> Counts {
    let tag = Some(Reason::tag(dependency));
    let mut counts = Counts::new();
    for waiting in waiting.iter().filter(|waiting| waiting.dependency_tag == tag) {
        *counts.entry(waiting.job.clone()).or_default() += waiting.count as i64;
    }
    counts
}

impl Breakers {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        alerts: Alerts,
        switchboard: Arc<Switchboard>,
    ) -> Self {
        Self {
            setup,
            records,
            alerts,
            switchboard,
            answered: Mutex::default(),
            turn: Default::default(),
        }
    }

    /// As this process last saw it.
    pub fn known(&self, name: &str) -> Circuit {
        self.switchboard.last_known().circuits.get(name).cloned().unwrap_or_default()
    }

    /// For a job that cannot wait in a line.
    pub async fn claim_probe(&self, name: &str) -> Result<bool> {
        let _turn = self.turn.lock().await;
        if !self.known(name).claim_probe(self.records.now()) {
            return Ok(false);
        }
        self.change(name, Cause::Other, &Circuit::claim_probe).await
    }

    pub async fn note_up(&self, name: &str, was_probe: bool) -> Result<()> {
        self.answered.lock().insert(name.into(), self.records.now());
        let has_news =
            || self.switchboard.last_known().circuits.get(name).is_some_and(Circuit::has_failures);
        if !has_news() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        if !has_news() {
            return Ok(());
        }
        Box::pin(self.change(name, Cause::of_attempt(was_probe), &Circuit::note_success)).await
    }

    /// `began` is when the attempt did.
    pub async fn note_down(&self, name: &str, call: FailedCall<'_>, began: Time) -> Result<()> {
        let _turn = self.turn.lock().await;
        let known = self.known(name);
        let answered = self.answered.lock().get(name).copied().unwrap_or_default();
        // The last successes before an outage overlap its first failures, so a job that would
        // fail for good is given the benefit of the doubt, once.
        let is_doubted = call.was_last_attempt && call.is_repeatable && !call.job.state.met_outage;
        let others_succeed = began < answered && answered <= self.records.now() && !is_doubted;
        let is_open = matches!(known.state, State::Open(_));
        if known.is_released(self.records.now()) || !call.was_probe && (is_open || others_succeed) {
            return Ok(());
        }
        let needed = self.setup.config().breaker.failures;
        let fail = |circuit: &mut Circuit, now| {
            if circuit.outage().is_some() || circuit.believes(call.job) {
                circuit.note_failure(call, needed, now);
            }
        };
        self.change(name, Cause::of_attempt(call.was_probe), &fail).await
    }

    /// Reports an outage that has lasted, and forgets one that no job waits for.
    pub async fn review(&self) -> Result<()> {
        let switches = self.switchboard.current().await;
        let now = self.records.now();
        for (name, circuit) in &switches.circuits {
            let Some(outage) = circuit.outage() else { continue };
            let is_quiet = now - outage.last_failure >= ABANDONED;
            if is_quiet && self.parked(name).await? == 0 {
                let forget = |circuit: &mut Circuit, now| {
                    if circuit.outage() == Some(outage) {
                        circuit.note_success(now);
                    }
                };
                self.change(name, Cause::NoJobWaits, &forget).await?;
            } else if !circuit.reported && now - outage.since >= LONG_PARKING {
                let report =
                    |circuit: &mut Circuit, _| circuit.reported |= circuit.outage().is_some();
                self.change(name, Cause::Other, &report).await?;
            }
        }
        Ok(())
    }

    /// Lets the jobs that wait for a dependency run, and pay their attempts if they fail. `name`
    /// may be the one that `status` shows.
    /// False if it is not open, and no job waits for it.
    pub async fn release(&self, name: &str) -> Result<bool> {
        let config = self.setup.config();
        let switches = self.switchboard.read().await?;
        let name = name.trim_end_matches('/');
        let in_config: Vec<_> = config.jobs.values().flat_map(|job| job.dependencies()).collect();
        let is_meant = |known: &&String| *known == name || switches.shown(known, &config) == name;
        let known = switches.circuits.keys().chain(&in_config).find(is_meant);
        let real_name = known.map_or(name, String::as_str);
        let is_down =
            switches.circuits.get(real_name).is_some_and(|circuit| circuit.outage().is_some());
        if !is_down && self.parked(real_name).await? == 0 {
            return Ok(false);
        }
        self.change(real_name, Cause::Other, &|circuit, now| circuit.release(now + RELEASE))
            .await?;
        Ok(true)
    }

    async fn parked(&self, name: &str) -> Result<u64> {
        Ok(parked_on(name, &waiting(&self.records).await?).values().sum::<i64>().unsigned_abs())
    }

    async fn change<R>(
        &self,
        name: &str,
        cause: Cause,
        change: &(dyn Fn(&mut Circuit, Time) -> R + Sync),
    ) -> Result<R> {
        let config = self.setup.config();
        let key = keys::switch("breaker", name);
        let mut contention = Contention::default();
        loop {
            let found = self.records.get::<Circuit>(&key).await?;
            let now = self.records.now();
            let before = found.as_ref().map(|kept| kept.value.clone()).unwrap_or_default();
            let mut after = before.clone();
            let answer = change(&mut after, now);
            let shown = before.shown.clone().unwrap_or_else(|| config.secrets.text(name));
            let is_gone = after == Circuit::default();
            after.shown = (!is_gone).then(|| shown.clone());

            let write = if is_gone {
                Write::delete(key.clone())
            } else {
                put(key.clone(), &after).until(after.expires(now))
            };
            let mut writes = vec![write.when(unchanged(found.as_ref()))];
            if before.reported != after.reported {
                let event = if after.reported { Event::Down } else { Event::Recovered };
                let lasted = before.outage().map(|outage| now - outage.since);
                let mut news = Alert::of_dependency(
                    &config,
                    event,
                    name,
                    self.parked(name).await? + u64::from(cause == Cause::Probe),
                    after.error.clone(),
                    lasted,
                );
                if cause == Cause::NoJobWaits {
                    let note =
                        "No job waits for it any more, so nothing has shown whether it is back.";
                    news.note = Some(note.into());
                }
                writes.extend(self.alerts.writes(&config, &news, false).await?);
            }
            if before == after || self.records.commit(writes).await? {
                match (before.outage(), after.outage()) {
                    (None, Some(_)) => {
                        tracing::warn!("{shown} is down; jobs that need it are parked")
                    }
                    (Some(_), None) => tracing::info!("jobs that need {shown} resume"),
                    _ => {}
                }
                if before.reported != after.reported {
                    self.alerts.raised.notify_one();
                }
                self.switchboard.amend(name, (!is_gone).then_some(after));
                return Ok(answer);
            }
            contention.lost().await?;
        }
    }
}
