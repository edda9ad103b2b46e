//! Jobs that are suspended: what they hold, what they keep, and how other features treat them.

use std::time::Duration;

use jobwick::admin::Order;
use jobwick::engine::{Accepted, Capacity, Edit, Pausable};
use jobwick::job::Envelope;
use jobwick::sandbox::{Portable, Verdict};
use jobwick::time::Period;
use tokio_util::sync::CancellationToken;

use crate::steps::{ask, enqueue, once};
use crate::support::*;

on_every_backend!(
    a_sleeping_job_holds_no_message_and_its_steps_last_as_long_as_it_does,
    a_suspension_sends_follow_ups_and_a_resume_does_not_send_them_again,
    progress_renews_the_attempts,
    a_sleeping_job_can_be_found_woken_and_cancelled,
    twins_run_each_step_once,
    a_sleeping_job_keeps_its_key_and_its_batch_and_does_not_expire,
    a_job_that_fails_after_a_wait_can_be_replayed_and_retried,
    a_worker_ends_short_sleeps_by_itself,
);
on_backends!([aws: Aws, postgres: Postgres, redis: Redis] a_sleeping_job_moves_to_another_backend);

pub const JOBS: &str = r#"
    [jobs.flow]
    plugin = "@probe"
    http = ['@site']
    once = true
    attempts = 2
    backoff = '1s'
    breaker = false
    [jobs.bare]
    plugin = "@probe"
    handler = 'flow'
    [jobs.stepper]
    plugin = "@probe"
    once = true
    [jobs.in-order]
    plugin = "@probe"
    handler = 'flow'
    queue = 'ordered'
    [jobs.ping]
    plugin = "@drill"
    http = ['@site']
    attempts = 2
    backoff = '1s'
    breaker = false
    [jobs.double]
    plugin = "@probe"
    [jobs.sum]
    plugin = "@probe"
    http = ['@site']
    vars = { sink = '@site/sum' }
    [queues.ordered]
    fifo = true
"#;

pub fn sleep(name: &str, length: Duration) -> Value {
    json!({ "sleep": [name, length.as_millis() as u64] })
}

/// A `once` step that asks the site for `/NAME`.
pub fn step(world: &World, name: &str) -> Value {
    once(name, [ask(world, &format!("/{name}"))])
}

pub async fn start(world: &World, actions: Value) -> String {
    let id = world.send(world.job("flow", actions)).await;
    world.drain().await;
    id
}

async fn messages(world: &World) -> u64 {
    world.engine.queue().state("default").await.unwrap().total()
}

