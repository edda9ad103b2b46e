//! One failed job: its payload to edit, its attempts, and its recorded calls as a timeline.

use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Id, Site, attachment};
use crate::admin::{Admin, Error, FailureDetail};
use crate::engine::{Edit, Failed, Kept};
use crate::job::{BlobRef, glimpse, json, parse_json, pretty};
use crate::limits::{self, KIB, shorten};
use crate::sandbox::Call;
use crate::web::frame::{Page, Refresh, Reply, done, sentence};
use crate::web::layout::{
    action, attempt_details, encoded, job_link, job_path, millis, number, when, when_exactly,
};
use crate::web::status_of;

#[derive(Deserialize)]
pub struct Submitted {
    payload: String,
    /// That of the failure which the form showed.
    version: Option<String>,
    /// Empty to keep its own.
    #[serde(default)]
    job: String,
    /// A checkbox, which is sent only if it is ticked.
    drop_steps: Option<String>,
}

impl Submitted {
    /// Whether the payload is `other`, as the form would show it.
    fn has_payload(&self, other: &str) -> bool {
        parse_json(&self.payload).is_ok_and(|typed| pretty(typed.get()) == pretty(other))
    }
}

fn timeline(calls: &[Call], lacks_calls: bool) -> Markup {
    const SHOWN: usize = 200;
    let end = calls.iter().map(|call| call.started_ms + call.took_ms).fold(0.001, f64::max);
    html! {
        div.card {
            @if calls.is_empty() { span.soft { "It made no calls." } }
            @for call in calls.iter().take(SHOWN) {
                details {
                    summary { code { (call.summary()) } " → " strong { (shorten(&call.result(), 200)) } span.soft { " at " (millis(call.started_ms)) ", for " (millis(call.took_ms)) } }
                    pre { "Request: " (shorten(&format!("{:#}", call.request), 8 * KIB)) "\nAnswer: " (shorten(&format!("{:#}", serde_json::json!(call.answer)), 8 * KIB)) }
                }
                svg.bar aria-hidden="true" viewBox="0 0 100 1" preserveAspectRatio="none" {
                    rect.c-main x=(format!("{:.1}", call.started_ms / end * 99.5)) width=(format!("{:.1}", (call.took_ms / end * 99.5).max(0.5))) height="1" {}
                }
            }
            @if calls.len() > SHOWN { p.soft { "The download has all " (number(calls.len())) " calls." } }
            @if lacks_calls { p.soft { "Later calls were past the recording's size cap." } }
        }
    }
}

/// With `draft`, the form holds what was typed, and says why it was refused.
async fn render(admin: &Admin, failed: &Kept<Failed>, draft: Option<(&Submitted, Error)>) -> Reply {
    let FailureDetail { failure, version, original_payload, steps, history, calls, lacks_calls } =
        admin.failure_detail(failed).await?;
    let (config, now, id) = (admin.engine.config(), admin.engine.now(), encoded(&failure.id));
    let stored = BlobRef::of(&failed.job.payload);
    let saved = pretty(failed.editable_payload().get());
    let payload = draft.as_ref().map_or(&saved, |(typed, _)| &typed.payload);
    let content = html! {
        div.notice.bad { span.tag.bad { (failure.error.kind) } pre { (failure.error.message) } }
        dl.card {
            dt { "Id" } dd { (job_link(&failure.id)) }
            dt { "Failed" } dd { (when_exactly(failure.failed_at, now)) }
            dt { "Attempts" } dd { (failure.attempts) @if failure.run > 0 { " since it was last retried by hand. " a href=(job_path(&failure.id)) { "See all its runs" } "." } }
            @if let Some(batch) = &failure.batch { dt { "Batch" } dd { a href={ "/batch?name=" (encoded(batch)) } { (batch) } } }
            @if let Some(original) = &original_payload { dt { "Before editing" } dd { code { (glimpse(original, 4 * KIB)) } } }
        }
        h2 { label for="payload" { "Payload" } }
        @match &draft {
            Some((_, Error::Conflict(_))) => div.notice.bad role="alert" {
                p { "Someone else has changed this job since you opened it, or it has failed again. Nothing of yours was saved, and your text is below. Its payload is now:" }
                pre { (shorten(&saved, 16 * KIB)) }
            },
            Some((_, why)) => p.notice.bad role="alert" { (sentence(why)) },
            None => {}
        }
        @if let Some(blob) = stored {
            p.soft { "It has " (limits::bytes(blob.bytes)) ", and only its small fields are shown. To change it, run " code { "jobwick failed edit " (failure.id) } "." }
        }
        form #edit method="post" action={ "/failure/retry?id=" (id) } {
            input type="hidden" name="version" value=(version);
            textarea #payload name="payload" rows=(payload.lines().count().clamp(3, 20)) spellcheck="false" readonly[stored.is_some()] { (payload) }
            @if !steps.is_empty() {
                p { "Steps that stay done: " code { (shorten(&steps.join(", "), 4 * KIB)) } }
                p { label { input type="checkbox" name="drop_steps" checked[draft.as_ref().is_some_and(|(typed, _)| typed.drop_steps.is_some())]; " Run them again" } }
            }
            @if !config.jobs.contains_key(&failure.job) {
                p { label {
                    "The config has no such job type. Run it as "
                    select name="job" {
                        option value="" { "(choose one)" }
                        @for name in config.jobs.keys() { option selected[draft.as_ref().is_some_and(|(typed, _)| typed.job == *name)] { (name) } }
                    }
                } }
            }
        }
        div.row.actions {
            button.primary form="edit" { @if stored.is_some() { "Retry" } @else { "Save and retry" } }
            @if calls.is_some() { a.button href={ "/failure/recording?id=" (id) } { "Download the recording" } }
            (action(&format!("/failure/forget?id={id}&version={version}"), "Forget", Some("Remove this failed job for good?")))
        }
        @if let Some(calls) = &calls { h2 { "Calls in the last attempt" } (timeline(calls, lacks_calls)) }
        h2 { "Attempts" }
        @if history.is_empty() { p.card.soft { "No attempt is on record." } }
        @for attempt in history.iter().rev() {
            section.card {
                div.row.apart { h3 { "Attempt " (attempt.attempt) } span.soft { (when(attempt.at, now)) } }
                (attempt_details(attempt))
            }
        }
    };
    let title = match &*failure.job {
        "" => "A message that is no job".into(),
        job => format!("Failed job: {}", shorten(job, limits::ID)),
    };
    let status = draft.as_ref().map_or(StatusCode::OK, |(_, why)| status_of(why));
    Ok(Page { status, ..Page::new("/failed", title, Refresh::Never, content) })
}

