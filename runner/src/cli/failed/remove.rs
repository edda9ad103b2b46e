//! `jobwick failed forget` and `flush`

use anyhow::Result;
use serde_json::json;

use super::Choice;
use crate::cli::Context;
use crate::cli::output::{confirm, count};

#[derive(clap::Args)]
pub struct Args {
    /// Count them, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short, visible_alias = "force")]
    yes: bool,
    #[command(flatten)]
    choice: Choice,
}

pub async fn run(cx: &Context, Args { dry_run, yes, mut choice }: Args, all: bool) -> Result<()> {
    let admin = cx.admin().await?;
    choice.all |= all;
    // Opened first, so that it takes nothing that fails while the question is open.
    let mut chosen = choice.open(&admin).await?;
    if dry_run || !yes && choice.ids.is_empty() {
        let (mut counted, mut total) = (choice.open(&admin).await?, 0);
        while let Some(page) = counted.page().await? {
            total += page.len() as u64;
        }
        if dry_run {
            return cx.answer(
                &json!({ "would_remove": total }),
                format_args!("would remove {}", count(total, "failed job")),
            );
        }
        if total > 0 {
            confirm(&format!("Remove {} for good?", count(total, "failed job")))?;
        }
    }
    let mut removed = 0;
    while let Some(page) = chosen.page().await? {
        removed += admin.engine.failed.forget(&page).await? as u64;
    }
    cx.answer(
        &json!({ "removed": removed }),
        format_args!("removed {}", count(removed, "failed job")),
    )
}
