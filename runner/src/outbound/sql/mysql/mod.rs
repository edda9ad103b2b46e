//! One MySQL or MariaDB connection. Its time zone is UTC.

mod json_columns;
mod options;
mod value;

use std::sync::{Arc, LazyLock};

use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{
    ChangeUserOpts, Column, Conn, DriverError, Error, Params, QueryResult, Statement, Value,
};
use regex::Regex;

use super::connect;
use super::values::{Pages, Parameter, Rows, too_large};
use crate::config::{DatabaseUrl, JobType};
use crate::job::Json;
use crate::outbound::outage::{self, Blame};
use crate::outbound::{CallError, LOGIN_ADVICE, root_cause};
use json_columns::JsonColumns;

const ACCESS_DENIED: u16 = 1045;
const CANNOT_BE_PREPARED: u16 = 1295;
const BAD_TIME: u16 = 1292;

pub(super) struct Connection {
    connection: Conn,
    json_columns: JsonColumns,
    /// A statement was started, and its answer not read to the end.
    is_busy: bool,
    /// The job has itself asked for a transaction that only reads.
    asked_read_only: bool,
    /// Why the connection ended. Each later statement of the attempt fails in the same way.
    lost: Option<CallError>,
}

/// A result as the driver gives it.
#[derive(Default)]
struct RawResult {
    columns: Arc<[Column]>,
    rows: Vec<Vec<Value>>,
    affected: u64,
    last_insert_id: Option<u64>,
    /// Reading stopped at the job type's `max_response`.
    is_cut: bool,
}

impl Connection {
    pub async fn open(url: &DatabaseUrl) -> Result<Self, CallError> {
        let options = options::of(url)?;
        let connecting = async {
            Conn::new(options).await.map_err(|error| match error {
                Error::Server(_) => explain(&error, false),
                Error::Io(_) | Error::Driver(DriverError::ConnectionClosed) => {
                    connect::failed(&error)
                }
                Error::Driver(DriverError::NoClientSslFlagFromServer) => connect::no_tls(),
                _ => CallError::retry(Blame::Caller, root_cause(&error)),
            })
        };
        let connection = connect::in_time(url, connecting).await?;
        Ok(Self {
            connection,
            json_columns: JsonColumns::default(),
            is_busy: false,
            asked_read_only: false,
            lost: None,
        })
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
        self.is_busy = true;
        self.asked_read_only |= sql.to_ascii_lowercase().replace('_', " ").contains("read only");
        if let Some(pages) = pages {
            let streamed = self.stream(job, sql, parameters, pages).await;
            return streamed.map_err(|error| self.fail(&error))?;
        }
        let result = self.run(sql, parameters, job.max_response.0).await;
        let result = result.map_err(|error| self.fail(&error))?;
        if result.is_cut {
            return Err(too_large(job));
        }
        let is_json = self.json_columns.among(&result.columns, &mut self.connection).await;
        self.is_busy = false;

        let mut rows = rows_of(&result.columns);
        rows.affected = result.affected;
        rows.last_insert_id = result.last_insert_id;
        for row in result.rows {
            rows.push(&cells(row, &result.columns, &is_json)?, job)?;
        }
        Ok(rows)
    }

    fn fail(&mut self, error: &Error) -> CallError {
        let explained = explain(error, self.asked_read_only);
        self.is_busy = false;
        self.lost = self.connection.is_disconnected().then(|| explained.clone());
        explained
    }

    /// The inner error leaves rows unread, which the driver passes over before the next statement.
    async fn stream(
        &mut self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
        pages: &Pages,
    ) -> Result<Result<Rows, CallError>, Error> {
        self.json_columns.notice(sql);
        // The server gives up on a reader that has not taken rows for this long.
        let patience = job.timeout.0.as_secs() + 60;
        self.connection.query_drop(format!("SET net_write_timeout = {patience}")).await?;
        let statement = self.connection.prep(sql).await?;
        let is_json = self.json_columns.among(&statement.columns(), &mut self.connection).await;
        let mut answer =
            self.connection.exec_iter(&statement, bound(&statement, parameters)).await?;
        let columns = answer.columns().unwrap_or_default();
        let mut rows = rows_of(&columns);
        while let Some(row) = answer.next().await? {
            let pass_on = async {
                rows.push(&cells(row.unwrap(), &columns, &is_json)?, job)?;
                rows.send_if_full(pages, job).await
            };
            if let Err(error) = pass_on.await {
                return Ok(Err(error));
            }
        }
        answer.drop_result().await?;
        self.is_busy = false;
        Ok(Ok(rows))
    }

