//! An operator who cancels jobs and runs others early, and what must then hold of every job's record.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jobwick::engine::{Engine, Failed, LiveOutcomes, Steered, Task, Which};
use jobwick::job::{Envelope, JobFilter, State};
use jobwick::time::{MINUTE, SECOND};
use rand::RngExt;

use super::cast::{job, send};
use super::ledger::{Ledger, Promise, Script};
use super::link::Universe;

pub const GROUP: &str = "steered";
/// What the docs state for SQS.
const BOUND: Duration = Duration::from_secs(5);
/// The jobs that a filter cancels have this tenant, which no other flow uses.
const DOOMED: u32 = 77;

fn steered_job(universe: &Universe, turn: u32) -> Envelope {
    let (kind, script, delay) = {
        let rng = &mut universe.state.lock().rng;
        let script = Script {
            turn,
            tenant: if rng.random_bool(0.3) { DOOMED } else { 0 },
            millis: [5, 1500, 7000][rng.random_range(0..3)],
            fails: [0, 0, 2, 9][rng.random_range(0..4)],
            ..Script::default()
        };
        let kind = ["plain", "plain", "rated", "narrow", "ordered"][rng.random_range(0..5)];
        (kind, script, rng.random_bool(0.3))
    };
    let mut envelope = job(universe, format!("steered-{turn}"), kind, &script);
    if kind == "ordered" {
        envelope.group = Some(GROUP.into());
    } else if delay {
        envelope.schedule(universe.now() + MINUTE);
    }
    envelope
}

pub async fn produce(universe: &Arc<Universe>, size: u32) {
    let jobs: Vec<_> = (0..2 * size).map(|turn| steered_job(universe, turn)).collect();
    for envelope in &jobs {
        send(universe, envelope.clone()).await;
    }
    let (_, operator) = universe.boot(true);
    let note_cancel = |id: &String| {
        universe.state.lock().ledger.cancels.entry(id.clone()).or_insert(universe.now());
    };
    for _ in 0..size {
        tokio::time::sleep(universe.up_to(8 * SECOND)).await;
        let (choice, place) = {
            let rng = &mut universe.state.lock().rng;
            (rng.random_range(0..5), rng.random_range(0..jobs.len()))
        };
        let id = std::slice::from_ref(&jobs[place].id);
        match choice {
            0 | 1 => {
                note_cancel(&id[0]);
                if let [Steered::TooLate(_)] = operator.jobs.cancel(id).await.unwrap()[..] {
                    universe.state.lock().ledger.too_late.insert(id[0].clone());
                }
            }
            2 => {
                let field = format!("\"tenant\":{DOOMED}");
                let doomed = jobs.iter().filter(|job| job.payload.get().contains(&field));
                doomed.for_each(|job| note_cancel(&job.id));
                let fields = vec![format!("tenant={DOOMED}").parse().unwrap()];
                let task = Task::Cancel(JobFilter { fields, ..JobFilter::default() });
                operator.jobs.perform(task, &LiveOutcomes::default()).await.unwrap();
            }
            // `run-now` would retry a job that has failed for good, which the ledger does not follow.
            _ if jobs[place].payload.get().contains("\"fails\":9") => {}
            _ => {
                universe.state.lock().ledger.hurried.insert(id[0].clone());
                operator.jobs.run_now(id).await.unwrap();
            }
        }
    }
}

/// Past the bound, no attempt of a cancelled job starts, and none goes on.
pub fn cancellations_bite(ledger: &Ledger) -> Result<()> {
    for run in ledger.runs.iter().filter(|run| !ledger.too_late.contains(&run.id)) {
        let Some(cancelled) = ledger.cancels.get(&run.id) else { continue };
        let last_seen = run.ended.map_or(run.began, |(ended, _)| ended);
        ensure!(
            last_seen <= *cancelled + BOUND,
            "{run:?} outlived its cancellation at {cancelled}"
        );
    }
    Ok(())
}

/// A record never lies. With a `reliable` store and clocks, every job has one too.
pub async fn records_agree(
    ledger: &Ledger,
    failures: &[Failed],
    engine: &Engine,
    reliable: bool,
) -> Result<()> {
    let promised = ledger.promises.iter().map(|promise| &promise.id);
    let ids: BTreeSet<_> = promised.chain(ledger.runs.iter().map(|run| &run.id)).collect();
    for id in ids {
        let runs: Vec<_> = ledger.runs.iter().filter(|run| run.id == *id).collect();
        let Some(detail) = engine.jobs.show(id, Which::Newest).await? else {
            ensure!(!reliable, "{id} has no record, after {runs:?}");
            continue;
        };
        let success = runs.iter().find(|run| run.ended.is_some_and(|(_, how)| how == "ok"));
        let is_true = match detail.job.state {
            State::Succeeded => {
                let result = detail.job.result.as_ref().map(|result| result.get());
                success.is_some_and(|run| Some(&*run.payload) == result)
            }
            State::Failed => failures.iter().any(|failed| failed.job.id == *id),
            State::Cancelled => {
                let was_delayed = |promise: &Promise| promise.id == *id && promise.cancelled;
                let was_ordered = ledger.cancels.contains_key(id)
                    || ledger.promises.iter().any(was_delayed)
                    || ledger.batch_cancelled.is_some() && detail.job.batch.is_some();
                // Only a repeat can be cancelled after a success.
                was_ordered && (success.is_none() || ledger.faults > 0 || !reliable)
            }
            _ => false,
        };
        ensure!(is_true, "the record of {id} is wrong: {detail:?}, after {runs:?}");
        let last_attempt = runs.last().map_or(0, |run| run.attempt);
        ensure!(
            ledger.faults > 0
                || !reliable
                || detail.job.state != State::Succeeded
                || detail.job.attempts == last_attempt,
            "the record of {id} miscounts its attempts: {detail:?}, after {runs:?}"
        );
    }
    Ok(())
}
