//! An outage costs no job and two alerts, and a few bad rows are no outage.

use crate::support::*;

on_every_backend!(
    an_outage_parks_jobs_and_costs_two_alerts,
    an_outage_costs_no_job_at_whatever_attempt_it_finds_it,
    a_release_frees_the_jobs_that_were_told_to_wait
);

fn drill(settings: &str) -> String {
    format!(
        "[jobs.free]\nplugin = \"@drill\"\n[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\n{settings}"
    )
}

async fn outage(backend: Backend, settings: &str, reply: Reply) -> World {
    let world = World::new(backend, &drill(settings)).await;
    world.site.always("/job", reply);
    world.send_all((0..3).map(|n| world.ping("drill", &format!("/job/first/{n}")))).await;
    world.drain().await;
    assert_eq!(world.engine.status().await.unwrap().breakers.len(), 1);
    world
}

async fn an_outage_parks_jobs_and_costs_two_alerts(backend: Backend) {
    let world = outage(backend, "attempts = 2", Reply::status(503)).await;
    world
        .send_all(
            (0..20)
                .map(|n| world.ping("drill", &format!("/job/{n}")))
                .chain([world.job("free", json!({ "do": "permanent" }))]),
        )
        .await;
    world.pass(HOUR, 12).await;
    let status = world.engine.status().await.unwrap();
    assert_eq!(
        (&status.breakers[0].dependency, status.breakers[0].parked["drill"], status.failed),
        (&world.site.origin, 23, 1)
    );
    let probes = &world.site.paths("/job")[3..];
    assert!(
        probes.len() <= 26 && probes.iter().collect::<std::collections::HashSet<_>>().len() > 3,
        "{probes:?}"
    );

    let before = world.site.hits("/job");
    world.site.always("/job", Reply::status(200));
    world.pass(MINUTE, 3).await;
    assert!(world.engine.status().await.unwrap().breakers.is_empty());
    world.pass(MINUTE, 1).await;
    assert_eq!(
        (world.site.hits("/job") - before, world.failures().await.len(), world.is_empty().await),
        (23, 1, true)
    );
    let alerts: Vec<_> =
        world.site.alerts().into_iter().filter(|alert| !alert.starts_with("failed free")).collect();
    assert!(
        alerts.len() == 2
            && alerts[0].starts_with("down drill")
            && alerts[1] == "recovered drill 23",
        "{alerts:?}"
    );
}

#[tokio::test]
async fn bad_payloads_and_a_few_bad_rows_open_nothing() {
    let world = World::embedded(&drill("attempts = 3")).await;
    world.site.always("/job/bad", Reply::status(503));
    world.site.always("/job/invalid", Reply::status(500));
    for path in
        ["bad", "bad", "good", "invalid", "invalid", "invalid", "bad", "good", "bad", "bad", "good"]
    {
        world.send(world.ping("drill", &format!("/job/{path}"))).await;
        world.drain().await;
    }
    world.pass(2 * MINUTE, 4).await;
    assert_eq!(
        (world.failures().await.len(), world.site.hits("/job/bad"), world.site.events()),
        (8, 15, vec!["failed".to_owned()])
    );
}

#[tokio::test]
async fn rows_that_always_fail_cannot_hold_the_rest() {
    let world = outage(Backend::Embedded, "attempts = 2", Reply::status(503)).await;
    world.send_all((0..10).map(|_| world.ping("drill", "/good"))).await;
    world.pass(MINUTE, 30).await;
    assert_eq!(
        (world.site.hits("/good"), world.failures().await.len(), world.is_empty().await),
        (10, 3, true)
    );
}

