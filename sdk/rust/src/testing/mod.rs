//! Runs a handler in `cargo test`, against scripted answers and with no runner.
//!
//! ```
//! use jobwick_sdk::testing::{Harness, Outcome};
//! use jobwick_sdk::{Context, Error};
//! use serde_json::json;
//!
//! fn greet(cx: &Context, user: u64) -> Result<(), Error> {
//!     let address: String = cx.http().get(format!("https://crm.test/{user}")).send()?.json()?;
//!     cx.mail().to(address).subject("Hello").send()
//! }
//!
//! let run = Harness::new().http("GET", "https://crm.test/7", 200, r#""a@example.com""#).run(greet, 7);
//! assert_eq!(run.outcome, Outcome::Ok(json!(null)));
//! assert_eq!(run.mails[0]["to"], json!(["a@example.com"]));
//! ```
//!
//! An HTTP request or a query that has no scripted answer panics. The harness knows no grants and
//! no limits; `jobwick run` checks those.

mod files;
mod held;
pub(crate) mod host;
mod recording;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use rand::SeedableRng;
use rand::rngs::ChaCha12Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Context, Error, Level, bindings};
use host::types::Failure;
use waits::Halt;
pub use waits::{Called, Emitted};

/// The runner's default.
const ATTEMPTS: u64 = 10;

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// With its result.
    Ok(Value),
    /// With its message.
    Retry(String),
    /// With its message.
    Permanent(String),
    /// With its wait.
    Snooze(Duration),
    /// With what it waits for, which nothing has supplied. Another run goes on from there.
    Sleeping(String),
}

/// An HTTP request that the handler made.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// A statement that the handler ran.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Statement {
    pub database: String,
    pub statement: String,
    pub parameters: Value,
}

/// A follow-up job.
#[derive(Debug, Clone, PartialEq)]
pub struct Enqueued {
    /// Its type.
    pub job: String,
    /// Its payload.
    pub payload: Value,
    /// Such as `delay_ms`, `unique` and `batch`.
    pub options: Value,
}

/// What one attempt did.
#[derive(Debug, Clone)]
pub struct Run {
    /// How it ended.
    pub outcome: Outcome,
    /// Its log.
    pub logs: Vec<(Level, String)>,
    /// The `done` and `total` of each call of [`Context::progress`] that the runner would accept.
    pub progress: Vec<(f64, f64)>,
    /// Its HTTP requests.
    pub requests: Vec<Request>,
    /// Its SQL, with `BEGIN`, `COMMIT` and `ROLLBACK`.
    pub statements: Vec<Statement>,
    /// Each has `to`, `cc`, `bcc`, `subject`, `text`, `html` and the names of its `attachments`.
    pub mails: Vec<Value>,
    /// Sent at a success or a suspension, as in the runner. Those of earlier attempts' steps come first.
    pub enqueued: Vec<Enqueued>,
    /// The batches that it sealed.
    pub sealed: Vec<String>,
    /// The events that it sent.
    pub events: Vec<Emitted>,
    /// The jobs that it called.
    pub calls: Vec<Called>,
    /// The names of the steps that it finished, in their order.
    pub steps: Vec<String>,
}

/// An answer that waits for its call.
struct Scripted {
    /// Such as `http`.
    call: &'static str,
    /// The method and URL, or the database and a part of the statement.
    asks: [String; 2],
    answer: Result<Value, Failure>,
}

/// One job's world. The cache, the files and the steps last from one [`Harness::run`] to the next,
/// and the attempt number rises after each failure.
pub struct Harness {
    context: Value,
    now: Duration,
    dice: ChaCha12Rng,
    secrets: BTreeMap<String, String>,
    script: Vec<Scripted>,
    /// By namespace and key: JSON, and when it expires.
    cache: BTreeMap<(String, String), (String, Duration)>,
    steps: BTreeMap<String, String>,
    waits: waits::Waits,
    held: held::Held,
    members: Vec<Value>,
    transfers: host::transfers::Transfers,
    streams: Vec<host::sql::Stream>,
    files: files::Files,
    recording: Option<recording::Recording>,
}

