//! One job: where it stands and why, and its life as a timeline.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use super::{Id, Site};
use crate::admin::{Admin, Error, Order};
use crate::engine::{AttemptRecord, EarlierRun, JobDetail, StepKind, StepState};
use crate::job::{self, BlobRef, Json, glimpse, pretty};
use crate::limits::{self, KIB, shorten};
use crate::time::{Period, Time};
use crate::web::frame::{Back, Page, Refresh, Reply, done, sentence};
use crate::web::layout::{
    action, attempt_details, counted, encoded, exactly, job_link, job_path, progress_bar,
    state_tag, when, when_exactly,
};

const CHILDREN_SHOWN: usize = 5;

pub fn cancel_button(id: &str) -> Markup {
    action(&format!("/job/cancel?id={}", encoded(id)), "Cancel", Some("Cancel this job?"))
}

pub fn run_button(id: &str, label: &str) -> Markup {
    action(&format!("/job/run-now?id={}", encoded(id)), label, None)
}

fn json_block(value: &Json) -> Markup {
    let stored = BlobRef::of(value);
    let text = stored.map_or_else(|| pretty(value.get()), |blob| pretty(&blob.small_fields()));
    html! {
        @if let Some(blob) = stored { p.soft { "It has " (limits::bytes(blob.bytes)) ", and only its small fields are shown. " code { "jobwick jobs show --json" } " prints all that is kept." } }
        pre.card tabindex="0" { (shorten(&text, 256 * KIB)) }
    }
}

fn attempts(history: &[AttemptRecord]) -> Markup {
    html! {
        @if history.first().is_some_and(|first| first.attempt > 1) { li { span.soft { "Earlier attempts are not kept." } } }
        @for attempt in history {
            li.good[attempt.error.is_none()].bad[attempt.error.is_some()] {
                (exactly(attempt.started()))
                strong { "Attempt " (attempt.attempt) @match &attempt.error { None => " succeeded", Some(error) if error.kind == job::Kind::Cancelled => " was stopped", Some(_) => " failed" } }
                (attempt_details(attempt))
            }
        }
    }
}

fn steps(JobDetail { job, steps, step_count, .. }: &JobDetail) -> Markup {
    html! {
        ol #steps .timeline.card {
            @if *step_count > steps.len() { li { span.soft { (counted((step_count - steps.len()) as u64, "earlier step")) " not shown." } } }
            @for step in steps {
                @let is_bad = matches!(step.state, StepState::Failed | StepState::Cancelled);
                li.good[step.state == StepState::Done].bad[is_bad].busy[step.state == StepState::Waiting] {
                    (exactly(step.started))
                    strong { (sentence(step).trim_end_matches('.')) } " " span.tag { (step.state) }
                    @if let Some(ended) = step.ended { " " span.soft { "after " (Period::rounded(ended - step.started)) } }
                    @if let Some(detail) = step.detail().filter(|detail| !detail.is_empty()) { pre { (detail) } }
                    @if let Some(children) = &step.children {
                        p {
                            @for id in children.ids.iter().take(CHILDREN_SHOWN) { (job_link(id)) br; }
                            @if children.count > CHILDREN_SHOWN { a href={ "/jobs?parent=" (encoded(&job.id)) } { "All " (counted(children.count as u64, "job")) } }
                        }
                    }
                }
            }
        }
    }
}

fn acceptance(run: u32, at: Time) -> Markup {
    html! { li { (exactly(at)) strong { @if run > 0 { "Retried by hand" } @else { "Accepted" } } } }
}

fn earlier_run(run: &EarlierRun, payload: &Json) -> Markup {
    html! {
        (acceptance(run.run, run.accepted))
        @if run.payload.get() != payload.get() { li { "Its payload was " code { (glimpse(&run.payload, 2 * KIB)) } } }
        (attempts(&run.history))
        li.bad[run.state == job::State::Failed] {
            (exactly(run.ended)) strong { (sentence(run.state).trim_end_matches('.')) }
            @if let Some(error) = run.error.as_ref().filter(|_| run.history.is_empty()) { pre { (error) } }
        }
    }
}

fn timeline(JobDetail { job, history, earlier_runs, .. }: &JobDetail, now: Time) -> Markup {
    // On SQS, nothing is known of a retry until a worker has it.
    let is_known = earlier_runs
        .last()
        .is_none_or(|last| (last.accepted, last.run + 1) != (job.accepted, job.run));
    html! {
        ol.timeline.card {
            @for run in earlier_runs { (earlier_run(run, &job.payload)) }
            @if is_known { (acceptance(job.run, job.accepted)) }
            (attempts(history))
            @match job.state {
                job::State::Succeeded if !history.is_empty() => {}
                job::State::Running => li.busy {
                    @if let Some(started) = job.started { (exactly(started)) }
                    strong { "Attempt " (job.attempts) " is running" }
                },
                state => li.bad[state == job::State::Failed].busy[!state.has_ended()] {
                    @if let Some(ended) = job.ended { (exactly(ended)) } @else { span.exact { "Now" } }
                    strong { (sentence(state).trim_end_matches('.')) }
                    @if let Some(reason) = &job.reason { p { (sentence(reason)) @if let Some(until) = job.until.filter(|until| *until > now) { " It is due " (when(until, now)) "." } } }
                },
            }
        }
    }
}

