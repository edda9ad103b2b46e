//! The invariants. Each simulation ends here, whatever went wrong in it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use jobwick::config::Config;
use jobwick::engine::{Engine, Event, Failed, Filter};
use jobwick::job::Kind;
use jobwick::time::{MINUTE, SECOND, Time};
use serde_json::Value;

use super::cast::{ATTEMPTS, BACKOFF, Flow, SLOTS, SPACING, THROTTLE, file_rows};
use super::idleness::shares_key;
use super::ledger::{Ledger, Run, Script};
use super::link::Universe;
use super::mixed::{self, EXPIRE};
use super::steering;

/// For one wait, of one line.
const MOST_JOINS: usize = 4;
/// The same, where a second limit or a change of the config can take a job's turn too.
const MOST_JOINS_IF_CONTESTED: usize = 8;

struct Checker<'a> {
    ledger: Ledger,
    failures: Vec<Failed>,
    engine: &'a Engine,
    /// How far two clocks may be apart, and a little for the calls between them.
    slack: std::time::Duration,
    /// Nothing has gone wrong, and no clock has jumped.
    is_calm: bool,
    /// A clock that jumps ahead ends delays, leases and throttles early.
    clocks_are_steady: bool,
}

fn outcome(run: &Run) -> &str {
    run.ended.map_or("lost", |(_, outcome)| outcome)
}

