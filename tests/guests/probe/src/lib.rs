//! Handlers with one behaviour each, for the tests.

pub mod data;
mod timed;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use jobwick_sdk::sql::Database;
use jobwick_sdk::{BatchEnded, Context, Error, Mail, Page};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub fn facts(cx: &Context, (): ()) -> Result<Value, Error> {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    cx.log("hello");
    Ok(json!({
        "id": cx.job_id(),
        "job": cx.job_type(),
        "attempt": cx.attempt(),
        "var": cx.var("colour"),
        "now": cx.now().duration_since(std::time::UNIX_EPOCH)?.as_secs(),
        "random": cx.random_u64(),
        "earlier_calls": CALLS.fetch_add(1, Ordering::Relaxed),
    }))
}

#[derive(Deserialize)]
pub struct Fetch {
    url: String,
    #[serde(default)]
    headers: Vec<(String, String)>,
    body: Option<String>,
}

pub fn fetch(cx: &Context, fetch: Fetch) -> Result<Value, Error> {
    let url = fetch.url.replace("KEY", cx.var("key").unwrap_or_default());
    cx.log(format_args!("fetching {url}"));
    let request = match fetch.body {
        Some(body) => cx.http().post(url).body(body),
        None => cx.http().get(url),
    };
    let response = fetch.headers.iter().fold(request, |r, (k, v)| r.header(k, v)).send()?;
    if response.status() >= 400 {
        return Err(Error::permanent(format!("{}: {}", response.url(), response.text()?)));
    }
    Ok(json!({ "status": response.status(), "body": response.text()? }))
}

pub fn chatter(cx: &Context, lines: u32) -> Result<(), Error> {
    let line = "x".repeat(1000);
    (0..lines).for_each(|n| cx.log(format_args!("{n} {line}")));
    Ok(())
}

pub fn bloat(_: &Context, bytes: usize) -> Result<String, Error> {
    Ok("x".repeat(bytes))
}

pub fn dice(cx: &Context, (): ()) -> Result<(), Error> {
    Err(Error::permanent(format!("rolled {} at {:?}", cx.random_u64(), cx.now())))
}

#[derive(Deserialize)]
pub struct Spawn {
    job: String,
    #[serde(default)]
    payload: Value,
    count: Option<u32>,
    delay: Option<u64>,
    unique: Option<String>,
    #[serde(default)]
    chain: Vec<String>,
    #[serde(default)]
    fail: bool,
}

pub fn spawn(cx: &Context, spawn: Spawn) -> Result<Vec<String>, Error> {
    let ids = (0..spawn.count.unwrap_or(1)).map(|_| {
        let mut job = cx.job(&spawn.job, &spawn.payload);
        if let Some(seconds) = spawn.delay {
            job = job.delay(Duration::from_secs(seconds));
        }
        if let Some(key) = &spawn.unique {
            job = job.unique(key);
        }
        spawn.chain.iter().fold(job, |job, next| job.chain(next)).enqueue()
    });
    let ids = ids.collect::<Result<_, _>>()?;
    if spawn.fail { Err(Error::permanent("failed after enqueueing")) } else { Ok(ids) }
}

#[derive(Deserialize)]
pub struct Hop {
    left: Option<u32>,
    ping: Option<String>,
}

/// Enqueues itself `left` more times and then pings; without `left`, forever.
pub fn hop(cx: &Context, hop: Hop) -> Result<(), Error> {
    match (hop.left, &hop.ping) {
        (Some(0), Some(url)) => cx.http().get(url).send().map(drop),
        (left, ping) => {
            let next = json!({ "left": left.map(|n| n - 1), "ping": ping });
            cx.enqueue(cx.job_type(), &next).map(drop)
        }
    }
}

/// Fans out `double` over the numbers 1 to `data`, ten a page.
pub fn walk(cx: &Context, mut page: Page<u64, u64>) -> Result<(), Error> {
    let batch = page.batch(|| cx.batch("numbers").then("sum").open())?;
    let rows: Vec<_> = (page.after.unwrap_or(0) + 1..=page.data.unwrap_or(0)).take(10).collect();
    for row in &rows {
        batch.add("double", row)?;
    }
    page.next(cx, rows.last().copied())
}

pub fn double(_: &Context, number: u64) -> Result<u64, Error> {
    Ok(number * 2)
}

pub fn sum(cx: &Context, ended: BatchEnded) -> Result<(), Error> {
    let mut sum = 0;
    for member in ended.members() {
        sum += member?.result::<Option<u64>>()?.flatten().unwrap_or(0);
    }
    post(cx, json!({ "total": ended.total, "failed": ended.failed, "sum": sum }))
}

