//! Bulk actions: the question before one, its start, and how far it has come.

use axum::extract::{Query, RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use tokio::time::{Instant, sleep};

use super::{Cursor, Id, Site};
use crate::admin::{ActionView, Error, Paging};
use crate::engine::Task;
use crate::job::{self, new_id};
use crate::time::SECOND;
use crate::web::frame::{Back, Page, Refresh, Reply, done, sentence};
use crate::web::layout::{action, counted, empty, more, table, when, when_exactly};
use crate::web::query::{Pairs, query_of};

/// Each form gets a key of its own, so that sending it twice starts one action.
pub fn start_path(verb: &str, query: &str) -> String {
    format!("/bulk?do={verb}&key={}&{query}", new_id())
}

fn read(query: Option<String>) -> Result<(Task, Option<String>), Error> {
    let mut pairs = Pairs::of_form(query.as_deref());
    let key = pairs.take("key")?;
    let task = match pairs.take("do")?.as_deref() {
        Some("cancel") => Task::Cancel(pairs.read()?),
        Some("run-now") => Task::RunNow(pairs.read()?),
        Some("retry") => Task::Retry(pairs.read()?),
        Some("forget") => Task::Forget(pairs.read()?),
        _ => return Err(Error::Invalid("there is no such action".into())),
    };
    Ok((task, key))
}

fn tests(filter: &serde_json::Map<String, serde_json::Value>) -> Markup {
    html! {
        @for (name, value) in filter.iter().filter(|(name, _)| *name != "until") {
            span.tag { (name) " " @if let Some(text) = value.as_str() { (text) } @else { (value) } } " "
        }
        @if filter.keys().all(|name| name == "until") { "All" }
    }
}

/// The count can take seconds, so it is made here and not for each list.
pub async fn confirm(State(Site { admin, .. }): State<Site>, RawQuery(query): RawQuery) -> Reply {
    let (task, _) = read(query)?;
    let verb = task.name();
    let (label, filter) = match &task {
        Task::Cancel(filter) => ("Cancel", filter),
        Task::RunNow(filter) => ("Run", filter),
        Task::Retry(_) | Task::Forget(_) => {
            return Err(Error::Invalid("start from the page of failures".into()).into());
        }
    };
    let count = admin.count(&task).await?;
    let reaches_sqs = verb == "cancel" && filter.takes(job::State::Waiting);
    let unseen = if reaches_sqs { admin.unseen().await? } else { 0 };
    let list = format!("/jobs?{}", query_of(&job::JobFilter { until: None, ..filter.clone() }));
    let content = html! {
        div.card {
            p { "Matching: " (tests(&task.tests())) }
            @if count + unseen == 0 { p { "No job matches any more." } } @else {
                p { strong { (counted(count, "job")) } " can be seen to match. A job that was accepted after the list was shown is left alone." }
                @if unseen > 0 { p { "SQS holds about " (counted(unseen, "more job")) ", which cannot be seen. Workers cancel those that match as they receive them." } }
                @if verb == "cancel" { p { "Jobs that are running are stopped. This cannot be undone." } }
            }
        }
        div.row.actions.grave[verb == "cancel"] {
            @if count + unseen > 0 { (action(&start_path(verb, &query_of(filter)), &format!("{label} {}", if unseen > 0 { "all that match".into() } else { counted(count, "job") }), None)) }
            a.button href=(list) { "Back to the list" }
        }
    };
    Ok(Page::new("/jobs", format!("{label} all that match?"), Refresh::Never, content))
}

fn outcome(action: &ActionView) -> String {
    let verb = match action.action {
        "cancel" => "Cancelled",
        "run-now" => "Brought forward",
        "retry" => "Retried",
        _ => "Removed",
    };
    let outcomes = &action.outcomes;
    let mut text = format!("{verb} {}.", counted(outcomes.done, "job"));
    if outcomes.stopping > 0 {
        text +=
            &format!(" Workers stop {} within seconds.", counted(outcomes.stopping, "more job"));
    }
    if let Some(why) = &outcomes.refusal {
        text += &format!(" {} stayed: {}", counted(outcomes.refused, "job"), sentence(why));
    }
    text
}

pub async fn start(
    State(Site { admin, .. }): State<Site>,
    back: Back,
    RawQuery(query): RawQuery,
) -> Reply<Response> {
    let (task, key) = read(query)?;
    let then = match &task {
        Task::Cancel(filter) | Task::RunNow(filter) => {
            format!("/jobs?{}", query_of(&job::JobFilter { until: None, ..filter.clone() }))
        }
        Task::Retry(_) | Task::Forget(_) => back.or("/failed"),
    };
    let (mut action, began) = (admin.start(task, key.as_deref()).await?, Instant::now());
    while action.ended.is_none() && began.elapsed() < 3 * SECOND {
        sleep(SECOND / 20).await;
        action = admin.action(&action.id).await?;
    }
    Ok(match action.ended.filter(|_| action.error.is_none()) {
        Some(_) => done(outcome(&action), &then),
        None => Redirect::to(&format!("/action?id={}", action.id)).into_response(),
    })
}

pub async fn page(State(Site { admin, .. }): State<Site>, Query(Id { id }): Query<Id>) -> Reply {
    let (action, now) = (admin.action(&id).await?, admin.engine.now());
    let content = html! {
        div.notice.plain[action.ended.is_none()].bad[action.error.is_some()] {
            p { strong { (outcome(&action)) } @if action.ended.is_none() { " It goes on, whether or not this page is open." } }
            @if let Some(error) = &action.error { p { "It was interrupted: " (error) } }
        }
        dl.card {
            dt { "Matching" } dd { (tests(&action.filter)) }
            dt { "Started" } dd { (when_exactly(action.started, now)) }
            @if let Some(ended) = action.ended { dt { "Ended" } dd { (when_exactly(ended, now)) } }
        }
        p { a href="/actions" { "All bulk actions" } }
    };
    let refresh = if action.ended.is_none() { Refresh::Quickly } else { Refresh::Never };
    Ok(Page::new("/jobs", format!("Bulk {}", action.action), refresh, content))
}

pub async fn list(
    State(Site { admin, .. }): State<Site>,
    Query(Cursor { cursor }): Query<Cursor>,
) -> Reply {
    let (actions, now) = (admin.actions(&Paging::after(cursor)).await?, admin.engine.now());
    let rows = html! {
        @for action in &actions.items {
            tr {
                td.text { a href={ "/action?id=" (action.id) } { (outcome(action)) } @if action.ended.is_none() { " " span.tag.busy { "under way" } } }
                td.text { (tests(&action.filter)) } td { (when(action.started, now)) }
            }
        }
    };
    let content = html! {
        @if actions.items.is_empty() { (empty("No bulk actions in the last 7 days", html! { "Those that are started here or through the API are listed." })) }
        @else { (table("Bulk actions", &["Action", "Matching", "Started"], rows)) }
        (more("/actions", "", actions.next.as_deref(), "Older"))
    };
    Ok(Page::new("/jobs", "Bulk actions", Refresh::Slowly, content))
}
