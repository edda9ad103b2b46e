//! A large payload or result is stored once, reaches its handler whole, and goes when it is unused.

use jobwick::admin::Order;
use jobwick::backend::Store;
use jobwick::engine::Edit;
use jobwick::job::{Envelope, Step, json as raw};
use jobwick::limits::{MIB, PAYLOAD};

use crate::support::*;

on_every_backend!(
    payloads_and_results_pass_whole_between_jobs_and_then_go,
    a_failed_job_keeps_its_payload_for_as_long_as_it_is_kept,
    a_job_that_waits_for_months_keeps_its_payload,
    keys_and_batches_treat_a_stored_payload_as_any_other,
    an_outage_of_the_payloads_parks_large_jobs_and_no_small_one,
);
on_backends!([aws: Aws, postgres: Postgres, redis: Redis] with_nowhere_to_store_the_refusal_names_the_setting);
on_servers!(a_migration_takes_the_payloads_along);

const SIZE: usize = MIB + 1000;

const JOBS: &str = r#"
    [jobs.large]
    plugin = "@probe"
    http = ['@site']
    once = true
    attempts = 2
    [jobs.child]
    plugin = "@probe"
    handler = 'large'
    [jobs.latest]
    plugin = "@probe"
    handler = 'large'
    debounce = '30s'
    debounce_key = 'echo.document'
"#;

async fn with_place(backend: Backend) -> (World, Place) {
    let place = if backend == Backend::Aws { Place::aws().await } else { Place::folder().await };
    (World::new(backend, &format!("{JOBS}{}", place.table("payloads", "blobs"))).await, place)
}

fn large(world: &World, job: &str, mut fields: Value) -> Envelope {
    fields["pad"] = "p".repeat(SIZE).into();
    world.job(job, fields)
}

pub async fn whole_result(world: &World, id: &str) -> Value {
    let job = world.admin().in_full(world.detail(id).await).await.unwrap().job;
    assert_eq!(job.state, State::Succeeded, "{:?}", job.error);
    serde_json::from_str(job.result.unwrap().get()).unwrap()
}

/// Lets every hold run out that can, and counts the blobs that are left.
pub async fn left_in_the_end(world: &World, place: &Place) -> usize {
    world.pass(64 * DAY, 4).await;
    world.pass(10 * MINUTE, 2).await;
    let mut left = place.keys("blobs").await;
    // The real clock says when these go.
    left.retain(|key| !key.contains(".jobwick-partial"));
    for key in &left {
        let partition = key.replace("blobs/", "blob/");
        let holds = world.spy.scan(&partition, &Default::default(), 100).await.unwrap();
        let holds: Vec<_> = holds.into_iter().map(|hold| hold.sort).collect();
        println!("{key} has {holds:?}");
    }
    left.len()
}

async fn payloads_and_results_pass_whole_between_jobs_and_then_go(backend: Backend) {
    let (world, place) = with_place(backend).await;
    world.spy.deliver_twice();
    let fields = json!({ "result": SIZE, "enqueue": "child", "once": true, "call": "child", "sleep": 3 * 3_600_000 });
    let mut job = large(&world, "large", fields);
    let own = Some(raw(&json!({ "pad": "c".repeat(SIZE + 1) })));
    job.chain = [None, own].map(|payload| Step { job: "child".into(), payload }).into();
    let id = world.send(job).await;
    world.pass(4 * HOUR, 4).await;

    let result = whole_result(&world, &id).await;
    assert_eq!([&result["got"], &result["called"]], [SIZE, SIZE]);
    assert_eq!(result["pad"].as_str().unwrap().len(), SIZE);
    let mut got = Vec::new();
    for child in world.matching(json!({ "job": "child" })).await {
        let size = whole_result(&world, &child.id).await["got"].as_u64().unwrap();
        got.push((size as usize, child.id));
    }
    // Twins may each have run.
    got.sort();
    got.dedup();
    let got: Vec<_> = got.into_iter().map(|(size, _)| size).collect();
    assert_eq!(got, [SIZE, SIZE, SIZE, SIZE + 1]);
    assert_eq!((left_in_the_end(&world, &place).await, world.failures().await.len()), (0, 0));
}

