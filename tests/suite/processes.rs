//! Real processes: signals, kills, reloads, and a disk or a backend that fails.

use std::collections::HashSet;

use tokio_util::sync::CancellationToken;

use crate::support::*;

on_every_backend!(
    a_killed_worker_loses_no_job,
    a_long_job_stays_hidden_from_other_workers,
    a_stopping_worker_finishes_what_it_started_and_gives_back_the_rest
);
on_servers!(time_comes_from_the_server);

fn drill(visibility: &str) -> String {
    format!(
        "[jobs.drill]\nplugin = \"@drill\"\nhttp = ['@site']\nattempts = 1\ntimeout = '5m'\n[backend]\nvisibility = '{visibility}'\n"
    )
}

async fn send_pings(folder: &Folder, count: usize, more: &str) {
    folder.write(
        "pings.jsonl",
        (0..count)
            .map(|n| format!("{}\n", json!({ "ping": folder.site.url(&format!("/job/{n}")) })))
            .collect::<String>(),
    );
    folder.ok(&format!("send drill --from pings.jsonl {more}")).await;
}

async fn default_queue(folder: &Folder) -> [Value; 2] {
    let queue = &folder.json("status").await[0]["queues"][0];
    [queue["ready"].clone(), queue["hidden"].clone()]
}

async fn a_killed_worker_loses_no_job(backend: Backend) {
    let folder = Folder::new(backend, &drill("3s")).await;
    send_pings(&folder, 200, "--batch b").await;
    for _ in 0..2 {
        let (seen, mut answered) = (folder.site.hits("/job"), 0);
        folder.site.on("/job", move |_| {
            if (answered += 1, answered).1 <= 40 { Reply::status(200) } else { Reply::never() }
        });
        let mut worker = folder.start("work --concurrency 20");
        eventually("jobs are in mid-run", async || folder.site.hits("/job") >= seen + 50).await;
        worker.signal("KILL");
        assert_eq!(worker.ended().await, None);
    }
    folder.site.always("/job", Reply::status(200));
    let (first, second) =
        tokio::join!(folder.run("work --until-empty"), folder.run("work --until-empty"));
    assert_eq!(
        (first.code, second.code, folder.site.paths("/job").iter().collect::<HashSet<_>>().len()),
        (0, 0, 200)
    );
    assert_eq!(folder.json("batch show b").await[0]["succeeded"], 200);
}