async fn an_outage_costs_no_job_at_whatever_attempt_it_finds_it(backend: Backend) {
    for (jobs, attempts) in [(20, 2), (1, 3), (1, 1)] {
        let world = World::new(backend, &drill(&format!("attempts = {attempts}"))).await;
        world.site.always("/job", Reply::status(if jobs > 1 { 500 } else { 503 }));
        world.send_all((0..jobs).map(|_| world.ping("drill", "/job"))).await;
        world.drain().await;
        world.site.always("/job", Reply::status(503));
        world.pass(HOUR, 8).await;
        assert_eq!((world.in_line().await, world.site.events()), (jobs, vec!["down".into()]));
        world.site.always("/job", Reply::status(200));
        world.pass(MINUTE, 2).await;
        assert_eq!((world.failures().await.len(), world.is_empty().await), (0, true));
    }
}

#[tokio::test]
async fn one_job_that_is_parked_holds_up_no_other() {
    let world = World::embedded(&drill("attempts = 1")).await;
    world.site.always("/job/bad", Reply::status(503));
    world.send(world.ping("drill", "/job/bad")).await;
    world.pass(MINUTE, 2).await;
    world.send(world.ping("drill", "/job/good")).await;
    world.drain().await;
    assert_eq!((world.site.hits("/job/good"), world.failure_kinds().await), (1, vec![Kind::Error]));
}

#[tokio::test]
async fn a_retry_after_binds_only_the_jobs_that_were_told_and_a_long_one_alerts() {
    let world =
        outage(Backend::Embedded, "", Reply::status(429).header("retry-after", "3600")).await;
    assert_eq!(world.site.events(), ["down"]);
    world.send_all((0..20).map(|_| world.ping("drill", "/other-tenant"))).await;
    world.pass(4 * SECOND, 2).await;
    assert_eq!(world.site.hits("/other-tenant"), 20);
    world.pass(59 * MINUTE, 20).await;
    assert_eq!(world.site.hits("/job"), 3);
    world.site.always("/job", Reply::status(200));
    world.pass(20 * MINUTE, 2).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (6, true));
}

#[tokio::test]
async fn a_dependency_that_tells_every_job_to_wait_is_asked_only_every_few_seconds() {
    let world =
        outage(Backend::Embedded, "", Reply::status(429).header("retry-after", "3600")).await;
    world.send_all((0..200).map(|_| world.ping("drill", "/job"))).await;
    world.pass(5 * MINUTE, 150).await;
    assert!((5..90).contains(&world.site.hits("/job")), "{}", world.site.hits("/job"));
}

async fn a_release_frees_the_jobs_that_were_told_to_wait(backend: Backend) {
    let world = outage(backend, "", Reply::status(429).header("retry-after", "3600")).await;
    world.site.always("/job", Reply::status(200));
    world.another_engine().await.breakers.release(&world.site.url("/")).await.unwrap();
    assert!(world.engine.status().await.unwrap().released.contains_key(&world.site.origin));
    world.pass(2 * SECOND, 1).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (6, true));
}

#[tokio::test]
async fn a_call_that_may_have_taken_effect_is_never_repeated_beyond_attempts() {
    let config = "[jobs.perform]\nplugin = \"@probe\"\nhttp = ['@site']\nonce = true\nattempts = 1\ntimeout = '2s'";
    let ask_down = json!({ "ask": "@down" });
    for (actions, is_repeatable) in [
        (json!([{ "ask": "@slow" }]), false),
        (json!([{ "post": "@gateway" }]), false),
        (json!([{ "post": "@effect" }, ask_down]), false),
        (json!([{ "post": "@down" }]), true),
        (json!([{ "once": ["charge", [{ "post": "@effect" }]] }, ask_down]), true),
    ] {
        let world = World::embedded(config).await;
        world.site.always("/job/slow", Reply::never());
        world.site.always("/job/gateway", Reply::status(502));
        world.site.always("/job/down", Reply::status(503));
        let payload: Value =
            actions.to_string().replace('@', &world.site.url("/job/")).parse().unwrap();
        world.send_all((0..4).map(|_| world.job("perform", payload.clone()))).await;
        world.pass(10 * MINUTE, 6).await;
        let effects = world.site.hits("/job") - world.site.hits("/job/down");
        assert!(effects <= 4, "{effects} for {actions}");
        assert_eq!(world.failures().await.len(), if is_repeatable { 0 } else { 4 }, "{actions}");
    }
}

