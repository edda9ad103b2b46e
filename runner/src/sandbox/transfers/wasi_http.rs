//! The standard `wasi:http`, for plugins that bring an HTTP client of their own.
//!
//! As the standard asks, it follows no redirect and unpacks no body. A replay gives the responses
//! in their recorded order, but the plugin's own timers run on the real clock.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpHooks};

use super::handover::Handover;
use super::{
    Asked, Connection, Event, Head, Manner, Network, TransferTape, content_length, header_list,
    header_map,
};
use crate::job::{Fault, Kind};
use crate::limits;
use crate::outbound::contacts::OpenRequest;
use crate::outbound::http::{self, Content};
use crate::sandbox::limiter::{Budget, Held};
use crate::sandbox::recording::Body;
use crate::time::Period;

/// In a replay, how often a request looks whether it is the next to be answered.
const GLANCE: Duration = Duration::from_millis(2);

const MANNER: Manner = Manner { decompress: false, latin1_headers: false };

type Finished = Box<dyn Future<Output = Result<(), Error>> + Send>;
type Response = hyper::Response<WasiBody>;

pub(in crate::sandbox) struct WasiHttp {
    pub context: WasiHttpCtx,
    pub hooks: Hooks,
}

#[derive(Clone)]
pub(in crate::sandbox) struct Hooks {
    network: Option<Network>,
    tape: TransferTape,
    budget: Budget,
    handover: Handover,
}

impl WasiHttp {
    pub fn new(network: Option<Network>, tape: TransferTape, budget: Budget) -> Self {
        let hooks = Hooks { network, tape, budget, handover: Handover::default() };
        Self { context: WasiHttpCtx::new(), hooks }
    }
}

impl WasiHttpHooks for Hooks {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        limits::PIECE
    }

    fn send_request(
        &mut self,
        request: hyper::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Finished,
    ) -> Box<dyn Future<Output = Result<(Response, Finished), Error>> + Send> {
        let hooks = self.clone();
        Box::new(async move {
            let response = hooks.send(request, options.unwrap_or_default()).await?;
            Ok((response, Box::new(async { Ok(()) }) as Finished))
        })
    }
}

fn error_code(fault: Fault) -> Error {
    match fault.kind {
        Kind::Denied => Error::HttpRequestDenied,
        _ => Error::InternalError(Some(fault.message)),
    }
}

/// One request, from its start until the plugin drops it.
struct Transfer {
    id: u32,
    tape: TransferTape,
    /// Live, once the head has come.
    body: Option<http::Body>,
    between_pieces: Option<Duration>,
    _held: Held,
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.tape.close(self.id);
    }
}

impl Hooks {
    async fn send(
        self,
        request: hyper::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Response, Error> {
        let held = self.budget.hold(2 * limits::PIECE).map_err(error_code)?;
        let (asked, content) = read_request(request).await?;
        let id = self.tape.start(&asked).map_err(|why| Error::InternalError(Some(why.0)))?;
        let mut transfer = Transfer {
            id,
            tape: self.tape,
            body: None,
            between_pieces: options.between_bytes_timeout,
            _held: held,
        };
        let mut untaken = None;
        let event = match self.network {
            Some(network) => {
                let open = network.contacts.request();
                let connecting = options.connect_timeout.unwrap_or_default();
                let limit = options.first_byte_timeout.map(|wait| wait.saturating_add(connecting));
                let sent = within(limit, network.send(&asked, content, MANNER, &open)).await;
                transfer.first_event(sent, &open)
            }
            None => {
                self.handover.wait_for(transfer.earlier_requests()).await;
                transfer.wait_until_next().await;
                untaken = self.handover.wait().await;
                transfer.recorded().await
            }
        };
        transfer.tape.note(id, &event);
        let head = match event {
            Event::Head(head) => head,
            Event::Failed(fault) => return Err(error_code(fault)),
            _ => return Err(Error::HttpProtocolError),
        };
        let pieces = stream::try_unfold(transfer, Transfer::next_piece).map_ok(Frame::data);
        let mut response = Response::new(StreamBody::new(pieces).boxed_unsync());
        *response.status_mut() = head.status.try_into().map_err(|_| Error::HttpProtocolError)?;
        *response.headers_mut() = header_map(&head.headers);
        // Wasmtime drops a response's extensions as the plugin takes it.
        response.extensions_mut().insert(untaken.map(Arc::new));
        Ok(response)
    }
}

/// A small body is read first, so that it is sent with its length and is in the recording.
async fn read_request(request: hyper::Request<WasiBody>) -> Result<(Arc<Asked>, Content), Error> {
    let (parts, body) = request.into_parts();
    let headers = header_list(&parts.headers);
    let mut rest = body.into_data_stream();
    let mut start = Vec::new();
    while start.len() <= limits::PIECE
        && let Some(piece) = rest.try_next().await?
    {
        start.extend_from_slice(&piece);
    }
    let start = Bytes::from(start);
    let (body, content) = if start.len() <= limits::PIECE {
        (Some(Body(start.clone())), Content::Whole(start))
    } else {
        let pieces = stream::iter([Ok(start)]).chain(rest.map_err(io::Error::other));
        (None, Content::streamed(pieces.boxed(), content_length(&headers)))
    };
    let asked = Asked {
        method: parts.method.to_string(),
        url: parts.uri.to_string(),
        headers,
        body,
        follow_redirects: false,
        discard_body: false,
    };
    Ok((asked.into(), content))
}

async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let Some(limit) = limit else { return work.await };
    let late = |_| Fault::new(Kind::Error, format!("no answer in {}", Period(limit)));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

impl Transfer {
    fn first_event(
        &mut self,
        sent: Result<(Head, http::Body, Connection), Fault>,
        open: &OpenRequest,
    ) -> Event {
        open.give_up();
        match sent {
            // WASI's limit on handles bounds the bodies that stay open.
            Ok((head, body, _)) => {
                self.body = Some(body);
                Event::Head(head)
            }
            Err(fault) => Event::Failed(fault),
        }
    }

    /// Ends once the plugin has made each request whose answer came before this one's.
    async fn earlier_requests(&mut self) {
        while self.tape.play(|player| player.follows_unmade(self.id)) == Some(true) {
            tokio::time::sleep(GLANCE).await;
        }
    }

    async fn wait_until_next(&mut self) {
        loop {
            tokio::time::sleep(GLANCE).await;
            let next = self.tape.play(|player| player.next_to_answer()).flatten();
            if next.is_none_or(|id| id == self.id) {
                return;
            }
        }
    }

    /// What never came in the recording never comes.
    async fn recorded(&mut self) -> Event {
        if let Some(event) = self.tape.play(|player| player.take(self.id)).flatten() {
            return event;
        }
        self.tape.play(|player| player.run_out(self.id));
        match self.tape.diverged() {
            Some(why) => Event::Failed(Fault::new(Kind::Error, why)),
            None => std::future::pending().await,
        }
    }

    async fn next_piece(mut self) -> Result<Option<(Bytes, Self)>, Error> {
        let event = match &mut self.body {
            Some(body) => Event::of_piece(within(self.between_pieces, body.next()).await),
            None => self.recorded().await,
        };
        self.tape.note(self.id, &event);
        match event {
            Event::Piece(piece) => Ok(Some((piece, self))),
            Event::Failed(fault) => Err(error_code(fault)),
            _ => Ok(None),
        }
    }
}
