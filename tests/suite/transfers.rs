//! Requests that overlap and bodies that stream, through our own interface and `wasi:http`.

use jobwick::job::{Health, Outcome, Report};
use jobwick::sandbox::{Recording, Replayed, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::support::*;

on_every_backend!(an_outage_parks_jobs_whose_library_retries_by_itself);

const ELSEWHERE: &str = "http://localhost:1/elsewhere";

fn config(settings: &str) -> String {
    let jobs =
        "gather race measure upload wrap flood script standard-race standard-post".split(' ');
    let grants = "http = ['@site']
        once = true
        credentials = [{ origin = '@site', header = 'x-key', value = '${KEY}' }]";
    jobs.map(|job| format!("[jobs.{job}]\nplugin = \"@standard\"\n{grants}\n{settings}\n"))
        .collect()
}

async fn replay(world: &World, job: &str, payload: Value, report: &Report) -> Replayed {
    let recording = Recording::read(report.recording.as_ref().unwrap().get()).unwrap();
    let entry = world.entry(job).await;
    entry.replay(&recording, &world.job(job, payload), None, &world.project.config).await
}

/// The first is answered only once the last has arrived, so they must overlap.
fn interlocked(site: &Site) -> Value {
    let release = CancellationToken::new();
    site.always("/first", Reply::new(200, "first").held(&release));
    site.on("/last", move |_| {
        release.cancel();
        Reply::new(404, "last")
    });
    json!([site.url("/first"), site.url("/last")])
}

#[tokio::test]
async fn requests_overlap_and_each_ends_by_itself() {
    let world = World::embedded(&config("")).await;
    assert_eq!(world.result("gather", interlocked(&world.site)).await, json!(["first", "last"]));
    assert_eq!(world.site.requests("/first")[0].header("x-key"), Some(World::SECRET));

    world.site.always("/never", Reply::never());
    world.site.always("/in", Reply::status(302).header("location", "/ok"));
    world.site.always("/out", Reply::status(302).header("location", ELSEWHERE));
    let [never, inside, outside] = ["/never#impatient", "/in", "/out"].map(|p| world.site.url(p));
    let said = world.result("gather", json!([never, inside, outside, ELSEWHERE])).await;
    for (place, part) in
        ["timeout", "ok", "redirect was not followed", "not granted"].iter().enumerate()
    {
        assert_has(&said[place], part);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_after_overlapping_requests_replays_in_the_same_order() {
    let world = World::embedded(&config("")).await;
    let release = CancellationToken::new();
    world.site.always("/late", Reply::new(200, "late").held(&release));
    world.site.always("/large", Reply::new(200, vec![b'x'; 30_000]));
    let paths = std::iter::once("/late").chain(["/ok", "/large"].repeat(12));
    let urls = json!(paths.map(|path| world.site.url(path)).collect::<Vec<_>>());
    let later = async {
        eventually("the others have come", async || world.site.hits("/") == 25).await;
        tokio::time::sleep(SECOND / 10).await;
        release.cancel();
    };
    let (report, ()) = tokio::join!(world.attempt("race", urls.clone()), later);

    let error = report.outcome.error().unwrap();
    assert_has(error, "0. ");
    for _ in 0..3 {
        let replayed = replay(&world, "race", urls.clone(), &report).await;
        assert_eq!(replayed.error.as_ref(), Some(error));
    }
    assert_eq!(world.site.hits("/"), 25);

    // A mended plugin may leave requests out, but it cannot be answered for a new one.
    let fewer = replay(&world, "race", json!([world.site.url("/large")]), &report).await;
    assert_eq!(fewer.verdict, Verdict::Fails);
    let other = replay(&world, "race", json!([world.site.url("/new")]), &report).await;
    assert_eq!(other.verdict, Verdict::Diverged);
}

#[tokio::test]
async fn a_timeout_in_a_wait_replays_as_one() {
    let world = World::embedded(&config("timeout = '300ms'")).await;
    world.site.always("/never", Reply::never());
    let urls = json!([world.site.url("/never")]);
    let report = world.attempt("race", urls.clone()).await;
    assert!(report.may_have_taken_effect);
    assert_eq!(replay(&world, "race", urls, &report).await.error.unwrap().kind, Kind::Timeout);
}

#[tokio::test]
async fn a_recording_masks_a_secret_in_a_compressed_body() {
    let world = World::embedded(&config("")).await;
    let body = json!({ "access_token": "abcdef123456", "echo": World::SECRET }).to_string();
    let reply = Reply::new(200, gzip(body.as_bytes())).header("content-encoding", "gzip");
    world.site.always("/login", reply);
    let report = world.attempt("race", json!([world.site.url("/login")])).await;
    let recording = report.recording.unwrap();
    ["JOBWICKMASKED", "${KEY}"].iter().for_each(|part| assert_has(&recording, part));
    ["abcdef123456", "base64"].iter().for_each(|part| assert_lacks(&recording, part));
}

#[tokio::test]
async fn a_download_is_bounded_by_neither_memory_nor_max_response() {
    let world = World::embedded(&config("memory = '4MiB'\nmax_response = '1MiB'")).await;
    let large = vec![7; 40 << 20];
    world.site.always("/packed", Reply::new(200, gzip(&large)).header("content-encoding", "gzip"));
    world.site.always("/plain", Reply::new(200, large));
    for path in ["/plain", "/packed"] {
        assert_eq!(world.result("measure", json!(world.site.url(path))).await, 40 << 20);
    }
    let error = world.error("gather", json!([world.site.url("/packed")])).await;
    assert_eq!(error.kind, Kind::Memory);

    // What a decoder keeps of its output counts too, and zstd's may be 8 MiB.
    let packed = zstd::encode_all(&vec![7; 40 << 20][..], 0).unwrap();
    world.site.always("/zstd", Reply::new(200, packed).header("content-encoding", "zstd"));
    assert_has(world.error("measure", json!(world.site.url("/zstd"))).await, "raise `memory`");
}

#[tokio::test]
async fn an_upload_streams_with_the_length_that_it_announces() {
    let world = World::embedded(&config("")).await;
    let upload = |headers| json!({ "url": world.site.url("/put"), "pieces": ["ab", "cd"], "headers": headers, "abandon": false });
    assert_eq!(world.result("upload", upload(json!([["connection", "close"]]))).await, 200);
    assert_eq!(world.result("upload", upload(json!([["Content-Length", "4"]]))).await, 200);
    let seen = world.site.requests("/put");
    let seen: Vec<_> = seen.iter().map(|put| (&*put.body, put.header("content-length"))).collect();
    assert_eq!(seen, [("abcd", None), ("abcd", Some("4"))]);

    // As in Node and CPython, each character of a header is one byte.
    world.result("upload", upload(json!([["x-name", "café"]]))).await;
    assert_eq!(world.site.requests("/put")[2].headers["x-name"].as_bytes(), b"caf\xe9");

    let error = world.error("upload", upload(json!([["host", "other.example.com"]]))).await;
    assert_eq!(error.kind, Kind::Denied);
}

#[tokio::test]
async fn a_body_that_breaks_off_is_never_taken_for_whole() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let world = World::embedded(&config("").replace("@site", &origin)).await;

    let upload = json!({ "url": origin, "pieces": ["ab", "cd"], "headers": [], "abandon": true });
    let receive = async {
        let mut received = String::new();
        listener.accept().await.unwrap().0.read_to_string(&mut received).await.unwrap();
        received
    };
    let (report, received) = tokio::join!(world.attempt("upload", upload), receive);
    assert!(report.may_have_taken_effect);
    assert_lacks(received, "\r\n0\r\n");

    let answer = async {
        let (mut client, _) = listener.accept().await.unwrap();
        assert!(client.read(&mut [0; 4096]).await.unwrap() > 0);
        client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").await.unwrap();
    };
    let (report, ()) = tokio::join!(world.attempt("measure", json!(origin)), answer);
    let error = report.outcome.error().unwrap();
    assert_has(error, "end of file");
    assert_eq!(replay(&world, "measure", json!(origin), &report).await.error.as_ref(), Some(error));
}

#[tokio::test]
async fn a_refusal_that_a_library_wraps_is_denied_unless_the_job_has_got_over_it() {
    let world = World::embedded(&config("")).await;
    world.site.always("/down", Reply::status(500));
    let (ok, down) = (world.site.url("/ok"), world.site.url("/down"));
    for (rounds, is_denied) in [
        (json!([[ELSEWHERE], [ELSEWHERE]]), true),
        (json!([[ok], [ELSEWHERE]]), true),
        (json!([[ELSEWHERE], [ok]]), false),
        (json!([[down], [ELSEWHERE]]), false),
    ] {
        let report = world.attempt("wrap", rounds.clone()).await;
        let error = report.outcome.error().unwrap();
        assert_eq!(matches!(report.outcome, Outcome::Permanent(_)), is_denied, "{rounds}");
        assert_eq!(error.kind == Kind::Denied, is_denied);
        assert_eq!(error.message.contains(r#"http = ["http://localhost:1"]"#), is_denied);
        assert_has(error, "the vendor cannot be reached");
        assert_eq!(replay(&world, "wrap", rounds, &report).await.error.as_ref(), Some(error));
    }
}

/// The other origin is only slow, and must not be taken for down.
async fn an_outage_parks_jobs_whose_library_retries_by_itself(backend: Backend) {
    let slow = Site::start().await;
    slow.always("/", Reply::never());
    let config =
        config("attempts = 2").replace("['@site']", &format!("['@site', '{}']", slow.origin));
    let world = World::new(backend, &config).await;
    world.site.always("/job", Reply::status(503));
    let url = world.site.url("/job");
    let rounds = json!([[url], [url], [url, slow.url("/other")]]);
    world.send_all((0..8).map(|_| world.job("wrap", rounds.clone()))).await;
    world.pass(HOUR, 12).await;
    let status = world.engine.status().await.unwrap();
    let down: Vec<_> = status.breakers.iter().map(|b| (&b.dependency, b.parked["wrap"])).collect();
    assert_eq!((down, status.failed), (vec![(&world.site.origin, 8)], 0));

    world.site.always("/job", Reply::status(200));
    world.pass(2 * MINUTE, 6).await;
    assert!(world.is_empty().await && world.failures().await.is_empty());
}

#[tokio::test]
async fn a_flood_of_requests_or_timers_ends_its_own_job_alone() {
    for (settings, kind, part) in
        [("", Kind::Trap, "10000 requests open"), ("memory = '4MiB'", Kind::Memory, "`memory`")]
    {
        let world = World::embedded(&config(settings)).await;
        world.site.always("/never", Reply::never());
        let error = world.error("flood", json!(world.site.url("/never"))).await;
        assert_eq!(error.kind, kind);
        assert_has(error, part);
        assert!(world.site.hits("/never") <= jobwick::limits::TRANSFERS_AT_ONCE);
    }
    let world = World::embedded(&config("timeout = '300ms'")).await;
    assert_eq!(world.error("flood", json!(null)).await.kind, Kind::Timeout);
}

#[tokio::test(flavor = "multi_thread")]
async fn wasi_http_has_the_same_grants_credentials_and_replays() {
    let world = World::embedded(&config("")).await;
    let urls = interlocked(&world.site);
    let report = world.attempt("standard-race", urls.clone()).await;
    let error = report.outcome.error().unwrap();
    ["200 first", "404 last"].iter().for_each(|part| assert_has(error, part));
    assert_eq!(world.site.requests("/first")[0].header("x-key"), Some(World::SECRET));
    assert_eq!(report.contacts[0].dependency, world.site.origin);

    // The recorded order holds, whichever request the plugin starts first.
    let mut recording: Value =
        serde_json::from_str(report.recording.as_ref().unwrap().get()).unwrap();
    for (first, expected) in [("/first", "200 first, 404 last"), ("/last", "404 last, 200 first")] {
        for call in recording["calls"].as_array_mut().unwrap() {
            let is_first = call["request"]["url"] == world.site.url(first);
            call["events"][0][0] = json!(u8::from(!is_first));
        }
        let report = Report { recording: Some(jobwick::job::json(&recording)), ..report.clone() };
        let replayed = replay(&world, "standard-race", urls.clone(), &report).await;
        assert_eq!(replayed.error.unwrap().message, expected);
    }
    let other = replay(&world, "standard-race", json!([world.site.url("/new")]), &report).await;
    assert_eq!(other.verdict, Verdict::Diverged);

    assert_eq!(world.error("standard-race", json!([ELSEWHERE])).await.kind, Kind::Denied);
    for blocks in [1, 300] {
        let path = format!("/post/{blocks}");
        let said = world.result("standard-post", json!([world.site.url(&path), blocks])).await;
        assert_eq!(
            (said, world.site.requests(&path)[0].body.len()),
            (json!("200 ok"), blocks * 4096)
        );
    }
}

async fn script(world: &World, commands: &str) -> (Value, Report) {
    let commands = commands.replace("@site", &world.site.origin);
    let commands = json!(commands.split("; ").collect::<Vec<_>>());
    (commands.clone(), world.attempt("script", commands).await)
}

#[tokio::test]
async fn a_request_that_is_cancelled_blames_no_origin_and_one_that_is_late_does() {
    let world = World::embedded(&config("")).await;
    world.site.always("/never", Reply::never());
    let cancelled = format!("GET @site/never; wait 50; GET {ELSEWHERE}; wait; wait 0; close 0");
    let (_, report) = script(&world, &cancelled).await;
    assert!(report.contacts.is_empty() && !report.may_have_taken_effect);

    // The refusal that came before the timeout is not why the job failed.
    let late = format!("GET {ELSEWHERE}; wait; GET @site/never; wait 50; close 1");
    let (_, report) = script(&world, &late).await;
    assert!(matches!(report.contacts[0].health, Health::Down { .. }));
    assert_eq!(report.outcome.error().unwrap().kind, Kind::Error);
}

#[tokio::test]
async fn a_step_excuses_no_write_that_other_code_may_have_made_meanwhile() {
    let world = World::embedded(&config("")).await;
    let (_, report) = script(&world, "step a; POST @site/pay; wait; keep a").await;
    assert!(report.may_have_taken_effect);
}

#[tokio::test]
async fn a_body_that_came_compressed_replays_compressed() {
    let world = World::embedded(&config("")).await;
    world.site.always("/", Reply::new(200, gzip(b"text")).header("content-encoding", "gzip"));
    let (commands, report) = script(&world, "GET @site/; wait; read 0; wait").await;
    let error = report.outcome.error().unwrap();
    assert_eq!(error.message, "[31, 139]");
    assert_eq!(replay(&world, "script", commands, &report).await.error.as_ref(), Some(error));
}

#[tokio::test(flavor = "multi_thread")]
async fn bodies_that_are_left_unread_hold_few_connections_and_stall_no_request() {
    let most = jobwick::limits::TRANSFERS_AT_ONCE;
    let world = World::embedded(&config("memory = '1GiB'")).await;
    world.site.always("/large", Reply::new(200, vec![0; 1 << 20]));
    let heads = "GET @site/large; wait; ".repeat(most + 20) + "wait 0";
    assert_eq!(script(&world, &heads).await.1.outcome.error().unwrap().message, "[]");
    assert_eq!(world.site.hits("/large"), most + 20);

    // These bodies never end, so each keeps its connection.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let world = World::embedded(&config("").replace("@site", &origin)).await;
    let mut clients = Vec::new();
    let serve = async {
        while let Ok((mut client, _)) = listener.accept().await {
            assert!(client.read(&mut [0; 4096]).await.unwrap() > 0);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            clients.push(client);
        }
    };
    let heads = format!("GET {origin}; wait; ").repeat(most) + &format!("GET {origin}; wait 300");
    tokio::select! {
        () = serve => {}
        _ = script(&world, &heads) => {}
    }
    assert_eq!(clients.len(), most);
}
