//! Attempts, backoff, the DLQ, and the ways in which a job could get lost between them.

use std::time::Duration;

use jobwick::backend::{Queue, Settlement};
use jobwick::engine::Capacity;
use jobwick::job::Envelope;

use jobwick::job::RunnerState;

use crate::support::*;

on_every_backend!(
    a_plain_job_without_history_makes_no_store_call,
    attempts_keep_to_the_backoff_and_end_in_the_store,
    receives_are_not_attempts,
    a_default_job_outlasts_a_long_outage_even_with_the_store_down,
    an_exhausted_job_stays_until_the_dlq_has_it,
    a_job_that_kills_its_worker_is_redriven,
    long_waits_are_kept_without_a_refused_call,
    a_job_retried_by_hand_can_fail_again,
    a_message_with_no_room_left_is_retried_and_stored_whole,
    fifo_order_holds_through_retries_and_spares_other_groups,
    bad_messages_are_stored_intact,
);

const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nbreaker = false\n";

async fn a_plain_job_without_history_makes_no_store_call(backend: Backend) {
    let config = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nhistory = false";
    let world = World::new(backend, config).await;
    // The shared switches are read on an interval, which a stopped clock never ends.
    world.clock.stop();
    world.send(world.ping("drill", "/first")).await;
    world.step(&world.engine).await;
    let before = world.spy.calls("store");
    world.send_all((0..30).map(|_| world.ping("drill", "/job"))).await;
    while world.step(&world.engine).await {}
    assert_eq!((world.site.hits("/job"), world.spy.calls("store") - before), (30, 0));
}

async fn attempts_keep_to_the_backoff_and_end_in_the_store(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 4\nbackoff = ['1m', '10m']")).await;
    world.clock.stop();
    world.site.always("/job", Reply::status(500));
    let id = world.send(world.ping("drill", "/job")).await;
    world.drain().await;
    for (attempt, backoff) in [(1, MINUTE), (2, 10 * MINUTE), (3, 10 * MINUTE)] {
        world.pass(backoff - SECOND, 1).await;
        assert_eq!(world.site.hits("/job"), attempt, "it ran early");
        world.pass(backoff / 4 + 2 * SECOND, 1).await;
        assert_eq!(world.site.hits("/job"), attempt + 1, "the jitter is over a quarter");
    }
    let failed = world.failure(&id).await;
    assert_eq!(
        (failed.job.state.attempts, world.engine.failed.history(&failed).await.unwrap().len()),
        (4, 4)
    );
    assert_has(&failed.failure().error, "answered 500");
    assert!(world.is_empty().await);
    assert_eq!(world.site.alerts(), ["failed drill 1"]);
}

/// Receives every ready message and drops it, as a killed worker or a throttled Lambda does.
async fn lose(world: &World) -> usize {
    let lost = world.receive("default").await.len();
    world.clock.advance(MINUTE);
    lost
}

async fn receives_are_not_attempts(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 3")).await;
    world.site.always("/job", Reply::status(500));
    world.send(world.ping("drill", "/job")).await;
    for _ in 0..5 {
        assert_eq!(lose(&world).await, 1);
    }
    world.pass(5 * MINUTE, 5).await;
    assert_eq!((world.site.hits("/job"), world.failures().await[0].job.state.attempts), (3, 3));
}

async fn a_default_job_outlasts_a_long_outage_even_with_the_store_down(backend: Backend) {
    for store_fails_after in [None, Some(0), Some(2)] {
        let world = World::new(backend, DRILL).await;
        world.site.always("/job", Reply::status(503));
        world.send(world.ping("drill", "/job")).await;
        for minute in 0..20 {
            world.spy.set_down("store", store_fails_after.is_some_and(|after| minute >= after));
            world.pass(MINUTE, 1).await;
        }
        let during = world.site.hits("/job");
        assert!((2..=8).contains(&during), "{during} attempts in 20 minutes");
        world.site.always("/job", Reply::status(200));
        world.spy.set_down("store", false);
        world.pass(30 * MINUTE, 6).await;
        assert_eq!(
            (world.site.hits("/job"), world.failures().await.len(), world.is_empty().await),
            (during + 1, 0, true)
        );
    }
}

#[tokio::test]
async fn with_the_store_down_a_copy_carries_the_attempts_and_the_wait() {
    let world = World::embedded(&format!("{DRILL}attempts = 3\nbackoff = '40m'")).await;
    world.site.always("/job", Reply::status(500));
    world.send(world.ping("drill", "/job")).await;
    world.spy.set_down("store", true);
    world.pass(39 * MINUTE, 13).await;
    assert_eq!(world.site.hits("/job"), 1);
    world.pass(3 * HOUR, 36).await;
    world.spy.set_down("store", false);
    world.pass(2 * MINUTE, 1).await;
    assert_eq!((world.site.hits("/job"), world.failures().await[0].job.state.attempts), (3, 3));
}