impl Default for Harness {
    fn default() -> Self {
        Self {
            context: json!({ "id": "test-job", "job": "test", "attempt": 1, "max_attempts": ATTEMPTS, "vars": {} }),
            now: Duration::from_secs(1_800_000_000),
            dice: ChaCha12Rng::from_seed([0; 32]),
            secrets: BTreeMap::new(),
            script: Vec::new(),
            cache: BTreeMap::new(),
            steps: BTreeMap::new(),
            waits: waits::Waits::default(),
            held: held::Held::default(),
            members: Vec::new(),
            transfers: Default::default(),
            streams: Vec::new(),
            files: Default::default(),
            recording: None,
        }
    }
}

fn unreachable(message: &str) -> Result<Value, Failure> {
    Err(Failure { kind: "error".into(), message: message.into() })
}

impl Harness {
    /// A job with the id `test-job`, on its first attempt, with a fixed clock and fixed dice.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the job's type.
    pub fn job_type(&mut self, name: &str) -> &mut Self {
        self.context["job"] = name.into();
        self
    }

    /// Sets an entry of `vars`.
    pub fn var(&mut self, name: &str, value: &str) -> &mut Self {
        self.context["vars"][name] = value.into();
        self
    }

    /// Sets the result of the job before this one in a chain.
    pub fn previous(&mut self, result: impl Serialize) -> &mut Self {
        self.context["previous"] = json!(result);
        self
    }

    /// Grants a secret.
    pub fn secret(&mut self, name: &str, value: &str) -> &mut Self {
        self.secrets.insert(name.into(), value.into());
        self
    }

    /// Sets the clock.
    pub fn now(&mut self, time: SystemTime) -> &mut Self {
        self.now = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self
    }

    /// Moves the clock on.
    pub fn advance(&mut self, by: Duration) -> &mut Self {
        self.now += by;
        self
    }

    fn expect(
        &mut self,
        call: &'static str,
        asks: [&str; 2],
        answer: Result<Value, Failure>,
    ) -> &mut Self {
        self.script.push(Scripted { call, asks: asks.map(str::to_owned), answer });
        self
    }

    /// Answers a request. Several answers for one request are given in turn, and the last repeats.
    pub fn http(
        &mut self,
        method: &str,
        url: &str,
        status: u16,
        body: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.http_with_headers(method, url, status, &[], body)
    }

    /// Like [`Harness::http`], with response headers.
    pub fn http_with_headers(
        &mut self,
        method: &str,
        url: &str,
        status: u16,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.expect(
            "http",
            [method, url],
            Ok(json!({ "status": status, "url": url, "headers": headers, "body": body.as_ref() })),
        )
    }

    /// Makes a request fail as a network fault does.
    pub fn http_down(&mut self, method: &str, url: &str) -> &mut Self {
        self.expect("http", [method, url], unreachable("connection refused"))
    }

    /// Answers the statements that contain `part`. `rows` is a JSON array of objects, and its
    /// length is also the number of rows changed.
    pub fn sql(&mut self, database: &str, part: &str, rows: Value) -> &mut Self {
        let rows: Vec<serde_json::Map<_, _>> =
            serde_json::from_value(rows).expect("`rows` is an array of objects");
        let columns: Vec<_> = rows.iter().take(1).flat_map(|row| row.keys()).collect();
        let cells: Vec<_> = rows
            .iter()
            .map(|row| {
                json!(columns.iter().map(|column| row.get(*column)).collect::<Vec<_>>()).to_string()
            })
            .collect();
        self.expect(
            "sql",
            [database, part],
            Ok(json!({ "columns": columns, "rows": cells, "affected": rows.len() })),
        )
    }

    /// Makes the statements that contain `part` fail as a lost connection does.
    pub fn sql_down(&mut self, database: &str, part: &str) -> &mut Self {
        self.expect("sql", [database, part], unreachable("cannot reach the database"))
    }

    /// Makes the next mail to `address` fail as a lost connection does. Other mail is accepted.
    pub fn mail_down(&mut self, address: &str) -> &mut Self {
        self.expect("mail", [address, ""], unreachable("cannot reach the mail server"))
    }

    /// Puts an entry in the cache.
    pub fn cache(
        &mut self,
        namespace: &str,
        key: &str,
        value: impl Serialize,
        ttl: Duration,
    ) -> &mut Self {
        self.cache
            .insert((namespace.into(), key.into()), (json!(value).to_string(), self.now + ttl));
        self
    }

