//! Batches and chains: each member counts once, and the callback comes once.

use futures::future::join_all;
use jobwick::backend::Queue;
use jobwick::job::{Envelope, Step};

use crate::support::*;

on_every_backend!(
    every_way_to_end_is_counted,
    twenty_workers_count_twins_exactly,
    a_batch_grows_page_by_page_and_its_callback_reads_the_results
);

fn config() -> String {
    let probes = ["walk", "double", "sum", "post"].map(|job| format!("[jobs.{job}]\nplugin = \"@probe\"\nhttp = ['@site']\nvars = {{ sink = '@site/then' }}\nattempts = 1\n"));
    probes.concat()
        + "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nattempts = 1\n[jobs.lost]\nplugin = \"@drill\"\nqueue = 'lossy'\nattempts = 1\n"
}

fn chain(job: Envelope, steps: &[&str]) -> Envelope {
    Envelope {
        chain: steps.iter().map(|job| Step { job: job.to_string(), payload: None }).collect(),
        ..job
    }
}

async fn every_way_to_end_is_counted(backend: Backend) {
    let world = World::new(backend, &config()).await;
    let discarded = Envelope { unique: Some("taken".into()), ..world.job("drill", json!({})) };
    let mut holder = discarded.clone();
    holder.schedule(world.now() + DAY);
    world.send(holder).await;
    let broken_chain = chain(world.job("drill", json!({ "do": "permanent" })), &["post"]);
    world
        .send_batch(
            "b",
            Some("post"),
            [
                chain(world.job("double", json!(2)), &["double", "double"]),
                discarded,
                broken_chain,
                world.job("lost", json!({})),
            ],
        )
        .await;
    while let Some(delivery) = world.receive("lossy").await.pop() {
        world.spy.hide("lossy", vec![(delivery.receipt, Default::default())]).await;
    }
    world.pass(5 * MINUTE, 2).await;

    assert_eq!(
        world.site.posted("/then"),
        [
            json!({ "batch": "b", "total": 4, "succeeded": 1, "failed": 2, "cancelled": 1, "data": null })
        ]
    );
    let first = &world.engine.batches.results("b").next().await.unwrap()[0];
    assert_eq!((first.payload.get(), first.result.as_ref().unwrap().get()), ("2", "16"));
}

async fn twenty_workers_count_twins_exactly(backend: Backend) {
    let world = World::new(backend, &config()).await;
    world.spy.deliver_twice();
    world
        .send_batch(
            "b",
            Some("post"),
            (0..100).map(|n| {
                world.job("drill", json!({ "do": if n % 10 == 0 { "permanent" } else { "ok" } }))
            }),
        )
        .await;
    let sent_before = world.spy.calls("send default");
    let engines = join_all((0..20).map(|_| world.another_engine())).await;
    while join_all(engines.iter().map(|engine| world.step(engine))).await.contains(&true) {}
    world.pass(5 * MINUTE, 2).await;

    assert_eq!(world.tally("b").await, [100, 90, 10, 0, 0]);
    // It is dispatched once, and the queue then delivers it twice like all the rest.
    assert_eq!(world.spy.calls("send default") - sent_before, 1);
    assert!(
        world
            .site
            .posted("/then")
            .iter()
            .all(|ended| ended["succeeded"] == 90 && ended["failed"] == 10)
    );
}

async fn a_batch_grows_page_by_page_and_its_callback_reads_the_results(backend: Backend) {
    for rows in [0, 30, 31] {
        let world = World::new(backend, &config()).await;
        // The first page runs twice, and so does each page after it.
        let first = world.job("walk", json!({ "data": rows }));
        world.send_all([first.clone(), first]).await;
        world.drain().await;
        assert_eq!(
            world.site.posted("/then"),
            [json!({ "total": rows, "failed": 0, "sum": rows * (rows + 1) })]
        );

        let name = world.batch_names().await.remove(0);
        let (mut results, mut payloads) = (world.engine.batches.results(&name), Vec::new());
        while let some @ [_, ..] = &results.next().await.unwrap()[..] {
            payloads.extend(some.iter().map(|member| member.payload.get().parse::<u32>().unwrap()));
        }
        assert!(payloads.into_iter().eq(1..=rows));
    }
}

#[tokio::test]
async fn a_callback_reads_more_results_than_one_page_holds() {
    let world = World::embedded(&config()).await;
    world.send_batch("b", Some("sum"), (1..=1500).map(|n| world.job("double", json!(n)))).await;
    world.drain().await;
    assert_eq!(world.site.posted("/then")[0]["sum"], 1500 * 1501);
}

