//! A project leaves the embedded backend, with all that it has there.

use jobwick::backend::sqlite::Sqlite;
use jobwick::engine::Pausable;
use jobwick::job::Envelope;

use crate::support::*;

on_backends!(
    [aws: Aws, postgres: Postgres, redis: Redis]
    jobs_in_every_state_go_on_where_they_were,
    the_command_moves_a_project_once_its_workers_have_stopped,
);
on_servers!(a_move_that_is_cut_off_after_any_write_repeats_nothing);

const CONFIG: &str = "[queues.ordered]\nfifo = true
[jobs.plain]\nplugin = \"@drill\"\nhttp = ['@site']\nattempts = 2\nbackoff = '1h'\nbreaker = false
[jobs.held]\nplugin = \"@drill\"\nhttp = ['@site']\nfair_key = 'ping'
[jobs.in-order]\nplugin = \"@drill\"\nhttp = ['@site']\nqueue = 'ordered'";

/// Its jobs call the site of `new`, whose config is the one that runs them afterwards.
async fn busy_project(new: &World) -> World {
    let old = World::embedded(&CONFIG.replace("@site", &new.site.origin)).await;
    new.site.always("/broken", Reply::status(500));
    old.engine.switchboard.pause(&Pausable::Job("held".into())).await.unwrap();
    let members = [("plain", "/done"), ("held", "/held"), ("held", "/held")];
    old.send_batch("b", None, members.map(|(job, path)| new.ping(job, path))).await;
    old.send(Envelope { id: "retrying".into(), ..new.ping("plain", "/broken") }).await;
    old.send(Envelope { id: "failed".into(), ..new.job("plain", json!({ "do": "permanent" })) })
        .await;
    old.drain().await;
    for (id, wait) in [("soon", 10 * MINUTE), ("later", 2 * DAY)] {
        let mut job = Envelope { id: id.into(), ..new.ping("plain", &format!("/delayed/{id}")) };
        job.schedule(old.now() + wait);
        old.send(job).await;
    }
    old.send_all((0..5).map(|n| new.ping("in-order", &format!("/ordered/{n}")))).await;
    old.send_all((0..20).map(|_| new.ping("plain", "/waiting"))).await;
    old.engine.flush_stats().await.unwrap();
    old
}

async fn check_goes_on(new: &World) {
    let status = new.engine.status().await.unwrap();
    assert_eq!((status.failed, status.succeeded_last_hour, new.in_line().await), (1, 1, 2));
    assert_eq!(new.jobs_in(State::Succeeded).await.len(), 1);
    for (id, state) in
        [("retrying", State::Retrying), ("failed", State::Failed), ("later", State::Scheduled)]
    {
        assert_eq!(new.state(id).await, state);
    }
    let hits =
        || ["/done", "/waiting", "/delayed", "/broken", "/held"].map(|path| new.site.hits(path));
    new.pass(5 * MINUTE, 1).await;
    assert_eq!(hits(), [1, 20, 0, 1, 0]);
    new.pass(40 * MINUTE, 4).await;
    assert_eq!(hits(), [1, 20, 1, 1, 0]);
    new.engine.switchboard.resume(&Pausable::Job("held".into())).await.unwrap();
    new.pass(2 * DAY, 4).await;
    assert_eq!(hits(), [1, 20, 2, 2, 2]);
    assert_eq!(
        new.site.paths("/ordered"),
        (0..5).map(|n| format!("/ordered/{n}")).collect::<Vec<_>>()
    );
    assert_eq!((new.tally("b").await, new.failures().await.len()), ([3, 3, 0, 0, 0], 2));
}

async fn jobs_in_every_state_go_on_where_they_were(backend: Backend) {
    let new = World::new(backend, CONFIG).await;
    let old = busy_project(&new).await;
    assert_eq!(new.migrate_from(&old).await.unwrap().messages, 27);
    assert_eq!(new.migrate_from(&old).await.unwrap().records, 0);
    assert!(old.is_empty().await);
    check_goes_on(&new).await;
}

/// A trigger keeps the rows in the file, as if the move had died just before it removed them.
async fn a_move_that_is_cut_off_after_any_write_repeats_nothing(backend: Backend) {
    let new = World::new(backend, CONFIG).await;
    let old = busy_project(&new).await;
    let config = &old.project.config;
    let file = rusqlite::Connection::open(config.embedded_file()).unwrap();
    for table in ["records", "messages"] {
        let trigger = format!(
            "CREATE TRIGGER dies BEFORE DELETE ON {table} BEGIN SELECT RAISE(ABORT, 'cut off'); END"
        );
        file.execute_batch(&trigger).unwrap();
        assert_has(format!("{:#}", new.migrate_from(&old).await.unwrap_err()), "cut off");
        file.execute_batch("DROP TRIGGER dies").unwrap();
    }
    let folder = Folder::embedded("").await;
    folder.write("jobwick.toml", &new.project.source.text);
    assert_has(folder.fails(1, "work").await, "run `jobwick migrate` again");
    assert_has(folder.run("doctor").await.out, "has not finished");
    new.spy.set_down("store", true);
    assert!(new.migrate_from(&old).await.is_err());
    new.spy.set_down("store", false);
    new.migrate_from(&old).await.unwrap();
    let left = Sqlite::open(&config.embedded_file(), config.topology(), new.clock.clone()).unwrap();
    assert!(left.first_messages(1).await.unwrap().is_empty());
    check_goes_on(&new).await;
}

async fn the_command_moves_a_project_once_its_workers_have_stopped(backend: Backend) {
    let old = Folder::embedded(CONFIG).await;
    assert_has(old.fails(2, "migrate").await, "still the embedded one");
    old.ok("pause plain").await;
    let id = old.ok("send plain").await;
    let mut worker = old.start("work");
    eventually("the worker is alive", async || !old.json("workers").await.is_empty()).await;

    let new = Folder::new(backend, CONFIG).await;
    assert_has(new.fails(2, "migrate").await, "name the embedded backend's file with --from");
    let migrate = format!("migrate --from {}", old.path(".jobwick/jobwick.db").display());
    assert_has(new.fails(1, &migrate).await, "stop the workers on the embedded backend first");
    worker.signal("TERM");
    assert_eq!(worker.ended().await, Some(0));
    new.ok(&migrate).await;
    assert_eq!(new.ok(&migrate).await, "moved 0 messages and 0 records");
    new.ok("resume plain").await;
    new.ok("work --until-empty").await;
    assert_eq!(new.json(&format!("jobs show {id}")).await[0]["state"], "succeeded");
}
