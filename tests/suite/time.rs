//! Delays, expiry, cron and unique jobs.

use std::time::Duration;

use jobwick::engine::{Accepted, Pausable};
use jobwick::job::Envelope;
use jobwick::time::Period;

use crate::support::*;

on_every_backend!(
    a_delay_of_any_length_is_never_early_and_barely_late,
    a_delayed_job_can_be_listed_and_cancelled,
    a_firing_happens_once_however_many_workers_tick,
    an_interval_fires_on_its_times_and_catches_up_once,
    a_unique_key_holds_while_its_job_waits_or_runs,
);

const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nbreaker = false\n";

fn delayed(world: &World, path: &str, delay: Duration) -> Envelope {
    let mut job = world.ping("drill", path);
    job.schedule(world.now() + delay);
    job
}

async fn a_delay_of_any_length_is_never_early_and_barely_late(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}[jobs.spawn]\nplugin = \"@probe\"")).await;
    world.clock.stop();
    for (round, delay) in
        [2 * SECOND, 15 * MINUTE, 16 * MINUTE, 5 * DAY, 365 * DAY].into_iter().enumerate()
    {
        let payload = json!({ "ping": world.site.url("/job") });
        world
            .send_all([
                delayed(&world, "/job", delay),
                world.job(
                    "spawn",
                    json!({ "job": "drill", "payload": payload, "delay": delay.as_secs() }),
                ),
            ])
            .await;
        world
            .send_raw(json!({ "job": "drill", "payload": payload, "delay": delay.as_secs() }))
            .await;
        world.pass(delay - SECOND, 2).await;
        assert_eq!(world.site.hits("/job"), 3 * round, "{delay:?} was cut short");
        world.pass(2 * SECOND, 1).await;
        assert_eq!(world.site.hits("/job"), 3 * round + 3, "{delay:?} was overrun");
    }
    assert!(world.is_empty().await && world.jobs_in(State::Scheduled).await.is_empty());
}

async fn a_delayed_job_can_be_listed_and_cancelled(backend: Backend) {
    let world = World::new(backend, DRILL).await;
    let soon = world.send(delayed(&world, "/cancelled", MINUTE)).await;
    let far = world
        .send(Envelope { unique: Some("key".into()), ..delayed(&world, "/cancelled", 5 * DAY) })
        .await;
    let kept = world.send(delayed(&world, "/kept", 5 * DAY)).await;
    let listed = world.admin().delayed(&Default::default(), &Default::default()).await.unwrap();
    assert!(listed.items.iter().map(|job| &job.id).eq([&soon, &far, &kept]));
    for id in [&soon, &far] {
        world.admin().cancel_scheduled(id).await.unwrap();
    }
    assert_eq!(
        world
            .try_send(Envelope { unique: Some("key".into()), ..world.ping("drill", "/kept") })
            .await,
        Accepted::New
    );
    world.pass(6 * DAY, 3).await;
    assert_eq!(
        (world.site.hits("/cancelled"), world.site.hits("/kept"), world.is_empty().await),
        (0, 2, true)
    );
    assert_has(
        world.admin().cancel_scheduled(&kept).await.unwrap_err(),
        "may have started already",
    );
}

#[tokio::test]
async fn waiting_timers_cost_a_tick_nothing() {
    let world = World::embedded(DRILL).await;
    world.clock.stop();
    let tick = async || {
        let before = world.spy.calls("store");
        world.engine.tick(Duration::ZERO).await.unwrap();
        world.spy.calls("store") - before
    };
    // The first tick also cares for batches and breakers.
    tick().await;
    let idle = tick().await;
    world.send_all((0..3000).map(|n| delayed(&world, "/job", DAY + n * MINUTE))).await;
    assert_eq!(tick().await, idle);
}

#[tokio::test]
async fn a_job_that_is_too_old_fails_unrun_and_can_be_retried() {
    let world = World::embedded(&format!("{DRILL}expire = '1h'")).await;
    world
        .send_all([
            world.ping("drill", "/old"),
            Envelope { expire: Some(Period(DAY)), ..world.ping("drill", "/patient") },
            delayed(&world, "/due", 90 * MINUTE),
        ])
        .await;
    world.clock.advance(2 * HOUR);
    world.drain().await;
    assert_eq!(
        (
            world.failure_kinds().await,
            world.site.hits("/old"),
            world.site.hits("/patient"),
            world.site.hits("/due")
        ),
        (vec![Kind::Expired], 0, 1, 1)
    );
    world.engine.failed.retry(&world.failures().await).await.unwrap();
    world.drain().await;
    assert_eq!(world.site.hits("/old"), 1);
}

fn schedule(cron: &str, more: &str) -> String {
    format!(
        "{DRILL}[[schedules]]\njob = 'drill'\ncron = '{cron}'\npayload = {{ ping = '@site/job' }}\n{more}"
    )
}

async fn a_firing_happens_once_however_many_workers_tick(backend: Backend) {
    let world = World::new(backend, &schedule("* * * * *", "")).await;
    world.clock.set("2030-01-01T00:00:30Z");
    let others = [world.another_engine().await, world.another_engine().await];
    for minute in 0..=5 {
        // One of them looks ahead, as a Lambda does.
        let ticks = tokio::join!(
            others[0].tick(Duration::ZERO),
            others[1].tick(90 * SECOND),
            world.drain()
        );
        assert!(ticks.0.is_ok() && ticks.1.is_ok());
        world.drain().await;
        assert_eq!(world.site.hits("/job"), minute);
        world.clock.advance(MINUTE);
    }
}

