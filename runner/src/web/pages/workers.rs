//! Who is alive, and what each runs.

use axum::extract::State;
use maud::{Markup, html};

use super::{PAGE, Site};
use crate::admin::WorkerView;
use crate::time::Time;
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{empty, job_link, number, progress_bar, span, table, when};

fn worker(worker: &WorkerView, now: Time) -> Markup {
    let jobs = html! {
        @for job in worker.jobs.iter().take(PAGE) {
            tr {
                td { (job.job) } td { (job_link(&job.id)) } td { (span(now - job.started)) }
                td { @if let Some(progress) = job.progress { (progress_bar(progress)) } }
            }
        }
    };
    html! {
        section.card id=(worker.id) {
            div.row.apart {
                h2 { (worker.host) @if let Some(pid) = worker.pid { span.soft { " · process " (pid) } } @if worker.stopping { " " span.tag.warn { "stopping" } } }
                strong { (number(worker.running)) @if let Some(most) = worker.concurrency { " of " (number(most)) } " running" }
            }
            p.soft {
                "Serves " (worker.queues.join(", ")) " · started " (when(worker.started, now)) " · seen " (when(worker.seen, now))
                " · version " (worker.version) " · " code { (worker.id) }
            }
            @if !worker.jobs.is_empty() { (table(&format!("Jobs of {}", worker.id), &["Job type", "Id", "Running for", "Progress"], jobs)) }
            @if worker.running > PAGE { p { "These have run longest. " a href="/jobs?state=running" { "See all that run" } "." } }
        }
    }
}

pub async fn page(State(Site { admin, .. }): State<Site>) -> Reply {
    let (workers, config, now) =
        (admin.workers().await?, admin.engine.config(), admin.engine.now());
    let unserved = admin.engine.workers.unserved(&config).await?;
    let content = html! {
        @if workers.is_empty() {
            (empty("No worker is running", html! { "Start one with " code { "jobwick work" } "." }))
        } @else {
            @for queue in &unserved { p.notice.warn { strong { "No worker serves the queue " (queue) } "." } }
            @for each in &workers { (worker(each, now)) }
            p.soft { "A worker that is killed stays here for up to a minute." }
        }
    };
    Ok(Page::new("/workers", "Workers", Refresh::Slowly, content))
}