impl Checker<'_> {
    fn runs(&self, wanted: impl Fn(&Run) -> bool) -> Vec<&Run> {
        self.ledger.runs.iter().filter(|run| wanted(run)).collect()
    }

    fn by_id(&self) -> BTreeMap<&str, Vec<&Run>> {
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        self.ledger.runs.iter().for_each(|run| by_id.entry(&*run.id).or_default().push(run));
        by_id
    }

    fn every_accepted_job_ends(&self) -> Result<()> {
        let by_id = self.by_id();
        for promise in &self.ledger.promises {
            let runs = by_id.get(&*promise.id).cloned().unwrap_or_default();
            let (succeeded, stored) = (
                runs.iter().any(|run| outcome(run) == "ok"),
                self.failures.iter().any(|failed| failed.job.id == promise.id),
            );
            ensure!(!promise.cancelled || runs.is_empty(), "{} was cancelled, and ran", promise.id);
            let may_be_cancelled = self.ledger.cancels.contains_key(&promise.id);
            ensure!(
                promise.cancelled || may_be_cancelled || succeeded || stored,
                "{} is lost, after {runs:?}",
                promise.id
            );
            ensure!(
                !self.clocks_are_steady
                    || self.ledger.hurried.contains(&promise.id)
                    || runs.iter().all(|run| run.began + self.slack >= promise.due),
                "{} ran early",
                promise.id
            );
        }
        let steps: BTreeSet<_> = self
            .runs(|run| run.job == "step" && run.payload != "{}")
            .iter()
            .map(|run| &run.id)
            .collect();
        ensure!(
            steps.len()
                == self
                    .ledger
                    .promises
                    .iter()
                    .filter(|promise| promise.script.children > 0)
                    .map(|promise| &promise.id)
                    .collect::<BTreeSet<_>>()
                    .len(),
            "a chain is broken"
        );
        Ok(())
    }

    fn attempts_are_only_for_failures(&self) -> Result<()> {
        // A step that is kept on a later attempt renews them.
        let most = |run: &Run| if run.script.has_step { 2 * ATTEMPTS - 1 } else { ATTEMPTS };
        ensure!(
            self.ledger.runs.iter().all(|run| run.attempt <= most(run)),
            "a job has too many attempts"
        );
        let is_scripted = |failed: &&Failed| {
            failed.failure().error.kind != Kind::Expired
                && failed.job.payload.get() != r#""failing""#
        };
        for failed in self.failures.iter().filter(is_scripted) {
            let runs = self.runs(|run| run.id == failed.job.id);
            let real: BTreeSet<_> = runs
                .iter()
                .filter(|run| matches!(outcome(run), "retry" | "excused"))
                .map(|run| run.attempt)
                .collect();
            ensure!(
                real.len() >= ATTEMPTS as usize,
                "{} was given up after only {runs:?}: {:?}",
                failed.job.id,
                failed.failure()
            );
            // With the store down no breaker excuses an outage, and none ever excuses a repeated write.
            let Script { fails, writes_first, .. } = runs[0].script;
            let met_outage = runs.iter().any(|run| outcome(run) == "excused");
            ensure!(
                fails >= ATTEMPTS || writes_first || met_outage && !self.is_calm,
                "{} paid for waiting: {runs:?}",
                failed.job.id
            );
        }
        Ok(())
    }

    /// Twins and crashes may repeat a job. Nothing else may.
    fn without_faults_nothing_repeats(&self) -> Result<()> {
        for (id, runs) in self.by_id().into_iter().filter(|_| self.is_calm) {
            for [before, after] in runs.array_windows() {
                let (ended, outcome) =
                    before.ended.with_context(|| format!("an attempt of {id} never ended"))?;
                ensure!(outcome != "ok", "{id} ran again after it had succeeded");
                ensure!(outcome != "stopped", "{id} ran again after it had been stopped");
                let may_start =
                    self.ledger.hurried.contains(id) || after.began + self.slack >= ended + BACKOFF;
                ensure!(
                    outcome != "retry" || after.attempt == before.attempt + 1 && may_start,
                    "{id} was retried wrongly: {runs:?}"
                );
                ensure!(
                    outcome != "snooze" || after.attempt == before.attempt,
                    "{id} paid for a snooze"
                );
            }
        }
        Ok(())
    }

    async fn a_batch_is_exact(
        &self,
        name: &str,
        members: Vec<Script>,
        is_member: impl Fn(&Run) -> bool,
    ) -> Result<()> {
        let failed = members.iter().filter(|script| script.fails >= ATTEMPTS).count() as u64;
        let (expected, tally) = (
            [members.len() as u64, members.len() as u64 - failed, failed],
            self.engine.batches.tally(name).await?.0,
        );
        ensure!(
            [tally.total, tally.succeeded, tally.failed] == expected,
            "the batch {name} has {tally}, and not {expected:?}"
        );

        let callbacks =
            self.runs(|run| run.job == "then" && run.payload.contains(&format!("\"{name}\"")));
        ensure!(
            callbacks.iter().map(|run| &run.id).collect::<BTreeSet<_>>().len() == 1,
            "the batch {name} has the callbacks {callbacks:?}"
        );
        let told: Value = serde_json::from_str(&callbacks[0].payload)?;
        ensure!(
            ["total", "succeeded", "failed"].map(|count| told[count].as_u64())
                == expected.map(Some),
            "the callback got {told}"
        );
        let started: BTreeSet<_> = self
            .runs(|run| is_member(run) && run.began < callbacks[0].began)
            .iter()
            .map(|run| &run.id)
            .collect();
        ensure!(started.len() == members.len(), "the callback of {name} came early");
        Ok(())
    }

    fn one_job_for_each_firing(&self) -> Result<()> {
        let runs = self.runs(|run| run.job == "cron");
        let mut by_minute = BTreeMap::<_, BTreeSet<_>>::new();
        runs.iter()
            .filter(|run| run.due.millis() % 60_000 == 0)
            .for_each(|run| _ = by_minute.entry(run.due).or_default().insert(&run.id));
        let ids: BTreeSet<_> = runs.iter().map(|run| &run.id).collect();
        ensure!(
            by_minute.values().all(|ids| ids.len() == 1)
                && ids.len() <= 3
                && (ids.len() == 3 || !self.is_calm),
            "three firings gave {runs:?}"
        );
        ensure!(runs.iter().all(|run| run.began + self.slack >= run.due), "a firing came early");
        Ok(())
    }

    fn limits_hold(&self) -> Result<()> {
        let rated = self.runs(|run| run.job == "rated");
        for (first, last) in
            (0..rated.len()).flat_map(|first| (first..rated.len()).map(move |last| (first, last)))
        {
            ensure!(
                rated[last].began - rated[first].began + self.slack + SECOND
                    >= SPACING * (last - first) as u32,
                "the rate was passed: {:?}",
                &rated[first..=last]
            );
        }
        let narrow = self.runs(|run| run.job == "narrow");
        let at = |time: Time| {
            narrow
                .iter()
                .filter(|run| run.began <= time && run.ended.is_some_and(|(ended, _)| ended > time))
                .count()
        };
        ensure!(
            narrow.iter().all(|run| at(run.began) <= SLOTS),
            "the concurrency limit was passed: {narrow:?}"
        );
        Ok(())
    }

    fn groups_keep_their_order(&self) -> Result<()> {
        for group in ["group-0", "group-1", "mixed-0", "mixed-1", steering::GROUP] {
            let mut seen = BTreeSet::new();
            let turns: Vec<_> = self
                .runs(|run| run.group.as_deref() == Some(group))
                .iter()
                // If its producer dies between the claim and the send, a timer sends a unique job late.
                .filter(|run| self.ledger.faults == 0 || !run.is_unique)
                .map(|run| run.script.turn)
                .filter(|turn| self.ledger.faults == 0 || seen.insert(*turn))
                .collect();
            ensure!(turns.is_sorted(), "{group} ran in the order {turns:?}");
        }
        Ok(())
    }

    /// While the config changes, the loosest limit of the time holds.
    fn mixed_limits_hold(&self, job: &str) -> Result<()> {
        let runs = self.runs(|run| run.job == job);
        let changes = &self.ledger.settings;
        let in_force = |from: Time, to: Time| {
            let has_ended = move |place: usize| {
                changes.get(place + 1).is_some_and(|(next, _)| *next + 20 * SECOND < from)
            };
            changes
                .iter()
                .enumerate()
                .filter(move |(place, (start, _))| *start <= to && !has_ended(*place))
                .map(|(_, (_, settings))| settings)
        };
        let keys = &changes[0].1;
        for (place, run) in runs.iter().enumerate() {
            let slots: Option<Vec<_>> =
                in_force(run.began, run.began).map(|settings| settings.slots).collect();
            let is_beside = |other: &&&Run| {
                shares_key(other, keys.concurrency_key, &run.script)
                    && other.ended.is_some_and(|(ended, _)| ended > run.began)
            };
            let beside = runs[..place].iter().filter(is_beside).count();
            ensure!(
                slots.is_none_or(|slots| slots.iter().any(|most| beside < *most)),
                "the concurrency limit was passed by {run:?}"
            );

            let later =
                runs[place..].iter().filter(|other| shares_key(other, keys.rate_key, &run.script));
            for (other, count) in later.zip(0..) {
                let spacing = in_force(run.began, other.began)
                    .map(|settings| settings.spacing)
                    .min()
                    .flatten();
                let is_spaced = other.began - run.began + self.slack + SECOND
                    >= spacing.unwrap_or_default() * count;
                ensure!(is_spaced, "the rate was passed from {run:?} to {other:?}");
            }
        }
        Ok(())
    }

    /// With the store up, workers learn of a switch within a few seconds.
    fn pauses_and_expiry_hold(&self, config: &Config) -> Result<()> {
        let margin = 5 * SECOND;
        for run in &self.ledger.runs {
            ensure!(
                !self.ledger.is_paused(&config.jobs[&run.job], run.began, margin),
                "{run:?} began in a pause"
            );
            let is_cancelled = run.script.turn >= 2000
                && self.ledger.batch_cancelled.is_some_and(|at| at + margin < run.began);
            ensure!(!is_cancelled, "{run:?} began after its batch was cancelled");
        }
        // A FIFO job ends only when those before it have, and a retry only when it comes back.
        let expired =
            self.failures.iter().filter(|failed| failed.failure().error.kind == Kind::Expired);
        for Failed { job, .. } in expired.filter(|failed| failed.job.group.is_none()) {
            let waited = job.state.failure.as_ref().unwrap().at - job.since;
            ensure!(
                (EXPIRE..EXPIRE + 3 * MINUTE).contains(&waited),
                "{} expired after {waited:?}",
                job.id
            );
        }
        Ok(())
    }

    /// However long it waits, a job joins a line only a few times, and is delivered only to run or to
    /// join. It joins again when its turn is taken while it is stuck on its queue, or at another limit.
    fn waiting_has_a_bounded_cost(&self) -> Result<()> {
        let mut joined = BTreeMap::<&str, usize>::new();
        let most_joins = match &self.ledger.settings[..] {
            [(_, only)] if only.spacing.is_none() || only.slots.is_none() => MOST_JOINS,
            _ => MOST_JOINS_IF_CONTESTED,
        };
        for ((id, line, _), count) in &self.ledger.joins {
            ensure!(*count <= most_joins, "{id} joined {line} {count} times");
            *joined.entry(id).or_default() += count;
        }
        for (id, deliveries) in &self.ledger.deliveries {
            let runs = self.runs(|run| run.id == *id).len();
            // A delivery may also come early by another's clock, or find the process full.
            let most = 3 * (runs + 1) + joined.get(&**id).unwrap_or(&0);
            ensure!(*deliveries <= most, "{id} was delivered {deliveries} times for {runs} runs");
        }
        Ok(())
    }

    async fn the_mixed_batch_ends(&self, size: u32) -> Result<()> {
        let tally = self.engine.batches.tally("mixed").await?.0;
        let is_cancelled = self.ledger.batch_cancelled.is_some();
        ensure!(
            tally.total == u64::from(size) && tally.pending == 0 || is_cancelled,
            "the batch mixed has {tally}"
        );
        ensure!(
            tally.pending == 0 && (is_cancelled || tally.cancelled == 0),
            "the batch mixed has {tally}"
        );
        ensure!(
            self.engine.batches.find("mixed").await?.is_some_and(|batch| batch.completed.is_some()),
            "the batch mixed never completed"
        );
        ensure!(
            self.ledger.steps_repeated.is_empty(),
            "steps ran again: {:?}",
            self.ledger.steps_repeated
        );
        Ok(())
    }

    /// An alert that a crash repeats has the same id, and may by then count more.
    fn alerts_keep_to_the_throttle_and_add_up(&self) -> Result<()> {
        let (mut last, mut counts) = (BTreeMap::<_, (Time, &str)>::new(), BTreeMap::new());
        for (at, alert) in self
            .ledger
            .alerts
            .iter()
            .filter(|(_, alert)| matches!(alert.event, Event::Failed | Event::Digest))
        {
            let before = last.insert(&alert.subject, (*at, &alert.id));
            ensure!(
                before.is_none_or(|(then, id)| id == alert.id && self.ledger.faults > 0
                    || !self.clocks_are_steady
                    || *at - then + self.slack >= THROTTLE),
                "two alerts share a window"
            );
            counts.insert(&alert.id, alert.count);
        }
        let told: u64 = counts.values().sum();
        ensure!(
            told == self.failures.len() as u64,
            "the alerts count {told} of {} failures",
            self.failures.len()
        );
        let outages: Vec<_> = self
            .ledger
            .alerts
            .iter()
            .map(|(_, alert)| alert.event)
            .filter(|event| matches!(event, Event::Down | Event::Recovered))
            .collect();
        ensure!(
            !self.is_calm
                || self.ledger.settings[0].1.needy
                || !self.ledger.pauses.is_empty()
                || outages.is_empty()
                || outages == [Event::Down, Event::Recovered],
            "one outage gave {outages:?}"
        );
        Ok(())
    }
}

