//! `jobwick run`

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output::{Reported, json_line, note, say};
use super::send::read_payload;
use super::{Context, usage};
use crate::app::Secrets;
use crate::job::{Envelope, Fault, Json, LogLine, Outcome, Topic};
use crate::limits;
use crate::sandbox::Runtime;
use crate::time::Period;

/// Run one attempt of a job here, with no queue
///
/// Its calls are real. Jobs that it enqueues are listed and not sent, and it stops at its first wait.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick run check-url '{\"id\": 1, \"url\": \"https://example.com\"}'"
)]
pub struct Args {
    /// The job type
    job: String,
    /// JSON, or - for standard input [default: {}]
    #[arg(allow_negative_numbers = true)]
    payload: Option<String>,
}

#[derive(Serialize)]
struct Ran<'a> {
    outcome: &'static str,
    result: Option<&'a Json>,
    error: Option<&'a Fault>,
    fuel: u64,
    memory: usize,
    millis: f64,
    logs: &'a [LogLine],
    follow_ups: Vec<FollowUp<'a>>,
    events: Vec<Event<'a>>,
    /// What it would be suspended for.
    wait: Option<String>,
}

#[derive(Serialize)]
struct Event<'a> {
    event: &'a str,
    key: &'a str,
    payload: &'a Json,
}

#[derive(Serialize)]
struct FollowUp<'a> {
    job: &'a str,
    payload: &'a Json,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let (project, payload) =
        (cx.project(Secrets::Optional).await?, read_payload(args.payload.as_deref())?);
    let job = project.config.job(&args.job).map_err(|unknown| usage(unknown.message))?.clone();
    let project = project.with_secrets_of(&job).await?;
    let job = project.config.jobs[&job.name].clone();
    let entries = [(job.name.clone(), project.entry(&Runtime::on_demand()?, &job).await?)].into();
    // Only the cache and the steps are in the backend, so other jobs need no login to it.
    let scratch = tempfile::tempdir()?;
    let engine = match job.once || !job.cache.is_empty() {
        true => project.engine(entries).await?,
        false => project.scratch_engine(entries, scratch.path())?,
    };
    let envelope = Arc::new(Envelope::new(&job.name, payload, engine.now()));
    let report = engine.setup().sandbox.run(engine.invocation(job, envelope)).await;

    let suspension = match &report.outcome {
        Outcome::Suspend(suspension) => Some(suspension),
        _ => None,
    };
    let held = report.effects.follow_ups.iter().map(|next| &next.envelope);
    let (events, jobs): (Vec<_>, Vec<_>) = held.partition(|next| next.is_signal());
    let jobs =
        jobs.into_iter().chain(suspension.iter().flat_map(|suspension| &suspension.children));
    let follow_ups = jobs.map(|next| FollowUp { job: &next.job, payload: &next.payload });
    let events = events.into_iter().filter_map(|event| {
        let Topic { name, key } = event.topic()?;
        Some(Event { event: name, key, payload: &event.payload })
    });
    let wait = suspension.map(|suspension| format!("it {}", suspension.wait));
    let ran = Ran {
        outcome: report.outcome.name(),
        result: if let Outcome::Ok(result) = &report.outcome { Some(result) } else { None },
        error: report.outcome.error(),
        fuel: report.usage.fuel,
        memory: report.usage.memory,
        millis: report.usage.millis,
        logs: &report.logs,
        follow_ups: follow_ups.collect(),
        events: events.collect(),
        wait: wait.map(|wait| project.config.secrets.text(&wait)),
    };
    if cx.json {
        json_line(&ran)?;
    } else {
        ran.logs.iter().for_each(|line| note(format_args!("{}: {}", line.level, line.message)));
        ran.follow_ups.iter().for_each(|next| {
            note(format_args!(
                "would enqueue {} {}",
                next.job,
                limits::shorten(next.payload.get(), 200)
            ))
        });
        ran.events
            .iter()
            .for_each(|sent| note(format_args!("would send the event {}", sent.event)));
        note(format_args!(
            "{} in {:.1} ms, with {} fuel and {} of memory",
            ran.outcome,
            ran.millis,
            ran.fuel,
            limits::bytes(ran.memory)
        ));
        match &report.outcome {
            Outcome::Ok(result) => say(result)?,
            Outcome::Snooze(wait) => say(format_args!("snoozed for {}", Period::rounded(*wait)))?,
            Outcome::Suspend(_) => say(format_args!(
                "{}; to run it to its end, use `jobwick send --wait` and a worker",
                ran.wait.as_deref().unwrap_or_default()
            ))?,
            Outcome::Retry { error, .. } | Outcome::Permanent(error) => say(error)?,
        }
    }
    ensure!(ran.error.is_none(), Reported);
    Ok(())
}
