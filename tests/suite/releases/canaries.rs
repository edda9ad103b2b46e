//! What a canary's failure costs, and when it is judged, on a clock that the test moves.

use std::ops::Range;

use jobwick::engine::{NewRelease, ReleaseState, ReleaseView};

use super::{WORK, edition, short};
use crate::support::*;

on_every_backend!(
    a_canarys_failure_spends_no_attempt_whatever_else_the_job_uses,
    a_call_with_effects_is_not_repeated_by_a_job_with_one_attempt,
    a_job_that_slept_on_a_canary_keeps_its_steps_when_that_fails,
);

impl World {
    async fn push(&self, name: &str, share: Option<f64>) {
        if let Some(files) = &self.engine.setup().storage.releases {
            files.as_ref().unwrap().0.provision().await.unwrap();
        }
        let jobs = vec![("work".into(), None)];
        let release = NewRelease { wasm: edition(name).into(), jobs, share, precompiled: None };
        self.engine.releases.push(release).await.unwrap();
        self.look().await;
    }

    /// What a worker does twice a second.
    async fn look(&self) {
        self.engine.releases.review().await.unwrap();
        self.engine.releases.follow("test").await.unwrap();
    }

    async fn work(&self, numbers: Range<u32>, more: impl Fn(u32) -> Value) {
        let job = |number| {
            let mut payload = more(number);
            payload["serial_number"] = number.into();
            self.job("work", payload)
        };
        self.send_all(numbers.map(job)).await;
        self.drain().await;
        self.clock.advance(6 * SECOND);
        self.look().await;
        self.drain().await;
    }

    /// Returns the job's id. The current code would answer it.
    async fn send_to_a_canary_that_hangs(&self) -> String {
        self.site.always("/hangs", Reply::never());
        self.push("hangs", Some(100.0)).await;
        let payload = json!({ "serial_number": 1, "get": self.site.url("/{edition}") });
        self.send(self.job("work", payload)).await
    }

    async fn newest(&self) -> ReleaseView {
        self.engine.releases.list(None).await.unwrap().remove(0)
    }
}

async fn a_canarys_failure_spends_no_attempt_whatever_else_the_job_uses(backend: Backend) {
    for settings in [
        "",
        "concurrency = 1",
        "rate = '20/s'",
        "debounce = '1s'\ndebounce_key = 'serial_number'",
        "queue = 'orders'\n[queues.orders]\nfifo = true",
    ] {
        let world = World::new(backend, &format!("{WORK}attempts = 1\n{settings}")).await;
        world.push("stable", None).await;
        world.push("broken", Some(100.0)).await;
        let job = |number: u32| {
            let mut job = world.job("work", json!({ "serial_number": number }));
            job.unique = Some(number.to_string());
            job.group = settings.contains("fifo").then(|| "one".into());
            job
        };
        world.send(job(0)).await;
        world.send_batch("all", None, [job(1)]).await;
        eventually("both have run", async || {
            world.pass(SECOND, 1).await;
            world.jobs_in(State::Succeeded).await.len() == 2
        })
        .await;
        for job in world.jobs_in(State::Succeeded).await {
            assert_eq!(world.result_of(&job.id).await, "stable", "{settings}");
            assert_eq!(world.detail(&job.id).await.history.len(), 1, "{settings}");
        }
        assert_eq!(world.tally("all").await, [1, 1, 0, 0, 0]);
        assert_eq!(world.site.alerts(), [""; 0]);
        world.look().await;
        assert_eq!(world.newest().await.trial.unwrap().canary.failed, 2, "{settings}");
    }
}

async fn a_call_with_effects_is_not_repeated_by_a_job_with_one_attempt(backend: Backend) {
    let world = World::new(backend, &format!("{WORK}attempts = 1")).await;
    world.push("broken", Some(100.0)).await;
    let posting =
        |path| world.job("work", json!({ "serial_number": 1, "post": world.site.url(path) }));
    let id = world.send(posting("/charge")).await;
    eventually("it has failed", async || {
        world.drain().await;
        world.failures().await.len() == 1
    })
    .await;
    let error = world.failure(&id).await.failure().error.message.clone();
    assert_eq!(error, format!("on the canary {}: broken has failed", short("broken")));
    assert_eq!(world.site.hits("/charge"), 1);

    world.reload("attempts = 1", "attempts = 2").await;
    world.look().await;
    let id = world.send(posting("/repeatable")).await;
    world.pass(SECOND, 2).await;
    assert_eq!(world.result_of(&id).await, "file");
    assert_eq!(world.site.hits("/repeatable"), 2);
}

