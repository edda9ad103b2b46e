//! Finding jobs in every state, and paging through them.

use std::collections::BTreeSet;

use jobwick::admin::{Order, Paging, SendRequest};
use jobwick::engine::{Pausable, Task, Which};
use jobwick::job::{Envelope, JobFilter, json};
use jobwick::time::Period;

use crate::support::*;

on_every_backend!(a_job_is_found_in_every_state_and_says_why_it_waits, pages_show_each_job_once);

on_own_queues!(
    a_backlog_on_the_queue_is_listed_whole_and_found_by_id,
    an_id_that_is_used_again_means_its_newest_job,
    each_job_that_fails_under_one_id_is_stored_and_found,
);

const JOBS: &str = "[jobs.drill]\nplugin = \"@drill\"\nbackoff = '10m'\n[jobs.held]\nplugin = \"@drill\"\n[jobs.slow]\nplugin = \"@drill\"\nrate = '1/h'\n";

async fn a_job_is_found_in_every_state_and_says_why_it_waits(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.admin().pause(&Pausable::Job("held".into())).await.unwrap();
    world.clock.stop();
    world.send(world.job("slow", json!({}))).await;
    world.drain().await;
    let cases = [
        ("drill", "ok", None, State::Succeeded, ""),
        ("drill", "permanent", None, State::Failed, ""),
        ("drill", "snooze", None, State::Scheduled, "snoozed"),
        ("drill", "fail", None, State::Retrying, "attempt 1 failed"),
        ("drill", "ok", Some(MINUTE * 10), State::Scheduled, "delay"),
        ("drill", "ok", Some(5 * DAY), State::Scheduled, "delay"),
        ("drill", "ok", Some(6 * DAY), State::Cancelled, "cancelled"),
        ("held", "ok", None, State::Waiting, "paused"),
        ("slow", "ok", None, State::Waiting, "rate"),
    ];
    let mut ids = Vec::new();
    for (n, (job, action, delay, ..)) in cases.iter().enumerate() {
        let payload =
            format!(r#"{{"do":"{action}","order":{{"n":{n}}},"name":"M\u00fcller {n}."}}"#);
        let mut job = Envelope::new(job, jobwick::job::parse_json(&payload).unwrap(), world.now());
        job.unique = Some(format!("key {n}"));
        if let Some(delay) = delay {
            job.schedule(world.now() + *delay);
        }
        ids.push(world.send(job).await);
    }
    world.steer(Order::Cancel, &ids[6]).await;
    world.drain().await;

    for (n, (id, (.., state, reason))) in ids.iter().zip(cases).enumerate() {
        let job = world.detail(id).await.job;
        assert_eq!(job.state, state, "{job:?}");
        assert_has(job.reason.unwrap_or_default(), reason);
        for filter in [
            json!({ "where": [format!("order.n={n}")] }),
            json!({ "text": format!("MÜLLER {n}.") }),
            json!({ "unique": format!("key {n}"), "state": state }),
        ] {
            let found = world.matching(filter.clone()).await;
            assert!(
                found.iter().map(|job| (&job.id, job.state)).eq([(id, state)]),
                "{filter}: {found:?}"
            );
        }
    }
    let counts = world.admin().overview().await.unwrap().states;
    assert_eq!([counts.scheduled, counts.retrying, counts.waiting], [3, 1, 2]);
}

async fn pages_show_each_job_once(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.admin().pause(&Pausable::Job("held".into())).await.unwrap();
    let mut jobs = Vec::new();
    for n in 0..60 {
        world.clock.advance(SECOND / 100);
        let action = ["ok", "permanent", "fail"][n % 3];
        let mut job = world.job(if n % 5 == 0 { "held" } else { "drill" }, json!({ "do": action }));
        if n % 7 == 0 {
            job.schedule(world.now() + DAY);
        }
        jobs.push(job);
    }
    world.send_all(jobs.clone()).await;
    world.drain().await;

    let (mut shown, mut paging) = (Vec::new(), Paging { limit: Some(7), cursor: None });
    loop {
        let page = world.admin().jobs(JobFilter::default(), &paging).await.unwrap();
        shown.extend(page.items.into_iter().map(|job| job.id));
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            break;
        }
    }
    assert!(shown.iter().eq(jobs.iter().rev().map(|job| &job.id)));
}

