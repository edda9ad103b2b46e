//! Serves the files that signed links lead to. The signature takes the place of a token.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::blobs::{Key, Reader, Span};
use crate::engine::Engine;
use crate::links::{Link, Signature};

type Refusal = (StatusCode, &'static str);

const NOT_FOUND: Refusal = (StatusCode::NOT_FOUND, "There is no such file.");

pub(super) fn routes(engine: Arc<Engine>) -> Router {
    Router::new().route("/files/{name}/{*key}", get(download)).with_state(engine)
}

fn unavailable(error: impl std::fmt::Display) -> Refusal {
    tracing::warn!("cannot serve a link: {error:#}");
    (StatusCode::SERVICE_UNAVAILABLE, "The file cannot be read just now. Try again later.")
}

async fn download(
    State(engine): State<Arc<Engine>>,
    Path((name, key)): Path<(String, String)>,
    Query(signature): Query<Signature>,
) -> Result<Response, Refusal> {
    let setup = engine.setup();
    setup.config.files.get(&name).and_then(|files| files.public_url.as_ref()).ok_or(NOT_FOUND)?;
    let key = Key::new(&key).map_err(|_| NOT_FOUND)?;
    let secret = engine.shared.link_secret().await.map_err(unavailable)?;
    let link = Link { name: &name, key: key.as_str() };
    link.check(&signature, &secret, engine.now()).map_err(|why| (StatusCode::FORBIDDEN, why))?;

    let blobs = setup.storage.files[&name].as_ref().map_err(unavailable)?;
    let Reader { length, pieces } =
        blobs.open(key, Span::default()).await.map_err(unavailable)?.ok_or(NOT_FOUND)?;
    let file_name = key.as_str().rsplit('/').next().unwrap_or_default();
    let file_name = utf8_percent_encode(file_name, NON_ALPHANUMERIC);
    // A job has written it, so it must never run as a page of this site.
    let headers = [
        (header::CONTENT_TYPE, key.content_type().to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{file_name}")),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CACHE_CONTROL, "private, no-store".into()),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
