//! Requests and their answers on one PostgreSQL connection.
//!
//! A pooler in transaction mode may give each request to another server session. So a request is
//! whole in itself, and names no prepared statement. Where a job does need one session, such as
//! after `SET`, the connection is *pinned*: an empty transaction stays open between its requests,
//! which makes the pooler keep the session for it.

use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use futures::FutureExt;
use jobwick_core::postgres::wire::{self, Received, ServerError, Wire};
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend::{self, BindError};

/// The status with which the server ends an answer when no transaction is open.
const IDLE: u8 = b'I';

/// Messages that go out together, and that one answer follows.
pub(super) struct Request(BytesMut);

impl Request {
    /// Asks for the types of a statement's parameters and columns.
    pub fn describe(sql: &str) -> io::Result<Self> {
        let mut out = BytesMut::new();
        frontend::parse("", sql, [], &mut out)?;
        frontend::describe(b'S', "", &mut out)?;
        frontend::sync(&mut out);
        Ok(Self(out))
    }

    /// Parameters go as text. `binary` says of each column whether it comes back in binary.
    pub fn execute(sql: &str, parameters: &[Option<String>], binary: &[bool]) -> io::Result<Self> {
        let mut out = BytesMut::new();
        parse_and_bind(sql, parameters, binary, &mut out)?;
        frontend::describe(b'P', "", &mut out)?;
        frontend::execute("", 0, &mut out)?;
        frontend::sync(&mut out);
        Ok(Self(out))
    }

    /// Statements with no parameters.
    pub fn script(sql: &str) -> io::Result<Self> {
        let mut out = BytesMut::new();
        frontend::query(sql, &mut out)?;
        Ok(Self(out))
    }
}

fn parse_and_bind(
    sql: &str,
    parameters: &[Option<String>],
    binary: &[bool],
    out: &mut BytesMut,
) -> io::Result<()> {
    frontend::parse("", sql, [], out)?;
    let write = |parameter: &Option<String>, out: &mut BytesMut| {
        let Some(text) = parameter else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    };
    let formats = binary.iter().map(|&binary| i16::from(binary));
    frontend::bind("", "", [], parameters, write, formats, out).map_err(|error| match error {
        BindError::Serialization(error) => error,
        BindError::Conversion(error) => io::Error::other(error),
    })
}

pub(super) struct Column {
    pub name: String,
    pub oid: u32,
    pub is_binary: bool,
}

/// A piece of an answer.
pub(super) enum Part {
    Parameters(Vec<u32>),
    Columns(Vec<Column>),
    Row(DataRowBody),
    LargeRow,
    /// The statement is done. Its tag is such as `UPDATE 3`.
    Done(String),
}

pub(super) enum Failure {
    Server(ServerError),
    Io(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Which answer the server owes.
#[derive(Clone, Copy, PartialEq)]
enum Awaiting {
    Nothing,
    /// That to the rollback which ends the pinning transaction, and then the request's.
    Unpinning,
    Request,
    /// That to the `BEGIN` of the next pinning transaction.
    Pinning,
}

pub(super) struct Exchange {
    wire: Wire,
    awaiting: Awaiting,
    /// The error of the request in hand. It is reported once the whole answer is read.
    error: Option<ServerError>,
    /// Whether a `BEGIN` follows the request in hand.
    pins_next: bool,
    /// Whether the open transaction is only there to pin the connection.
    pub is_pinned: bool,
    /// Whether the job has a transaction of its own open.
    pub in_transaction: bool,
}

impl Exchange {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            awaiting: Awaiting::Nothing,
            error: None,
            pins_next: false,
            is_pinned: false,
            in_transaction: false,
        }
    }

    /// Whether an answer has not been read to its end.
    pub fn is_busy(&self) -> bool {
        self.awaiting != Awaiting::Nothing
    }

    pub fn is_quiet(&mut self) -> bool {
        self.wire.is_quiet()
    }

    pub fn shrink(&mut self) {
        self.wire.shrink();
    }

