//! Jobs that call other jobs, and hear of every way in which those end.

use jobwick::admin::Order;
use jobwick::engine::Pausable;

use crate::steps::ask;
use crate::support::*;
use crate::waits::{JOBS, sleep, start, step};

on_every_backend!(
    a_call_gives_its_childrens_results_in_their_order,
    a_parent_hears_of_every_ending_of_a_child,
    cancelling_a_parent_cancels_its_children_and_theirs,
    retrying_a_parent_retries_the_children_that_it_failed_of,
    a_parent_that_has_begun_to_undo_goes_on_with_that_when_it_is_retried,
);

fn call(job: &str, payloads: Value) -> Value {
    json!({ "call": { "name": job, "job": job, "payloads": payloads } })
}

fn handled(job: &str, payloads: Value) -> Value {
    let mut call = call(job, payloads);
    call["call"]["handle"] = true.into();
    call
}

async fn children(world: &World, parent: &str) -> Vec<String> {
    world.detail(parent).await.children.ids
}

async fn a_call_gives_its_childrens_results_in_their_order(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let numbers: Vec<_> = (0..30).collect();
    let calls =
        [call("double", json!(numbers)), call("double", json!([])), call("double", json!([7, 7]))];
    let id = start(&world, json!(calls)).await;
    let doubled: Vec<_> = numbers.iter().chain(&[7, 7]).map(|number| 2 * number).collect();
    assert_eq!(world.result_of(&id).await, json!(doubled));
    assert_eq!(world.matching(json!({ "parent": id })).await.len(), 32);
}

async fn a_parent_hears_of_every_ending_of_a_child(backend: Backend) {
    let more = "[jobs.stale]\nplugin = \"@drill\"\nexpire = '1m'\n[jobs.edit]\nplugin = \"@drill\"\ndebounce = '1s'";
    let world = World::new(backend, &format!("{JOBS}{more}")).await;
    world.engine.switchboard.pause(&Pausable::Job("stale".into())).await.unwrap();
    let mut timed = handled("flow", json!([[], [sleep("nap", DAY), ask(&world, "/late")]]));
    timed["call"]["timeout"] = 60_000.into();
    let actions = json!([
        handled("bare", json!([[sleep("nap", DAY)]])),
        handled("ping", json!([{ "do": "fail" }, { "do": "permanent" }, 1])),
        handled("stale", json!([1])),
        handled("edit", json!([1, 2])),
        timed,
    ]);
    let id = start(&world, actions).await;
    assert_eq!(world.detail(&id).await.steps[0].detail().unwrap(), "1 of 1 not ended");
    world.steer(Order::Cancel, &children(&world, &id).await[0]).await;
    world.pass(20 * MINUTE, 10).await;

    let error = |kind| json!({ "error": kind });
    let expected = json!([
        error("cancelled"),
        error("error"),
        error("permanent"),
        1,
        error("expired"),
        error("cancelled"),
        2,
        [],
        error("timeout")
    ]);
    assert_eq!(world.result_of(&id).await, expected);
    // The child that timed out goes on, and leaves nothing behind in its parent's journal.
    world.pass(2 * DAY, 1).await;
    world.clock.advance(31 * DAY);
    assert_eq!((world.site.hits("/late"), world.records_of(&id).await), (1, Vec::new()));
}

async fn cancelling_a_parent_cancels_its_children_and_theirs(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.always("/broken", Reply::status(500));
    let grandchild = json!([sleep("nap", HOUR), ask(&world, "/woke")]);
    let payloads = json!([[call("flow", json!([grandchild]))], [ask(&world, "/broken")], []]);
    let id = start(&world, json!([handled("flow", payloads), ask(&world, "/woke")])).await;
    world.steer(Order::Cancel, &id).await;
    assert_eq!(world.jobs_in(State::Cancelled).await.len(), 4);
    world.pass(2 * HOUR, 2).await;
    assert_eq!(world.site.paths("/"), ["/broken"]);
    assert!(world.is_empty().await);
}

async fn retrying_a_parent_retries_the_children_that_it_failed_of(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/flaky", 4, Reply::status(500));
    let leaves = json!([[step(&world, "charge"), ask(&world, "/flaky")], [ask(&world, "/fine")]]);
    let id = start(&world, json!([call("bare", json!([[call("flow", leaves)]]))])).await;
    for is_all in [false, true] {
        world.pass(2 * MINUTE, 2).await;
        let failed = world.failure(&id).await;
        assert_has(&failed.failure().error, r#"the call "bare" failed: the job bare"#);
        assert_eq!((failed.job.state.attempts, world.failures().await.len()), (1, 3));
        let failures = if is_all { world.failures().await } else { vec![failed] };
        let retried = world.engine.failed.retry(&failures).await.unwrap();
        assert!(retried.iter().all(Result::is_ok));
    }
    world.drain().await;
    assert_eq!(world.result_of(&id).await, json!([[[], []]]));
    assert_eq!(["/charge", "/flaky", "/fine"].map(|path| world.site.hits(path)), [1, 5, 1]);
    assert!(world.failures().await.is_empty());
}

#[tokio::test]
async fn a_failure_that_was_handled_stays_one_and_a_forgotten_child_is_not_waited_for() {
    let world = World::embedded(JOBS).await;
    world.site.at_first("/child", 2, Reply::status(500));
    let child = json!([{ "ping": world.site.url("/child") }]);
    let undone =
        start(&world, json!([handled("ping", child), step(&world, "undo"), sleep("nap", HOUR)]))
            .await;
    let orphan = start(&world, json!([call("ping", json!([{ "do": "permanent" }]))])).await;
    world.pass(2 * MINUTE, 2).await;

    let failure = async |parent| [world.failure(&children(&world, parent).await[0]).await];
    world.engine.failed.retry(&failure(&undone).await).await.unwrap();
    world.engine.failed.forget(&failure(&orphan).await).await.unwrap();
    world.engine.failed.retry(&[world.failure(&orphan).await]).await.unwrap();
    world.pass(2 * HOUR, 2).await;
    assert_eq!(
        (world.result_of(&undone).await, world.site.hits("/child")),
        (json!([{ "error": "error" }]), 3)
    );
    assert_eq!(world.failure(&orphan).await.job.state.run, 1);
}

#[tokio::test]
async fn a_parent_holds_no_slot_of_the_limit_that_its_children_need() {
    let world =
        World::embedded(&JOBS.replace("once = true", "once = true\nconcurrency = 1\nrate = '1/s'"))
            .await;
    let parent = || world.job("flow", json!([call("flow", json!([[], []]))]));
    world.send_all([parent(), parent(), parent()]).await;
    world.pass(MINUTE, 30).await;
    assert_eq!(world.jobs_in(State::Succeeded).await.len(), 9);
}

async fn a_parent_that_has_begun_to_undo_goes_on_with_that_when_it_is_retried(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/ship", 2, Reply::status(500));
    world.site.at_first("/refund", 2, Reply::status(500));
    let ship = handled("flow", json!([[ask(&world, "/ship")]]));
    let id = start(&world, json!([ship, step(&world, "refund")])).await;
    world.pass(4 * MINUTE, 4).await;
    world.engine.failed.retry(&[world.failure(&id).await]).await.unwrap();
    world.drain().await;
    assert_eq!(world.state(&id).await, State::Succeeded);
    assert_eq!(["/ship", "/refund"].map(|path| world.site.hits(path)), [2, 3]);
}
