//! Rate limits, concurrency limits and pauses. They hold across workers, and cost no attempt.

use std::sync::Arc;

use futures::future::join_all;
use jobwick::backend::{Range, Store};
use jobwick::engine::{Capacity, Pausable};
use jobwick::time::{Clock, Time};
use jobwick::worker::Worker;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::support::*;

on_every_backend!(
    a_rate_holds_across_workers,
    a_concurrency_limit_holds_across_workers_and_per_key,
    a_pause_holds_jobs_for_any_length_at_no_cost
);

fn drill(settings: &str) -> String {
    ["free", "drill"].map(|job| format!("[jobs.{job}]\nplugin = \"@drill\"\nhttp = ['@site']\nattempts = 1\ntimeout = '5m'\n")).concat() + settings
}

async fn three_workers(world: &World) {
    let run = async || Worker::new(world.another_engine().await, 20, true).run().await.unwrap();
    join_all((0..3).map(|_| run())).await;
}

async fn a_rate_holds_across_workers(backend: Backend) {
    let world = World::new(backend, &drill("rate = '20/s'")).await;
    let (starts, clock) = (Arc::new(Mutex::new(Vec::<Time>::new())), world.clock.clone());
    let noted = starts.clone();
    world.site.on("/job", move |_| (noted.lock().push(clock.now()), Reply::status(200)).1);
    let began = world.now();
    world.send_all((0..100).map(|_| world.ping("drill", "/job"))).await;
    three_workers(&world).await;

    let starts = starts.lock().clone();
    assert_eq!((starts.len(), world.failures().await.len()), (100, 0));
    // A busy machine can make a start late, but nothing can make one early.
    assert!(starts.iter().zip(0..).all(|(start, place)| *start - began >= place * SECOND / 20));
    assert!(world.spy.calls("delivery") <= 300);
}

#[tokio::test]
async fn a_job_that_waits_long_for_its_slot_asks_again_under_the_rate_of_that_time() {
    let world = World::embedded(&drill("rate = '10000/s'")).await;
    let release = CancellationToken::new();
    world.site.always("/free", Reply::status(200).held(&release));
    let capacity = Capacity::for_jobs(1);
    let run = async |job| {
        world.send(job).await;
        let delivery = world.receive("default").await.remove(0);
        world.engine.processor.process("default", &delivery, capacity.permit()).await
    };
    let gate = async || world.spy.scan("rate/drill", &Range::default(), 1).await.unwrap().pop();
    let limited = async {
        eventually("the slot is taken", async || world.site.hits("/free") == 1).await;
        run(world.ping("drill", "/job")).await
    };
    let free_the_slot_late = async {
        eventually("the job has a start", async || gate().await.is_some()).await;
        let first = gate().await;
        // The job may not have heard of its start yet, so the clock keeps moving.
        for _ in 0..20 {
            assert_eq!((gate().await, world.site.hits("/job")), (first.clone(), 0));
            world.clock.advance(SECOND);
        }
        world.reload("10000/s", "1/h").await;
        release.cancel();
    };
    tokio::join!(run(world.ping("free", "/free")), limited, free_the_slot_late);
    assert_eq!((world.site.hits("/job"), world.in_line().await), (0, 1));
    world.pass(HOUR, 60).await;
    assert_eq!(world.site.hits("/job"), 1);
}

#[tokio::test]
async fn a_rate_limited_backlog_holds_up_no_other_type_or_key() {
    let world = World::embedded(&drill("rate = '1/m'\nrate_key = 'shop.id'")).await;
    let job = |shop| {
        world.job(
            "drill",
            json!({ "Shop": { "ID": shop }, "ping": world.site.url(&format!("/job/{shop}")) }),
        )
    };
    world.send_all((0..100).map(|_| job("a")).chain([job("b"), world.ping("free", "/free")])).await;
    world.drain().await;
    assert_eq!(
        (world.site.hits("/job/a"), world.site.hits("/job/b"), world.site.hits("/free")),
        (1, 1, 1)
    );
    // The worker is away for half an hour, and the jobs that were due then must not start in a burst.
    world.pass(30 * MINUTE, 1).await;
    assert_eq!(world.site.hits("/job/a"), 2);
    world.pass(135 * MINUTE, 135).await;
    assert_eq!(world.site.hits("/job/a"), 100);
    assert!(world.spy.calls("delivery") <= 202, "{} deliveries", world.spy.calls("delivery"));
}

