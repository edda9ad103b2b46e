//! Failed jobs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Body, Listed, Name};
use super::{Refusal, Reply};
use crate::admin::{Admin, Error, FailureDetail, FailureView, Paging};
use crate::engine::{Cause, Edit, Filter};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_failures))
        .routes(routes!(get_failure, edit_failure))
        .routes(routes!(retry_failure))
        .routes(routes!(forget_failure))
}

#[derive(Serialize, ToSchema)]
struct FailurePage {
    items: Vec<FailureView>,
    #[schema(required)]
    next: Option<String>,
    /// The hundred most common, among this page and the failures that follow it.
    causes: Vec<Cause>,
    /// Whether the causes count every match.
    counts_all: bool,
}

/// Lists failed jobs, the latest first, and their causes.
#[utoipa::path(get, path = "/api/failed", tag = "failures", params(Filter, Paging),
    responses((status = 200, description = "A page of failures.", body = FailurePage)))]
async fn list_failures(
    State(admin): State<Admin>,
    Listed(filter, paging): Listed<Filter>,
) -> Reply<FailurePage> {
    let (page, causes, counts_all) = admin.failures(&filter, &paging).await?;
    Ok(Json(FailurePage {
        items: page.items.iter().map(|failed| (&failed.value).into()).collect(),
        next: page.next,
        causes: causes.ranked().into_iter().take(100).cloned().collect(),
        counts_all,
    }))
}

/// Shows a failed job, with its attempts and recorded calls.
#[utoipa::path(get, path = "/api/failed/{id}", tag = "failures", params(("id" = String, Path)),
    responses((status = 200, description = "The failure.", body = FailureDetail)))]
async fn get_failure(State(admin): State<Admin>, Name(id): Name) -> Reply<FailureDetail> {
    admin.failure_in_full(&admin.failure(&id, None).await?).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FailureEdit {
    /// The whole new payload.
    #[schema(value_type = Value)]
    payload: crate::job::Json,
    /// Another job type.
    job: Option<String>,
    /// Its finished `once` steps will run again.
    #[serde(default)]
    drop_steps: bool,
    /// The version that the edit was made from. If it has another by now, nothing is changed.
    version: Option<String>,
}

/// Changes a failed job. The original payload is kept.
#[utoipa::path(patch, path = "/api/failed/{id}", tag = "failures", params(("id" = String, Path)), request_body = FailureEdit,
    responses(
        (status = 200, description = "The failure as it is now.", body = FailureDetail),
        (status = 409, description = "Someone else has changed it.", body = Refusal),
        (status = 422, description = "The job could not run like this.", body = Refusal),
    ))]
async fn edit_failure(
    State(admin): State<Admin>,
    Name(id): Name,
    Body(body): Body<FailureEdit>,
) -> Reply<FailureDetail> {
    let failed = admin.failure(&id, body.version.as_deref()).await?;
    let edit =
        Edit { payload: body.payload.get(), job: body.job.as_deref(), drop_steps: body.drop_steps };
    admin.failure_detail(&admin.edit_failure(&failed, edit).await?).await.map(Json)
}

/// Sends a failed job again, with fresh attempts. Of two such requests, one succeeds.
#[utoipa::path(post, path = "/api/failed/{id}/retry", tag = "failures", params(("id" = String, Path)),
    responses(
        (status = 204, description = "The job is on its way to its queue."),
        (status = 409, description = "Someone else got there first.", body = Refusal),
        (status = 422, description = "The job could not run as it is.", body = Refusal),
    ))]
async fn retry_failure(State(admin): State<Admin>, Name(id): Name) -> Result<StatusCode, Error> {
    admin.retry_failure(admin.failure(&id, None).await?).await.map(|()| StatusCode::NO_CONTENT)
}

/// Removes a failed job for good.
#[utoipa::path(post, path = "/api/failed/{id}/forget", tag = "failures", params(("id" = String, Path)),
    responses(
        (status = 204, description = "It is removed."),
        (status = 409, description = "Someone else got there first.", body = Refusal),
    ))]
async fn forget_failure(State(admin): State<Admin>, Name(id): Name) -> Result<StatusCode, Error> {
    admin.forget_failure(admin.failure(&id, None).await?).await.map(|()| StatusCode::NO_CONTENT)
}
