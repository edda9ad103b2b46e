//! What each job type runs, its releases, and a canary's figures beside the current code's.

use axum::extract::State;
use maud::{Markup, html};

use super::Site;
use crate::engine::{CanaryView, CodeStatus, ReleaseState, ReleaseView, RunsView};
use crate::job::short_hash;
use crate::limits;
use crate::time::Time;
use crate::web::frame::{Page, Refresh, Reply, sentence};
use crate::web::layout::{counted, empty, millis, number, table, when};

/// For each group of workers that cannot follow the releases.
pub fn problems(all: &[CodeStatus]) -> Markup {
    html! {
        @for code in all {
            @if let Some(problem) = &code.problem {
                p.notice.bad {
                    strong { (code.job) " stays on " (code.name()) @if !code.workers.is_empty() { " on " (counted(code.workers.len() as u64, "worker")) } }
                    ". " (sentence(problem))
                }
            }
        }
    }
}

fn in_use(all: &[CodeStatus]) -> Markup {
    let rows = html! {
        @for status in all {
            tr {
                td { (status.job) }
                td { code { (status.name()) } }
                td {
                    @if let Some(hash) = &status.canary { code { (short_hash(hash)) } }
                    @if let Some(share) = status.share { " at " (share) "%" }
                }
                td.n { (number(status.workers.len())) }
            }
        }
    };
    table("Code in use", &["Job type", "Runs", "Canary", "#Workers"], rows)
}

fn side(name: &str, runs: &RunsView) -> Markup {
    let rate = (runs.jobs > 0).then(|| 100.0 * runs.failed as f64 / runs.jobs as f64);
    html! {
        tr {
            td { (name) }
            td.n { (number(runs.jobs)) }
            td.n { (number(runs.failed)) }
            td.n { @if let Some(rate) = rate { (format!("{rate:.1}%")) } }
            td.n { (number(runs.unfinished)) }
            td.n { @if let Some(mean) = runs.mean_ms { (millis(mean)) } }
        }
    }
}

fn figures(release: &ReleaseView, trial: &CanaryView) -> Markup {
    let hash = short_hash(&release.hash);
    let rows = html! { (side(&format!("Canary {hash}"), &trial.canary)) (side("Current code", &trial.current)) };
    let name = format!("The canary of {} beside the current code", release.job);
    html! {
        (table(&name, &["Code", "#Jobs", "#Failed", "#Share failed", "#Unfinished", "#Mean time"], rows))
        @if let Some((error, id)) = trial.last_error.as_ref().zip(trial.last_job_id.as_ref()) {
            p.soft { "The canary's last error, in the job " code { (id) } ":" }
            pre { (error) }
        }
    }
}

/// `releases` are those of one job type, the newest first.
fn of_job(releases: &[ReleaseView], now: Time) -> Markup {
    let newest = &releases[0];
    let rows = html! {
        @for release in releases {
            @let state = release.state;
            tr {
                td { code { (short_hash(&release.hash)) } }
                td {
                    span.tag.good[state == ReleaseState::Current].busy[state == ReleaseState::Canary].bad[state == ReleaseState::RolledBack] { (state) }
                    @if let Some(share) = release.trial.as_ref().and_then(|trial| trial.share) { " at " (share) "%" }
                }
                td { (when(release.pushed, now)) }
                td.n { (limits::bytes(release.bytes)) }
                td { @if let Some(reason) = &release.reason { (sentence(reason)) } }
            }
        }
    };
    html! {
        section.card id=(newest.job) {
            h2 { (newest.job) }
            @if let Some(trial) = &newest.trial { (figures(newest, trial)) }
            (table(&format!("Releases of {}", newest.job), &["Release", "State", "Pushed", "#Size", "Note"], rows))
        }
    }
}

pub async fn page(State(Site { admin, .. }): State<Site>) -> Reply {
    let (engine, now) = (&admin.engine, admin.engine.now());
    let (status, releases) = tokio::try_join!(engine.releases.code(), engine.releases.list(None))?;
    let content = html! {
        (problems(&status))
        @if !status.is_empty() { section.card { h2 { "In use" } (in_use(&status)) } }
        @for releases in releases.chunk_by(|a, b| a.job == b.job) { (of_job(releases, now)) }
        @if releases.is_empty() {
            (empty("No releases", html! { "Push one with " code { "jobwick release push JOB" } "." }))
        } @else {
            p.soft { "Only the command line changes code: " code { "jobwick release" } " pushes, promotes and rolls back." }
        }
    };
    Ok(Page::new("/releases", "Releases", Refresh::Slowly, content))
}