async fn a_long_job_stays_hidden_from_other_workers(backend: Backend) {
    let folder = Folder::new(backend, &format!("{}[jobs.spin]\nplugin = \"@drill\"\nattempts = 1\ntimeout = '17s'\nfuel = 9_000_000_000_000", drill("8s"))).await;
    let release = CancellationToken::new();
    folder.site.always("/job", Reply::status(200).held(&release));
    send_pings(&folder, 1, "").await;
    // It outlasts two visibility timeouts, and keeps a thread busy meanwhile.
    folder.ok(r#"send spin '{"do":"spin"}'"#).await;
    let mut worker = folder.start("work --until-empty");
    eventually("the spinning job has timed out", async || folder.site.hits("/alert") == 1).await;
    release.cancel();
    assert_eq!(
        (
            worker.ended().await,
            folder.site.hits("/job"),
            worker.log().matches("failed for good").count()
        ),
        (Some(0), 1, 1)
    );
}

async fn a_stopping_worker_finishes_what_it_started_and_gives_back_the_rest(backend: Backend) {
    let folder = Folder::new(backend, &drill("10m")).await;
    let release = CancellationToken::new();
    folder.site.always("/job", Reply::status(200).held(&release));
    send_pings(&folder, 1, "").await;
    let mut worker = folder.start("work");
    eventually("the job runs", async || folder.site.hits("/job") == 1).await;
    worker.signal("TERM");
    worker.logs("stopping").await;
    // On SQS, a poll that is still open takes this one.
    send_pings(&folder, 1, "").await;
    release.cancel();
    assert_eq!(
        (worker.ended().await, folder.site.hits("/job"), default_queue(&folder).await),
        (Some(0), 1, [json!(1), json!(0)])
    );

    folder.site.always("/job", Reply::never());
    let mut worker = folder.start("work");
    eventually("the second job runs", async || folder.site.hits("/job") == 2).await;
    worker.signal("INT");
    worker.logs("stopping").await;
    worker.signal("INT");
    assert_eq!(worker.ended().await, Some(0));
    if backend == Backend::Embedded {
        assert_eq!(default_queue(&folder).await, [1, 0]);
    }
}

#[tokio::test]
async fn a_changed_plugin_or_config_takes_effect_and_a_bad_one_is_refused() {
    let folder = Folder::embedded(
        "[jobs.price]\nplugin = 'price.wasm'\nhttp = ['@site']\nattempts = 1\ntimeout = '5m'",
    )
    .await;
    let (old, new) =
        (std::fs::read(plugin("probe")).unwrap(), std::fs::read(plugin("mended")).unwrap());
    let (release, quote) = (CancellationToken::new(), Reply::new(200, r#"{"price":"1.5"}"#));
    folder.site.always("/slow", quote.clone().held(&release));
    folder.site.always("/quick", quote);
    folder.write("price.wasm", &old);
    let worker = folder.start("work");
    let running = folder.ok(r#"send price '"@site/slow"'"#).await;
    eventually("the job runs", async || folder.site.hits("/slow") == 1).await;

    folder.write("price.wasm", &new[..new.len() / 2]);
    worker.logs("the change is refused").await;
    folder.write("price.wasm", &new);
    worker.logs("reloaded").await;
    folder.ok(r#"send price '"@site/quick"'"#).await;
    worker.logs("succeeded").await;
    release.cancel();
    eventually("the old code has failed", async || folder.site.hits("/alert") == 1).await;
    assert_eq!(
        folder.json(&format!("failed show {running}")).await[0]["history"][0]["plugin"],
        jobwick::sandbox::Plugin::hash(&old)
    );

    folder.write(
        "jobwick.toml",
        folder.read("jobwick.toml") + &format!("[jobs.added]\nplugin = {:?}", plugin("drill")),
    );
    eventually("it has reloaded again", async || worker.log().matches("reloaded").count() == 2)
        .await;
    folder.ok("send added").await;
    worker.logs("job=added").await;
    folder.write("jobwick.toml", "");
    worker.logs("the config ends before [jobs.").await;

    assert_eq!(folder.json("failed list").await.len(), 1);
}

#[tokio::test]
async fn a_worker_waits_out_a_backend_that_stops_answering() {
    let (mut folder, port) = (Folder::new(Backend::Aws, &drill("30s")).await, free_port());
    send_pings(&folder, 20, "--batch b").await;
    // At first it takes connections and never answers. Then it leads to LocalStack.
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    folder.env.push(("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")));
    let mut worker = folder.start("work --until-empty");
    worker.logs("cannot poll, and will try again").await;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server =
                tokio::net::TcpStream::connect(localstack().trim_start_matches("http://"))
                    .await
                    .unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    assert_eq!(worker.ended().await, Some(0));
    assert_eq!(folder.json("batch show b").await[0]["succeeded"], 20);
}

#[tokio::test]
async fn a_full_disk_is_an_error_and_loses_nothing_that_was_accepted() {
    let folder = Folder::embedded("[jobs.drill]\nplugin = \"@drill\"").await;
    folder.write("rows.jsonl", format!("{}\n", json!("x".repeat(10_000))).repeat(1000));
    // The state folder is a small file system, in a mount namespace of the script's own.
    folder.write("script", "mkdir .jobwick; mount -t tmpfs -o size=8m none .jobwick
        $1 send drill --from rows.jsonl --batch b && exit 9
        mount -o remount,size=200m .jobwick
        $1 send drill --from rows.jsonl --batch b >&2 && $1 work --until-empty && $1 batch show b --json");
    let ran = folder.run_under("unshare --map-root-user --mount sh script", "").await;
    ["disk is full", "of 1000 rows were sent, and the rest were not", "resuming"]
        .iter()
        .for_each(|part| assert_has(&ran.err, part));
    assert_has(&ran.out, r#""total":1000,"succeeded":1000"#);
}

#[tokio::test]
async fn a_damaged_database_is_an_error_and_is_left_as_it_is() {
    let folder = Folder::embedded(&drill("30s")).await;
    send_pings(&folder, 2000, "").await;
    let path = folder.path(".jobwick/jobwick.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let whole = std::fs::read(&path).unwrap();
    for damaged in
        [[&b"not a database, "[..], &whole[16..]].concat(), whole[..whole.len() / 2].to_vec()]
    {
        std::fs::write(&path, &damaged).unwrap();
        for line in ["send drill", "work --until-empty", "status"] {
            assert_has(folder.fails(1, line).await, "jobwick.db");
        }
        assert!(std::fs::read(&path).unwrap() == damaged);
    }
}

#[tokio::test]
async fn past_a_limit_the_refusal_needs_little_memory_and_time() {
    let folder = Folder::embedded("[jobs.a]\nplugin = 'absent.wasm'").await;
    let sparse = |name: &str, start: &str| {
        folder.write(name, start.repeat(40_000));
        std::fs::File::options()
            .write(true)
            .open(folder.path(name))
            .unwrap()
            .set_len(4 << 30)
            .unwrap();
    };
    ["huge.csv", "huge.jsonl", "huge.toml", "huge.wasm"].iter().for_each(|name| sparse(name, "ab"));
    folder.write("wide.csv", (0..3000).map(|n| format!("c{n},")).collect::<String>());
    folder.write("deep.toml", format!("a = {}", "[".repeat(100_000)));
    for (line, refusal) in [
        ("send a --from huge.csv", "larger than a job may be"),
        ("send a --from huge.jsonl", "longer than a job may be"),
        ("send a --from wide.csv", "at most 2000 columns"),
        ("status --config huge.toml", "larger than the limit of 4.0 MiB"),
        ("status --config deep.toml", "line 1"),
        ("inspect huge.wasm", "larger than 256.0 MiB"),
        ("failed replay --from huge.jsonl", "larger than the limit"),
        (&format!("send a --chain {}", ["a"; 1001].join(",")), "at most 1000 jobs"),
        (&format!("send a --unique {}", "k".repeat(513)), "1 to 512 bytes"),
    ] {
        let ran = folder.run_under("prlimit --data=600000000 --cpu=20", line).await;
        assert!(matches!(ran.code, 1 | 2), "{line} ended with {}", ran.code);
        assert_has(ran.err, refusal);
    }
}

async fn time_comes_from_the_server(backend: Backend) {
    use jobwick::time::{Clock, SystemClock, Time};
    let folder = Folder::new(backend, "[jobs.a]\nplugin = \"@drill\"").await;
    let off_by = |offset| format!("env FAKETIME_DONT_FAKE_MONOTONIC=1 faketime -f {offset}");
    let began = SystemClock.now();
    assert_eq!(
        folder.run_under(&off_by("-3h"), "send a --id a --delay 1s --expire 10m").await.code,
        0
    );
    assert_eq!(folder.run_under(&off_by("+3h"), "work --until-empty").await.code, 0);
    let job = folder.json("jobs show a").await.remove(0);
    let time = |field: &str| serde_json::from_value::<Time>(job[field].clone()).unwrap();
    assert_eq!(job["state"], "succeeded");
    assert!(
        began - MINUTE < time("accepted") && time("ended") < SystemClock.now() + MINUTE,
        "{job}"
    );
}
