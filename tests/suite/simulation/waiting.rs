//! What a backlog costs while it waits, and how well it uses its limit. Simulated time makes these
//! exact, on a worker and on Lambda.

use std::sync::Arc;
use std::time::Duration;

use jobwick::engine::Pausable;
use jobwick::job::{Envelope, json};
use jobwick::time::{HOUR, MINUTE, SECOND};

use super::ledger::Script;
use super::link::{Part, Universe, Weather};
use super::mixed::Settings;
use super::{cast, on_simulated_time};

const MIXED: &str = "mixed";

async fn with_backlog(
    settings: Settings,
    weather: Weather,
    jobs: u32,
    millis: u64,
) -> Arc<Universe> {
    let universe = Universe::new(1, &[], settings, weather);
    let job = |turn| {
        let payload = json(&Script { millis, turn, ..Script::default() });
        cast::checked(&universe, Envelope::new(MIXED, payload, universe.now()))
    };
    let sent = universe.boot(true).1.producer.send_many((0..jobs).map(job).collect()).await;
    assert!(sent.iter().all(Result::is_ok));
    universe
}

fn start(universe: &Arc<Universe>, on_lambda: bool) {
    for _ in 0..3 {
        match on_lambda {
            true => tokio::spawn(cast::mapping(
                universe.clone(),
                universe.config().topology().get("default").unwrap().clone(),
            )),
            false => tokio::spawn(cast::worker(universe.clone())),
        };
    }
    if on_lambda {
        tokio::spawn(cast::scheduler(universe.clone()));
    }
}

fn succeeded(universe: &Universe) -> usize {
    universe
        .state
        .lock()
        .ledger
        .runs
        .iter()
        .filter(|run| matches!(run.ended, Some((_, "ok"))))
        .count()
}

/// How long it takes from now.
async fn until_succeeded(universe: &Universe, count: usize) -> Duration {
    let began = universe.age();
    while succeeded(universe) < count {
        assert!(universe.age() - began < 3 * HOUR, "only {} succeeded", succeeded(universe));
        tokio::time::sleep(SECOND / 10).await;
    }
    universe.age() - began
}

fn most_deliveries(universe: &Universe) -> usize {
    universe.state.lock().ledger.deliveries.values().copied().max().unwrap()
}

#[test]
fn a_paused_backlog_costs_the_same_whatever_its_size_and_flows_when_it_is_resumed() {
    for on_lambda in [false, true] {
        let calls_while_paused = [20, 400].map(|jobs| {
            on_simulated_time(async {
                let universe = with_backlog(Settings::default(), Weather::default(), jobs, 1).await;
                let (switchboard, what) =
                    (universe.boot(true).1.switchboard.clone(), Pausable::Job(MIXED.into()));
                switchboard.pause(&what).await.unwrap();
                start(&universe, on_lambda);
                tokio::time::sleep(5 * MINUTE).await;
                let before = universe.state.lock().busy_calls.len();
                tokio::time::sleep(20 * MINUTE).await;
                let calls = universe.state.lock().busy_calls.len() - before;

                switchboard.resume(&what).await.unwrap();
                let first = until_succeeded(&universe, 1).await;
                assert!(first <= if on_lambda { 62 * SECOND } else { 2 * SECOND }, "{first:?}");
                until_succeeded(&universe, jobs as usize).await;
                assert_eq!(most_deliveries(&universe), 2);
                calls
            })
        });
        assert!(calls_while_paused[1] < calls_while_paused[0] * 3 / 2, "{calls_while_paused:?}");
    }
}

