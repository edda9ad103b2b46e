//! `once` steps: what they keep, and whose they are.

use jobwick::engine::Edit;
use jobwick::job::Envelope;

use crate::support::*;

on_every_backend!(
    a_step_keeps_its_follow_ups_in_their_order_and_they_are_sent_once,
    a_step_keeps_a_whole_batch,
    steps_belong_to_one_job,
);

pub const JOBS: &str = r#"
    [jobs.perform]
    plugin = "@probe"
    http = ['@site']
    once = true
    attempts = 3
    backoff = '1s'
    [jobs.other]
    plugin = "@probe"
    handler = 'perform'
    http = ['@site']
    once = true
    [jobs.ping]
    plugin = "@drill"
    http = ['@site']
    queue = 'ordered'
    [jobs.double]
    plugin = "@probe"
    [jobs.sum]
    plugin = "@probe"
    http = ['@site']
    vars = { sink = '@site/sum' }
    [queues.ordered]
    fifo = true
"#;

pub fn ask(world: &World, path: &str) -> Value {
    json!({ "ask": world.site.url(path) })
}

pub fn enqueue(world: &World, path: &str) -> Value {
    json!({ "enqueue": { "job": "ping", "payload": { "ping": world.site.url(path) } } })
}

pub fn once(key: &str, actions: impl serde::Serialize) -> Value {
    json!({ "once": [key, actions] })
}

async fn a_step_keeps_its_follow_ups_in_their_order_and_they_are_sent_once(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    // It fails, snoozes, and succeeds. By then it no longer comes to its first step.
    let mut statuses = [500, 202].into_iter();
    world.site.on("/gate", move |_| Reply::status(statuses.next().unwrap_or(200)));
    let mut is_first = true;
    world.site.on("/pending", move |_| {
        Reply::status(if std::mem::take(&mut is_first) { 200 } else { 204 })
    });
    let sent = |name: &str| enqueue(&world, &format!("/sent/{name}"));
    let actions = json!([
        ask(&world, "/pending"),
        once("passed", [sent("0")]),
        sent("1"),
        once(
            "outer",
            [sent("2"), once("inner", [sent("3"), ask(&world, "/effect")]), sent("same")]
        ),
        sent("same"),
        ask(&world, "/gate"),
    ]);
    let id = world.send(world.job("perform", actions)).await;
    world.drain().await;
    assert_eq!(world.site.hits("/sent"), 0);

    world.pass(MINUTE, 4).await;
    let order = ["0", "1", "2", "3", "same", "same"].map(|name| format!("/sent/{name}"));
    assert_eq!(world.site.paths("/sent"), order);
    assert_eq!((world.site.hits("/gate"), world.site.hits("/effect")), (3, 1));
    assert!(world.records_of(&id).await.iter().all(|record| record.starts_with("step")));
}

async fn a_step_keeps_a_whole_batch(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/gate", 1, Reply::status(500));
    let batch = |numbers: &[u64]| json!({ "batch": ["sum", numbers] });
    let actions = json!([once("fan out", [batch(&[1, 2, 3])]), batch(&[10]), ask(&world, "/gate")]);
    world.send(world.job("perform", actions)).await;
    world.pass(MINUTE, 2).await;
    let mut sums: Vec<_> =
        world.site.posted("/sum").iter().map(|ended| ended["sum"].as_u64()).collect();
    sums.sort();
    assert_eq!(sums, [Some(12), Some(20)]);
}

async fn steps_belong_to_one_job(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let job = |name: &str, path: &str| Envelope {
        id: "order-7".into(),
        ..world.job(name, json!([once("charge", [ask(&world, path)])]))
    };
    // The last three are second deliveries of the first three.
    for (name, path) in [("perform", "/a"), ("other", "/a"), ("perform", "/b")].repeat(2) {
        world.send(job(name, path)).await;
        world.drain().await;
    }
    assert_eq!(world.site.paths("/"), ["/a", "/a", "/b"]);
}

#[tokio::test]
async fn an_edit_keeps_the_steps_unless_it_drops_them_or_changes_the_type() {
    for (job, drop_steps, charges) in [(None, false, 1), (None, true, 2), (Some("other"), false, 2)]
    {
        let world = World::embedded(JOBS).await;
        world.site.always("/broken", Reply::status(500));
        let actions = |path| {
            json!([
                once("charge", [ask(&world, "/charge"), enqueue(&world, "/receipt")]),
                ask(&world, path)
            ])
        };
        let id = world.send(world.job("perform", actions("/broken"))).await;
        world.pass(MINUTE, 4).await;

        let (failed, payload) = (world.failure(&id).await, actions("/mended").to_string());
        let edited = world
            .engine
            .failed
            .edit(&failed, Edit { payload: &payload, job, drop_steps })
            .await
            .unwrap();
        assert_eq!(world.engine.failed.steps_done(&edited).await.unwrap().len(), 2 - charges);
        world.engine.failed.retry(&[edited]).await.unwrap();
        world.drain().await;
        assert_eq!(
            ["/charge", "/mended", "/receipt"].map(|path| world.site.hits(path)),
            [charges, 1, 1]
        );
    }
}

#[tokio::test]
async fn failed_edit_says_which_steps_it_keeps() {
    let folder = Folder::embedded(&JOBS.replace("attempts = 3", "attempts = 1")).await;
    let id = folder.ok(r#"send perform '[{"once":["charge",[]]},{"ask":"nowhere"}]'"#).await;
    folder.ok("work --until-empty").await;
    assert_has(folder.ok(&format!("failed show {id}")).await, "Steps:    charge");
    assert_has(
        folder.run(&format!("failed edit {id} --payload []")).await.err,
        "keeps 1 step as done: charge",
    );
    assert_eq!(
        folder.json(&format!("failed edit {id} --drop-steps")).await[0]["kept_steps"],
        json!([])
    );
}

#[tokio::test]
async fn an_idempotency_key_that_is_used_again_later_names_a_new_job() {
    let mut folder = Folder::embedded(JOBS).await;
    folder.env.push(("JOBWICK_TOKEN", "t".into()));
    let worker = folder.start("work --listen 127.0.0.1:0");
    let url = worker.origin().await + "/jobs/perform";
    let actions = json!([once("charge", [json!({ "ask": folder.site.url("/charge") })])]);
    for round in 1..=2 {
        let post =
            client().post(&url).bearer_auth("t").header("idempotency-key", "k").json(&actions);
        assert_eq!(post.send().await.unwrap().status(), 202);
        eventually("the step has run", async || folder.site.hits("/charge") == round).await;
        // As the passing of a day would.
        let database = rusqlite::Connection::open(folder.path(".jobwick/jobwick.db")).unwrap();
        database.execute("DELETE FROM records WHERE part LIKE 'unique/%'", []).unwrap();
    }
}
