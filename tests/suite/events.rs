//! Events: who gets them, and each way to send one.

use std::time::Duration;

use crate::support::*;
use crate::waits::{JOBS, sleep, start};

on_every_backend!(
    an_event_wakes_every_job_that_waits_with_its_name_and_key,
    an_event_between_the_send_and_the_wait_is_kept_and_an_earlier_one_is_not,
    a_loop_takes_each_event_once_and_in_order,
    a_late_event_loses_to_the_timeout_and_a_timely_one_wins,
    a_job_a_route_and_a_plain_message_send_events,
);
on_servers!(an_application_sends_an_event_through_the_inbox);

fn wait(key: &str, timeout: Duration) -> Value {
    json!({ "wait": { "event": "paid", "key": key, "timeout": timeout.as_millis() as u64 } })
}

async fn an_event_wakes_every_job_that_waits_with_its_name_and_key(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let mut ids = Vec::new();
    for key in ["7", "7", "8", ""] {
        ids.push(start(&world, json!([{ "wait": { "event": "paid", "key": key } }])).await);
    }
    let job = world.detail(&ids[0]).await.job;
    assert_eq!(
        (job.reason.unwrap(), job.until),
        (r#"it waits for the event paid with the key "7""#.into(), None)
    );
    assert_eq!(world.event("shipped", "7", json!(0)).await, 0);
    assert_eq!(world.event("paid", "7", json!({ "cents": u64::MAX })).await, 2);
    world.pass(400 * DAY, 1).await;
    assert_eq!(world.jobs_in(State::Sleeping).await.len(), 2);
    assert_eq!(world.event("paid", "", json!(1)).await, 1);
    world.drain().await;
    assert_eq!(world.result_of(&ids[3]).await, json!([1]));
    assert_eq!(world.state(&ids[2]).await, State::Sleeping);
}

async fn an_event_between_the_send_and_the_wait_is_kept_and_an_earlier_one_is_not(
    backend: Backend,
) {
    let world = World::new(backend, JOBS).await;
    world.event("paid", "before", json!(1)).await;
    world.clock.advance(SECOND);
    let [before, after, expired] = ["before", "after", "expired"].map(|key| wait(key, SECOND));
    let mut job = world.job("bare", json!([before, after, sleep("nap", 8 * DAY), expired]));
    job.schedule(world.now() + DAY);
    let id = world.send(job).await;
    world.event("paid", "after", json!(2)).await;
    world.event("paid", "expired", json!(3)).await;
    world.pass(12 * DAY, 12).await;
    assert_eq!(world.result_of(&id).await, json!(["timed out", 2, "timed out"]));
    assert_eq!(
        world.steps(&id).await,
        ["paid timed-out", "paid done", "nap done", "paid timed-out"]
    );
}

async fn a_loop_takes_each_event_once_and_in_order(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.clock.stop();
    let id = start(&world, json!(vec![wait("7", MINUTE); 8])).await;
    for number in 1..=6 {
        world.event("paid", "7", json!(number)).await;
    }
    world.pass(MINUTE, 1).await;
    let repeated =
        || serde_json::from_str(r#"{"event": "paid", "key": 7, "payload": 7, "id": "x"}"#).unwrap();
    assert_eq!(world.admin().send_event(repeated()).await.unwrap().woken, 1);
    world.drain().await;
    assert_eq!(world.result_of(&id).await, json!([1, 2, 3, 4, 5, 6, "timed out", 7]));

    world.clock.advance(SECOND);
    start(&world, json!([wait("7", MINUTE)])).await;
    assert_eq!(world.admin().send_event(repeated()).await.unwrap().woken, 0);
}

/// No worker runs at the timeout, so each event finds its job still asleep.
async fn a_late_event_loses_to_the_timeout_and_a_timely_one_wins(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let late = start(&world, json!([wait("late", MINUTE), wait("late", MINUTE)])).await;
    let timely = start(&world, json!([wait("timely", MINUTE)])).await;
    world.event("paid", "timely", json!(1)).await;
    world.clock.advance(2 * MINUTE);
    world.event("paid", "late", json!(2)).await;
    world.drain().await;
    assert_eq!(world.result_of(&late).await, json!(["timed out", 2]));
    assert_eq!(world.result_of(&timely).await, json!([1]));
}

async fn a_job_a_route_and_a_plain_message_send_events(backend: Backend) {
    let route =
        "[[routes]]\nfrom = 'raw'\nmatch = '*\"invoice\"*'\nevent = 'paid'\nkey = 'invoice.number'";
    let world = World::new(backend, &format!("{JOBS}{route}")).await;
    let waits = ["emitted", "emitted", "41", "42"].map(|key| wait(key, HOUR));
    let id = start(&world, json!(waits)).await;
    let emit = json!({ "emit": { "event": "paid", "key": "emitted", "payload": 1 } });
    start(&world, json!([emit, { "ask": "nowhere" }])).await;
    start(&world, json!([emit, sleep("nap", SECOND)])).await;
    world.send_raw(json!({ "invoice": { "number": 41 } })).await;
    world.send_raw(json!({ "event": "paid", "key": 42, "payload": 3 })).await;
    world.send_raw(json!({ "invoice": {} })).await;
    world.send_raw(json!({ "event": "paid", "key": 42, "amount": 3 })).await;
    world.pass(3 * HOUR, 3).await;
    assert_eq!(
        world.result_of(&id).await,
        json!([1, "timed out", { "invoice": { "number": 41 } }, 3])
    );
    let errors =
        world.failures().await.into_iter().map(|failed| failed.failure().error.to_string());
    let errors = errors.collect::<Vec<_>>().join("\n");
    assert_eq!(errors.matches("bad-message").count(), 2, "{errors}");
    assert_has(errors, "no field `invoice.number` for the key of the event paid");
}

async fn an_application_sends_an_event_through_the_inbox(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let id = world.enqueue("bare", json!([wait("7", HOUR), wait("7", HOUR)]), json!({})).await;
    let name = world.project.config.backend.name();
    if backend == Backend::Postgres {
        let session = Server::shared("postgres").await.session("postgres").await;
        let send = |payload| format!("SELECT {name}.event('paid', '{payload}', key => 7::text)");
        session
            .batch_execute(&format!("BEGIN; {}; ROLLBACK; {}; {}", send(0), send(1), send(2)))
            .await
            .unwrap();
        for (arguments, why) in [
            ("'a b'", "name must be"),
            ("'paid', key => NULL", "key is NULL"),
            ("'paid', '{'", "not valid JSON"),
            ("'paid', id => ' '", "the id must be"),
        ] {
            let error = session.batch_execute(&format!("SELECT {name}.event({arguments})")).await;
            assert_has(format!("{:?}", error.unwrap_err()), why);
        }
    } else {
        for payload in [1, 2] {
            let body = json!({ "event": "paid", "key": "7", "payload": payload }).to_string();
            Server::shared("redis")
                .await
                .command::<String>(&["XADD", &format!("{{{name}}}:inbox"), "*", "body", &body])
                .await;
        }
    }
    assert_eq!(world.matching(json!({})).await.len(), 1);
    world.drain().await;
    assert_eq!(world.result_of(&id).await, json!([1, 2]));
    assert!(world.is_empty().await);
}

#[tokio::test]
async fn workers_wake_the_rest_of_a_crowd() {
    let world = World::embedded(JOBS).await;
    world.send_all((0..1700).map(|_| world.job("bare", json!([wait("", DAY)])))).await;
    world.drain().await;
    assert_eq!(world.event("paid", "", json!(1)).await, 1000);
    world.drain().await;
    assert_eq!(world.jobs_in(State::Succeeded).await.len(), 1700);
}

#[tokio::test]
async fn the_command_the_api_and_the_client_send_events() {
    let mut folder = Folder::embedded(JOBS).await;
    folder.env.push(("JOBWICK_TOKEN", "t".into()));
    let id = folder.ok(&format!("send bare '{}'", json!(vec![wait("7", HOUR); 3]))).await;
    let worker = folder.start("work --listen 127.0.0.1:0");
    let show = async || folder.json(&format!("jobs show {id}")).await.remove(0);
    eventually("it sleeps", async || show().await["state"] == "sleeping").await;
    assert_has(folder.ok("status").await, "1 sleeping");
    assert_has(folder.fails(2, "event 'a b'").await, "not a valid name");

    assert_eq!(folder.run("event paid 1 --key 7").await.err, "woke 1 job\n");
    let url = worker.origin().await + "/api/events";
    for (body, status) in [
        (json!({ "event": "paid", "key": 7, "payload": 2 }), 202),
        (json!({ "event": "paid", "key": [7] }), 400),
    ] {
        let response = client().post(&url).bearer_auth("t").json(&body).send().await.unwrap();
        assert_eq!(response.status(), status);
    }
    let producer = jobwick::Client::connect(folder.path("jobwick.toml")).await.unwrap();
    producer.event("paid", "7", &3).await.unwrap();
    eventually("it has succeeded", async || show().await["result"] == json!([1, 2, 3])).await;
}
