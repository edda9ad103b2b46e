//! Each limit, with its own kind of error, and what a plugin cannot reach.

use jobwick::job::Outcome;
use jobwick::sandbox::{Plugin, Runtime};

use crate::support::*;

#[tokio::test]
async fn each_runaway_has_its_own_kind() {
    let world = World::embedded(
        "[jobs.drill]\nplugin = \"@drill\"\nfuel = 50_000_000\nmemory = '16MiB'\n[jobs.slow]\nplugin = \"@drill\"\ntimeout = '200ms'
        [jobs.chatter]\nplugin = \"@probe\"\n[jobs.bloat]\nplugin = \"@probe\"\nmemory = '1GiB'\ntimeout = '5m'\n[jobs.spawn]\nplugin = \"@probe\"\nmax_follow_ups = 5",
    )
    .await;
    for (job, payload, kind, advice) in [
        ("drill", json!({ "do": "spin" }), Kind::Fuel, "raise `fuel`"),
        ("slow", json!({ "do": "spin" }), Kind::Timeout, "more than 200ms"),
        ("drill", json!({ "do": "hog" }), Kind::Memory, "raise `memory`"),
        ("drill", json!({ "do": "recurse" }), Kind::Stack, "drill::recurse"),
        (
            "drill",
            json!({ "do": "panic", "message": "boom" }),
            Kind::Panic,
            "boom (at plugins/drill/src/lib.rs:",
        ),
        ("chatter", json!(100_000), Kind::Logs, "64.0 MiB"),
        ("bloat", json!(68_000_000), Kind::ResultSize, "the limit is"),
        ("spawn", json!({ "job": "drill", "count": 6 }), Kind::FollowUps, "max_follow_ups"),
        ("spawn", json!({ "job": "dril" }), Kind::Permanent, "did you mean `drill`"),
        ("spawn", json!({ "count": 1 }), Kind::Permanent, "missing field `job`"),
    ] {
        let error = world.error(job, payload).await;
        assert_eq!(error.kind, kind, "{error}");
        assert_has(error, advice);
        assert_eq!(world.result("drill", json!({ "next": 1 })).await, json!({ "next": 1 }));
    }
}

#[tokio::test]
async fn an_attempt_knows_its_job_and_remembers_nothing() {
    let world =
        World::embedded("[jobs.facts]\nplugin = \"@probe\"\nvars = { colour = 'red' }").await;
    world.clock.set("2030-01-01T00:00:00Z");
    let (first, second) =
        (world.result("facts", json!({})).await, world.result("facts", json!({})).await);
    assert_eq!(
        [
            &second["job"],
            &second["attempt"],
            &second["var"],
            &second["now"],
            &second["earlier_calls"]
        ],
        [&json!("facts"), &json!(1), &json!("red"), &json!(1_893_456_000), &json!(0)]
    );
    assert!(first["random"] != second["random"] && first["id"] != second["id"]);
}

#[tokio::test]
async fn a_chatty_job_keeps_its_first_and_last_lines() {
    let world = World::embedded("[jobs.chatter]\nplugin = \"@probe\"").await;
    let logs = world.attempt("chatter", json!(500)).await.logs;
    assert!(
        logs.len() < 40
            && logs[0].message.starts_with("0 ")
            && logs.last().unwrap().message.starts_with("499 ")
    );
    assert!(logs.iter().any(|line| line.message.contains("lines left out")));
}

/// A component whose `run` is `body`. `extra` goes into its core module, and `imports` before it.
fn component(imports: &str, with: &str, extra: &str, body: &str) -> Vec<u8> {
    let described = r#"{\"handlers\":[{\"name\":\"run\"}]}"#;
    wat::parse_str(format!(
        r#"(component {imports}
            (core module $m {extra}
                (memory $main (export "memory") 1)
                (data (memory $main) (i32.const 0) "\40\00\00\00\1d\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\80\00\00\00\01\00\00\00")
                (data (memory $main) (i32.const 64) "{described}")
                (data (memory $main) (i32.const 128) "0")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
                (func (export "describe") (result i32) i32.const 0)
                (func (export "run") (param i32 i32 i32 i32) (result i32) {body} i32.const 16))
            (core instance $i (instantiate $m {with}))
            (alias core export $i "memory" (core memory $memory))
            (alias core export $i "realloc" (core func $realloc))
            (type $shape (variant (case "ok" string) (case "retry" string) (case "permanent" string) (case "snooze" u64)))
            (import "outcome" (type $outcome (eq $shape)))
            (func (export "describe") (result string) (canon lift (core func $i "describe") (memory $memory)))
            (func (export "run") (param "handler" string) (param "payload" string) (result $outcome)
                (canon lift (core func $i "run") (memory $memory) (realloc $realloc))))"#
    ))
    .unwrap()
}

fn saved(wasm: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, wasm).unwrap();
    file
}

async fn world_of(wasm: &[u8], settings: &str) -> World {
    World::embedded(&format!(
        "[jobs.a]\nplugin = {}\n{settings}",
        json!(saved(wasm).into_temp_path().keep().unwrap())
    ))
    .await
}

