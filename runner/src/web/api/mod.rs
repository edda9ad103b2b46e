//! The JSON API. Each handler reads a request, calls `admin`, and describes itself for the
//! OpenAPI document.

mod batches;
mod bulk;
mod events;
mod failures;
mod jobs;
mod request;
mod system;

use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use serde::Serialize;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;

pub(super) use request::header_text;

use super::status_of;
use crate::admin::{Admin, Error};
use crate::engine::Pausable;
use crate::job::{FieldTest, Kind, State};
use crate::limits;
use crate::time::{Period, Time};

type Reply<T> = Result<Json<T>, Error>;

/// The refusals that any operation may give.
const REFUSALS: [(&str, &str); 7] = [
    ("400", "A parameter or the body is not valid."),
    ("401", "The token is wrong or missing."),
    ("403", "The token may not do this."),
    ("404", "There is no such thing, or no such page of the list."),
    ("413", "The request is too large."),
    ("429", "A limit has been reached."),
    ("503", "The queue or the store does not answer. A change may or may not have been made."),
];

#[derive(Serialize, ToSchema)]
struct Refusal {
    /// What is wrong, and what to do about it.
    error: String,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Jobwick", description = "Sends, finds and steers jobs."),
    components(schemas(Refusal, State, Kind, FieldTest, Time, Period, Pausable, bulk::Count)),
    security(("token" = []))
)]
struct Document;

pub(super) fn refusal(status: StatusCode, why: impl std::fmt::Display) -> Response {
    (status, Json(Refusal { error: why.to_string() })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        // The backend's own words may name files, queues and accounts, which a producer need not know.
        if let Self::Unavailable(error) = &self {
            tracing::warn!("cannot answer a request: {error:#}");
            let why = "the queue or the store does not answer, and a change may not have been made; try again";
            return refusal(status_of(&self), why);
        }
        refusal(status_of(&self), self)
    }
}

fn complete(document: &mut utoipa::openapi::OpenApi) {
    document.info.license = None;
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let paths = document.paths.paths.values_mut();
    for operation in
        paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.patch]).flatten()
    {
        for (status, meaning) in REFUSALS {
            let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("Refusal"))).build();
            let response =
                ResponseBuilder::new().description(meaning).content("application/json", body);
            operation.responses.responses.entry(status.into()).or_insert(response.build().into());
        }
    }
}

pub(super) fn routes(admin: Admin) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .merge(jobs::routes())
        .merge(events::routes())
        .merge(bulk::routes())
        .merge(failures::routes())
        .merge(batches::routes())
        .merge(system::routes())
        .split_for_parts();
    complete(&mut document);
    let document = document.to_json().expect("it serialises");
    let unknown =
        async || refusal(StatusCode::NOT_FOUND, "the API has no such path; see /api/openapi.json");
    router
        .route(
            "/api/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, "application/json")], document)),
        )
        .method_not_allowed_fallback(async || {
            refusal(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method")
        })
        .route("/api/{*rest}", any(unknown))
        .layer(DefaultBodyLimit::max(limits::WITH_PAYLOAD))
        .with_state(admin)
}
