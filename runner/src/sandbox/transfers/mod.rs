//! HTTP requests that overlap, and whose bodies stream. Two interfaces lead here: our own
//! `transfers`, on which the SDKs build `fetch` and its like, and the standard `wasi:http`.

mod connections;
mod denial;
mod handover;
mod interface;
mod packing;
mod player;
mod recorder;
mod tape;
mod task;
mod wasi_http;

use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::mem;
use hyper::header::{HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};

pub(super) use interface::Transfers;
pub(super) use tape::TransferTape;
pub(super) use wasi_http::WasiHttp;

use connections::{Connection, Connections};

use super::Outside;
use super::limiter::Budget;
use super::recording::Body;
use super::tape::Noted;
use crate::config::JobType;
use crate::job::Fault;
use crate::limits;
use crate::outbound::contacts::{Contacts, OpenRequest};
use crate::outbound::http::{self, Content, Request, header_text};

pub(super) type Headers = Vec<(String, String)>;

/// A request as a recording has it.
#[derive(Serialize)]
pub(super) struct Asked {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    /// Absent if it is streamed.
    pub body: Option<Body>,
    pub follow_redirects: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discard_body: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Head {
    pub status: u16,
    pub url: String,
    pub headers: Headers,
}

/// A response as a recording has it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answered {
    #[serde(flatten)]
    pub head: Head,
    pub body: Body,
    /// Why a streamed body broke off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken: Option<Fault>,
    /// The `Content-Encoding` in which the plugin got the body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

/// How a request is made, beyond what its recording says.
#[derive(Clone, Copy)]
struct Manner {
    decompress: bool,
    /// As in Node and CPython, in both directions. Otherwise a header's value is UTF-8.
    latin1_headers: bool,
}

enum Event {
    Head(Head),
    Piece(Bytes),
    End,
    Written,
    Failed(Fault),
}

fn weight(url: &str, headers: &Headers) -> usize {
    url.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
}

impl Noted for Asked {
    fn weight(&self) -> usize {
        weight(&self.url, &self.headers) + self.body.as_ref().map_or(0, |body| body.0.len())
    }
}

impl Noted for Answered {
    fn weight(&self) -> usize {
        weight(&self.head.url, &self.head.headers) + self.body.0.len()
    }
}

fn header_list(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), header_text(value))).collect()
}

/// A header that is not valid is left out.
fn header_map(headers: &Headers) -> HeaderMap {
    let parse = |(name, value): &(String, String)| Some((name.parse().ok()?, value.parse().ok()?));
    let valid = headers.iter().take(limits::RESPONSE_HEADERS).filter_map(parse);
    valid.collect::<Vec<(hyper::header::HeaderName, _)>>().into_iter().collect()
}

/// A value with a character beyond Latin-1 stays as it is.
fn to_latin1(value: &mut HeaderValue) {
    let text = str::from_utf8(value.as_bytes()).ok().filter(|text| mem::is_str_latin1(text));
    let bytes = text.map(mem::encode_latin1_lossy);
    if let Some(Ok(changed)) = bytes.map(|bytes| HeaderValue::from_bytes(&bytes)) {
        *value = changed;
    }
}

fn content_length(headers: &Headers) -> Option<u64> {
    let (_, value) =
        headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-length"))?;
    value.trim().parse().ok()
}

impl Head {
    pub fn of(response: &http::Response) -> Self {
        let headers = header_list(&response.headers);
        Self { status: response.status, url: response.url.to_string(), headers }
    }
}

impl Event {
    fn of_piece(piece: Result<Option<Bytes>, Fault>) -> Self {
        match piece {
            Ok(Some(piece)) => Self::Piece(piece),
            Ok(None) => Self::End,
            Err(fault) => Self::Failed(fault),
        }
    }

    fn size(&self) -> usize {
        if let Self::Piece(piece) = self { piece.len() } else { 0 }
    }

    fn is_last(&self) -> bool {
        matches!(self, Self::End | Self::Failed(_))
    }
}

/// An attempt's way to the network. A replay has none.
#[derive(Clone)]
pub(super) struct Network {
    outside: Arc<Outside>,
    job: Arc<JobType>,
    contacts: Contacts,
    budget: Budget,
    connections: Arc<Connections>,
}

impl Network {
    pub fn new(
        outside: Arc<Outside>,
        job: Arc<JobType>,
        contacts: Contacts,
        budget: Budget,
    ) -> Self {
        Self { outside, job, contacts, budget, connections: Arc::default() }
    }

    /// Waits for the response's head. A library expects a redirect to be followed or to fail.
    async fn send(
        &self,
        asked: &Asked,
        content: Content,
        manner: Manner,
        open: &OpenRequest,
    ) -> Result<(Head, http::Body, Connection), Fault> {
        let mut headers = asked.headers.clone();
        headers.retain(|(name, value)| !Request::is_framing(name, value, &asked.url));
        let mut request = Request::new(&asked.method, &asked.url, &headers, content)?;
        request.follow_redirects = asked.follow_redirects;
        request.decompress = manner.decompress;
        if manner.latin1_headers {
            request.headers.values_mut().for_each(to_latin1);
        }

        let connection = self.connections.take().await;
        let response = self.outside.http.send(&self.job, request, open).await?;
        let mut head = Head::of(&response);
        if manner.latin1_headers {
            for ((_, text), value) in head.headers.iter_mut().zip(response.headers.values()) {
                *text = mem::decode_latin1(value.as_bytes()).into();
            }
        }
        response.unfollowed.map_or(Ok((head, response.body, connection)), Err)
    }
}
