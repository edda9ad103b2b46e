//! Job types, tenants and queues take turns, and one that is alone has every slot.

use std::time::Duration;

use jobwick::backend::{FairGroup, Queue};
use jobwick::engine::Pausable;
use jobwick::job::Envelope;
use jobwick::worker::Worker;
use tokio_util::sync::CancellationToken;

use crate::support::*;

on_own_queues!(
    a_job_of_another_type_takes_the_next_free_slot,
    a_job_of_another_tenant_takes_the_next_free_slot,
    tenants_take_turns_also_after_a_delay_and_leave_nothing_behind,
    a_worker_serves_only_the_queues_that_it_is_given
);
on_backends!([embedded: Embedded, postgres: Postgres, redis: Redis] a_fifo_queue_gets_its_weight);

fn config(settings: &str) -> String {
    ["other", "import"]
        .map(|job| format!("[jobs.{job}]\nplugin = \"@drill\"\nhttp = ['@site']\n"))
        .concat()
        + settings
}

fn of_tenant(world: &World, tenant: impl ToString) -> Envelope {
    let tenant = tenant.to_string();
    world.job(
        "import",
        json!({ "Customer": tenant, "ping": world.site.url(&format!("/job/{tenant}")) }),
    )
}

/// Fills four slots from a backlog, sends `late`, and frees one slot. Returns the next jobs to start.
async fn next_beside_a_backlog(world: &World, late: Envelope) -> Vec<String> {
    let (one, rest) = (CancellationToken::new(), CancellationToken::new());
    let mut replies = vec![Reply::status(200).held(&rest); 3];
    replies.push(Reply::status(200).held(&one));
    world.site.on("/job", move |_| replies.pop().unwrap_or_else(|| Reply::status(200)));
    world.send_all((0..2000).map(|_| of_tenant(world, "big"))).await;
    let worker = Worker::new(world.engine.clone(), 4, false);
    let watch = async {
        eventually("the backlog has every slot", async || world.site.hits("/job") == 4).await;
        world.send(late).await;
        one.cancel();
        eventually("more have run", async || world.site.hits("/job") >= 8).await;
        worker.stop.cancel();
        rest.cancel();
    };
    tokio::join!(worker.run(), watch).0.unwrap();
    world.site.paths("/job").split_off(4)
}

async fn a_job_of_another_type_takes_the_next_free_slot(backend: Backend) {
    let world = World::new(backend, &config("")).await;
    assert_eq!(
        next_beside_a_backlog(&world, world.ping("other", "/job/late")).await[0],
        "/job/late"
    );
}

async fn a_job_of_another_tenant_takes_the_next_free_slot(backend: Backend) {
    let world = World::new(backend, &config("fair_key = 'customer'")).await;
    assert_eq!(next_beside_a_backlog(&world, of_tenant(&world, "late")).await[0], "/job/late");
}

async fn tenants_take_turns_also_after_a_delay_and_leave_nothing_behind(backend: Backend) {
    let world = World::new(backend, &config("fair_key = 'customer'")).await;
    let delayed = |tenant| {
        let mut job = of_tenant(&world, tenant);
        job.schedule(world.now() + MINUTE);
        job
    };
    world.send_all((0..100).map(|_| of_tenant(&world, "a"))).await;
    world.send_all((0..100).map(|_| delayed("b"))).await;
    world.send_all((0..10).map(|_| of_tenant(&world, "c"))).await;
    world.clock.advance(2 * MINUTE);
    let first = world.receive("default").await;
    let count = |tenant| {
        first.iter().filter(|message| message.body.contains(&format!("/job/{tenant}"))).count()
    };
    assert!(
        count("c") == 10 && count("a").abs_diff(count("b")) <= 2,
        "{:?}",
        ["a", "b", "c"].map(count)
    );

    world.pass(MINUTE, 1).await;
    assert_eq!(world.site.hits("/job"), 210);
    let settings = &world.project.config.backend;
    let tenants: i64 = match backend {
        Backend::Embedded => {
            let database =
                rusqlite::Connection::open(world.project.config.embedded_file()).unwrap();
            database.query_row("SELECT count(*) FROM tenants", [], |row| row.get(0)).unwrap()
        }
        Backend::Redis => {
            let key = format!("{{{}}}:tenants:default", settings.name());
            Server::shared("redis").await.command(&["HLEN", &key]).await
        }
        // PostgreSQL keeps nothing for a tenant but its messages.
        _ => return,
    };
    assert_eq!(tenants, 0);
}

