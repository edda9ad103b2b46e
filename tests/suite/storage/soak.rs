//! Workers are killed again and again while they pass on large payloads and write files.

use jobwick::limits::{FILE_PART, KIB, MIB};

use super::payloads::{left_in_the_end, whole_result};
use crate::support::*;

on_every_backend!(after_many_kills_no_blob_is_missing_and_none_is_left_over);

const SIZE: usize = MIB + 1000;
const LINES: usize = FILE_PART / KIB + 100;

const JOBS: &str = r#"
    [jobs.large]
    plugin = "@probe"
    http = ['@site']
    once = true
    attempts = 30
    [jobs.child]
    plugin = "@probe"
    handler = 'large'
    attempts = 30
    [jobs.files]
    plugin = "@probe"
    http = ['@site']
    files = ['out']
    attempts = 30
"#;

/// `JOBWICK_SOAK_KILLS` makes it longer.
async fn after_many_kills_no_blob_is_missing_and_none_is_left_over(backend: Backend) {
    let kills = std::env::var("JOBWICK_SOAK_KILLS").map_or(5, |kills| kills.parse().unwrap());
    let place =
        if backend == Backend::Embedded { Place::folder().await } else { Place::minio().await };
    let tables = place.table("payloads", "blobs") + &place.table("files.out", "out");
    let world = World::new(backend, &format!("{JOBS}{tables}")).await;
    let mut steady = world.start("work --concurrency 1").await;
    let (pad, ask) = ("p".repeat(SIZE), world.site.url("/progress"));
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for round in 0..kills {
        let mut doomed = world.start("work --concurrency 4").await;
        doomed.logs("ready").await;
        let before = world.site.hits("/progress");
        for more in
            [json!({ "enqueue": "child", "once": true }), json!({ "call": "child" }), json!({})]
        {
            let mut payload = json!({ "pad": pad, "result": SIZE, "ask": ask });
            payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            good.push(world.send(world.job("large", payload)).await);
        }
        bad.push(
            world.send(world.job("large", json!({ "pad": pad, "result": "no number" }))).await,
        );
        let write = json!([{ "write": ["out", round.to_string(), LINES, [{ "ask": ask }]] }]);
        world.send(world.job("files", write)).await;
        // Each round's kill finds the work at another stage.
        eventually("it is under way", async || world.site.hits("/progress") > before + round % 3)
            .await;
        doomed.signal("KILL");
        doomed.ended().await;
    }
    steady.signal("KILL");
    steady.ended().await;
    // SQS hides what the dead had by its own clock.
    eventually("every job has ended", async || {
        world.pass(2 * MINUTE, 1).await;
        world.is_empty().await && world.jobs_in(State::Sleeping).await.is_empty()
    })
    .await;

    let mut failed: Vec<_> =
        world.failures().await.iter().map(|failed| failed.job.id.clone()).collect();
    failed.sort();
    assert_eq!(failed, bad);
    // A killed worker's last successes may be missing from history.
    for job in world.matching(json!({ "job": "large", "state": "succeeded" })).await {
        assert!(good.contains(&job.id));
        assert_eq!(whole_result(&world, &job.id).await["pad"].as_str().unwrap().len(), SIZE);
    }
    for round in 0..kills {
        assert_eq!(place.get(&format!("out/{round}")).await.unwrap().len(), LINES * KIB);
    }

    assert_eq!(left_in_the_end(&world, &place).await, kills);
    for failed in world.failures().await {
        assert!(world.engine.failed.whole(&failed).await.unwrap().job.payload.get().contains(&pad));
    }
    world.engine.failed.forget(&world.failures().await).await.unwrap();
    assert_eq!(left_in_the_end(&world, &place).await, 0);
    eventually("no write is unfinished", async || {
        world.engine.do_slow_work().await.unwrap();
        place.unfinished("out").await + place.unfinished("blobs").await == 0
    })
    .await;
}
