//! The cache that plugins share.

use crate::support::*;

on_every_backend!(the_cache_is_shared_and_expires);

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
