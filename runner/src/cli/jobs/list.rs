//! `jobwick jobs list`

use std::io::{BufWriter, IsTerminal, Write};

use anyhow::Result;

use super::{Filters, hint};
use crate::admin::Admin;
use crate::cli::Context;
use crate::cli::output::{Table, count, note};
use crate::engine::JobView;
use crate::job::{JobFilter, State, glimpse};
use crate::limits::shorten;

const ON_A_TERMINAL: usize = 50;

/// List jobs in any state, the newest first
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick jobs list --state running\n  jobwick jobs list --where order=1042"
)]
pub struct Args {
    /// At most this many [default: 50 on a terminal, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    filters: Filters,
}

/// The one thing that is most worth knowing of a job in its state.
fn detail(job: &JobView) -> String {
    let said = match job.state {
        State::Running => job.reason.clone().or(job.progress.map(|progress| progress.to_string())),
        State::Failed | State::Retrying => job.error.as_ref().map(ToString::to_string),
        State::Succeeded => job.result.as_ref().map(|result| glimpse(result, 70)),
        State::Scheduled => job.until.map(|until| format!("until {until}")),
        State::Waiting | State::Sleeping | State::Cancelled => None,
    };
    shorten(&said.or_else(|| job.reason.clone()).unwrap_or_default(), 70)
}

pub async fn run(cx: &Context, admin: &Admin, args: Args) -> Result<()> {
    let filter = JobFilter::from(args.filters);
    let usual = if std::io::stdout().is_terminal() { ON_A_TERMINAL } else { usize::MAX };
    let mut table = Table::new(&["ID", "JOB", "STATE", "ACCEPTED", "PAYLOAD", "DETAIL"]);
    let mut lines = BufWriter::new(std::io::stdout());
    let print = |job: JobView| {
        if cx.json {
            return Ok(writeln!(lines, "{}", serde_json::to_string(&job)?)?);
        }
        let payload = glimpse(&job.payload, 50);
        table.row(&[&job.id, &job.job, &job.state, &job.accepted, &payload, &detail(&job)])
    };
    let has_more = admin.each_job(filter.clone(), args.limit.unwrap_or(usual), print).await?;
    lines.flush()?;
    if !cx.json {
        let none = if filter == JobFilter::default() { "No jobs." } else { "No job matches." };
        table.finish(&format!("{none}{}", hint(admin, &filter)))?;
    }
    if has_more && args.limit.is_none() {
        note("There may be more. Pass --limit, or a filter.");
    }
    if filter.takes(State::Waiting)
        && let unseen @ 1.. = admin.unseen().await?
    {
        note(format_args!(
            "SQS holds about {} that no worker has received, which cannot be listed.",
            count(unseen, "job")
        ));
    }
    Ok(())
}
