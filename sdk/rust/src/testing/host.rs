//! The host's functions in a native build, answered by the harness on this thread.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, resume_unwind};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use super::files::host as files;
use super::held::Effect;
use super::waits::Halt;
use super::{Harness, Outcome, Run};
pub use crate::bindings::jobwick::plugin::types;

pub(super) type Answer<T> = Result<T, types::Failure>;

thread_local! {
    static WORLD: RefCell<Option<(Harness, Run)>> = const { RefCell::new(None) };
}

/// Runs the handler from the top once, and adds what it does to `run`.
pub(super) fn serving<T>(
    harness: &mut Harness,
    run: Run,
    pass: impl FnOnce() -> T,
) -> (Result<T, Halt>, Run) {
    WORLD.set(Some((std::mem::take(harness), run)));
    let returned = std::panic::catch_unwind(AssertUnwindSafe(pass));
    let run;
    (*harness, run) = WORLD.take().expect("it was set above");
    let halt =
        |panic: Box<dyn Any + Send>| *panic.downcast().unwrap_or_else(|other| resume_unwind(other));
    (returned.map_err(halt), run)
}

pub(super) fn with<T>(act: impl FnOnce(&mut Harness, &mut Run) -> T) -> T {
    WORLD.with_borrow_mut(|world| {
        let (harness, run) = world
            .as_mut()
            .expect("outside the sandbox, call a handler through `jobwick_sdk::testing::Harness`");
        act(harness, run)
    })
}

/// From the recording if there is one, and otherwise from `scripted`.
pub(super) fn answer<T: DeserializeOwned>(
    call: &str,
    request: Value,
    scripted: impl FnOnce(&mut Harness) -> Answer<Value>,
) -> Answer<T> {
    let answer = with(|harness, _| match &mut harness.recording {
        Some(recording) => recording.answer(call, &request),
        None => scripted(harness),
    });
    answer.map(|value| serde_json::from_value(value).expect("the answer has the call's shape"))
}

/// For what is dropped, perhaps after a panic has ended the attempt in the middle of a call.
pub(super) fn if_running(act: impl FnOnce(&mut Harness)) {
    WORLD.with_borrow_mut(|world| world.as_mut().map(|(harness, _)| act(harness)));
}

pub(super) fn parsed(json: &str) -> Value {
    serde_json::from_str(json).expect("the SDK writes JSON")
}

impl Harness {
    /// Answers that fit are given in turn, and the last of them stays.
    fn scripted(
        &mut self,
        call: &str,
        fits: impl Fn(&[String; 2]) -> bool,
    ) -> Option<Answer<Value>> {
        let first = self.script.iter().position(|entry| entry.call == call && fits(&entry.asks))?;
        let has_next = self.script[first + 1..]
            .iter()
            .any(|entry| entry.call == call && entry.asks == self.script[first].asks);
        Some(if has_next || call == "mail" {
            self.script.remove(first).answer
        } else {
            self.script[first].answer.clone()
        })
    }
}

pub mod job {
    use rand::Rng;

    use super::*;
    pub use crate::bindings::jobwick::plugin::job::Level;
    use crate::testing::Enqueued;

    pub fn context() -> String {
        with(|harness, _| harness.context.to_string())
    }

    pub fn log(level: Level, message: &str) {
        // `log` also sends the lines of a test itself here.
        WORLD.with_borrow_mut(|world| {
            world.iter_mut().for_each(|(_, run)| run.logs.push((level, message.into())));
        });
    }

    pub fn progress(done: f64, total: f64) {
        let is_valid = |amount: f64| amount.is_finite() && amount >= 0.0;
        if is_valid(done) && is_valid(total) {
            with(|_, run| run.progress.push((done, total)));
        }
    }

    pub fn now() -> u64 {
        with(|harness, _| {
            harness.now = harness
                .recording
                .as_mut()
                .and_then(|recording| recording.next_time())
                .unwrap_or(harness.now);
            harness.now.as_micros() as u64
        })
    }

    pub fn random(length: u32) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        with(|harness, _| harness.dice.fill_bytes(&mut bytes));
        bytes
    }

    pub fn enqueue(job: &str, payload: &str, options: &str) -> Answer<String> {
        let job = Enqueued { job: job.into(), payload: parsed(payload), options: parsed(options) };
        with(|harness, _| Ok(format!("follow-up-{}", harness.held.add(Effect::Job(job)))))
    }
}

pub mod http {
    use super::transfers::Head;
    use super::*;
    pub use crate::bindings::jobwick::plugin::http::Response;
    use crate::testing::Request;
    use crate::testing::recording::Body;