async fn an_exhausted_job_stays_until_the_dlq_has_it(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 2")).await;
    world.site.always("/job", Reply::status(500));
    world.send(world.ping("drill", "/job")).await;
    world.spy.set_down("send dlq", true);
    world.pass(5 * MINUTE, 5).await;
    assert_eq!(
        (world.spy.state("default").await.unwrap().total(), world.failures().await.len()),
        (1, 0)
    );
    world.spy.set_down("send dlq", false);
    world.pass(20 * MINUTE, 1).await;
    assert_has(&world.failures().await[0].failure().error, "answered 500");
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (2, true));
}

async fn a_job_that_kills_its_worker_is_redriven(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 1")).await;
    world.send(world.ping("drill", "/job")).await;
    while lose(&world).await > 0 {}
    world.drain().await;
    assert_eq!(world.failure_kinds().await, [Kind::Redriven]);
    assert_has(&world.site.posted("/alert")[0]["text"], "no error was recorded");
}

#[tokio::test]
async fn deferrals_do_not_let_a_killer_live_for_ever() {
    let world = World::embedded(&format!("{DRILL}attempts = 1")).await;
    world.send(world.ping("drill", "/job")).await;
    for _ in 0..25 {
        if lose(&world).await == 0 {
            break;
        }
        // A worker that is stopping defers it, which resets the queue's own count.
        let (room, deliveries) = (Capacity::for_jobs(1), world.receive("default").await);
        room.close();
        assert_eq!(
            world.engine.processor.process("default", &deliveries[0], room.permit()).await,
            Settlement::Delete
        );
        world.spy.delete("default", vec![deliveries[0].receipt.clone()]).await;
    }
    world.drain().await;
    assert_eq!((world.failure_kinds().await, world.site.hits("/job")), (vec![Kind::Redriven], 0));
}

#[tokio::test]
async fn suspects_run_one_at_a_time_and_stop_no_other_job() {
    let world = World::embedded(DRILL).await;
    let release = tokio_util::sync::CancellationToken::new();
    world.site.always("/suspect", Reply::status(200).held(&release));
    let suspect = || Envelope {
        state: RunnerState { lost: 3, ..Default::default() },
        ..world.ping("drill", "/suspect")
    };
    world.send_all([suspect(), suspect()]).await;
    let watch = async {
        eventually("a suspect runs", async || world.site.hits("/suspect") > 0).await;
        eventually("the other steps back", async || world.spy.calls("send default") > 1).await;
        world.send(world.ping("drill", "/neighbour")).await;
        eventually("the neighbour runs", async || world.site.hits("/neighbour") == 1).await;
        assert_eq!(world.site.hits("/suspect"), 1);
        release.cancel();
    };
    let worker = jobwick::worker::Worker::new(world.engine.clone(), 2, true);
    tokio::join!(worker.run(), watch).0.unwrap();
    assert_eq!(world.site.hits("/suspect"), 2);
}

async fn long_waits_are_kept_without_a_refused_call(backend: Backend) {
    for wait in [12 * HOUR, 3 * DAY, 20 * DAY] {
        let world = World::new(backend, DRILL).await;
        world.site.at_first(
            "/job",
            1,
            Reply::status(500).header("retry-after", wait.as_secs().to_string()),
        );
        world.send(world.ping("drill", "/job")).await;
        world.pass(wait - MINUTE, 3).await;
        assert_eq!((world.site.hits("/job"), world.spy.calls("delivery")), (1, 1));
        world.pass(wait / 4 + 16 * MINUTE, 2).await;
        assert_eq!((world.site.hits("/job"), world.is_empty().await), (2, true));
    }
}

#[tokio::test]
async fn a_failed_visibility_call_cannot_cut_a_backoff_short() {
    let world = World::embedded(&format!("{DRILL}backoff = '1h'")).await;
    world.site.at_first("/job", 1, Reply::status(500));
    world.spy.set_down("hide", true);
    world.send(world.ping("drill", "/job")).await;
    world.pass(59 * MINUTE, 10).await;
    assert_eq!(world.site.hits("/job"), 1);
    world.pass(17 * MINUTE, 2).await;
    assert_eq!(world.site.hits("/job"), 2);
}

