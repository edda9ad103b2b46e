//! What is particular to the PostgreSQL backend: its schema, `enqueue`, and servers in trouble.

use std::time::Duration;

use futures::future::join_all;
use jobwick::backend::{Outgoing, Queue};

use crate::support::*;

const JOBS: &str = "[jobs.ping]\nplugin = \"@drill\"\nhttp = ['@site']";

fn ping(folder: &Folder, path: &str) -> String {
    json!({ "ping": folder.site.url(path) }).to_string()
}

async fn enqueue(server: &Server, folder: &Folder, path: &str) {
    server.sql(&format!("SELECT jobwick.enqueue('ping', '{}')", ping(folder, path))).await;
}

async fn has_run(folder: &Folder, path: &str) {
    eventually(&format!("{path} has run"), async || folder.site.hits(path) > 0).await;
}

async fn refusal(session: &tokio_postgres::Client, sql: &str) -> String {
    session.simple_query(sql).await.unwrap_err().as_db_error().unwrap().message().into()
}

#[tokio::test]
async fn a_plain_role_provisions_from_several_processes_at_once() {
    let server = Server::new("postgres").await;
    server.sql("CREATE ROLE owner LOGIN; ALTER ROLE owner SET default_transaction_isolation = serializable").await;
    let url = server.url().replace("postgres@", "owner@");
    let folder = Folder::on_server(&url, "name = 'My-Shop'", JOBS).await;
    for line in ["send ping", "work", "status"] {
        assert_has(
            folder.fails(1, line).await,
            "\"My-Shop\" has not been made; run `jobwick provision`",
        );
    }
    assert_has(folder.fails(1, "provision").await, "the role needs CREATE on the database");
    server.sql("CREATE SCHEMA \"My-Shop\" AUTHORIZATION owner").await;
    join_all((0..4).map(|_| folder.ok("provision"))).await;

    // Another run waits for no producer.
    let producer = server.session("owner").await;
    producer.simple_query("BEGIN; SELECT \"My-Shop\".enqueue('ping')").await.unwrap();
    folder.ok("provision").await;
    producer.simple_query("COMMIT").await.unwrap();
    folder.ok("work --until-empty").await;
    assert_eq!(folder.json("jobs list --state succeeded").await.len(), 1);

    server.sql("UPDATE \"My-Shop\".format SET version = 4").await;
    for line in ["work", "provision"] {
        assert_has(folder.fails(1, line).await, "has format 4, from a newer Jobwick");
    }
}

#[tokio::test]
async fn a_job_exists_only_once_its_transaction_commits_and_blocks_no_other() {
    let server = Server::new("postgres").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    server.sql(&folder.ok("provision --sql").await).await;
    let _worker = folder.start("work");
    let (slow, undone) = (server.session("postgres").await, server.session("postgres").await);
    let call = |path| {
        format!(
            "SELECT jobwick.enqueue('ping', '{}', '{{\"unique\": \"{path}\"}}')",
            ping(&folder, path)
        )
    };
    slow.simple_query(&format!(
        "BEGIN; {}; SAVEPOINT s; {}; ROLLBACK TO s",
        call("/slow"),
        call("/undone")
    ))
    .await
    .unwrap();
    undone.simple_query(&format!("BEGIN; {}", call("/undone"))).await.unwrap();
    enqueue(&server, &folder, "/quick").await;
    has_run(&folder, "/quick").await;
    assert_eq!(folder.site.hits("/slow"), 0);

    undone.simple_query("ROLLBACK").await.unwrap();
    slow.simple_query("COMMIT").await.unwrap();
    has_run(&folder, "/slow").await;
    folder.ok("work --until-empty").await;
    assert_eq!(["/quick", "/slow", "/undone"].map(|path| folder.site.hits(path)), [1, 1, 0]);
}

