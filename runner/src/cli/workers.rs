//! `jobwick workers`

use anyhow::Result;

use super::Context;
use super::output::{Table, json_line, print};
use crate::time::Period;

pub async fn run(cx: &Context) -> Result<()> {
    let admin = cx.admin().await?;
    let (workers, now) = (admin.workers().await?, admin.engine.now());
    if cx.json {
        return workers.iter().try_for_each(json_line);
    }
    let mut table = Table::new(&["WORKER", "HOST", "PID", "QUEUES", "RUNNING", "SEEN"]);
    let mut jobs = Table::new(&["JOB ID", "JOB", "FOR", "PROGRESS", "WORKER"]);
    for worker in &workers {
        let of = worker.concurrency.map(|most| format!(" of {most}")).unwrap_or_default();
        table.row(&[
            &worker.id,
            &worker.host,
            &worker.pid.map_or("-".into(), |pid| pid.to_string()),
            &worker.queues.join(", "),
            &format!("{}{of}{}", worker.running, if worker.stopping { ", stopping" } else { "" }),
            &format!("{} ago", Period::rounded(now - worker.seen)),
        ])?;
    }
    table.finish("No worker is running. Start one with: jobwick work")?;
    if workers.iter().any(|worker| !worker.jobs.is_empty()) {
        print("")?;
    }
    for worker in &workers {
        for job in &worker.jobs {
            let progress = job.progress.map_or("-".into(), |progress| progress.to_string());
            jobs.row(&[
                &job.id,
                &job.job,
                &Period::rounded(now - job.started),
                &progress,
                &worker.id,
            ])?;
        }
    }
    jobs.flush()
}
