//! The `files` capability does the same in a folder and in a bucket.

use std::time::Duration;

use jobwick::limits::{FILE_PART, KIB};

use crate::support::*;

in_every_place!(
    files_are_put_got_listed_and_deleted,
    nothing_leaves_its_prefix_or_its_grant,
    a_write_appears_whole_or_not_at_all,
    what_a_killed_worker_was_writing_is_removed,
    a_failure_is_replayed_with_what_it_read_and_writes_nothing,
);

/// Lines of 1 KiB, enough for three parts of an upload.
const LARGE: usize = 2 * FILE_PART / KIB + 100;

fn config(place: &Place, settings: &str) -> String {
    let job = "[jobs.files]\nplugin = \"@probe\"\nhttp = ['@site']\nfiles = ['out', 'in']";
    let tables = [("files.other", "other"), ("files.out", "out"), ("files.in", "in")];
    let tables = tables.map(|(name, prefix)| place.table(name, prefix)).concat();
    format!("{job}\n{settings}{tables}read_only = true\n")
}

async fn ask(world: &World, call: Value) -> Value {
    world.result("files", json!([call])).await[0].take()
}

async fn files_are_put_got_listed_and_deleted(place: Place) {
    let world = World::embedded(&config(&place, "")).await;
    let mut keys = ["a b+c%20d.txt", "é😀/#1?.csv", "report.csv", "reports/2/b.csv", "reports-old"];
    for key in keys {
        ask(&world, json!({ "put": ["out", key, key] })).await;
        assert_eq!(ask(&world, json!({ "get": ["out", key] })).await, key);
        assert_eq!(place.get(&format!("out/{key}")).await.unwrap(), key.as_bytes());
    }
    keys.sort();
    for (call, expected) in [
        (json!({ "list": ["out", ""] }), json!(keys)),
        (json!({ "list": ["out", "reports"] }), json!(["reports-old", "reports/2/b.csv"])),
        (json!({ "list": ["out", "nothing/"] }), json!([])),
        (json!({ "stat": ["out", "report.csv"] }), json!([10, "text/csv"])),
        (json!({ "read": ["out", "report.csv", 2, 4] }), json!("port")),
        (json!({ "read": ["out", "report.csv", 99, 4] }), json!("")),
        // A folder is no file.
        (json!({ "get": ["out", "reports"] }), Value::Null),
        (json!({ "delete": ["out", "reports/2/b.csv"] }), Value::Null),
        (json!({ "put": ["out", "reports", ""] }), Value::Null),
        (json!({ "put": ["out", "report.csv", ""] }), Value::Null),
        (json!({ "get": ["out", "report.csv"] }), json!("")),
        (json!({ "delete": ["out", "report.csv"] }), Value::Null),
        (json!({ "delete": ["out", "report.csv"] }), Value::Null),
        (json!({ "stat": ["out", "report.csv"] }), Value::Null),
        (json!({ "get": ["out", "report.csv"] }), Value::Null),
    ] {
        assert_eq!(ask(&world, call.clone()).await, expected, "{call}");
    }

    let link = ask(&world, json!({ "url": ["out", "é😀/#1?.csv", 60_000] })).await;
    let link = link.as_str().unwrap();
    assert_lacks(link, Place::SECRET_KEY);
    let content = match url::Url::parse(link).unwrap().to_file_path() {
        Ok(path) => std::fs::read_to_string(path).unwrap(),
        Err(()) => client().get(link).send().await.unwrap().text().await.unwrap(),
    };
    assert_eq!(content, "é😀/#1?.csv");
}

