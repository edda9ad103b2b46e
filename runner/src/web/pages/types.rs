//! Each job type's volume and failure rate, and how near it comes to its limits.

use std::collections::HashMap;

use axum::extract::{Query, State};
use maud::{Markup, html};

use super::Site;
use super::overview::Shown;
use super::switches::toggle;
use crate::engine::{Figures, Pausable, Spread};
use crate::limits;
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{empty, encoded, millis, number, table};

/// From this share of a limit, a job type is marked.
const NEAR: f64 = 0.75;

fn against(name: &str, spread: &Spread, limit: f64, format: fn(f64) -> String) -> Markup {
    let Some(peak) = spread.quantile(1.0) else { return html! { "–" } };
    let share = (peak / limit).min(1.0);
    html! {
        meter aria-label=(name) value=(format!("{share:.3}")) low=(NEAR) high="0.9" optimum="0" {}
        (format(peak.min(limit))) span.soft { " / " (format(limit)) }
        @if share >= NEAR { " " span.tag.warn { "near" } }
    }
}

fn fuel(fuel: f64) -> String {
    let (unit, name) = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")]
        .into_iter()
        .find(|(unit, _)| fuel >= *unit)
        .unwrap_or((1.0, ""));
    format!("{:.0}{name}", fuel / unit)
}

pub async fn page(State(site): State<Site>, Query(Shown { range }): Query<Shown>) -> Reply {
    let (config, mut by_job) = (site.admin.engine.config(), HashMap::<String, Figures>::new());
    let (status, figures) =
        tokio::try_join!(site.admin.engine.status(), range.figures(&site.admin.engine))?;
    figures
        .into_iter()
        .for_each(|((_, job), figures)| by_job.entry(job).or_default().merge(&figures));
    let (none, time) = (Figures::default(), |micros: f64| millis(micros / 1000.0));
    let rows = html! {
        @for (name, job) in &config.jobs {
            @let (figures, what) = (by_job.get(name).unwrap_or(&none), Pausable::Job(name.clone()));
            @let (attempts, paused) = (figures.succeeded + figures.failed_attempts, status.paused.contains(&what));
            tr {
                td {
                    a href={ "/jobs?job=" (encoded(name)) } { strong { (name) } }
                    @if paused { " " span.tag.warn { "paused" } }
                    @if let Some(failed) = status.failed_by_job.get(name) { br; a href={ "/failed?job=" (encoded(name)) } { (number(failed)) " failed" } }
                }
                td.n { (number(attempts)) }
                td.n.failing[figures.failed_attempts * 10 >= attempts.max(1)] { @if attempts > 0 { (format!("{:.1}%", 100.0 * figures.failed_attempts as f64 / attempts as f64)) } @else { "–" } }
                td.n { @if let Some((median, p95)) = figures.micros.quantile(0.5).zip(figures.micros.quantile(0.95)) { (time(median)) br; span.soft { (time(p95)) } } @else { "–" } }
                td.limit { (against("Time", &figures.micros, job.timeout.0.as_micros() as f64, time)) }
                td.limit { (against("Fuel", &figures.fuel, job.fuel as f64, fuel)) }
                td.limit { (against("Memory", &figures.memory, job.memory.0 as f64, |bytes| limits::bytes(bytes as usize).to_string())) }
                td.n { (toggle(&what, paused)) }
            }
        }
    };
    let content = html! {
        @if config.jobs.is_empty() {
            (empty("No job types", html! { "Add one with " code { "jobwick new NAME" } "." }))
        } @else {
            (range.heading("Attempts, and peaks against the limits"))
            (table("Job types", &["Job type", "#Attempts", "#Failing", "#Median, p95", "Time", "Fuel", "Memory", "#Action"], rows))
            p.soft { "Times, fuel and memory are right to about a tenth." }
        }
    };
    Ok(Page::new("/types", "Job types", Refresh::Slowly, content))
}