#[tokio::test]
async fn tenants_take_turns_in_a_line() {
    let world = World::embedded(&config("fair_key = 'customer'\nrate = '1/m'")).await;
    for (tenant, count) in [("a", 30), ("b", 30), ("c", 2)] {
        world.send_all((0..count).map(|_| of_tenant(&world, tenant))).await;
        world.drain().await;
    }
    world.pass(10 * MINUTE, 10).await;
    assert_eq!(["/job/a", "/job/b", "/job/c"].map(|path| world.site.hits(path)), [1 + 4, 4, 2]);
}

#[tokio::test]
async fn on_sqs_every_copy_has_its_fair_group_and_none_becomes_a_fifo_group() {
    let world = World::new(Backend::Aws, &config("fair_key = 'customer'\nattempts = 1")).await;
    let paused = Pausable::Job("import".into());
    world.engine.switchboard.pause(&paused).await.unwrap();
    let failing = world.job("import", json!({ "customer": "a", "do": "permanent" }));
    world
        .send_all([
            failing,
            of_tenant(&world, "a"),
            of_tenant(&world, "b"),
            world.ping("other", "/job"),
        ])
        .await;
    let groups = async || {
        let messages = world.spy.receive("default", 10, Duration::ZERO, SECOND).await.unwrap();
        world.clock.advance(2 * SECOND);
        let mut groups: Vec<_> =
            messages.into_iter().map(|message| message.group.unwrap()).collect();
        groups.sort();
        groups
    };
    let sent = groups().await;
    assert!(sent.iter().all(|group| FairGroup::is_id(group)), "{sent:?}");
    assert_eq!(sent.chunk_by(|a, b| a == b).count(), 3);
    assert_eq!(world.spy.calls("send default"), 1);

    world.drain().await;
    world.engine.switchboard.resume(&paused).await.unwrap();
    while world.in_line().await > 0 {
        world.engine.tick(Duration::ZERO).await.unwrap();
    }
    let released = groups().await;
    assert!(
        released.len() == 3 && released.iter().all(|group| sent.contains(group)),
        "{released:?}"
    );
    world.drain().await;
    assert_eq!(world.failures().await[0].job.group, None);
}

async fn a_fifo_queue_gets_its_weight(backend: Backend) {
    let world = World::new(
        backend,
        &config("queue = 'ordered'\n[queues.ordered]\nfifo = true\nweight = 10"),
    )
    .await;
    let ordered =
        |n| Envelope { group: Some(format!("g{}", n % 100)), ..world.ping("import", "/job/heavy") };
    world.send_all((0..1000).flat_map(|n| [ordered(n), world.ping("other", "/job/light")])).await;
    Worker::new(world.engine.clone(), 4, true).run().await.unwrap();
    let light =
        world.site.paths("/job")[..1000].iter().filter(|path| *path == "/job/light").count();
    // The weights give 91, a busy machine more, and equal turns 500.
    assert!((40..=400).contains(&light), "{light} of the first 1,000 were from the light queue");
}

async fn a_worker_serves_only_the_queues_that_it_is_given(backend: Backend) {
    let folder = Folder::new(backend, &config("queue = 'gpu'\n[queues.gpu]")).await;
    assert_has(
        folder.fails(2, "work --queue gpo").await,
        "the config has no queue gpo; did you mean `gpu`?",
    );
    for job in ["import", "other"] {
        folder.ok(&format!(r#"send {job} '{{"ping": "@site/job/{job}"}}'"#)).await;
    }
    folder.ok("work --queue gpu --until-empty").await;
    assert_eq!(folder.site.paths("/job"), ["/job/import"]);
    folder.ok("work --queue gpu,default --until-empty").await;
    assert_eq!(folder.site.hits("/job"), 2);
}

#[tokio::test]
async fn a_job_on_the_wrong_queue_is_sent_on_to_the_workers_of_its_own() {
    let world = World::embedded(&config("queue = 'gpu'\n[queues.gpu]")).await;
    world.send_raw(json!({ "job": "import", "payload": { "ping": world.site.url("/job") } })).await;
    let worker =
        Worker { queues: vec!["default".into()], ..Worker::new(world.engine.clone(), 4, true) };
    worker.run().await.unwrap();
    assert_eq!((world.site.hits("/job"), world.receive("gpu").await.len()), (0, 1));
}