    /// With `pin`, the next request will reach the same session.
    pub async fn send(&mut self, request: Request, pin: bool) -> Result<(), Failure> {
        if self.is_busy() {
            // The last result was too large, or its stream was closed, so its rest is of no use.
            match self.finish().await {
                Ok(_) | Err(Failure::Server(_)) if !self.is_busy() => {}
                Ok(_) => return Err(wire::unexpected().into()),
                Err(failure) => return Err(failure),
            }
        }
        let mut out = BytesMut::new();
        self.awaiting = Awaiting::Request;
        if self.is_pinned {
            // No sync follows, so the pooler never sees the session idle.
            parse_and_bind("ROLLBACK", &[], &[], &mut out)?;
            frontend::execute("", 0, &mut out)?;
            self.awaiting = Awaiting::Unpinning;
            self.is_pinned = false;
        }
        out.unsplit(request.0);
        // It goes out before the request is answered, and a pooler keeps a session that owes an answer.
        if pin {
            frontend::query("BEGIN", &mut out)?;
        }
        self.pins_next = pin;
        Ok(self.wire.send(&out).await?)
    }

    /// The next piece of the answer, or `None` at its end.
    pub async fn next(&mut self, largest_row: usize) -> Result<Option<Part>, Failure> {
        while self.is_busy() {
            let message = match self.wire.receive(largest_row).await {
                Ok(Received::Message(message)) => message,
                Ok(Received::LargeRow) => return Ok(Some(Part::LargeRow)),
                // A server that ends the session says why first.
                Err(error) => return Err(self.error.take().map_or(error.into(), Failure::Server)),
            };
            if let Some(part) = self.take(message)? {
                return Ok(Some(part));
            }
        }
        self.error.take().map_or(Ok(None), |error| Err(Failure::Server(error)))
    }

    /// Reads the rest of the answer. Returns the cells of its last small row, as text.
    pub async fn finish(&mut self) -> Result<Vec<String>, Failure> {
        let mut cells = Vec::new();
        while let Some(part) = self.next(crate::limits::KIB).await? {
            if let Part::Row(row) = part {
                let text = |range: Option<_>| {
                    let bytes = range.map_or(&[][..], |range| &row.buffer()[range]);
                    Ok(String::from_utf8_lossy(bytes).into_owned())
                };
                cells = row.ranges().map(text).collect()?;
            }
        }
        Ok(cells)
    }

    fn take(&mut self, message: Message) -> io::Result<Option<Part>> {
        match (self.awaiting, message) {
            (Awaiting::Pinning, Message::ReadyForQuery(_)) => {
                self.is_pinned = !self.in_transaction;
                self.awaiting = Awaiting::Nothing;
            }
            // Inside the job's own transaction the `BEGIN` does nothing, whatever it says.
            (Awaiting::Pinning, _) => {}
            (Awaiting::Unpinning, Message::CommandComplete(_)) => self.awaiting = Awaiting::Request,
            (_, Message::ReadyForQuery(ready)) => {
                self.in_transaction = ready.status() != IDLE;
                self.awaiting = if self.pins_next { Awaiting::Pinning } else { Awaiting::Nothing };
            }
            (_, Message::ErrorResponse(body)) => self.error = Some(ServerError::read(&body)?),
            (_, Message::ParameterDescription(body)) => {
                return Ok(Some(Part::Parameters(body.parameters().collect()?)));
            }
            (_, Message::RowDescription(body)) => {
                let columns = body.fields().map(|field| {
                    let (name, oid) = (field.name().into(), field.type_oid());
                    Ok(Column { name, oid, is_binary: field.format() == 1 })
                });
                return Ok(Some(Part::Columns(columns.collect()?)));
            }
            (_, Message::DataRow(row)) => return Ok(Some(Part::Row(row))),
            (_, Message::CommandComplete(done)) => return Ok(Some(Part::Done(done.tag()?.into()))),
            _ => {}
        }
        Ok(None)
    }
}

impl Drop for Exchange {
    /// Says goodbye if that takes no waiting, so that the server logs no broken connection.
    fn drop(&mut self) {
        if !self.is_busy() {
            let mut goodbye = BytesMut::new();
            frontend::terminate(&mut goodbye);
            let _ = self.wire.send(&goodbye).now_or_never();
        }
    }
}
