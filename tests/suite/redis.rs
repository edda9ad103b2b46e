//! What is particular to the Redis backend: its settings, its inbox, and servers in trouble.

use jobwick::config::{RedisUrl, TlsMode};

use crate::support::*;

const JOBS: &str = "[jobs.ping]\nplugin = \"@drill\"\nhttp = ['@site']";
const DURABLE: &str = "appendonly yes\nappendfsync always\n";

async fn send_and_see(folder: &Folder, path: &str) {
    folder.ok(&format!("send ping '{}'", json!({ "ping": folder.site.url(path) }))).await;
    eventually(&format!("{path} has run"), async || folder.site.hits(path) > 0).await;
}

#[tokio::test]
async fn a_worker_goes_on_after_a_flush_of_scripts_and_a_crash_on_redis_and_valkey() {
    for kind in ["redis", "valkey"] {
        let mut server = Server::with_files(kind, &[("redis.conf", DURABLE)]).await;
        let folder = Folder::on_server(&format!("{}/3", server.url()), "", JOBS).await;
        let _worker = folder.start("work");
        send_and_see(&folder, "/first").await;
        server.command::<()>(&["SCRIPT", "FLUSH"]).await;
        send_and_see(&folder, "/flushed").await;

        folder.ok("pause ping").await;
        folder.write("jobs.jsonl", "{}\n".repeat(300));
        folder.ok("send ping --from jobs.jsonl --batch b").await;
        server.kill().await;
        server.start().await;
        eventually("it has read its file", async || folder.run("resume ping").await.code == 0)
            .await;
        assert_has(folder.ok("batch show b --watch").await, "300 succeeded");
        assert_eq!(server.command::<u64>(&["DBSIZE"]).await, 0);
    }
}

#[tokio::test]
async fn it_refuses_a_server_that_could_evict_jobs_or_has_a_newer_format() {
    let server = Server::new("redis").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).await;
    for line in ["work", "send ping", "provision"] {
        assert_has(
            folder.fails(1, line).await,
            "allkeys-lru, under which it may evict jobs; set it to noeviction",
        );
    }
    assert_has(&folder.json("doctor").await[0]["fix"], "noeviction");

    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]).await;
    folder.ok("send ping --delay 5d --unique key").await;
    folder.ok("send ping").await;
    assert_has(server.command::<String>(&["INFO", "keyspace"]).await, "expires=0");
    let keys: Vec<String> = server.command(&["KEYS", "*"]).await;
    assert!(keys.iter().all(|key| key.starts_with("{jobwick}:")), "{keys:?}");

    server.command::<()>(&["SET", "{jobwick}:format", "2"]).await;
    assert_has(folder.fails(1, "work").await, "format 2, from a newer Jobwick");
}

#[tokio::test]
async fn doctor_says_what_each_persistence_setting_can_lose() {
    let server = Server::new("redis").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    for (setting, code, loss) in [
        (["save", "3600 1"], 1, "every job since the last snapshot"),
        (["save", ""], 1, "any restart loses every job"),
        (["appendonly", "yes"], 0, "the last two seconds"),
        (["appendfsync", "no"], 1, "the last 30 seconds"),
        (["appendfsync", "always"], 0, "neither a crash nor a power cut"),
        (["no-appendfsync-on-rewrite", "yes"], 1, "while the file is rewritten"),
    ] {
        server.command::<()>(&[&["CONFIG", "SET"], &setting[..]].concat()).await;
        let ran = folder.run("doctor").await;
        assert_eq!(ran.code, code, "{setting:?}");
        assert_has(ran.out + &ran.err, loss);
    }
}

