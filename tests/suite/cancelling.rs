//! Cancelling jobs, and what becomes of their batches, chains, keys and groups.

use jobwick::admin::{Order, Outcome};
use jobwick::engine::{Accepted, LiveOutcomes, Pausable, Task};
use jobwick::job::{Envelope, Step};

use crate::support::*;

on_both!(
    a_cancelled_job_never_runs_wherever_it_waited,
    a_filter_cancels_what_was_accepted_before_it_and_no_more,
    a_fifo_group_goes_on_when_its_head_is_cancelled,
    a_batch_counts_a_cancelled_member_and_ends,
    a_running_job_is_stopped_and_its_transaction_rolled_back,
);

const JOBS: &str = r#"
[queues.ordered]
fifo = true
[jobs.drill]
plugin = "@drill"
http = ['@site']
backoff = '10m'
[jobs.held]
plugin = "@drill"
http = ['@site']
[jobs.ordered]
plugin = "@drill"
http = ['@site']
backoff = '10m'
queue = 'ordered'
[jobs.post]
plugin = "@probe"
http = ['@site']
vars = { sink = '@site/then' }
"#;

fn cancel(filter: Value) -> Task {
    Task::Cancel(serde_json::from_value(filter).unwrap())
}

async fn a_cancelled_job_never_runs_wherever_it_waited(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let held = Pausable::Job("held".into());
    world.admin().pause(&held).await.unwrap();
    world.site.at_first("/job", 1, Reply::status(409));
    let job = |job: &str, key: &str| Envelope {
        unique: Some(key.into()),
        chain: vec![Step { job: "post".into(), payload: None }],
        ..world.ping(job, "/job")
    };
    let delayed = |key, delay| {
        let mut delayed = job("drill", key);
        delayed.schedule(world.now() + delay);
        delayed
    };
    let mut jobs = vec![
        job("drill", "retrying"),
        job("held", "in line"),
        delayed("soon", MINUTE),
        delayed("far", DAY),
    ];
    world.send_all(jobs.clone()).await;
    world.drain().await;
    jobs.push(job("drill", "queued"));
    world.send(jobs[4].clone()).await;

    for (place, job) in jobs.iter().enumerate() {
        // Nobody can see a message that waits on SQS.
        let is_unseen = place == 4 && backend == Backend::Aws;
        let expected = if is_unseen { Outcome::Pending } else { Outcome::Done };
        assert_eq!(world.steer(Order::Cancel, &job.id).await, expected, "{:?}", job.unique);
    }
    world.admin().resume(&held).await.unwrap();
    world.pass(2 * DAY, 4).await;
    assert_eq!((world.site.hits("/job"), world.site.hits("/then")), (1, 0));
    assert!(world.is_empty().await && world.failures().await.is_empty());
    assert_eq!(world.jobs_in(State::Cancelled).await.len(), 5);
    for old in jobs {
        assert_eq!(world.steer(Order::Cancel, &old.id).await, Outcome::Needless);
        assert_eq!(world.try_send(job(&old.job, &old.unique.unwrap())).await, Accepted::New);
    }
}

async fn a_filter_cancels_what_was_accepted_before_it_and_no_more(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let job = |shop| {
        world.job("drill", json!({ "shop": shop, "ping": world.site.url(&format!("/{shop}")) }))
    };
    world.send_all((0..30).map(|n| job(["a", "b"][n % 2]))).await;
    let task = cancel(json!({ "job": "drill", "where": ["shop=a"] }));
    world.admin().perform(task, &LiveOutcomes::default()).await.unwrap();
    world.clock.advance(SECOND);
    let later = world.send(job("a")).await;

    // A worker that starts afterwards obeys too.
    let other = world.another_engine().await;
    while world.step(&other).await {}
    world.pass(MINUTE, 2).await;
    assert_eq!((world.site.hits("/a"), world.site.hits("/b")), (1, 15));
    assert_eq!(world.jobs_in(State::Cancelled).await.len(), 15);
    assert_eq!(world.steer(Order::Cancel, &later).await, Outcome::TooLate);
}