async fn a_failed_job_keeps_its_payload_for_as_long_as_it_is_kept(backend: Backend) {
    let (world, place) = with_place(backend).await;
    world.site.always("/broken", Reply::status(500));
    let failing = async || {
        world.send(large(&world, "large", json!({ "ask": world.site.url("/broken") }))).await
    };
    let [retried, edited, forgotten] = [failing().await, failing().await, failing().await];
    world.pass(HOUR, 2).await;
    assert_eq!(left_in_the_end(&world, &place).await, 3);

    for command in
        ["jobs list".into(), format!("jobs show {edited}"), format!("failed show {edited}")]
    {
        let printed = world.run(&command).await;
        assert!(printed.len() < 20_000 && !printed.contains("$jobwick"), "{command}");
        assert_has(printed, "1.0 MiB");
    }
    assert!(world.run(&format!("failed show {edited} --json")).await.len() > SIZE);

    world.admin().forget_failure(world.failure(&forgotten).await).await.unwrap();
    let payload = json!({ "pad": "e".repeat(2 * SIZE) }).to_string();
    let edit = Edit { payload: &payload, job: None, drop_steps: false };
    world.admin().edit_failure(&world.failure(&edited).await, edit).await.unwrap();
    // What a job had before an edit is kept too.
    assert_eq!(left_in_the_end(&world, &place).await, 3);

    world.site.always("/broken", Reply::status(200));
    world.engine.failed.retry(&world.failures().await).await.unwrap();
    world.drain().await;
    assert_eq!(world.result_of(&retried).await["got"], SIZE);
    assert_eq!(world.result_of(&edited).await["got"], 2 * SIZE);
    assert_eq!(left_in_the_end(&world, &place).await, 0);
}

async fn a_job_that_waits_for_months_keeps_its_payload(backend: Backend) {
    let (world, place) = with_place(backend).await;
    let delayed = async || {
        let not_before = Some(world.now() + 100 * DAY);
        world.send(Envelope { not_before, ..large(&world, "large", json!({})) }).await
    };
    let (delayed, cancelled) = (delayed().await, delayed().await);
    let nap = json!({ "sleep": (100 * DAY).as_millis() });
    let asleep = world.send(large(&world, "large", nap)).await;
    world.drain().await;
    world.steer(Order::Cancel, &cancelled).await;
    assert_eq!(left_in_the_end(&world, &place).await, 2);

    world.pass(36 * DAY, 1).await;
    for id in [delayed, asleep] {
        assert_eq!(world.result_of(&id).await["got"], SIZE);
    }
    // With no failure and no large result, it is a matter of minutes.
    world.pass(10 * MINUTE, 5).await;
    assert_eq!(place.keys("blobs").await.len(), 0);
}

async fn keys_and_batches_treat_a_stored_payload_as_any_other(backend: Backend) {
    let (world, place) = with_place(backend).await;
    for (document, version) in [("a", 1), ("b", 1), ("a", 2)] {
        let echo = json!({ "echo": { "document": document, "version": version } });
        world.send(large(&world, "latest", echo)).await;
        world.pass(SECOND, 1).await;
    }
    for _ in 0..2 {
        world
            .send(Envelope { unique: Some("one".into()), ..large(&world, "large", json!({})) })
            .await;
    }
    let member = |number| large(&world, "child", json!({ "echo": number, "result": SIZE }));
    world.send_batch("scans", None, (1..=2).map(member)).await;
    world.pass(2 * MINUTE, 2).await;

    let succeeded = async |job| world.matching(json!({ "job": job, "state": "succeeded" })).await;
    assert_eq!((succeeded("latest").await.len(), succeeded("large").await.len()), (2, 1));
    assert_eq!(world.tally("scans").await, [2, 2, 0, 0, 0]);
    world.pass(20 * DAY, 4).await;
    let results = world.run("batch results scans --json").await;
    let sizes = |line: &str| {
        let row: Value = serde_json::from_str(line).unwrap();
        ["payload", "result"].map(|part| row[part]["pad"].as_str().unwrap().len())
    };
    assert_eq!(results.lines().map(sizes).collect::<Vec<_>>(), [[SIZE; 2]; 2]);
    assert_eq!(left_in_the_end(&world, &place).await, 0);
}

async fn with_nowhere_to_store_the_refusal_names_the_setting(backend: Backend) {
    let folder = Folder::new(backend, JOBS).await;
    folder.write("large.jsonl", json!({ "pad": "p".repeat(SIZE) }).to_string());
    let refused = folder.run("send large --from large.jsonl").await;
    assert_ne!(refused.code, 0);
    assert_has(refused.err, "add a [payloads] table");

    folder.ok(&format!("send large '{}'", json!({ "result": SIZE }))).await;
    folder.ok("work --until-empty").await;
    assert_has(&folder.json("failed list").await[0], "add a [payloads] table");
}