#[tokio::test]
async fn a_full_server_drops_history_and_then_refuses_new_jobs_while_workers_go_on() {
    let server = Server::with_files("redis", &[("redis.conf", "maxmemory 4mb")]).await;
    let folder = Folder::on_server(&server.url(), "", &format!("{JOBS}\nconcurrency = 2")).await;
    let old = folder.ok("send ping").await;
    folder.ok("work --until-empty").await;
    folder.ok(&format!("jobs show {old}")).await;

    folder.write("large.jsonl", json!({ "padding": "x".repeat(900_000) }).to_string());
    let mut accepted = 0;
    let refusal = loop {
        folder.write("large.jsonl", format!("{}\n", folder.read("large.jsonl")));
        let sent = folder.run("send ping --from large.jsonl").await;
        if sent.code != 0 {
            break sent.err;
        }
        accepted += 1;
        assert!(accepted < 9);
    };
    assert_has(refusal, "Redis is full");
    assert_has(folder.fails(1, "send ping --delay 5d").await, "Redis is full");
    assert_ne!(folder.run(&format!("jobs show {old}")).await.code, 0);
    let refused =
        server.try_command::<String>(&["XADD", "{jobwick}:inbox", "*", "body", "{}"]).await;
    assert_eq!(refused.unwrap_err().code(), Some("OOM"));

    folder.ok("work --until-empty").await;
    assert_eq!(folder.json("status").await[0]["succeeded_last_hour"], 1 + accepted);
    folder.ok("send ping").await;
}

#[tokio::test]
async fn it_logs_in_over_tls_as_a_user_who_has_only_its_keys() {
    let users = "user default off
        user jobs on >p@ss/word ~{jobwick}:* +@read +@write +@connection -@dangerous +evalsha +script|load +time +info
        user blind on >p@ss/word ~* +@all -@dangerous";
    let server = Server::with_files("redis", &[("tls", ""), ("redis.conf", users)]).await;
    let ca = format!("ca = '{}/ca.pem'", server.dir.path().display());
    let open = async |login: &str, ca: &str| {
        let url = format!("rediss://{login}@127.0.0.1:{}", server.port);
        let mut folder = Folder::on_server(&url, ca, JOBS).await;
        folder.env.push(("PASSWORD", "p@ss/word".into()));
        folder
    };
    let folder = open("jobs:${PASSWORD}", &ca).await;
    let _worker = folder.start("work");
    send_and_see(&folder, "/job").await;

    assert_has(
        open("jobs:${PASSWORD}", "").await.fails(1, "work").await,
        "name the provider's CA file",
    );
    assert_has(open("blind:${PASSWORD}", &ca).await.fails(1, "work").await, "'info' command");
    assert_has(
        open("jobs:${ABSENT}", &ca).await.fails(2, "status").await,
        "${ABSENT} has no value",
    );
    let refusal = open("jobs:hunter2", &ca).await.fails(1, "work").await;
    assert!(
        refusal.contains("must not be percent-encoded") && !refusal.contains("hunter2"),
        "{refusal}"
    );
}

#[tokio::test]
async fn it_follows_its_keys_to_their_node_of_a_cluster() {
    let node = async || {
        let bus = free_port();
        (
            Server::with_files(
                "redis",
                &[("redis.conf", &format!("cluster-enabled yes\ncluster-port {bus}"))],
            )
            .await,
            bus,
        )
    };
    let ((empty, _), (owner, bus)) = tokio::join!(node(), node());
    owner.command::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await;
    empty
        .command::<()>(&["CLUSTER", "MEET", "127.0.0.1", &owner.port.to_string(), &bus.to_string()])
        .await;
    for node in [&empty, &owner] {
        let is_up = async || {
            node.command::<String>(&["CLUSTER", "INFO"]).await.contains("cluster_state:ok")
        };
        eventually("the cluster is up", is_up).await;
    }
    let laravel = "laravel = { prefix = '', queues = ['{jobs}'] }";
    let route = "[[routes]]\nfrom = 'raw'\njob = 'ping'";
    let folder = Folder::on_server(&empty.url(), laravel, &format!("{JOBS}\n{route}")).await;
    let _worker = folder.start("work");
    send_and_see(&folder, "/job").await;
    owner
        .command::<()>(&[
            "RPUSH",
            "queues:{jobs}",
            &json!({ "ping": folder.site.url("/list") }).to_string(),
        ])
        .await;
    eventually("the job in the list has run", async || folder.site.hits("/list") == 1).await;
}

