//! A job that waits costs nothing, can be seen and ended, and starts as soon as it may.

use jobwick::engine::Pausable;
use jobwick::job::Envelope;
use jobwick::time::Period;

use crate::support::*;

on_every_backend!(
    a_large_job_is_stored_once_however_long_it_is_paused,
    a_cancelled_batch_leaves_its_line_and_takes_no_turn,
    a_raised_rate_takes_effect_at_once,
    jobs_in_line_are_counted_age_and_expire,
);

on_own_queues!(a_line_keeps_its_order_and_a_newcomer_goes_behind,);

fn drill(settings: &str) -> String {
    format!("[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\n{settings}")
}

fn pings(world: &World, count: usize, path: &'static str) -> Vec<Envelope> {
    (0..count).map(|n| world.ping("drill", &format!("{path}/{n:03}"))).collect()
}

async fn pause(world: &World) {
    world.engine.switchboard.pause(&Pausable::Job("drill".into())).await.unwrap();
}

async fn a_large_job_is_stored_once_however_long_it_is_paused(backend: Backend) {
    let world = World::new(backend, &drill("")).await;
    pause(&world).await;
    let large = json!({ "ping": world.site.url("/job"), "filler": "x".repeat(600_000) });
    world.send_all([world.job("drill", large.clone()), world.job("drill", large)]).await;
    world.pass(DAY, 24).await;
    assert_eq!((world.spy.calls("delivery"), world.in_line().await), (2, 2));
    assert!(world.spy.calls("bytes") < 1_300_000, "{} bytes", world.spy.calls("bytes"));

    world.engine.switchboard.resume(&Pausable::Job("drill".into())).await.unwrap();
    world.drain().await;
    assert_eq!(
        (world.site.hits("/job"), world.spy.calls("delivery"), world.is_empty().await),
        (2, 4, true)
    );
}

async fn a_cancelled_batch_leaves_its_line_and_takes_no_turn(backend: Backend) {
    let world = World::new(backend, &drill("rate = '1/m'")).await;
    world.send_batch("b", None, pings(&world, 60, "/member")).await;
    world.drain().await;
    world.clock.advance(SECOND);
    world.send(world.ping("drill", "/other")).await;
    world.drain().await;
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.drain().await;
    assert_eq!((world.tally("b").await, world.in_line().await), ([60, 1, 0, 59, 0], 1));
    world.pass(MINUTE, 1).await;
    assert_eq!((world.site.hits("/member"), world.site.hits("/other")), (1, 1));
}

async fn a_raised_rate_takes_effect_at_once(backend: Backend) {
    let world = World::new(backend, &drill("rate = '1/h'")).await;
    world.send_all(pings(&world, 40, "/job")).await;
    world.drain().await;
    assert_eq!((world.site.hits("/job"), world.in_line().await), (1, 39));
    world.reload("1/h", "100/s").await;
    world.send(world.ping("drill", "/job/new")).await;
    world.pass(2 * SECOND, 2).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (41, true));
}

async fn jobs_in_line_are_counted_age_and_expire(backend: Backend) {
    for reason in ["paused", "rate", "breaker"] {
        let rate = if reason == "rate" { "rate = '1/d'" } else { "" };
        let world =
            World::new(backend, &drill(&format!("{rate}\n[queues.default]\nmax_age = '10m'")))
                .await;
        world.site.always("/job", Reply::status(if reason == "breaker" { 503 } else { 200 }));
        match reason {
            "paused" => pause(&world).await,
            "rate" => world.send_all(pings(&world, 1, "/job")).await,
            _ => world.send_all(pings(&world, 3, "/job")).await,
        }
        world.pass(MINUTE, 3).await;
        let before = world.in_line().await;
        let brief = |job| Envelope { expire: Some(Period(HOUR)), ..job };
        world
            .send_all(
                pings(&world, 12, "/job").into_iter().map(brief).chain(pings(&world, 5, "/job")),
            )
            .await;

        world.pass(20 * MINUTE, 4).await;
        let status = world.engine.status().await.unwrap();
        let waiting = &status.waiting[0];
        assert_eq!(
            (&*waiting.reason, waiting.count, status.queues[0].waiting),
            (reason, before + 17, before + 17)
        );
        assert!(status.queues[0].oldest_seconds > Some(600), "{waiting:?}");
        assert!(world.site.events().contains(&"stale".into()), "{reason}");

        world.pass(42 * MINUTE, 2).await;
        assert_eq!(
            (world.failure_kinds().await, world.in_line().await),
            (vec![Kind::Expired; 12], before + 5)
        );
    }
}

#[tokio::test]
async fn an_expire_that_is_added_to_the_config_reaches_jobs_in_line() {
    let world = World::embedded(&drill("attempts = 4")).await;
    pause(&world).await;
    world.send_all(pings(&world, 3, "/job")).await;
    world.pass(2 * HOUR, 2).await;
    world.reload("attempts = 4", "expire = '1h'").await;
    world.drain().await;
    assert_eq!(world.failure_kinds().await, [Kind::Expired; 3]);
}

