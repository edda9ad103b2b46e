//! `jobwick release list`, and the part of `status` that is about code.

use std::time::Duration;

use anyhow::Result;

use super::admin_for;
use crate::cli::Context;
use crate::cli::output::{Table, count, indented, json_line, print, say};
use crate::engine::{CanaryView, CodeStatus, ReleaseView, RunsView};
use crate::job::short_hash;
use crate::time::Period;

fn failed(runs: &RunsView) -> String {
    match runs.unfinished {
        0 => format!("{} of {}", runs.failed, runs.jobs),
        unfinished => format!("{} of {}, {unfinished} unfinished", runs.failed, runs.jobs),
    }
}

pub async fn list(cx: &Context, job: Option<String>) -> Result<()> {
    let admin = match &job {
        Some(job) => admin_for(cx, job).await?,
        None => cx.admin().await?,
    };
    let (releases, now) = (admin.engine.releases.list(job.as_deref()).await?, admin.engine.now());
    if cx.json {
        return releases.iter().try_for_each(json_line);
    }
    let mut table =
        Table::new(&["JOB", "HASH", "STATE", "PUSHED", "CANARY FAILED", "CURRENT CODE FAILED"]);
    for ReleaseView { job, hash, state, pushed, trial, .. } in &releases {
        let share = trial.as_ref().and_then(|trial| trial.share);
        table.row(&[
            job,
            &short_hash(hash),
            &share.map_or(state.to_string(), |share| format!("{state} at {share}%")),
            &format!("{} ago", Period(Duration::from_secs((now - *pushed).as_secs()))),
            &trial.as_ref().map_or("-".into(), |trial| failed(&trial.canary)),
            &trial.as_ref().map_or("-".into(), |trial| failed(&trial.current)),
        ])?;
    }
    table.finish("No releases. Push one with: jobwick release push JOB")?;
    for newest in releases.chunk_by(|a, b| a.job == b.job).map(|of_job| &of_job[0]) {
        let Some(CanaryView { last_error: Some(error), last_job_id: Some(id), .. }) = &newest.trial
        else {
            continue;
        };
        let (job, hash, error) = (&newest.job, short_hash(&newest.hash), indented(error));
        say(format_args!("\nThe last error of {job}'s canary {hash}, in the job {id}: {error}"))?;
    }
    Ok(())
}

pub fn print_code(all: &[CodeStatus]) -> Result<()> {
    if !all.is_empty() {
        print("")?;
    }
    let mut table = Table::new(&["JOB", "CODE", "CANARY", "WORKERS"]);
    for code in all {
        let canary = code.canary.as_deref().map_or("-", short_hash);
        let share = code.share.map(|share| format!(" at {share}%")).unwrap_or_default();
        table.row(&[&code.job, &code.name(), &format!("{canary}{share}"), &code.workers.len()])?;
    }
    table.flush()?;
    for code in all {
        let Some(problem) = &code.problem else { continue };
        let workers = match &code.workers[..] {
            [] => String::new(),
            [only] => format!(" on the worker {only}"),
            several => format!(" on {}", count(several.len() as u64, "worker")),
        };
        let (job, name) = (&code.job, code.name());
        say(format_args!("\n{job} stays on {name}{workers}: {}", indented(problem)))?;
    }
    Ok(())
}