#[tokio::test]
async fn downtime_gives_one_catch_up_run() {
    let world = World::embedded(&schedule("*/5 * * * *", "overlap = true")).await;
    world.clock.set("2030-01-01T00:01:00Z");
    world.pass(3 * DAY, 1).await;
    assert_eq!(world.site.hits("/job"), 1);
    world.pass(10 * MINUTE, 2).await;
    assert_eq!(world.site.hits("/job"), 3);
}

#[tokio::test]
async fn both_daylight_saving_changes_are_right() {
    // In London, 01:30 does not exist on 31 March 2030, and exists twice on 27 October.
    for (cron, start, expected) in [
        ("30 1 * * *", "2030-03-30T23:10:00Z", vec!["01:10"]),
        ("30 1 * * *", "2030-10-26T23:10:00Z", vec!["00:30"]),
        ("30 * * * *", "2030-10-26T23:10:00Z", vec!["23:30", "00:30", "01:30", "02:30"]),
        ("0 3 * * *", "2030-03-30T23:10:00Z", vec!["02:10"]),
    ] {
        let world = World::embedded(&schedule(cron, "timezone = 'Europe/London'")).await;
        world.clock.set(start);
        let mut fired = Vec::new();
        for _ in 0..12 {
            world.pass(20 * MINUTE, 1).await;
            fired.resize(world.site.hits("/job"), world.now().to_string()[11..16].to_owned());
        }
        assert_eq!(fired, expected, "{cron} from {start}");
    }
}

#[tokio::test]
async fn a_firing_is_skipped_while_the_last_one_or_its_batch_is_unfinished() {
    let jobs = ["walk", "double", "sum"].map(|job| format!("[jobs.{job}]\nplugin = \"@probe\"\nhttp = ['@site']\nvars = {{ sink = '@site/sum' }}\n")).concat();
    let world = World::embedded(&(jobs + "[[schedules]]\njob = 'walk'\ncron = '0 * * * *'\npayload = { data = 25 }\noverlap_timeout = '1d'")).await;
    let (members, batches) =
        (Pausable::Job("double".into()), async || world.batch_names().await.len());
    world.clock.set("2030-01-01T00:30:00Z");
    world.engine.switchboard.pause(&members).await.unwrap();
    world.pass(5 * HOUR, 5).await;
    assert_eq!(batches().await, 1);
    // However it is stuck, it does not block the schedule for good.
    world.pass(21 * HOUR, 3).await;
    assert_eq!(batches().await, 2);
    world.engine.switchboard.resume(&members).await.unwrap();
    world.pass(HOUR, 6).await;
    assert_eq!((batches().await, world.site.hits("/sum")), (3, 3));
}

async fn a_unique_key_holds_while_its_job_waits_or_runs(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 2")).await;
    let unique = |path, period| Envelope {
        unique: Some(format!("key é {path}")),
        unique_for: period,
        ..world.ping("drill", path)
    };
    let send = async |path, period| world.try_send(unique(path, period)).await;
    world.site.always("/bad", Reply::status(500));
    let raced = futures::future::join_all((0..5).map(|_| send("/good", None))).await;
    assert_eq!(raced.iter().filter(|accepted| **accepted == Accepted::New).count(), 1);
    let bad = world.send(unique("/bad", None)).await;
    world.send(unique("/timed", Some(Period(HOUR)))).await;
    world.drain().await;

    assert_eq!(
        (send("/good", None).await, send("/bad", None).await),
        (Accepted::New, Accepted::Duplicate(bad))
    );
    world.send_raw(json!({ "job": "drill", "unique": "key é /bad", "payload": { "ping": world.site.url("/foreign") } })).await;
    world.pass(MINUTE, 1).await;
    assert_eq!((send("/bad", None).await, world.site.hits("/foreign")), (Accepted::New, 0));
    assert_ne!(send("/timed", Some(Period(HOUR))).await, Accepted::New);
    world.clock.advance(HOUR);
    assert_eq!(send("/timed", Some(Period(HOUR))).await, Accepted::New);
}

#[tokio::test]
async fn a_claim_whose_send_failed_is_sent_by_the_tick() {
    let world = World::embedded(DRILL).await;
    world.spy.set_down("send default", true);
    world.send(Envelope { unique: Some("key".into()), ..world.ping("drill", "/job") }).await;
    world.spy.set_down("send default", false);
    assert!(!world.is_empty().await);
    world.pass(3 * MINUTE, 3).await;
    assert_eq!(world.site.hits("/job"), 1);
}

#[tokio::test]
async fn timers_that_cannot_be_sent_hold_up_no_others() {
    let config = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\n[jobs.stuck]\nplugin = \"@drill\"\nqueue = 'gone'";
    let world = World::embedded(config).await;
    for (job, hours) in [("stuck", 1); 150].into_iter().chain([("drill", 2); 8]) {
        let mut job = world.ping(job, "/job");
        job.schedule(world.now() + hours * HOUR);
        world.send(job).await;
    }
    world.spy.set_down("send gone", true);
    world.pass(3 * HOUR, 1).await;
    assert_eq!(world.site.hits("/job"), 8);
}

async fn an_interval_fires_on_its_times_and_catches_up_once(backend: Backend) {
    let schedule = "[[schedules]]\njob = 'drill'\nevery = '2s'\npayload = { ping = '@site/job' }";
    let world = World::new(backend, &format!("{DRILL}{schedule}")).await;
    world.clock.stop();
    let other = world.another_engine().await;
    for _ in 0..10 {
        other.tick(Duration::ZERO).await.unwrap();
        world.pass(SECOND, 1).await;
    }
    assert_eq!(world.site.hits("/job"), 5);
    world.pass(HOUR, 1).await;
    assert_eq!(world.site.hits("/job"), 6);
    assert_eq!(world.engine.status().await.unwrap().schedules[0].cron, "every 2s");
}
