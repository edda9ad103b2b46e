//! Cancelling jobs, and what becomes of their batches, chains, keys and groups.

use jobwick::admin::{Order, Outcome, SendRequest};
use jobwick::engine::{Accepted, LiveOutcomes, Pausable, Task};
use jobwick::job::{Envelope, Step};
use jobwick::time::Period;

use crate::support::*;

on_every_backend!(
    a_stuck_group_that_is_cancelled_by_its_ids_runs_no_more,
    a_cancelled_job_never_runs_wherever_it_waited,
    a_filter_cancels_what_was_accepted_before_it_and_no_more,
    a_fifo_group_goes_on_when_its_head_is_cancelled,
    a_batch_counts_a_cancelled_member_and_ends,
    a_running_job_is_stopped_and_its_transaction_rolled_back,
);

on_own_queues!(
    a_cancelled_job_stays_so_when_its_type_and_queue_change,
    a_cancellation_of_delayed_jobs_that_is_cut_off_is_finished_by_a_worker,
    an_order_for_waiting_jobs_spares_one_that_was_running_and_comes_back,
    an_id_cancels_every_job_that_has_it_and_none_shows_its_payload_without_history,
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

async fn a_cancelled_job_stays_so_when_its_type_and_queue_change(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let id = world.send(world.ping("ordered", "/job")).await;
    world.reload("queue = 'ordered'", "rate = '1/s'").await;
    assert_eq!(world.steer(Order::Cancel, &id).await, Outcome::Done);
    world.pass(MINUTE, 2).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (0, true));
}

async fn a_cancellation_of_delayed_jobs_that_is_cut_off_is_finished_by_a_worker(backend: Backend) {
    for commits in 1..6 {
        let world = World::new(backend, JOBS).await;
        let mut delayed = world.ping("drill", "/job");
        delayed.schedule(world.now() + 5 * DAY);
        world.send_batch("b", Some("post"), vec![delayed; 30]).await;
        let (admin, before) = (world.admin(), world.spy.calls("commit"));
        let (task, outcomes) = (cancel(json!({ "state": "scheduled" })), LiveOutcomes::default());
        let death = async {
            while world.spy.calls("commit") < before + commits {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! { _ = admin.perform(task.clone(), &outcomes) => {}, () = death => {} }
        admin.perform(task, &outcomes).await.unwrap();
        world.pass(5 * MINUTE, 5).await;
        assert_eq!(world.tally("b").await, [30, 0, 0, 30, 0]);
        // A death just after the batch's last job was sent repeats that job.
        assert!((1..=2).contains(&world.site.hits("/then")));
    }
}

async fn a_stuck_group_that_is_cancelled_by_its_ids_runs_no_more(backend: Backend) {
    let folder = Folder::new(backend, JOBS).await;
    folder.site.always("/job", Reply::status(409));
    let _worker = folder.start("work");
    for n in 0..8 {
        folder.ok(&format!(r#"send ordered '{{"ping":"@site/job"}}' --id f{n}"#)).await;
    }
    let count = async |state| folder.json(&format!("jobs list --state {state}")).await.len();
    eventually("the head waits", async || count("retrying").await == 1).await;
    folder.ok("jobs cancel f0 f1 f2 f3 f4 f5 f6 f7").await;
    eventually("all have ended", async || count("cancelled").await == 8).await;
    assert_eq!(folder.site.hits("/job"), 1);
}

async fn an_order_for_waiting_jobs_spares_one_that_was_running_and_comes_back(backend: Backend) {
    let folder = Folder::new(backend, JOBS).await;
    folder.site.at_first("/job", 1, Reply::never());
    let id = folder.ok(r#"send drill '{"ping":"@site/job"}'"#).await;
    let mut worker = folder.start("work");
    eventually("it runs", async || folder.json("jobs list --state running").await.len() == 1).await;
    folder.ok("jobs cancel --state waiting --yes").await;
    worker.signal("TERM");
    worker.signal("INT");
    worker.ended().await;
    folder.ok("work --until-empty").await;
    assert_eq!(folder.json(&format!("jobs show {id}")).await[0]["state"], "succeeded");
}

async fn an_id_cancels_every_job_that_has_it_and_none_shows_its_payload_without_history(
    backend: Backend,
) {
    let world = World::new(backend, &format!("history = false\n{JOBS}")).await;
    world.clock.stop();
    let admin = world.admin();
    for delay in [None, None, None, Some(Period(DAY)), Some(Period(DAY))] {
        let request = SendRequest::new("drill", world.ping("drill", "/job").payload);
        admin.send(SendRequest { id: Some("x".into()), delay, ..request }, None).await.unwrap();
    }
    assert_eq!(world.detail("x").await.namesakes.len(), 4);
    assert_eq!(world.steer(Order::Cancel, "x").await, Outcome::Done);
    assert_lacks(json!(world.detail("x").await), "/job");
    world.pass(2 * DAY, 2).await;
    assert_eq!(world.site.hits("/job"), 0);
}

#[tokio::test]
async fn an_empty_text_forgets_no_failure() {
    let folder = Folder::embedded(JOBS).await;
    assert_has(folder.fails(2, "failed forget --text '' --yes").await, "--text");
}