async fn a_line_keeps_its_order_and_a_newcomer_goes_behind(backend: Backend) {
    let world = World::new(backend, &drill("rate = '1/m'")).await;
    for job in pings(&world, 5, "/job") {
        world.send(Envelope { since: world.now(), ..job }).await;
        world.pass(SECOND, 1).await;
    }
    // The newcomer is delivered just as a start is free, before any tick has released the head.
    world.clock.advance(MINUTE);
    world.send(world.ping("drill", "/job/new")).await;
    world.step(&world.engine).await;
    world.pass(5 * MINUTE, 5).await;
    assert_eq!(
        world.site.paths("/job"),
        ["000", "001", "002", "003", "004", "new"].map(|n| format!("/job/{n}"))
    );
}

#[tokio::test]
async fn a_key_finds_its_field_as_a_handler_does() {
    let world = World::embedded(&drill("rate = '1/h'\nrate_key = 'account_id'")).await;
    let job = |(field, value): (&str, Value)| {
        world.job("drill", json!({ field: value, "ping": world.site.url("/job") }))
    };
    let accounts = [
        ("Account ID", json!("1")),
        ("accountId", json!(2)),
        ("ACCOUNT-ID", json!("3")),
        ("account_id", json!(1)),
    ];
    world.send_all(accounts.map(job)).await;
    world.drain().await;
    assert_eq!((world.site.hits("/job"), world.in_line().await), (3, 1));
}

#[tokio::test]
async fn with_the_store_down_a_paused_job_waits_as_a_copy() {
    let world = World::embedded(&drill("")).await;
    pause(&world).await;
    world.drain().await;
    world.send(world.ping("drill", "/job")).await;
    world.spy.set_down("commit", true);
    world.pass(MINUTE, 2).await;
    world.spy.set_down("commit", false);
    world.pass(2 * MINUTE, 1).await;
    assert_eq!((world.site.hits("/job"), world.in_line().await), (0, 1));
}

#[tokio::test]
async fn rates_and_schedules_go_on_when_a_clock_that_was_ahead_is_put_right() {
    let schedule = "[jobs.tick]\nplugin = \"@drill\"\nhttp = ['@site']\n[[schedules]]\njob = 'tick'\ncron = '* * * * *'\npayload = { ping = '@site/cron' }";
    for restarts in [false, true] {
        let mut world = World::embedded(&drill(&format!("rate = '1/m'\n{schedule}"))).await;
        world.clock.set("2030-01-01T13:00:30Z");
        world.send_all(pings(&world, 20, "/job")).await;
        world.pass(2 * MINUTE, 2).await;
        let before = (world.site.hits("/job"), world.site.hits("/cron"));
        world.clock.set("2030-01-01T12:02:30Z");
        if restarts {
            world.engine = world.another_engine().await;
        }
        world.pass(3 * MINUTE, 3).await;
        assert_eq!(
            (world.site.hits("/job") - before.0, world.site.hits("/cron") - before.1),
            (4, 3)
        );
    }
}

#[tokio::test]
async fn open_batches_add_nothing_to_a_tick_and_old_ones_go_many_at_a_time() {
    let world = World::embedded(&format!("{}[jobs.free]\nplugin = \"@drill\"", drill(""))).await;
    pause(&world).await;
    let mut costs = Vec::new();
    for batches in [0..10, 10..100] {
        for n in batches {
            world.send_batch(&format!("open-{n}"), None, pings(&world, 1, "/job")).await;
        }
        world.pass(3 * MINUTE, 1).await;
        world.clock.advance(20 * SECOND);
        let before = world.spy.calls("store");
        world.engine.tick_timed(std::time::Duration::ZERO).await.unwrap();
        costs.push(world.spy.calls("store") - before);
    }
    assert!(costs.iter().all(|calls| *calls < 40), "{costs:?}");

    for n in 0..30 {
        world.send_batch(&format!("old-{n}"), None, [world.job("free", json!({}))]).await;
    }
    world.pass(31 * DAY, 1).await;
    assert_eq!(world.batch_names().await.len(), 100);
}

#[tokio::test]
async fn status_says_what_waits_and_why() {
    let folder = Folder::embedded(&drill("rate = '1/h'")).await;
    folder.write("jobs.jsonl", "{}\n".repeat(5));
    folder.ok("send drill --from jobs.jsonl").await;
    let _worker = folder.start("work");
    eventually("four are in line", async || {
        folder.json("status").await[0]["queues"][0]["waiting"] == 4
    })
    .await;
    assert_has(folder.ok("status").await, "drill: 4 jobs in line for their rate");
}
