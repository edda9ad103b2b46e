//! `jobwick pause` and `jobwick resume`

use anyhow::Result;
use serde_json::json;

use super::{Context, usage};
use crate::engine::Pausable;

#[derive(clap::Args)]
pub struct Target {
    /// The job type
    job: Option<String>,
    /// A whole queue instead
    #[arg(long, conflicts_with = "job", value_name = "NAME")]
    queue: Option<String>,
    /// A schedule instead. The firings that fall in its pause are skipped
    #[arg(long, conflicts_with_all = ["job", "queue"], value_name = "NAME")]
    schedule: Option<String>,
}

/// End a pause, or release the jobs that a breaker has parked
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick resume send-mail\n  jobwick resume --dependency https://api.example.com"
)]
pub struct Resume {
    #[command(flatten)]
    target: Target,
    /// Keep this dependency's breaker closed for ten minutes
    #[arg(long, conflicts_with_all = ["job", "queue", "schedule"], value_name = "NAME")]
    dependency: Option<String>,
}

impl Target {
    fn named(self) -> Result<Pausable> {
        self.job
            .map(Pausable::Job)
            .or(self.queue.map(Pausable::Queue))
            .or(self.schedule.map(Pausable::Schedule))
            .ok_or_else(|| usage("name a job type, or a queue with --queue"))
    }
}

pub async fn pause(cx: &Context, target: Target) -> Result<()> {
    pause_named(cx, target.named()?).await
}

pub(super) async fn pause_named(cx: &Context, what: Pausable) -> Result<()> {
    let already = if cx.admin().await?.pause(&what).await? { "" } else { " already" };
    cx.answer(&json!({ "paused": what }), format_args!("the {what} is paused{already}"))
}

pub async fn resume(cx: &Context, args: Resume) -> Result<()> {
    let Some(name) = args.dependency else { return resume_named(cx, args.target.named()?).await };
    cx.admin().await?.release(&name).await?;
    cx.answer(
        &json!({ "released": name }),
        format_args!("the jobs that need {name} will run, and pay their attempts if they fail"),
    )
}

pub(super) async fn resume_named(cx: &Context, what: Pausable) -> Result<()> {
    if cx.admin().await?.resume(&what).await? {
        return cx.answer(&json!({ "resumed": what }), format_args!("the {what} is resumed"));
    }
    cx.answer(&json!({ "resumed": null }), format_args!("the {what} was not paused"))
}
