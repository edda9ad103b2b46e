//! What is kept of each job, and for how long.

use jobwick::admin::Order;
use jobwick::backend::Store;
use jobwick::engine::{Capacity, Edit};
use jobwick::job::Envelope;

use crate::support::*;

on_every_backend!(
    a_record_tells_of_every_attempt_and_of_the_family,
    a_retried_failure_keeps_its_earlier_run,
    records_are_found_once_before_and_after_they_are_archived,
    a_job_ends_while_the_store_is_down_and_its_record_follows,
);

on_own_queues!(past_its_size_history_loses_the_oldest,);

const JOBS: &str = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nattempts = 2\nbackoff = '10s'\n[jobs.spawn]\nplugin = \"@probe\"\n";

/// 10 kB that compress to no less than half, so that a few jobs make much history.
fn filler() -> String {
    (0..320).map(|_| jobwick::job::derived_id(&[&jobwick::job::new_id()])).collect()
}

async fn a_record_tells_of_every_attempt_and_of_the_family(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/job", 1, Reply::status(409));
    let payload = json!({ "ping": world.site.url("/job") });
    let parent =
        world.send(world.job("spawn", json!({ "job": "drill", "payload": payload }))).await;
    world.drain().await;
    let child = world.detail(&parent).await.children.ids.remove(0);
    let retrying = world.detail(&child).await.job;
    assert_eq!((retrying.state, retrying.attempts), (State::Retrying, 1));
    assert!(retrying.until.unwrap() > world.now());
    assert_has(retrying.error.unwrap(), "409");

    world.pass(MINUTE, 2).await;
    let ended = json!(world.detail(&child).await);
    assert_eq!(
        json!([
            ended["state"],
            ended["result"],
            ended["parent"],
            ended["attempts"],
            ended["error"]
        ]),
        json!(["succeeded", payload, parent, 2, null])
    );
    assert_has(&ended["history"][0]["error"], "409");
    assert_eq!(
        [&ended["history"][1]["attempt"], &ended["history"][1]["error"]],
        [&json!(2), &Value::Null]
    );
    assert_eq!(world.matching(json!({ "parent": parent })).await[0].id, child);
}

async fn a_retried_failure_keeps_its_earlier_run(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let id =
        world.send(world.job("drill", json!({ "do": "permanent", "message": "no stock" }))).await;
    world.drain().await;
    assert_eq!(world.state(&id).await, State::Failed);
    let mended = Edit { payload: r#"{"do":"ok"}"#, job: None, drop_steps: false };
    world.admin().edit_failure(&world.failure(&id).await, mended).await.unwrap();
    world.steer(Order::RunNow, &id).await;
    assert_eq!(world.state(&id).await, State::Waiting);
    world.drain().await;

    let detail = world.detail(&id).await;
    assert_eq!((detail.job.state, detail.job.run), (State::Succeeded, 1));
    let [first] = &detail.earlier_runs[..] else { panic!("{detail:?}") };
    assert_eq!((first.state, first.history.len()), (State::Failed, 1));
    assert_has(&first.payload, "permanent");
    assert_has(first.error.as_ref().unwrap(), "no stock");
    assert_eq!(world.matching(json!({})).await.len(), 1);
}

async fn records_are_found_once_before_and_after_they_are_archived(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let jobs: Vec<_> =
        (0..40).map(|n| world.job("drill", json!({ "n": n, "x": filler() }))).collect();
    world.send_all(jobs.clone()).await;
    world.drain().await;
    for is_archived in [false, true] {
        let pages = world.spy.scan("history/pages", &Default::default(), 1).await.unwrap();
        assert_eq!(!pages.is_empty(), is_archived);
        assert_eq!(world.jobs_in(State::Succeeded).await.len(), 40);
        assert_eq!(world.state(&jobs[7].id).await, State::Succeeded);
        let found = world.matching(json!({ "where": ["n=3"] })).await;
        assert!(found.iter().map(|job| &job.id).eq([&jobs[3].id]));
        world.clock.advance(2 * MINUTE);
        world.engine.history.tidy().await.unwrap();
    }
}

async fn a_job_ends_while_the_store_is_down_and_its_record_follows(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let id = world.send(world.ping("drill", "/job")).await;
    world.spy.set_down("commit", true);
    world.drain().await;
    world.spy.set_down("commit", false);
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (1, true));
    world.clock.advance(MINUTE);
    world.engine.flush_stats().await.unwrap();
    assert_eq!(world.state(&id).await, State::Succeeded);
}

#[tokio::test]
async fn each_job_type_says_how_long_its_records_stay() {
    let job = |name, more| format!("[jobs.{name}]\nplugin = \"@drill\"\n{more}\n");
    let config = [job("usual", ""), job("brief", "history = '1h'"), job("none", "history = false")];
    let world = World::embedded(&config.concat()).await;
    world.send_all(["usual", "brief", "none"].map(|job| world.job(job, json!({})))).await;
    world.drain().await;
    for (wait, expected) in [(MINUTE, &["brief", "usual"][..]), (HOUR, &["usual"]), (7 * DAY, &[])]
    {
        world.clock.advance(wait);
        let mut kept: Vec<_> =
            world.matching(json!({})).await.into_iter().map(|job| job.job).collect();
        kept.sort();
        assert_eq!(kept, expected);
    }
}

