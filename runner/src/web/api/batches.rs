//! Batches.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Listed, Name, NoFilter};
use super::{Refusal, Reply};
use crate::admin::{Admin, BatchView, Error, Member, Page, Paging};

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new()
        .routes(routes!(list_batches))
        .routes(routes!(get_batch))
        .routes(routes!(list_batch_results))
        .routes(routes!(cancel_batch))
        .routes(routes!(forget_batch))
}

/// Lists the batches, the newest first.
#[utoipa::path(get, path = "/api/batches", tag = "batches", params(Paging),
    responses((status = 200, description = "A page of batches.", body = Page<BatchView>)))]
async fn list_batches(
    State(admin): State<Admin>,
    Listed(NoFilter {}, paging): Listed<NoFilter>,
) -> Reply<Page<BatchView>> {
    admin.batches(&paging).await.map(Json)
}

/// Shows a batch's counts.
#[utoipa::path(get, path = "/api/batches/{name}", tag = "batches", params(("name" = String, Path)),
    responses((status = 200, description = "The batch.", body = BatchView)))]
async fn get_batch(State(admin): State<Admin>, Name(name): Name) -> Reply<BatchView> {
    admin.batch(&name).await.map(Json)
}

/// Lists the members that have ended.
#[utoipa::path(get, path = "/api/batches/{name}/results", tag = "batches", params(("name" = String, Path), Paging),
    responses((status = 200, description = "A page of members.", body = Page<Member>)))]
async fn list_batch_results(
    State(admin): State<Admin>,
    Name(name): Name,
    Listed(NoFilter {}, paging): Listed<NoFilter>,
) -> Reply<Page<Member>> {
    admin.batch_members(&name, &paging).await.map(Json)
}

/// Cancels the members that have not started.
#[utoipa::path(post, path = "/api/batches/{name}/cancel", tag = "batches", params(("name" = String, Path)),
    responses(
        (status = 200, description = "The batch.", body = BatchView),
        (status = 409, description = "It has ended already.", body = Refusal),
    ))]
async fn cancel_batch(State(admin): State<Admin>, Name(name): Name) -> Reply<BatchView> {
    admin.cancel_batch(&name).await.map(Json)
}

/// Removes a batch that has ended, with its results.
#[utoipa::path(post, path = "/api/batches/{name}/forget", tag = "batches", params(("name" = String, Path)),
    responses(
        (status = 204, description = "It is removed."),
        (status = 409, description = "It has not ended.", body = Refusal),
    ))]
async fn forget_batch(State(admin): State<Admin>, Name(name): Name) -> Result<StatusCode, Error> {
    admin.forget_batch(&name).await.map(|()| StatusCode::NO_CONTENT)
}
