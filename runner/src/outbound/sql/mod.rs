//! Pooled connections to PostgreSQL and MySQL.
//!
//! An attempt keeps one connection to each database. It goes back to the pool only after a
//! rollback and a reset, so no transaction or session state reaches the next job.

mod connect;
mod mysql;
mod pool;
mod postgres;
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
use values::Parameter;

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

/// The connections that one attempt holds, by their database's name.
#[derive(Default)]
pub struct Sessions(HashMap<String, Session>);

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
        let dependency = JobType::database_dependency(database);
        if !self.0.contains_key(database) {
            let pool = databases.0.get(database).expect("the config's check knows each grant");
            let session = Session::open(pool).await.map_err(|error| {
                contacts.end(&dependency, Some(error.blame));
                error.fault
            })?;
            self.0.insert(database.into(), session);
        }
        let session = self.0.get_mut(database).expect("it was opened above");

        contacts.start(&dependency);
        contacts.effects().start_call();
        let rows = session.query(job, sql, parameters).await;
        let may_have_run = rows.as_ref().err().is_none_or(|error| error.unanswered);
        contacts.effects().end_call(may_have_run && session.writes.lasts(sql));
        // A rollback that succeeds after a failover does not show that the database is back.
        let blame = match &rows {
            _ if session.met_outage => Some(OUTAGE),
            Ok(_) => None,
            Err(error) => Some(error.blame),
        };
        contacts.end(&dependency, blame);
        rows.map_err(|error| error.fault)
    }

    /// A database on which a transaction is open.
    pub fn in_transaction(&self) -> Option<&String> {
        self.0.iter().find(|(_, session)| session.writes.is_in_transaction()).map(|(name, _)| name)
    }

    /// Rolls back what the attempt left open.
    pub async fn end(self) {
        for session in self.0.into_values() {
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

    async fn query(
        &mut self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
    ) -> Result<Rows, CallError> {
        let pooled =
            self.connection.as_mut().expect("a session keeps its connection until it ends");
        let rows = match &mut pooled.connection {
            Connection::Postgres(connection) => connection.query(job, sql, parameters).await,
            Connection::MySql(connection) => connection.query(job, sql, parameters).await,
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
