//! What this release stores must open whole in every later one. Nothing in `tests/stored` changes.
//!
//! `FREEZE=tests/stored/v2 cargo test freeze_files -- --ignored` writes the fixtures of a new
//! version, and `freeze_servers` those of PostgreSQL and Redis.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use aws_sdk_dynamodb::types::AttributeValue as Attribute;
use base64::prelude::{BASE64_STANDARD, Engine};
use jobwick::backend::{Commit, Condition, Key, Op, Store, Write};
use jobwick::engine::{Accepted, LiveOutcomes, Pausable, Task};
use jobwick::job::{Envelope, Step};
use jobwick::sandbox::{Portable, Runtime, Verdict};
use jobwick::time::Time;

use crate::support::*;

on_every_backend!(
    a_filter_cancels_a_job_that_version_1_delayed,
    jobs_that_version_1_left_parked_or_reserved_still_run,
    what_version_1_stored_opens_whole
);

on_backends!(
    [aws: Aws, postgres: Postgres, redis: Redis]
    what_version_1_stored_opens_whole_after_a_move
);

const THEN: &str = "2030-01-01T00:00:30Z";

fn fixture(name: &str) -> PathBuf {
    root().join("tests/stored/v1").join(name)
}

fn config() -> String {
    let probes = ["price", "cache", "double", "post"].map(|job| format!("[jobs.{job}]\nplugin = \"@probe\"\nhttp = ['@site']\nvars = {{ sink = '@site/then' }}\ncache = ['shared']\nattempts = 2\n"));
    probes.concat()
        + "[jobs.held]\nplugin = \"@drill\"\n[[schedules]]\njob = 'post'\ncron = '0 3 * * *'\npayload = 'cron'\n"
}

async fn table(world: &World) -> (aws_sdk_dynamodb::Client, String) {
    (
        aws_sdk_dynamodb::Client::new(world.project.aws.settings().await.unwrap()),
        world.project.config.backend.table(),
    )
}

