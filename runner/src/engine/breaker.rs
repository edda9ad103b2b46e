//! A circuit breaker for each dependency.
//!
//! It opens when several jobs fail on the dependency at their first attempt, with no success
//! between. Then jobs are parked unstarted, and one at a time probes. Neither costs an attempt.
//! Parked jobs come back at random times, which also makes the recovery gradual.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::admit::Stop;
use super::process::Case;
use super::records::{Change, Contention, Records, put, unchanged};
use super::switches::{Switches, key};
use super::{Alert, Engine, Event};
use crate::backend::{Counts, Write};
use crate::batcher::{Batcher, Shape, all_failed};
use crate::config::{Config, JobType};
use crate::job::{Contact, Envelope, Fault, Health, Kind, Outcome, Report};
use crate::limits;
use crate::time::{DAY, HOUR, MINUTE, Period, SECOND, Time};

/// How long a breaker stays out of the way after someone has released its jobs.
const RELEASE: Duration = MINUTE.saturating_mul(10);
/// How many failed jobs are remembered, so that others probe first.
const REMEMBERED: usize = 100;
/// About how many parked jobs come back each second, however many there are.
const RETURNS: u32 = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Circuit {
    /// The jobs that have failed since the last success.
    failed: Vec<String>,
    pub opened: Option<Time>,
    pub probe_at: Time,
    released_until: Time,
    /// A probe has failed too, so the outage is real and has been reported.
    reported: bool,
    pub error: Option<Fault>,
}

impl Circuit {
    /// Recovery is noticed within three steps: to the next probe, to its job's turn, and to its return.
    fn step(&self, now: Time) -> Duration {
        ((now - self.opened.unwrap_or(now)) / 12).clamp(SECOND, 20 * SECOND)
    }

    fn may_probe(&self, id: &str, now: Time) -> bool {
        let has_failed = self.failed.iter().any(|failed| failed == id);
        now >= self.probe_at + if has_failed { self.step(now) } else { Duration::ZERO }
    }

    fn wait(&self, parked: u32, now: Time) -> Duration {
        let spread = self.step(now).max(2 * SECOND * parked / RETURNS).min(limits::QUEUE_DELAY);
        let told_to_wait = (self.probe_at - now).saturating_sub(self.step(now));
        told_to_wait + crate::random::up_to(spread).max(self.step(now) / 2)
    }

    fn note_failure(
        &mut self,
        job: &Envelope,
        error: &Fault,
        retry_after: Option<Duration>,
        needed: usize,
        now: Time,
    ) {
        if !self.failed.contains(&job.id) {
            self.failed.push(job.id.clone());
            self.failed.drain(..self.failed.len().saturating_sub(REMEMBERED));
        }
        if self.opened.is_none() && self.failed.len() >= needed {
            (self.opened, self.probe_at) = (Some(now), now + SECOND);
        }
        self.probe_at = self.probe_at.max(now + retry_after.unwrap_or_default().min(HOUR));
        self.error = Some(Fault::new(error.kind, limits::shorten(&error.message, 300)));
    }

    fn expires(&self, now: Time) -> Option<Time> {
        (self.opened.is_none() && !self.reported).then(|| now + DAY)
    }
}

pub(super) struct Breakers {
    /// When each dependency last answered this process.
    answered: Mutex<HashMap<String, Time>>,
    /// Many jobs learn the same news at once, and one of them is enough to write it.
    turn: tokio::sync::Mutex<()>,
    /// Counts a job type as parked on a dependency.
    parked: Batcher<(String, String), ()>,
}

impl Breakers {
    pub fn new(records: &Records) -> Self {
        let records = records.clone();
        let parked = Batcher::new(
            Shape { size: 1000, calls: 1, linger: Duration::ZERO },
            move |jobs: Vec<(String, String)>| {
                let (records, count, mut sums) =
                    (records.clone(), jobs.len(), BTreeMap::<String, Counts>::new());
                jobs.into_iter().for_each(|(dependency, job)| {
                    *sums.entry(dependency).or_default().entry(job).or_default() += 1
                });
                let writes: Vec<_> = sums
                    .into_iter()
                    .map(|(dependency, counts)| Write::add(key("parked", &dependency), counts))
                    .collect();
                async move {
                    records.write(writes).await.map_or_else(
                        |error| all_failed(count, &error),
                        |()| (0..count).map(|_| Ok(())).collect(),
                    )
                }
            },
        );
        Self { answered: Mutex::default(), turn: Default::default(), parked }
    }
}

fn total(counts: Option<&Counts>) -> u64 {
    counts.into_iter().flat_map(Counts::values).sum::<i64>().unsigned_abs()
}

