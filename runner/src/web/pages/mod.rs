//! The dashboard's pages. They ask `admin` what the CLI asks it, and change things only on POST.

mod actions;
mod alerts;
mod batches;
mod failure;
mod failures;
mod job;
mod jobs;
mod mailbox;
mod overview;
mod problems;
mod releases;
mod scheduled;
mod switches;
mod types;
mod workers;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use serde::Deserialize;

use super::api;
use super::frame::{Page, frame};
use super::guard::{Access, Service, guard};
use crate::admin::Admin;
use crate::engine::Engine;

/// How many rows a list shows.
const PAGE: usize = 50;

#[derive(Clone)]
pub(super) struct Site {
    pub admin: Admin,
    pub mailbox: bool,
}

#[derive(Deserialize)]
struct Cursor {
    cursor: Option<String>,
}

#[derive(Deserialize)]
struct Id {
    id: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub fn dashboard(engine: Arc<Engine>, mut access: Access, mailbox: bool) -> Router {
    let public =
        engine.config().notify.dashboard_url.as_ref().and_then(|url| url.parse::<url::Url>().ok());
    access.hosts.extend(public.as_ref().and_then(url::Url::host_str).map(str::to_owned));
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let site = Site { admin: Admin::new(engine.clone()), mailbox };
    Router::new()
        .route("/", get(overview::page))
        .route("/switch", post(switches::switch))
        .route("/search", get(jobs::search))
        .route("/jobs", get(jobs::page))
        .route("/job", get(job::page))
        .route("/job/cancel", post(job::cancel))
        .route("/job/run-now", post(job::run_now))
        .route("/bulk", get(actions::confirm).post(actions::start))
        .route("/actions", get(actions::list))
        .route("/action", get(actions::page))
        .route("/types", get(types::page))
        .route("/releases", get(releases::page))
        .route("/workers", get(workers::page))
        .route("/failed", get(failures::page))
        .route("/failure", get(failure::page))
        .route("/failure/retry", post(failure::retry))
        .route("/failure/forget", post(failure::forget))
        .route("/failure/recording", get(failure::recording))
        .route("/batches", get(batches::list))
        .route("/batch", get(batches::page))
        .route("/batch/results", get(batches::download))
        .route("/batch/cancel", post(batches::cancel))
        .route("/scheduled", get(scheduled::page))
        .route("/scheduled/run", post(scheduled::run))
        .route("/alerts", get(alerts::page))
        .route("/mail", get(mailbox::page))
        .route("/assets/style.css", asset("text/css", include_str!("../assets/style.css")))
        .route("/assets/refresh.js", asset("text/javascript", include_str!("../assets/refresh.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .fallback(async || Page::error(StatusCode::NOT_FOUND, "there is no such page"))
        // In a form, each byte of a payload may take three.
        .layer(DefaultBodyLimit::max(4 * crate::limits::MESSAGE))
        .layer(middleware::from_fn_with_state(site.clone(), frame))
        .with_state(site.clone())
        .merge(api::routes(site.admin))
        .layer(middleware::from_fn_with_state((access, Service::Dashboard), guard))
        .merge(super::downloads::routes(engine))
}

fn attachment(kind: &'static str, name: &str, body: impl IntoResponse) -> Response {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, kind.to_owned()), (header::CONTENT_DISPOSITION, disposition)], body)
        .into_response()
}
