//! Pooled connections to PostgreSQL and MySQL.
//!
//! An attempt keeps one connection to each database. It goes back to the pool only after a
//! rollback and a reset, so no transaction or session state reaches the next job.

mod connect;
mod mysql;
mod pool;
mod postgres;
mod stream;
mod values;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::Object;
use tokio::time::timeout;

pub use values::Rows;

use super::CallError;
use super::contacts::Contacts;
use super::effects::SqlWrites;
use super::outage::{Blame, OUTAGE};
use crate::config::{Config, JobType};
use crate::job::Fault;
use pool::{Connection, Connector, Pool};
use stream::{Lent, Stream};
use values::{Pages, Parameter};

/// How long a ping, a reset or a cancel may take before the connection is given up.
const TIDYING: Duration = Duration::from_secs(1);

/// A pool for each database of the config, by name.
pub struct Databases(HashMap<String, Arc<Pool>>);

impl Databases {
    pub fn new(config: &Config) -> Self {
        let pools = config.databases.iter();
        Self(
            pools
                .map(|(name, database)| (name.clone(), Pool::new(config, name, database)))
                .collect(),
        )
    }
}

/// The connections that one attempt holds.
#[derive(Default)]
pub struct Sessions {
    /// By their database's name.
    idle: HashMap<String, Session>,
    /// The same, for those that are busy with a stream.
    lent: HashMap<String, Lent>,
    streams: HashMap<u32, Stream>,
}

impl Sessions {
    /// Runs one statement, and tells `contacts` how the database answered.
    pub async fn query(
        &mut self,
        databases: &Databases,
        job: &JobType,
        Statement { database, sql, parameters }: Statement<'_>,
        contacts: &Contacts,
    ) -> Result<Rows, Fault> {
        let parameters = Parameter::read_all(parameters)?;
        let session = self.session(databases, database, contacts).await?;
        contacts.start(&JobType::database_dependency(database));
        contacts.effects().start_call();
        let rows = session.query(job, sql, parameters, None).await;
        let may_have_run = rows.as_ref().err().is_none_or(|error| error.unanswered);
        contacts.effects().end_call(may_have_run && session.writes.lasts(sql));
        session.report(database, &rows, contacts);
        rows.map_err(|error| error.fault)
    }

    /// The attempt's connection to the database, free for a statement.
    async fn session(
        &mut self,
        databases: &Databases,
        database: &str,
        contacts: &Contacts,
    ) -> Result<&mut Session, Fault> {
        if self.lent.contains_key(database) {
            Box::pin(self.take_back(database, contacts)).await;
        }
        if !self.idle.contains_key(database) {
            let pool = databases.0.get(database).expect("the config's check knows each grant");
            let session = Session::open(pool).await.map_err(|error| {
                contacts.end(&JobType::database_dependency(database), Some(error.blame));
                error.fault
            })?;
            self.idle.insert(database.into(), session);
        }
        Ok(self.idle.get_mut(database).expect("it was opened above"))
    }

    /// A database on which a transaction is open.
    pub fn in_transaction(&self) -> Option<&String> {
        let idle =
            self.idle.iter().map(|(name, session)| (name, session.writes.is_in_transaction()));
        let lent = self.lent.iter().map(|(name, lent)| (name, lent.is_in_transaction));
        idle.chain(lent).find(|(_, is_open)| *is_open).map(|(name, _)| name)
    }

    /// Stops the streams, and rolls back what the attempt left open.
    pub async fn end(self) {
        for lent in self.lent.into_values() {
            Box::pin(lent.end()).await;
        }
        for session in self.idle.into_values() {
            Box::pin(session.end()).await;
        }
    }
}

/// What a plugin asks of a database.
pub struct Statement<'a> {
    pub database: &'a str,
    pub sql: &'a str,
    /// A JSON array.
    pub parameters: &'a str,
}

struct Session {
    pool: Arc<Pool>,
    /// `None` once it has gone back to the pool.
    connection: Option<Object<Connector>>,
    met_outage: bool,
    writes: SqlWrites,
}

impl Session {
    async fn open(pool: &Arc<Pool>) -> Result<Self, CallError> {
        let connection = Some(pool.take().await?);
        Ok(Self { pool: pool.clone(), connection, met_outage: false, writes: SqlWrites::default() })
    }

    fn report<T>(&self, database: &str, answer: &Result<T, CallError>, contacts: &Contacts) {
        // A rollback that succeeds after a failover does not show that the database is back.
        let blame = match answer {
            _ if self.met_outage => Some(OUTAGE),
            Ok(_) => None,
            Err(error) => Some(error.blame),
        };
        contacts.end(&JobType::database_dependency(database), blame);
    }

    /// With `pages`, it returns only the rows that came after the last page.
    async fn query(
        &mut self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
        pages: Option<&Pages>,
    ) -> Result<Rows, CallError> {
        let pooled =
            self.connection.as_mut().expect("a session keeps its connection until it ends");
        let rows = match &mut pooled.connection {
            Connection::Postgres(connection) => connection.query(job, sql, parameters, pages).await,
            Connection::MySql(connection) => connection.query(job, sql, parameters, pages).await,
        };
        if rows.as_ref().is_err_and(|error| matches!(error.blame, Blame::Dependency { .. })) {
            self.met_outage = true;
            // The name may lead to another server by now, which only a new connection will find.
            self.pool.retire_all();
        }
        rows
    }

    /// Rolls back, and returns the connection to the pool if it is clean.
    async fn end(mut self) {
        let Some(pooled) = &mut self.connection else { return };
        let tidy = async {
            match &mut pooled.connection {
                Connection::Postgres(connection) => connection.tidy().await,
                Connection::MySql(connection) => connection.tidy().await,
            }
        };
        let is_clean = timeout(TIDYING, Box::pin(tidy)).await.unwrap_or(false);
        if is_clean && !self.met_outage {
            pooled.rest();
            self.connection = None;
        }
    }
}

impl Drop for Session {
    /// Closing a connection that was not reset makes the server roll it back.
    fn drop(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}
