//! A few connections to whichever of the URL's servers takes writes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use deadpool::managed::{self, Metrics, PoolError, QueueMode, RecycleError, RecycleResult};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::{Connection, Parameter, Row, Statements, explain_failure};
use super::schema::Schema;
use crate::backend::Unfit;
use crate::backend::remote::ServerClock;
use crate::config::{DatabaseUrl, Server};
use crate::limits;
use crate::postgres::ConnectError;

const OLDEST_VERSION: i32 = 13;
const NO_DATABASE: &str = "3D000";
const TOO_MANY_CONNECTIONS: &str = "53300";
/// After the server has refused one more connection, the pool makes do for this long.
const MAKING_DO: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}; raise the server's limit, or lower `connections` in [backend]")]
struct TooMany(String);

pub(super) struct Connector {
    pub url: DatabaseUrl,
    pub schema: Schema,
    pub clock: Arc<ServerClock>,
    refused: Mutex<Option<(Instant, TooMany)>>,
}

pub(super) struct Session {
    pub connection: Connection,
    pub is_pooled: bool,
}

impl Connector {
    pub fn new(url: DatabaseUrl, schema: Schema, clock: Arc<ServerClock>) -> Self {
        Self { url, schema, clock, refused: Mutex::default() }
    }

    /// It does not need the schema.
    pub async fn open(&self) -> Result<Session> {
        let limit = self.url.connect_timeout.unwrap_or(limits::CONNECTING);
        let mut failure = None;
        for server in &self.url.servers {
            match timeout(limit, self.open_at(server)).await {
                Ok(Ok(session)) => return Ok(session),
                Ok(Err(error)) => failure = Some(error),
                Err(_) => failure = Some(anyhow!("timed out")),
            }
        }
        Err(failure.expect("a URL has a server")).context("cannot connect to PostgreSQL")
    }

    async fn open_at(&self, server: &Server) -> Result<Session> {
        let mut connection = Connection::open(&self.url, server).await.map_err(explain_refusal)?;
        let asked = Instant::now();
        let facts =
            "SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint, pg_backend_pid(),
            current_setting('transaction_read_only') = 'on',
            current_setting('server_version_num')::integer / 10000";
        let rows = connection.call(facts, &[]).await?;
        let row = rows.first().context("the server gave no answer")?;
        ensure!(!row.get::<bool>(2)?, "the server only reads, as a replica does; name the primary");
        let version: i32 = row.get(3)?;
        ensure!(
            version >= OLDEST_VERSION,
            Unfit(format!(
                "the server is PostgreSQL {version}; upgrade it to {OLDEST_VERSION} or later"
            ))
        );
        self.clock.correct(asked, row.get(0)?);
        let is_pooled = self.url.pooled || row.get::<i32>(1)? != connection.process;
        Ok(Session { connection, is_pooled })
    }
}

/// Marks the failures that no waiting mends.
fn explain_refusal(error: ConnectError) -> anyhow::Error {
    let is_lasting = match &error {
        ConnectError::Io(error) => crate::net::is_bad_certificate(error),
        ConnectError::Refused(error) if error.code == TOO_MANY_CONNECTIONS => {
            return TooMany(error.to_string()).into();
        }
        ConnectError::Refused(error) => error.is_wrong_login() || error.code == NO_DATABASE,
        ConnectError::Config(_) | ConnectError::Local(_) => true,
    };
    if is_lasting { Unfit(error.to_string()).into() } else { anyhow!("{error}") }
}

impl managed::Manager for Connector {
    type Type = Connection;
    type Error = anyhow::Error;

    async fn create(&self) -> Result<Connection> {
        if let Some((_, refusal)) =
            self.refused.lock().clone().filter(|(at, _)| at.elapsed() < MAKING_DO)
        {
            return Err(refusal.into());
        }
        let remember = |error: &anyhow::Error| {
            *self.refused.lock() =
                error.downcast_ref().cloned().map(|refusal| (Instant::now(), refusal));
        };
        let mut connection = self.open().await.inspect_err(remember)?.connection;
        let checking = timeout(limits::BACKEND_CALL, self.schema.check(&mut connection));
        checking.await.context("PostgreSQL did not answer in time")??;
        Ok(connection)
    }

    async fn recycle(
        &self,
        connection: &mut Connection,
        _: &Metrics,
    ) -> RecycleResult<Self::Error> {
        connection.is_usable().then_some(()).ok_or(RecycleError::message("it is not usable"))
    }
}

pub(super) struct Pool(managed::Pool<Connector>);

impl Pool {
    pub fn new(connector: Connector, connections: usize) -> Self {
        let builder = managed::Pool::builder(connector).max_size(connections);
        Self(builder.queue_mode(QueueMode::Lifo).build().expect("it has no timeout to set up"))
    }

    pub fn connector(&self) -> &Connector {
        self.0.manager()
    }

    /// Where the server allows no more connections, it waits for one of those that it has.
    pub async fn connect(&self) -> Result<managed::Object<Connector>> {
        let began = Instant::now();
        loop {
            let error = match self.0.get().await {
                Ok(connection) => return Ok(connection),
                Err(PoolError::Backend(error)) => error,
                Err(other) => anyhow!("{other}"),
            };
            if !error.is::<TooMany>()
                || self.0.status().size == 0
                || began.elapsed() > limits::BACKEND_CALL
            {
                *self.connector().refused.lock() = None;
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Adds a call of one of the schema's functions.
    pub fn add(&self, to: &mut Statements, function: &str, parameters: &[Parameter]) -> Result<()> {
        let schema = &self.connector().schema;
        let places: Vec<_> = (1..=parameters.len()).map(|place| format!("${place}")).collect();
        to.add(&format!("SELECT * FROM {schema}.{function}({})", places.join(", ")), parameters)
    }

    pub async fn call(&self, function: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let mut statements = Statements::default();
        self.add(&mut statements, function, parameters)?;
        self.run(statements).await
    }

    pub async fn run(&self, statements: Statements) -> Result<Vec<Row>> {
        let mut connection = self.connect().await?;
        let answer = timeout(limits::BACKEND_CALL, connection.run(statements)).await;
        answer.unwrap_or_else(|_| Err(anyhow!("it did not answer in time"))).map_err(|error| {
            // After a failover the other connections lead to the same server, which may still be
            // up, but only reads or never answers.
            self.0.retain(|_, _| false);
            explain_failure(error)
        })
    }
}