    #[derive(serde::Deserialize)]
    struct Answered {
        status: u16,
        url: String,
        headers: Vec<(String, String)>,
        /// `None` if the recorded attempt discarded it.
        body: Option<Body>,
    }

    pub fn send(
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: &[u8],
        options: &str,
    ) -> Answer<Response> {
        let wants_body = parsed(options)["discard_body"] != true;
        let (head, body) = exchange(method, url, headers, body, wants_body)?;
        let body = body.filter(|_| wants_body).unwrap_or_default();
        Ok(Response { status: head.status, url: head.url, headers: head.headers, body })
    }

    /// Notes a request and answers it. The body is missing only if `needs_body` is false and the
    /// recorded attempt discarded it.
    pub(super) fn exchange(
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: &[u8],
        needs_body: bool,
    ) -> Answer<(Head, Option<Vec<u8>>)> {
        let answer = with(|harness, run| {
            run.requests.push(Request {
                method: method.into(),
                url: url.into(),
                headers: headers.into(),
                body: body.into(),
            });
            if let Some(recording) = &mut harness.recording {
                return recording.answer_http(method, url, needs_body);
            }
            harness.scripted("http", |asks| *asks == [method, url]).unwrap_or_else(|| {
                panic!("no answer is scripted for {method} {url}; add one with `Harness::http`")
            })
        })?;
        let Answered { status, url, headers, body } =
            serde_json::from_value(answer).expect("the answer has the call's shape");
        Ok((Head { status, url, headers }, body.map(Body::into_bytes)))
    }

    pub fn decode(content_type: &str, body: &[u8]) -> Answer<String> {
        crate::charset::decode(content_type, body)
            .map_err(|message| types::Failure { kind: "error".into(), message })
    }
}

/// Each request is answered whole as it starts, and its events come in the order of the starts.
pub mod transfers {
    use std::collections::VecDeque;

    use super::*;
    pub use crate::bindings::jobwick::plugin::transfers::{Event, Head};
    use crate::testing::recording::body_was_discarded;

    #[derive(Default)]
    pub(in crate::testing) struct Transfers {
        /// By id: the body that is not read yet, or why the recording does not have it.
        bodies: Vec<Result<Vec<u8>, String>>,
        events: VecDeque<(u32, Event)>,
    }

    pub fn start(
        method: &str,
        url: &str,
        headers: &[(String, String)],
        body: Option<&[u8]>,
        _options: &str,
    ) -> u32 {
        // Only a later `read` shows that the handler wants the response's body.
        let (event, body) = match http::exchange(method, url, headers, body.unwrap_or(&[]), false) {
            Ok((head, body)) => (Event::Head(head), body.ok_or(body_was_discarded(method, url))),
            Err(failure) => (Event::Failed(failure), Ok(Vec::new())),
        };
        with(|Harness { transfers, .. }, _| {
            let id = transfers.bodies.len() as u32;
            transfers.bodies.push(body);
            transfers.events.push_back((id, event));
            id
        })
    }

    pub fn read(id: u32) {
        with(|Harness { transfers, .. }, _| {
            let body = match &mut transfers.bodies[id as usize] {
                Ok(unread) => std::mem::take(unread),
                Err(why) => panic!("{why}"),
            };
            let event = if body.is_empty() { Event::End } else { Event::Piece(body) };
            transfers.events.push_back((id, event));
        });
    }

    pub fn close(id: u32) {
        if_running(|harness| harness.transfers.events.retain(|(other, _)| *other != id));
    }

    pub fn wait(_: Option<u64>) -> Option<(u32, Event)> {
        with(|harness, _| harness.transfers.events.pop_front())
    }
}

pub mod batch {
    use super::*;

    pub fn open(name: &str, _: &str) -> Answer<String> {
        Ok(format!("{name}-test"))
    }

    pub fn seal(name: &str) -> Answer<()> {
        with(|harness, _| harness.held.add(Effect::Seal(name.into())));
        Ok(())
    }

    pub fn results(cursor: Option<&str>) -> Answer<String> {
        answer("batch.results", json!({ "cursor": cursor }), |harness| {
            Ok(json!({ "members": harness.members }).to_string().into())
        })
    }
}

pub mod sql {
    use super::*;
    use crate::testing::Statement;

    pub(in crate::testing) struct Stream {
        /// What a recording knows its next page by.
        request: Value,
        /// A scripted answer is one page.
        rows: Option<Answer<Value>>,
    }

    fn note(database: &str, statement: &str, parameters: &str) -> Value {
        with(|_, run| {
            run.statements.push(Statement {
                database: database.into(),
                statement: statement.into(),
                parameters: parsed(parameters),
            })
        });
        json!({ "database": database, "statement": statement, "parameters": parameters })
    }

