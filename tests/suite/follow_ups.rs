//! What a job enqueues: the check that it passes, and what happens when it cannot go on its way.

use jobwick::job::Envelope;

use crate::steps::{JOBS, ask, enqueue};
use crate::support::*;

on_every_backend!(
    follow_ups_that_their_queue_refuses_wait_in_order_and_someone_is_told,
    a_late_member_is_counted_before_the_callback_or_refused,
    nothing_of_a_job_outlives_its_use,
);

async fn follow_ups_that_their_queue_refuses_wait_in_order_and_someone_is_told(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    // On the embedded queue, enough to fill more than one timer.
    let count = if backend == Backend::Embedded { 450 } else { 5 };
    let paths: Vec<_> = (0..count).map(|n| format!("/sent/{n}")).collect();
    let mut actions = vec![ask(&world, "/effect")];
    actions.extend(paths.iter().map(|path| enqueue(&world, path)));
    world.spy.set_down("send ordered", true);
    world.send(world.job("perform", actions.into())).await;
    world.pass(5 * MINUTE, 5).await;
    assert_eq!((world.site.hits("/effect"), world.site.events()), (1, vec!["unsent".into()]));

    world.spy.set_down("send ordered", false);
    world.pass(MINUTE, 1).await;
    assert_eq!((world.site.hits("/effect"), world.site.paths("/sent")), (1, paths));
}

fn add_to(batch: &str, number: u64) -> Value {
    json!([{ "enqueue": { "job": "double", "payload": number, "batch": batch } }])
}

async fn a_late_member_is_counted_before_the_callback_or_refused(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    // The batch is sealed, and its one member adds another.
    world.send_batch("b", Some("sum"), [world.job("perform", add_to("b", 1))]).await;
    world.drain().await;
    assert_eq!(world.site.posted("/sum"), [json!({ "total": 2, "failed": 0, "sum": 2 })]);

    for batch in ["b", "never-opened"] {
        let id = world.send(world.job("perform", add_to(batch, 2))).await;
        world.drain().await;
        assert_has(&world.failure(&id).await.failure().error, "has completed or does not exist");
    }
    assert_eq!(world.tally("b").await, [2, 2, 0, 0, 0]);
    world.engine.failed.retry(&world.failures().await).await.unwrap();
    world.drain().await;
    assert_eq!(
        (world.tally("b").await[1], world.site.hits("/sum"), world.failures().await.len()),
        (3, 1, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn members_that_race_with_the_completion_are_in_its_total_or_refused() {
    let world = World::embedded(JOBS).await;
    let other = world.another_engine().await;
    for round in 0..20 {
        let batch = format!("b{round}");
        world.send_batch(&batch, Some("sum"), [world.job("double", json!(1))]).await;
        world.send_all((0..round % 4).map(|n| world.job("perform", add_to(&batch, n)))).await;
        tokio::join!(world.step(&other), world.drain());
        world.drain().await;
        let announced = world.site.posted("/sum").pop().unwrap()["total"].as_u64();
        assert_eq!(announced, Some(world.tally(&batch).await[0]));
    }
}

async fn nothing_of_a_job_outlives_its_use(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/flaky", 2, Reply::status(500));
    world.site.always("/broken", Reply::status(500));
    let job = |path| world.job("perform", json!([ask(&world, path)]));
    let (flaky, edited) = (world.send(job("/flaky")).await, world.send(job("/broken")).await);
    world.pass(MINUTE, 4).await;
    assert_eq!(world.records_of(&flaky).await, [""; 0]);

    let edit = jobwick::engine::Edit { payload: "[]", job: None, drop_steps: false };
    let failed = world.engine.failed.edit(&world.failure(&edited).await, edit).await;
    world.engine.failed.retry(&[failed.unwrap()]).await.unwrap();
    world.drain().await;
    // This one keeps a second delivery of the failed run from running.
    assert!(
        world.records_of(&edited).await.iter().all(|record| record.starts_with("progress 0000"))
    );
}

const TYPED: &str = "[jobs.typed]\nplugin = \"@probe\"\n[jobs.perform]\nplugin = \"@probe\"\n";

/// A payload, a group, and a part of the refusal.
fn misfits() -> [(Value, Option<&'static str>, &'static str); 2] {
    [
        (json!({ "order_id": "seven" }), None, "field `order_id`"),
        (json!({ "order_id": 7 }), Some("g"), "only on a FIFO queue"),
    ]
}

#[tokio::test]
async fn every_way_in_refuses_the_same_jobs() {
    let mut folder = Folder::embedded(TYPED).await;
    folder.env.push(("JOBWICK_TOKEN", "t".into()));
    let library = jobwick::Client::connect(folder.path("jobwick.toml")).await.unwrap();
    let worker = folder.start("work --listen 127.0.0.1:0");
    for (payload, group, why) in misfits() {
        let flag = group.map(|group| format!("--group {group}")).unwrap_or_default();
        assert_has(folder.run(&format!("send typed '{payload}' {flag}")).await.err, why);

        let job = group.into_iter().fold(library.job("typed", &payload), jobwick::Job::group);
        assert_has(job.send().await.unwrap_err(), why);

        let query = group.map(|group| format!("?group={group}")).unwrap_or_default();
        let post = client().post(format!("{}/jobs/typed{query}", worker.origin().await));
        assert_has(
            post.bearer_auth("t").json(&payload).send().await.unwrap().text().await.unwrap(),
            why,
        );

        let actions =
            json!([{ "enqueue": { "job": "typed", "payload": payload, "group": group } }]);
        assert_has(folder.run(&format!("run perform '{actions}'")).await.out, why);
        let id = folder.ok(&format!("send perform '{actions}'")).await;
        eventually("it has failed", async || {
            folder.run(&format!("failed show {id}")).await.out.contains(why)
        })
        .await;
        assert_has(folder.run(&format!("failed replay {id}")).await.out, why);
        assert_has(
            folder.fails(1, &format!("failed edit {id} --job typed --payload {{}}")).await,
            "order_id",
        );
    }
    folder.write(
        "jobwick.toml",
        folder.read("jobwick.toml") + "[[schedules]]\njob = 'typed'\ncron = '0 0 * * *'",
    );
    assert_has(folder.fails(2, "work").await, "the payload does not suit typed");
}

#[tokio::test]
async fn a_link_of_a_chain_is_checked_too() {
    let world = World::embedded(TYPED).await;
    let link =
        jobwick::job::Step { job: "typed".into(), payload: Some(jobwick::job::json(&json!({}))) };
    let refused = world
        .engine
        .producer
        .check(Envelope { chain: vec![link], ..world.job("perform", json!([])) })
        .await;
    assert_has(refused.unwrap_err(), "the payload does not suit typed");
}