#[tokio::test]
async fn the_embedded_backend_takes_the_largest_payload_with_no_set_up() {
    let mut folder =
        Folder::embedded(&JOBS.replace("once = true", "memory = '512MiB'\ntimeout = '5m'")).await;
    folder.env.push(("JOBWICK_ADMIN_TOKEN", "admin".into()));
    let worker = folder.start("work --listen 127.0.0.1:0");
    let jobs = format!("{}/api/jobs", worker.origin().await);
    let post = async |payload: &str| {
        let request =
            client().post(&jobs).bearer_auth("admin").header("content-type", "application/json");
        let body = format!(r#"{{"job":"large","id":"one","payload":{payload}}}"#);
        request.body(body).send().await.unwrap()
    };
    let of_size = |size: usize| format!(r#"{{"pad":"{}"}}"#, "p".repeat(size - 10));

    assert_has(post(&of_size(PAYLOAD + 1)).await.text().await.unwrap(), "the limit is 64.0 MiB");
    let posing = json!({ "$jobwick:blob": "0".repeat(81), "$bytes": 1 });
    assert!(post(&posing.to_string()).await.status().is_client_error());
    assert_eq!(post(&of_size(PAYLOAD)).await.status(), 202);
    let shown = async || folder.json("jobs list").await.remove(0);
    eventually("it has ended", async || !shown().await["ended"].is_null()).await;
    assert_eq!(shown().await["result"]["got"], PAYLOAD - 10);
}

#[tokio::test]
async fn a_payload_that_someone_has_removed_fails_its_job_and_says_so() {
    let (world, place) = with_place(Backend::Embedded).await;
    let id = world.send(large(&world, "large", json!({}))).await;
    let key = place.keys("blobs").await.remove(0);
    let content = place.get(&key).await.unwrap();
    place.delete(&key).await;
    world.pass(HOUR, 2).await;
    assert_has(&world.failure(&id).await.failure().error, "copy the blobs there and retry");

    place.put(&key, content).await;
    world.admin().retry_failure(world.failure(&id).await).await.unwrap();
    world.drain().await;
    assert_eq!(world.result_of(&id).await["got"], SIZE);
}

#[tokio::test]
async fn an_edit_does_not_hide_that_a_chains_result_is_missing() {
    let (world, place) = with_place(Backend::Embedded).await;
    let mut job = world.job("large", json!({ "result": SIZE }));
    job.chain = vec![Step { job: "child".into(), payload: None }];
    world.send(job).await;
    world.step(&world.engine).await;
    for key in place.keys("blobs").await {
        place.delete(&key).await;
    }
    world.drain().await;

    let edit = Edit { payload: "{}", job: None, drop_steps: false };
    let edited = world.admin().edit_failure(&world.failures().await[0], edit).await.unwrap();
    world.admin().retry_failure(edited).await.unwrap();
    world.drain().await;
    assert_eq!(world.failure_kinds().await, [Kind::BadMessage]);
}

#[tokio::test]
async fn a_payload_that_cannot_fit_its_jobs_memory_is_not_fetched() {
    let world =
        World::embedded("[jobs.large]\nplugin = \"@probe\"\nmemory = '1MiB'\nattempts = 1").await;
    let id = world.send(large(&world, "large", json!({}))).await;
    world.drain().await;
    assert_has(&world.failure(&id).await.failure().error, "the payload of 1.0 MiB does not fit");
}

async fn an_outage_of_the_payloads_parks_large_jobs_and_no_small_one(backend: Backend) {
    let mut place = Place::minio().await;
    let world = World::new(backend, &format!("{JOBS}{}", place.table("payloads", "blobs"))).await;
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(world.send(large(&world, "large", json!({}))).await);
    }
    let Place::Minio(server) = &mut place else { unreachable!() };
    server.kill().await;
    world.drain().await;
    let mut passes_on = world.job("large", json!({ "result": SIZE }));
    passes_on.chain = vec![Step { job: "child".into(), payload: None }];
    ids.push(world.send(passes_on).await);
    let small = world.send(world.job("large", json!({}))).await;
    let only_shown = world.send(world.job("large", json!({ "result": SIZE }))).await;
    world.pass(10 * MINUTE, 2).await;

    assert_eq!(world.result_of(&small).await["got"], 0);
    assert!(world.detail(&only_shown).await.job.truncated);
    let breaker = world.engine.status().await.unwrap().breakers.remove(0);
    assert_eq!((&*breaker.dependency, breaker.parked["large"]), ("payloads", 5));
    server.start().await;
    place.until_it_answers().await;
    world.pass(20 * MINUTE, 10).await;
    for id in ids {
        assert_eq!(world.state(&id).await, State::Succeeded);
    }
    assert_eq!(world.site.events(), ["down", "recovered"]);
}

async fn a_migration_takes_the_payloads_along(backend: Backend) {
    let old = World::embedded(JOBS).await;
    let id = old.send(large(&old, "large", json!({}))).await;
    let (new, place) = with_place(backend).await;
    let command = format!("migrate --from {}", old.project.config.embedded_file().display());
    new.run(&command).await;
    drop(old);
    new.drain().await;
    assert_eq!(new.result_of(&id).await["got"], SIZE);
    assert_eq!(left_in_the_end(&new, &place).await, 0);
}
