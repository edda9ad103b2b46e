//! SQL on real servers: PostgreSQL directly and behind PgBouncer, MySQL and MariaDB.

mod connecting;
mod failover;
mod mysql_types;
mod pooler;
mod postgres_types;
mod streams;

use jobwick::job::Outcome;

use crate::support::*;

async fn database(kind: &'static str) -> (Server, World) {
    let server = Server::new(kind).await;
    let (url, ca) = (server.url(), server.dir.path().join("ca.pem"));
    let job = |name: &str, database: &str| {
        format!(
            "[jobs.{name}]\nplugin = \"@probe\"\nhandler = 'sql'\nsql = ['{database}']\nvars = {{ database = '{database}' }}\nmax_response = '1MiB'\n"
        )
    };
    let config = [
        job("sql", "app"),
        job("quick", "app"),
        "timeout = '2s'\n".into(),
        job("tls", "tls"),
        job("untrusted", "untrusted"),
        "[jobs.denied]\nplugin = \"@probe\"\nhandler = 'sql'\n".into(),
        // One connection, so that each job gets the last one's.
        format!(
            "[databases.app]\nurl = '{url}'\nconnections = 1\n[databases.tls]\nurl = '{url}'\nca = {ca:?}\n[databases.untrusted]\nurl = '{url}'\ntls = true"
        ),
    ];
    (server, World::embedded(&config.concat()).await)
}

fn script(statements: &[&str]) -> Value {
    json!({ "statements": statements.iter().map(|statement| json!([statement, []])).collect::<Vec<_>>() })
}

async fn the_sql_suite(kind: &'static str) {
    let (mut server, world) = database(kind).await;
    let is_postgres = matches!(kind, "postgres" | "pgbouncer");
    let by_kind = |postgres: &'static str, mariadb| if is_postgres { postgres } else { mariadb };
    let run = async |statements: &[&str]| world.result("sql", script(statements)).await;
    let columns = by_kind(
        "s text, t timestamp, b bytea, j jsonb",
        "s text character set utf8mb4, t datetime(6), b blob, j json",
    );
    run(&[&format!("CREATE TABLE things (n bigint, d decimal(40, 10), {columns})")]).await;

    // Values arrive exactly, and a parameter is never part of the statement.
    let (decimal, text) =
        ("-12345678901234567890123456789.0000000010", "é😀'); DROP TABLE things; --");
    let insert = format!(
        "INSERT INTO things VALUES ({})",
        by_kind("$1, $2, $3, $4, $5, $6", "?, ?, ?, ?, ?, ?")
    );
    let values = json!([i64::MAX, decimal, text, "2030-01-31T09:00:00.000001", { "$bytes": [0, 255] }, { "a": [1] }]);
    world.result("sql", json!({ "statements": [[insert, values], [insert, [null, null, null, null, null, null]]] })).await;
    let rows = run(&["SELECT * FROM things ORDER BY coalesce(n, 0) DESC"]).await;
    assert_eq!(
        rows[0],
        json!({ "n": i64::MAX, "d": decimal, "s": text, "t": "2030-01-31T09:00:00.000001", "b": [0, 255], "j": { "a": [1] } })
    );
    assert!(rows[1].as_object().unwrap().values().all(Value::is_null));

    // Only a commit keeps anything.
    let delete =
        |ending: &str| json!({ "statements": [["DELETE FROM things", []]], "ending": ending });
    for (job, payload) in [
        ("sql", delete("error")),
        ("sql", delete("panic")),
        ("quick", delete("spin")),
        ("sql", script(&["BEGIN", "DELETE FROM things"])),
    ] {
        world.attempt(job, payload).await;
        assert_eq!(run(&["SELECT count(*) AS n FROM things"]).await[0]["n"], 2);
    }
    world.result("sql", delete("commit")).await;
    assert_eq!(run(&["SELECT count(*) AS n FROM things"]).await[0]["n"], 0);

    // No session state reaches the next job.
    run(&[
        "CREATE TEMPORARY TABLE leftover (n int)",
        by_kind("SET app.who = 'me'", "SET @who = 'me'"),
    ])
    .await;
    assert_has(world.error("sql", script(&["SELECT * FROM leftover"])).await, "leftover");
    assert_eq!(
        run(&[by_kind(
            "SELECT nullif(current_setting('app.who', true), '') AS who",
            "SELECT @who AS who"
        )])
        .await[0]["who"],
        Value::Null
    );

    let many = by_kind(
        "SELECT repeat('x', 1000) FROM generate_series(1, 100000)",
        "SELECT repeat('x', 1000) FROM information_schema.collations a, information_schema.collations b",
    );
    assert_eq!(world.error("sql", script(&[many])).await.kind, Kind::ResponseSize);
    let hung = world
        .attempt("quick", script(&[by_kind("SELECT pg_sleep(600)", "SELECT sleep(600)")]))
        .await;
    assert_eq!(hung.outcome.error().unwrap().kind, Kind::Timeout);
    assert_eq!(hung.contacts[0].health, jobwick::job::Health::DOWN);
    assert_has(world.error("denied", script(&["SELECT 1"])).await, "sql = [\"app\"]");

    // The server's own certificate is trusted only through `ca`, and that is no outage.
    assert_eq!(world.result("tls", script(&["SELECT 1 AS n"])).await[0]["n"], 1);
    let untrusted = world.attempt("untrusted", script(&["SELECT 1"])).await;
    assert_has(
        untrusted.outcome.error().unwrap(),
        "name the provider's CA file with the database's `ca`",
    );
    assert!(!is_outage(&untrusted));

    // Every statement that controls a transaction runs.
    let controls = [
        "START TRANSACTION",
        "INSERT INTO things (n) VALUES (1)",
        "SAVEPOINT half",
        "INSERT INTO things (n) VALUES (2)",
        "ROLLBACK TO SAVEPOINT half",
        "RELEASE SAVEPOINT half",
        "commit;",
        "SELECT n FROM things",
    ];
    assert_eq!(run(&controls).await, json!([{ "n": 1 }]));

    streams::rows_stream(&server, is_postgres).await;

    server.stop().await;
    let down = world.attempt("sql", script(&["SELECT 1"])).await;
    assert!(
        matches!(down.outcome, Outcome::Retry { .. })
            && down.contacts[0].health == jobwick::job::Health::DOWN
    );
    server.start().await;
    assert_eq!(run(&["SELECT 1 AS n"]).await[0]["n"], 1);
}

/// Makes a test of `the_sql_suite` for each kind of server.
macro_rules! suite_on {
    ($($kind:ident),+) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $kind() {
            the_sql_suite(stringify!($kind)).await;
        }
    )+};
}

suite_on!(postgres, pgbouncer, mariadb, mysql);

/// A world whose job `sql` uses the database at `url`. `more` are further settings of the database.
async fn world_at(url: &str, more: &str) -> World {
    let job = "[jobs.sql]\nplugin = \"@probe\"\nsql = ['app']\n";
    World::embedded(&format!("{job}[databases.app]\nurl = '{url}'\n{more}")).await
}

fn statement(sql: &str, parameters: Value) -> Value {
    json!({ "statements": [[sql, parameters]] })
}