    fn scripted(harness: &mut Harness, database: &str, statement: &str) -> Answer<Value> {
        let control = ["BEGIN", "COMMIT", "ROLLBACK"]
            .contains(&statement)
            .then(|| Ok(json!({ "columns": [], "rows": [], "affected": 0 })));
        let fits = |[name, part]: &[String; 2]| name == database && statement.contains(&**part);
        harness.scripted("sql", fits).or(control).unwrap_or_else(|| {
            panic!(
                "no answer is scripted for {statement:?} on {database}; add one with `Harness::sql`"
            )
        })
    }

    pub fn query(database: &str, statement: &str, parameters: &str) -> Answer<String> {
        let request = note(database, statement, parameters);
        let rows: Value = answer("sql", request, |harness| scripted(harness, database, statement))?;
        Ok(rows.to_string())
    }

    pub fn open(database: &str, statement: &str, parameters: &str) -> Answer<u32> {
        let mut rows = None;
        answer::<()>("sql.open", note(database, statement, parameters), |harness| {
            rows = Some(scripted(harness, database, statement));
            Ok(Value::Null)
        })?;
        let request = json!({ "database": database, "statement": statement, "page": 0 });
        with(|harness, _| {
            harness.streams.push(Stream { request, rows });
            Ok(harness.streams.len() as u32 - 1)
        })
    }

    pub fn fetch(id: u32) -> Answer<Option<String>> {
        let (request, rows) = with(|harness, _| {
            let Stream { request, rows } = &mut harness.streams[id as usize];
            let asked = request.clone();
            request["page"] = (asked["page"].as_u64().unwrap_or(0) + 1).into();
            (asked, rows.take())
        });
        let page: Option<Value> =
            answer("sql.fetch", request, |_| rows.unwrap_or(Ok(Value::Null)))?;
        Ok(page.map(|page| page.to_string()))
    }

    pub fn close(_: u32) {}
}

pub mod mail {
    use super::*;
    pub use crate::bindings::jobwick::plugin::mail::Attachment;

    pub fn send(message: &str, attachments: &[Attachment]) -> Answer<()> {
        let mut mail = parsed(message);
        let is_for = |[address, _]: &[String; 2]| {
            mail["to"].as_array().is_some_and(|to| to.contains(&json!(address)))
        };
        answer::<()>("mail", json!({ "to": mail["to"], "subject": mail["subject"] }), |harness| {
            harness.scripted("mail", is_for).unwrap_or(Ok(Value::Null))
        })?;
        mail["attachments"] = attachments.iter().map(|file| &*file.name).collect();
        with(|_, run| run.mails.push(mail));
        Ok(())
    }
}

pub mod cache {
    use std::time::Duration;

    use super::*;

    fn call<T: DeserializeOwned>(
        call: &str,
        namespace: &str,
        key: &str,
        act: impl FnOnce(&mut Harness, (String, String)) -> Answer<Value>,
    ) -> Answer<T> {
        answer(call, json!({ "namespace": namespace, "key": key }), |harness| {
            let now = harness.now;
            harness.cache.retain(|_, (_, expires)| *expires > now);
            act(harness, (namespace.into(), key.into()))
        })
    }

    pub fn get(namespace: &str, key: &str) -> Answer<Option<String>> {
        call("cache.get", namespace, key, |harness, key| {
            Ok(json!(harness.cache.get(&key).map(|(value, _)| value)))
        })
    }

    pub fn set(namespace: &str, key: &str, value: &str, ttl_ms: u64) -> Answer<()> {
        call("cache.set", namespace, key, |harness, key| {
            harness.cache.insert(key, (value.into(), harness.now + Duration::from_millis(ttl_ms)));
            Ok(Value::Null)
        })
    }

    pub fn delete(namespace: &str, key: &str) -> Answer<()> {
        call("cache.delete", namespace, key, |harness, key| {
            harness.cache.remove(&key);
            Ok(Value::Null)
        })
    }

    pub fn increment(namespace: &str, key: &str, by: i64, ttl_ms: u64) -> Answer<i64> {
        call("cache.increment", namespace, key, |harness, key| {
            let (value, _) = harness
                .cache
                .entry(key)
                .or_insert(("0".into(), harness.now + Duration::from_millis(ttl_ms)));
            let sum = value.parse().ok().and_then(|old: i64| old.checked_add(by));
            let sum = sum.ok_or_else(|| types::Failure {
                kind: "permanent".into(),
                message: "the entry is not a whole number, or would overflow".into(),
            })?;
            *value = sum.to_string();
            Ok(sum.into())
        })
    }
}