/// Leaves a failure with its history and recording, a pending alert, a half-done batch, a timer,
/// a unique key, a pause, a cache entry, a schedule's position, and jobs on the queue.
async fn fill(world: &World) {
    world.clock.set(THEN);
    world.site.always("/quote", Reply::new(200, r#"{"price":"1.5"}"#));
    world.site.always("/alert", Reply::status(500));
    world.engine.switchboard.pause(&Pausable::Job("held".into())).await.unwrap();
    world
        .send(Envelope {
            id: "failed-1".into(),
            ..world.job("price", json!(world.site.url("/quote")))
        })
        .await;
    let mut later = Envelope { unique: Some("key".into()), ..world.job("post", json!("later")) };
    later.schedule(world.now() + 5 * DAY);
    world.send(later).await;
    let chained = Envelope {
        chain: vec![Step { job: "double".into(), payload: None }],
        ..world.job("held", json!(4))
    };
    world.send_batch("b", Some("post"), [world.job("double", json!(1)), chained]).await;
    world.pass(20 * SECOND, 1).await;
    world.result("cache", json!([["set", "k", "kept"]])).await;
    world.engine.flush_stats().await.unwrap();
}

#[tokio::test]
#[ignore = "it writes fixtures"]
async fn freeze_files() {
    let folder = root().join(std::env::var("FREEZE").expect("FREEZE names the new folder"));
    std::fs::create_dir(&folder).unwrap();
    let save = |name: &str, text: String| std::fs::write(folder.join(name), text + "\n").unwrap();

    let world = World::embedded(&config()).await;
    fill(&world).await;
    let database =
        rusqlite::Connection::open(world.folder.path().join(".jobwick/jobwick.db")).unwrap();
    database.execute("VACUUM INTO ?1", [folder.join("jobwick.db").to_str()]).unwrap();
    let failed = &world.failures().await[0];
    save(
        "recording.json",
        json!(
            Portable::new(&failed.job, world.engine.failed.recording(failed).await.unwrap())
                .unwrap()
        )
        .to_string(),
    );

    let world = World::new(Backend::Aws, &config()).await;
    fill(&world).await;
    let (client, table) = table(&world).await;
    let attribute = |(name, value): (String, Attribute)| match value {
        Attribute::S(text) => (name, json!({ "S": text })),
        Attribute::N(number) => (name, json!({ "N": number })),
        other => (name, json!({ "B": BASE64_STANDARD.encode(other.as_b().unwrap()) })),
    };
    let items = client.scan().table_name(table).send().await.unwrap().items.unwrap();
    save(
        "dynamodb.jsonl",
        items
            .into_iter()
            .map(|item| item.into_iter().map(attribute).collect::<Value>().to_string())
            .collect::<Vec<_>>()
            .join("\n"),
    );
    world.clock.advance(2 * MINUTE);
    save(
        "envelopes.jsonl",
        world
            .receive("default")
            .await
            .into_iter()
            .map(|delivery| delivery.body)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    std::fs::copy(root().join("sdk/wit/plugin.wit"), folder.join("plugin.wit")).unwrap();
}

/// Stands for the schema's name in the dump.
const SAMPLE_SCHEMA: &str = "jobwick_sample";

#[tokio::test]
#[ignore = "it writes fixtures"]
async fn freeze_servers() {
    let folder = root().join(std::env::var("FREEZE").expect("FREEZE names the new folder"));
    std::fs::create_dir(&folder).unwrap();
    let filled = async |backend| {
        let world = World::new(backend, &config()).await;
        fill(&world).await;
        world.enqueue("double", json!(21), json!({ "id": "unsorted" })).await;
        world
    };

    let name = filled(Backend::Postgres).await.project.config.backend.name().to_owned();
    let mut dump = std::process::Command::new(tools().join("postgres/bin/pg_dump"));
    dump.args([
        "--inserts",
        "--no-owner",
        "--schema",
        &name,
        &Server::shared("postgres").await.url(),
    ]);
    let dump =
        String::from_utf8(dump.output().unwrap().stdout).unwrap().replace(&name, SAMPLE_SCHEMA);
    let without_psql: Vec<_> = dump.lines().filter(|line| !line.starts_with('\\')).collect();
    std::fs::write(folder.join("postgres.dump"), without_psql.join("\n")).unwrap();

    let prefix = format!("{{{}}}:", filled(Backend::Redis).await.project.config.backend.name());
    let server = Server::shared("redis").await;
    let mut keys = BTreeMap::new();
    for key in server.command::<Vec<String>>(&["KEYS", &format!("{prefix}*")]).await {
        let dump: Vec<u8> = server.command(&["DUMP", &key]).await;
        keys.insert(key[prefix.len()..].to_owned(), BASE64_STANDARD.encode(dump));
    }
    std::fs::write(folder.join("redis.json"), format!("{:#}\n", json!(keys))).unwrap();
}

async fn thawed(backend: Backend) -> World {
    if backend == Backend::Embedded {
        return World::with_database(&config(), &fixture("jobwick.db")).await;
    }
    let world = World::new(backend, &config()).await;
    let name = world.project.config.backend.name();
    let sample =
        |file| std::fs::read_to_string(root().join("tests/stored/servers-v1").join(file)).unwrap();
    match backend {
        Backend::Postgres => {
            let dump = sample("postgres.dump").replace(SAMPLE_SCHEMA, name);
            Server::shared("postgres")
                .await
                .sql(&format!("DROP SCHEMA {name} CASCADE; {dump}"))
                .await;
            world.project.server().unwrap().provision().await.unwrap();
        }
        Backend::Redis => {
            let keys: BTreeMap<String, String> =
                serde_json::from_str(&sample("redis.json")).unwrap();
            for (key, dump) in keys {
                let mut restore = ::redis::cmd("RESTORE");
                restore
                    .arg(format!("{{{name}}}:{key}"))
                    .arg(0)
                    .arg(BASE64_STANDARD.decode(dump).unwrap());
                let mut connection = Server::shared("redis").await.connection().await.unwrap();
                restore.arg("REPLACE").exec_async(&mut connection).await.unwrap();
            }
        }
        _ => thaw_on_aws(&world).await,
    }
    world
}

async fn thaw_on_aws(world: &World) {
    let (client, table) = table(world).await;
    for line in std::fs::read_to_string(fixture("dynamodb.jsonl")).unwrap().lines() {
        let attribute = |(name, value): (String, HashMap<String, String>)| match value
            .into_iter()
            .next()
            .unwrap()
        {
            (kind, text) if kind == "S" => (name, Attribute::S(text)),
            (kind, text) if kind == "N" => (name, Attribute::N(text)),
            (_, text) => (name, Attribute::B(BASE64_STANDARD.decode(text).unwrap().into())),
        };
        let item = serde_json::from_str::<HashMap<_, _>>(line)
            .unwrap()
            .into_iter()
            .map(attribute)
            .collect();
        client.put_item().table_name(&table).set_item(Some(item)).send().await.unwrap();
    }
    for body in std::fs::read_to_string(fixture("envelopes.jsonl")).unwrap().lines() {
        world.send_raw(body).await;
    }
}

async fn what_version_1_stored_opens_whole(backend: Backend) {
    let world = thawed(backend).await;
    check_whole(&world).await;
    if matches!(backend, Backend::Postgres | Backend::Redis) {
        assert_eq!(world.state("unsorted").await, State::Succeeded);
    }
}

async fn what_version_1_stored_opens_whole_after_a_move(backend: Backend) {
    let old = thawed(Backend::Embedded).await;
    let world = World::new(backend, &config()).await;
    world.clock.set(THEN);
    world.migrate_from(&old).await.unwrap();
    check_whole(&world).await;
}

async fn check_whole(world: &World) {
    world.clock.set(THEN);
    world.clock.advance(30 * SECOND);
    let (failed, status) = (world.failure("failed-1").await, world.engine.status().await.unwrap());
    assert_eq!(
        (
            status.failed,
            status.succeeded_last_hour,
            world.engine.failed.history(&failed).await.unwrap().len()
        ),
        (1, 1, 2)
    );
    assert!(
        Portable::new(&failed.job, world.engine.failed.recording(&failed).await.unwrap()).is_ok()
    );
    assert_eq!(world.result("cache", json!([["get", "k", 0]])).await, json!(["kept"]));
    let twin = Envelope { unique: Some("key".into()), ..world.job("post", json!({})) };
    assert_eq!(
        world.try_send(twin).await,
        Accepted::Duplicate(world.jobs_in(State::Scheduled).await.remove(0).id)
    );
    assert!(world.engine.switchboard.resume(&Pausable::Job("held".into())).await.unwrap());

    world.pass(2 * MINUTE, 1).await;
    world.pass(5 * DAY, 1).await;
    assert_eq!(
        (world.tally("b").await, world.site.alerts()),
        ([2, 2, 0, 0, 0], vec!["failed price 1".into()])
    );
    let posted = world.site.posted("/then");
    assert!(
        posted.len() == 3
            && posted[0]["succeeded"] == 2
            && posted.contains(&json!("cron"))
            && posted.contains(&json!("later")),
        "{posted:?}"
    );
}

async fn a_filter_cancels_a_job_that_version_1_delayed(backend: Backend) {
    let world = thawed(backend).await;
    world.clock.set(THEN);
    world.clock.advance(30 * SECOND);
    let task = Task::Cancel(serde_json::from_value(json!({ "text": "later" })).unwrap());
    let outcomes = LiveOutcomes::default();
    world.admin().perform(task, &outcomes).await.unwrap();
    world.pass(6 * DAY, 2).await;
    assert_eq!(outcomes.lock().done, 1);
    assert!(!world.site.posted("/then").contains(&json!("later")));
}

/// The file has archived and recent records, a retrying and a cancelled job, and an order.
#[tokio::test]
async fn the_first_format_of_history_opens_whole() {
    let database = root().join("tests/stored/history-v1/jobwick.db");
    let world = World::with_database("[jobs.drill]\nplugin = \"@drill\"", &database).await;
    world.clock.set("2027-01-03T00:00:00Z");
    assert_eq!(world.jobs_in(State::Succeeded).await.len(), 2003);
    let archived = world.matching(json!({ "where": ["n=7"] })).await.remove(0);
    assert_eq!(json!(world.detail(&archived.id).await)["result"], json!({ "n": 7 }));
    for (id, state) in
        [("recent", State::Succeeded), ("retrying", State::Retrying), ("delayed", State::Cancelled)]
    {
        assert_eq!(world.state(id).await, state);
    }
    assert_eq!(world.engine.switchboard.read().await.unwrap().orders.count, 1);
    let actions = world.admin().actions(&Default::default()).await.unwrap();
    assert_eq!(actions.items[0].outcomes.done, 1);
}

#[test]
fn an_envelope_of_version_1_loses_no_field() {
    let written = std::fs::read_to_string(fixture("every-field.json")).unwrap();
    let read = Envelope::decode(&written, "m", Time::default()).unwrap();
    let mut expected: Value = serde_json::from_str(&written).unwrap();
    // The place that a rate gave the job. Its `not_before` says the same, and a line does the rest.
    expected.as_object_mut().unwrap().shift_remove("reserved").unwrap();
    assert_eq!(json!(read), expected);
}

#[tokio::test]
async fn a_recording_of_version_1_replays() {
    let Portable { job, recording } =
        Portable::read(&std::fs::read_to_string(fixture("recording.json")).unwrap()).unwrap();
    let plugin = jobwick::sandbox::Plugin::load(&Runtime::on_demand().unwrap(), &plugin("mended"))
        .await
        .unwrap();
    assert_eq!(
        plugin
            .entry(&Default::default())
            .unwrap()
            .replay(&recording, &job, None, &Default::default())
            .await
            .verdict,
        Verdict::Passes
    );
}

#[tokio::test]
async fn data_from_a_newer_version_is_refused_untouched() {
    let folder = Folder::embedded("").await;
    let path = folder.path(".jobwick/jobwick.db");
    std::fs::create_dir(folder.path(".jobwick")).unwrap();
    std::fs::copy(fixture("jobwick.db"), &path).unwrap();
    let change = |statement: &str| {
        rusqlite::Connection::open(&path).unwrap().execute_batch(statement).unwrap()
    };
    change(
        "UPDATE records SET value = CAST('[3,' || substr(CAST(value AS TEXT), 4) AS BLOB) WHERE part = 'failed'",
    );
    assert_has(folder.fails(1, "failed flush --yes").await, "from a newer Jobwick");
    assert_eq!(folder.json("status").await[0]["failed"], 1);
    change("PRAGMA user_version = 2");
    let before = std::fs::read(&path).unwrap();
    assert_has(folder.fails(1, "status").await, "from a newer Jobwick");
    assert!(std::fs::read(&path).unwrap() == before);

    let recording = std::fs::read_to_string(fixture("recording.json"))
        .unwrap()
        .replace(r#""recording":{"v":1"#, r#""recording":{"v":2"#);
    assert_has(Portable::read(&recording).err().unwrap(), "upgrade Jobwick");
    assert_has(
        Envelope::decode(r#"{"v":3,"id":"a","job":"a"}"#, "m", Time::default()).unwrap_err(),
        "upgrade Jobwick",
    );
}

/// A plugin that was compiled for the frozen WIT, and imports all of it, must still link.
#[test]
fn the_wit_still_serves_plugins_of_version_1() {
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_file(fixture("plugin.wit")).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let mut module =
        wit_component::dummy_module(&resolve, world, wit_parser::ManglingAndAbi::Standard32);
    wit_component::embed_component_metadata(
        &mut module,
        &resolve,
        world,
        wit_component::StringEncoding::UTF8,
    )
    .unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, module).unwrap();
    // Its functions only trap, so getting as far as the first call shows that it linked.
    let loaded = tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(jobwick::sandbox::Plugin::load(&Runtime::on_demand().unwrap(), file.path()));
    assert_has(format!("{:#}", loaded.err().unwrap()), "it failed to list its handlers: trap");
}

/// The records and messages are as version 1 wrote them in the middle of an outage.
async fn jobs_that_version_1_left_parked_or_reserved_still_run(backend: Backend) {
    let config =
        "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nrate = '1/s'\nconcurrency = 1";
    let world = World::new(backend, config).await;
    world.clock.set("2030-01-01T00:00:10Z");
    let breaker = format!("breaker {}", world.site.origin);
    let records = [
        (
            "switches",
            &*breaker,
            r#"{"failed":["a","b","c"],"opened":"2030-01-01T00:00:00Z","probe_at":"2030-01-01T00:00:11Z","released_until":"1970-01-01T00:00:00Z","reported":true,"error":{"kind":"error","message":"answered 503"}}"#,
        ),
        ("rate/drill", "cursors", r#"{"plan":1893459610000000,"gate":1893456011000000}"#),
        (
            "slots/drill",
            "holders",
            r#"{"01a2d516d19a70f8bae84d322ce3d506":"2030-01-01T00:00:30Z"}"#,
        ),
    ];
    let write = |(partition, sort, value): (&str, &str, &str)| Write {
        key: Key::new(partition, sort),
        op: Op::Put { value: format!("[1,{value}]").into(), expires: None },
        condition: Condition::Any,
    };
    assert_eq!(world.spy.commit(records.map(write).into()).await.unwrap(), Commit::Done);
    for (id, state) in [
        ("parked", r#""parked":"2030-01-01T00:00:01Z""#),
        ("reserved", r#""reserved":"2030-01-01T00:00:40Z""#),
    ] {
        let payload = json!({ "ping": world.site.url("/job") });
        let times = r#""since":"2030-01-01T00:00:00Z","not_before":"2030-01-01T00:00:40Z""#;
        world
            .send_raw(format!(
                r#"{{"v":1,"id":"{id}","job":"drill","payload":{payload},{times},{state}}}"#
            ))
            .await;
    }
    assert_eq!(world.engine.status().await.unwrap().breakers.len(), 1);
    world.pass(MINUTE, 12).await;
    assert_eq!((world.site.hits("/job"), world.is_empty().await), (2, true));
    assert!(world.engine.status().await.unwrap().breakers.is_empty());
}