#[tokio::test]
async fn a_queue_that_redrives_early_cannot_cut_the_attempts_short() {
    // The queue was set up for one attempt, and the config has since come to allow forty.
    let world = World::embedded(&format!("{DRILL}attempts = 1")).await;
    let text = world.project.source.text.replace("attempts = 1", "attempts = 40\nbackoff = '1s'");
    let config = jobwick::config::Source { text, ..world.project.source.clone() }
        .parse(&Default::default())
        .unwrap();
    let old = world.engine.setup();
    world.engine.reload(jobwick::engine::Setup { config: config.into(), ..(*old).clone() });
    world.site.always("/job", Reply::status(500));
    world.send(world.ping("drill", "/job")).await;
    world.pass(100 * SECOND, 50).await;
    assert_eq!((world.site.hits("/job"), world.failures().await[0].job.state.attempts), (40, 40));
}

#[tokio::test]
async fn snoozing_costs_no_attempt() {
    let world = World::embedded(&format!("{DRILL}attempts = 1")).await;
    world.send(world.job("drill", json!({ "do": "snooze", "ping": world.site.url("/job") }))).await;
    world.pass(100 * SECOND, 50).await;
    assert!(world.site.hits("/job") > 50);
    assert_eq!((world.failures().await.len(), world.is_empty().await), (0, false));
}

async fn a_job_retried_by_hand_can_fail_again(backend: Backend) {
    let world = World::new(backend, DRILL).await;
    let id = world.send(world.job("drill", json!({ "do": "permanent" }))).await;
    world.drain().await;
    let first = world.failures().await;
    // The second failure is stored before the retry removes the first.
    world.send(world.engine.failed.revived(&first[0]).unwrap()).await;
    world.drain().await;
    world.engine.failed.forget(&first).await.unwrap();
    assert_eq!(world.failure(&id).await.job.state.run, 1);
    assert_eq!(world.engine.status().await.unwrap().failed, 1);
}

#[tokio::test]
async fn twins_are_stored_once_but_two_jobs_with_one_id_are_both_kept() {
    let world = World::embedded(DRILL).await;
    for message in ["twin", "twin", "another"] {
        world.send_raw(json!({ "id": "order-7", "job": "drill", "payload": { "do": "permanent", "message": message } })).await;
        world.drain().await;
    }
    assert_eq!((world.failures().await.len(), world.engine.status().await.unwrap().failed), (2, 2));
}

async fn a_message_with_no_room_left_is_retried_and_stored_whole(backend: Backend) {
    let world = World::new(backend, &format!("{DRILL}attempts = 2\nbackoff = '1d'")).await;
    let body = |padding: usize| json!({ "job": "drill", "payload": { "do": "fail", "padding": "x".repeat(padding) } });
    let body = body((1 << 20) - body(0).to_string().len());
    world.send_raw(&body).await;
    world.pass(2 * DAY, 2).await;
    let failed = &world.failures().await[0];
    let payload = body["payload"].to_string();
    assert!(failed.job.state.attempts == 2 && failed.job.payload.get() == payload);
    assert!(world.engine.failed.retry(&world.failures().await).await.unwrap()[0].is_ok());
    world.pass(2 * DAY, 2).await;
    assert_eq!(world.failures().await[0].job.state.run, 1);
}

async fn fifo_order_holds_through_retries_and_spares_other_groups(backend: Backend) {
    let world =
        World::new(backend, &format!("{DRILL}queue = 'ordered'\n[queues.ordered]\nfifo = true"))
            .await;
    world.site.at_first("/job/a1", 2, Reply::status(500));
    let grouped = |name: &str| Envelope {
        group: Some(name[..1].into()),
        ..world.ping("drill", &format!("/job/{name}"))
    };
    let mut delayed = grouped("b3");
    delayed.schedule(world.now() + 90 * SECOND);
    world.send_all(["a1", "b1", "a2", "b2"].map(grouped).into_iter().chain([delayed])).await;
    world.drain().await;
    assert_eq!(
        (world.site.paths("/job/a"), world.site.hits("/job/b")),
        (vec!["/job/a1".to_owned()], 2)
    );
    world.pass(2 * MINUTE, 4).await;
    assert_eq!(world.site.paths("/job/a"), ["/job/a1", "/job/a1", "/job/a1", "/job/a2"]);
    assert_eq!(world.site.paths("/job/b"), ["/job/b1", "/job/b2", "/job/b3"]);
}

