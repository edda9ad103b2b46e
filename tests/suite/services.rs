//! SQL, mail, the cache, `once` and secrets, on real servers.

use jobwick::job::Outcome;

use crate::support::*;

on_both!(the_cache_is_shared_and_expires);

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
    let by_kind =
        |postgres: &'static str, mariadb| if kind == "postgres" { postgres } else { mariadb };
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
    let mut rows = run(&["SELECT * FROM things ORDER BY coalesce(n, 0) DESC"]).await;
    // MariaDB keeps JSON as text.
    let stored = rows[0]["j"].take();
    assert_eq!(
        stored.as_str().map_or(stored.clone(), |text| serde_json::from_str(text).unwrap()),
        json!({ "a": [1] })
    );
    assert_eq!(
        rows[0],
        json!({ "n": i64::MAX, "d": decimal, "s": text, "t": "2030-01-31T09:00:00.000001", "b": [0, 255], "j": null })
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
        "SELECT repeat('x', 1000) FROM seq_1_to_100000",
    );
    assert_eq!(world.error("sql", script(&[many])).await.kind, Kind::ResponseSize);
    let hung = world
        .attempt("quick", script(&[by_kind("SELECT pg_sleep(600)", "SELECT sleep(600)")]))
        .await;
    assert_eq!(hung.outcome.error().unwrap().kind, Kind::Timeout);
    assert_eq!(hung.contacts[0].health, jobwick::job::Health::DOWN);
    assert_has(world.error("denied", script(&["SELECT 1"])).await, "sql = [\"app\"]");

    let cipher = by_kind(
        "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "SELECT variable_value AS cipher FROM information_schema.session_status WHERE variable_name = 'SSL_CIPHER'",
    );
    assert_has(&world.result("tls", script(&[cipher])).await[0]["cipher"], "TLS");
    assert_has(
        world.error("untrusted", script(&["SELECT 1"])).await.message.to_lowercase(),
        "certificate",
    );

    server.stop().await;
    let down = world.attempt("sql", script(&["SELECT 1"])).await;
    assert!(
        matches!(down.outcome, Outcome::Retry { .. })
            && down.contacts[0].health == jobwick::job::Health::DOWN
    );
    server.start().await;
    assert_eq!(run(&["SELECT 1 AS n"]).await[0]["n"], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_on_postgresql() {
    the_sql_suite("postgres").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_on_mariadb() {
    the_sql_suite("mariadb").await;
}

#[tokio::test]
async fn mail_has_its_parts_and_a_subject_cannot_add_a_header() {
    let mut smtp = Server::new("smtp").await;
    let jobs = "[jobs.mail]\nplugin = \"@probe\"\nmail = true\n[jobs.denied]\nplugin = \"@probe\"\nhandler = 'mail'\n";
    let world = World::embedded(&format!(
        "{jobs}[mail]\ntransport = '{}'\nfrom = 'Shop <shop@example.test>'",
        smtp.url()
    ))
    .await;
    let letter = json!({ "to": "a@example.test", "subject": "Tea é\r\nBcc: b@example.test" });
    world.result("mail", letter.clone()).await;
    let mail = &smtp.mails()[0];
    assert_eq!(
        (mail.subject(), mail.header("X-RcptTo").unwrap().as_text()),
        (Some("Tea é Bcc: b@example.test"), Some("a@example.test"))
    );
    assert_eq!(
        (
            mail.body_text(0).unwrap().trim(),
            mail.body_html(0).unwrap().trim(),
            mail.attachment(0).unwrap().contents()
        ),
        ("Plain é", "<b>Bold</b>", &[0, 255][..])
    );

    assert_eq!(
        world.error("mail", json!({ "to": "nobody", "subject": "" })).await.kind,
        Kind::Permanent
    );
    assert_eq!(
        world
            .error("mail", json!({ "to": "a@example.test", "subject": "", "from": "x@bank.test" }))
            .await
            .kind,
        Kind::Denied
    );
    assert_has(world.error("denied", letter.clone()).await, "mail = true");
    smtp.stop().await;
    assert_eq!(world.attempt("mail", letter.clone()).await.outcome.name(), "retry");

    let local = World::embedded(jobs).await;
    local.result("mail", letter).await;
    assert_eq!(std::fs::read_dir(local.folder.path().join(".jobwick/mail")).unwrap().count(), 1);
}

async fn the_cache_is_shared_and_expires(backend: Backend) {
    let jobs = ["cache", "other"].map(|job| {
        format!("[jobs.{job}]\nplugin = \"@probe\"\nhandler = 'cache'\ncache = ['shared']\n")
    });
    let world = World::new(
        backend,
        &(jobs.concat() + "[jobs.denied]\nplugin = \"@probe\"\nhandler = 'cache'"),
    )
    .await;
    world.clock.stop();
    world.result("cache", json!([["set", "k", { "a": 1 }]])).await;
    futures::future::join_all((0..10).map(|_| world.result("cache", json!([["add", "n", 2]]))))
        .await;
    let read = json!([["get", "k", null], ["get", "n", null]]);
    assert_eq!(world.result("other", read.clone()).await, json!([{ "a": 1 }, 20]));
    world.clock.advance(MINUTE);
    assert_eq!(world.result("other", read).await, json!([null, null]));
    for (verb, line) in [
        ("get", "cache = [\"shared\"]"),
        ("once", "once = true"),
        ("secret", "secrets = { k = \"${K}\" }"),
    ] {
        assert_has(world.error("denied", json!([[verb, "k", null]])).await, line);
    }
}