async fn a_concurrency_limit_holds_across_workers_and_per_key(backend: Backend) {
    let world = World::new(backend, &drill("concurrency = 2\nconcurrency_key = 'shop'")).await;
    let release = CancellationToken::new();
    world.site.always("/job", Reply::status(200).held(&release));
    let job = |shop| {
        world.job("drill", json!({ "shop": shop, "ping": world.site.url(&format!("/job/{shop}")) }))
    };
    world.send_all((0..10).map(|_| job("a")).chain([job("b"), world.ping("free", "/free")])).await;
    let watch = async {
        // By the time that they are in line, every job has asked for a slot.
        eventually("the rest have given up waiting", async || {
            world.in_line().await == 8
                && world.site.hits("/job") >= 3
                && world.site.hits("/free") == 1
        })
        .await;
        assert_eq!((world.site.hits("/job/a"), world.site.hits("/job/b")), (2, 1));
        release.cancel();
    };
    tokio::join!(three_workers(&world), watch);
    assert_eq!((world.site.hits("/job"), world.failures().await.len()), (11, 0));
}

#[tokio::test]
async fn a_dead_workers_slot_comes_back() {
    let world = World::embedded(&drill("concurrency = 1")).await;
    world.site.at_first("/job", 1, Reply::never());
    world.send(world.ping("drill", "/job")).await;
    world.send(world.ping("drill", "/job")).await;
    let (doomed, delivery) =
        (world.another_engine().await, world.receive("default").await.remove(0));
    let mut attempt =
        Box::pin(doomed.processor.process("default", &delivery, Capacity::for_jobs(1).permit()));
    tokio::select! {
        _ = &mut attempt => unreachable!("the site never answers"),
        () = eventually("it runs", async || world.site.hits("/job") == 1) => {}
    }
    // A process that is killed frees nothing.
    std::mem::forget(attempt);
    world.pass(MINUTE, 1).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (3, true));
}

async fn a_pause_holds_jobs_for_any_length_at_no_cost(backend: Backend) {
    for (what, others) in
        [(Pausable::Job("drill".into()), 1), (Pausable::Queue("default".into()), 0)]
    {
        let world = World::new(backend, &drill("")).await;
        assert!(world.another_engine().await.switchboard.pause(&what).await.unwrap());
        world.send_all([world.ping("drill", "/job"), world.ping("free", "/free")]).await;
        // Longer than SQS keeps a message, and more deliveries than its redrive allows.
        world.pass(15 * DAY, 25).await;
        assert_eq!((world.site.hits("/job"), world.site.hits("/free")), (0, others));
        assert_eq!(world.engine.status().await.unwrap().paused, std::slice::from_ref(&what));
        assert!(world.engine.switchboard.resume(&what).await.unwrap());
        world.pass(80 * SECOND, 1).await;
        assert_eq!(
            (world.site.hits("/job"), world.site.hits("/free"), world.failures().await.len()),
            (1, 1, 0)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_goes_on_after_thousands_of_jobs_have_waited_for_the_store() {
    let world = World::embedded(&drill("")).await;
    world.send_batch("b", None, (0..7000).map(|_| world.job("drill", json!({})))).await;
    let hold = world.spy.commits.write().await;
    let release = async {
        eventually("the worker is full", async || world.spy.calls("delivery") > 4000).await;
        drop(hold);
        eventually("all are counted", async || world.tally("b").await[1] == 7000).await;
    };
    let worker = Worker::new(world.engine.clone(), 50, true);
    tokio::join!(worker.run(), release).0.unwrap();
}

#[tokio::test]
async fn queues_are_served_by_their_weights() {
    let world = World::embedded(&drill("queue = 'heavy'\n[queues.heavy]\nweight = 4")).await;
    world
        .send_all(
            (0..400).flat_map(|_| {
                [world.ping("free", "/job/light"), world.ping("drill", "/job/heavy")]
            }),
        )
        .await;
    Worker::new(world.engine.clone(), 4, true).run().await.unwrap();
    let light = world.site.paths("/job")[..400].iter().filter(|path| *path == "/job/light").count();
    assert!((30..=140).contains(&light), "{light} of the first 400 were from the light queue");
}
