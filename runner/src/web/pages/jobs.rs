//! The list of jobs by state, and the search box that every page has.

use std::sync::LazyLock;

use axum::extract::{Query, RawQuery, State};
use axum::response::Redirect;
use clap::ValueEnum;
use maud::{Markup, html};
use regex::Regex;
use serde::Deserialize;

use super::Site;
use crate::admin::{Error, Overview, Paging};
use crate::config::Config;
use crate::engine::JobView;
use crate::job::{self, FieldTest, JobFilter, glimpse};
use crate::limits::shorten;
use crate::time::Time;
use crate::web::frame::{Page, Refresh, Reply, sentence};
use crate::web::layout::{
    counted, empty, encoded, exactly, job_link, job_path, more, number, progress_bar, state_tag,
    table, when,
};
use crate::web::query::{Pairs, query_of};

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

/// An id leads to its job, `field=value` to the jobs that have it, and all else is sought as text.
pub async fn search(
    State(Site { admin, .. }): State<Site>,
    Query(Search { q }): Query<Search>,
) -> Reply<Redirect> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\w. -]+=[^=]").expect("it is valid"));
    let q = q.trim();
    let place = match admin.job(q).await {
        Ok(_) => job_path(q),
        Err(Error::NotFound(_)) if FIELD.is_match(q) => format!("/jobs?where={}", encoded(q)),
        Err(Error::NotFound(_)) => format!("/jobs?text={}", encoded(q)),
        Err(error) => return Err(error.into()),
    };
    Ok(Redirect::to(&place))
}

/// How many jobs are in each state, as links to them.
pub fn state_links(Overview { status, states, .. }: &Overview) -> Markup {
    let or_more = if states.exact { "" } else { "+" };
    let figures = [
        ("scheduled", number(states.scheduled) + or_more, "Scheduled"),
        ("waiting", number(states.waiting), "Waiting"),
        ("running", number(states.running), "Running"),
        ("retrying", number(states.retrying) + or_more, "Retrying"),
        ("sleeping", number(states.sleeping) + or_more, "Sleeping"),
        ("failed", number(status.failed), "Failed"),
        ("succeeded", number(status.succeeded_last_hour), "Succeeded in the last hour"),
    ];
    html! {
        nav.figures aria-label="Jobs by state" {
            @for (state, figure, name) in figures { a.card href={ "/jobs?state=" (state) } { strong { (figure) } " " span { (name) } } }
        }
    }
}

fn tabs(filter: &JobFilter) -> Markup {
    let states = [None].into_iter().chain(job::State::value_variants().iter().copied().map(Some));
    html! {
        nav.ranges.tabs aria-label="State" {
            @for state in states {
                a href={ "/jobs?" (query_of(&JobFilter { state, ..filter.clone() })) } aria-current=[(state == filter.state).then_some("true")] {
                    (sentence(state.map_or("all".into(), |state| state.to_string())).trim_end_matches('.'))
                }
            }
        }
    }
}

/// A test that the form has no field for. It is shown, and sent along.
pub fn kept_test(name: &str, label: &str, value: Option<&String>) -> Markup {
    html! { @if let Some(value) = value { input type="hidden" name=(name) value=(value); span.tag { (label) " " (shorten(value, 60)) } } }
}

pub fn kept_time(name: &str, time: Option<Time>) -> Markup {
    html! { @if let Some(time) = time { input type="hidden" name=(name) value=(time.timestamp()); span.tag { (name) " " (exactly(time)) } } }
}

pub fn form(path: &str, filter: &JobFilter, config: &Config) -> Markup {
    let tests: Vec<String> = filter.fields.iter().cloned().map(FieldTest::into).collect();
    let is_known = filter.job.as_ref().is_none_or(|job| config.jobs.contains_key(job));
    html! {
        form.row.search role="search" aria-label="This list" action=(path) {
            label { "Text" input type="search" name="text" value=[&filter.text]; }
            label { "Payload field" input type="search" name="where" value=[tests.first()] placeholder="order=1042"; }
            label {
                "Job type"
                select name="job" {
                    option value="" { "All" }
                    @for name in config.jobs.keys().chain(filter.job.iter().filter(|_| !is_known)) { option selected[filter.job.as_ref() == Some(name)] { (name) } }
                }
            }
            @if let Some(state) = filter.state { input type="hidden" name="state" value=(state); }
            @for test in tests.iter().skip(1) { (kept_test("where", "where", Some(test))) }
            (kept_test("batch", "batch", filter.batch.as_ref()))
            (kept_test("parent", "enqueued by", filter.parent.as_ref()))
            (kept_test("unique", "unique key", filter.unique.as_ref()))
            (kept_time("since", filter.since)) (kept_time("until", filter.until))
            button.primary { "Search" }
            @let cleared = JobFilter { state: filter.state, ..JobFilter::default() };
            @if *filter != cleared { a.button href={ (path) "?" (query_of(&cleared)) } { "Clear" } }
        }
    }
}