async fn past_its_size_history_loses_the_oldest(backend: Backend) {
    let world = World::new(backend, &format!("history_size = '64KiB'\n{JOBS}")).await;
    let mut ids = Vec::new();
    for _ in 0..4 {
        let jobs: Vec<_> = (0..30).map(|_| world.job("drill", json!({ "x": filler() }))).collect();
        ids.extend(jobs.iter().map(|job| job.id.clone()));
        world.send_all(jobs).await;
        world.pass(MINUTE, 1).await;
        world.engine.history.tidy().await.unwrap();
    }
    let kept = world.jobs_in(State::Succeeded).await;
    assert!((1..=30).contains(&kept.len()), "{} are kept", kept.len());
    assert!(kept.iter().all(|job| ids[90..].contains(&job.id)));
    assert!(world.admin().job(&ids[0]).await.is_err());
}

#[tokio::test]
async fn a_record_holds_no_secret_and_keeps_the_small_fields_of_a_long_payload() {
    let world = World::embedded(&format!("{JOBS}secrets = {{ key = '${{KEY}}' }}")).await;
    let payload = json!({ "order": 1042, "key": World::SECRET, "text": "x".repeat(100_000) });
    let id = world
        .send(Envelope { unique: Some(World::SECRET.into()), ..world.job("drill", payload) })
        .await;
    assert_lacks(json!(world.detail(&id).await), World::SECRET);
    world.drain().await;
    let detail = world.detail(&id).await;
    assert_lacks(json!(detail), World::SECRET);
    assert!(detail.job.truncated && detail.job.payload.get().len() < 20_000);
    assert_eq!(world.matching(json!({ "where": ["order=1042"] })).await.len(), 1);
}

#[tokio::test]
async fn on_a_disk_that_fills_history_gives_way_to_jobs() {
    let folder = Folder::embedded("[jobs.drill]\nplugin = \"@drill\"").await;
    for round in 0..14 {
        let rows: String = (0..400).map(|_| format!("{}\n", json!(filler()))).collect();
        folder.write(&format!("{round}.jsonl"), rows);
    }
    // The state folder is smaller than the history of all rounds would be.
    folder.write("script", "set -e; mkdir .jobwick; mount -t tmpfs -o size=26m none .jobwick
        for rows in *.jsonl; do $1 send drill --from $rows; $1 work --until-empty --log-level warn; done >&2
        $1 jobs list --json | wc -l");
    let ran = folder.run_under("unshare --map-root-user --mount sh script", "").await;
    assert_eq!(ran.code, 0, "{}", ran.err);
    assert!((1..14 * 400).contains(&ran.out.trim().parse().unwrap()), "{}", ran.out);
}

#[tokio::test]
async fn a_follow_up_that_is_a_duplicate_has_a_record_that_names_the_holder() {
    let world = World::embedded(JOBS).await;
    let spawn = json!({ "job": "drill", "count": 2, "unique": "key", "chain": ["drill"] });
    let parent = world.send(world.job("spawn", spawn)).await;
    world.drain().await;
    let children = world.detail(&parent).await.children.ids;
    let [dropped] = &world.jobs_in(State::Cancelled).await[..] else {
        panic!("not one is dropped")
    };
    let holder = children.iter().find(|id| **id != dropped.id).unwrap();
    assert_has(dropped.reason.as_ref().unwrap(), holder);
    assert_eq!(dropped.chain, ["drill"]);
}

#[tokio::test]
async fn flushes_that_wait_together_share_one_write() {
    let world = World::embedded(JOBS).await;
    let history = &world.engine.history;
    let end = async || {
        let id = world.send(world.job("drill", json!({}))).await;
        let delivery = world.receive("default").await.remove(0);
        world.engine.processor.process("default", &delivery, Capacity::for_jobs(1).permit()).await;
        id
    };
    let mut ids = vec![end().await];
    let held = world.spy.commits.write().await;
    let mut first = Box::pin(history.flush());
    assert!(futures::poll!(&mut first).is_pending());
    ids.push(end().await);
    let (mut second, mut third) = (Box::pin(history.flush()), Box::pin(history.flush()));
    assert!(futures::poll!(&mut second).is_pending() && futures::poll!(&mut third).is_pending());
    drop(held);
    first.await;
    second.await;

    // The third has nothing of its own left to write, and does not wait for a later job's record.
    end().await;
    let commits = world.spy.calls("commit");
    third.await;
    assert_eq!(world.spy.calls("commit"), commits);
    for id in ids {
        assert_eq!(world.state(&id).await, State::Succeeded);
    }
}

#[tokio::test]
async fn a_record_tells_of_a_delivery_whose_worker_died() {
    let world = World::embedded(JOBS).await;
    let id = world.send(world.job("drill", json!({}))).await;
    assert_eq!(world.receive("default").await.len(), 1);
    world.pass(2 * MINUTE, 2).await;
    let job = world.detail(&id).await.job;
    assert_eq!((job.state, job.lost), (State::Succeeded, 1));
}