#[tokio::test]
async fn memory_is_summed_over_memories_and_tables() {
    let grow = |memory| format!("(drop (memory.grow {memory} (i32.const 100)))");
    let two = component("", "", "(memory $second 1)", &(grow("$main") + &grow("$second")));
    assert_eq!(world_of(&two, "memory = '20MiB'").await.result("a", json!({})).await, 0);
    assert_eq!(
        world_of(&two, "memory = '10MiB'").await.error("a", json!({})).await.kind,
        Kind::Memory
    );
    let table = component(
        "",
        "",
        "(table 1 funcref)",
        "(drop (table.grow (ref.null func) (i32.const 50000000)))",
    );
    assert_eq!(world_of(&table, "").await.error("a", json!({})).await.kind, Kind::Memory);
    assert_eq!(
        world_of(&component("", "", "", "unreachable"), "").await.error("a", json!({})).await.kind,
        Kind::Trap
    );
}

#[tokio::test]
async fn a_pooled_instance_shows_nothing_of_the_last_one() {
    // It traps if it finds its own mark, in a page that it began with or in one that it grew.
    let body = "(drop (memory.grow (i32.const 20)))
        (if (i32.or (i32.load (i32.const 5000)) (i32.load (i32.const 1000000))) (then unreachable))
        (i32.store (i32.const 5000) (i32.const 7)) (i32.store (i32.const 1000000) (i32.const 7))";
    let folder = Folder::embedded("[jobs.a]\nplugin = 'a.wasm'\nattempts = 1").await;
    folder.write("a.wasm", component("", "", "", body));
    folder.write("rows.jsonl", "{}\n".repeat(200));
    folder.ok("send a --from rows.jsonl --batch b").await;
    folder.ok("work --until-empty --concurrency 2").await;
    assert_eq!(folder.json("batch show b").await[0]["succeeded"], 200);
}

/// On one thread, so that a guest which held on to it would stop everything.
#[tokio::test]
async fn sleeping_spinning_and_flooding_the_host_all_end_at_the_timeout() {
    let clock = r#"(import "wasi:io/poll@0.2.0" (instance $poll
            (export "pollable" (type $p (sub resource))) (export "[method]pollable.block" (func (param "self" (borrow $p))))))
        (alias export $poll "pollable" (type $pollable))
        (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
            (export "pollable" (type $p (eq $pollable))) (export "now" (func (result u64)))
            (export "subscribe-duration" (func (param "when" u64) (result (own $p))))))
        (core func $block (canon lower (func $poll "[method]pollable.block")))
        (core func $after (canon lower (func $clock "subscribe-duration")))
        (core func $now (canon lower (func $clock "now")))"#;
    let with = r#"(with "host" (instance (export "block" (func $block)) (export "after" (func $after)) (export "now" (func $now))))"#;
    let imports = r#"(import "host" "block" (func $block (param i32))) (import "host" "after" (func $after (param i64) (result i32)))
        (import "host" "now" (func $now (result i64)))"#;
    for body in [
        "(call $block (call $after (i64.const 1000000000000)))",
        "(loop $again (br $again))",
        "(loop $again (drop (call $now)) (br $again))",
    ] {
        let world = world_of(
            &component(clock, with, imports, body),
            "timeout = '500ms'\nfuel = 9_000_000_000_000_000",
        )
        .await;
        let mut beats = 0;
        let beat = async {
            loop {
                tokio::time::sleep(SECOND / 100).await;
                beats += 1;
            }
        };
        let outcome = tokio::select! { report = world.attempt("a", json!({})) => report.outcome, never = beat => never };
        assert!(
            matches!(&outcome, Outcome::Retry { error, .. } if error.kind == Kind::Timeout),
            "{outcome:?}"
        );
        assert!(beats > 0, "{body} held the thread");
    }
}

#[tokio::test]
async fn a_file_that_could_not_run_is_refused_with_the_reason() {
    let (runtime, drill) = (Runtime::on_demand().unwrap(), std::fs::read(plugin("drill")).unwrap());
    let module = |import: &str| wat::parse_str(format!("(module {import})")).unwrap();
    for (wasm, reason) in [
        (b"#!/bin/sh".to_vec(), "not a WebAssembly file"),
        (drill[..drill.len() / 2].to_vec(), "damaged or incomplete"),
        (module(""), "not a Jobwick plugin"),
        (module(r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#), "WASI preview 1"),
        (module(r#"(import "__wbindgen_placeholder__" "f" (func))"#), "expects a browser"),
        (
            component(r#"(import "acme:gpu/draw" (instance (export "f" (func))))"#, "", "", ""),
            "acme:gpu/draw",
        ),
        (
            component("", "", "(func $spin (loop $again (br $again))) (start $spin)", ""),
            "failed to list its handlers",
        ),
        (component("", "", &"(memory 1)".repeat(50), ""), "memory count too high"),
    ] {
        let error = Plugin::load(&runtime, saved(&wasm).path())
            .await
            .err()
            .unwrap_or_else(|| panic!("it loaded despite: {reason}"));
        assert_has(format!("{error:#}"), reason);
    }
}