async fn a_sleeping_job_holds_no_message_and_its_steps_last_as_long_as_it_does(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.clock.stop();
    let lengths = [SECOND, 365 * DAY, 40 * DAY];
    let sleeps = lengths.map(|length| sleep("nap", length));
    let actions = json!([
        step(&world, "a"),
        sleeps[0],
        sleeps[1],
        step(&world, "b"),
        sleeps[2],
        ask(&world, "/end")
    ]);
    let id = start(&world, actions).await;
    for length in lengths {
        let job = world.detail(&id).await.job;
        assert_eq!(
            (job.state, job.until, job.attempts),
            (State::Sleeping, Some(world.now() + length), 0)
        );
        assert_eq!(job.reason.unwrap(), r#"it sleeps in the step "nap""#);
        assert_eq!(messages(&world).await, 0);
        world.pass(length - SECOND / 1000, 1).await;
        assert_eq!(world.detail(&id).await.job.until, job.until);
        world.pass(SECOND / 1000, 1).await;
    }
    assert_eq!(world.site.paths("/"), ["/a", "/b", "/end"]);
    assert_eq!(world.steps(&id).await, ["a done", "nap done", "nap done", "b done", "nap done"]);
    assert_eq!(world.detail(&id).await.job.attempts, 1);

    world.clock.advance(31 * DAY);
    assert_eq!(world.records_of(&id).await, [""; 0]);
}

async fn a_suspension_sends_follow_ups_and_a_resume_does_not_send_them_again(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/gate", 1, Reply::status(500));
    let actions = json!([
        enqueue(&world, "/sent/outside"),
        once("held", [enqueue(&world, "/sent/held")]),
        { "batch": ["sum", [1, 2]] },
        ask(&world, "/gate"),
        sleep("long", 40 * DAY),
        enqueue(&world, "/sent/outside"),
        sleep("short", SECOND),
    ]);
    let id = start(&world, actions).await;
    let counts = || ["/sent/outside", "/sent/held", "/sum"].map(|path| world.site.hits(path));
    assert_eq!(counts(), [0, 0, 0]);
    world.pass(MINUTE, 2).await;
    assert_eq!(counts(), [1, 1, 1]);
    // By then the batch has been removed, and must not be opened anew.
    world.pass(42 * DAY, 6).await;
    world.pass(MINUTE, 1).await;
    assert_eq!(counts(), [2, 1, 1]);
    assert_eq!(world.detail(&id).await.children.count, 5);
}

async fn progress_renews_the_attempts(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    for path in ["/one", "/two", "/three"] {
        world.site.at_first(path, 1, Reply::status(500));
    }
    world.site.always("/broken", Reply::status(500));
    let [a, b, c, broken] = ["one", "two", "three", "broken"].map(|name| step(&world, name));
    let id = start(&world, json!([a, b, sleep("nap", SECOND), c, broken])).await;
    world.pass(10 * MINUTE, 10).await;
    assert_eq!(
        ["/one", "/two", "/three", "/broken"].map(|path| world.site.hits(path)),
        [2, 2, 2, 2]
    );
    assert_eq!(world.failure(&id).await.job.state.attempts, 5);
}

async fn a_sleeping_job_can_be_found_woken_and_cancelled(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let mut ids = Vec::new();
    for name in ["early", "cancelled", "in-bulk"] {
        ids.push(start(&world, json!([sleep(name, DAY), step(&world, name)])).await);
    }
    assert_eq!(world.jobs_in(State::Sleeping).await.len(), 3);
    assert_eq!(world.matching(json!({ "text": "early" })).await[0].id, ids[0]);
    assert_eq!(world.engine.jobs.count_states(0).await.unwrap().sleeping, 3);

    let cancel = async |filter: Value| {
        let task = jobwick::engine::Task::Cancel(serde_json::from_value(filter).unwrap());
        world.engine.jobs.perform(task, &Default::default()).await.unwrap();
    };
    cancel(json!({ "state": "waiting" })).await;
    world.pass(MINUTE, 2).await;
    assert_eq!(world.jobs_in(State::Sleeping).await.len(), 3);

    world.steer(Order::RunNow, &ids[0]).await;
    world.steer(Order::Cancel, &ids[1]).await;
    cancel(json!({ "state": "sleeping" })).await;
    world.drain().await;
    assert_eq!(world.steps(&ids[1]).await, ["cancelled cancelled"]);
    for (id, state) in ids.iter().zip([State::Succeeded, State::Cancelled, State::Cancelled]) {
        assert_eq!(world.state(id).await, state);
    }
    world.pass(32 * DAY, 2).await;
    assert_eq!(world.site.paths("/"), ["/early"]);
    assert_eq!(world.records_of(&ids[1]).await, [""; 0]);
}

async fn twins_run_each_step_once(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.spy.deliver_twice();
    let [a, b, c] = ["a", "b", "c"].map(|name| step(&world, name));
    let call = json!({ "call": { "name": "n", "job": "flow", "payloads": [[c]] } });
    let id = start(&world, json!([a, sleep("nap", MINUTE), b, call])).await;
    world.pass(20 * MINUTE, 20).await;
    assert_eq!(world.site.paths("/"), ["/a", "/b", "/c"]);
    assert_eq!(world.result_of(&id).await, json!([[]]));
    assert!(world.is_empty().await);
}

#[tokio::test]
async fn a_delivery_that_has_been_taken_over_cannot_write_a_step() {
    let world = World::embedded(JOBS).await;
    let release = CancellationToken::new();
    world.site.at_first("/slow", 1, Reply::status(200).held(&release));
    let id =
        world.send(world.job("flow", json!([step(&world, "slow"), step(&world, "next")]))).await;
    let first = world.receive("default").await.remove(0);
    let capacity = Capacity::for_jobs(1);
    let stalled = world.engine.processor.process("default", &first, capacity.permit());
    let overtaking = async {
        eventually("the first has begun", async || world.site.hits("/slow") == 1).await;
        world.pass(MINUTE, 1).await;
        assert_eq!(world.state(&id).await, State::Succeeded);
        release.cancel();
    };
    tokio::join!(stalled, overtaking);
    world.pass(10 * MINUTE, 2).await;
    assert_eq!(world.site.paths("/"), ["/slow", "/slow", "/next"]);
}

async fn a_sleeping_job_keeps_its_key_and_its_batch_and_does_not_expire(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let sleeper = || world.job("bare", json!([sleep("nap", 60 * DAY)]));
    let keyed = || Envelope { unique: Some("k".into()), expire: Some(Period(MINUTE)), ..sleeper() };
    let id = world.send(keyed()).await;
    world.send_batch("kept", None, [sleeper(), sleeper()]).await;
    world.send_batch("dropped", None, [sleeper()]).await;
    world.pass(50 * DAY, 1).await;
    assert_eq!(world.try_send(keyed()).await, Accepted::Duplicate(id.clone()));
    world.admin().cancel_batch("dropped").await.unwrap();
    assert_eq!(
        [world.tally("kept").await, world.tally("dropped").await],
        [[2, 0, 0, 0, 2], [1, 0, 0, 1, 0]]
    );

    // A pause holds the woken jobs in a line.
    let paused = Pausable::Job("bare".into());
    world.engine.switchboard.pause(&paused).await.unwrap();
    world.pass(11 * DAY, 2).await;
    assert_eq!(world.state(&id).await, State::Waiting);
    world.engine.switchboard.resume(&paused).await.unwrap();
    world.pass(MINUTE, 2).await;
    assert_eq!(
        (world.state(&id).await, world.tally("kept").await),
        (State::Succeeded, [2, 2, 0, 0, 0])
    );
    assert_eq!(world.try_send(keyed()).await, Accepted::New);
}

async fn a_job_that_fails_after_a_wait_can_be_replayed_and_retried(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/broken", 2, Reply::status(500));
    let wait = json!({ "wait": { "event": "go", "timeout": 1000 } });
    let call = json!({ "call": { "name": "c", "job": "double", "payloads": [4] } });
    let actions =
        json!([step(&world, "first"), sleep("nap", SECOND), wait, call, ask(&world, "/broken")]);
    let id = start(&world, actions).await;
    world.pass(5 * MINUTE, 5).await;

    let failed = world.failure(&id).await;
    let recording = world.engine.failed.recording(&failed).await.unwrap();
    let Portable { job, recording } = Portable::new(&failed.job, recording).unwrap();
    let replayed =
        world.entry("flow").await.replay(&recording, &job, None, &world.project.config).await;
    assert_eq!(
        (replayed.verdict, replayed.error),
        (Verdict::Fails, Some(failed.failure().error.clone()))
    );

    // Its steps outlast those of a job that never slept.
    world.clock.advance(90 * DAY);
    world.engine.failed.retry(&[failed]).await.unwrap();
    world.drain().await;
    assert_eq!(world.result_of(&id).await, json!(["timed out", 8]));
    assert_eq!((world.site.hits("/first"), world.site.hits("/broken")), (1, 3));
}

#[tokio::test]
async fn a_changed_handler_finds_its_steps_by_name_and_dropped_steps_run_again() {
    for (drop_steps, paths) in [(false, &["/a", "/new"][..]), (true, &["/a", "/new", "/a"])] {
        let world = World::embedded(JOBS).await;
        let (a, nap) = (step(&world, "a"), sleep("nap", HOUR));
        let id = start(&world, json!([a, sleep("gone", SECOND), nap, { "ask": "nowhere" }])).await;
        world.pass(4 * HOUR, 4).await;

        // The probe's payload is its code.
        let payload = json!([step(&world, "new"), sleep("nap", DAY), a, a]).to_string();
        let edit = Edit { payload: &payload, job: None, drop_steps };
        let edited = world.engine.failed.edit(&world.failure(&id).await, edit).await.unwrap();
        world.engine.failed.retry(&[edited]).await.unwrap();
        world.drain().await;
        assert_eq!(world.state(&id).await == State::Sleeping, drop_steps);
        world.pass(DAY + SECOND, 1).await;
        assert_eq!(world.state(&id).await, State::Succeeded);
        assert_eq!(
            world.site.paths("/").iter().filter(|path| *path != "/alert").collect::<Vec<_>>(),
            paths
        );
    }
}

#[tokio::test]
async fn jobs_that_share_an_id_and_a_payload_each_run_their_course() {
    let world = World::embedded(JOBS).await;
    let actions = json!([step(&world, "a"), sleep("nap", MINUTE), step(&world, "b")]);
    for _ in 0..2 {
        let mut job = world.job("flow", actions.clone());
        job.name("named".into());
        world.send(job).await;
        world.pass(SECOND, 1).await;
    }
    world.pass(2 * MINUTE, 1).await;
    assert_eq!(world.site.paths("/"), ["/a", "/a", "/b", "/b"]);

    // Another producer's repeat may be a twin, until the first has ended.
    let raw = json!({ "id": "raw", "job": "flow", "payload": actions });
    for wait in [SECOND, 2 * MINUTE, 2 * MINUTE] {
        world.send_raw(&raw).await;
        world.pass(wait, 1).await;
        world.clock.advance(SECOND);
    }
    assert_eq!(world.site.paths("/")[4..], ["/a", "/b", "/a", "/b"]);
}

#[tokio::test]
async fn a_wait_that_cannot_be_is_refused_with_its_reason() {
    let postgres = Server::shared("postgres").await;
    let config = format!(
        "{JOBS}[jobs.sql]\nplugin = \"@probe\"\nhandler = 'flow'\nsql = ['app']\n[databases.app]\nurl = '{}'",
        postgres.url()
    );
    let world = World::embedded(&config).await;
    let nap = sleep("nap", SECOND);
    let call = |job: &str, count: usize| json!({ "call": { "name": "c", "job": job, "payloads": vec![1; count], "handle": true } });
    for (job, actions, why) in [
        ("in-order", json!([nap]), "a job on a FIFO queue cannot wait"),
        ("sql", json!([{ "sql": "BEGIN" }, nap]), "inside a transaction on app"),
        ("flow", json!([once("a", [&nap])]), "cannot wait inside a `once` step"),
        ("flow", json!([sleep("", SECOND)]), "a step's name must have"),
        ("flow", json!([sleep("nap", 4000 * DAY)]), "at most ten years"),
        ("flow", json!([{ "wait": { "event": "a b" } }]), "not a valid name"),
        ("flow", json!([call("doubel", 1)]), "did you mean `double`"),
        ("flow", json!([call("double", 10_001)]), "raise `max_follow_ups`"),
        (
            "bare",
            json!(vec![sleep("moment", Duration::ZERO); 10_001]),
            "10000 waits, which is the limit",
        ),
    ] {
        let outcome = world.attempt(job, actions).await.outcome;
        assert_eq!(outcome.name(), "permanent", "{why}: {outcome:?}");
        assert_has(outcome.error().unwrap(), why);
    }
    let committed = json!([{ "sql": "BEGIN" }, { "sql": "COMMIT" }, nap]);
    assert_eq!(world.attempt("sql", committed).await.outcome.name(), "suspend");
}

#[tokio::test]
async fn an_outage_of_the_store_costs_a_wait_no_attempt() {
    let world = World::embedded(JOBS).await;
    let id =
        world.send(world.job("flow", json!([sleep("nap", MINUTE), ask(&world, "/end")]))).await;
    world.spy.set_down("store", true);
    world.pass(20 * MINUTE, 10).await;
    world.spy.set_down("store", false);
    world.pass(10 * MINUTE, 5).await;
    assert_eq!((world.detail(&id).await.job.attempts, world.site.hits("/end")), (1, 1));
}

#[tokio::test]
async fn a_resume_costs_the_same_calls_however_many_steps_are_done_and_sleepers_cost_a_tick_none() {
    let world = World::embedded(JOBS).await;
    world.clock.stop();
    let calls_of = async |work: std::pin::Pin<Box<dyn Future<Output = ()> + '_>>| {
        let before = world.spy.calls("store");
        work.await;
        world.spy.calls("store") - before
    };
    let ring = || Box::pin(async { _ = world.engine.sleepers.ring_alarms().await.unwrap() });
    let idle = calls_of(ring()).await;
    let mut resumes = Vec::new();
    for steps in [1, 1000] {
        let plan = json!({ "steps": steps, "sleeps": 1, "rest": DAY.as_millis() as u64 });
        world.send(world.job("stepper", plan)).await;
        world.drain().await;
        world.clock.advance(SECOND / 1000);
        ring().await;
        resumes.push(calls_of(Box::pin(async { _ = world.step(&world.engine).await })).await);
    }
    // It reads the journal, takes it, and is suspended again.
    assert_eq!(resumes, [3, 3]);
    assert_eq!(calls_of(ring()).await, idle);
}