async fn a_fifo_group_goes_on_when_its_head_is_cancelled(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.always("/job/0", Reply::status(409));
    let mut ids = Vec::new();
    for n in 0..4 {
        let job = world.ping("ordered", &format!("/job/{n}"));
        ids.push(world.send(Envelope { group: Some("g".into()), ..job }).await);
    }
    world.drain().await;
    for id in [&ids[2], &ids[0]] {
        world.steer(Order::Cancel, id).await;
    }
    world.drain().await;
    assert_eq!(world.site.paths("/job"), ["/job/0", "/job/1", "/job/3"]);
}

async fn a_batch_counts_a_cancelled_member_and_ends(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let members = ["ok", "fail", "ok"].map(|action| world.job("drill", json!({ "do": action })));
    world.send_batch("b", Some("post"), members).await;
    world.drain().await;
    let task = cancel(json!({ "batch": "b", "state": "retrying" }));
    world.admin().perform(task, &LiveOutcomes::default()).await.unwrap();
    world.pass(HOUR, 2).await;
    assert_eq!((world.tally("b").await, world.site.hits("/then")), ([3, 2, 0, 1, 0], 1));
}

async fn a_running_job_is_stopped_and_its_transaction_rolled_back(backend: Backend) {
    let postgres = Server::new("postgres").await;
    postgres.sql("CREATE TABLE things (n int)").await;
    let job = "[jobs.sql]\nplugin = \"@probe\"\nsql = ['app']\ntimeout = '10m'";
    let folder =
        Folder::new(backend, &format!("{job}\n[databases.app]\nurl = '{}'", postgres.url())).await;
    let _workers = [folder.start("work"), folder.start("work")];
    let statements = json!([["INSERT INTO things VALUES (1)", []], ["SELECT pg_sleep(500)", []]]);
    let payload = json!({ "statements": statements, "ending": "commit" });
    let id = folder.ok(&format!("send sql '{payload}'")).await;
    let state = async || folder.run(&format!("jobs show {id} --json")).await.out;
    eventually("it runs", async || state().await.contains(r#""state":"running""#)).await;

    folder.ok(&format!("jobs cancel {id}")).await;
    eventually("it is cancelled", async || state().await.contains(r#""state":"cancelled""#)).await;
    // The lock is granted only once the job's query and transaction have ended.
    postgres.sql("SET lock_timeout = '1min'; ALTER TABLE things ADD CHECK (false)").await;
    assert!(folder.json("failed list").await.is_empty());
}

#[tokio::test]
async fn a_worker_finishes_a_bulk_action_whose_process_has_died() {
    let world = World::embedded(JOBS).await;
    world.admin().pause(&Pausable::Job("held".into())).await.unwrap();
    world.send_all((0..300).map(|_| world.ping("held", "/job"))).await;
    world.drain().await;
    world.engine.actions.create("begun".into(), cancel(json!({ "job": "held" }))).await.unwrap();
    world.clock.advance(SECOND);
    world.send(world.ping("held", "/job")).await;
    world.pass(MINUTE, 2).await;
    let action = world.admin().action("begun").await.unwrap();
    assert_eq!(
        (action.ended.is_some(), action.outcomes.done, world.in_line().await),
        (true, 300, 1)
    );
}

#[tokio::test]
async fn a_cancelled_job_stays_so_when_its_type_and_queue_change() {
    let world = World::embedded(JOBS).await;
    let id = world.send(world.ping("ordered", "/job")).await;
    world.reload("queue = 'ordered'", "rate = '1/s'").await;
    assert_eq!(world.steer(Order::Cancel, &id).await, Outcome::Done);
    world.pass(MINUTE, 2).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (0, true));
}