async fn a_job_that_slept_on_a_canary_keeps_its_steps_when_that_fails(backend: Backend) {
    let world = World::new(backend, &format!("{WORK}attempts = 1")).await;
    world.push("broken", Some(100.0)).await;
    let payload = json!({ "serial_number": 1, "post": world.site.url("/step"), "nap": 3600 });
    let id = world.send(world.job("work", payload)).await;
    world.pass(SECOND, 1).await;
    assert_eq!(world.state(&id).await, State::Sleeping);
    world.pass(2 * HOUR, 2).await;
    assert_eq!(world.result_of(&id).await, "file");
    assert_eq!(world.site.hits("/step"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_good_canary_grows_in_stages_until_it_is_current() {
    let world = World::embedded(WORK).await;
    world.push("good", Some(10.0)).await;
    world.work(0..200, |_| json!({})).await;
    for (share, jobs) in [(10.0, 1500), (25.0, 700), (50.0, 400)] {
        assert_eq!(world.newest().await.trial.unwrap().share, Some(share));
        world.work(0..jobs, |_| json!({})).await;
    }
    assert_eq!(world.newest().await.state, ReleaseState::Current);
    assert_eq!(world.site.alerts(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_canary_whose_jobs_fail_after_a_sleep_does_not_grow_and_is_rolled_back() {
    let world = World::embedded(WORK).await;
    world.push("broken", Some(50.0)).await;
    world.work(0..300, |_| json!({ "nap": 3600 })).await;
    let trial = world.newest().await.trial.unwrap();
    assert_eq!((trial.share, trial.canary.jobs), (Some(50.0), 0));
    eventually("it is rolled back", async || {
        world.pass(HOUR, 1).await;
        world.look().await;
        world.newest().await.state == ReleaseState::RolledBack
    })
    .await;
    assert!(world.failures().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_does_not_expire_of_the_time_that_a_canary_took() {
    let world = World::embedded(&format!("{WORK}expire = '1m'\ntimeout = '1s'")).await;
    let id = world.send_to_a_canary_that_hangs().await;
    let age = async {
        eventually("the canary has it", async || world.site.hits("/hangs") == 1).await;
        world.clock.advance(2 * MINUTE);
    };
    tokio::join!(world.drain(), age);
    assert_eq!(world.result_of(&id).await, "file");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_workers_attempts_leave_the_figures() {
    let world = World::embedded(&format!("{WORK}timeout = '10m'")).await;
    world.send_to_a_canary_that_hangs().await;
    let unfinished = async || world.newest().await.trial.unwrap().canary.unfinished;
    let is_counted = eventually("it is counted", async || {
        world.look().await;
        unfinished().await == 1
    });
    tokio::select! {
        _ = world.drain() => panic!("the job has ended"),
        () = is_counted => {}
    }
    world.clock.advance(MINUTE);
    assert_eq!(unfinished().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn too_few_jobs_an_outage_and_a_shared_fault_decide_nothing() {
    let world = World::embedded(WORK).await;
    world.push("broken", Some(100.0)).await;
    world.work(0..4, |_| json!({})).await;
    assert_eq!(world.newest().await.state, ReleaseState::Canary);

    world.push("good", Some(50.0)).await;
    world.work(0..150, |number| json!({ "doomed": number % 2 == 0 })).await;
    assert_eq!(world.failures().await.len(), 75);
    world.site.always("/down", Reply::status(503));
    world.work(0..200, |_| json!({ "get": world.site.url("/down") })).await;
    world.pass(5 * MINUTE, 10).await;
    world.look().await;
    let release = world.newest().await;
    assert_eq!(release.state, ReleaseState::Canary);
    assert!(release.trial.unwrap().canary.failed > 20);
    assert!(!world.site.events().contains(&"rolled-back".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_that_come_to_one_verdict_raise_one_alert() {
    let world = World::embedded(WORK).await;
    world.push("broken", Some(50.0)).await;
    let other = world.another_engine().await;
    other.releases.follow("other").await.unwrap();
    world
        .send_all((0..100).map(|number| world.job("work", json!({ "serial_number": number }))))
        .await;
    world.step(&other).await;
    world.step(&world.engine).await;
    let (ours, theirs) = tokio::join!(world.engine.releases.review(), other.releases.review());
    assert!(ours.unwrap() && theirs.unwrap());
    world.pass(HOUR, 3).await;
    other.releases.review().await.unwrap();
    world.pass(HOUR, 3).await;
    assert_eq!(world.site.events(), ["rolled-back"]);
    assert_has(&world.site.posted("/alert")[0]["text"], "broken has failed");
    let release = world.newest().await;
    assert_eq!(release.state, ReleaseState::RolledBack);
    let last = release.trial.unwrap().last_job_id.unwrap();
    assert_eq!(world.result_of(&last).await, "file");
    assert!(world.site.posted("/alert")[0]["job_id"].is_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_outlasts_an_outage_of_the_store_and_a_reload() {
    let world = World::embedded(WORK).await;
    world.push("second", None).await;
    world.reload("once = true", "once = false").await;
    let id = world.send(world.job("work", json!({ "serial_number": 1 }))).await;
    world.spy.set_down("store", true);
    assert!(world.engine.releases.follow("test").await.is_err());
    world.spy.set_down("store", false);
    world.drain().await;
    assert_eq!(world.result_of(&id).await, "second");
}
