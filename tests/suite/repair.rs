//! From an alert to finished jobs: list, replay, edit, export and retry.

use jobwick_sdk::testing::{self, replay};

use crate::harness::{mended, probe};
use crate::support::*;

on_every_backend!(a_hundred_jobs_die_of_one_bug_and_a_fix_is_proved_before_they_are_retried);

async fn with_failures(config: &str, job: &str, payloads: &[Value]) -> (Folder, Vec<String>) {
    let folder = Folder::embedded(config).await;
    fail(&folder, job, payloads).await;
    let ids = folder
        .json("failed list")
        .await
        .iter()
        .map(|failed| failed["id"].as_str().unwrap().into())
        .collect();
    (folder, ids)
}

async fn fail(folder: &Folder, job: &str, payloads: &[Value]) {
    folder.write(
        "in.jsonl",
        payloads.iter().map(|payload| format!("{payload}\n")).collect::<String>(),
    );
    folder.ok(&format!("send {job} --from in.jsonl")).await;
    folder.ok("work --until-empty").await;
}

fn verdicts(replays: &[Value]) -> Vec<&str> {
    replays.iter().map(|replayed| replayed["verdict"].as_str().unwrap()).collect()
}

const PRICE: &str = "[jobs.price]\nplugin = 'price.wasm'\nhttp = ['@site']\nattempts = 1";
const DRILL: &str = "[jobs.drill]\nplugin = \"@drill\"\nattempts = 1\n";

