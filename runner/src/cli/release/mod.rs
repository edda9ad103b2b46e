//! `jobwick release`

mod push;
mod rollout;
mod show;

use anyhow::Result;
use serde_json::json;

pub use show::print_code;

use super::output::{count, indented, note};
use super::{Context, usage};
use crate::admin::Admin;
use crate::engine::{Pausable, Restored, Target, Undeployable};
use crate::job::short_hash;

/// Change a job type's plugin on every worker within seconds, and change it back
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  jobwick release push send-mail --canary 10%")]
pub enum Command {
    Push(push::Args),
    /// List the releases, the newest first, with each canary's figures
    #[command(after_help = "Example:\n  jobwick release list send-mail")]
    List {
        /// Only those of this job type
        job: Option<String>,
    },
    /// Give the canary every job now
    #[command(after_help = "Example:\n  jobwick release promote send-mail")]
    Promote {
        /// The job type
        job: String,
    },
    /// End the canary, or else go back to what ran before the current release
    #[command(
        after_help = "Example:\n  jobwick release rollback send-mail\n  jobwick release rollback send-mail --to 3f2a9c1b"
    )]
    Rollback {
        /// The job type
        job: String,
        /// Go to this release instead, or with `file` to the deployed plugin file
        #[arg(long, value_name = "HASH", value_parser = target)]
        to: Option<Target>,
    },
}

fn target(text: &str) -> Result<Target, String> {
    match text.trim().to_lowercase() {
        word if word == "file" => Ok(Target::File),
        start if start.len() >= 4 && start.chars().all(|c| c.is_ascii_hexdigit()) => {
            Ok(Target::Release(start))
        }
        _ => Err("give `file`, or at least 4 digits of a hash from `jobwick release list`".into()),
    }
}

pub async fn run(cx: &Context, command: Command) -> Result<()> {
    let done = match command {
        Command::Push(args) => push::run(cx, args).await,
        Command::List { job } => show::list(cx, job).await,
        Command::Promote { job } => promote(cx, &job).await,
        Command::Rollback { job, to } => roll_back(cx, &job, to.unwrap_or(Target::Previous)).await,
    };
    done.map_err(|error| if error.is::<Undeployable>() { usage(error) } else { error })
}

async fn admin_for(cx: &Context, job: &str) -> Result<Admin> {
    let admin = cx.admin().await?;
    Admin::check_known(&admin.engine.config(), &Pausable::Job(job.into()))?;
    Ok(admin)
}

async fn promote(cx: &Context, job: &str) -> Result<()> {
    let engine = admin_for(cx, job).await?.engine;
    let hash = engine.releases.promote(job).await?;
    cx.answer(
        &json!({ "job": job, "hash": hash, "state": "current" }),
        format_args!("{job}: {} is the current release", short_hash(&hash)),
    )?;
    rollout::follow(&engine, &[job]).await
}

async fn roll_back(cx: &Context, job: &str, target: Target) -> Result<()> {
    let admin = admin_for(cx, job).await?;
    let restored = admin.engine.releases.roll_back(job, &target).await?;
    let (hash, code) = match &restored {
        Restored::Release { hash, .. } => (Some(hash), format!("the release {}", short_hash(hash))),
        Restored::File(_) => (None, "its plugin file".into()),
    };
    let source = if hash.is_some() { "release" } else { "file" };
    cx.answer(
        &json!({ "job": job, "source": source, "hash": hash }),
        format_args!("{job}: back on {code}"),
    )?;
    // Going back comes first, so no check stands in its way.
    let fit = admin.vet_rollback(&admin.engine.config().jobs[job], &restored).await?;
    if fit.misfits > 0 {
        let misfits = count(fit.misfits, "waiting job");
        note(format_args!("warning: {misfits} will fail, for not fitting that code's schema:"));
    }
    for example in &fit.examples {
        note(format_args!("  {}  {}", example.id, indented(&example.why)));
    }
    rollout::follow(&admin.engine, &[job]).await
}
