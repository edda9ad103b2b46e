//! `jobwick release`, with real workers.

use super::{WORK, edition, hash, replaced, short};
use crate::support::*;

on_every_backend!(
    a_canary_that_hangs_on_three_workers_leaves_most_of_the_concurrency,
    a_push_reaches_every_worker_and_each_rollback_goes_one_further_back,
    three_workers_under_load_roll_a_bad_canary_back_and_take_up_a_good_one,
    a_push_replays_failures_and_a_job_that_would_not_fit_stops_it,
);
on_servers!(releases_move_with_the_jobs_to_another_backend);

/// With the plugin's file in the folder, where a test can change it.
async fn with_own_file() -> Folder {
    let folder = Folder::embedded(&WORK.replace("@edition", "work.wasm")).await;
    folder.write("work.wasm", edition("file"));
    folder
}

async fn send_many(folder: &Folder, numbers: std::ops::Range<u32>) {
    send_many_with(folder, numbers, None).await;
}

/// `get` is a URL that each job asks.
async fn send_many_with(folder: &Folder, numbers: std::ops::Range<u32>, get: Option<String>) {
    let line = |number| format!("{}\n", json!({ "serial_number": number, "get": get }));
    folder.write("jobs.jsonl", numbers.map(line).collect::<String>());
    folder.ok("send work --from jobs.jsonl").await;
}

async fn a_push_reaches_every_worker_and_each_rollback_goes_one_further_back(backend: Backend) {
    let folder = Folder::new(backend, WORK).await;
    let _workers = [folder.worker().await, folder.worker().await];
    for name in ["second", "third"] {
        folder.ok(&folder.pushing(name)).await;
        eventually("both run it", async || {
            let code = &folder.json("status").await[0]["code"][0];
            code["hash"] == hash(name) && code["workers"].as_array().unwrap().len() == 2
        })
        .await;
        assert_eq!(folder.edition_in_use().await, name);
    }
    assert_eq!(folder.release_states().await, ["current", "earlier"]);
    assert_has(folder.ok("status").await, &format!("release {}", short("third")));

    for name in ["second", "file"] {
        folder.ok("release rollback work").await;
        assert_eq!(folder.edition_in_use().await, name);
    }
    assert_eq!(folder.release_states().await, ["rolled-back", "rolled-back"]);
    folder.ok(&format!("release rollback work --to {}", short("third"))).await;
    folder.ok(&format!("{} --canary 0.1%", folder.pushing("fourth"))).await;
    assert_eq!(folder.release_states().await, ["canary", "current", "rolled-back"]);
    folder.ok("release promote work").await;
    assert_eq!(folder.edition_in_use().await, "fourth");
}

async fn three_workers_under_load_roll_a_bad_canary_back_and_take_up_a_good_one(backend: Backend) {
    let folder = Folder::new(backend, &format!("{WORK}attempts = 1")).await;
    let _workers = [folder.worker().await, folder.worker().await, folder.worker().await];
    let mut sent = 0;
    for (name, share, verdict) in [("flaky", 25, "rolled-back"), ("good", 50, "current")] {
        folder.ok(&format!("{} --canary {share}%", folder.pushing(name))).await;
        eventually(verdict, async || {
            send_many(&folder, sent..sent + 200).await;
            sent += 200;
            let has_run = async || folder.json("status").await[0]["succeeded_last_hour"] == sent;
            eventually("each job has succeeded", has_run).await;
            folder.release_states().await[0] == verdict
        })
        .await;
    }
    eventually("all three run it", async || {
        let code = &folder.json("status").await[0]["code"][0];
        code["hash"] == hash("good") && code["workers"].as_array().unwrap().len() == 3
    })
    .await;
    assert_eq!(folder.edition_in_use().await, "good");
    assert_eq!(folder.json("status").await[0]["failed"], 0);
    eventually("the alert is sent", async || folder.site.hits("/alert") > 0).await;
    assert_eq!(folder.site.events(), ["rolled-back"]);
}

