//! What the harness notes of progress, and which changes to a request a replay allows.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Harness, Outcome, replay};
use crate::{Context, Error};

const URL: &str = "https://site.test/a";

#[test]
fn progress_takes_any_number_type_and_ignores_what_the_runner_would() {
    fn report(cx: &Context, _: Value) -> Result<(), Error> {
        cx.progress(0, 10);
        cx.progress(1_usize, 10_u64);
        cx.progress(2_u32, 10_i64);
        cx.progress(2.5, 10_f32);
        cx.progress(-1, 10);
        cx.progress(f64::NAN, 10);
        cx.progress(3, f64::INFINITY);
        Ok(())
    }
    let run = Harness::new().run(report, json!({}));
    assert_eq!(run.progress, [(0.0, 10.0), (1.0, 10.0), (2.0, 10.0), (2.5, 10.0)]);
}

/// A recorded GET of `URL`.
fn recorded_get(discard_body: bool) -> Value {
    let body = if discard_body { "" } else { "hello" };
    json!({
        "call": "http",
        "request": { "method": "GET", "url": URL, "discard_body": discard_body },
        "answer": { "ok": { "status": 200, "url": URL, "headers": [], "body": body } },
    })
}

fn exported(calls: &[Value]) -> String {
    let job = json!({ "id": "1", "job": "test", "payload": {} });
    let recording = json!({
        "v": 1,
        "attempt": 1,
        "settings": { "attempts": 1, "vars": {} },
        "seed": "00".repeat(32),
        "times": [],
        "calls": calls,
    });
    json!({ "job": job, "recording": recording }).to_string()
}

fn read_body(cx: &Context, _: Value) -> Result<String, Error> {
    Ok(cx.http().get(URL).send()?.text()?.to_owned())
}

#[test]
fn a_replay_allows_a_new_timeout_and_a_body_that_is_now_discarded() {
    fn body_lengths(cx: &Context, _: Value) -> Result<[usize; 2], Error> {
        let get = || cx.http().get(URL).timeout(Duration::from_secs(5)).discard_body();
        let alone = get().send()?;
        let overlapping = cx.http().send_all([get()]).remove(0)?;
        Ok([alone.bytes().len(), overlapping.bytes().len()])
    }
    for was_discarded in [false, true] {
        let file = exported(&[recorded_get(was_discarded), recorded_get(was_discarded)]);
        assert_eq!(replay(body_lengths, &file).outcome, Outcome::Ok(json!([0, 0])));
    }
}

#[test]
fn a_replay_answers_from_the_call_that_kept_its_body() {
    let file = exported(&[recorded_get(true), recorded_get(false)]);
    assert_eq!(replay(read_body, &file).outcome, Outcome::Ok(json!("hello")));
}

#[test]
#[should_panic(expected = "body of GET https://site.test/a, which the recorded call discarded")]
fn a_replay_cannot_give_a_body_that_was_discarded() {
    replay(read_body, &exported(&[recorded_get(true)]));
}

#[test]
#[should_panic(expected = "body of GET https://site.test/a, which the recorded call discarded")]
fn a_replay_cannot_stream_a_body_that_was_never_read() {
    fn read_overlapping(cx: &Context, _: Value) -> Result<usize, Error> {
        Ok(cx.http().send_all([cx.http().get(URL)]).remove(0)?.bytes().len())
    }
    let mut call = recorded_get(false);
    call["events"] = json!([[0, "head"]]);
    call["answer"]["ok"]["body"] = json!("");
    replay(read_overlapping, &exported(&[call]));
}
