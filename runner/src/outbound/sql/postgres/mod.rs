//! One PostgreSQL connection, made directly or through a pooler such as PgBouncer.
//!
//! The usual drivers name their prepared statements, and behind a pooler in transaction mode such
//! a name can stand for another client's SQL. So this one speaks the protocol itself.

mod cell;
mod exchange;
mod parameter;
mod statement;
mod time;
mod types;

use std::collections::HashMap;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use jobwick_core::postgres::wire::ServerError;
use jobwick_core::postgres::{Endpoint, SessionKey, log_in};
use postgres_protocol::message::backend::DataRowBody;
use postgres_protocol::message::frontend;

use super::connect;
use super::values::{Pages, Parameter, Rows, too_large};
use crate::config::{DatabaseUrl, JobType, Server};
use crate::job::Json;
use crate::limits;
use crate::outbound::CallError;
use crate::outbound::outage::{self, Blame, OUTAGE};
use exchange::{Column, Exchange, Failure, Part, Request};
use statement::Words;
use types::Type;

/// What `DISCARD ALL` does. That statement must come alone, and a pooler would hand the session
/// to another client between the rollback and it.
const RESET: &str = "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; \
    DEALLOCATE ALL; UNLISTEN *; SELECT pg_catalog.pg_advisory_unlock_all(); DISCARD TEMP; \
    DISCARD SEQUENCES; SET client_encoding = 'UTF8'";
/// A connection forgets the types and functions that it has looked up once it knows this many.
const LOOKUPS_KEPT: usize = 10_000;
const STATEMENTS_KEPT: usize = 100;
const LONGEST_KEPT: usize = 4 * limits::KIB;

pub(super) struct Connection {
    exchange: Exchange,
    endpoint: Endpoint,
    key: SessionKey,
    /// Whether a pooler stands before the server. The first statement finds out.
    is_pooled: Option<bool>,
    schema: Option<String>,
    /// Whether the URL asks for a server or a session that only reads.
    only_reads: bool,
    types: HashMap<u32, Type>,
    /// For each name that a statement has called, whether the user has a function of that name.
    functions: HashMap<String, bool>,
    /// Statements that return no rows and take no bytes or arrays, with how many parameters they take.
    plain_writes: HashMap<String, usize>,
    /// Why the connection ended. Each later statement of the attempt fails in the same way.
    lost: Option<CallError>,
    job: JobState,
}

/// What the job in hand has done with the connection.
#[derive(Default)]
struct JobState {
    has_started: bool,
    changed_session: bool,
    asked_read_only: bool,
}

impl Connection {
    /// Takes the first of the URL's servers that suits.
    pub async fn open(url: &DatabaseUrl) -> Result<Self, CallError> {
        let (last, others) = url.servers.split_last().expect("a URL has a server");
        for server in others {
            if let Ok(connection) = connect::in_time(url, Self::open_at(url, server)).await {
                return Ok(connection);
            }
        }
        connect::in_time(url, Self::open_at(url, last)).await
    }

    async fn open_at(url: &DatabaseUrl, server: &Server) -> Result<Self, CallError> {
        let endpoint = Endpoint::new(url, server)?;
        let mut socket = endpoint.connect().await?;
        let key = log_in(&mut socket, url).await?;
        let has_read_only_option = url.passed_on.iter().any(|(_, set)| set.contains("read_only"));
        let mut connection = Self {
            exchange: Exchange::new(socket.wire),
            endpoint,
            key,
            is_pooled: url.pooled.then_some(true),
            schema: url.schema.clone(),
            only_reads: url.writable == Some(false) || has_read_only_option,
            types: HashMap::new(),
            functions: HashMap::new(),
            plain_writes: HashMap::new(),
            lost: None,
            job: JobState::default(),
        };
        if let Some(wanted) = url.writable {
            let writes = connection.ask("SHOW transaction_read_only").await? == ["off"];
            if writes != wanted {
                return Err(CallError::retry(OUTAGE, "no server suits `target_session_attrs`"));
            }
        }
        Ok(connection)
    }

