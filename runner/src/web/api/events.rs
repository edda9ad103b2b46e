//! Sends an event.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Body, header_text};
use crate::admin::{Admin, Error, EventRequest, SentEvent};
use crate::job::derived_id;

pub fn routes() -> OpenApiRouter<Admin> {
    OpenApiRouter::new().routes(routes!(send_event))
}

/// Sends an event to the jobs that wait for it, now or later. It is durable once this answers.
#[utoipa::path(post, path = "/api/events", tag = "jobs", request_body = EventRequest,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Stands for the `id`, if the body has none.")),
    responses((status = 202, description = "The event is stored.", body = SentEvent)))]
async fn send_event(
    State(admin): State<Admin>,
    headers: HeaderMap,
    Body(mut request): Body<EventRequest>,
) -> Result<(StatusCode, Json<SentEvent>), Error> {
    let by_header = || header_text(&headers, "idempotency-key").map(|key| derived_id(&[&key]));
    request.id = request.id.or_else(by_header);
    Ok((StatusCode::ACCEPTED, Json(admin.send_event(request).await?)))
}
