//! Sends a job, finds jobs, and steers one.

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Body, Listed, Name, header_text, only};
use super::{Refusal, Reply};
use crate::admin::{Admin, Error, Order, Outcome, Page, Paging, SendRequest, Sent, Steering};
use crate::engine::{JobDetail, JobView, Which};
use crate::job::{JobFilter, parse_json};
use crate::limits;
use crate::time::Period;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(send_job, list_jobs))
        .routes(routes!(get_job))
        .routes(routes!(cancel_job))
        .routes(routes!(run_job_now))
}

/// Sends a job. It is durable once this answers.
#[utoipa::path(post, path = "/api/jobs", tag = "jobs", request_body = SendRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For 24 hours, a repeat sends nothing and gives the same id.")),
    responses(
        (status = 202, description = "The job is sent.", body = Sent),
        (status = 200, description = "Nothing was sent, since this job holds the key.", body = Sent),
        (status = 409, description = "The Idempotency-Key was used with another payload.", body = Refusal),
        (status = 422, description = "The payload does not fit the handler's schema.", body = Refusal),
    ))]
async fn send_job(
    State(admin): State<Admin>,
    headers: HeaderMap,
    Body(mut request): Body<SendRequest>,
) -> Result<(StatusCode, Json<Sent>), Error> {
    request.payload =
        parse_json(request.payload.get()).map_err(|error| Error::Invalid(error.to_string()))?;
    request.traceparent = request.traceparent.or_else(|| header_text(&headers, "traceparent"));
    let sent = admin.send(request, header_text(&headers, "idempotency-key").as_deref()).await?;
    Ok((if sent.duplicate { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(sent)))
}

/// Lists jobs in any state, the newest first.
#[utoipa::path(get, path = "/api/jobs", tag = "jobs", params(JobFilter, Paging),
    responses((status = 200, description = "A page of jobs.", body = Page<JobView>)))]
async fn list_jobs(
    State(admin): State<Admin>,
    Listed(filter, paging): Listed<JobFilter>,
) -> Reply<Page<JobView>> {
    admin.jobs(filter, &paging).await.map(Json)
}

/// Shows a job, at once or when it has ended.
#[utoipa::path(get, path = "/api/jobs/{id}", tag = "jobs",
    params(
        ("id" = String, Path),
        ("wait" = Option<Period>, Query, nullable = false, description = "Waits this long for its end, and at most a minute. Then it answers with the job as it is."),
    ),
    responses((status = 200, description = "The job.", body = JobDetail)))]
async fn get_job(
    State(admin): State<Admin>,
    Name(id): Name,
    RawQuery(query): RawQuery,
) -> Reply<JobDetail> {
    let found = match only::<Period>(query, "wait")? {
        Some(wait) => admin.job_when_ended(&id, Which::Newest, wait.0.min(limits::LONG_POLL)).await,
        None => admin.job(&id).await,
    };
    admin.in_full(found?).await.map(Json)
}

async fn steer(
    admin: Admin,
    order: Order,
    id: String,
) -> Result<(StatusCode, Json<Steering>), Error> {
    let steering = admin.steer_one(order, id).await?;
    let status =
        if steering.outcome == Outcome::Pending { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(steering)))
}

/// Cancels a job. For one that runs, it waits a few seconds to say how that went.
#[utoipa::path(post, path = "/api/jobs/{id}/cancel", tag = "jobs", params(("id" = String, Path)),
    responses(
        (status = 200, description = "The job is cancelled.", body = Steering),
        (status = 202, description = "A worker will cancel it, unless it ends first.", body = Steering),
        (status = 409, description = "It has succeeded or failed already.", body = Refusal),
    ))]
async fn cancel_job(
    State(admin): State<Admin>,
    Name(id): Name,
) -> Result<(StatusCode, Json<Steering>), Error> {
    steer(admin, Order::Cancel, id).await
}

/// Ends a job's delay or backoff, moves it to the front, or retries it if it has failed.
#[utoipa::path(post, path = "/api/jobs/{id}/run-now", tag = "jobs", params(("id" = String, Path)),
    responses(
        (status = 200, description = "It runs as soon as it may.", body = Steering),
        (status = 409, description = "It has ended, or something else holds it back.", body = Refusal),
    ))]
async fn run_job_now(
    State(admin): State<Admin>,
    Name(id): Name,
) -> Result<(StatusCode, Json<Steering>), Error> {
    steer(admin, Order::RunNow, id).await
}