    pub async fn query(
        &mut self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
        pages: Option<&Pages>,
    ) -> Result<Rows, CallError> {
        if let Some(error) = &self.lost {
            return Err(error.clone());
        }
        if !self.job.has_started {
            self.start_job().await?;
        }
        let words = Words::of(sql);
        self.check(&words)?;
        // Unless it was set for the session, it ends with its transaction.
        self.job.asked_read_only &= self.exchange.in_transaction || self.job.changed_session;
        self.job.asked_read_only |= words.asks_for_read_only();

        let (literals, binary) = self.prepare(sql, &words, parameters).await?;
        self.job.changed_session |=
            words.changes_session() || self.calls_own_function(&words).await?;
        let request = Request::execute(sql, &literals, &binary);
        self.send(request, words.may_end_transaction()).await?;
        let (rows, tag) = self.read_rows(job, pages).await?;
        // PostgreSQL answers the commit of a failed transaction with a rollback and no error.
        if words.is_commit() && tag == "ROLLBACK" {
            let message = "the transaction was rolled back, since a statement in it had failed \
                (SQLSTATE 25P02)";
            return Err(CallError::retry(Blame::Caller, message));
        }
        Ok(rows)
    }

    async fn start_job(&mut self) -> Result<(), CallError> {
        if self.is_pooled.is_none() {
            // A pooler makes up the process id that it gives at login.
            let process = self.ask("SELECT pg_catalog.pg_backend_pid()").await?;
            self.is_pooled = Some(process != [self.key.process.to_string()]);
        }
        if let Some(schema) = self.schema.clone() {
            self.job.changed_session = true;
            let sql = "SELECT pg_catalog.set_config('search_path', $1, false)";
            self.send(Request::execute(sql, &[Some(schema)], &[]), false).await?;
            self.finish().await?;
        }
        self.job.has_started = true;
        Ok(())
    }

    fn check(&self, words: &Words) -> Result<(), CallError> {
        if words.copies_with_client() {
            return Err(CallError::permanent(
                "COPY cannot use STDIN or STDOUT; use INSERT or SELECT",
            ));
        }
        if words.reads_last_value() && self.is_behind_pooler() && !self.exchange.in_transaction {
            return Err(CallError::permanent(
                "behind a pooler, lastval and currval could give another client's value; use \
                 INSERT … RETURNING, or a transaction",
            ));
        }
        Ok(())
    }

