//! The handler of tests/harness-cases.json.

use std::io::Read;
use std::time::Duration;

use anyhow::Context as _;
use jobwick_sdk::{Context, Error, ErrorContext};
use serde::Deserialize;
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
pub struct Attempt {
    steps: Vec<Value>,
}

/// Its errors go through `anyhow`, which must not change their outcome.
pub fn act(cx: &Context, attempts: Vec<Attempt>) -> anyhow::Result<Vec<Value>> {
    let attempt = attempts.get(cx.attempt() as usize - 1).context("no such attempt")?;
    follow(cx, &attempt.steps).context("in a step")
}

fn follow(cx: &Context, steps: &[Value]) -> Result<Vec<Value>, Error> {
    steps.iter().map(|step| take(cx, step)).collect()
}

fn take(cx: &Context, step: &Value) -> Result<Value, Error> {
    let text = step[1].as_str().unwrap_or_default();
    let get = || cx.http().get(text.replace("@site", cx.var("site").unwrap_or_default()));
    let cache = cx.cache("notes");
    Ok(match step[0].as_str().unwrap_or_default() {
        "var" => json!(cx.var(text)),
        "secret" => json!(cx.secret(text)?.len()),
        "attempt" => json!(cx.attempt()),
        "get" => {
            let response = get().send()?;
            json!([response.status(), response.text()?])
        }
        "fetch" => {
            let (mut download, mut body) = (get().download()?, String::new());
            download.read_to_string(&mut body)?;
            json!([download.head().status(), body])
        }
        "check" => json!(get().send()?.error_for_status()?.status()),
        "cache.get" => json!(cache.get::<Value>(text)?),
        "cache.set" => json!(cache.set(text, &step[2], HOUR)?),
        "cache.delete" => json!(cache.delete(text)?),
        "cache.increment" => json!(cache.increment(text, step[2].as_i64().unwrap_or(0), HOUR)?),
        "once" => json!(cx.once(text, || follow(cx, step[2].as_array().context("no steps")?))?),
        "enqueue" => json!(cx.enqueue("note", &step[1]).map(drop)?),
        "mail" => json!(cx.mail().to(text).subject("A note").text("Hello").send()?),
        "progress" => {
            cx.progress(step[1].as_f64().unwrap_or(0.0), step[2].as_f64().unwrap_or(0.0));
            Value::Null
        }
        "retry" => return Err(Error::retry(text)),
        _ => return Err(Error::permanent(text)),
    })
}
