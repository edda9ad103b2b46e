//! Answers a handler's calls from an exported recording.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Harness;
use super::host::types::Failure;

#[derive(Deserialize)]
pub(super) struct Recording {
    v: u32,
    attempt: u32,
    settings: Value,
    seed: String,
    times: std::collections::VecDeque<u64>,
    calls: Vec<Value>,
}

#[derive(Deserialize)]
struct Job {
    id: String,
    job: String,
    payload: Box<RawValue>,
    previous: Option<Value>,
}

pub(super) fn read(file: &str) -> Result<(Harness, Box<RawValue>), Box<dyn std::error::Error>> {
    #[derive(Deserialize)]
    struct File {
        job: Job,
        recording: Recording,
    }
    let File { job, recording } = serde_json::from_str(file)?;
    if recording.v > 1 {
        return Err("it is from a newer Jobwick; upgrade the SDK".into());
    }
    let mut seed = [0; 32];
    hex::decode_to_slice(&recording.seed, &mut seed)?;
    let (attempt, settings) = (recording.attempt, &recording.settings);
    let context = json!({ "id": job.id, "job": job.job, "previous": job.previous, "attempt": attempt, "max_attempts": settings["attempts"], "vars": settings["vars"] });
    Ok((
        Harness {
            context,
            dice: ChaCha12Rng::from_seed(seed),
            recording: Some(recording),
            ..Harness::default()
        },
        job.payload,
    ))
}

/// A secret stands as its name, which the handler may have encoded. A masked value stands for
/// any one value.
fn same(recorded: &Value, made: &Value) -> bool {
    let (Some(recorded), Some(made)) = (recorded.as_str(), made.as_str()) else {
        return recorded == made;
    };
    let pieces = |text: &str| {
        let codes = [("%24", "$"), ("%7B", "{"), ("%7D", "}"), ("%3A", ":"), ("%2F", "/")];
        let plain = codes.iter().fold(text.to_owned(), |text, (code, c)| text.replace(code, c));
        plain.split(['/', '?', '&', '=']).map(str::to_owned).collect::<Vec<_>>()
    };
    let (recorded, made) = (pieces(recorded), pieces(made));
    recorded.len() == made.len()
        && recorded.iter().zip(&made).all(|(old, new)| old == new || old.contains("JOBWICKMASKED"))
}

/// Whether the recorded `old` is a `call` with the fields of `request`.
fn fits(old: &Value, call: &str, request: &Value) -> bool {
    let mut fields = request.as_object().into_iter().flatten();
    old["call"] == call && fields.all(|(field, made)| same(&old["request"][field], made))
}

/// Whether a recorded HTTP call left its response's body unread. `send` asks the host to discard
/// it. `send_all` and `download` stop after the head, which is then the call's last event.
fn discarded_body(old: &Value) -> bool {
    let last_event = old["events"].as_array().and_then(|events| events.last());
    old["request"]["discard_body"] == true || last_event.is_some_and(|event| event[1] == "head")
}

pub(super) fn body_was_discarded(method: &str, url: &str) -> String {
    format!("the handler now wants the body of {method} {url}, which the recorded call discarded")
}

/// Bytes, as a script or a recording has them.
#[derive(serde::Deserialize)]
#[serde(untagged)]
pub(super) enum Body {
    Text(String),
    Bytes(Vec<u8>),
    Encoded { base64: String },
}

impl Body {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Encoded { base64 } => {
                BASE64_STANDARD.decode(base64).expect("a recorded body is base64")
            }
        }
    }
}

impl Recording {
    /// For a call that is recorded only if it has failed.
    pub fn refusal(&mut self, call: &str, request: &Value) -> Result<(), Failure> {
        let index = self.calls.iter().position(|old| fits(old, call, request));
        index.map_or(Ok(()), |index| self.take(index, call, request).map(drop))
    }

    pub fn next_time(&mut self) -> Option<Duration> {
        self.times.pop_front().map(Duration::from_millis)
    }

    /// `request` has the fields that tell one call of its kind from another.
    pub fn answer(&mut self, call: &str, request: &Value) -> Result<Value, Failure> {
        let index = self.find(call, request);
        self.take(index, call, request)
    }

    /// A request is known by its method and URL. If the recorded call discarded the response's
    /// body, the answer's `body` is null, and it cannot serve a request that `needs_body`.
    pub fn answer_http(
        &mut self,
        method: &str,
        url: &str,
        needs_body: bool,
    ) -> Result<Value, Failure> {
        let request = json!({ "method": method, "url": url });
        let mut index = self.find("http", &request);
        if needs_body {
            let has_body = |old: &Value| fits(old, "http", &request) && !discarded_body(old);
            let found = self.calls.iter().position(has_body);
            index = found.unwrap_or_else(|| panic!("{}", body_was_discarded(method, url)));
        }
        let is_discarded = discarded_body(&self.calls[index]);
        let mut response = self.take(index, "http", &request)?;
        if is_discarded {
            response["body"] = Value::Null;
        }
        Ok(response)
    }

    /// The place of the first unused call that fits.
    fn find(&self, call: &str, request: &Value) -> usize {
        self.calls.iter().position(|old| fits(old, call, request)).unwrap_or_else(|| {
            panic!("the handler went past the recording, and would call {call} {request}")
        })
    }

    /// Uses up the call at `index`, and gives its answer.
    fn take(&mut self, index: usize, call: &str, request: &Value) -> Result<Value, Failure> {
        let mut answer = self.calls.remove(index)["answer"].take();
        assert!(
            !answer.is_null(),
            "in the recording, the job timed out in this call: {call} {request}"
        );
        let text = |field: &str| answer["error"][field].as_str().unwrap_or_default().to_owned();
        if answer.get("error").is_some() {
            return Err(Failure { kind: text("kind"), message: text("message") });
        }
        Ok(answer["ok"].take())
    }
}

#[test]
fn a_masked_url_answers_the_same_url_and_no_other() {
    for (recorded, made, expected) in [
        ("${BASE}/orders?key=${KEY}", "${BASE}/orders?key=%24%7BKEY%7D", true),
        ("${BASE}/orders", "${BASE}/v2/orders", false),
        ("/x?token=JOBWICKMASKED", "/x?token=abc", true),
        ("/x?token=JOBWICKMASKED", "/x?token=abc&format=2", false),
    ] {
        assert_eq!(same(&json!(recorded), &json!(made)), expected, "{made}");
    }
}