    async fn run(
        &mut self,
        sql: &str,
        parameters: Vec<Parameter>,
        most: usize,
    ) -> Result<RawResult, Error> {
        self.json_columns.notice(sql);
        if parameters.is_empty() && is_better_unprepared(sql) {
            return read(self.connection.query_iter(sql).await?, most).await;
        }
        let statement = match self.connection.prep(sql).await {
            // The server has parsed it as one statement, so it is safe to send as text.
            Err(Error::Server(error))
                if error.code == CANNOT_BE_PREPARED && parameters.is_empty() =>
            {
                return read(self.connection.query_iter(sql).await?, most).await;
            }
            prepared => prepared?,
        };
        // Asked afterwards, the server would forget the statement's FOUND_ROWS() and warnings.
        self.json_columns.among(&statement.columns(), &mut self.connection).await;

        read(self.connection.exec_iter(&statement, bound(&statement, parameters)).await?, most)
            .await
    }

    pub async fn ping(&mut self) -> bool {
        self.connection.ping().await.is_ok()
    }

    /// Undoes what the job has left. Says whether the connection can serve another.
    pub async fn tidy(&mut self) -> bool {
        if self.is_busy {
            self.cancel().await;
            return false;
        }
        self.asked_read_only = false;
        // Logging in afresh also undoes a `USE`, which a plain reset does not.
        self.connection.change_user(ChangeUserOpts::default()).await.is_ok()
    }

    async fn cancel(&mut self) {
        if let Ok(mut other) = Conn::new(self.connection.opts().clone()).await {
            let _ = other.query_drop(format!("KILL {}", self.connection.id())).await;
            let _ = other.disconnect().await;
        }
    }
}

fn bound(statement: &Statement, parameters: Vec<Parameter>) -> Params {
    let wanted = statement.params();
    let values = parameters.into_iter().enumerate();
    let values = values.map(|(place, parameter)| value::parameter(parameter, wanted.get(place)));
    Params::from(values.collect::<Vec<_>>())
}

fn rows_of(columns: &[Column]) -> Rows {
    let mut rows = Rows::default();
    rows.columns = columns.iter().map(|column| column.name_str().into()).collect();
    rows
}

/// A procedure's columns are not known before it has run, so `is_json` may be short.
fn cells(row: Vec<Value>, columns: &[Column], is_json: &[bool]) -> Result<Vec<Json>, CallError> {
    let is_json = is_json.iter().copied().chain(std::iter::repeat(false));
    let cells = row.into_iter().zip(columns.iter().zip(is_json));
    cells.map(|(cell, (column, is_json))| value::cell(cell, column, is_json)).collect()
}

/// Every transaction has the first three, and to prepare them would only cost a round trip. The
/// others ask about the last statement, and a try at preparing them would take its place.
fn is_better_unprepared(sql: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let diagnostics =
            r"show\s+(count\(\*\)\s+)?(warnings|errors)|get\s+(current\s+)?diagnostics";
        Regex::new(&format!(r"(?i)^\s*(begin|commit|rollback|({diagnostics})[^;]*);?\s*$"))
            .expect("it is valid")
    });
    PATTERN.is_match(sql)
}

/// Stops once the rows would surely take more than `most` bytes as JSON.
async fn read<P: Protocol>(
    mut answer: QueryResult<'_, '_, P>,
    most: usize,
) -> Result<RawResult, Error> {
    let mut result =
        RawResult { columns: answer.columns().unwrap_or_default(), ..Default::default() };
    let mut bytes = 0;
    while let Some(row) = answer.next().await? {
        let row = row.unwrap();
        bytes += size_of::<String>() + row.iter().map(value::least_size).sum::<usize>();
        if bytes > most {
            return Ok(RawResult { is_cut: true, ..RawResult::default() });
        }
        result.rows.push(row);
    }
    result.affected = answer.affected_rows();
    result.last_insert_id = answer.last_insert_id();
    answer.drop_result().await?;
    Ok(result)
}

fn explain(error: &Error, asked_read_only: bool) -> CallError {
    match error {
        Error::Server(answer) => {
            let mut message = format!("{} (error {})", answer.message, answer.code);
            if answer.code == ACCESS_DENIED {
                message += &format!("; {LOGIN_ADVICE}");
            } else if answer.code == BAD_TIME && answer.message.contains("Z'") {
                message += "; the connection's zone is UTC, so leave out the Z";
            }
            CallError::retry(
                outage::of_mysql(answer.code, &answer.message, asked_read_only),
                message,
            )
        }
        // The driver reports a statement over `max_allowed_packet` as an error of the socket.
        Error::Io(_) if root_cause(error).to_string().contains("packet too large") => {
            CallError::permanent("the statement or a row is larger than `max_allowed_packet`")
        }
        Error::Io(_) | Error::Driver(DriverError::ConnectionClosed) => {
            CallError::of_connection("lost the database connection", error)
        }
        _ => CallError::permanent(root_cause(error)),
    }
}