#[test]
fn an_old_backlog_uses_nine_tenths_of_its_limit() {
    let slots = |slots| Settings { slots: Some(slots), ..Settings::default() };
    let rate = |spacing| Settings { spacing: Some(spacing), ..Settings::default() };
    for (settings, jobs, millis, ideal) in [
        (slots(2), 300, 200, 30 * SECOND),
        (slots(1), 60, 4000, 240 * SECOND),
        (rate(SECOND / 10), 400, 5, 40 * SECOND),
        (rate(20 * SECOND), 40, 5, 780 * SECOND),
        (Settings { slots: Some(2), ..rate(SECOND / 2) }, 120, 300, 60 * SECOND),
        (Settings { slots: Some(1), ..rate(SECOND / 2) }, 100, 1500, 150 * SECOND),
    ] {
        for on_lambda in [false, true] {
            on_simulated_time(async {
                let universe =
                    with_backlog(settings.clone(), Weather::default(), jobs, millis).await;
                tokio::time::sleep(HOUR).await;
                start(&universe, on_lambda);
                let took = until_succeeded(&universe, jobs as usize).await;
                let context = format!("{settings:?}, on Lambda: {on_lambda}");
                // An invocation has few jobs, so its slots pass through the store more often.
                let share = if on_lambda { 0.8 } else { 0.9 };
                assert!(
                    (ideal.mul_f64(0.98)..ideal.div_f64(share)).contains(&took),
                    "{took:?} for {context}"
                );
                let lines =
                    usize::from(settings.slots.is_some()) + usize::from(settings.spacing.is_some());
                assert!(
                    most_deliveries(&universe) <= 1 + 2 * lines,
                    "{} for {context}",
                    most_deliveries(&universe)
                );
            });
        }
    }
}

#[test]
fn a_raised_limit_takes_effect_at_once() {
    let rate = |spacing| Settings { spacing: Some(spacing), ..Settings::default() };
    let slots = |slots| Settings { slots: Some(slots), ..Settings::default() };
    for (before, after, millis, least) in [
        (rate(HOUR), rate(SECOND / 20), 1, 10),
        // No more than one worker has room for, since one may fetch them all.
        (slots(1), slots(4), 25_000, 4),
        (rate(HOUR), Settings::default(), 1, 10),
    ] {
        on_simulated_time(async {
            let universe = with_backlog(before, Weather::default(), 100, millis).await;
            start(&universe, false);
            tokio::time::sleep(15 * SECOND).await;
            assert_eq!(universe.state.lock().ledger.runs.len(), 1);
            universe.change_settings(after, Duration::ZERO).await;
            tokio::time::sleep(2 * SECOND).await;
            let started = universe.state.lock().ledger.runs.len();
            assert!(started >= least, "{started} under {:?}", universe.settings());
        });
    }
}

#[test]
fn jobs_flow_within_seconds_of_a_recovery_however_long_the_outage() {
    for (length, on_lambda) in [(SECOND / 3, false), (10 * MINUTE, false), (10 * MINUTE, true)] {
        on_simulated_time(async {
            let weather = Weather {
                outages: vec![(Part::Dependency, Duration::ZERO..length)],
                ..Weather::default()
            };
            let universe =
                with_backlog(Settings { needy: true, ..Settings::default() }, weather, 1000, 1)
                    .await;
            start(&universe, on_lambda);
            tokio::time::sleep(length).await;
            let first = until_succeeded(&universe, 2).await;
            assert!(first <= if on_lambda { MINUTE } else { 2 * SECOND }, "{first:?}");
            let all = until_succeeded(&universe, 1000).await;
            assert!(all <= if on_lambda { 70 * SECOND } else { 25 * SECOND }, "{all:?}");
        });
    }
}

#[test]
fn a_slow_key_does_not_keep_other_keys_from_a_shared_rate() {
    for rate_key in [None, Some("shop")] {
        on_simulated_time(async {
            let settings = Settings {
                spacing: Some(SECOND / 10),
                rate_key,
                slots: Some(1),
                concurrency_key: Some("tenant"),
                ..Settings::default()
            };
            let universe = with_backlog(settings, Weather::default(), 100, 2000).await;
            let quick = |tenant| {
                let payload = json(&Script { millis: 10, tenant, ..Script::default() });
                cast::checked(&universe, Envelope::new(MIXED, payload, universe.now()))
            };
            universe.boot(true).1.producer.send_many((1..=100).map(quick).collect()).await;
            start(&universe, false);
            tokio::time::sleep(20 * SECOND).await;
            let runs = universe.state.lock().ledger.runs.clone();
            let quick = runs.iter().filter(|run| run.script.tenant > 0).count();
            assert!(
                quick == 100 && runs.len() >= 105,
                "{quick} of {} with {rate_key:?}",
                runs.len()
            );
        });
    }
}