async fn nothing_leaves_its_prefix_or_its_grant(place: Place) {
    let world = World::embedded(&config(&place, "")).await;
    for key in ["in/a", "inner/a", "other/a", "out/a"] {
        place.put(key, "kept").await;
    }
    let refusal = async |call: Value| world.error("files", json!([call])).await;
    for key in ["../other/a", "x/../../other/a", "/etc/passwd", "", "a\0", ".jobwick-partial/a"] {
        for call in [
            json!({ "get": ["out", key] }),
            json!({ "put": ["out", key, "changed"] }),
            json!({ "delete": ["out", key] }),
            json!({ "url": ["out", key, 60_000] }),
        ] {
            let error = refusal(call).await;
            assert_eq!(error.kind, Kind::Permanent);
            assert_has(error, "is not a valid key");
        }
    }
    assert_eq!(ask(&world, json!({ "get": ["out", "%2e%2e/other/a"] })).await, Value::Null);
    assert_eq!(ask(&world, json!({ "list": ["in", ""] })).await, json!(["a"]));
    for prefix in ["../", "../other", "/"] {
        assert_has(refusal(json!({ "list": ["in", prefix] })).await, "no key starts with");
    }
    if let Place::Folder(_) = place {
        assert_eq!(ask(&world, json!({ "get": ["in", "s3://any/a"] })).await, "kept");
        assert_eq!(
            refusal(json!({ "get": ["in", "s3://any/../other/a"] })).await.kind,
            Kind::Permanent
        );
    } else {
        assert_eq!(ask(&world, json!({ "get": ["in", place.url("in/a")] })).await, "kept");
        assert_eq!(
            refusal(json!({ "get": ["in", place.url("inner/a")] })).await.kind,
            Kind::Permanent
        );
    }

    for (call, advice) in [
        (json!({ "get": ["other", "a"] }), r#"files = ["other"]"#),
        (json!({ "put": ["in", "a", "changed"] }), "remove `read_only`"),
        (json!({ "delete": ["in", "a"] }), "remove `read_only`"),
    ] {
        let error = refusal(call).await;
        assert_eq!(error.kind, Kind::Denied);
        assert_has(error, advice);
    }
    for key in place.keys("").await {
        assert_eq!(place.get(&key).await.unwrap(), b"kept");
    }
    assert_eq!(place.keys("").await.len(), 4);
}

#[tokio::test]
async fn a_symbolic_link_is_never_followed() {
    let place = Place::folder().await;
    let world = World::embedded(&config(&place, "")).await;
    place.put("other/a", "kept").await;
    place.put("out/real", "").await;
    std::os::unix::fs::symlink(place.url("other/a"), place.url("out/file")).unwrap();
    std::os::unix::fs::symlink(place.url("other"), place.url("out/folder")).unwrap();

    assert_eq!(ask(&world, json!({ "list": ["out", ""] })).await, json!(["real"]));
    assert_eq!(ask(&world, json!({ "list": ["out", "folder/"] })).await, json!([]));
    for key in ["file", "folder/a"] {
        assert_lacks(ask(&world, json!({ "try": { "get": ["out", key] } })).await, "kept");
        ask(&world, json!({ "try": { "put": ["out", key, "changed"] } })).await;
        ask(&world, json!({ "try": { "delete": ["out", key] } })).await;
    }
    assert_eq!(place.get("other/a").await.unwrap(), b"kept");
}

async fn a_write_appears_whole_or_not_at_all(place: Place) {
    let world = World::embedded(&config(&place, "timeout = '2m'")).await;
    place.put("out/big", "old").await;
    let write = |then: Value| json!([{ "write": ["out", "big", LARGE, [then]] }]);
    world.error("files", write(json!("fail"))).await;
    assert_eq!(place.get("out/big").await.unwrap(), b"old");
    assert_eq!(place.unfinished("out").await, 0);

    let meanwhile = world.result("files", write(json!({ "get": ["out", "big"] }))).await;
    assert_eq!(meanwhile, json!([["old"]]));
    ask(&world, json!({ "copy": ["out", "big", "out", "copy"] })).await;
    let line = |number| format!("{number:08}{}\n", ".".repeat(1015));
    assert!(
        place.get("out/copy").await.unwrap() == (0..LARGE).map(line).collect::<String>().as_bytes()
    );
    assert_eq!(place.keys("out").await, ["out/big", "out/copy"]);
    assert_eq!(place.unfinished("out").await, 0);
}

async fn what_a_killed_worker_was_writing_is_removed(place: Place) {
    let world = World::embedded(&config(&place, "timeout = '2m'\nattempts = 1")).await;
    world.site.always("/midway", Reply::never());
    let then = json!([{ "ask": world.site.url("/midway") }]);
    world.send(world.job("files", json!([{ "write": ["out", "big", LARGE, then] }]))).await;
    let mut worker = world.start("work").await;
    eventually("it is midway", async || world.site.hits("/midway") == 1).await;
    // A write that goes on is left alone.
    world.engine.do_slow_work().await.unwrap();
    assert_eq!(place.unfinished("out").await, 1);

    worker.signal("KILL");
    worker.ended().await;
    world.clock.advance(HOUR);
    eventually("it is removed", async || {
        world.engine.do_slow_work().await.unwrap();
        place.unfinished("out").await == 0
    })
    .await;
    assert_eq!(place.keys("").await, [""; 0]);
}

async fn a_failure_is_replayed_with_what_it_read_and_writes_nothing(place: Place) {
    let folder = Folder::embedded(&config(&place, "")).await;
    place.put("in/a", "first").await;
    let calls = json!([
        { "copy": ["in", "a", "out", "b"] },
        { "list": ["in", ""] },
        { "url": ["out", "b", 60_000] },
        { "delete": ["out", "c"] },
        "fail",
    ]);
    let id = folder.ok(&format!("send files '{calls}'")).await;
    folder.ok("work --until-empty").await;
    place.delete("in/a").await;
    place.delete("out/b").await;
    place.put("out/c", "new").await;

    let replayed = folder.json("failed replay --all").await.remove(0);
    assert_eq!(replayed["verdict"], "fails");
    assert_has(replayed, "it was told to fail");
    assert_eq!(place.keys("").await, ["out/c"]);
    let recording = folder.ok(&format!("failed export --recording {id}")).await;
    assert_has(&recording, "first");
    assert_lacks(&recording, Place::SECRET_KEY);
    assert!(!regex::Regex::new("Signature=[0-9a-f]{64}").unwrap().is_match(&recording));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_down_opens_a_breaker_and_costs_no_job() {
    let mut place = Place::minio().await;
    let world = World::embedded(&config(&place, "attempts = 2")).await;
    let Place::Minio(server) = &mut place else { unreachable!() };
    server.kill().await;
    let put = |number: u32| world.job("files", json!([{ "put": ["out", number.to_string(), ""] }]));
    world.send_all((0..5).map(put)).await;
    world.pass(10 * MINUTE, 3).await;
    assert_eq!(world.engine.status().await.unwrap().breakers[0].dependency, "files:out");

    server.start().await;
    place.until_it_answers().await;
    world.pass(20 * MINUTE, 10).await;
    assert_eq!((place.keys("").await.len(), world.failures().await.len()), (5, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_opens_one_file_for_a_time() {
    let (folder, bucket) = (Place::folder().await, Place::minio().await);
    let address = format!("127.0.0.1:{}", free_port());
    let public = format!("[files.out]\npublic_url = 'http://{address}'");
    let served = World::embedded(&config(&folder, "").replace("[files.out]", &public)).await;
    let dashboard = served.start(&format!("dashboard --listen {address}")).await;
    dashboard.origin().await;

    for (place, world) in
        [(&folder, &served), (&bucket, &World::embedded(&config(&bucket, "")).await)]
    {
        place.put("out/a/é 1.html", "<b>one</b>").await;
        place.put("out/a/é 2.html", "two").await;
        let link = async |lasts: Duration| {
            let link = ask(world, json!({ "url": ["out", "a/é 1.html", lasts.as_millis()] })).await;
            link.as_str().unwrap().to_owned()
        };
        let get = async |link: &str| client().get(link).send().await.unwrap();
        let (long, short) = (link(HOUR).await, link(SECOND).await);
        assert_eq!(get(&long).await.text().await.unwrap(), "<b>one</b>");
        assert_eq!(get(&long.replace("1.html", "2.html")).await.status(), 403);
        eventually("it has expired", async || get(&short).await.status() == 403).await;
        if let Place::Folder(_) = place {
            assert_has(
                get(&long).await.headers()["content-disposition"].to_str().unwrap(),
                "attachment",
            );
        }
    }
}