async fn bad_messages_are_stored_intact(backend: Backend) {
    let world = World::new(backend, DRILL).await;
    let bodies = [
        "not JSON <é>",
        "[1]",
        r#"{"v":1,"id":"a","job":"drill","paylod":{}}"#,
        r#"{"v":3,"job":"drill"}"#,
        r#"{"job":"gone","payload":1.10,"x":1}"#,
        r#"{"job":"lost"}"#,
    ];
    for body in bodies {
        world.send_raw(body).await;
    }
    world.pass(11 * MINUTE, 1).await;
    let mut stored: Vec<_> = world
        .failures()
        .await
        .iter()
        .map(|failed| (failed.failure().body.clone().unwrap(), failed.failure().error.kind))
        .collect();
    stored.sort_by_key(|(body, _)| bodies.iter().position(|sent| sent == body));
    assert!(stored.iter().map(|(body, _)| body).eq(bodies));
    assert!(
        stored
            .iter()
            .map(|(_, kind)| *kind)
            .eq([Kind::BadMessage; 4].into_iter().chain([Kind::UnknownJob; 2]))
    );
    let mut alerts = world.site.alerts();
    alerts.sort();
    assert_eq!(alerts, ["failed bad-message 4", "failed unknown-job 2"]);
}

#[tokio::test]
async fn follow_ups_are_sent_only_on_success_and_keep_their_ids() {
    let world = World::embedded(&format!("{DRILL}[jobs.spawn]\nplugin = \"@probe\"")).await;
    let spawn = |fail| {
        world.job(
            "spawn",
            json!({ "job": "drill", "payload": { "do": "permanent" }, "count": 2, "fail": fail }),
        )
    };
    world.send(spawn(true)).await;
    world.drain().await;
    assert_eq!(world.failures().await.len(), 1);

    // The parent runs twice. Its two children fail twice each, and are stored once each.
    let parent = spawn(false);
    world.send_all([parent.clone(), parent]).await;
    world.drain().await;
    assert_eq!(world.failures().await.len(), 3);
}

#[tokio::test]
async fn an_endless_chain_stops_at_the_depth_limit_and_a_slow_one_does_not() {
    let world = World::embedded("max_depth = 45\n[jobs.hop]\nplugin = \"@probe\"\nhttp = ['@site']\n[jobs.spawn]\nplugin = \"@probe\"").await;
    world
        .send_all([
            world.job("hop", json!({ "left": 40, "ping": world.site.url("/end") })),
            world.job("hop", json!({})),
        ])
        .await;
    let later = json!({ "job": "hop", "delay": 60, "payload": { "left": 40, "ping": world.site.url("/end") } });
    world
        .send(Envelope {
            state: RunnerState { depth: 44, ..Default::default() },
            ..world.job("spawn", later)
        })
        .await;
    world.pass(2 * MINUTE, 1).await;
    assert_eq!((world.site.hits("/end"), world.failure_kinds().await), (2, vec![Kind::Depth]));
    assert_eq!(world.site.alerts(), ["failed hop 1"]);
}

#[tokio::test]
async fn a_job_that_is_half_way_to_sqs_retention_raises_an_alert_and_is_renewed() {
    let world = World::new(Backend::Aws, DRILL).await;
    world.site.at_first("/job", 1, Reply::status(500));
    world.send(world.ping("drill", "/job")).await;
    world.clock.advance(7 * DAY);
    world.drain().await;
    assert_eq!(world.site.events(), ["stale"]);
    world.clock.advance(MINUTE);
    let renewed = &world.receive("default").await[0];
    assert!(renewed.receives == 1 && world.now() - renewed.sent < Duration::from_secs(120));
}

#[tokio::test]
async fn a_fifo_fan_out_that_is_cut_off_goes_on_where_it_stopped() {
    let config =
        "queue = 'ordered'\n[queues.ordered]\nfifo = true\n[jobs.spawn]\nplugin = \"@probe\"";
    let world = World::embedded(&format!("{DRILL}{config}")).await;
    world.send(world.job("spawn", json!({ "job": "drill", "count": 1000 }))).await;
    let delivery = world.receive("default").await.remove(0);
    let process = || {
        world.engine.processor.process(
            "default",
            &delivery,
            jobwick::engine::Capacity::for_jobs(1).permit(),
        )
    };
    let halfway = async {
        while world.spy.calls("send ordered") < 5 {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        () = halfway => {}
        _ = process() => unreachable!("it has ten strides to send"),
    }
    process().await;
    // The stride that was cut off may go twice.
    assert!((10..=11).contains(&world.spy.calls("send ordered")));
    let waiting = jobwick::backend::Queue::state(&*world.spy, "ordered").await.unwrap().total();
    assert!((1000..=1100).contains(&waiting), "{waiting}");
}
