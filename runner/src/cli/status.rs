//! `jobwick status`

use std::time::Duration;

use anyhow::Result;

use super::Context;
use super::output::{Table, count, json_line, print, say};
use crate::admin::Overview;
use crate::backend::Counts;
use crate::engine::{Pausable, StateCounts};
use crate::time::Period;

fn by_job(counts: &Counts) -> String {
    counts.iter().map(|(job, count)| format!("{job} {count}")).collect::<Vec<_>>().join(", ")
}

pub async fn run(cx: &Context) -> Result<()> {
    let admin = cx.admin().await?;
    let (overview, now) = (admin.overview().await?, admin.engine.now());
    if cx.json {
        return json_line(&overview);
    }
    let Overview { status, states, unserved, code } = overview;
    let mut queues =
        Table::new(&["QUEUE", "READY", "RUNNING OR RETRYING", "DELAYED", "IN LINE", "OLDEST"]);
    for queue in &status.queues {
        let oldest = queue
            .oldest_seconds
            .map_or("-".into(), |seconds| Period(Duration::from_secs(seconds)).to_string());
        queues.row(&[
            &queue.name,
            &queue.ready,
            &queue.hidden,
            &queue.delayed,
            &queue.waiting,
            &oldest,
        ])?;
    }
    queues.flush()?;

    let StateCounts { scheduled, waiting, running, retrying, sleeping, exact } = states;
    let at_least = if exact { "" } else { "At least " };
    let sleeping = if sleeping > 0 { format!(", {sleeping} sleeping") } else { String::new() };
    print(format_args!(
        "\n{at_least}{scheduled} scheduled, {waiting} waiting, {running} running, {retrying} retrying{sleeping}."
    ))?;
    for queue in
        status.queues.iter().filter(|queue| queue.ready > 0 && unserved.contains(&queue.name))
    {
        say(format_args!(
            "No worker serves the queue {0}.\n  Start one with: jobwick work --queue {0}",
            queue.name
        ))?;
    }
    print(format_args!(
        "{} succeeded in the last hour.",
        count(status.succeeded_last_hour.unsigned_abs(), "job")
    ))?;
    match status.failed.unsigned_abs() {
        0 => print("No failed jobs.")?,
        failed => say(format_args!(
            "{}: {}\n  See them with: jobwick failed list --group",
            count(failed, "failed job"),
            by_job(&status.failed_by_job)
        ))?,
    }
    if !status.waiting.is_empty() {
        print("")?;
    }
    for waiting in &status.waiting {
        let oldest = waiting
            .oldest_seconds
            .map(|seconds| format!(", the oldest for {}", Period(Duration::from_secs(seconds))));
        say(format_args!(
            "{}: {} in line for {}{}.",
            waiting.job,
            count(waiting.count, "job"),
            waiting.cause(),
            oldest.unwrap_or_default()
        ))?;
    }
    for (queue, jobs) in &status.retired_queues {
        say(format_args!(
            "\nThe queue {queue} is not in the config, and holds {}.\n  The next worker that starts moves them to their job types' queues.",
            count(jobs.unsigned_abs(), "job")
        ))?;
    }
    for paused in &status.paused {
        let target = match paused {
            Pausable::Job(name) => name.clone(),
            Pausable::Queue(name) => format!("--queue {name}"),
            Pausable::Schedule(name) => format!("--schedule {name}"),
        };
        say(format_args!("\nThe {paused} is paused.\n  Resume it with: jobwick resume {target}"))?;
    }
    for breaker in &status.breakers {
        let (name, parked) =
            (&breaker.dependency, breaker.parked.values().sum::<i64>().unsigned_abs());
        say(format_args!(
            "\n{name} has been down for {}, and its breaker is open.",
            Period::rounded(now - breaker.since)
        ))?;
        breaker.error.iter().try_for_each(|error| {
            say(format_args!("  Last error: {}", error.message.replace('\n', " ")))
        })?;
        say(format_args!("  {} parked: {}", count(parked, "job"), by_job(&breaker.parked)))?;
        say(format_args!(
            "  They resume by themselves. To run them now, at the cost of their attempts: jobwick resume --dependency {name}"
        ))?;
    }
    for (name, until) in &status.released {
        let left = Period::rounded(*until - now);
        say(format_args!(
            "\nThe breaker of {name} is held closed for another {left}. Jobs that fail on it pay their attempts."
        ))?;
    }
    if !status.schedules.is_empty() {
        print("")?;
    }
    let mut schedules = Table::new(&["SCHEDULE", "JOB", "CRON", "ZONE", "NEXT FIRING"]);
    for schedule in &status.schedules {
        let next = schedule
            .next
            .map_or("never".into(), |next| format!("{next} (in {})", Period::rounded(next - now)));
        let next = if schedule.paused { "paused".into() } else { next };
        schedules.row(&[
            &schedule.name,
            &schedule.job,
            &schedule.cron,
            &schedule.timezone,
            &next,
        ])?;
    }
    schedules.flush()?;
    super::release::print_code(&code)
}
