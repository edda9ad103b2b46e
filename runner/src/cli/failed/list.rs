//! `jobwick failed list`

use anyhow::Result;

use super::Filters;
use crate::admin::FailureView;
use crate::cli::Context;
use crate::cli::output::{Table, count, json_line, note};
use crate::engine::{Causes, Engine, Filter};
use crate::job::did_you_mean;

/// List failed jobs, by id
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick failed list --job check-url --since 2h --group")]
pub struct Args {
    /// A line for each cause, the most common first
    #[arg(long)]
    group: bool,
    /// At most this many lines
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Start after the job with this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

/// A misspelt filter must not read as good news.
async fn nothing_matches(engine: &Engine, filter: &Filter) -> Result<String> {
    if *filter == Filter::default() {
        return Ok("No failed jobs.".into());
    }
    let counts = engine.failed.counts().await?;
    let misspelt = filter.job.iter().filter(|job| !counts.contains_key(*job));
    let hint: String =
        misspelt.map(|job| did_you_mean(job, counts.keys().map(String::as_str))).collect();
    Ok(format!("No failed job matches, of {} in all{hint}", counts.values().sum::<i64>()))
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let engine = cx.engine().await?;
    let filter = Filter::from(args.filters);
    let mut failures = engine.failed.search(filter.clone(), args.after.map(|id| format!("{id} ~")));
    let (mut left, mut causes) = (args.limit.unwrap_or(usize::MAX), Causes::default());
    let mut table = Table::new(if args.group {
        &["COUNT", "CAUSE", "JOB", "KIND", "ERROR", "EXAMPLE"]
    } else {
        &["ID", "JOB", "FAILED", "ATTEMPTS", "ERROR"]
    });
    while left > 0
        && let page @ [_, ..] = &failures.page().await?[..]
    {
        if args.group {
            page.iter().for_each(|failed| causes.add(failed));
            continue;
        }
        for failed in page.iter().take(left) {
            let (job, failure) = (&failed.job, failed.failure());
            if cx.json {
                json_line(&FailureView::from(&failed.value))?
            } else {
                table.row(&[&job.id, &job.job, &failure.at, &job.state.attempts, &failure.error])?
            }
        }
        left = left.saturating_sub(page.len());
    }
    for cause in causes.ranked().into_iter().take(left) {
        if cx.json {
            json_line(cause)?
        } else {
            table.row(&[
                &cause.count,
                &cause.cause,
                &cause.job,
                &cause.kind,
                &cause.pattern,
                &cause.example,
            ])?
        }
    }
    if causes.others > 0 {
        note(format_args!(
            "There are too many causes to hold: {} are left out. Narrow the list with a filter.",
            count(causes.others, "failure")
        ));
    }
    if cx.json { Ok(()) } else { table.finish(&nothing_matches(&engine, &filter).await?) }
}
