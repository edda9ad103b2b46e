//! The real engine, worker and Lambda code, on simulated time and a simulated cloud that fails.
//!
//! A seed decides everything: `SEED=17 SEEDS=1 cargo test seeded` replays one.

mod cast;
mod checker;
mod cloud;
mod durable;
mod idleness;
mod ledger;
mod link;
mod mixed;
mod scale;
mod steering;
mod waiting;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use jobwick::time::{MINUTE, SECOND};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use cast::{FLOWS, Flow};
use link::{CLOCK_JUMP, Fault, Part, Universe, Weather};
use mixed::Settings;

#[derive(Debug, Clone)]
struct Plot {
    seed: u64,
    flows: Vec<Flow>,
    /// Jobs in each flow.
    size: u32,
    mixed: Settings,
    workers: u32,
    lambdas: u32,
    weather: Weather,
}

/// What happened, in enough detail to tell two runs apart.
#[derive(Debug, PartialEq)]
struct Trace {
    busy_calls: Vec<u64>,
    starts: Vec<jobwick::time::Time>,
}

fn on_simulated_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

fn simulate(plot: &Plot) -> Result<Trace> {
    let run = async {
        let universe =
            Universe::new(plot.seed, &plot.flows, plot.mixed.clone(), plot.weather.clone());
        let mut processes = tokio::task::JoinSet::new();
        (0..plot.workers).for_each(|_| drop(processes.spawn(cast::worker(universe.clone()))));
        for _ in 0..plot.lambdas {
            processes.spawn(cast::scheduler(universe.clone()));
            universe.config().topology().all().for_each(|spec| {
                drop(processes.spawn(cast::mapping(universe.clone(), spec.clone())))
            });
        }
        // On Lambda, a line that no invocation touches waits for the tick.
        let longest_idle = if plot.lambdas > 0 { 160 * SECOND } else { 25 * SECOND };
        let watcher = tokio::spawn(idleness::watch(universe.clone(), longest_idle));
        futures::future::join_all(
            plot.flows.iter().map(|flow| cast::produce(universe.clone(), *flow, plot.size)),
        )
        .await;

        // It ends once nothing has been left to do for longer than any lease or throttle lasts.
        let ((_, judge), mut quiet) = (universe.boot(true), Duration::ZERO);
        let last_due = universe
            .state
            .lock()
            .ledger
            .promises
            .iter()
            .map(|promise| promise.due)
            .max()
            .unwrap_or_default();
        let enough =
            4 * MINUTE + plot.weather.clock_jump.as_ref().map_or(Duration::ZERO, |_| CLOCK_JUMP);
        while quiet < enough && universe.age() < 180 * MINUTE {
            tokio::time::sleep(20 * SECOND).await;
            let settled = universe.age() > plot.weather.lasts && universe.now() > last_due && {
                let state = universe.state.lock();
                state.queues.is_empty() && !state.table.holds_jobs()
            };
            quiet = if settled { quiet + 20 * SECOND } else { Duration::ZERO };
        }
        if let Some(Err(panic)) = processes.try_join_next() {
            return Err(anyhow!("{panic}"));
        }
        if watcher.is_finished()
            && let Some(complaint) = watcher.await?
        {
            return Err(anyhow!("a limit stands idle: {complaint}"));
        }
        let trace = {
            let state = universe.state.lock();
            Trace {
                busy_calls: state.busy_calls.clone(),
                starts: state.ledger.runs.iter().map(|run| run.began).collect(),
            }
        };
        checker::check(&universe, &judge, &plot.flows, plot.size).await.map(|()| trace)
    };
    on_simulated_time(run).map_err(|error| anyhow!("{error:#}\nin {plot:?}"))
}