/// Posts its payload to the `sink` var.
pub fn post(cx: &Context, payload: Value) -> Result<(), Error> {
    cx.http().post(cx.require_var("sink")?).json(&payload).send()?.error_for_status().map(drop)
}

#[derive(Deserialize)]
pub struct Quote {
    price: String,
}

/// Reads a price in whole units only: the bug that the `mended` guest fixes.
pub fn price(cx: &Context, url: String) -> Result<u64, Error> {
    let quote: Quote = cx.http().get(url).send()?.json()?;
    Ok(quote.price.parse::<u64>()? * 100)
}

#[derive(Deserialize)]
pub struct Script {
    statements: Vec<(String, Vec<Box<RawValue>>)>,
    /// `commit`, `error`, `panic` or `spin`: runs the statements in a transaction that ends so.
    ending: Option<String>,
}

/// Returns the rows of the last statement.
pub fn sql(cx: &Context, script: Script) -> Result<Vec<BTreeMap<String, Box<RawValue>>>, Error> {
    let run = |db: &Database| {
        let rows = script
            .statements
            .iter()
            .try_fold(Vec::new(), |_, (statement, parameters)| db.query(statement, parameters))?;
        match script.ending.as_deref() {
            Some("error") => Err(Error::permanent("gave up")),
            Some("panic") => panic!("in a transaction"),
            Some("spin") => loop {
                std::hint::black_box(());
            },
            _ => Ok(rows),
        }
    };
    let db = cx.sql(cx.var("database").unwrap_or("app"));
    if script.ending.is_some() { db.transaction(run) } else { run(&db) }
}

#[derive(Deserialize)]
pub struct Letter {
    to: String,
    subject: String,
    from: Option<String>,
}

pub fn mail(cx: &Context, letter: Letter) -> Result<(), Error> {
    let mail =
        cx.mail().to(letter.to).subject(letter.subject).text("Plain é").html("<b>Bold</b>").attach(
            "a.bin",
            "application/octet-stream",
            [0, 255],
        );
    letter.from.into_iter().fold(mail, Mail::from).send()
}

/// Each step is a verb, a key and a value. Returns what each gave.
pub fn cache(cx: &Context, steps: Vec<(String, String, Value)>) -> Result<Vec<Value>, Error> {
    let (cache, ttl) = (cx.cache("shared"), Duration::from_secs(60));
    let step = |(verb, key, value): (String, String, Value)| match &*verb {
        "set" => cache.set(&key, &value, ttl).map(Value::from),
        "delete" => cache.delete(&key).map(Value::from),
        "add" => cache.increment(&key, value.as_i64().unwrap_or(1), ttl).map(Value::from),
        "remember" => cache.remember(&key, ttl, || Ok(value)),
        "once" => cx.once(&key, || Ok(value)),
        "secret" => cx.secret(&key).map(Value::from),
        _ => cache.get::<Value>(&key).map(Value::from),
    };
    steps.into_iter().map(step).collect()
}

/// One thing for `perform` to do.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Asks for a URL. 202 means to snooze, 204 to skip the next action, and an error to retry.
    Ask(String),
    /// Posts to a URL.
    Post(String),
    Enqueue {
        job: String,
        payload: Value,
        group: Option<String>,
        batch: Option<String>,
        unique: Option<String>,
    },
    /// Opens a batch with this `then`, adds a `double` of each number, and seals it.
    Batch(String, Vec<u64>),
    Once(String, Vec<Action>),
    /// A name and milliseconds.
    Sleep(String, u64),
    Wait {
        event: String,
        key: Option<String>,
        timeout: Option<u64>,
    },
    /// With `handle`, a child's error is noted and the job goes on.
    Call {
        name: String,
        job: String,
        payloads: Vec<Value>,
        timeout: Option<u64>,
        #[serde(default)]
        handle: bool,
    },
    Emit {
        event: String,
        key: String,
        payload: Value,
    },
    /// Runs a statement on the database `app`.
    Sql(String),
}

/// Like `perform`, and returns what its waits and calls have given.
pub fn flow(cx: &Context, actions: Vec<Action>) -> Result<Vec<Value>, Error> {
    let mut answers = Vec::new();
    act(cx, actions, &mut answers).map(|()| answers)
}

/// Takes this many `once` steps, or sleeps for a moment as often, and then sleeps `rest` milliseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    steps: u32,
    sleeps: u32,
    rest: u64,
}