async fn a_backlog_on_the_queue_is_listed_whole_and_found_by_id(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let jobs: Vec<_> = (0..5000).map(|n| world.job("drill", json!({ "n": n }))).collect();
    world.send_all(jobs.clone()).await;
    world.step(&world.engine).await;
    let waiting = world.jobs_in(State::Waiting).await;
    assert_eq!(waiting.iter().map(|job| &job.id).collect::<BTreeSet<_>>().len(), 4950);
    assert_eq!(waiting.len(), 4950);
    for job in [&jobs[100], &jobs[2500], &jobs[4999]] {
        assert_has(world.detail(&job.id).await.job.reason.unwrap(), "no worker serves");
    }
}

async fn an_id_that_is_used_again_means_its_newest_job(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    for n in [1, 2] {
        let request = SendRequest::new("drill", json(&json!({ "n": n })));
        world
            .admin()
            .send(SendRequest { id: Some("order/7".into()), ..request }, None)
            .await
            .unwrap();
        assert_eq!(world.state("order/7").await, State::Waiting);
        world.pass(SECOND, 1).await;
    }
    let detail = json!(world.detail("order/7").await);
    assert_eq!([&detail["result"]["n"], &detail["earlier_runs"][0]["result"]["n"]], [2, 1]);
}

#[tokio::test]
async fn a_sender_waits_for_its_own_job_and_not_for_a_later_one_with_its_id() {
    let world = World::embedded(JOBS).await;
    world.clock.stop();
    let (admin, first) = (world.admin(), Which::Sent(world.now()));
    for delay in [Some(Period(HOUR)), None] {
        let request = SendRequest::new("drill", json(&json!({ "delay": delay })));
        admin.send(SendRequest { id: Some("x".into()), delay, ..request }, None).await.unwrap();
    }
    world.pass(SECOND, 1).await;
    let ours = admin.job_when_ended("x", first, SECOND / 100).await.unwrap();
    assert_eq!([ours.job.state, world.state("x").await], [State::Scheduled, State::Succeeded]);
}

#[tokio::test]
async fn a_field_is_found_in_any_item_of_a_list_and_among_failures() {
    let world = World::embedded(JOBS).await;
    let chunk = world.send(world.job("drill", json!([{ "Order ID": 1 }, { "Order ID": 2 }]))).await;
    let payload = json!({ "do": "permanent", "items": [{ "sku": "A" }, { "tags": ["x", "y"] }] });
    let failing = world.send(world.job("drill", payload)).await;
    world.drain().await;
    for (test, expected) in [
        ("order_id=2", Some(&chunk)),
        ("order_id=3", None),
        ("items.sku=A", Some(&failing)),
        ("items.tags=y", Some(&failing)),
        ("sku=A", None),
    ] {
        let filter = json!({ "where": [test] });
        assert!(
            world.matching(filter.clone()).await.iter().map(|job| &job.id).eq(expected),
            "{test}"
        );
        let failures =
            world.admin().count(&Task::Forget(serde_json::from_value(filter).unwrap())).await;
        assert_eq!(failures.unwrap(), u64::from(expected == Some(&failing)));
    }
}

async fn each_job_that_fails_under_one_id_is_stored_and_found(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.clock.stop();
    for n in [1, 1, 2, 1] {
        let request = SendRequest::new("drill", json(&json!({ "do": "permanent", "n": n })));
        let (admin, sent) = (world.admin(), world.now());
        admin.send(SendRequest { id: Some("x".into()), ..request }, None).await.unwrap();
        world.pass(SECOND, 1).await;
        let ours = admin.job_when_ended("x", Which::Sent(sent), SECOND).await.unwrap();
        assert_eq!(
            (ours.job.state, world.failure("x").await.job.accepted()),
            (State::Failed, sent)
        );
    }
    assert_eq!(world.failures().await.len(), 4);
}
