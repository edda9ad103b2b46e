//! `jobwick failed show`

use anyhow::Result;

use crate::admin::FailureDetail;
use crate::cli::Context;
use crate::cli::output::{indented, json_line, say, say_attempt, whole_if_small};
use crate::limits;

pub async fn run(cx: &Context, id: &str) -> Result<()> {
    let admin = cx.admin().await?;
    let failed = admin.failure(id, None).await?;
    if cx.json {
        return json_line(&admin.failure_in_full(&failed).await?);
    }
    let detail = admin.failure_detail(&failed).await?;
    let FailureDetail { failure, original_payload, steps, history, calls, .. } = detail;
    say(format_args!(
        "Id:       {id}\nJob:      {}\nFailed:   {}\nAttempts: {}",
        failure.job, failure.failed_at, failure.attempts
    ))?;
    let payload = whole_if_small(&failure.payload);
    say(format_args!("Error:    {}\nPayload:  {payload}", indented(&failure.error)))?;
    original_payload
        .iter()
        .map(whole_if_small)
        .try_for_each(|payload| say(format_args!("Original: {payload}")))?;
    failure.batch.iter().try_for_each(|batch| say(format_args!("Batch:    {batch}")))?;
    if !steps.is_empty() {
        say(format_args!("Steps:    {}", indented(limits::shorten(&steps.join(", "), 2000))))?;
    }
    history.iter().try_for_each(say_attempt)?;
    let Some(calls) = calls else { return Ok(()) };
    say(format_args!(
        "\nThe last attempt is recorded. Run it again with: jobwick failed replay {id}"
    ))?;
    calls.iter().try_for_each(|call| {
        say(format_args!(
            "  {:>9.1} ms  {} -> {}",
            call.started_ms,
            indented(call.summary()),
            indented(call.result())
        ))
    })
}