    /// What such a function does to the session cannot be seen from here. Only a pooler cares.
    async fn calls_own_function(&mut self, words: &Words) -> Result<bool, CallError> {
        const EXISTS: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_proc WHERE lower(proname) = $1 \
            AND provolatile <> 'i' AND pronamespace <> 'pg_catalog'::pg_catalog.regnamespace)";
        if !self.is_behind_pooler() || self.job.changed_session {
            return Ok(false);
        }
        for name in words.called() {
            if !self.functions.contains_key(name) {
                self.send(Request::execute(EXISTS, &[Some(name.into())], &[]), false).await?;
                let is_own = self.finish().await? == ["t"];
                self.functions.insert(name.into(), is_own);
            }
            if self.functions[name] {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns each parameter's text, and whether to ask for each column in binary.
    async fn prepare(
        &mut self,
        sql: &str,
        words: &Words,
        parameters: Vec<Parameter>,
    ) -> Result<(Vec<Option<String>>, Vec<bool>), CallError> {
        // Types are never remembered, since a table may change. Often they make no difference.
        if self.plain_writes.get(sql) == Some(&parameters.len())
            && parameters.iter().all(parameter::suits_any_type)
        {
            let types = vec![Type::Text; parameters.len()];
            return Ok((literals(parameters, &types)?, Vec::new()));
        }
        self.send(Request::describe(sql), false).await?;
        let mut wanted = Vec::new();
        let mut columns = Vec::new();
        while let Some(part) = self.next(0).await? {
            match part {
                Part::Parameters(oids) => wanted = oids,
                Part::Columns(described) => columns = described,
                _ => {}
            }
        }
        if wanted.len() != parameters.len() {
            let (wanted, given) = (wanted.len(), parameters.len());
            let message = format!("the statement takes {wanted} parameters, and got {given}");
            return Err(CallError::permanent(message));
        }

        let mut types = Vec::with_capacity(wanted.len());
        for oid in wanted {
            types.push(self.look_up(oid).await?);
        }
        let is_simple = |of: &Type| !matches!(of, Type::Bytes | Type::Array { .. });
        if words.is_plain_write() && columns.is_empty() && types.iter().all(is_simple) {
            self.note_plain_write(sql, types.len());
        }
        let mut binary = Vec::with_capacity(columns.len());
        for column in columns {
            binary.push(self.look_up(column.oid).await?.prefers_binary());
        }
        Ok((literals(parameters, &types)?, binary))
    }

    fn note_plain_write(&mut self, sql: &str, parameters: usize) {
        if self.plain_writes.len() >= STATEMENTS_KEPT {
            self.plain_writes.clear();
        }
        if sql.len() <= LONGEST_KEPT {
            self.plain_writes.insert(sql.into(), parameters);
        }
    }

    fn known(&self, oid: u32) -> Option<Type> {
        Type::built_in(oid).or_else(|| self.types.get(&oid).cloned())
    }

    async fn look_up(&mut self, oid: u32) -> Result<Type, CallError> {
        if let Some(known) = self.known(oid) {
            return Ok(known);
        }
        let cells = self.ask(&Type::catalogue_query(oid)).await?;
        let id = |place: usize| cells.get(place)?.parse().ok().filter(|&oid: &u32| oid != 0);
        let found = match (id(0), id(1)) {
            (Some(beneath), _) => Box::pin(self.look_up(beneath)).await?,
            (_, Some(member)) => Type::Array {
                member: Box::pin(self.look_up(member)).await?.into(),
                delimiter: cells.get(2).and_then(|text| text.chars().next()).unwrap_or(','),
            },
            _ => Type::Text,
        };
        self.types.insert(oid, found.clone());
        Ok(found)
    }

    /// Returns the rows and the statement's tag.
    async fn read_rows(
        &mut self,
        job: &JobType,
        pages: Option<&Pages>,
    ) -> Result<(Rows, String), CallError> {
        let mut rows = Rows::default();
        let mut columns = Vec::new();
        let mut tag = String::new();
        // A row's framing can be larger than its JSON, by a few bytes a column.
        let largest_row = job.max_response.0.saturating_add(16 * limits::KIB);
        while let Some(part) = self.next(largest_row).await? {
            match part {
                Part::Columns(described) => {
                    rows.columns = described.iter().map(|column| column.name.clone()).collect();
                    let typed =
                        |column: Column| (self.known(column.oid).unwrap_or(Type::Text), column);
                    columns = described.into_iter().map(typed).collect();
                }
                Part::Row(row) => {
                    rows.push(&cells(&row, &columns)?, job)?;
                    if let Some(pages) = pages {
                        rows.send_if_full(pages, job).await?;
                    }
                }
                Part::LargeRow => return Err(too_large(job)),
                Part::Done(done) => tag = done,
                Part::Parameters(_) => {}
            }
        }
        rows.affected = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
        Ok((rows, tag))
    }

    fn is_behind_pooler(&self) -> bool {
        self.is_pooled == Some(true)
    }

    async fn send(
        &mut self,
        request: std::io::Result<Request>,
        may_end_transaction: bool,
    ) -> Result<(), CallError> {
        let request = request
            .map_err(|error| CallError::permanent(format!("cannot send the statement: {error}")))?;
        // While the job's own transaction is open, that keeps the session.
        let is_kept = self.exchange.in_transaction && !may_end_transaction;
        let pin = self.is_behind_pooler() && self.job.changed_session && !is_kept;
        self.exchange.send(request, pin).await.map_err(|failure| self.explain(failure))
    }

    async fn next(&mut self, largest_row: usize) -> Result<Option<Part>, CallError> {
        self.exchange.next(largest_row).await.map_err(|failure| self.explain(failure))
    }

    async fn finish(&mut self) -> Result<Vec<String>, CallError> {
        self.exchange.finish().await.map_err(|failure| self.explain(failure))
    }

    /// Runs a statement of our own, and returns the cells of its last row.
    async fn ask(&mut self, sql: &str) -> Result<Vec<String>, CallError> {
        self.send(Request::execute(sql, &[], &[]), false).await?;
        self.finish().await
    }

    fn explain(&mut self, failure: Failure) -> CallError {
        let error = match failure {
            Failure::Io(error) => CallError::of_connection("lost the database connection", &error),
            Failure::Server(error) => {
                let ServerError { code, message, from_pooler } = &error;
                let read_only = self.only_reads || self.job.asked_read_only;
                CallError::retry(outage::of_postgres(code, message, *from_pooler, read_only), error)
            }
        };
        // An error with no end to its answer has ended the connection.
        if self.exchange.is_busy() {
            self.lost = Some(error.clone());
        }
        error
    }

    /// Whether the server has kept the connection open, as far as can be told without asking.
    pub fn is_quiet(&mut self) -> bool {
        self.exchange.is_quiet()
    }

    pub async fn ping(&mut self) -> bool {
        // A pooler would need a free server to answer, and checks its servers itself.
        self.is_quiet() && (self.is_behind_pooler() || self.ask("").await.is_ok())
    }

    /// Undoes what the job has left. Says whether the connection can serve another.
    pub async fn tidy(&mut self) -> bool {
        if self.lost.is_some() {
            return false;
        }
        if self.exchange.is_busy() {
            self.cancel().await;
            return false;
        }
        let job = std::mem::take(&mut self.job);
        let is_open = self.exchange.in_transaction || self.exchange.is_pinned;
        let scripts = match (self.is_behind_pooler(), job.changed_session) {
            // A reset would make RDS Proxy keep a server for this connection for good.
            (true, false) => vec![is_open.then(|| "ROLLBACK".into())],
            (true, true) => vec![Some(format!("ROLLBACK; {RESET}"))],
            (false, _) => vec![is_open.then(|| "ROLLBACK".into()), Some("DISCARD ALL".into())],
        };
        self.exchange.is_pinned = false;
        for script in scripts.into_iter().flatten() {
            if self.send(Request::script(&script), true).await.is_err()
                || self.finish().await.is_err()
            {
                return false;
            }
        }
        if self.types.len() + self.functions.len() > LOOKUPS_KEPT {
            self.functions.clear();
            self.types.clear();
        }
        self.exchange.shrink();
        true
    }

    /// Asks the server, on a connection of its own, to stop the running statement.
    async fn cancel(&self) {
        let Ok(mut socket) = self.endpoint.connect().await else { return };
        let mut request = BytesMut::new();
        frontend::cancel_request(self.key.process, self.key.secret, &mut request);
        if socket.wire.send(&request).await.is_ok() {
            // It closes once it has acted. A pooler drops a request whose sender has left.
            let _ = socket.wire.receive(0).await;
        }
    }
}

fn literals(parameters: Vec<Parameter>, types: &[Type]) -> Result<Vec<Option<String>>, CallError> {
    let literal = |((parameter, of), number)| {
        parameter::literal(parameter, of)
            .map_err(|why| CallError::permanent(format!("${number}: {why}")))
    };
    parameters.into_iter().zip(types).zip(1..).map(literal).collect()
}

fn cells(row: &DataRowBody, columns: &[(Type, Column)]) -> Result<Vec<Json>, CallError> {
    let ranges: Vec<_> = row.ranges().collect().map_err(CallError::permanent)?;
    let read = |(range, (of, column)): (Option<_>, &(Type, Column))| {
        cell::read(range.map(|range| &row.buffer()[range]), of, column.is_binary)
            .map_err(|error| CallError::permanent(format!("column {}: {error}", column.name)))
    };
    ranges.into_iter().zip(columns).map(read).collect()
}
