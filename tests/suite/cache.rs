//! The cache that plugins share.

use jobwick::worker::Worker;

use crate::support::*;

on_every_backend!(the_cache_is_shared_and_expires, two_workers_never_give_out_one_count_twice);

async fn two_workers_never_give_out_one_count_twice(backend: Backend) {
    let config = "[jobs.tally]\nplugin = \"@probe\"\ncache = ['counts']\nattempts = 1";
    let world = World::new(backend, config).await;
    let jobs: Vec<_> = (0..60).map(|_| world.job("tally", json!({}))).collect();
    world.send_all(jobs.clone()).await;
    let run = async || Worker::new(world.another_engine().await, 20, true).run().await.unwrap();
    tokio::join!(run(), run());
    let mut counts = Vec::new();
    for job in jobs {
        counts.push(world.result_of(&job.id).await.as_i64().unwrap());
    }
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=60));
}

async fn the_cache_is_shared_and_expires(backend: Backend) {
    let jobs = ["cache", "other"].map(|job| {
        format!("[jobs.{job}]\nplugin = \"@probe\"\nhandler = 'cache'\ncache = ['shared']\n")
    });
    let world = World::new(
        backend,
        &(jobs.concat() + "[jobs.denied]\nplugin = \"@probe\"\nhandler = 'cache'"),
    )
    .await;
    world.clock.stop();
    world.result("cache", json!([["set", "k", { "a": 1 }]])).await;
    futures::future::join_all((0..10).map(|_| world.result("cache", json!([["add", "n", 2]]))))
        .await;
    let read = json!([["get", "k", null], ["get", "n", null]]);
    assert_eq!(world.result("other", read.clone()).await, json!([{ "a": 1 }, 20]));
    world.clock.advance(MINUTE);
    assert_eq!(world.result("other", read).await, json!([null, null]));
    for (verb, line) in [
        ("get", "cache = [\"shared\"]"),
        ("once", "once = true"),
        ("secret", "secrets = { k = \"${K}\" }"),
    ] {
        assert_has(world.error("denied", json!([[verb, "k", null]])).await, line);
    }
}