fn plot(seed: u64) -> Plot {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    // Long delays make a run take longer, so they come less often.
    let flows: Vec<_> = FLOWS
        .into_iter()
        .filter(|flow| {
            rng.random_bool(match flow {
                Flow::Delays => 0.1,
                Flow::Mixed | Flow::Changes | Flow::Steering => 0.6,
                _ => 0.3,
            })
        })
        .collect();
    let (workers, lambdas) =
        [(1, 0), (2, 0), (3, 0), (0, 1), (0, 3), (1, 2)][rng.random_range(0..6)];
    let mut weather = Weather { skew: SECOND * rng.random_range(0..3), ..Weather::default() };
    let mut outage = |part, chance| {
        let start = SECOND * if part == Part::Dependency { 0 } else { rng.random_range(0..60) };
        rng.random_bool(chance).then(|| (part, start..start + SECOND * rng.random_range(10..240)))
    };
    weather.outages.extend(outage(Part::Dependency, 1.0));
    // One seed in four is calm, and then the checker allows no repeat at all.
    if !seed.is_multiple_of(4) {
        weather.outages.extend(
            [Part::Queue, Part::Store, Part::Channel]
                .map(|part| outage(part, 0.25))
                .into_iter()
                .flatten(),
        );
        weather.faults = [0.1, 0.1, 0.02].map(|most| most * rng.random::<f64>().powi(2));
        weather.twins = 0.3 * rng.random::<f64>().powi(2);
    }
    if rng.random_bool(0.1) {
        let start = SECOND * rng.random_range(0..60);
        weather.clock_jump = Some(start..start + SECOND * rng.random_range(5..60));
    }
    weather.lasts =
        weather.outages.iter().map(|(_, when)| when.end).max().unwrap_or_default().max(2 * MINUTE);
    Plot {
        seed,
        flows,
        size: rng.random_range(2..10),
        mixed: Settings::random(&mut rng),
        workers,
        lambdas,
        weather,
    }
}

/// On every core.
fn simulate_all(count: u64, plot: impl Fn(u64) -> Plot + Sync) {
    let (next, failures) = (AtomicU64::new(0), parking_lot::Mutex::new(Vec::new()));
    let work = || {
        while let n = next.fetch_add(1, Relaxed)
            && n < count
            && failures.lock().len() < 3
        {
            let failure = simulate(&plot(n)).err();
            failures.lock().extend(failure.map(|error| format!("{error:#}")));
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get())
            .for_each(|_| drop(scope.spawn(work)))
    });
    assert!(
        failures.lock().is_empty(),
        "an invariant is broken:\n{}",
        failures.lock().join("\n\n")
    );
}

#[test]
fn seeded_faults_break_no_invariant() {
    let number =
        |name, usual| std::env::var(name).map_or(usual, |text: String| text.parse().unwrap());
    let first = number("SEED", 0);
    simulate_all(number("SEEDS", 200), |n| plot(first + n));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1..8 {
        assert!(
            simulate(&plot(seed)).unwrap() == simulate(&plot(seed)).unwrap(),
            "seed {seed} gave two runs"
        );
    }
}

#[test]
fn a_failure_or_a_death_at_any_call_breaks_no_invariant() {
    let mut plots = Vec::new();
    for (flow, (workers, lambdas)) in FLOWS
        .into_iter()
        .filter(|flow| *flow != Flow::Changes)
        .flat_map(|flow| [(flow, (1, 0)), (flow, (0, 1))])
    {
        let weather = Weather {
            outages: vec![(Part::Dependency, Duration::ZERO..8 * SECOND)],
            ..Weather::default()
        };
        let size = match flow {
            Flow::Outage | Flow::Limits => 4,
            Flow::Steering => 3,
            Flow::PagedBatch
            | Flow::FileBatch
            | Flow::FollowUps
            | Flow::Mixed
            | Flow::Waits
            | Flow::Debounce => 1,
            _ => 2,
        };
        let mixed = Settings { spacing: Some(7 * SECOND), slots: Some(1), ..Settings::default() };
        let calm = Plot { seed: 1, flows: vec![flow], size, mixed, workers, lambdas, weather };
        let calls = simulate(&calm).unwrap().busy_calls;
        assert!(calls.len() >= 5, "{flow:?} made only {} calls", calls.len());
        let faults = calls.into_iter().flat_map(|call| {
            [Fault::Before, Fault::After, Fault::Death].map(|fault| Some((call, fault)))
        });
        plots.extend(faults.map(|planned| Plot {
            weather: Weather { planned, ..calm.weather.clone() },
            ..calm.clone()
        }));
    }
    println!("{} crash points", plots.len());
    simulate_all(plots.len() as u64, |n| plots[n as usize].clone());
}