async fn a_hundred_jobs_die_of_one_bug_and_a_fix_is_proved_before_they_are_retried(
    backend: Backend,
) {
    let folder = Folder::new(backend, PRICE).await;
    std::fs::copy(plugin("probe"), folder.path("price.wasm")).unwrap();
    let quote = Reply::new(200, r#"{"price": "19.99"}"#);
    folder.site.always("/quote", quote.clone());
    fail(
        &folder,
        "price",
        &(0..100).map(|n| json!(folder.site.url(&format!("/quote/{n}")))).collect::<Vec<_>>(),
    )
    .await;
    assert_eq!(folder.site.events(), ["failed"]);
    assert_eq!(
        folder
            .json("failed list --group")
            .await
            .iter()
            .map(|cause| &cause["count"])
            .collect::<Vec<_>>(),
        [100]
    );

    folder.site.always("/quote", Reply::status(500));
    assert_eq!(verdicts(&folder.json("failed replay --all").await), ["fails"; 100]);
    let fixed =
        folder.json(&format!("failed replay --all --plugin {}", plugin("mended").display())).await;
    assert_eq!(
        (verdicts(&fixed), &fixed[0]["result"], folder.site.hits("/quote")),
        (vec!["passes"; 100], &json!(1999), 100)
    );

    folder.site.always("/quote", quote);
    std::fs::copy(plugin("mended"), folder.path("price.wasm")).unwrap();
    assert_eq!(folder.ok("failed retry --all --rate 500/s").await, "retried 100 jobs");
    folder.ok("work --until-empty").await;
    assert_eq!((folder.json("failed list").await.len(), folder.site.hits("/quote")), (0, 200));
}

#[tokio::test]
async fn a_replay_never_passes_falsely_and_a_recording_travels() {
    let folder = Folder::embedded(PRICE).await;
    std::fs::copy(plugin("probe"), folder.path("price.wasm")).unwrap();
    folder.site.always("/good", Reply::new(200, r#"{"price": "1.50"}"#));
    folder.site.always("/worse", Reply::new(200, r#"{"price": "free"}"#));
    folder.site.always(
        "/further",
        Reply::new(200, json!({ "price": "1.50", "rate": folder.site.url("/rate") }).to_string()),
    );
    fail(
        &folder,
        "price",
        &["/good", "/worse", "/further"].map(|path| json!(folder.site.url(path))),
    )
    .await;
    folder.site.close().await;

    let mended_file = format!("--plugin {}", plugin("mended").display());
    let replays = folder.json(&format!("failed replay --all {mended_file}")).await;
    assert_eq!(verdicts(&replays), ["passes", "fails", "diverged"]);
    assert_has(&replays[2]["error"], &format!("GET {}", folder.site.url("/rate")));

    let (file, elsewhere) = (
        folder
            .ok(&format!("failed export --recording {}", replays[0]["id"].as_str().unwrap()))
            .await,
        Folder::embedded("").await,
    );
    std::fs::remove_file(elsewhere.path("jobwick.toml")).unwrap();
    elsewhere.write("bug.json", &file);
    assert_has(
        elsewhere.ok(&format!("failed replay --from bug.json {mended_file}")).await,
        "now passes",
    );
    assert!(matches!(replay(probe::price, &file).outcome, testing::Outcome::Retry(_)));
    assert_eq!(replay(mended::price, &file).outcome, testing::Outcome::Ok(json!(150)));
}

#[tokio::test]
async fn a_replay_rolls_the_same_dice_at_the_same_time_unless_recording_is_off() {
    let (folder, ids) = with_failures("[jobs.dice]\nplugin = \"@probe\"\n[jobs.off]\nplugin = \"@probe\"\nhandler = 'dice'\nrecord = false", "dice", &[json!({})]).await;
    let error = folder.json("failed list").await.remove(0)["error"].take();
    assert_eq!(folder.json("failed replay --all").await[0]["error"], error);
    let native =
        replay(probe::dice, &folder.ok(&format!("failed export --recording {}", ids[0])).await)
            .outcome;
    assert!(
        matches!(native, testing::Outcome::Permanent(message) if message.split(" at ").next() == error["message"].as_str().unwrap().split(" at ").next())
    );

    fail(&folder, "off", &[json!({})]).await;
    assert_eq!(verdicts(&folder.json("failed replay --job off").await), ["diverged"]);
}

#[tokio::test]
async fn recordings_expire_and_failures_stay() {
    let world = World::embedded(DRILL).await;
    let id = world.send(world.job("drill", json!({ "do": "fail" }))).await;
    world.drain().await;
    let failed = world.failure(&id).await;
    assert!(world.engine.failed.recording(&failed).await.unwrap().is_some());
    world.pass(400 * DAY, 1).await;
    assert!(world.engine.failed.recording(&failed).await.unwrap().is_none());
    assert_eq!(
        (world.failures().await.len(), world.engine.failed.history(&failed).await.unwrap().len()),
        (1, 1)
    );
}

#[tokio::test]
async fn failures_are_filtered_grouped_and_removed() {
    let payload = |n| match n % 3 {
        0 => {
            json!({ "do": "fail", "message": format!("user {n} (u{n}@example.test) has no card") })
        }
        1 => {
            json!({ "do": "fail", "message": format!("GET https://shop.test/order/{n}?x: Timed out") })
        }
        _ => json!({ "do": "panic", "message": format!("bad price \"{n}x\"") }),
    };
    let (folder, ids) =
        with_failures(DRILL, "drill", &(0..30).map(payload).collect::<Vec<_>>()).await;
    let causes = folder.json("failed list --group").await;
    assert_eq!(causes.iter().map(|cause| &cause["count"]).collect::<Vec<_>>(), [10, 10, 10]);
    let by_cause = format!("--cause {}", causes[0]["cause"].as_str().unwrap());
    let after = format!("--after {}", ids[25]);
    for (filter, count) in [
        ("--kind panic", 10),
        ("--text 'timed OUT'", 10),
        ("--job other", 0),
        ("--since 1h", 30),
        ("--until 1h", 0),
        (&by_cause, 10),
        ("--limit 7", 7),
        (&after, 4),
    ] {
        assert_eq!(folder.json(&format!("failed list {filter}")).await.len(), count, "{filter}");
    }
    assert_has(folder.fails(2, "failed flush").await, "Remove 30 failed jobs for good?");
    assert_eq!(
        folder.ok("failed flush --kind panic --dry-run").await,
        "would remove 10 failed jobs"
    );
    assert_eq!(folder.ok("failed retry --kind error --dry-run").await, "would retry 20 jobs");
    folder.ok(&format!("failed forget {}", ids[0])).await;
    folder.ok("failed forget --kind panic --yes").await;
    assert_eq!(folder.json("status").await[0]["failed"], 19);
    assert_eq!(folder.ok("failed flush --yes").await, "removed 19 failed jobs");
}

#[tokio::test]
async fn a_spreadsheet_round_trip_keeps_types_and_makes_no_formula() {
    let payload = json!({ "do": "permanent", "message": "=1+1", "code": "007", "when": "2030-01-02", "n": 5, "big": u64::MAX, "flag": true, "none": null, "list": [1] });
    let (folder, ids) =
        with_failures(DRILL, "drill", &[payload.clone(), json!({ "do": "permanent" })]).await;
    let exported = folder.ok("failed export").await;
    assert_has(&exported, "permanent,'=1+1,'007,'2030-01-02,5,'18446744073709551615,true,null,[1]");

    folder.write("mended.csv", exported.replace(",5,", ",five,"));
    assert_has(folder.fails(1, "failed retry --from mended.csv").await, "line 2: column payload.n");
    // Saved with semicolons and capitals, and with two cells changed.
    folder.write(
        "mended.csv",
        exported
            .replace(",5,", ",6,")
            .replace("'007", "008")
            .replace(",true,", ",TRUE,")
            .replace(',', ";"),
    );
    assert_has(folder.run("failed retry --from mended.csv").await.err, "1 payload changed");
    folder.ok("work --until-empty").await;

    let mut expected = payload.clone();
    (expected["n"], expected["code"]) = (json!(6), json!("008"));
    let shown = &folder.json(&format!("failed show {}", ids[0])).await[0];
    assert_eq!((&shown["payload"], &shown["original_payload"]), (&expected, &payload));
    assert_eq!(folder.json("failed list").await[1]["payload"], json!({ "do": "permanent" }));

    folder.write(
        "mended.jsonl",
        folder
            .ok("failed export --format jsonl")
            .await
            .replace(r#""do":"permanent""#, r#""do":"ok""#),
    );
    folder.ok("failed retry --from mended.jsonl").await;
    folder.ok("work --until-empty").await;
    assert!(folder.json("failed list").await.is_empty());
}

#[tokio::test]
async fn one_payload_is_edited_by_flag_or_in_an_editor() {
    let (mut folder, ids) =
        with_failures(DRILL, "drill", &[json!({ "do": "fail", "code": "1", "n": 1 })]).await;
    let edited = folder.json(&format!("failed edit {} --set code=2 --set n=2", ids[0])).await;
    assert_eq!(edited[0]["payload"], json!({ "do": "fail", "code": "2", "n": 2 }));
    folder.env.push(("VISUAL", "sed -i s/fail/ok/".into()));
    folder.ok(&format!("failed edit {} --retry", ids[0])).await;
    assert_has(folder.run("work --until-empty").await.err, "succeeded");
}

#[tokio::test]
async fn an_unknown_job_can_be_retried_once_the_config_knows_it() {
    let folder = Folder::embedded("[jobs.new]\nplugin = \"@drill\"").await;
    let newer = folder.read("jobwick.toml");
    folder.ok("send new").await;
    folder.write("jobwick.toml", "");
    folder.ok("work --until-empty").await;
    assert_has(
        folder.fails(1, "failed retry --all").await,
        "stays in the store: the config has no [jobs.new]",
    );
    folder.write("jobwick.toml", newer);
    folder.ok("failed retry --all").await;
    assert_has(folder.run("work --until-empty").await.err, "succeeded");
}

#[tokio::test]
async fn a_retry_that_is_interrupted_loses_nothing() {
    let world = World::embedded(DRILL).await;
    world.send(world.job("drill", json!({ "do": "fail" }))).await;
    world.drain().await;
    world.spy.set_down("commit", true);
    assert!(world.engine.failed.retry(&world.failures().await).await.is_err());
    assert_eq!((world.failures().await.len(), world.receive("default").await.len()), (1, 0));

    world.spy.set_down("commit", false);
    world.spy.set_down("send default", true);
    world.engine.failed.retry(&world.failures().await).await.unwrap();
    world.spy.set_down("send default", false);
    world.pass(2 * MINUTE, 2).await;
    assert_eq!(world.failures().await[0].job.state.run, 1);
}

#[tokio::test]
async fn a_failure_with_an_id_of_its_own_keeps_its_attempts_and_its_recording() {
    let world = World::embedded("[jobs.drill]\nplugin = \"@drill\"").await;
    let mut job = world.job("drill", json!({ "do": "permanent" }));
    job.name("own".into());
    world.send(job).await;
    world.drain().await;
    let (store, failed) = (&world.engine.failed, &world.failures().await[0]);
    assert_eq!(store.history(failed).await.unwrap().len(), 1);
    assert!(store.recording(failed).await.unwrap().is_some());
}
