//! Jobs that an application leaves in SQL or with `XADD` meet every other feature.

use jobwick::backend::{INBOX_LEASE, Outgoing, Queue};
use jobwick::engine::{LiveOutcomes, Pausable, Sorted, Steered, Task, Which};
use jobwick::worker::Worker;

use crate::support::*;

on_servers!(
    a_job_from_the_inbox_has_every_option,
    a_job_in_the_inbox_is_found_and_cancelled_with_no_worker,
    a_fifo_group_keeps_its_order_while_two_workers_sort,
    what_a_dead_worker_was_sorting_is_sorted_again,
    a_sorter_that_wakes_after_its_lease_sends_nothing_twice,
    an_operator_with_an_older_config_decides_nothing,
    a_quiet_job_does_not_wait_until_a_backlog_is_sorted,
    a_send_that_fails_while_sorting_changes_neither_order_nor_uniqueness,
    a_job_of_an_unknown_type_fails_and_blocks_nothing,
    a_waiting_worker_hears_of_a_job_and_ends_once_all_are_done,
);

const CONFIG: &str = "[queues.ordered]\nfifo = true\n[queues.mail]
[jobs.plain]\nplugin = \"@drill\"\nhttp = ['@site']\nqueue = 'mail'
[jobs.in-order]\nplugin = \"@drill\"\nhttp = ['@site']\nqueue = 'ordered'
[jobs.double]\nplugin = \"@probe\"";

async fn ping(world: &World, job: &str, path: &str, options: Value) -> String {
    world.enqueue(job, json!({ "ping": world.site.url(path) }), options).await
}

async fn a_job_from_the_inbox_has_every_option(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    world.engine.switchboard.pause(&Pausable::Job("plain".into())).await.unwrap();
    let first = ping(&world, "plain", "/unique", json!({ "unique": "user 7" })).await;
    world.engine.inboxes.sort_some().await.unwrap();
    assert_eq!(world.spy.state("mail").await.unwrap().ready, 1);
    let twin = ping(&world, "plain", "/unique", json!({ "unique": "user 7" })).await;
    let later = ping(&world, "plain", "/later", json!({ "delay": "5d" })).await;
    ping(&world, "plain", "/later", json!({ "at": world.now() + 5 * DAY })).await;
    ping(&world, "plain", "/expired", json!({ "expire": 60, "id": "late" })).await;
    world.enqueue("double", json!(3), json!({ "chain": [{ "job": "double" }] })).await;
    world.pass(HOUR, 1).await;
    world.engine.switchboard.resume(&Pausable::Job("plain".into())).await.unwrap();
    world.pass(4 * DAY, 2).await;

    assert_eq!(["/unique", "/later", "/expired"].map(|path| world.site.hits(path)), [1, 0, 0]);
    for (id, state) in [
        (&*first, State::Succeeded),
        (&twin, State::Cancelled),
        (&later, State::Scheduled),
        ("late", State::Failed),
    ] {
        assert_eq!(world.state(id).await, state, "{id}");
    }
    assert_has(json!(world.detail(&twin).await), &format!("the job {first} holds its unique key"));
    let second_link =
        world.jobs_in(State::Succeeded).await.into_iter().find(|job| job.payload.get() == "6");
    assert_eq!(json!(world.detail(&second_link.unwrap().id).await)["result"], 12);
    world.pass(DAY, 2).await;
    assert_eq!(world.site.hits("/later"), 2);
}

async fn a_job_in_the_inbox_is_found_and_cancelled_with_no_worker(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let id = ping(&world, "plain", "/job", json!({})).await;
    assert!(!world.is_empty().await);
    assert_eq!(world.state(&id).await, State::Waiting);
    assert_eq!(world.engine.jobs.cancel(&[id]).await.unwrap(), [Steered::Done]);
    ping(&world, "in-order", "/job", json!({})).await;
    ping(&world, "plain", "/job", json!({ "delay": "60d" })).await;
    ping(&world, "plain", "/spared", json!({})).await;
    assert_eq!(world.jobs_in(State::Scheduled).await.len(), 1);
    for filter in [json!({ "job": "in-order" }), json!({ "state": "scheduled" })] {
        let outcomes = LiveOutcomes::default();
        let task = Task::Cancel(serde_json::from_value(filter).unwrap());
        world.admin().perform(task, &outcomes).await.unwrap();
        assert_eq!(outcomes.lock().done, 1);
    }
    // The orders must outlast the wait in the inbox.
    world.clock.advance(HOUR);
    world.engine.do_slow_work().await.unwrap();
    world.clock.advance(20 * DAY);
    world.pass(HOUR, 2).await;
    assert_eq!(world.jobs_in(State::Cancelled).await.len(), 3);
    world.pass(50 * DAY, 2).await;
    assert_eq!(["/job", "/spared"].map(|path| world.site.hits(path)), [0, 1]);
}

