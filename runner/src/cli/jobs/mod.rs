//! `jobwick jobs`

mod list;
mod show;
mod steer;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser as NotEmpty;

pub use show::print_job;

use super::{Context, moment};
use crate::admin::Order;
use crate::job::{FieldTest, JobFilter, State};
use crate::time::Time;

/// Find any job, cancel it, or run it now
#[derive(clap::Subcommand)]
#[command(
    after_help = "Example:\n  jobwick jobs list --where order=1042\n  jobwick jobs cancel --job newsletter --since 10m"
)]
pub enum Command {
    List(list::Args),
    Show(show::Args),
    /// Cancel jobs that have not ended, and stop those that run
    #[command(
        after_help = "Example:\n  jobwick jobs cancel 019b76da3e0a7c1e8f3b5a0c9d2e4f61\n  jobwick jobs cancel --job newsletter --since 10m --dry-run"
    )]
    Cancel(steer::Args),
    /// End the wait of scheduled or retrying jobs, move waiting ones to the front, or retry failed ones
    #[command(
        after_help = "Example:\n  jobwick jobs run-now 019b76da3e0a7c1e8f3b5a0c9d2e4f61\n  jobwick jobs run-now --state retrying --yes"
    )]
    RunNow(steer::Args),
}

// An empty value, as from a variable that is not set, must not match every job.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// Only those in this state
    #[arg(long, ignore_case = true)]
    state: Option<State>,
    /// Only this job type
    #[arg(long, visible_alias = "type", value_parser = NotEmpty::new())]
    job: Option<String>,
    /// Only those whose id, unique key, payload, result or error holds this
    #[arg(long, visible_alias = "search", value_parser = NotEmpty::new())]
    text: Option<String>,
    /// Only those whose payload has this field and value. Dots lead into objects
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    fields: Vec<FieldTest>,
    /// Only those that were accepted since then: a time, or an age such as 2h
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Time>,
    /// Only those that were accepted before then
    #[arg(long, visible_alias = "before", value_parser = moment, value_name = "WHEN")]
    until: Option<Time>,
    /// Only members of this batch
    #[arg(long, value_name = "NAME", value_parser = NotEmpty::new())]
    batch: Option<String>,
    /// Only those with this unique key
    #[arg(long, value_name = "KEY", value_parser = NotEmpty::new())]
    unique: Option<String>,
    /// Only those that this job has enqueued
    #[arg(long, value_name = "ID", value_parser = NotEmpty::new())]
    parent: Option<String>,
}

impl From<Filters> for JobFilter {
    fn from(filters: Filters) -> Self {
        let Filters { state, job, text, fields, since, until, batch, unique, parent } = filters;
        Self { state, job, text, fields, since, until, batch, unique, parent }
    }
}

/// A misspelt job type must not read as good news.
fn hint(admin: &crate::admin::Admin, filter: &JobFilter) -> String {
    let unknown = filter.job.as_ref().and_then(|job| admin.engine.config().job(job).err());
    unknown.map(|unknown| format!(" Note that {}", unknown.message)).unwrap_or_default()
}

pub async fn run(cx: &Context, command: Command) -> Result<()> {
    let admin = cx.admin().await?;
    match command {
        Command::List(args) => list::run(cx, &admin, args).await,
        Command::Show(args) => show::run(cx, &admin, args).await,
        Command::Cancel(args) => steer::run(cx, &admin, Order::Cancel, args).await,
        Command::RunNow(args) => steer::run(cx, &admin, Order::RunNow, args).await,
    }
}