pub mod once {
    use super::*;

    pub fn recall(key: &str) -> Answer<Option<String>> {
        let request = json!({ "key": key });
        let kept: Option<String> =
            answer("once.recall", request, |harness| Ok(json!(harness.steps.get(key))))?;
        if kept.is_none() {
            with(|harness, _| harness.held.start(key));
        }
        Ok(kept)
    }

    pub fn keep(key: &str, value: &str) -> Answer<()> {
        answer::<()>("once.keep", json!({ "key": key }), |harness| {
            harness.steps.insert(key.into(), value.into());
            Ok(Value::Null)
        })?;
        with(|harness, run| {
            harness.held.keep(key);
            run.steps.push(key.into());
        });
        Ok(())
    }
}

pub mod steps {
    use std::time::Duration;

    use super::*;
    use crate::testing::waits::End;
    use crate::testing::{Called, Emitted};

    /// `begin` says how the wait ends, unless it has ended in an earlier pass.
    fn wait(
        call: &str,
        request: Value,
        begin: impl FnOnce(&mut Harness, &mut Run) -> End,
    ) -> String {
        let text = |field: &str| request[field].as_str().unwrap_or_default().to_owned();
        let name = [call.into(), text("name"), text("key")];
        let answer = with(|harness, run| {
            if let Some(recording) = &mut harness.recording {
                let answer = recording.answer(call, &request).map_err(refusal)?;
                return Ok(answer.as_str().unwrap_or_default().into());
            }
            if is_in_transaction(run) {
                let message = "a job cannot wait inside a transaction; commit first".into();
                return Err(Halt::End(Outcome::Permanent(message)));
            }
            if let Some(answer) = harness.visit(&name) {
                return Ok(answer);
            }
            let end = begin(harness, run);
            run.steps.extend((!matches!(end, End::Never(_))).then(|| text("name")));
            harness.end_wait(name, end)
        });
        answer.unwrap_or_else(|halt| halt.unwind())
    }

    fn refusal(types::Failure { kind, message }: types::Failure) -> Halt {
        let is_lasting = ["permanent", "unknown-job", "follow-ups"].contains(&&*kind);
        Halt::End(if is_lasting { Outcome::Permanent(message) } else { Outcome::Retry(message) })
    }

    fn is_in_transaction(run: &Run) -> bool {
        let count = |words: &[&str]| {
            run.statements.iter().filter(|ran| words.contains(&&*ran.statement)).count()
        };
        count(&["BEGIN"]) > count(&["COMMIT", "ROLLBACK"])
    }

    fn key_and_timeout(options: &str) -> (String, Option<Duration>) {
        let options = parsed(options);
        let key = options["key"].as_str().unwrap_or_default().into();
        (key, options["timeout_ms"].as_u64().map(Duration::from_millis))
    }

    pub fn sleep(name: &str, ms: u64) {
        let end = End::after(Duration::from_millis(ms), "null".into());
        wait("steps.sleep", json!({ "name": name }), |_, _| end);
    }

    pub fn wait_for(event: &str, options: &str) -> Option<String> {
        let (key, timeout) = key_and_timeout(options);
        let take = |harness: &mut Harness, _: &mut Run| harness.take_event(event, &key, timeout);
        let answer = wait("steps.wait", json!({ "name": event, "key": key }), take);
        let payload = &answer[1..answer.len() - 1];
        (!payload.is_empty()).then(|| payload.into())
    }

    pub fn call(name: &str, job: &str, payloads: &str, options: &str) -> String {
        wait("steps.call", json!({ "name": name, "job": job }), |harness, run| {
            let payloads: Vec<Value> =
                serde_json::from_str(payloads).expect("the SDK writes a list");
            let called = |payload: &Value| Called {
                name: name.into(),
                job: job.into(),
                payload: payload.clone(),
            };
            run.calls.extend(payloads.iter().map(called));
            harness.run_children(job, &payloads, key_and_timeout(options).1)
        })
    }

    pub fn emit(event: &str, payload: &str, options: &str) -> Answer<()> {
        let (key, _) = key_and_timeout(options);
        let event = Emitted { event: event.into(), key, payload: parsed(payload) };
        with(|harness, _| harness.held.add(Effect::Event(event)));
        Ok(())
    }
}

pub mod secrets {
    use super::*;

    pub fn read(name: &str) -> Answer<String> {
        let denied = || types::Failure {
            kind: "denied".into(),
            message: format!("secret {name:?} is not granted"),
        };
        answer("secret", json!({ "name": name }), |harness| {
            harness.secrets.get(name).map(|value| json!(value)).ok_or_else(denied)
        })
    }
}
