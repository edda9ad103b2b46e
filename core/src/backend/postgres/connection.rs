//! One connection of the backend. It names no statement and keeps no state between calls, so a
//! pooler in transaction mode may give each call to another session.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;
use postgres_types::{FromSql, IsNull, ToSql, Type};

use crate::backend::Unfit;
use crate::config::{DatabaseUrl, Server};
use crate::limits;
use crate::postgres::wire::{self, Received, ServerError, Wire};
use crate::postgres::{ConnectError, Endpoint, log_in};

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

const NO_RIGHT: &str = "42501";
const BINARY: [i16; 1] = [1];
/// After an answer of this size, the connection gives back the room that it took.
const LARGE: usize = 4 * limits::MIB;

pub(super) struct Row {
    types: Arc<[Type]>,
    data: DataRowBody,
}

impl Row {
    pub fn get<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T> {
        let range = self.data.ranges().nth(column)?.context("the answer lacks a column")?;
        let cell = range.map(|range| &self.data.buffer()[range]);
        T::from_sql_nullable(&self.types[column], cell).map_err(anyhow::Error::from_boxed)
    }
}

pub(super) struct Connection {
    wire: Wire,
    /// The process that the login named. A pooler makes one up.
    pub process: i32,
    /// A call has failed, or has been dropped before its answer came.
    is_unsettled: bool,
}

#[derive(Default)]
pub(super) struct Statements(BytesMut);

impl Statements {
    pub fn add(&mut self, sql: &str, parameters: &[Parameter]) -> Result<()> {
        statement(sql, parameters, &mut self.0)
    }
}

fn statement(sql: &str, parameters: &[Parameter], out: &mut BytesMut) -> Result<()> {
    frontend::parse("", sql, parameters.iter().map(|(_, kind)| kind.oid()), out)?;
    let write = |(value, kind): &Parameter, out: &mut BytesMut| {
        Ok(match value.to_sql_checked(kind, out)? {
            IsNull::Yes => postgres_protocol::IsNull::Yes,
            IsNull::No => postgres_protocol::IsNull::No,
        })
    };
    match frontend::bind("", "", BINARY, parameters, write, BINARY, out) {
        Ok(()) => {}
        Err(frontend::BindError::Conversion(error)) => {
            return Err(anyhow::Error::from_boxed(error));
        }
        Err(frontend::BindError::Serialization(error)) => return Err(error.into()),
    }
    frontend::describe(b'P', "", out)?;
    Ok(frontend::execute("", 0, out)?)
}

impl Connection {
    pub async fn open(url: &DatabaseUrl, server: &Server) -> Result<Self, ConnectError> {
        let mut socket = Endpoint::new(url, server)?.connect().await?;
        let key = log_in(&mut socket, url).await?;
        Ok(Self { wire: socket.wire, process: key.process, is_unsettled: false })
    }

    pub fn is_usable(&mut self) -> bool {
        !self.is_unsettled && self.wire.is_quiet()
    }

    pub async fn call(&mut self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let mut statements = Statements::default();
        statements.add(sql, parameters)?;
        self.run(statements).await
    }

    /// Runs the statements as one transaction, in one round trip. The functions lock and then read,
    /// which is right only at this level of isolation, whatever the database's default.
    pub async fn run(&mut self, statements: Statements) -> Result<Vec<Row>> {
        let mut request = BytesMut::new();
        statement("BEGIN ISOLATION LEVEL READ COMMITTED", &[], &mut request)?;
        // The application's own limit may be too short for a thousand jobs.
        let limit = format!("SET LOCAL statement_timeout = {}", limits::BACKEND_CALL.as_millis());
        statement(&limit, &[], &mut request)?;
        request.extend_from_slice(&statements.0);
        statement("COMMIT", &[], &mut request)?;
        frontend::sync(&mut request);
        self.exchange(&request).await
    }

    /// Runs statements that have no parameters. Their rows come as text.
    pub async fn script(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut request = BytesMut::new();
        frontend::query(sql, &mut request)?;
        self.exchange(&request).await
    }

    async fn exchange(&mut self, request: &[u8]) -> Result<Vec<Row>> {
        self.is_unsettled = true;
        self.wire.send(request).await?;
        let mut types: Arc<[Type]> = Arc::new([]);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        loop {
            match self.receive().await? {
                Message::RowDescription(columns) => {
                    let kind = |oid| Type::from_oid(oid).unwrap_or(Type::UNKNOWN);
                    let kinds = columns.fields().map(|column| Ok(kind(column.type_oid())));
                    types = kinds.collect::<Vec<_>>()?.into();
                }
                Message::DataRow(data) => {
                    bytes += data.buffer().len();
                    rows.push(Row { types: types.clone(), data });
                }
                Message::ReadyForQuery(_) => break,
                _ => {}
            }
        }
        if bytes > LARGE {
            self.wire.shrink();
        }
        self.is_unsettled = false;
        Ok(rows)
    }

    /// The payload of the next notification.
    pub async fn notification(&mut self) -> Result<String> {
        loop {
            if let Message::NotificationResponse(body) = self.receive().await? {
                return Ok(body.message()?.into());
            }
        }
    }

    async fn receive(&mut self) -> Result<Message> {
        match self.wire.receive(limits::POSTGRES_MESSAGE).await? {
            Received::Message(Message::ErrorResponse(body)) => bail!(ServerError::read(&body)?),
            Received::Message(message) => Ok(message),
            Received::LargeRow => bail!(wire::unexpected()),
        }
    }
}

/// Says whose error it is, and marks the one that no waiting mends.
pub(super) fn explain_failure(error: anyhow::Error) -> anyhow::Error {
    if error.downcast_ref().is_some_and(|error: &ServerError| error.code == NO_RIGHT) {
        let advice = "connect as the role that owns the schema, or grant this one its rights";
        return Unfit(format!("PostgreSQL: {error}; {advice}")).into();
    }
    error.context("PostgreSQL")
}
