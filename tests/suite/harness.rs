//! One set of cases runs in the SDK's native harness and in the sandbox, so the two cannot drift.

#[path = "../guests/standard/src/act.rs"]
mod act;
#[path = "../guests/mended/src/lib.rs"]
pub mod mended;
#[path = "../guests/probe/src/lib.rs"]
pub mod probe;

use jobwick::job::Outcome as Sandboxed;
use jobwick_sdk::testing::{Harness, Outcome, Run};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_harness_and_the_sandbox_agree() {
    let postgres = Server::new("postgres").await;
    let grants = "http = ['@site']\nsql = ['app']\nmail = true\ncache = ['shared']\nonce = true\nsecrets = { pin = '${PIN}' }";
    let jobs = [
        "fetch", "price", "post", "spawn", "walk", "double", "sum", "typed", "cache", "sql",
        "mail", "chatter",
    ]
    .map(|job| format!("[jobs.{job}]\nplugin = \"@probe\"\n{grants}\n"));
    let world =
        World::embedded(&format!("{}[databases.app]\nurl = '{}'", jobs.concat(), postgres.url()))
            .await;
    let url = |path| world.site.url(path);
    let answers = [
        ("/quote", 200, r#"{"price":"3"}"#),
        ("/odd", 200, r#"{"price":3}"#),
        ("/gone", 404, "no such page"),
    ];
    answers
        .iter()
        .for_each(|(path, status, body)| world.site.always(path, Reply::new(*status, *body)));
    let select = "SELECT 1 AS n, 'é' AS s";

    type Native = fn(&mut Harness, &Value) -> Run;
    macro_rules! case {
        ($handler:ident, $payload:expr) => {
            (
                stringify!($handler),
                (|harness, payload| harness.run(probe::$handler, payload)) as Native,
                json!($payload),
            )
        };
    }
    let steps = json!([
        ["get", "k", 0],
        ["remember", "k", 1],
        ["remember", "k", 2],
        ["add", "k", 4],
        ["delete", "k", 0],
        ["add", "k", 1],
        ["once", "s", 1],
        ["once", "s", 2],
        ["secret", "pin", 0]
    ]);
    let cases = [
        case!(fetch, json!({ "url": url("/quote"), "body": "hello" })),
        case!(fetch, json!({ "url": url("/gone") })),
        case!(price, url("/quote")),
        case!(price, url("/odd")),
        case!(post, json!({})),
        case!(typed, json!({ "ORDER-ID": " 7", "paid": "", "extra": 1 })),
        case!(typed, json!({ "order_id": -1 })),
        case!(spawn, json!({ "job": "double", "payload": 1, "fail": true })),
        case!(walk, json!({ "data": 3 })),
        case!(walk, json!({ "data": 0 })),
        case!(cache, steps),
        case!(cache, json!([["set", "text", "a"], ["add", "text", 1]])),
        case!(sql, json!({ "statements": [[select, []]], "ending": "commit" })),
        case!(sql, json!({ "statements": [[select, []]], "ending": "error" })),
        case!(mail, json!({ "to": "a@example.test", "subject": "Hello" })),
        case!(chatter, 3),
    ];
    for (job, native, payload) in cases {
        let mut harness = Harness::new();
        harness.job_type(job).secret("pin", World::SECRET).sql(
            "app",
            select,
            json!([{ "n": 1, "s": "é" }]),
        );
        for (path, status, body) in answers {
            harness.http("GET", &url(path), status, body).http("POST", &url(path), status, body);
        }
        let before = world.site.hits("/");
        let (run, report) =
            (native(&mut harness, &payload), world.attempt(job, payload.clone()).await);
        let outcome = match report.outcome {
            Sandboxed::Ok(result) => Outcome::Ok(serde_json::from_str(result.get()).unwrap()),
            Sandboxed::Retry { error, .. } => Outcome::Retry(error.message),
            Sandboxed::Permanent(error) => Outcome::Permanent(error.message),
            Sandboxed::Snooze(wait) => Outcome::Snooze(wait),
            Sandboxed::Suspend(_) => unreachable!("none of these waits"),
        };
        assert_eq!(run.outcome, outcome, "{job} {payload}");
        assert!(
            run.logs.iter().map(|(_, line)| line).eq(report.logs.iter().map(|line| &line.message)),
            "{job} {payload}"
        );
        assert!(
            run.enqueued.iter().map(|next| &next.job).eq(report
                .effects
                .follow_ups
                .iter()
                .map(|next| &next.envelope.job)),
            "{job} {payload}"
        );
        assert_eq!(run.sealed.len(), report.effects.sealed.len(), "{job} {payload}");
        let received = world
            .site
            .requests("/")
            .split_off(before)
            .into_iter()
            .map(|request| (world.site.url(&request.path), request.body.into_bytes()));
        assert!(
            run.requests.into_iter().map(|request| (request.url, request.body)).eq(received),
            "{job} {payload}"
        );
    }
}

#[tokio::test]
async fn a_schema_takes_just_what_the_handler_can_read() {
    let world = World::embedded("[jobs.typed]\nplugin = \"@probe\"").await;
    let values = [
        json!("0"),
        json!(1),
        json!("3.0"),
        json!(19.9),
        json!(" TRUE"),
        json!(""),
        json!("x"),
        json!("-1"),
    ];
    for (field, value) in ["order_id", "note", "paid"]
        .into_iter()
        .flat_map(|field| values.iter().map(move |value| (field, value)))
    {
        let mut payload = json!({ "order_id": 7 });
        payload[field] = value.clone();
        let runs = world.attempt("typed", payload.clone()).await.outcome.error().is_none();
        assert_eq!(
            world
                .engine
                .setup()
                .sandbox
                .check_payload("typed", &jobwick::job::json(&payload))
                .is_ok(),
            runs,
            "{payload}"
        );
    }
}

/// The tests of the other languages run the same cases, and run this handler in the sandbox.
#[test]
fn the_cases_of_every_language_hold_in_the_harness() {
    let file: Value = serde_json::from_str(include_str!("../harness-cases.json")).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    assert!(list(&file["cases"]).len() > 5);
    for case in list(&file["cases"]) {
        let mut harness = Harness::new();
        harness.var("site", "https://site.test").var("colour", "teal");
        harness.secret("token", "hunter2-hunter3");
        for answer in list(&case["http"]) {
            let url = format!("https://site.test{}", text(&answer[1]));
            let status = answer[2].as_u64().unwrap() as u16;
            harness.http(&text(&answer[0]), &url, status, text(&answer[4]));
        }
        for attempt in list(&case["attempts"]) {
            let run = harness.run(act::act, &case["attempts"]);
            match (&*text(&attempt["outcome"]), &run.outcome) {
                ("ok", Outcome::Ok(result)) => assert_eq!(*result, attempt["result"]),
                ("retry", Outcome::Retry(message)) | ("permanent", Outcome::Permanent(message)) => {
                    assert_has(message, &text(&attempt["message"]));
                }
                other => panic!("{}: {other:?}", case["name"]),
            }
            let sent: Vec<_> = run.enqueued.into_iter().map(|job| job.payload).collect();
            let mails: Vec<_> = run.mails.iter().map(|mail| mail["to"][0].clone()).collect();
            assert_eq!((sent, mails), (list(&attempt["enqueued"]), list(&attempt["mails"])));
        }
    }
}

#[test]
fn anyhow_keeps_an_outcome_both_ways_and_libraries_log_to_the_job() {
    use jobwick_sdk::{Context, Error};

    fn inner(how: &str) -> anyhow::Result<()> {
        match how {
            "snooze" => Err(Error::snooze(MINUTE))?,
            "permanent" => Err(anyhow::Error::from(Error::permanent("no @")).context("checking")),
            _ => Err(anyhow::anyhow!("not yet").context("asking")),
        }
    }
    fn outer(_: &Context, how: String) -> Result<(), Error> {
        let _span = tracing::info_span!("order", id = 7).entered();
        tracing::warn!(how, "going in");
        tracing::debug!("too much detail");
        Ok(inner(&how)?)
    }
    for (how, outcome) in [
        ("snooze", Outcome::Snooze(MINUTE)),
        ("permanent", Outcome::Permanent("checking: no @".into())),
        ("other", Outcome::Retry("asking: not yet".into())),
    ] {
        let run = Harness::new().run(outer, how);
        let line = format!("order id=7: going in how={how:?}");
        assert_eq!((run.outcome, run.logs), (outcome, vec![(jobwick_sdk::Level::Warn, line)]));
    }
}