async fn a_worker_ends_short_sleeps_by_itself(backend: Backend) {
    let folder = Folder::new(backend, JOBS).await;
    let id = folder.ok(r#"send stepper '{"steps": 3, "sleeps": 3, "rest": 300}'"#).await;
    folder.ok("work --until-empty").await;
    let shown = folder.ok(&format!("jobs show {id}")).await;
    for part in ["succeeded", "step step 2", "sleep moment (number 3)", "sleep rest"] {
        assert_has(&shown, part);
    }
    assert_has(folder.ok(r#"run stepper '{"rest": 5}'"#).await, r#"it sleeps in the step "rest""#);
}

async fn a_sleeping_job_moves_to_another_backend(backend: Backend) {
    let (old, new) = tokio::join!(World::embedded(JOBS), World::new(backend, JOBS));
    let naps = [[sleep("nap", Duration::ZERO)], [sleep("nap", DAY)]];
    let call = json!({ "call": { "name": "c", "job": "bare", "payloads": naps } });
    let id = start(&old, json!([step(&old, "a"), call, { "wait": { "event": "go" } }])).await;
    old.event("go", "", json!(7)).await;
    new.migrate_from(&old).await.unwrap();
    new.pass(DAY + MINUTE, 1).await;
    assert_eq!((new.result_of(&id).await, old.site.hits("/a")), (json!([[], [], 7]), 1));
}

/// A worker of version 1 knows only the plain records, and refuses a record of format 2.
#[tokio::test]
async fn an_older_worker_skips_the_same_steps_and_leaves_alone_what_it_would_harm() {
    use jobwick::backend::{Key, Range, Store};
    let world = World::embedded(JOBS).await;
    world.site.always("/broken", Reply::status(500));
    let id = start(&world, json!([step(&world, "a"), ask(&world, "/broken")])).await;
    let plain = world.spy.get(&Key::new(format!("job/{id}"), "step a")).await.unwrap();
    assert_eq!(plain.unwrap().value, b"[1,null]");

    start(&world, json!([sleep("nap", SECOND), ask(&world, "/broken")])).await;
    world.pass(5 * MINUTE, 5).await;
    let failures = world.spy.scan("failed", &Range::default(), 10).await.unwrap();
    let starts: Vec<_> = failures.iter().map(|record| &record.value[..16]).collect();
    assert_eq!(starts, [br#"[1,{"job":{"v":1"#, br#"[2,{"job":{"v":2"#]);
}
