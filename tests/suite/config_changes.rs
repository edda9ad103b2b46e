//! No change of config strands a job, and workers whose configs differ share the work.

use jobwick::worker::Worker;

use crate::support::*;

on_every_backend!(
    the_jobs_of_a_queue_that_has_left_the_config_are_run,
    a_worker_leaves_a_new_job_type_to_those_that_know_it,
);

on_own_queues!(a_queue_that_is_no_longer_fifo_strands_no_job);
on_backends!([embedded: Embedded, postgres: Postgres, redis: Redis] in_a_rolling_deploy_no_job_of_a_new_limited_type_fails);

const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\n";

async fn the_jobs_of_a_queue_that_has_left_the_config_are_run(backend: Backend) {
    let queues = "queue = 'old'\n[queues.old]\nfifo = true\n";
    let folder = Folder::new(backend, &format!("{DRILL}{queues}")).await;
    // Only SQS needs a worker to have seen the queue.
    if backend == Backend::Aws {
        folder.ok("work --until-empty").await;
    }
    let lines = (0..25)
        .map(|n| json!({ "ping": folder.site.url(&format!("/job/{n:02}")) }).to_string() + "\n");
    folder.write("jobs.jsonl", lines.collect::<String>());
    folder.ok("send drill --from jobs.jsonl").await;

    folder.write("jobwick.toml", folder.read("jobwick.toml").replace("old", "new"));
    if backend == Backend::Aws {
        folder.ok("provision").await;
    }
    assert_has(folder.ok("status").await, "is not in the config, and holds 25 jobs");
    folder.ok("work --until-empty").await;
    let paths = folder.site.paths("/job");
    assert!(paths.len() == 25 && paths.is_sorted(), "{paths:?}");
    assert_lacks(folder.ok("status").await, "is not in the config");
}

async fn a_queue_that_is_no_longer_fifo_strands_no_job(backend: Backend) {
    let folder =
        Folder::new(backend, &format!("{DRILL}queue = 'q'\n[queues.q]\nfifo = true\n")).await;
    for _ in 0..3 {
        folder.ok(r#"send drill '{"ping": "@site/job"}'"#).await;
    }
    folder.write("jobwick.toml", folder.read("jobwick.toml").replace("fifo = true", ""));
    folder.ok("work --until-empty").await;
    assert_eq!(folder.site.hits("/job"), 3);
}

async fn a_worker_leaves_a_new_job_type_to_those_that_know_it(backend: Backend) {
    let world = World::new(backend, DRILL).await;
    let newer = world.engine_with(|text| text.replace("jobs.drill", "jobs.new")).await;
    let record =
        jobwick::engine::WorkerRecord { job_types: vec!["new".into()], ..Default::default() };
    newer.workers.announce("newer", record.clone()).await.unwrap();
    let payload = json!({ "ping": world.site.url("/job") });
    world.send_raw(json!({ "job": "new", "payload": payload })).await;
    world.send_raw(world.job("new", payload).encode()).await;
    world.pass(30 * SECOND, 3).await;
    assert_eq!(world.failures().await.len(), 0);

    // It stops, and may be restarting.
    newer.workers.withdraw("newer", record).await.unwrap();
    world.pass(90 * SECOND, 3).await;
    assert_eq!(world.failures().await.len(), 0);

    // Once no live worker knows the type, they fail as before.
    world.pass(4 * MINUTE, 2).await;
    assert_eq!(world.failure_kinds().await, [Kind::UnknownJob; 2]);
}

async fn in_a_rolling_deploy_no_job_of_a_new_limited_type_fails(backend: Backend) {
    let world =
        World::new(backend, &format!("{DRILL}concurrency = 3\n[jobs.old]\nplugin = \"@drill\""))
            .await;
    let older = world.engine_with(|text| text.replace("jobs.drill", "jobs.gone")).await;
    let workers = [world.engine.clone(), older].map(|engine| Worker::new(engine, 10, false));
    let watch = async {
        eventually("it has announced itself", async || {
            world.engine.workers.any_knows("drill").await.unwrap()
        })
        .await;
        world.send_all((0..60).map(|_| world.ping("drill", "/job"))).await;
        let all_have_run = async || {
            world.clock.advance(SECOND / 10);
            world.site.hits("/job") == 60 || !world.failures().await.is_empty()
        };
        eventually("all have run", all_have_run).await;
        workers.iter().for_each(|worker| worker.stop.cancel());
    };
    let _ = tokio::join!(workers[0].run(), workers[1].run(), watch);
    assert_eq!((world.site.hits("/job"), world.failures().await.len()), (60, 0));
}

#[tokio::test]
async fn jobs_in_the_line_of_a_limit_or_a_type_that_has_gone_move_on() {
    for (from, to, ran, failed) in [("rate = '1/d'", "", 5, 0), ("jobs.drill", "jobs.other", 1, 4)]
    {
        let world = World::embedded(&format!("{DRILL}rate = '1/d'")).await;
        world.send_all((0..5).map(|_| world.ping("drill", "/job"))).await;
        world.drain().await;
        world.reload(from, to).await;
        world.drain().await;
        assert_eq!(
            (world.site.hits("/job"), world.failures().await.len(), world.is_empty().await),
            (ran, failed, true)
        );
    }
}

#[tokio::test]
async fn a_key_that_is_added_or_changed_reaches_the_jobs_in_line() {
    for before in ["# key", "rate_key = 'shop' # key"] {
        let world = World::embedded(&format!("{DRILL}rate = '1/d'\n{before}")).await;
        let job = |n| {
            world.job("drill", json!({ "shop": n % 2, "user": n, "ping": world.site.url("/job") }))
        };
        world.send_all((10..30).map(job)).await;
        world.drain().await;
        world.reload(before, "rate_key = 'user'").await;
        world.drain().await;
        assert_eq!((world.site.hits("/job"), world.is_empty().await), (20, true));
    }
}
