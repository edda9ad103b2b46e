//! Cron schedules, and delayed jobs.

use axum::extract::{Query, RawQuery, State};
use axum::response::Response;
use maud::html;
use serde::Deserialize;

use super::job::{cancel_button, run_button};
use super::switches::toggle;
use super::{Site, jobs};
use crate::admin::Paging;
use crate::engine::Pausable;
use crate::job::{JobFilter, glimpse, new_id};
use crate::web::frame::{Page, Refresh, Reply, done};
use crate::web::layout::{
    action, empty, encoded, exactly, job_link, job_path, more, number, table, when,
};
use crate::web::query::{Pairs, query_of};

pub async fn page(State(Site { admin, .. }): State<Site>, RawQuery(query): RawQuery) -> Reply {
    let mut pairs = Pairs::of_form(query.as_deref());
    let paging = Paging::after(pairs.take("cursor")?);
    let filter: JobFilter = pairs.read()?;
    let (config, now) = (admin.engine.config(), admin.engine.now());
    let (overview, delayed) = tokio::try_join!(admin.overview(), admin.delayed(&filter, &paging))?;
    let schedules = html! {
        @for schedule in &config.schedules {
            @let what = Pausable::Schedule(schedule.name.clone());
            @let is_paused = overview.status.paused.contains(&what);
            tr {
                td { (schedule.name) } td { a href={ "/jobs?job=" (encoded(&schedule.job)) } { (schedule.job) } }
                td { code { (schedule.rule()) } br; span.soft { (schedule.zone_name()) } }
                td {
                    @if is_paused { span.tag.warn { "paused" } } @else if let Some(next) = schedule.next_after(now) {
                        (when(next, now)) span.soft { " (" (exactly(next)) ")" } br;
                        span.soft { (schedule.local(next).strftime("%Y-%m-%d %H:%M")) " in " (schedule.zone_name()) }
                    }
                }
                td.n { div.row.end { (action(&format!("/scheduled/run?name={}&key={}", encoded(&schedule.name), new_id()), "Run now", None)) (toggle(&what, is_paused)) } }
            }
        }
    };
    let rows = html! {
        @for job in &delayed.items {
            tr {
                td { (job.job) br; (job_link(&job.id)) }
                td.text { code { (glimpse(&job.payload, 140)) } }
                td { @if let Some(due) = job.until { (when(due, now)) br; span.soft { (exactly(due)) } } }
                td.n { div.row.end { (run_button(&job.id, "Run now")) (cancel_button(&job.id)) } }
            }
        }
    };
    let (states, is_search) = (overview.states, filter != JobFilter::default());
    let content = html! {
        h2 { "Schedules" }
        @if config.schedules.is_empty() { (empty("No schedules", html! { "Add " code { "[[schedules]]" } " to the config." })) }
        @else { (table("Schedules", &["Name", "Job type", "Cron", "Next firing", "#Actions"], schedules)) }
        h2 { "Delayed jobs" }
        @if states.scheduled > 0 || is_search {
            p.soft {
                (number(states.scheduled)) @if !states.exact { " or more" } " scheduled, with any that have snoozed. "
                "The first due comes first" @if !states.exact { ", among about 20,000 at a time" } "."
            }
            (jobs::form("/scheduled", &filter, &config))
        }
        @if !delayed.items.is_empty() { (table("Delayed jobs", &["Job", "Payload", "Due", "#Actions"], rows)) }
        @else if delayed.next.is_some() { (empty("Nothing so far", html! { "The search has not finished." })) }
        @else if is_search { (empty("Nothing matches", html! { "Try fewer words, or another job type." })) }
        @else { (empty("No delayed jobs", html! { "Send one with " code { "jobwick send JOB --delay 5d" } "." })) }
        (more("/scheduled", &query_of(&filter), delayed.next.as_deref(), "More"))
    };
    Ok(Page::new("/scheduled", "Scheduled", Refresh::Never, content))
}

#[derive(Deserialize)]
pub struct Firing {
    name: String,
    /// Each form has its own, so that sending it twice fires once.
    key: Option<String>,
}

pub async fn run(
    State(Site { admin, .. }): State<Site>,
    Query(Firing { name, key }): Query<Firing>,
) -> Reply<Response> {
    let sent = admin.run_schedule(&name, key.as_deref()).await?;
    Ok(done(format_args!("the schedule {name} has fired"), &job_path(&sent.id)))
}
