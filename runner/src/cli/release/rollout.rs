//! Waits for the workers to take up a change, and says how that went.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::cli::output::{count, note};
use crate::engine::{CodeInUse, Engine, LAMBDA};
use crate::time::SECOND;

const PATIENCE: Duration = SECOND.saturating_mul(15);
/// A problem that a worker has had since before the change may be mended by it.
const SECOND_CHANCE: Duration = SECOND.saturating_mul(5);

/// Whether a worker runs this release, or for `None` its file, and no canary.
pub fn runs(code: &CodeInUse, release: Option<&String>) -> bool {
    code.release.as_ref() == release && code.canary.is_none()
}

/// Returns false if a worker has said that it cannot follow.
pub async fn follow(
    engine: &Engine,
    jobs: &[&str],
    is_there: impl Fn(&CodeInUse) -> bool,
) -> Result<bool> {
    let began = Instant::now();
    loop {
        let mut workers = engine.workers.alive().await?;
        let has_lambda = workers.iter().any(|(id, _)| id == LAMBDA);
        workers.retain(|(id, worker)| {
            let knows = |job: &&str| worker.job_types.iter().any(|known| known == job);
            id != LAMBDA && !worker.stopping && jobs.iter().any(knows)
        });
        // Each with its reason, if it has given one.
        let mut behind = Vec::new();
        for (id, worker) in &workers {
            let mut codes = jobs.iter().filter_map(|job| worker.code.get(*job));
            if worker.code.is_empty() {
                behind.push((id, Some("it is from before releases; upgrade it".into())));
            } else if let Some(code) = codes.find(|code| !is_there(code)) {
                behind.push((id, code.problem.clone()));
            }
        }
        let have_said_why = behind.iter().all(|(_, problem)| problem.is_some());
        let patience = if have_said_why { SECOND_CHANCE } else { PATIENCE };
        if !behind.is_empty() && began.elapsed() < patience {
            tokio::time::sleep(engine.releases.interval() / 10).await;
            continue;
        }
        if !workers.is_empty() {
            let all = count(workers.len() as u64, "worker");
            note(format_args!("In effect on {} of {all}.", workers.len() - behind.len()));
        } else if !has_lambda {
            note("No worker is running. The next one starts with it.");
        }
        if has_lambda {
            note("Lambda takes it up with its next jobs.");
        }
        for (id, problem) in &behind {
            match problem {
                Some(why) => note(format_args!("error: the worker {id} keeps its code: {why}")),
                None => note(format_args!(
                    "The worker {id} has not answered yet; `jobwick status` shows when it has."
                )),
            }
        }
        return Ok(behind.iter().all(|(_, problem)| problem.is_none()));
    }
}