#[tokio::test]
async fn an_entry_that_is_no_job_fails_with_its_reason_and_is_kept() {
    let world = World::new(Backend::Redis, JOBS).await;
    let server = Server::shared("redis").await;
    let key = |name| format!("{{{}}}:{name}", world.project.config.backend.name());
    let huge = "x".repeat(jobwick::limits::MESSAGE + 1);
    let escapes = "\u{1}".repeat(jobwick::limits::MESSAGE);
    let mut ids = Vec::new();
    for (fields, reason) in [
        (&["body", ""][..], "not a JSON object"),
        (&["body", r#"{"job": "ping", "delay": "soon"}"#], "`delay` is not valid"),
        (&["job", "ping", "payload", "{}"], "must have one field"),
        (&["body", &huge], "at most 1 MiB"),
        (&["body", &escapes], "only its start is kept"),
    ] {
        ids.push((
            server.command::<String>(&[&["XADD", &key("inbox"), "*"], fields].concat()).await,
            reason,
        ));
    }
    world.enqueue("ping", json!({ "ping": world.site.url("/job") }), json!({})).await;
    world.pass(MINUTE, 2).await;
    for (id, reason) in &ids {
        assert_has(&world.failure(id).await.failure().error.message, reason);
    }
    assert_eq!(server.command::<String>(&["HGET", &key("refused"), &ids[3].0]).await, huge);
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (1, true));
}

#[test]
fn urls_are_read_as_providers_write_them() {
    let read = |text: &str| {
        let url: RedisUrl = text.parse().unwrap();
        let login =
            format!("{}:{}", url.user.unwrap_or_default(), url.password.unwrap_or_default());
        (format!("{login}@{}:{}/{}", url.host, url.port, url.database), url.tls)
    };
    for (text, expected, tls) in [
        ("redis://localhost", ":@localhost:6379/0", TlsMode::Off),
        (" REDIS://:p%40ss@[::1]:7000/2/\n", ":p@ss@::1:7000/2", TlsMode::Off),
        ("redis://secret@host", ":secret@host:6379/0", TlsMode::Off),
        ("rediss://default:pw@host?family=6", "default:pw@host:6379/0", TlsMode::Verified),
        ("rediss://:pw@host?ssl_cert_reqs=CERT_NONE", ":pw@host:6379/0", TlsMode::Unverified),
        ("valkeys://host/#insecure", ":@host:6379/0", TlsMode::Unverified),
        ("tls://host:6380?database=1", ":@host:6380/1", TlsMode::Verified),
        ("unix:///run/redis.sock?db=2", ":@/run/redis.sock:6379/2", TlsMode::Off),
    ] {
        assert_eq!(read(text), (expected.into(), tls), "{text}");
    }
    for wrong in [
        "host:6379",
        "redis://u:hunter/2@host",
        "redis://host/zero",
        "redis://host?hunter2=1",
        "redis://",
    ] {
        assert_lacks(wrong.parse::<RedisUrl>().err().unwrap(), "hunter");
    }
}

#[tokio::test]
async fn a_delayed_laravel_job_takes_a_route_that_is_added_while_it_waits() {
    let list = jobwick::job::new_id();
    let laravel = format!("[backend]\nlaravel = {{ prefix = 'app_', queues = ['{list}'] }}");
    let world = World::new(Backend::Redis, &format!("{JOBS}\n# routes\n{laravel}")).await;
    let data = json!({ "ping": world.site.url("/job") });
    let payload = json!({ "uuid": "u-1", "job": "Ping@fire", "displayName": "Ping", "data": data });
    let due = ((world.now() + DAY).millis() / 1000).to_string();
    let key = format!("app_queues:{list}:delayed");
    Server::shared("redis").await.command::<()>(&["ZADD", &key, &due, &payload.to_string()]).await;
    world.pass(HOUR, 1).await;
    world.reload("# routes", "[[routes]]\nfrom = 'laravel'\njob = 'ping'").await;
    world.pass(22 * HOUR, 2).await;
    assert_eq!(world.site.hits("/job"), 0);
    world.pass(2 * HOUR, 2).await;
    assert_eq!((world.site.hits("/job"), world.state("u-1").await), (1, State::Succeeded));
}

#[tokio::test]
async fn a_running_worker_tells_of_a_policy_that_has_become_unsafe_and_of_lost_keys() {
    let server = Server::new("redis").await;
    let folder = Folder::on_server(&server.url(), "", JOBS).await;
    let worker = folder.start("work");
    send_and_see(&folder, "/job").await;
    folder.ok("send ping --delay 10m").await;
    server.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lfu"]).await;
    worker.logs("under which it may evict jobs").await;
    server.command::<()>(&["DEL", "{jobwick}:bodies"]).await;
    worker.logs("keys have been evicted or deleted").await;
}
