//! The state of the whole, and its pauses, breakers and schedules.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Body, Listed, Name, NoFilter};
use super::{Refusal, Reply};
use crate::admin::{Admin, AlertView, Error, Overview, Page, Paging, Sent, WorkerView};
use crate::engine::{Pausable, ReleaseView};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(get_status))
        .routes(routes!(list_workers))
        .routes(routes!(list_releases))
        .routes(routes!(list_alerts))
        .routes(routes!(pause_job_type))
        .routes(routes!(resume_job_type))
        .routes(routes!(pause_queue))
        .routes(routes!(resume_queue))
        .routes(routes!(pause_schedule))
        .routes(routes!(resume_schedule))
        .routes(routes!(run_schedule))
        .routes(routes!(release_dependency))
}

/// Shows the queues, lines, failures, pauses, breakers and schedules.
#[utoipa::path(get, path = "/api/status", tag = "status",
    responses((status = 200, description = "What `jobwick status --json` prints.", body = Overview)))]
async fn get_status(State(admin): State<Admin>) -> Reply<Overview> {
    admin.overview().await.map(Json)
}

/// Lists the workers that are alive, and what each runs.
#[utoipa::path(get, path = "/api/workers", tag = "status",
    responses((status = 200, description = "All of them, in one page.", body = Page<WorkerView>)))]
async fn list_workers(State(admin): State<Admin>) -> Reply<Page<WorkerView>> {
    Ok(Json(Page { items: admin.workers().await?, next: None }))
}

/// Lists the releases by job type, the newest first. Only the command line can change them.
#[utoipa::path(get, path = "/api/releases", tag = "status",
    responses((status = 200, description = "All of them, in one page.", body = Page<ReleaseView>)))]
async fn list_releases(State(admin): State<Admin>) -> Reply<Page<ReleaseView>> {
    Ok(Json(Page { items: admin.engine.releases.list(None).await?, next: None }))
}

/// Lists the alerts of the last 30 days, the newest first.
#[utoipa::path(get, path = "/api/alerts", tag = "status", params(Paging),
    responses((status = 200, description = "A page of alerts.", body = Page<AlertView>)))]
async fn list_alerts(
    State(admin): State<Admin>,
    Listed(NoFilter {}, paging): Listed<NoFilter>,
) -> Reply<Page<AlertView>> {
    admin.alerts(&paging).await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct Switched {
    /// False if it was so already.
    changed: bool,
}

fn switched(changed: bool) -> Json<Switched> {
    Json(Switched { changed })
}

/// Stops a job type from starting jobs.
#[utoipa::path(post, path = "/api/job-types/{name}/pause", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is paused.", body = Switched)))]
async fn pause_job_type(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.pause(&Pausable::Job(name)).await.map(switched)
}

/// Ends a job type's pause.
#[utoipa::path(post, path = "/api/job-types/{name}/resume", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is resumed.", body = Switched)))]
async fn resume_job_type(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.resume(&Pausable::Job(name)).await.map(switched)
}

/// Stops a queue from starting jobs.
#[utoipa::path(post, path = "/api/queues/{name}/pause", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is paused.", body = Switched)))]
async fn pause_queue(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.pause(&Pausable::Queue(name)).await.map(switched)
}

/// Ends a queue's pause.
#[utoipa::path(post, path = "/api/queues/{name}/resume", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is resumed.", body = Switched)))]
async fn resume_queue(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.resume(&Pausable::Queue(name)).await.map(switched)
}

/// Skips a schedule's firings.
#[utoipa::path(post, path = "/api/schedules/{name}/pause", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is paused.", body = Switched)))]
async fn pause_schedule(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.pause(&Pausable::Schedule(name)).await.map(switched)
}

/// Ends a schedule's pause.
#[utoipa::path(post, path = "/api/schedules/{name}/resume", tag = "controls", params(("name" = String, Path)),
    responses((status = 200, description = "It is resumed.", body = Switched)))]
async fn resume_schedule(State(admin): State<Admin>, Name(name): Name) -> Reply<Switched> {
    admin.resume(&Pausable::Schedule(name)).await.map(switched)
}

/// Fires a schedule now, with its payload.
#[utoipa::path(post, path = "/api/schedules/{name}/run", tag = "controls", params(("name" = String, Path)),
    responses(
        (status = 202, description = "The job is sent.", body = Sent),
        (status = 409, description = "The last firing is unfinished.", body = Refusal),
        (status = 422, description = "The payload does not fit the handler's schema.", body = Refusal),
    ))]
async fn run_schedule(
    State(admin): State<Admin>,
    Name(name): Name,
) -> Result<(StatusCode, Json<Sent>), Error> {
    Ok((StatusCode::ACCEPTED, Json(admin.run_schedule(&name, None).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Dependency {
    /// As the status names it.
    dependency: String,
}

/// Releases the jobs that a breaker has parked. They pay their attempts if they fail.
#[utoipa::path(post, path = "/api/breakers/release", tag = "controls", request_body = Dependency,
    responses((status = 204, description = "The breaker is held closed for ten minutes.")))]
async fn release_dependency(
    State(admin): State<Admin>,
    Body(body): Body<Dependency>,
) -> Result<StatusCode, Error> {
    admin.release(&body.dependency).await.map(|()| StatusCode::NO_CONTENT)
}
