//! Of the jobs that are sent for one key in quick succession, only the last runs.

use jobwick::admin::Order;
use tokio_util::sync::CancellationToken;

use crate::support::*;

on_every_backend!(
    a_job_runs_a_set_time_after_the_last_send_and_no_later_than_the_maximum,
    a_backlog_collapses_to_the_last_payload_of_each_key,
    a_send_during_the_run_gets_a_run_of_its_own,
    no_older_payload_starts_after_a_newer_one,
);
on_servers!(one_id_and_one_millisecond_still_leave_the_last_payload);

const JOBS: &str = r#"
    [jobs.index]
    plugin = "@drill"
    http = ['@site']
    debounce = '30s'
    debounce_key = 'document'
    debounce_max = '2m'
"#;

fn edit(world: &World, document: &str, version: u32) -> Value {
    json!({ "document": document, "ping": world.site.url(&format!("/{document}/{version}")) })
}

async fn send(world: &World, document: &str, version: u32) -> String {
    world.send(world.job("index", edit(world, document, version))).await
}

async fn a_job_runs_a_set_time_after_the_last_send_and_no_later_than_the_maximum(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.clock.stop();
    let first = send(&world, "quiet", 1).await;
    world.pass(20 * SECOND, 1).await;
    let second = send(&world, "quiet", 2).await;
    world.pass(29 * SECOND, 2).await;
    let replaced = world.detail(&first).await.job;
    assert_eq!((replaced.state, world.state(&second).await), (State::Cancelled, State::Scheduled));
    assert_has(replaced.reason.unwrap(), &second);
    world.pass(SECOND, 1).await;
    assert_eq!(world.site.paths("/"), ["/quiet/2"]);

    for version in 1..=8 {
        send(&world, "busy", version).await;
        world.pass(25 * SECOND, 5).await;
        assert_eq!(world.site.hits("/busy"), usize::from(version >= 5));
    }
    world.pass(5 * SECOND, 1).await;
    assert_eq!(world.site.paths("/busy"), ["/busy/5", "/busy/8"]);

    let hurried = send(&world, "hurried", 1).await;
    world.drain().await;
    world.steer(Order::RunNow, &hurried).await;
    world.drain().await;
    assert_eq!(world.site.hits("/hurried"), 1);
}

async fn a_backlog_collapses_to_the_last_payload_of_each_key(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.clock.stop();
    let versions = (1..=60).map(|version| world.job("index", edit(&world, "batch", version)));
    world.send_batch("edits", None, versions).await;
    for version in 1..=3 {
        world.send_raw(json!({ "job": "index", "payload": edit(&world, "raw", version) })).await;
        world.clock.advance(HOUR);
    }
    world.pass(MINUTE, 2).await;
    assert_eq!([world.site.paths("/batch"), world.site.paths("/raw")], [["/batch/60"], ["/raw/3"]]);
    assert_eq!(world.tally("edits").await, [60, 1, 0, 59, 0]);
    assert!(world.is_empty().await);
}

async fn a_send_during_the_run_gets_a_run_of_its_own(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let release = CancellationToken::new();
    world.site.at_first("/a/1", 1, Reply::status(200).held(&release));
    send(&world, "a", 1).await;
    let meanwhile = async {
        eventually("it runs", async || world.site.hits("/a/1") == 1).await;
        send(&world, "a", 2).await;
        world.drain().await;
        release.cancel();
    };
    tokio::join!(world.pass(MINUTE, 1), meanwhile);
    world.pass(MINUTE, 1).await;
    assert_eq!(world.site.paths("/a/"), ["/a/1", "/a/2"]);
}

async fn one_id_and_one_millisecond_still_leave_the_last_payload(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    for version in 1..=20 {
        world.enqueue("index", edit(&world, "a", version), json!({ "id": "same" })).await;
        if version % 7 == 0 {
            world.drain().await;
        }
    }
    world.pass(2 * MINUTE, 2).await;
    assert_eq!(world.site.paths("/"), ["/a/20"]);
}

#[tokio::test]
async fn a_job_that_waits_runs_although_its_debounce_has_left_the_config() {
    let world = World::embedded(JOBS).await;
    send(&world, "a", 1).await;
    world.drain().await;
    world.reload("debounce", "# debounce").await;
    send(&world, "a", 2).await;
    world.pass(MINUTE, 1).await;
    assert_eq!(world.site.paths("/"), ["/a/2", "/a/1"]);
}

async fn no_older_payload_starts_after_a_newer_one(backend: Backend) {
    let world = World::new(backend, &format!("{JOBS}\nbackoff = '5m'")).await;
    let paused = jobwick::engine::Pausable::Job("index".into());
    world.engine.switchboard.pause(&paused).await.unwrap();
    for version in 1..=3 {
        send(&world, "paused", version).await;
        world.pass(MINUTE, 2).await;
    }
    world.engine.switchboard.resume(&paused).await.unwrap();
    world.pass(MINUTE, 2).await;
    assert_eq!(world.site.paths("/"), ["/paused/3"]);

    let failing = world.job("index", json!({ "document": "retried", "do": "fail" }));
    let failing = world.send(failing).await;
    let mut delayed = world.job("index", edit(&world, "delayed", 1));
    delayed.schedule(world.engine.now() + 3 * MINUTE);
    world.send(delayed).await;
    world.pass(MINUTE, 2).await;
    assert_eq!(world.state(&failing).await, State::Retrying);
    send(&world, "retried", 2).await;
    send(&world, "delayed", 2).await;
    world.pass(10 * MINUTE, 10).await;
    let overtaken = world.detail(&failing).await.job;
    assert_eq!((overtaken.state, overtaken.attempts), (State::Cancelled, 1));
    assert_eq!(world.site.paths("/retried"), ["/retried/2"]);
    assert_eq!(world.site.paths("/delayed"), ["/delayed/2"]);
}
