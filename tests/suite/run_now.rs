//! Running a job or a schedule before its time.

use jobwick::admin::{Order, Outcome};
use jobwick::engine::{LiveOutcomes, Pausable, Task};
use jobwick::job::Envelope;

use crate::support::*;

on_every_backend!(
    a_job_that_is_run_early_runs_once,
    the_head_of_a_fifo_group_is_retried_early_and_stays_first,
    two_operators_retry_a_failure_once,
);

on_own_queues!(a_job_goes_to_the_front_of_its_line_and_passes_no_limit_or_pause,);

const JOBS: &str = r#"
[queues.ordered]
fifo = true
[jobs.drill]
plugin = "@drill"
http = ['@site']
backoff = '10m'
[jobs.slow]
plugin = "@drill"
http = ['@site']
rate = '1/m'
[jobs.ordered]
plugin = "@drill"
http = ['@site']
backoff = '10m'
queue = 'ordered'
"#;

async fn a_job_that_is_run_early_runs_once(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/job", 1, Reply::status(409));
    let mut ids = vec![world.send(world.ping("drill", "/job")).await];
    for delay in [10 * MINUTE, 5 * DAY] {
        let mut job = world.ping("drill", "/job");
        job.schedule(world.now() + delay);
        ids.push(world.send(job).await);
    }
    world.drain().await;
    for id in &ids {
        let (one, other) =
            tokio::join!(world.steer(Order::RunNow, id), world.steer(Order::RunNow, id));
        assert!([one, other].contains(&Outcome::Done), "{one:?} and {other:?}");
    }
    world.drain().await;
    assert_eq!(world.site.hits("/job"), 4);
    assert_eq!(world.detail(&ids[0]).await.job.attempts, 2);

    world.pass(6 * DAY, 3).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (4, true));
    assert_eq!(world.jobs_in(State::Succeeded).await.len(), 3);
    assert_eq!(world.steer(Order::RunNow, &ids[0]).await, Outcome::TooLate);
}

async fn the_head_of_a_fifo_group_is_retried_early_and_stays_first(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/job", 1, Reply::status(409));
    for path in ["/job/0", "/job/1"] {
        world.send(Envelope { group: Some("g".into()), ..world.ping("ordered", path) }).await;
    }
    world.drain().await;
    world
        .admin()
        .perform(Task::RunNow(Default::default()), &LiveOutcomes::default())
        .await
        .unwrap();
    world.drain().await;
    assert_eq!(world.site.paths("/job"), ["/job/0", "/job/0", "/job/1"]);
}

async fn two_operators_retry_a_failure_once(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    world.site.at_first("/job", 20, Reply::status(404));
    world.reload("[jobs.drill]", "[jobs.drill]\nattempts = 1").await;
    world.send_all((0..20).map(|_| world.ping("drill", "/job"))).await;
    world.drain().await;
    let (failures, other) = (world.failures().await, world.another_engine().await);
    let (one, other) =
        tokio::join!(world.engine.failed.retry(&failures), other.failed.retry(&failures));
    assert_eq!(one.unwrap().into_iter().chain(other.unwrap()).flatten().count(), 20);
    world.pass(MINUTE, 2).await;
    assert_eq!((world.site.hits("/job"), world.failures().await.len()), (40, 0));
}

async fn a_job_goes_to_the_front_of_its_line_and_passes_no_limit_or_pause(backend: Backend) {
    let world = World::new(backend, JOBS).await;
    let mut ids = Vec::new();
    for n in 0..4 {
        ids.push(world.send(world.ping("slow", &format!("/job/{n}"))).await);
        world.pass(SECOND / 10, 1).await;
    }
    assert_eq!(world.steer(Order::RunNow, &ids[3]).await, Outcome::Done);
    world.drain().await;
    assert_eq!(world.site.hits("/job"), 1);
    world.pass(70 * SECOND, 14).await;
    assert_eq!(world.site.paths("/job"), ["/job/0", "/job/3"]);
    world.admin().pause(&Pausable::Job("slow".into())).await.unwrap();
    assert_eq!(world.steer(Order::RunNow, &ids[2]).await, Outcome::Refused);
}

#[tokio::test]
async fn a_paused_schedule_fires_only_by_hand_and_does_not_catch_up() {
    let schedule = "[[schedules]]\nname = 'hourly'\njob = 'drill'\ncron = '0 * * * *'\npayload = { ping = '@site/job' }";
    let world = World::embedded(&format!("{JOBS}{schedule}")).await;
    let (admin, hourly) = (world.admin(), Pausable::Schedule("hourly".into()));
    world.clock.set("2030-01-01T00:30:00Z");
    world.drain().await;
    admin.pause(&hourly).await.unwrap();
    world.pass(2 * HOUR, 8).await;
    assert_eq!(world.site.hits("/job"), 0);

    let id = admin.run_schedule("hourly", None).await.unwrap().id;
    admin.resume(&hourly).await.unwrap();
    world.pass(MINUTE, 2).await;
    assert_eq!(world.site.hits("/job"), 1);
    assert_eq!(world.detail(&id).await.job.schedule.as_deref(), Some("hourly"));
    world.pass(HOUR, 4).await;
    assert_eq!(world.site.hits("/job"), 2);
    assert_has(admin.run_schedule("horly", None).await.unwrap_err(), "hourly");
}

#[tokio::test]
async fn a_schedule_is_not_fired_by_hand_while_its_last_firing_is_unfinished() {
    let schedule = "[[schedules]]\nname = 'leap'\njob = 'drill'\ncron = '0 0 29 2 *'\npayload = { do = 'fail' }";
    let world = World::embedded(&format!("{JOBS}{schedule}")).await;
    let first = world.admin().run_schedule("leap", None).await.unwrap().id;
    world.drain().await;
    assert_has(world.admin().run_schedule("leap", None).await.unwrap_err(), &first);
    world.steer(Order::Cancel, &first).await;
    assert!(world.admin().run_schedule("leap", None).await.is_ok());
}
