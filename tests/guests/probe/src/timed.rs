//! Handlers that do one small thing each, for the benchmarks.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde_json::Value;

/// Fails its first attempt.
pub fn flaky(cx: &Context, _: Value) -> Result<(), Error> {
    if cx.attempt() == 1 {
        return Err(Error::retry("the first attempt fails"));
    }
    Ok(())
}

pub fn insert(cx: &Context, _: Value) -> Result<(), Error> {
    cx.sql("shop").execute("INSERT INTO events (job) VALUES ($1)", (cx.job_id(),))?;
    Ok(())
}

/// Returns the count so far.
pub fn tally(cx: &Context, _: Value) -> Result<i64, Error> {
    cx.cache("counts").increment("jobs", 1, Duration::from_secs(3600))
}
