//! A worker's endpoints: `/health`, `/metrics`, `POST /jobs/NAME` and the API.

use std::sync::Arc;

use axum::extract::rejection::{QueryRejection, StringRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;

use super::api::{self, header_text};
use super::guard::{Access, Service, guard};
use crate::admin::{Admin, Error, SendRequest, Sent};
use crate::engine::Engine;
use crate::job::{empty_payload, parse_json};
use crate::limits;
use crate::telemetry::prometheus::Metrics;
use crate::time::{Period, Time};
use crate::worker::Health;

#[derive(Clone)]
struct Shared {
    admin: Admin,
    metrics: Arc<Metrics>,
    health: Health,
}

pub fn endpoints(
    engine: Arc<Engine>,
    metrics: Arc<Metrics>,
    health: Health,
    access: Access,
) -> Router {
    let shared = Shared { admin: Admin::new(engine.clone()), metrics, health };
    Router::new()
        .route("/metrics", get(scrape))
        .route("/jobs/{name}", post(enqueue).layer(DefaultBodyLimit::max(limits::WITH_PAYLOAD)))
        .with_state(shared.clone())
        .merge(api::routes(shared.admin.clone()))
        .layer(middleware::from_fn_with_state((access, Service::Worker), guard))
        // An orchestrator's probe has no token, and learns nothing but this.
        .route("/health", get(probe).with_state(shared))
        .merge(super::downloads::routes(engine))
}

async fn probe(State(shared): State<Shared>) -> (StatusCode, String) {
    match shared.health.check(&shared.admin.engine).await {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}

async fn scrape(State(shared): State<Shared>) -> Response {
    let kind =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    shared
        .metrics
        .scrape(&shared.admin.engine)
        .await
        .map(|text| (kind, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    delay: Option<Period>,
    at: Option<Time>,
    expire: Option<Period>,
    unique: Option<String>,
    group: Option<String>,
}

/// The body is the payload, and the options are in the query.
async fn enqueue(
    State(Shared { admin, .. }): State<Shared>,
    Path(name): Path<String>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Result<String, StringRejection>,
) -> Result<(StatusCode, Json<Sent>), Error> {
    let Query(Options { delay, at, expire, unique, group }) =
        options.map_err(|error| Error::Invalid(error.body_text()))?;
    let body = body.map_err(|error| {
        let why =
            format!("the payload must be UTF-8, and at most {}", limits::bytes(limits::PAYLOAD));
        if error.status() == StatusCode::PAYLOAD_TOO_LARGE {
            Error::TooLarge(why)
        } else {
            Error::Invalid(why)
        }
    })?;
    let payload = match body.trim() {
        "" => empty_payload(),
        text => parse_json(text)
            .map_err(|error| Error::Invalid(format!("the payload is not JSON: {error}")))?,
    };
    let traceparent = header_text(&headers, "traceparent");
    let request = SendRequest {
        delay,
        at,
        expire,
        unique,
        group,
        traceparent,
        ..SendRequest::new(&name, payload)
    };
    let sent = admin.send(request, header_text(&headers, "idempotency-key").as_deref()).await?;
    Ok((if sent.duplicate { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(sent)))
}
