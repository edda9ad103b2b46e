//! A worker that is short of descriptors, memory, or a reader for its log.

use std::process::Stdio;

use futures::future::join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::*;

const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nattempts = 1\n";

async fn health(origin: &str) -> Option<u16> {
    let answer = client().get(format!("{origin}/health")).timeout(5 * SECOND).send().await;
    answer.ok().map(|response| response.status().as_u16())
}

fn lines(count: usize, line: impl Fn(usize) -> Value) -> String {
    (0..count).map(|n| format!("{}\n", line(n))).collect()
}

#[tokio::test]
async fn a_moment_with_no_descriptors_is_shown_and_leaves_no_trace() {
    // It speaks no TLS, so the most that a client can do is to connect and say so.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let secure = format!("https://{}", listener.local_addr().unwrap());
    let folder = Folder::embedded(&format!("{DRILL}http = ['{secure}']")).await;
    let worker = folder.start("work --listen 127.0.0.1:0");
    let origin = worker.origin().await;
    // Its connection is made now, and kept.
    let probe = client();
    let status = async || probe.get(format!("{origin}/health")).send().await.unwrap().status();
    assert_eq!(status().await, 200);

    worker.limit_open_files(3);
    let ping = format!(r#"send drill '{{"ping":"{secure}"}}'"#);
    folder.ok(&ping).await;
    worker.logs("failed for good").await;
    worker.logs("will be tried again").await;
    assert_eq!(status().await, 503);
    assert_eq!(folder.json("status").await[0]["breakers"], json!([]));

    worker.limit_open_files(1024);
    eventually("the alert has arrived", async || folder.site.hits("/alert") == 1).await;
    eventually("it is healthy", async || status().await == 200).await;
    folder.ok(&ping).await;
    let (mut client, _) =
        tokio::time::timeout(2 * MINUTE, listener.accept()).await.unwrap().unwrap();
    const HANDSHAKE: u8 = 22;
    assert_eq!(client.read_u8().await.unwrap(), HANDSHAKE);
}

#[tokio::test(flavor = "multi_thread")]
async fn many_healthy_origins_fit_in_few_descriptors() {
    const EACH: usize = 20;
    let sites = join_all((0..30).map(|_| Site::start())).await;
    let origins: Vec<_> = sites.iter().map(|site| &site.origin).collect();
    let folder = Folder::embedded(&format!("{DRILL}http = {}", json!(origins))).await;
    folder.write("a.jsonl", lines(sites.len() * EACH, |n| json!({ "ping": origins[n / EACH] })));
    folder.ok("send drill --from a.jsonl --batch b").await;
    // The soft limit is too low to start with, and the hard one too low to keep every connection.
    let ran =
        folder.run_under("prlimit --nofile=20:160", "work --until-empty --concurrency 20").await;
    assert_eq!(
        folder.json("batch show b").await[0]["succeeded"],
        sites.len() * EACH,
        "{}",
        ran.err
    );
    assert_lacks(ran.err, "down");
}

#[tokio::test(flavor = "multi_thread")]
async fn half_requests_are_closed_and_cannot_keep_a_probe_out() {
    let mut folder = Folder::embedded(DRILL).await;
    folder.env.push(("JOBWICK_TOKEN", "t".into()));
    let worker = folder.start_under("prlimit --nofile=200", "work --listen 127.0.0.1:0");
    let origin = worker.origin().await;
    let start = async |text: &str| {
        let mut client = TcpStream::connect(origin.trim_start_matches("http://")).await.unwrap();
        client.write_all(text.as_bytes()).await.unwrap();
        client
    };
    let mut clients = Vec::new();
    for _ in 0..300 {
        clients.push(start("GET /health HTTP/1.1\r\nHo").await);
    }
    assert_eq!(health(&origin).await, Some(200));
    let half_body = "POST /jobs/drill HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer t\r\nContent-Length: 9\r\n\r\n12";
    clients.push(start(half_body).await);
    for mut client in clients {
        let closed = tokio::time::timeout(2 * MINUTE, client.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok());
    }
    assert_eq!(folder.json("status").await[0]["succeeded_last_hour"], 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn work_goes_on_while_the_logs_reader_stalls() {
    const JOBS: usize = 2000;
    let folder = Folder::embedded("[jobs.chatter]\nplugin = \"@probe\"").await;
    folder.write("a.jsonl", lines(JOBS, |_| json!(10)));
    let finish = async |batch: &str| {
        folder.ok(&format!("send chatter --from a.jsonl --batch {batch}")).await;
        let show = format!("batch show {batch}");
        eventually("all have run", async || folder.json(&show).await[0]["succeeded"] == JOBS).await;
    };
    let mut worker = folder.command("", "work").stderr(Stdio::piped()).spawn().unwrap();
    finish("first").await;

    let mut log = BufReader::new(worker.stderr.take().unwrap()).lines();
    while !log.next_line().await.unwrap().unwrap().contains("log lines have been dropped") {}
    finish("second").await;
    signal(&worker, "TERM");
    assert!(tokio::time::timeout(2 * MINUTE, worker.wait()).await.unwrap().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_that_hangs_holds_up_no_other() {
    let channels = ["hangs", "alert"].map(|name| {
        format!("[[notify.channels]]\nname = '{name}'\nkind = 'webhook'\nurl = '@site/{name}'\n")
    });
    let folder = Folder::embedded(&format!(
        "{DRILL}[jobs.second]\nplugin = \"@drill\"\n{}",
        channels.concat()
    ))
    .await;
    folder.site.always("/hangs", Reply::never());
    let worker = folder.start("work");
    for (told, job) in [(1, "drill"), (2, "second")] {
        folder.ok(&format!(r#"send {job} '{{"do":"permanent"}}'"#)).await;
        eventually("the alert has arrived", async || folder.site.hits("/alert") == told).await;
    }
    // The first call to the other channel has not even been given up yet.
    assert_lacks(worker.log(), "did not answer in time");
}

#[cfg(target_env = "gnu")]
#[tokio::test(flavor = "multi_thread")]
async fn the_memory_of_large_responses_goes_back() {
    let folder = Folder::embedded(&format!("{DRILL}http = ['@site']\ntimeout = '5m'")).await;
    folder.site.always("/large", Reply::new(200, vec![b'x'; 15 << 20]));
    folder.write("a.jsonl", lines(60, |_| json!({ "ping": folder.site.url("/large") })));
    let worker = folder.start("work --concurrency 30");
    worker.logs("ready").await;
    let before = worker.private_memory();
    folder.ok("send drill --from a.jsonl --batch b").await;
    eventually("all have run", async || folder.json("batch show b").await[0]["succeeded"] == 60)
        .await;
    // The responses took 450 MiB at once. About 90 stay, in the sandboxes' pool and the heaps.
    eventually("the memory is back", async || worker.private_memory() < before + (150 << 20)).await;
}

#[tokio::test]
async fn a_reload_that_fails_for_a_passing_reason_is_tried_again() {
    let folder = Folder::embedded(DRILL).await;
    let worker = folder.start("work");
    worker.logs("ready").await;
    worker.limit_open_files(3);
    folder.write("jobwick.toml", folder.read("jobwick.toml") + "# changed\n");
    worker.logs("the change is refused").await;
    worker.limit_open_files(1024);
    worker.logs("reloaded").await;
}