impl Engine {
    pub(super) async fn check_breakers(
        &self,
        case: &mut Case<'_>,
        job: &JobType,
        switches: &Switches,
    ) -> Result<(), Stop> {
        for name in job.dependencies() {
            let Some(circuit) =
                switches.circuits.get(&name).filter(|circuit| circuit.opened.is_some())
            else {
                continue;
            };
            // A store that is down has no say: the job is parked, or probes on its own account.
            if circuit.may_probe(&case.envelope.id, self.now())
                && self.claim_probe(&name, &case.envelope.id).await.unwrap_or(true)
            {
                case.probing.push(name);
            } else {
                return Err(self.park(case, &name, circuit).await);
            }
        }
        Ok(())
    }

    async fn claim_probe(&self, name: &str, id: &str) -> Result<bool> {
        let _turn = self.breakers.turn.lock().await;
        if self
            .known_circuit(name)
            .is_some_and(|circuit| circuit.opened.is_some() && !circuit.may_probe(id, self.now()))
        {
            return Ok(false);
        }
        let claim = |found: Option<Circuit>, now| match found {
            Some(mut circuit) if circuit.opened.is_some() && circuit.may_probe(id, now) => {
                circuit.probe_at = now + circuit.step(now);
                (Change::Put(circuit.clone(), None), (Some(circuit), true))
            }
            found => (
                Change::Keep,
                (found.clone(), found.is_none_or(|circuit| circuit.opened.is_none())),
            ),
        };
        let (circuit, claimed) = self.records.update(&key("breaker", name), claim).await?;
        self.remember(name, circuit);
        Ok(claimed)
    }

    async fn park(&self, case: &mut Case<'_>, name: &str, circuit: &Circuit) -> Stop {
        let (now, opened, limit) =
            (self.now(), circuit.opened.unwrap_or_default(), case.setup.config.breaker.park);
        // A message on a FIFO queue cannot be changed to remember that it was parked.
        let since = if case.fifo && case.delivery.receives > 1 {
            Some(opened.max(case.envelope.since))
        } else {
            case.envelope.parked.filter(|since| *since >= opened)
        };
        match since {
            Some(since) if now - since >= limit.0 => {
                return Stop::Dead(Fault::new(
                    Kind::Outage,
                    format!(
                        "{} has been down for {}; `park` under [breaker] is {limit}",
                        case.setup.config.secrets.text(name),
                        Period::rounded(now - opened)
                    ),
                ));
            }
            Some(_) => {}
            None => {
                case.edit().parked = Some(now.max(opened));
                case.ticket.stand();
                let _ = self.breakers.parked.submit((name.into(), case.envelope.job.clone())).await;
            }
        }
        let parked = total(self.switchboard.last_known().parked.get(name));
        Stop::Wait(circuit.wait(parked.try_into().unwrap_or(u32::MAX), now))
    }

    /// Tells the breakers how an attempt's calls went. `Some` if an outage excuses its failure.
    pub(super) async fn weigh_contacts(
        &self,
        case: &mut Case<'_>,
        job: &JobType,
        report: &Report,
        began: Time,
    ) -> Option<Stop> {
        if !job.breaker || report.contacts.is_empty() && case.probing.is_empty() {
            return None;
        }
        let mut excuse = None;
        for Contact { dependency: name, health } in &report.contacts {
            let learnt = match (*health, &report.outcome) {
                (Health::Up, _) => self.note_up(&case.setup.config, name).await,
                (Health::Down { retry_after }, Outcome::Retry { error, .. }) => {
                    let noted =
                        Box::pin(self.note_down(case, name, error, retry_after, began)).await;
                    let open = self.known_circuit(name).filter(|circuit| circuit.opened.is_some());
                    excuse = excuse.or(open.map(|circuit| (name, circuit)));
                    noted
                }
                _ => Ok(()),
            };
            if let Err(error) = learnt {
                let name = case.setup.config.secrets.text(name);
                tracing::warn!("cannot update the breaker of {name}: {error:#}");
            }
        }
        // A probe that never made the call has shown nothing, so the next job may try.
        for name in case
            .probing
            .iter()
            .filter(|name| !report.contacts.iter().any(|contact| contact.dependency == **name))
        {
            let _ = Box::pin(self.change_circuit(&case.setup.config, name, &|circuit, now| {
                circuit.probe_at = circuit.probe_at.min(now)
            }))
            .await;
        }
        let (name, circuit) = excuse?;
        Some(Box::pin(self.park(case, name, &circuit)).await)
    }