async fn a_push_replays_failures_and_a_job_that_would_not_fit_stops_it(backend: Backend) {
    let folder = Folder::new(backend, WORK).await;
    folder.ok(&folder.pushing("broken")).await;
    folder.ok(r#"send work {"serial_number":1}"#).await;
    folder.ok(r#"send work {"serial_number":2,"doomed":true}"#).await;
    folder.ok("work --until-empty").await;
    let waiting = folder.ok(r#"send work {"serial_number":3} --delay 1h"#).await;

    folder.write("renamed.wasm", replaced(&edition("renamed"), "serial_number", "ticket_number"));
    let refused = folder.run("release push work renamed.wasm").await;
    assert_eq!(refused.code, 1);
    assert_has(&refused.out, &format!("{waiting}  \"ticket_number\" is a required property"));
    let report = folder.ok(&format!("{} --dry-run", folder.pushing("mended"))).await;
    assert_has(&report, "Replayed 2 recent failures: 1 now pass, 1 still fail, 0 diverged");
    assert_has(&report, "Checked 1 waiting job against its schema: all fit");
    assert_eq!(folder.json("release list").await.len(), 1);

    // A producer's own file has the old schema.
    let new_shape = r#"send work {"ticket_number":4}"#;
    assert_has(folder.fails(1, new_shape).await, "serial_number");
    folder.ok("release push work renamed.wasm --force").await;
    folder.ok(new_shape).await;
    assert_has(folder.fails(1, "send work {}").await, "does not suit work");
}

#[tokio::test]
async fn a_rollback_goes_through_and_names_the_jobs_that_will_not_fit() {
    let folder = with_own_file().await;
    folder.ok(&folder.pushing("second")).await;
    folder.write("renamed.wasm", replaced(&edition("renamed"), "serial_number", "ticket_number"));
    folder.ok("release push work renamed.wasm").await;
    let id = folder.ok(r#"send work {"ticket_number":4} --delay 1h"#).await;
    for code in [format!("the release {}", short("second")), "its plugin file".into()] {
        let rolled_back = folder.run("release rollback work").await;
        assert_eq!(rolled_back.code, 0);
        assert_has(&rolled_back.out, &format!("back on {code}"));
        assert_has(&rolled_back.err, &format!("{id}  \"serial_number\" is a required property"));
        assert_has(&rolled_back.err, "No worker is running in local (embedded).");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_canary_that_hangs_leaves_most_slots_to_the_current_code() {
    let folder = Folder::embedded(&format!("{WORK}timeout = '10m'")).await;
    folder.site.always("/hangs", Reply::never());
    folder.ok(&format!("{} --canary 25%", folder.pushing("hangs"))).await;
    send_many_with(&folder, 0..200, Some(folder.site.url("/{edition}"))).await;
    let _worker = folder.start("work --concurrency 10");
    eventually("the current code has run all but five", async || {
        let trial = &folder.json("release list").await[0]["trial"];
        trial["current"]["jobs"] == 195 && trial["canary"]["unfinished"] == 5
    })
    .await;
    assert_has(folder.ok("release list").await, "0 of 0, 5 unfinished");
    let pushed = folder.run(&folder.pushing("next")).await;
    assert_has(pushed.err, &format!("this ends the trial of {}", short("hangs")));
}

async fn a_canary_that_hangs_on_three_workers_leaves_most_of_the_concurrency(backend: Backend) {
    let folder = Folder::new(backend, &format!("{WORK}timeout = '10m'\nconcurrency = 3")).await;
    folder.site.always("/hangs", Reply::never());
    let _workers = [folder.worker().await, folder.worker().await, folder.worker().await];
    folder.ok(&format!("{} --canary 15%", folder.pushing("hangs"))).await;
    send_many_with(&folder, 0..120, Some(folder.site.url("/{edition}"))).await;
    eventually("the current code has run all but one", async || folder.site.hits("/file") == 119)
        .await;
    assert_eq!(folder.site.hits("/hangs"), 1);
}

#[tokio::test]
async fn a_changed_plugin_file_takes_the_place_of_a_release_for_good() {
    let folder = with_own_file().await;
    let worker = folder.worker().await;
    folder.ok(&folder.pushing("pushed")).await;
    folder.write("work.wasm", edition("deployed"));
    eventually("the release has ended", async || folder.release_states().await == ["earlier"])
        .await;
    assert_eq!(folder.edition_in_use().await, "deployed");
    worker.logs(&format!("the release {} has ended", short("pushed"))).await;
    assert_has(folder.ok("status").await, &format!("file {}", short("deployed")));

    folder.write("work.wasm", edition("file"));
    eventually("it has reloaded", async || worker.log().matches("reloaded").count() == 2).await;
    assert_eq!(folder.edition_in_use().await, "file");
}

#[tokio::test]
async fn during_a_rolling_deploy_a_worker_with_the_old_file_keeps_the_release() {
    let folder = with_own_file().await;
    let mut old = folder.worker().await;
    folder.ok(&folder.pushing("pushed")).await;
    folder.ok(&format!("{} --canary 1%", folder.pushing("tried"))).await;
    folder.write("new.wasm", edition("deployed"));
    folder.write("new.toml", folder.read("jobwick.toml").replace("work.wasm", "new.wasm"));
    let _new = folder.start("work --config new.toml");
    let in_use = async || folder.json("status").await[0]["code"].as_array().unwrap().len();
    eventually("both are known", async || in_use().await == 2).await;
    assert_eq!(folder.release_states().await, ["canary", "current"]);

    // Neither command may put the release over the newer file.
    folder.ok("release rollback work").await;
    let canary = format!("{} --canary", folder.pushing("next"));
    assert_has(folder.fails(2, &canary).await, "others a newer plugin file");
    assert_eq!(in_use().await, 2);
    old.signal("TERM");
    old.ended().await;
    let has_ended = async || folder.release_states().await == ["rolled-back", "earlier"];
    eventually("the release has ended", has_ended).await;
    assert_eq!(folder.edition_in_use().await, "deployed");
}

#[tokio::test]
async fn a_worker_that_cannot_fetch_or_load_a_release_keeps_its_code_and_says_so() {
    let folder = with_own_file().await;
    folder.ok(&folder.pushing("second")).await;
    folder.ok(&folder.pushing("third")).await;
    let worker = folder.worker().await;
    assert_eq!(folder.edition_in_use().await, "third");
    let stored = |name| format!(".jobwick/releases/plugins/{}.wasm.zst", hash(name));
    std::fs::copy(folder.path(&stored("third")), folder.path(&stored("second"))).unwrap();

    assert_has(folder.fails(1, "release rollback work").await, "its stored plugin is damaged");
    worker.logs(&format!("keeps running the release {}", short("third"))).await;
    assert_has(folder.ok("status").await, &format!("work stays on release {}", short("third")));
    assert_eq!(folder.edition_in_use().await, "third");

    folder.ok(&folder.pushing("second")).await;
    worker.logs(&format!("now runs the release {}", short("second"))).await;
    folder.write(".jobwick/releases/index.json", r#"{"v":2}"#);
    worker.logs("the releases have format 2, from a newer Jobwick").await;
    assert_eq!(folder.edition_in_use().await, "second");
}

#[tokio::test]
async fn a_command_that_makes_no_sense_says_why_and_changes_nothing() {
    let folder = with_own_file().await;
    folder.write("text.wasm", "hello");
    folder.write("cut.wasm", &edition("cut")[..2000]);
    std::fs::copy(plugin("probe"), folder.path("other.wasm")).unwrap();
    for (line, why) in [
        ("push wrok", "did you mean `work`?"),
        ("push work absent.wasm", "the file does not exist"),
        ("push work text.wasm", "it is not a WebAssembly file"),
        ("push work cut.wasm", "it is damaged or incomplete"),
        ("push work other.wasm", "the plugin has no handler `work`"),
        ("push work --canary", "work runs this plugin already"),
        ("push work --canary 0.1", "as 0.1% or 10%"),
        ("push work --canary 101%", "from 0.1% to 100%"),
        ("promote work", "work has no canary"),
        ("rollback work", "work runs its plugin file"),
        ("rollback work --to 0000000", "work has no release 0000000"),
    ] {
        assert_has(folder.fails(2, &format!("release {line}")).await, why);
    }
    assert_eq!(folder.ok("release list").await, "");
}

#[tokio::test]
async fn a_push_changes_other_job_types_of_the_plugin_only_if_asked() {
    let folder = with_own_file().await;
    folder.write(
        "jobwick.toml",
        folder.read("jobwick.toml") + "\n[jobs.more]\nplugin = './work.wasm'",
    );
    assert_has(folder.run(&folder.pushing("second")).await.err, "Not changed: more");
    assert_eq!(folder.release_states().await, ["current"]);
    folder.ok(&format!("{} --whole-plugin", folder.pushing("third"))).await;
    assert_eq!(folder.release_states().await, ["current", "current", "earlier"]);
}

async fn releases_move_with_the_jobs_to_another_backend(backend: Backend) {
    let folder = Folder::embedded(WORK).await;
    folder.ok(&folder.pushing("second")).await;
    folder.write("jobwick.toml", folder.read("jobwick.toml") + &backend.settings().await);
    folder.ok("provision").await;
    folder.ok("migrate").await;
    let _worker = folder.worker().await;
    assert_eq!(folder.edition_in_use().await, "second");
}
