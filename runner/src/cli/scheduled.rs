//! `jobwick scheduled`

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::output::{Table, json_line};
use super::{Context, pause};
use crate::engine::Pausable;
use crate::job::{Json, glimpse};
use crate::limits;
use crate::time::{Period, Time};

/// List or cancel delayed jobs, and fire or pause schedules
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  jobwick scheduled list")]
pub enum Command {
    /// List the delayed jobs, by id
    #[command(after_help = "Example:\n  jobwick scheduled list --job welcome")]
    List {
        /// Only this job type
        #[arg(long)]
        job: Option<String>,
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Cancel delayed jobs that have not started
    #[command(after_help = "Example:\n  jobwick scheduled cancel 019b76da3e0a7c1e8f3b5a0c9d2e4f61")]
    Cancel {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Fire a schedule now, with its payload, and print the job's id
    #[command(after_help = "Example:\n  jobwick scheduled run nightly-totals")]
    Run { name: String },
    /// Skip a schedule's firings until it is resumed
    #[command(after_help = "Example:\n  jobwick scheduled pause nightly-totals")]
    Pause { name: String },
    /// End a schedule's pause. It does not catch up
    #[command(after_help = "Example:\n  jobwick scheduled resume nightly-totals")]
    Resume { name: String },
}

#[derive(Serialize)]
struct Listed<'a> {
    id: &'a str,
    job: &'a str,
    due: Time,
    attempts: u32,
    payload: &'a Json,
}

pub async fn run(cx: &Context, command: Command) -> Result<()> {
    match command {
        Command::List { job, limit } => list(cx, job, limit.unwrap_or(u64::MAX)).await,
        Command::Cancel { ids } => {
            let admin = cx.admin().await?;
            for id in ids {
                admin.cancel_scheduled(&id).await?;
                cx.answer(&json!({ "cancelled": id }), format_args!("cancelled {id}"))?;
            }
            Ok(())
        }
        Command::Run { name } => {
            let sent = cx.admin().await?.run_schedule(&name, None).await?;
            cx.answer(&sent, &sent.id)
        }
        Command::Pause { name } => pause::pause_named(cx, Pausable::Schedule(name)).await,
        Command::Resume { name } => pause::resume_named(cx, Pausable::Schedule(name)).await,
    }
}

async fn list(cx: &Context, wanted: Option<String>, mut left: u64) -> Result<()> {
    let engine = cx.engine().await?;
    let mut table = Table::new(&["ID", "JOB", "DUE", "IN", "PAYLOAD"]);
    for mut listings in engine.scheduled.lists() {
        while left > 0
            && let Some(listing) = listings.next().await?
        {
            let (job, due) = (&listing.job, listing.due());
            let is_short_retry =
                listing.retry.as_ref().is_some_and(|retry| due - retry.at <= limits::QUEUE_DELAY);
            if listing.cancelled
                || is_short_retry
                || wanted.as_ref().is_some_and(|wanted| *wanted != job.job)
            {
                continue;
            }
            left -= 1;
            if cx.json {
                let attempts = job.state.attempts;
                json_line(&Listed {
                    id: &job.id,
                    job: &job.job,
                    due,
                    attempts,
                    payload: &job.payload,
                })?;
            } else {
                table.row(&[
                    &job.id,
                    &job.job,
                    &due,
                    &Period::rounded(due - engine.now()),
                    &glimpse(&job.payload, limits::JOB),
                ])?;
            }
        }
    }
    let none = if wanted.is_some() { "No delayed job has that type." } else { "No delayed jobs." };
    if cx.json { Ok(()) } else { table.finish(none) }
}
