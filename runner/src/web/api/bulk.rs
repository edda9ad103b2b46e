//! Starts an action on all that match a filter, and follows it.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::{IntoParams, IntoResponses, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Body, Listed, Name, NoFilter, header_text, invalid_body, only};
use super::{Refusal, Reply};
use crate::admin::{ActionView, Admin, Error, Page, Paging};
use crate::engine::{Filter, Task};
use crate::job::JobFilter;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(cancel_jobs))
        .routes(routes!(run_jobs_now))
        .routes(routes!(retry_failures))
        .routes(routes!(forget_failures))
        .routes(routes!(list_actions))
        .routes(routes!(get_action))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Options {
    /// Counts the matches, and changes nothing.
    dry_run: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
struct Key {
    /// A repeat with the same filter starts nothing, and gives the first one's action.
    #[param(rename = "Idempotency-Key", nullable = false)]
    key: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Count {
    count: u64,
}

#[derive(IntoResponses)]
enum Started {
    /// The action has begun, and goes on in the background.
    #[response(status = 202)]
    Action(Box<ActionView>),
    /// For a dry run: how many jobs it would take.
    #[response(status = 200)]
    Count(Count),
}

/// The filter has a test that is empty, and so would take every job.
#[derive(IntoResponses)]
#[response(status = 422)]
#[expect(dead_code, reason = "it only describes an answer")]
struct EmptyTest(Refusal);

struct Bulk(Admin, Options, Key);

impl FromRequestParts<Admin> for Bulk {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Error> {
        let dry_run = only(parts.uri.query().map(str::to_owned), "dry_run")?;
        let key = header_text(&parts.headers, "idempotency-key");
        Ok(Self(admin.clone(), Options { dry_run }, Key { key }))
    }
}

impl Bulk {
    async fn start<F: DeserializeOwned>(
        self,
        task: fn(F) -> Task,
        body: Value,
    ) -> Result<Response, Error> {
        let Self(admin, Options { dry_run }, Key { key }) = self;
        let task = task(serde_path_to_error::deserialize(&body).map_err(invalid_body)?);
        // A variable that is not set must not turn a filter into one that takes every job.
        if body["text"] == "" || task.tests().is_empty() && body != json!({}) {
            return Err(Error::Unfit(
                "a test of the filter is empty; to take every job, send {}".into(),
            ));
        }
        let started = match dry_run {
            Some(true) => Started::Count(Count { count: admin.count(&task).await? }),
            _ => Started::Action(admin.start(task, key.as_deref()).await?.into()),
        };
        Ok(match started {
            Started::Count(count) => Json(count).into_response(),
            Started::Action(action) => {
                let location = [(header::LOCATION, format!("/api/actions/{}", action.id))];
                (StatusCode::ACCEPTED, location, Json(action)).into_response()
            }
        })
    }
}

/// Cancels the jobs that match, of those that have been accepted by now. `{}` matches all.
#[utoipa::path(post, path = "/api/bulk/cancel", tag = "bulk", request_body = JobFilter, params(Options, Key), responses(Started, EmptyTest))]
async fn cancel_jobs(request: Bulk, Body(filter): Body<Value>) -> Result<Response, Error> {
    request.start(Task::Cancel, filter).await
}

/// Runs the jobs that match now. With no `state`, it takes those that are scheduled or retrying.
#[utoipa::path(post, path = "/api/bulk/run-now", tag = "bulk", request_body = JobFilter, params(Options, Key), responses(Started, EmptyTest))]
async fn run_jobs_now(request: Bulk, Body(filter): Body<Value>) -> Result<Response, Error> {
    request.start(Task::RunNow, filter).await
}

/// Sends the failed jobs that match again.
#[utoipa::path(post, path = "/api/bulk/retry", tag = "bulk", request_body = Filter, params(Options, Key), responses(Started, EmptyTest))]
async fn retry_failures(request: Bulk, Body(filter): Body<Value>) -> Result<Response, Error> {
    request.start(Task::Retry, filter).await
}

/// Removes the failed jobs that match for good.
#[utoipa::path(post, path = "/api/bulk/forget", tag = "bulk", request_body = Filter, params(Options, Key), responses(Started, EmptyTest))]
async fn forget_failures(request: Bulk, Body(filter): Body<Value>) -> Result<Response, Error> {
    request.start(Task::Forget, filter).await
}

/// Lists the bulk actions of the last 7 days, the newest first.
#[utoipa::path(get, path = "/api/actions", tag = "bulk", params(Paging),
    responses((status = 200, description = "A page of actions.", body = Page<ActionView>)))]
async fn list_actions(
    State(admin): State<Admin>,
    Listed(NoFilter {}, paging): Listed<NoFilter>,
) -> Reply<Page<ActionView>> {
    admin.actions(&paging).await.map(Json)
}

/// Shows how far a bulk action has come.
#[utoipa::path(get, path = "/api/actions/{id}", tag = "bulk", params(("id" = String, Path)),
    responses((status = 200, description = "The action.", body = ActionView)))]
async fn get_action(State(admin): State<Admin>, Name(id): Name) -> Reply<ActionView> {
    admin.action(&id).await.map(Json)
}