    /// An entry of the cache, unless it has expired.
    pub fn cached(&self, namespace: &str, key: &str) -> Option<Value> {
        let (value, _) = self
            .cache
            .get(&(namespace.into(), key.into()))
            .filter(|(_, expires)| *expires > self.now)?;
        serde_json::from_str(value).ok()
    }

    /// Adds a member that succeeded to the batch whose end started this job.
    pub fn batch_member(&mut self, payload: impl Serialize, result: impl Serialize) -> &mut Self {
        let id = format!("member-{}", self.members.len() + 1);
        self.members
            .push(json!({ "id": id, "state": "succeeded", "payload": payload, "result": result }));
        self
    }

    /// Runs one attempt. The payload goes through JSON, as it does in the runner. At each wait the
    /// clock skips ahead, and the handler runs again from the top.
    pub fn run<P: DeserializeOwned, R: Serialize, E: Into<Error>>(
        &mut self,
        handler: impl Fn(&Context, P) -> Result<R, E>,
        payload: impl Serialize,
    ) -> Run {
        let payload = serde_json::to_string(&payload).expect("the payload is JSON");
        let mut run = Run::new();
        loop {
            self.waits.visits.clear();
            let returned;
            (returned, run) = host::serving(self, run, || crate::export::call(&handler, &payload));
            run.outcome = match returned {
                Ok(returned) => Outcome::of(returned),
                Err(Halt::End(outcome)) => outcome,
                Err(Halt::Resume) => {
                    self.held.send(&mut run);
                    continue;
                }
            };
            break;
        }
        match run.outcome {
            Outcome::Sleeping(_) => self.held.send(&mut run),
            // A further run is a second delivery, which sends its follow-ups again.
            Outcome::Ok(_) => std::mem::take(&mut self.held).send(&mut run),
            _ => self.held.discard(),
        }
        let number = |name: &str| self.context[name].as_u64().unwrap_or(1);
        let (attempt, last) = (number("attempt"), number("max_attempts"));
        if !run.steps.is_empty() {
            self.context["max_attempts"] = last.max(attempt - 1 + ATTEMPTS).into();
        }
        if matches!(run.outcome, Outcome::Retry(_)) {
            self.context["attempt"] = (attempt + 1).into();
        }
        run
    }
}

impl Outcome {
    fn of(returned: bindings::Outcome) -> Self {
        let message = |details: String| {
            serde_json::from_str::<Value>(&details)
                .ok()
                .and_then(|details| details["message"].as_str().map(str::to_owned))
                .unwrap_or(details)
        };
        match returned {
            bindings::Outcome::Ok(result) => {
                Self::Ok(serde_json::from_str(&result).expect("a result is JSON"))
            }
            bindings::Outcome::Retry(details) => Self::Retry(message(details)),
            bindings::Outcome::Permanent(details) => Self::Permanent(message(details)),
            bindings::Outcome::Snooze(millis) => Self::Snooze(Duration::from_millis(millis)),
        }
    }
}

impl Run {
    fn new() -> Self {
        Self {
            outcome: Outcome::Ok(Value::Null),
            logs: Vec::new(),
            progress: Vec::new(),
            requests: Vec::new(),
            statements: Vec::new(),
            mails: Vec::new(),
            enqueued: Vec::new(),
            sealed: Vec::new(),
            events: Vec::new(),
            calls: Vec::new(),
            steps: Vec::new(),
        }
    }
}

/// Runs a handler against a file from `jobwick failed export --recording`. It panics at a call
/// that the recording cannot answer.
///
/// ```no_run
/// # use jobwick_sdk::testing::{Outcome, replay};
/// # fn check_price(_: &jobwick_sdk::Context, _: ()) -> Result<u64, jobwick_sdk::Error> { Ok(1999) }
/// let run = replay(check_price, &std::fs::read_to_string("tests/decimal-price.json").unwrap());
/// assert_eq!(run.outcome, Outcome::Ok(1999.into()));
/// ```
pub fn replay<P: DeserializeOwned, R: Serialize, E: Into<Error>>(
    handler: impl Fn(&Context, P) -> Result<R, E>,
    file: &str,
) -> Run {
    let (mut harness, payload) = recording::read(file)
        .expect("the file is a recording from `jobwick failed export --recording`");
    harness.run(handler, payload)
}