#[tokio::test]
async fn an_outage_that_no_job_waits_for_clears() {
    let world = World::embedded(&drill("attempts = 1")).await;
    world.site.always("/job", Reply::status(503));
    world.send_batch("b", None, (0..10).map(|_| world.ping("drill", "/job"))).await;
    world.pass(MINUTE, 3).await;
    world.engine.jobs.cancel_batch("b").await.unwrap();
    world.pass(MINUTE, 3).await;
    assert_eq!(world.tally("b").await, [10, 0, 0, 10, 0]);
    assert!(world.engine.status().await.unwrap().breakers.is_empty());
}

#[tokio::test]
async fn a_dependency_whose_origin_is_a_secret_goes_by_its_name() {
    let mut folder =
        Folder::embedded("[jobs.drill]\nplugin = \"@drill\"\nhttp = ['${PARTNER}']\nattempts = 1")
            .await;
    folder.site.always("/job", Reply::status(503));
    folder.env.push(("PARTNER", folder.site.url("/")));
    folder.ok(r#"send drill '{"ping": "@site/job"}'"#).await;
    let mut worker = folder.start("work --until-empty");
    eventually("it is parked", async || folder.ok("status").await.contains("1 job parked")).await;
    // An operator need not hold the secret.
    folder.env.clear();
    for output in [folder.ok("status").await, folder.ok("status --json").await, worker.log()] {
        assert_has(&output, "${PARTNER}");
        assert_lacks(&output, &folder.site.origin);
    }
    folder.ok("resume --dependency ${PARTNER}").await;
    assert_eq!(worker.ended().await, Some(0));
}

#[tokio::test]
async fn parking_has_a_bound_and_can_be_ended_by_hand() {
    let world = outage(Backend::Embedded, "attempts = 2", Reply::status(502)).await;
    world.pass(23 * HOUR, 23).await;
    assert_eq!(world.failures().await.len(), 0);
    world.pass(3 * HOUR, 3).await;
    assert_eq!(world.failure_kinds().await, [Kind::Outage; 3]);

    let world = outage(Backend::Embedded, "attempts = 2", Reply::status(502)).await;
    world.engine.breakers.release(&world.site.origin).await.unwrap();
    world.pass(2 * MINUTE, 4).await;
    assert_eq!(world.failure_kinds().await, [Kind::Error; 3]);
}

#[tokio::test]
async fn a_flapping_dependency_obeys_the_throttle() {
    let world = World::embedded(&drill("")).await;
    for _ in 0..4 {
        world.site.always("/job", Reply::status(503));
        world.send_all((0..4).map(|_| world.ping("drill", "/job"))).await;
        world.pass(MINUTE, 12).await;
        world.site.always("/job", Reply::status(200));
        world.pass(MINUTE, 12).await;
    }
    world.pass(HOUR, 4).await;
    assert_eq!(
        (world.site.events(), world.is_empty().await),
        (vec!["down".to_owned(), "recovered".into()], true)
    );
}

#[tokio::test]
async fn good_jobs_between_two_runs_of_bad_ones_get_to_probe() {
    let world = outage(Backend::Embedded, "", Reply::status(503)).await;
    for (path, count) in [("/job", 100), ("/good", 5), ("/job", 100)] {
        world.clock.advance(if path == "/good" { HOUR } else { SECOND });
        world.send_all((0..count).map(|_| world.ping("drill", path))).await;
        world.drain().await;
    }
    let before = world.site.hits("/good");
    world.pass(15 * SECOND, 15).await;
    assert!(world.site.hits("/good") > before);
}