#[tokio::test]
async fn enqueue_checks_its_arguments_and_its_role_can_do_nothing_else() {
    let server = Server::new("postgres").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    folder.ok("provision").await;
    server.sql("CREATE ROLE shop LOGIN; GRANT USAGE ON SCHEMA jobwick TO shop").await;
    let shop = server.session("shop").await;
    assert_has(refusal(&shop, "SELECT jobwick.enqueue('ping')").await, "permission denied");
    server.sql("GRANT EXECUTE ON FUNCTION jobwick.enqueue TO shop").await;
    for other in [
        "SELECT * FROM jobwick.inbox",
        "DELETE FROM jobwick.pages",
        "SELECT * FROM jobwick.take_inbox(NULL, 1, 1, 1)",
        "SELECT * FROM jobwick.receive(NULL, 'default', 1, 1, 1, 1)",
        "SELECT jobwick.tidy(NULL)",
    ] {
        assert_has(refusal(&shop, other).await, "permission denied");
    }
    let too_large = format!("'ping', to_jsonb(repeat('x', {}))", jobwick::limits::JOB);
    for (arguments, reason) in [
        ("NULL", "is not a job's name"),
        ("'two words'", "is not a job's name"),
        ("E'ping\\n'", "is not a job's name"),
        ("'ping', '{oops'", "the payload is not valid JSON"),
        ("'ping', NULL", "the payload is NULL"),
        ("'ping', 7", "wrap it in to_jsonb()"),
        (&too_large, &format!("the limit is {}", jobwick::limits::JOB)),
        ("'ping', '{}', '[]'", "must be a JSON object"),
        (r#"'ping', '{}', '{"dealy": 1}'"#, "\"dealy\" is unknown"),
        (r#"'ping', '{}', '{"finished": {}}'"#, "\"finished\" is unknown"),
        (r#"'ping', '{}', '{"delay": "soon"}'"#, "\"delay\" must be a duration"),
        (r#"'ping', '{}', '{"delay": -1}'"#, "\"delay\" must be a duration"),
        (r#"'ping', '{}', '{"expire": "11 years"}'"#, "of up to ten years"),
        (r#"'ping', '{}', '{"at": "tomorrow"}'"#, "\"at\" must be a time"),
        (r#"'ping', '{}', '{"at": "2030-13-45"}'"#, "\"at\" must be a time"),
        (r#"'ping', '{}', '{"at": "9999-01-01"}'"#, "over ten years away"),
        (r#"'ping', '{}', '{"id": "a b"}'"#, "\"id\" must be a string of 1 to 128"),
        (r#"'ping', '{}', '{"unique": []}'"#, "\"unique\" must be a string"),
        (r#"'ping', '{}', '{"unique_for": 7}'"#, "needs a \"unique\" key"),
        (r#"'ping', '{}', '{"chain": ["ping"]}'"#, "must list objects"),
    ] {
        assert_has(refusal(&shop, &format!("SELECT jobwick.enqueue({arguments})")).await, reason);
    }
    for arguments in [
        r#"'ping', '{}', '{"id": 42, "unique": 7}'"#,
        "'ping', json_build_object('big', 12345678901234567890123), NULL",
        "'ping', E'{\\n\"é\": \"\\\\u0000\"}', '{\"id\": \"a\\\"b\", \"delay\": null}'",
        "job => 'ping', options => jsonb_build_object('at', now() - interval '1h', 'expire', interval '1 day 2h')",
    ] {
        shop.simple_query(&format!("SELECT jobwick.enqueue({arguments})")).await.unwrap();
    }
    folder.ok("work --until-empty").await;
    assert_eq!(folder.json("jobs list --state succeeded").await.len(), 4);
    assert_has(folder.ok("jobs list --json").await, "12345678901234567890123");
}

#[tokio::test]
async fn workers_run_behind_pgbouncer_with_tls_and_leave_its_sessions_clean() {
    let pooler = Server::new("pgbouncer").await;
    let untrusting = Folder::on_server(&pooler.url(), "tls = true", JOBS).await;
    assert_has(untrusting.fails(1, "work").await, "name the provider's CA file");
    let ca = format!("ca = '{}/ca.pem'", pooler.dir.path().display());
    let folder = Folder::on_server(&pooler.url(), &ca, &format!("{JOBS}\nconcurrency = 5")).await;
    folder.ok("provision").await;
    let _workers = [folder.start("work"), folder.start("work")];
    folder.write("jobs.jsonl", format!("{}\n", ping(&folder, "/member")).repeat(200));
    folder.ok("send ping --from jobs.jsonl --batch b").await;
    enqueue(&pooler, &folder, "/sql").await;
    assert_has(folder.ok("batch show b --watch").await, "200 succeeded");
    has_run(&folder, "/sql").await;
    assert_has(folder.run("doctor").await.err, "A pooler stands before the server");
    for _ in 0..4 {
        let state = "SELECT pg_listening_channels() UNION ALL SELECT name FROM pg_prepared_statements
            UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'";
        assert_eq!(pooler.sql(state).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_worker_goes_on_after_a_crash_and_after_a_failover_with_few_connections() {
    let mut primary = Server::new("postgres").await;
    let replica = Server::with_files("replica", &[("upstream", &primary.port.to_string())]).await;
    let url = format!(
        "postgres://postgres@127.0.0.1:{},127.0.0.1:{}/postgres",
        replica.port, primary.port
    );
    let folder = Folder::on_server(&url, "visibility = '2s'", JOBS).await;
    folder.ok("provision").await;
    let _worker = folder.start("work --concurrency 200");
    folder.write("jobs.jsonl", "{}\n".repeat(2000));
    folder.ok("send ping --from jobs.jsonl --batch b").await;
    folder.ok("batch show b --watch").await;
    let sessions = "SELECT count(*) <= 6 FROM pg_stat_activity WHERE application_name = 'jobwick'";
    eventually("only the worker is connected", async || primary.sql(sessions).await == ["t"]).await;

    folder.ok(&format!("send ping '{}' --delay 1s", ping(&folder, "/crash"))).await;
    primary.kill().await;
    primary.start().await;
    has_run(&folder, "/crash").await;

    // The old primary keeps its sockets open and only reads, as one that Aurora has demoted does.
    folder.ok("pause ping").await;
    enqueue(&primary, &folder, "/failover").await;
    primary.sql("ALTER SYSTEM SET default_transaction_read_only = on").await;
    primary.sql("SELECT pg_reload_conf()").await;
    let position = primary.sql("SELECT pg_current_wal_insert_lsn()").await.remove(0);
    let has_all = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
    eventually("the replica has all", async || replica.sql(&has_all).await == ["t"]).await;
    assert_has(folder.fails(1, "status").await, "the server only reads");
    replica.sql("SELECT pg_promote()").await;
    folder.ok("resume ping").await;
    has_run(&folder, "/failover").await;
    enqueue(&replica, &folder, "/promoted").await;
    has_run(&folder, "/promoted").await;
}

/// How many entries of the schema's indexes `work` reads.
async fn index_reads(server: &Server, name: &str, work: &str) -> u64 {
    let read = format!(
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
         WHERE relnamespace = '{name}'::regnamespace AND relkind = 'i'"
    );
    server.sql(&format!("{work}; {read}")).await.pop().unwrap().parse().unwrap()
}

#[tokio::test]
async fn beside_an_old_snapshot_scans_pass_over_dead_rows_and_miss_no_late_job() {
    let world = World::new(Backend::Postgres, JOBS).await;
    let (server, name) = (Server::shared("postgres").await, world.project.config.backend.name());
    let (report, late) = (server.session("postgres").await, server.session("postgres").await);
    report
        .simple_query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
        .await
        .unwrap();
    let payload = json!({ "ping": world.site.url("/late") });
    late.simple_query(&format!("BEGIN; SELECT {name}.enqueue('ping', '{payload}')")).await.unwrap();

    server.sql(&format!("SELECT {name}.enqueue('ping') FROM generate_series(1, 10000)")).await;
    let inbox = world.spy.inboxes().remove(0);
    while let taken @ [_, ..] = &inbox.take().await.unwrap().unwrap()[..] {
        inbox
            .exchange(taken.iter().map(|arrival| arrival.receipt.clone()).collect(), Vec::new())
            .await
            .unwrap();
    }
    // A message of this size is alone in its page.
    for _ in 0..20 {
        world.spy.send("default", vec![Outgoing::new("x".repeat(17_000)); 100]).await;
        let taken = world.spy.receive("default", 100, Duration::ZERO, SECOND / 10).await.unwrap();
        world
            .spy
            .delete("default", taken.into_iter().map(|delivery| delivery.receipt).collect())
            .await;
    }
    let poll =
        format!("SELECT {name}.look(NULL); SELECT {name}.receive(NULL, 'default', 9, 9, 9, -1)");
    assert!(index_reads(server, name, &poll).await > 3000);
    let floors_are_up = async || {
        // A floor moves once a scan is slow, as the first of a new session is on any machine.
        server.sql(&format!("SELECT {name}.tidy(NULL)")).await;
        server.sql(&format!("SELECT {name}.take_inbox(NULL, 1, 1, 1)")).await;
        index_reads(server, name, &poll).await < 400
    };
    eventually("a poll reads few dead rows", floors_are_up).await;

    // The statistics now say that the table is empty. A row must still be found by its key.
    server.sql(&format!("VACUUM ANALYZE {name}.pages")).await;
    let by_key = format!(
        "SELECT {name}.change(NULL, 'delete', '{{7}}', '{{0}}', '{{1}}', '{{1}}', '{{1}}', '{{0}}');
         SELECT string_agg(relname, ' ') FROM pg_class
         WHERE relnamespace = '{name}'::regnamespace AND pg_stat_get_xact_numscans(oid) > 0"
    );
    assert_eq!(server.sql(&by_key).await.pop().unwrap(), "pages_pkey");

    late.simple_query("COMMIT").await.unwrap();
    world.drain().await;
    assert_eq!(world.site.hits("/late"), 1);

    // A send that took longer to commit than a floor allows for, or a clock that was put back.
    server
        .sql(&format!(
            "UPDATE {name}.lanes SET floor = 9e15; UPDATE {name}.inbox_floors SET floor = 1e9"
        ))
        .await;
    world.send(world.ping("ping", "/below")).await;
    world.enqueue("ping", json!({ "ping": world.site.url("/below") }), json!({})).await;
    world.drain().await;
    assert_eq!(world.site.hits("/below"), 0);
    server.sql(&format!("SELECT {name}.look_below_floors()")).await;
    world.drain().await;
    assert_eq!(world.site.hits("/below"), 2);
}

#[tokio::test]
async fn doctor_names_what_could_lose_a_job_and_no_error_shows_the_password() {
    let server = Server::new("postgres").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    let problems = async |folder: &Folder| json!(folder.json("doctor").await).to_string();
    for problem in ["`fsync` is off", "has not been made"] {
        assert_has(problems(&folder).await, problem);
    }
    folder.ok("provision").await;
    server.sql("ALTER SYSTEM SET fsync = on").await;
    server.sql("SELECT pg_reload_conf(); CREATE ROLE reader LOGIN PASSWORD 'right'; GRANT pg_read_all_data TO reader").await;
    eventually("it finds nothing", async || folder.run("doctor").await.code == 0).await;

    let reader = Folder::on_server(&server.url().replace("postgres@", "reader@"), "", JOBS).await;
    assert_has(problems(&reader).await, "this role lacks rights on");
    assert_has(reader.fails(1, "send ping").await, "permission denied");

    std::fs::write(
        server.dir.path().join("data/pg_hba.conf"),
        "host all reader all scram-sha-256\nhost all all all trust",
    )
    .unwrap();
    server.sql("SELECT pg_reload_conf()").await;
    let wrong =
        Folder::on_server(&server.url().replace("postgres@", "reader:hunter2@"), "", JOBS).await;
    eventually("the login is refused", async || {
        wrong.run("status").await.err.contains("authentication failed")
    })
    .await;
    assert_lacks(wrong.fails(1, "work").await, "hunter2");
}

#[tokio::test]
async fn text_that_is_not_utf8_is_refused_to_its_producer_and_blocks_no_other_job() {
    let server = Server::new("postgres").await;
    server.sql("CREATE DATABASE old ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0").await;
    let url = format!("postgres://postgres@127.0.0.1:{}/old", server.port);
    let folder = Folder::on_server(&url, "", JOBS).await;
    folder.ok("provision").await;
    let (session, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let call =
        |code| format!("SELECT jobwick.enqueue('ping', '{{\"name\": \"' || chr({code}) || '\"}}')");
    assert_has(refusal(&session, &call(129)).await, "has no equivalent in encoding \"UTF8\"");
    session.simple_query(&call(233)).await.unwrap();
    folder.ok("work --until-empty").await;
    assert_eq!(folder.json("jobs list --state succeeded").await[0]["payload"]["name"], "é");
}

#[tokio::test]
async fn it_makes_do_with_few_connections_and_with_an_applications_own_settings() {
    let server = Server::new("postgres").await;
    let settings = "CREATE ROLE jobs LOGIN CONNECTION LIMIT 3; GRANT CREATE ON DATABASE postgres TO jobs;
        CREATE FUNCTION unnest(integer[]) RETURNS SETOF integer LANGUAGE sql AS 'SELECT 1 WHERE false';
        CREATE PUBLICATION everything FOR ALL TABLES;
        ALTER DATABASE postgres SET standard_conforming_strings = off";
    server.sql(settings).await;
    let folder = Folder::on_server(&server.url().replace("postgres@", "jobs@"), "", JOBS).await;
    folder.ok("provision").await;
    server.sql(r#"SELECT jobwick.enqueue('ping', '{}', '{"at": "2020-01-02"}')"#).await;
    folder.ok("work --until-empty").await;
    assert_eq!(folder.json("status").await[0]["succeeded_last_hour"], 1);
}
