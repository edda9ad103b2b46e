//! A FIFO group keeps its order on every path into it.

use jobwick::job::Envelope;

use crate::support::*;

on_every_backend!(jobs_keep_their_order_when_only_some_are_unique);

on_own_queues!(
    follow_ups_keep_their_order_whether_they_are_unique_members_or_plain,
    a_worker_that_wakes_after_its_visibility_has_passed_goes_no_further_with_the_job,
);

const CONFIG: &str = "[queues.ordered]\nfifo = true\n[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nqueue = 'ordered'\n[jobs.perform]\nplugin = \"@probe\"\nhttp = ['@site']\n";

fn assert_in_order(world: &World, count: usize) {
    let paths = world.site.paths("/job");
    assert!(paths.len() == count && paths.is_sorted(), "{paths:?}");
}

async fn jobs_keep_their_order_when_only_some_are_unique(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let job = |n| Envelope {
        unique: (n % 3 == 0).then(|| format!("key {n}")),
        ..world.ping("drill", &format!("/job/{n}"))
    };
    world.send_all((0..8).map(job)).await;
    world.pass(2 * MINUTE, 1).await;
    assert_in_order(&world, 8);
}

async fn follow_ups_keep_their_order_whether_they_are_unique_members_or_plain(backend: Backend) {
    for queue_refuses in [false, true] {
        let world = World::new(backend, CONFIG).await;
        let batch = Some(jobwick::job::NewBatch { name: "b".into(), then: None, data: None });
        let plan = jobwick::engine::UploadPlan { fingerprint: "b".into(), batch };
        let upload = world.engine.uploads.start(plan).await.unwrap().unwrap();
        let enqueue = |n: usize| {
            let payload = json!({ "ping": world.site.url(&format!("/job/{n}")) });
            let (unique, batch) =
                (n.is_multiple_of(3).then(|| n.to_string()), (n % 3 == 2).then_some("b"));
            json!({ "enqueue": { "job": "drill", "payload": payload, "unique": unique, "batch": batch } })
        };
        world.send(world.job("perform", (0..9).map(enqueue).collect())).await;
        world.spy.set_down("send ordered", queue_refuses);
        world.drain().await;
        world.spy.set_down("send ordered", false);
        upload.finish().await.unwrap();
        world.pass(3 * MINUTE, 3).await;
        assert_in_order(&world, 9);
        assert_eq!(world.tally("b").await, [3, 3, 0, 0, 0]);
    }
}

async fn a_worker_that_wakes_after_its_visibility_has_passed_goes_no_further_with_the_job(
    backend: Backend,
) {
    let config = "[backend]\nvisibility = '2s'\n[queues.ordered]\nfifo = true\n[jobs.perform]\nplugin = \"@probe\"\nhttp = ['@site']\nqueue = 'ordered'\n";
    let folder = Folder::new(backend, config).await;
    let release = tokio_util::sync::CancellationToken::new();
    folder.site.at_first("/start", 1, Reply::status(200).held(&release));
    for n in 1..=2 {
        folder
            .ok(&format!(
                r#"send perform '[{{"ask": "@site/start"}}, {{"ask": "@site/job/{n}"}}]'"#
            ))
            .await;
    }
    let frozen = folder.start("work");
    eventually("the first job runs", async || folder.site.hits("/start") == 1).await;
    frozen.signal("STOP");
    folder.ok("work --until-empty").await;
    release.cancel();
    frozen.signal("CONT");
    frozen.logs("stopped to keep its group in order").await;
    assert_eq!(folder.site.paths("/job"), ["/job/1", "/job/2"]);
}