    async fn note_up(&self, config: &Config, name: &str) -> Result<()> {
        self.breakers.answered.lock().insert(name.into(), self.now());
        let has_news = || {
            self.known_circuit(name)
                .is_some_and(|circuit| circuit.reported || !circuit.failed.is_empty())
        };
        if !has_news() {
            return Ok(());
        }
        let _turn = self.breakers.turn.lock().await;
        if !has_news() {
            return Ok(());
        }
        let close = |circuit: &mut Circuit, _| {
            *circuit = Circuit { released_until: circuit.released_until, ..Circuit::default() }
        };
        Box::pin(self.change_circuit(config, name, &close)).await
    }

    async fn note_down(
        &self,
        case: &Case<'_>,
        name: &str,
        error: &Fault,
        retry_after: Option<Duration>,
        began: Time,
    ) -> Result<()> {
        let _turn = self.breakers.turn.lock().await;
        let probe = case.probing.iter().any(|probed| probed == name);
        let known = self.known_circuit(name).unwrap_or_default();
        let others_succeed =
            self.breakers.answered.lock().get(name).is_some_and(|answered| *answered > began);
        // A job that has failed before may be the one at fault.
        let evidence = known.opened.is_none() && case.envelope.attempts == 0 && !others_succeed;
        if !(probe || evidence) || self.now() < known.released_until {
            return Ok(());
        }
        let config = &case.setup.config;
        let fail = |circuit: &mut Circuit, now| {
            if now >= circuit.released_until {
                circuit.reported |= probe && circuit.opened.is_some();
                circuit.note_failure(
                    &case.envelope,
                    error,
                    retry_after,
                    config.breaker.failures,
                    now,
                );
            }
        };
        self.change_circuit(config, name, &fail).await
    }

    /// Saves a change, in one commit with the alert that it calls for.
    async fn change_circuit(
        &self,
        config: &Config,
        name: &str,
        change: &(dyn Fn(&mut Circuit, Time) + Sync),
    ) -> Result<()> {
        let (record, counter, mut contention) =
            (key("breaker", name), key("parked", name), Contention::default());
        loop {
            let (found, now) = (self.records.get::<Circuit>(&record).await?, self.now());
            let before = found.as_ref().map(|kept| kept.value.clone()).unwrap_or_default();
            let mut after = before.clone();
            change(&mut after, now);
            let gone = after == Circuit::default();
            let write = if gone {
                Write::delete(record.clone())
            } else {
                put(record.clone(), &after).until(after.expires(now))
            };
            let mut writes = vec![write.when(unchanged(found.as_ref()))];
            if before.opened != after.opened {
                writes.push(Write::delete(counter.clone()));
            }
            if before.reported != after.reported {
                let counts = self
                    .records
                    .store
                    .get(&counter)
                    .await?
                    .map(|record| serde_json::from_slice(&record.value))
                    .transpose()?;
                let (event, error) = if after.reported {
                    (Event::Down, after.error.clone())
                } else {
                    (Event::Recovered, None)
                };
                let news = Alert::of_dependency(
                    config,
                    event,
                    name,
                    total(counts.as_ref()),
                    error,
                    before.opened.map(|opened| now - opened),
                );
                writes.extend(self.alert_writes(config, &news, false).await?);
            }
            if before == after || self.records.commit(writes).await? {
                let shown = config.secrets.text(name);
                match (before.opened, after.opened) {
                    (None, Some(_)) => {
                        tracing::warn!("{shown} is down; jobs that need it are parked")
                    }
                    (Some(_), None) => tracing::info!("jobs that need {shown} resume"),
                    _ => {}
                }
                self.remember(name, (!gone).then_some(after));
                self.alerted.notify_one();
                return Ok(());
            }
            contention.lost().await?;
        }
    }

    fn known_circuit(&self, name: &str) -> Option<Circuit> {
        self.switchboard.last_known().circuits.get(name).cloned()
    }

    fn remember(&self, name: &str, circuit: Option<Circuit>) {
        self.switchboard.amend(|switches| match circuit {
            Some(circuit) => drop(switches.circuits.insert(name.into(), circuit)),
            None => drop(switches.circuits.remove(name)),
        });
    }

    /// Lets the jobs that are parked on a dependency run, and pay their attempts if they fail.
    pub async fn release_parked(&self, name: &str) -> Result<()> {
        let open = self
            .read_switches()
            .await?
            .circuits
            .get(name)
            .is_some_and(|circuit| circuit.opened.is_some());
        ensure!(open, "no breaker is open for {name}; `jobwick status` lists the open ones");
        let release = |circuit: &mut Circuit, now: Time| {
            *circuit = Circuit {
                released_until: now + RELEASE,
                reported: circuit.reported,
                ..Circuit::default()
            };
        };
        self.change_circuit(&self.config(), name, &release).await
    }
}
