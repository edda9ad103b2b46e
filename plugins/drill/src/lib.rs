//! Fails on request, so that an operator can rehearse each failure and see its alert arrive.

use std::hint::black_box;
use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde_json::Value;

fn drill(cx: &Context, payload: Value) -> Result<Value, Error> {
    if let Some(url) = payload["ping"].as_str() {
        cx.http().get(url).send()?.error_for_status()?;
    }
    let message = payload["message"].as_str().unwrap_or("this is a drill");
    match payload["do"].as_str().unwrap_or("ok") {
        "ok" => Ok(payload),
        "fail" => Err(Error::retry(message)),
        "permanent" => Err(Error::permanent(message)),
        "snooze" => Err(Error::snooze(Duration::from_secs(1))),
        "panic" => panic!("{message}"),
        "spin" => loop {
            black_box(());
        },
        "hog" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20).leak());
        },
        "recurse" => Ok(recurse(0).into()),
        other => Err(Error::permanent(format!(
            "`do` is {other:?}; use ok, fail, permanent, snooze, panic, spin, hog or recurse"
        ))),
    }
}

/// Calls itself through a pointer, so that the optimiser cannot make a loop of it.
fn recurse(depth: u64) -> u64 {
    static AGAIN: fn(u64) -> u64 = recurse;
    // SAFETY: the pointer comes from a reference to a static.
    #[allow(unsafe_code)]
    let again = unsafe { std::ptr::read_volatile(&raw const AGAIN) };
    again(depth + 1).rotate_left(1)
}

jobwick_sdk::export!(drill);