#[tokio::test]
async fn a_retried_member_updates_the_batch_and_the_callback_does_not_come_again() {
    let world = World::embedded(&config()).await;
    world.site.at_first("/job", 2, Reply::status(500));
    world.send_batch("b", Some("post"), [world.ping("drill", "/job")]).await;
    for expected in [[1, 0, 1, 0, 0], [1, 0, 1, 0, 0], [1, 1, 0, 0, 0]] {
        world.drain().await;
        assert_eq!((world.tally("b").await, world.site.hits("/then")), (expected, 1));
        world.engine.failed.retry(&world.failures().await).await.unwrap();
    }
}

#[tokio::test]
async fn a_member_that_ends_while_the_store_is_down_is_counted_later_and_not_run_again() {
    let world = World::embedded(&config()).await;
    world.send_batch("b", Some("post"), [world.ping("drill", "/job")]).await;
    world.spy.set_down("store", true);
    world.pass(20 * MINUTE, 20).await;
    world.spy.set_down("store", false);
    world.pass(2 * MINUTE, 1).await;
    assert_eq!(
        (world.tally("b").await, world.site.hits("/job"), world.site.hits("/then")),
        ([1, 1, 0, 0, 0], 1, 1)
    );
}

#[tokio::test]
async fn a_callback_that_could_not_be_sent_goes_with_a_later_tick() {
    let world = World::embedded(&config()).await;
    world.send_batch("b", Some("post"), [world.job("lost", json!({}))]).await;
    world.spy.set_down("send default", true);
    world.drain().await;
    world.spy.set_down("send default", false);
    world.pass(5 * MINUTE, 5).await;
    assert_eq!(world.site.hits("/then"), 1);
}

#[tokio::test]
async fn cancelling_a_batch_of_delayed_jobs_ends_it_at_once() {
    let world = World::embedded(&config()).await;
    let mut delayed = world.ping("drill", "/job");
    delayed.schedule(world.now() + 5 * DAY);
    world.send_batch("b", Some("post"), vec![delayed; 3]).await;
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.drain().await;
    assert_eq!((world.tally("b").await, world.site.hits("/then")), ([3, 0, 0, 3, 0], 1));
    world.pass(6 * DAY, 1).await;
    assert_eq!((world.tally("b").await, world.site.hits("/job")), ([3, 0, 0, 3, 0], 0));
}

#[tokio::test]
async fn a_cancelled_batch_runs_no_more_members_and_an_old_one_is_removed() {
    let world = World::embedded(&config()).await;
    world.send_batch("b", Some("post"), (0..80).map(|_| world.ping("drill", "/job"))).await;
    world.step(&world.engine).await;
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.drain().await;
    assert_eq!(
        (world.tally("b").await, world.site.hits("/job"), world.site.hits("/then")),
        ([80, 50, 0, 30, 0], 50, 1)
    );

    world.pass(31 * DAY, 1).await;
    assert!(
        world.admin().batch("b").await.is_err()
            && world.engine.batches.results("b").next().await.unwrap().is_empty()
    );
    world.send_batch("b", None, [world.ping("drill", "/job")]).await;
    world.drain().await;
    assert_eq!(world.tally("b").await, [1, 1, 0, 0, 0]);
}

#[tokio::test]
async fn a_failed_member_of_a_cancelled_batch_still_runs_when_it_is_retried() {
    let world = World::embedded(&config()).await;
    let failing = world.job("drill", json!({ "do": "permanent", "ping": world.site.url("/job") }));
    let mut delayed = world.job("drill", json!({}));
    delayed.schedule(world.now() + DAY);
    world.send_batch("b", None, [failing, delayed]).await;
    world.drain().await;
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.engine.failed.retry(&world.failures().await).await.unwrap().remove(0).unwrap();
    world.drain().await;
    assert_eq!((world.site.hits("/job"), world.failures().await.len()), (2, 1));
}

#[tokio::test]
async fn a_send_resumes_into_no_cancelled_batch_and_starts_again_once_it_is_forgotten() {
    let world = World::embedded(&config()).await;
    let start = async |name: &str| {
        let batch = Some(jobwick::job::NewBatch { name: name.into(), then: None, data: None });
        let plan = jobwick::engine::UploadPlan { fingerprint: "file".into(), batch };
        world.engine.uploads.start(plan).await.unwrap()
    };
    start("b")
        .await
        .unwrap()
        .send(vec![(world.checked(world.ping("drill", "/job")).await, 1)])
        .await
        .unwrap();
    assert_eq!(start("a generated name").await.unwrap().jobs(), 1);
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.drain().await;
    assert_has(start("b").await.err().unwrap(), "batch forget b");
    world.admin().forget_batch("b").await.unwrap();
    assert_eq!(start("b").await.unwrap().jobs(), 0);
    assert_eq!(world.admin().batch("b").await.unwrap().state, "filling");
}
