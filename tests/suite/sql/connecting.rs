//! The URLs that providers hand out, and the logins that servers ask for.

use jobwick::config::{Config, DatabaseUrl, Source, TlsMode};

use super::{script, world_at};
use crate::support::*;

fn load(url: &str, password: &str) -> Result<Config, String> {
    let source = Source::new("jobwick.toml", format!("[databases.app]\nurl = '{url}'"));
    let values = source.references().unwrap().into_keys().map(|name| (name, password.to_owned()));
    source.parse(&values.collect()).map_err(|error| error.to_string())
}

fn parsed(url: &str, password: &str) -> DatabaseUrl {
    load(url, password).unwrap().databases["app"].parsed_url().unwrap()
}

#[test]
fn tls_follows_the_host_that_is_really_used() {
    use TlsMode::{Off, Unverified, Verified};
    for (url, expected) in [
        ("postgres:///shop?host=db.example.com", Verified),
        ("postgres://localhost/shop?host=db.example.com", Verified),
        ("postgres://localhost/shop?hostaddr=192.0.2.1", Verified),
        ("postgres://db.example.com/shop?host=/run/postgresql", Off),
        ("postgres://[::1]/shop", Off),
        ("postgres://db.example.com/shop?sslmode=prefer", Verified),
        ("postgres://db.example.com/shop?sslmode=disable", Off),
        // RDS, Supabase, Neon, Heroku, PlanetScale and Prisma.
        (
            "postgresql://u:p@a.rds.example.com:5432/shop?sslmode=verify-full&sslrootcert=global-bundle.pem",
            Verified,
        ),
        (
            "postgres://postgres.ref:p@pooler.example.com:6543/postgres?pgbouncer=true&connection_limit=1&supa=base-pooler.x",
            Verified,
        ),
        (
            "postgresql://u:p@ep-1.example.com/neondb?sslmode=require&channel_binding=require&options=endpoint%3Dep-1",
            Verified,
        ),
        ("postgres://u:p@ec2.example.com:5432/d1?sslmode=no-verify", Unverified),
        (r#"mysql://u:p@aws.example.com/shop?ssl={"rejectUnauthorized":true}"#, Verified),
        ("mysql://u:p@aws.example.com/shop?sslaccept=strict&charset=utf8mb4", Verified),
        ("jdbc:mysql://aws.example.com/shop?sslMode=VERIFY_IDENTITY&user=u&password=p", Verified),
        ("mysql2://u:p@db.example.com/shop?reconnect=true&ssl-mode=REQUIRED", Verified),
        ("postgresql://u:p@localhost:5432/shop?schema=public", Off),
    ] {
        let url_read = parsed(url, "");
        assert_eq!(url_read.tls_for(&url_read.servers[0]), expected, "{url}");
    }
    let several = parsed("postgres://localhost,db.example.com:6432/shop", "");
    assert_eq!(
        several.servers.iter().map(|server| several.tls_for(server)).collect::<Vec<_>>(),
        [Off, Verified]
    );
}

#[test]
fn a_url_that_cannot_work_is_a_config_error_that_names_the_fix() {
    for (url, fix) in [
        ("postgres://u:hush@h/db?sslmod=require", "did you mean `sslmode`"),
        ("postgres://u:hush@h/db?sslmode=on-ish", "sslmode=verify-full"),
        ("postgres://u:hush/1@h/db", "percent-encode"),
        ("prisma+postgres://h/?api_key=hush", "direct postgres:// URL"),
        ("mysql://u:hush@h/db?sslidentity=a.p12", "`sslcert` and `sslkey`"),
    ] {
        let error = load(url, "").map(drop).unwrap_err();
        assert_has(&error, "line 2");
        assert_has(&error, fix);
        assert_lacks(&error, "hush");
    }
}

#[test]
fn a_reference_in_a_login_is_taken_literally() {
    for password in ["aB#c/9", "a@b:c?d", "100%", "%41", "é &+='\"\\"] {
        for url in [
            "postgres://app:${PW}@h/db",
            "mysql://app:${ssm:/a/b}@h/db",
            "postgres://h/db?password=${PW}&user=app",
        ] {
            let url_read = parsed(url, password);
            assert_eq!(
                (url_read.password.as_deref(), &*url_read.servers[0].host),
                (Some(password), "h")
            );
        }
    }
    // A whole URL is a URL, and keeps its encoding.
    assert_eq!(parsed("${URL}", "postgres://app:a%23b@h/db").password.unwrap(), "a#b");
    assert_eq!(parsed("postgres://${LOGIN}@h/db", "app:a/b").password.unwrap(), "a/b");
}

#[tokio::test]
async fn a_missing_ca_file_stops_the_worker_at_its_start() {
    let folder =
        Folder::embedded("[databases.app]\nurl = 'postgres://h/db?sslrootcert=rds.pem'").await;
    assert_has(folder.fails(2, "work --until-empty").await, "rds.pem does not exist");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_login_works_and_a_refused_one_is_no_outage() {
    let server = Server::new("postgres").await;
    let secret = World::SECRET;
    server
        .sql(&format!(
            "CREATE USER scram PASSWORD '{secret}'; CREATE USER plain PASSWORD '{secret}'; \
             SET password_encryption = md5; CREATE USER md5 PASSWORD '{secret}'"
        ))
        .await;
    let methods =
        [("postgres", "trust"), ("scram", "scram-sha-256"), ("plain", "password"), ("md5", "md5")];
    let rules = methods.map(|(user, method)| format!("host all {user} 127.0.0.1/32 {method}\n"));
    std::fs::write(server.dir.path().join("data/pg_hba.conf"), rules.concat()).unwrap();
    server.sql("SELECT pg_reload_conf()").await;
    let url =
        |login: &str, rest: &str| format!("postgres://{login}@127.0.0.1:{}/{rest}", server.port);
    let attempt =
        async |url: String| world_at(&url, "").await.attempt("sql", script(&["SELECT 1"])).await;
    eventually("the rules apply", async || {
        attempt(url("md5", "postgres")).await.outcome.error().is_some()
    })
    .await;

    let ca = server.dir.path().join("ca.pem");
    let facts =
        script(&["SELECT current_user AS who, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"]);
    for (user, query, ssl) in [
        ("md5", String::new(), false),
        ("plain", "sslmode=no-verify".into(), true),
        ("scram", "application_name=a&connect_timeout=5".into(), false),
        ("scram", format!("sslrootcert={}&channel_binding=require", ca.display()), true),
    ] {
        let world =
            world_at(&url(&format!("{user}:${{PW}}"), &format!("postgres?{query}")), "").await;
        assert_eq!(world.result("sql", facts.clone()).await, json!([{ "who": user, "ssl": ssl }]));
    }
    for (url, advice) in [
        (url("scram:wrong", "postgres"), "must not be percent-encoded"),
        (url("scram", "postgres"), "the URL has none"),
        (url("postgres", "nowhere"), "does not exist"),
        (url("postgres", "postgres?sslmode=require"), "`ca`"),
    ] {
        let refused = attempt(url).await;
        assert_has(refused.outcome.error().unwrap(), advice);
        assert!(!is_outage(&refused), "{advice}");
    }
    // The first host is down.
    let second =
        format!("postgres://postgres@127.0.0.1:{},127.0.0.1:{}/postgres", free_port(), server.port);
    assert!(attempt(second).await.outcome.error().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn mysql_takes_a_password_with_and_without_tls() {
    let server = Server::new("mysql").await;
    let create = format!("CREATE USER app IDENTIFIED BY '{}'", World::SECRET);
    world_at(&server.url(), "")
        .await
        .result("sql", script(&[&create, "GRANT ALL ON test.* TO app"]))
        .await;
    let url = |password: &str, query: &str| {
        format!("mysql://app:{password}@127.0.0.1:{}/test?{query}", server.port)
    };
    let ca =
        format!("ssl-ca={}&sslMode=VERIFY_IDENTITY", server.dir.path().join("ca.pem").display());
    for (query, has_tls) in
        [("charset=utf8mb4", false), ("sslaccept=accept_invalid_certs", true), (&ca, true)]
    {
        let world = world_at(&url("${PW}", query), "connections = 1").await;
        for _ in 0..2 {
            let status = world.result("sql", script(&["SHOW STATUS LIKE 'Ssl_cipher'"])).await;
            assert_eq!(status[0]["Value"] != "", has_tls, "{query}");
        }
    }
    let refused = world_at(&url("wrong", ""), "").await.attempt("sql", script(&["SELECT 1"])).await;
    assert_has(refused.outcome.error().unwrap(), "must not be percent-encoded");
    assert!(!is_outage(&refused));
}