pub async fn page(
    State(Site { admin, .. }): State<Site>,
    Query(Id { id }): Query<Id>,
) -> Reply<Response> {
    match admin.failure(&id, None).await {
        // It has been retried, and its own page says what came of that.
        Err(Error::NotFound(_)) => {
            admin.job(&id).await?;
            Ok(Redirect::to(&job_path(&id)).into_response())
        }
        failed => Ok(render(&admin, &failed?, None).await?.into_response()),
    }
}

async fn save_and_retry(admin: &Admin, id: &str, form: &Submitted) -> Result<(), Error> {
    let mut failed = admin.failure(id, form.version.as_deref()).await?;
    let job = Some(&*form.job).filter(|job| !job.is_empty());
    let drop_steps = form.drop_steps.is_some();
    if job.is_some() || drop_steps || !form.has_payload(failed.editable_payload().get()) {
        failed =
            admin.edit_failure(&failed, Edit { payload: &form.payload, job, drop_steps }).await?;
    }
    admin.retry_failure(failed).await
}

pub async fn retry(
    State(Site { admin, .. }): State<Site>,
    Query(Id { id }): Query<Id>,
    Form(form): Form<Submitted>,
) -> Reply<Response> {
    let Err(why) = save_and_retry(&admin, &id, &form).await else {
        return Ok(done("the job is back on its queue", &job_path(&id)));
    };
    match admin.failure(&id, None).await {
        Err(Error::NotFound(_)) => {}
        failed => return Err(render(&admin, &failed?, Some((&form, why))).await?),
    }
    // A second click, or a colleague who has done the same, loses nothing.
    let job = admin.job(&id).await.ok();
    if job.as_ref().is_some_and(|detail| form.has_payload(detail.job.payload.get())) {
        return Ok(done("the job has been retried already", &job_path(&id)));
    }
    let content = html! {
        p.notice.bad role="alert" {
            "Someone else has retried or removed this job since you opened it, so nothing of yours was saved. "
            @if job.is_some() { a href=(job_path(&id)) { "See the job" } "." }
        }
        h2 { label for="payload" { "What you wrote" } }
        textarea #payload readonly rows=(form.payload.lines().count().clamp(3, 20)) { (form.payload) }
    };
    Err(Page {
        status: StatusCode::CONFLICT,
        ..Page::new("/failed", "It is no longer here", Refresh::Never, content)
    })
}

#[derive(Deserialize)]
pub struct Seen {
    id: String,
    version: Option<String>,
}

pub async fn forget(
    State(Site { admin, .. }): State<Site>,
    Query(Seen { id, version }): Query<Seen>,
) -> Reply<Response> {
    let forget =
        async { admin.forget_failure(admin.failure(&id, version.as_deref()).await?).await };
    match forget.await {
        Ok(()) => Ok(done("the job is removed", "/failed")),
        Err(Error::NotFound(_)) => {
            Ok(done("the job had been retried or removed already", "/failed"))
        }
        Err(Error::Conflict(_)) => Ok(done(
            "the job has changed since you opened it, so it was not removed",
            &format!("/failure?id={}", encoded(&id)),
        )),
        Err(error) => Err(error.into()),
    }
}

pub async fn recording(
    State(Site { admin, .. }): State<Site>,
    Query(Id { id }): Query<Id>,
) -> Reply<Response> {
    let failed = admin.failure(&id, None).await?;
    let portable =
        admin.portable(&failed).await?.map_err(|why| Page::error(StatusCode::NOT_FOUND, why))?;
    Ok(attachment("application/json", &format!("{id}.json"), json(&portable).to_string()))
}