pub fn stepper(cx: &Context, Plan { steps, sleeps, rest }: Plan) -> Result<u64, Error> {
    let mut sum = 0;
    for step in 0..steps {
        sum += cx.once(&format!("step {step}"), || Ok(u64::from(step)))?;
    }
    (0..sleeps).try_for_each(|_| cx.sleep("moment", Duration::from_millis(1)))?;
    if rest > 0 {
        cx.sleep("rest", Duration::from_millis(rest))?;
    }
    Ok(sum)
}

pub fn perform(cx: &Context, actions: Vec<Action>) -> Result<(), Error> {
    act(cx, actions, &mut Vec::new())
}

fn act(cx: &Context, actions: Vec<Action>, answers: &mut Vec<Value>) -> Result<(), Error> {
    let mut actions = actions.into_iter();
    while let Some(action) = actions.next() {
        match action {
            Action::Ask(url) => match cx.http().get(url).send()?.error_for_status()?.status() {
                202 => return Err(Error::snooze(Duration::from_secs(1))),
                204 => drop(actions.next()),
                _ => {}
            },
            Action::Post(url) => drop(cx.http().post(url).send()?.error_for_status()?),
            Action::Enqueue { job, payload, group, batch, unique } => {
                let mut job = cx.job(&job, &payload);
                if let Some(key) = unique {
                    job = job.unique(&key);
                }
                if let Some(group) = group {
                    job = job.group(&group);
                }
                if let Some(batch) = batch {
                    job = job.in_batch(&serde_json::from_value(batch.into())?);
                }
                job.enqueue()?;
            }
            Action::Batch(then, numbers) => {
                let batch = cx.batch("numbers").then(&then).open()?;
                numbers.iter().try_for_each(|number| batch.add("double", number).map(drop))?;
                batch.seal()?;
            }
            Action::Once(key, inside) => cx.once(&key, || perform(cx, inside))?,
            Action::Sleep(name, millis) => cx.sleep(&name, Duration::from_millis(millis))?,
            Action::Wait { event, key, timeout } => {
                let mut event = cx.event(&event).key(key.unwrap_or_default());
                if let Some(millis) = timeout {
                    event = event.timeout(Duration::from_millis(millis));
                }
                answers.push(event.wait()?.unwrap_or(json!("timed out")));
            }
            Action::Call { name, job, payloads, timeout, handle } => {
                let mut call = cx.calling(&name, &job);
                if let Some(millis) = timeout {
                    call = call.timeout(Duration::from_millis(millis));
                }
                for outcome in call.each(payloads)? {
                    answers.push(match outcome {
                        Err(error) if handle => json!({ "error": error.kind() }),
                        outcome => outcome?,
                    });
                }
            }
            Action::Emit { event, key, payload } => cx.event(&event).key(key).emit(&payload)?,
            Action::Sql(statement) => drop(cx.sql("app").execute(&statement, ())?),
        }
    }
    Ok(())
}

#[derive(Deserialize, serde::Serialize, schemars::JsonSchema)]
pub struct Cells {
    integer: Option<i64>,
    number: Option<f64>,
    boolean: Option<bool>,
}

pub fn cells(_: &Context, cells: Cells) -> Result<Cells, Error> {
    Ok(cells)
}

#[derive(Deserialize, serde::Serialize, schemars::JsonSchema)]
pub struct Order {
    order_id: u32,
    note: Option<String>,
    paid: Option<bool>,
}

pub fn typed(_: &Context, order: Order) -> Result<Order, Error> {
    Ok(order)
}

/// Counts the primes below `limit`: a tight loop.
pub fn sieve(_: &Context, limit: usize) -> Result<usize, Error> {
    let mut composite = vec![false; limit];
    let mut count = 0;
    for n in 2..limit {
        if !composite[n] {
            count += 1;
            (n.saturating_mul(n)..limit).step_by(n).for_each(|multiple| composite[multiple] = true);
        }
    }
    Ok(count)
}

/// Writes and reads a document `rounds` times.
pub fn reparse(_: &Context, rounds: usize) -> Result<usize, Error> {
    let mut document: Value = (0..200)
        .map(|n| json!({ "id": n, "name": format!("item {n}"), "tags": ["a", "b"], "price": 1.5 }))
        .collect();
    for _ in 0..rounds {
        document = serde_json::from_str(&document.to_string())?;
    }
    Ok(document.to_string().len())
}

jobwick_sdk::export!(
    facts,
    fetch,
    chatter,
    bloat,
    dice,
    spawn,
    hop,
    walk,
    double,
    sum,
    post,
    price,
    sql,
    mail,
    cache,
    perform,
    flow,
    stepper,
    #[schema]
    cells,
    #[schema]
    typed,
    sieve,
    reparse,
    data::files,
    data::rows,
    data::large,
    timed::flaky,
    timed::insert,
    timed::tally
);
