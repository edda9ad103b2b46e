//! One set of cases runs in the SDK's native harness and in the sandbox, so the two cannot drift.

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