pub async fn check(universe: &Universe, engine: &Engine, flows: &[Flow], size: u32) -> Result<()> {
    let (mut pages, mut failures) = (engine.failed.search(Filter::default(), None), Vec::new());
    while let page @ [_, ..] = &pages.page().await?[..] {
        failures.extend(page.iter().map(|failed| failed.value.clone()));
    }
    ensure!(
        engine.status().await?.failed == failures.len() as i64,
        "the count of failures is wrong"
    );
    ensure!(universe.age() < 180 * MINUTE, "the work never came to an end");
    ensure!(engine.status().await?.waiting.is_empty(), "the count of waiting jobs is wrong");
    let ledger = std::mem::take(&mut universe.state.lock().ledger);
    let clocks_are_steady = universe.weather.clock_jump.is_none();
    let is_calm = ledger.faults == 0 && clocks_are_steady;
    let slack = 2 * universe.weather.skew + SECOND / 10;
    let checker = Checker { ledger, failures, engine, slack, is_calm, clocks_are_steady };

    checker.ledger.durable.check(engine, clocks_are_steady.then_some(slack), is_calm).await?;
    checker.every_accepted_job_ends()?;
    checker.attempts_are_only_for_failures()?;
    checker.without_faults_nothing_repeats()?;
    checker.groups_keep_their_order()?;
    let is_reliable = checker.ledger.store_faults == 0 && clocks_are_steady;
    steering::records_agree(&checker.ledger, &checker.failures, engine, is_reliable).await?;
    if is_reliable {
        steering::cancellations_bite(&checker.ledger)?;
    }
    if clocks_are_steady {
        checker.limits_hold()?;
        mixed::TYPES.iter().try_for_each(|job| checker.mixed_limits_hold(job))?;
    }
    if is_calm {
        checker.pauses_and_expiry_hold(&universe.config())?;
        checker.waiting_has_a_bounded_cost()?;
    }
    if flows.contains(&Flow::Mixed) {
        checker.the_mixed_batch_ends(size).await?;
    }
    checker.alerts_keep_to_the_throttle_and_add_up()?;
    if flows.contains(&Flow::Cron) && clocks_are_steady {
        checker.one_job_for_each_firing()?;
    }
    if flows.contains(&Flow::FileBatch) {
        checker
            .a_batch_is_exact("file", file_rows(size), |run| {
                (1000..2000).contains(&run.script.turn)
            })
            .await?;
    }
    if flows.contains(&Flow::PagedBatch) {
        let members: BTreeMap<_, _> = checker
            .ledger
            .promises
            .iter()
            .filter(|promise| promise.batch.is_some())
            .map(|promise| (&promise.id, promise.script.clone()))
            .collect();
        ensure!(members.len() as u32 == 3 * size.min(3), "a page is missing");
        checker
            .a_batch_is_exact("paged", members.values().cloned().collect(), |run| {
                members.contains_key(&run.id)
            })
            .await?;
    }
    Ok(())
}
