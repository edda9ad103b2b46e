//! A worker's endpoints: `/health`, `/metrics` and `POST /jobs/NAME`.

use std::sync::Arc;

use axum::extract::rejection::{QueryRejection, StringRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde_json::json;

use super::guard::{Access, guard};
use crate::engine::{Accepted, Engine};
use crate::job::{Envelope, derived_id, empty_payload, parse_json};
use crate::limits;
use crate::telemetry::prometheus::Metrics;
use crate::time::{DAY, Period, SECOND, Time};

#[derive(Clone)]
struct Shared {
    engine: Arc<Engine>,
    metrics: Arc<Metrics>,
    takes_jobs: bool,
}

pub fn endpoints(engine: Arc<Engine>, metrics: Arc<Metrics>, access: Access) -> Router {
    let shared = Shared { engine, metrics, takes_jobs: access.has_token() };
    Router::new()
        .route("/metrics", get(scrape))
        .route("/jobs/{name}", post(enqueue).layer(DefaultBodyLimit::max(limits::MESSAGE)))
        .layer(middleware::from_fn_with_state(access, guard))
        // An orchestrator's probe has no token, and learns nothing but this.
        .route("/health", get(health))
        .with_state(shared)
}

async fn health(State(shared): State<Shared>) -> (StatusCode, &'static str) {
    match tokio::time::timeout(3 * SECOND, shared.engine.check_health()).await {
        Ok(Ok(())) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the queue or the store does not answer\n"),
    }
}

async fn scrape(State(shared): State<Shared>) -> Response {
    let kind =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    shared
        .metrics
        .scrape(&shared.engine)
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

type Reply = (StatusCode, Json<serde_json::Value>);

fn refusal(status: StatusCode, why: impl std::fmt::Display) -> Reply {
    (status, Json(json!({ "error": why.to_string() })))
}

async fn enqueue(
    State(Shared { engine, takes_jobs, .. }): State<Shared>,
    Path(name): Path<String>,
    options: Result<Query<Options>, QueryRejection>,
    headers: HeaderMap,
    body: Result<String, StringRejection>,
) -> Result<Reply, Reply> {
    let bad = |why: String| refusal(StatusCode::BAD_REQUEST, why);
    if !takes_jobs {
        return Err(refusal(
            StatusCode::FORBIDDEN,
            "this worker takes jobs only if it was started with JOBWICK_TOKEN",
        ));
    }
    let job_type = engine
        .config()
        .job(&name)
        .map_err(|unknown| refusal(StatusCode::NOT_FOUND, unknown.message))?
        .clone();
    let (Query(options), now) = (options.map_err(|error| bad(error.body_text()))?, engine.now());
    let body = body.map_err(|error| {
        refusal(
            error.status(),
            format!("the payload must be UTF-8, and at most {} bytes", limits::JOB),
        )
    })?;
    let payload = if body.trim().is_empty() {
        empty_payload()
    } else {
        parse_json(body.trim()).map_err(|error| bad(format!("the payload is not JSON: {error}")))?
    };
    engine
        .setup()
        .sandbox
        .check_payload(&job_type.name, &payload)
        .map_err(|why| refusal(StatusCode::UNPROCESSABLE_ENTITY, why))?;

    let header = |name| {
        headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let Options { delay, at, expire, unique, group } = options;
    let mut job = Envelope {
        expire,
        unique,
        group,
        traceparent: header("traceparent"),
        ..Envelope::new(&name, payload, now)
    };
    at.max(delay.map(|delay| now + delay.0)).into_iter().for_each(|due| job.schedule(due));
    let key = header("idempotency-key").filter(|key| !key.is_empty());
    if let Some(key) = &key {
        if job.unique.is_some() {
            return Err(bad("give either `unique` or an Idempotency-Key".into()));
        }
        job.id = derived_id(&["post", &name, key, job.payload.get()]);
        (job.unique, job.unique_for) =
            (Some(format!("post {}", derived_id(&[key]))), Some(Period(DAY)));
    }
    let too_large = job.payload.get().len() > limits::JOB / 2;
    engine.check(&job).map_err(|why| {
        refusal(
            if too_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST },
            why,
        )
    })?;

    // In a task of its own, so that a caller who hangs up cannot cut a send in half.
    let (id, sent) = (job.id.clone(), tokio::spawn(async move { engine.send(job).await }));
    match sent.await.map_err(anyhow::Error::from).flatten() {
        Ok(Accepted::New) => {
            Ok((StatusCode::ACCEPTED, Json(json!({ "id": id, "duplicate": false }))))
        }
        Ok(Accepted::Duplicate(holder)) if key.is_some() && holder != id => {
            Err(refusal(StatusCode::CONFLICT, "this Idempotency-Key was used with another payload"))
        }
        Ok(Accepted::Duplicate(holder)) => {
            Ok((StatusCode::OK, Json(json!({ "id": holder, "duplicate": true }))))
        }
        Err(error) => {
            tracing::warn!(job = name, "cannot take a job: {error:#}");
            Err(refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "the queue does not answer, and the job may not be stored; send it again",
            ))
        }
    }
}
