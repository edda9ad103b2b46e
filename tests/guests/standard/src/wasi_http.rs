//! Requests through `wasi:http`, as a crate for WASI makes them.

use std::io::Read;

use anyhow::{Context as _, Result, anyhow, bail};
use jobwick_sdk::Context;
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{
    Fields, FutureIncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::poll::poll;

fn request(url: &str, method: &Method) -> Result<OutgoingRequest> {
    let (authority, path) = url.trim_start_matches("http://").split_once('/').context("no path")?;
    let request = OutgoingRequest::new(Fields::new());
    let parts = [
        request.set_method(method),
        request.set_scheme(Some(&Scheme::Http)),
        request.set_authority(Some(authority)),
        request.set_path_with_query(Some(&format!("/{path}"))),
    ];
    parts.iter().all(Result::is_ok).then_some(request).context("the URL is not valid")
}

fn read(future: &FutureIncomingResponse) -> Result<String> {
    future.subscribe().block();
    let response = future.get().context("not ready")?.map_err(|()| anyhow!("taken"))??;
    let body = response.consume().map_err(|()| anyhow!("taken"))?;
    let mut text = String::new();
    body.stream().map_err(|()| anyhow!("taken"))?.read_to_string(&mut text)?;
    Ok(format!("{} {text}", response.status()))
}

/// Fails with the responses, in the order in which they came.
pub fn standard_race(_: &Context, urls: Vec<String>) -> Result<()> {
    let mut open = Vec::new();
    for url in &urls {
        open.push(handle(request(url, &Method::Get)?, None)?);
        // However late it goes on, a replay must show it the responses in their order.
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    let mut seen = Vec::new();
    while !open.is_empty() {
        let waits: Vec<_> = open.iter().map(FutureIncomingResponse::subscribe).collect();
        let first = poll(&waits.iter().collect::<Vec<_>>())[0];
        drop(waits);
        seen.push(read(&open.remove(first as usize))?);
    }
    bail!(seen.join(", "))
}

/// Posts so many blocks of 4,096 letters.
pub fn standard_post(_: &Context, (url, blocks): (String, usize)) -> Result<String> {
    let request = request(&url, &Method::Post)?;
    let body = request.body().map_err(|()| anyhow!("taken"))?;
    let future = handle(request, None)?;
    let stream = body.write().map_err(|()| anyhow!("taken"))?;
    for _ in 0..blocks {
        stream.blocking_write_and_flush(&[b'x'; 4096])?;
    }
    drop(stream);
    OutgoingBody::finish(body, None)?;
    read(&future)
}
