//! Failures by cause, with a search. One request reads a bounded stretch, however many there are.

use axum::extract::{RawQuery, State};
use maud::{Markup, html};

use super::actions::start_path;
use super::jobs::{kept_test, kept_time};
use super::{PAGE, Site};
use crate::admin::Paging;
use crate::backend::Counts;
use crate::engine::{Cause, Filter};
use crate::job::glimpse;
use crate::limits::shorten;
use crate::time::Time;
use crate::web::frame::{Page, Refresh, Reply};
use crate::web::layout::{action, counted, empty, encoded, more, number, table, when};
use crate::web::query::{Pairs, query_of};

fn form(filter: &Filter, counts: &Counts) -> Markup {
    let total: i64 = counts.values().sum();
    html! {
        form.row.search role="search" aria-label="This list" action="/failed" {
            label { "In the error, the payload or the id" input type="search" name="q" value=[&filter.text]; }
            label {
                "Job type"
                select name="job" {
                    option value="" { "All (" (number(total)) ")" }
                    @for (job, count) in counts { option value=(job) selected[filter.job.as_ref() == Some(job)] { (job) " (" (number(count)) ")" } }
                    @if let Some(job) = filter.job.as_ref().filter(|job| !counts.contains_key(*job)) { option value=(job) selected { (job) " (0)" } }
                }
            }
            @for test in &filter.fields { (kept_test("where", "where", Some(&test.clone().into()))) }
            (kept_test("batch", "batch", filter.batch.as_ref()))
            (kept_test("cause", "cause", filter.cause.as_ref()))
            (kept_time("since", filter.since)) (kept_time("until", filter.until))
            button.primary { "Search" }
            @if *filter != Filter::default() { a.button href="/failed" { "Clear" } }
        }
    }
}

/// The query of an action that takes what was counted, and no failure that has come since.
fn as_shown(filter: &Filter, last: Time) -> String {
    query_of(&Filter {
        until: Some(filter.until.map_or(last, |until| until.min(last))),
        ..filter.clone()
    })
}

fn cause_rows(causes: &[&Cause], filter: &Filter, is_whole: bool, now: Time) -> Markup {
    html! {
        @for cause in causes {
            @let of_cause = Filter { cause: Some(cause.cause.clone()), ..filter.clone() };
            tr {
                td.n { strong { (number(cause.count)) @if !is_whole { "+" } } }
                td { (cause.job) } td { span.tag.bad { (cause.kind) } }
                td.text { a href={ "/failed?" (query_of(&of_cause)) } { @if cause.pattern.is_empty() { "(no message)" } @else { (cause.pattern) } } }
                td { (when(cause.last, now)) }
                td.n { (action(&start_path("retry", &as_shown(&of_cause, if is_whole { cause.last } else { now })), "Retry these", None)) }
            }
        }
    }
}

pub async fn page(State(Site { admin, .. }): State<Site>, RawQuery(query): RawQuery) -> Reply {
    let mut pairs = Pairs::of_form(query.as_deref());
    let paging = Paging::after(pairs.take("cursor")?);
    let first_cause = pairs.take_parsed("causes")?.unwrap_or(0);
    let typed = pairs.take("q")?;
    let mut filter: Filter = pairs.read()?;
    filter.text = typed.or(filter.text);

    let (counts, now) = (admin.engine.failed.counts().await?, admin.engine.now());
    let (failures, causes, is_whole) = admin.failures(&filter, &paging).await?;
    let matches = causes.others + causes.ranked().iter().map(|cause| cause.count).sum::<u64>();
    let causes = causes.ranked();
    let shown_causes: Vec<_> = causes.iter().copied().skip(first_cause).take(PAGE).collect();
    let last = causes.iter().map(|cause| cause.last).max().filter(|_| is_whole).unwrap_or(now);
    let how_many =
        format!("{}{}", if is_whole { "" } else { "at least " }, counted(matches, "failed job"));
    let query = query_of(&filter);

    let job_rows = html! {
        @for failed in &failures.items {
            tr {
                td { (failed.subject) }
                td.text { a href={ "/failure?id=" (encoded(&failed.job.id)) } { (failed.failure().error.kind) ": " (shorten(&failed.failure().error.message, 160)) } }
                td.text { code { (glimpse(&failed.payload(), 100)) } }
                td.n { (failed.job.state.attempts) } td { (when(failed.failure().at, now)) }
            }
        }
    };
    let content = html! {
        @if counts.is_empty() && failures.items.is_empty() {
            (empty("No failed jobs", html! { "A job that runs out of attempts stays here until someone retries or forgets it." }))
        } @else {
            (form(&filter, &counts))
            @if failures.items.is_empty() && failures.next.is_some() {
                (empty("Nothing so far", html! { "The search has not finished." }))
            } @else if failures.items.is_empty() {
                (empty(if is_whole { "Nothing matches" } else { "No more" }, html! { "Try fewer words, or another job type." }))
            } @else {
                @if paging.cursor.is_none() {
                    h2 { "Causes" }
                    (table("Causes", &["#Jobs", "Job type", "Kind", "Error", "Last", "#Action"], cause_rows(&shown_causes, &filter, is_whole, now)))
                    @let next_cause = first_cause.saturating_add(PAGE);
                    @if causes.len() > next_cause { p { a.button href={ "/failed?causes=" (next_cause) "&" (query) } { (counted((causes.len() - next_cause) as u64, "more cause")) } } }
                    @if !is_whole { p.soft { "Not all failures are counted here. An action takes all that match, and " code { "jobwick failed list --group" } " counts them all." } }
                }
                div.row.apart.section {
                    h2 { "Jobs" }
                    @if paging.cursor.is_none() {
                        div.row {
                            (action(&start_path("retry", &as_shown(&filter, last)), "Retry all that match", Some(&format!("Run {how_many} again?"))))
                            (action(&start_path("forget", &as_shown(&filter, last)), "Forget all that match", Some(&format!("Remove {how_many} for good?"))))
                        }
                    }
                }
                (table("Failed jobs", &["Job type", "Error", "Payload", "#Attempts", "Failed"], job_rows))
            }
            (more("/failed", &query, failures.next.as_deref(), if failures.items.len() < PAGE { "Search on" } else { "Older" }))
        }
    };
    Ok(Page::new("/failed", "Failures", Refresh::Never, content))
}