async fn a_sorter_that_wakes_after_its_lease_sends_nothing_twice(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    ping(&world, "plain", "/job", json!({})).await;
    let inbox = world.spy.inboxes().remove(0);
    let frozen = inbox.take().await.unwrap().unwrap().remove(0);
    world.pass(INBOX_LEASE + SECOND, 1).await;
    let messages = [("mail".into(), vec![Outgoing::new(frozen.body.unwrap())])];
    let late = world.spy.transfer(&*inbox, vec![frozen.receipt], messages.into()).await;
    assert_has(format!("{:#}", late.unwrap_err()), "another worker has sorted these jobs");
    world.drain().await;
    assert_eq!(world.site.hits("/job"), 1);
}

async fn an_operator_with_an_older_config_decides_nothing(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let older = world.engine_with(|text| text.replace("jobs.in-order", "jobs.former")).await;
    let id = ping(&world, "in-order", "/job", json!({})).await;
    older.status().await.unwrap();
    let shown = older.jobs.show(&id, Which::Newest).await.unwrap().unwrap();
    assert_eq!((shown.job.state, world.engine.inboxes.count().await.unwrap()), (State::Waiting, 1));

    // Nor does a worker that is yet to be restarted with the new type.
    older.inboxes.sort_some().await.unwrap();
    world.drain().await;
    assert_eq!(world.state(&id).await, State::Succeeded);
}

async fn a_quiet_job_does_not_wait_until_a_backlog_is_sorted(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    // Nine of these fill a call.
    for _ in 0..20 {
        world.enqueue("double", json!("x".repeat(1_000_000)), json!({})).await;
    }
    ping(&world, "in-order", "/job", json!({})).await;
    ping(&world, "plain", "/job", json!({})).await;
    assert_eq!(world.engine.inboxes.sort_some().await.unwrap(), Sorted::Some);
    let ready = async |queue| world.spy.state(queue).await.unwrap().ready;
    assert_eq!((ready("default").await, ready("mail").await, ready("ordered").await), (9, 1, 0));
    assert_eq!(world.engine.inboxes.count().await.unwrap(), 12);
}

async fn a_fifo_group_keeps_its_order_while_two_workers_sort(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let workers = [world.engine.clone(), world.engine_with(str::to_owned).await]
        .map(|engine| Worker::new(engine, 8, false));
    let paths: Vec<_> = (0..60).map(|n| format!("/job/{n}")).collect();
    let produce = async {
        for path in &paths {
            ping(&world, "in-order", path, json!({ "group": "g" })).await;
        }
        eventually("all have run", async || world.site.hits("/job") >= paths.len()).await;
        workers.iter().for_each(|worker| worker.stop.cancel());
    };
    let run = |which: usize| Box::pin(workers[which].run());
    let (first, second, ()) = tokio::join!(run(0), run(1), produce);
    first.and(second).unwrap();
    assert_eq!(world.site.paths("/job"), paths);
}

async fn what_a_dead_worker_was_sorting_is_sorted_again(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    world.clock.stop();
    ping(&world, "in-order", "/job/1", json!({})).await;
    assert_eq!(world.spy.inboxes()[0].take().await.unwrap().unwrap().len(), 1);
    ping(&world, "in-order", "/job/2", json!({})).await;
    assert_eq!(world.engine.inboxes.sort_some().await.unwrap(), Sorted::Busy);
    let status = world.engine.status().await.unwrap();
    assert_eq!(status.queues.iter().map(|queue| queue.ready).sum::<u64>(), 2);
    world.pass(INBOX_LEASE + MINUTE, 1).await;
    assert_eq!(world.site.paths("/job"), ["/job/1", "/job/2"]);
}

async fn a_job_of_an_unknown_type_fails_and_blocks_nothing(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let id = world.enqueue("plian", json!({ "large": "\"".repeat(500_000) }), json!({})).await;
    ping(&world, "plain", "/job", json!({})).await;
    world.pass(MINUTE, 2).await;
    assert_has(&world.failure(&id).await.failure().error.message, "did you mean `plain`");
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (1, true));
}

async fn a_waiting_worker_hears_of_a_job_and_ends_once_all_are_done(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    ping(&world, "plain", "/job", json!({ "delay": 1 })).await;
    ping(&world, "in-order", "/job", json!({ "delay": "1s" })).await;
    Worker::new(world.engine.clone(), 4, true).run().await.unwrap();
    assert_eq!(world.site.hits("/job"), 2);
}

async fn a_send_that_fails_while_sorting_changes_neither_order_nor_uniqueness(backend: Backend) {
    let world = World::new(backend, CONFIG).await;
    let unique = json!({ "id": "order-7", "unique": "order 7" });
    for (path, options) in
        [("/job/1", json!({})), ("/job/2", unique.clone()), ("/job/3", json!({}))]
    {
        ping(&world, "in-order", path, options).await;
    }
    world.spy.set_down("transfer", true);
    world.pass(10 * MINUTE, 2).await;
    world.spy.set_down("transfer", false);
    ping(&world, "in-order", "/job/twin", unique).await;
    ping(&world, "in-order", "/job/4", json!({})).await;
    world.pass(10 * MINUTE, 2).await;
    assert_eq!(world.site.paths("/job"), ["/job/1", "/job/2", "/job/3", "/job/4"]);
    assert_eq!(world.state("order-7").await, State::Succeeded);
    assert!(!world.records_of("order-7").await.iter().any(|sort| sort.starts_with("claimed")));
}
