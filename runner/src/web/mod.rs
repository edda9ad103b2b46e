//! What Jobwick serves over HTTP: the dashboard, the API, and a worker's endpoints.

mod api;
mod chart;
mod downloads;
mod frame;
mod guard;
mod layout;
mod pages;
mod query;
mod server;
mod worker;

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::StatusCode;
use tokio::net::TcpListener;

pub use guard::Access;
pub use pages::dashboard;
pub use worker::endpoints;

use crate::admin::Error;
use crate::config::ConfigError;

pub const DASHBOARD: &str = "127.0.0.1:7878";

fn status_of(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::UnknownName(_) | Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Conflict(_) => StatusCode::CONFLICT,
        Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
        Error::Unfit(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Error::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
        Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// A bare port is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let bare = text
        .trim_start_matches(':')
        .parse()
        .ok()
        .map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    bare.or_else(|| text.to_socket_addrs().ok()?.min()).ok_or("write it like 127.0.0.1:7878")
}

pub async fn listen(address: SocketAddr, access: &Access) -> Result<TcpListener> {
    let refusal = format!(
        "other machines can reach {address}, so it needs a token; set JOBWICK_TOKEN, or listen on 127.0.0.1"
    );
    ensure!(address.ip().is_loopback() || access.has_token(), ConfigError(refusal));
    TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; choose another address with --listen")
    })
}

/// Serves in the background, for as long as the process runs.
pub fn serve(what: &str, listener: TcpListener, routes: Router) -> Result<()> {
    tracing::info!("{what} is at http://{}", listener.local_addr()?);
    tokio::spawn(server::run(listener, routes));
    Ok(())
}
