//! Waits for the workers to take up a change, and says how that went.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::Instant;

use crate::cli::output::{Reported, count, note};
use crate::engine::{Engine, Rollout};
use crate::time::SECOND;

const PATIENCE: Duration = SECOND.saturating_mul(15);
/// A problem that a worker has had since before the change may be mended by it.
const SECOND_CHANCE: Duration = SECOND.saturating_mul(5);

async fn settled(engine: &Engine, jobs: &[&str]) -> Result<Rollout> {
    let began = Instant::now();
    loop {
        let rollout = engine.releases.rollout(jobs).await?;
        let have_said_why = rollout.behind.iter().all(|(_, problem)| problem.is_some());
        let patience = if have_said_why { SECOND_CHANCE } else { PATIENCE };
        if rollout.behind.is_empty() || began.elapsed() > patience {
            return Ok(rollout);
        }
        tokio::time::sleep(engine.releases.interval() / 10).await;
    }
}

/// Fails if a worker has said that it cannot follow.
pub async fn follow(engine: &Engine, jobs: &[&str]) -> Result<()> {
    let Rollout { workers, has_lambda, behind } = settled(engine, jobs).await?;
    // This shows a forgotten `--env`.
    let config = engine.config();
    let place = format!("{} ({})", config.environment(), config.backend.kind);
    if workers > 0 {
        let all = count(workers as u64, "worker");
        note(format_args!("In effect on {} of {all} in {place}.", workers - behind.len()));
    } else if !has_lambda {
        note(format_args!("No worker is running in {place}. The next one starts with it."));
    }
    if has_lambda {
        note(format_args!("Lambda in {place} takes it up with its next jobs."));
    }
    for (id, problem) in &behind {
        match problem {
            Some(why) => note(format_args!("error: the worker {id} keeps its code: {why}")),
            None => note(format_args!(
                "The worker {id} has not answered yet; `jobwick status` shows when it has."
            )),
        }
    }
    ensure!(behind.iter().all(|(_, problem)| problem.is_none()), Reported);
    Ok(())
}