/// The one thing that is most worth knowing of a job in its state.
fn detail(job: &JobView, now: Time) -> Markup {
    html! {
        @match (job.state, &job.error, &job.reason) {
            (job::State::Running, _, None) => {
                @if let Some(progress) = job.progress { (progress_bar(progress)) }
                @else if let Some(started) = job.started { "Started " (when(started, now)) }
            }
            (job::State::Succeeded, ..) => { @if let Some(result) = &job.result { code { (glimpse(result, 100)) } } }
            (job::State::Failed | job::State::Retrying, Some(error), _) => (shorten(&error.to_string(), 160)),
            (_, _, reason) => (reason.as_ref().map(sentence).unwrap_or_default()),
        }
        @if let Some(until) = job.until.filter(|until| *until > now) { br; span.soft { "Due " (when(until, now)) "." } }
    }
}

fn bulk_links(filter: &JobFilter, now: Time) -> Markup {
    // They take what could be seen here, and no job that comes later.
    let query = query_of(&JobFilter { until: filter.until.or(Some(now)), ..filter.clone() });
    html! {
        div.row.steers {
            @if matches!(filter.state, Some(job::State::Scheduled | job::State::Retrying)) {
                a.button href={ "/bulk?do=run-now&" (query) } { "Run all that match now" }
            }
            @if !filter.state.is_some_and(job::State::has_ended) { a.button.danger href={ "/bulk?do=cancel&" (query) } { "Cancel all that match" } }
            @if filter.state == Some(job::State::Failed) { a.button href="/failed" { "See the causes" } }
        }
    }
}

pub async fn page(State(Site { admin, .. }): State<Site>, RawQuery(query): RawQuery) -> Reply {
    let mut pairs = Pairs::of_form(query.as_deref());
    let paging = Paging::after(pairs.take("cursor")?);
    let filter: JobFilter = pairs.read()?;
    let (config, now) = (admin.engine.config(), admin.engine.now());
    let jobs = admin.jobs(filter.clone(), &paging).await?;
    let unseen = if filter.takes(job::State::Waiting) { admin.unseen().await? } else { 0 };
    let is_unfinished = jobs.next.is_some() && jobs.items.is_empty();
    let is_search = filter != JobFilter { state: filter.state, ..JobFilter::default() };
    let rows = html! {
        @for job in &jobs.items {
            tr {
                td { (job.job) br; (job_link(&job.id)) }
                td { (state_tag(job.state)) }
                td.text { code { (glimpse(&job.payload, 100)) } }
                td.text { (detail(job, now)) }
                td { (when(job.accepted, now)) }
            }
        }
    };
    let content = html! {
        (tabs(&filter))
        (form("/jobs", &filter, &config))
        @if unseen > 0 {
            p.notice.plain { "SQS holds about " (counted(unseen, "job")) " that no worker has received. They are counted, and cannot be listed." }
        }
        div.row.apart.section {
            a.soft href="/actions" { "Earlier bulk actions" }
            @if unseen > 0 || jobs.items.iter().any(|job| !job.state.has_ended() || filter.state.is_some()) { (bulk_links(&filter, now)) }
        }
        @if is_unfinished {
            (empty("Nothing so far", html! { "The search has not finished." }))
        } @else if jobs.items.is_empty() && paging.cursor.is_some() {
            (empty("No more", html! { "That was the end of the list." }))
        } @else if jobs.items.is_empty() && is_search {
            (empty("Nothing matches", html! { "All that is kept has been searched. A job that has ended is kept for as long as " code { "history" } " says."
                @if let Some(test) = filter.fields.first() { " " a href={ "/jobs?text=" (encoded(&String::from(test.clone()))) } { "Search for it as text" } "." }
            }))
        } @else if jobs.items.is_empty() {
            @let state = filter.state.map(|state| format!("{state} ")).unwrap_or_default();
            (empty(&format!("No {state}jobs"), html! { @if filter.state.is_none() { "Send one with " code { "jobwick send JOB" } "." } }))
        } @else {
            (table("Jobs", &["Job", "State", "Payload", "Detail", "Accepted"], rows))
        }
        @let is_short = jobs.items.len() < super::PAGE;
        @if is_short && !is_unfinished && jobs.next.is_some() { p.soft { "The search has not finished." } }
        (more("/jobs", &query_of(&filter), jobs.next.as_deref(), if is_short { "Search on" } else { "Older" }))
    };
    // A search may be costly, and a later page should stay as it is read.
    let refresh =
        if is_search || paging.cursor.is_some() { Refresh::Never } else { Refresh::Slowly };
    Ok(Page::new("/jobs", "Jobs", refresh, content))
}
