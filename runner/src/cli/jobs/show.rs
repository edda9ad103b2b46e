//! `jobwick jobs show`

use std::fmt::Display;

use anyhow::Result;

use crate::admin::Admin;
use crate::cli::Context;
use crate::cli::output::{Table, indented, json_line, say, say_attempt, whole_if_small};
use crate::engine::{JobDetail, JobView, StepView};
use crate::job::State;
use crate::limits::shorten;
use crate::time::Period;

/// Show a job: its state and the reason, its payload, result, steps and attempts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick jobs show 019b76da3e0a7c1e8f3b5a0c9d2e4f61")]
pub struct Args {
    id: String,
}

pub async fn run(cx: &Context, admin: &Admin, args: Args) -> Result<()> {
    print_job(cx, admin, &admin.job(&args.id).await?).await
}

fn field(name: &str, value: Option<impl Display>) -> Result<()> {
    let label = format!("{name}:");
    value.map_or(Ok(()), |value| say(format_args!("{label:<10}{}", indented(value))))
}

fn print_steps(steps: &[StepView], count: usize) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    match count - steps.len() {
        0 => say("\nSteps:")?,
        earlier => say(format_args!("\nSteps, after {earlier} earlier ones:"))?,
    }
    let mut table = Table::new(&["STARTED", "STEP", "STATE", "TOOK", "DETAIL"]);
    for step in steps {
        let took = step.ended.map(|ended| Period::rounded(ended - step.started).to_string());
        let detail = shorten(&step.detail().unwrap_or_default(), 100);
        table.row(&[&step.started, step, &step.state, &took.unwrap_or_default(), &detail])?;
    }
    table.flush()
}

pub async fn print_job(cx: &Context, admin: &Admin, detail: &JobDetail) -> Result<()> {
    if cx.json {
        return json_line(&admin.in_full(detail.clone()).await?);
    }
    let JobDetail { job, history, steps, step_count, children, earlier_runs, namesakes } = detail;
    field("Id", Some(&job.id))?;
    field("Job", Some(&job.job))?;
    field("State", Some(job.state))?;
    field("Reason", job.reason.as_ref())?;
    field("Until", job.until)?;
    field("Progress", job.progress)?;
    field("Worker", job.worker.as_ref())?;
    field("Accepted", Some(job.accepted))?;
    field("Started", job.started)?;
    field("Ended", job.ended)?;
    field("Attempts", Some(job.attempts))?;
    let lost = || format!("{} whose worker never reported; each may have run in part", job.lost);
    field("Lost", (job.lost > 0).then(lost))?;
    field("Payload", Some(whole_if_small(&job.payload)))?;
    field("Result", job.result.as_ref().map(whole_if_small))?;
    field("Error", job.error.as_ref())?;
    field("Unique", job.unique.as_ref())?;
    field("Group", job.group.as_ref())?;
    field("Chain", Some(job.chain.join(", ")).filter(|chain| !chain.is_empty()))?;
    field("Batch", job.batch.as_ref())?;
    field("Schedule", job.schedule.as_ref())?;
    field("Parent", job.parent.as_ref())?;
    match children.count {
        0 => {}
        1..=3 => field("Children", Some(children.ids.join(", ")))?,
        count => field(
            "Children",
            Some(format!("{count}; list them with: jobwick jobs list --parent {}", job.id)),
        )?,
    }
    print_steps(steps, *step_count)?;
    history.iter().try_for_each(say_attempt)?;
    for run in earlier_runs.iter().rev() {
        say(format_args!(
            "\nAn earlier run, accepted at {}, {} at {}",
            run.accepted, run.state, run.ended
        ))?;
        field(
            "Payload",
            Some(&run.payload).filter(|old| old.get() != job.payload.get()).map(whole_if_small),
        )?;
        field("Error", run.error.as_ref())?;
        run.history.iter().try_for_each(say_attempt)?;
    }
    for JobView { job, state, accepted, .. } in namesakes {
        say(format_args!("\nAnother job has this id: {job}, accepted at {accepted}, {state}"))?;
    }
    if job.state == State::Failed {
        say(format_args!("\nSee its recorded calls with: jobwick failed show {}", job.id))?;
    }
    Ok(())
}