fn summary(JobDetail { job, steps, .. }: &JobDetail, now: Time) -> Markup {
    let state = job.state;
    let waits_for_children = steps.last().is_some_and(|step| step.kind == StepKind::Call);
    html! {
        div.notice.row.apart.bad[state == job::State::Failed].warn[state == job::State::Retrying].plain[!matches!(state, job::State::Succeeded | job::State::Failed | job::State::Retrying)] {
            div {
                p #state { (state_tag(state)) " " @if let Some(reason) = &job.reason { (sentence(reason)) } }
                @if let Some(until) = job.until { p { "Due " (when_exactly(until, now)) } }
                @if let Some(progress) = job.progress { p { (progress_bar(progress)) } }
                @if let Some(error) = &job.error { pre { (error) } }
            }
            div.row {
                @match state {
                    job::State::Scheduled | job::State::Retrying => (run_button(&job.id, "Run now")),
                    job::State::Sleeping if !waits_for_children => (run_button(&job.id, "Stop waiting")),
                    job::State::Waiting => (run_button(&job.id, "Move to the front")),
                    job::State::Failed => a.button href={ "/failure?id=" (encoded(&job.id)) } { "Mend or retry" },
                    _ => {}
                }
                @if !state.has_ended() { (cancel_button(&job.id)) }
            }
        }
    }
}

fn facts(JobDetail { job, children, namesakes, .. }: &JobDetail) -> Markup {
    html! {
        dl.card {
            dt { "Id" } dd { code { (job.id) } }
            dt { "Queue" } dd { (job.queue) }
            @if let Some(worker) = &job.worker { dt { "Worker" } dd { a href={ "/workers#" (encoded(worker)) } { code { (worker) } } } }
            @if let Some(key) = &job.unique { dt { "Unique key" } dd { (key) } }
            @if let Some(group) = &job.group { dt { "FIFO group" } dd { (group) } }
            @if !job.chain.is_empty() { dt { "Next in its chain" } dd { (job.chain.join(", ")) } }
            @if job.lost > 0 { dt { "Lost runs" } dd { (job.lost) " whose worker never reported. Each may have run in part." } }
            @if !namesakes.is_empty() {
                dt { "Others with this id" }
                dd { @for other in namesakes { a href={ "/jobs?text=" (encoded(&other.id)) } { (other.job) } " " (state_tag(other.state)) br; } }
            }
            @if let Some(name) = &job.schedule { dt { "Schedule" } dd { a href="/scheduled" { (name) } } }
            @if let Some(batch) = &job.batch { dt { "Batch" } dd { a href={ "/batch?name=" (encoded(batch)) } { (batch) } } }
            @if let Some(parent) = &job.parent { dt { "Enqueued by" } dd { (job_link(parent)) } }
            @if children.count > 0 {
                dt { "Enqueued" }
                dd {
                    @for id in children.ids.iter().take(CHILDREN_SHOWN) { (job_link(id)) br; }
                    @if children.count > CHILDREN_SHOWN { a href={ "/jobs?parent=" (encoded(&job.id)) } { "All " (counted(children.count as u64, "job")) } }
                }
            }
        }
    }
}

pub async fn page(State(Site { admin, .. }): State<Site>, Query(Id { id }): Query<Id>) -> Reply {
    let detail = match admin.job(&id).await {
        // It may be on SQS, where it can be cancelled unseen, and it may turn up at any moment.
        Err(Error::NotFound(why)) if !admin.engine.jobs.sees_queues() => {
            let content = html! {
                div.notice.warn.row.apart {
                    p { strong { "If it has just been sent, it shows here once a worker has it. " } (sentence(why)) }
                    (cancel_button(&id))
                }
            };
            let page = Page::new("/jobs", "Not seen yet", Refresh::Slowly, content);
            return Err(Page { status: StatusCode::NOT_FOUND, ..page });
        }
        found => found?,
    };
    let (job, now) = (&detail.job, admin.engine.now());
    let content = html! {
        (summary(&detail, now))
        (facts(&detail))
        h2 { "Payload" @if job.truncated { " " span.tag { "long values are cut" } } }
        (json_block(&job.payload))
        @if let Some(result) = &job.result { h2 { "Result" } (json_block(result)) }
        @if !detail.steps.is_empty() { h2 { "Steps" } (steps(&detail)) }
        h2 { "Timeline" }
        (timeline(&detail, now))
    };
    let refresh = match job.state {
        state if state.has_ended() => Refresh::Never,
        _ if admin.engine.jobs.sees_queues() => Refresh::Quickly,
        _ => Refresh::Slowly,
    };
    Ok(Page::new("/jobs", format!("Job: {}", shorten(&job.job, limits::ID)), refresh, content))
}

/// Whatever came of it, the operator goes back to where she was, and is told.
async fn steer(admin: Admin, order: Order, id: String, back: Back) -> Reply<Response> {
    let then = back.or(&job_path(&id));
    match admin.steer_one(order, id).await {
        Ok(steering) => Ok(done(steering.message, &then)),
        Err(Error::Conflict(why)) => Ok(done(why, &then)),
        Err(error) => Err(error.into()),
    }
}

pub async fn cancel(
    State(site): State<Site>,
    back: Back,
    Query(Id { id }): Query<Id>,
) -> Reply<Response> {
    steer(site.admin, Order::Cancel, id, back).await
}

pub async fn run_now(
    State(site): State<Site>,
    back: Back,
    Query(Id { id }): Query<Id>,
) -> Reply<Response> {
    steer(site.admin, Order::RunNow, id, back).await
}
