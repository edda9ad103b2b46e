//! Pooled connections to PostgreSQL and MySQL.
//!
//! An attempt keeps one connection to each database. It goes back to the pool only after a
//! rollback and a reset, so no transaction or session state reaches the next job.

mod mysql;
mod pg_value;
mod postgres;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use serde::Serialize;
use tokio::time::timeout;
use url::Url;

use super::{Trouble, is_local};
use crate::config::{Config, Database, JobType};
use crate::job::{Fault, Json, Kind};

const CONNECTING: Duration = Duration::from_secs(5);
const TIDYING: Duration = Duration::from_secs(1);

/// What a statement gave, gathered up to the job type's `max_response`.
#[derive(Default, Clone, Serialize, serde::Deserialize)]
pub struct Rows {
    columns: Vec<String>,
    /// Each is a JSON array in a string, so that no reader on the way rounds a number.
    rows: Vec<String>,
    affected: u64,
    last_insert_id: Option<u64>,
    #[serde(skip)]
    pub bytes: usize,
}

impl Rows {
    fn push(&mut self, row: Vec<Json>, job: &JobType) -> Result<(), Trouble> {
        let row = String::from(Box::<str>::from(crate::job::json(&row)));
        self.bytes += row.len() + size_of::<String>();
        if self.bytes > job.max_response.0 {
            return Err(Trouble::refused(job.too_large("the query's result")));
        }
        self.rows.push(row);
        Ok(())
    }
}

/// A parameter, as the SDK writes it.
#[derive(Debug)]
enum Parameter {
    Null,
    Text(String),
    Bytes(Vec<u8>),
    /// A number, a boolean, an array or an object, exactly as it was written.
    Json(Json),
}

impl Parameter {
    fn read(json: Json) -> Self {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Binary {
            #[serde(rename = "$bytes")]
            bytes: Vec<u8>,
        }
        let text = json.get();
        if text == "null" {
            Self::Null
        } else if let Ok(text) = serde_json::from_str(text) {
            Self::Text(text)
        } else if let (true, Ok(Binary { bytes })) =
            (text.starts_with('{'), serde_json::from_str(text))
        {
            Self::Bytes(bytes)
        } else {
            Self::Json(json)
        }
    }
}

fn misuse(message: impl std::fmt::Display) -> Trouble {
    Trouble::refused(Fault::new(Kind::Permanent, message))
}

enum Connection {
    Postgres(Box<postgres::Connection>),
    MySql(mysql::Connection),
}

struct Connector {
    url: String,
    tls: Option<bool>,
    ca: Option<PathBuf>,
}

impl Connector {
    async fn connect(&self) -> anyhow::Result<Connection> {
        super::choose_crypto();
        let mut url: Url = self.url.trim().parse()?;
        // TLS here always verifies the server, whichever spelling of it the URL asks for.
        let is_mode = |key: &str| matches!(key, "sslmode" | "ssl-mode");
        let mode =
            url.query_pairs().find(|(key, _)| is_mode(key)).map(|(_, mode)| mode.to_lowercase());
        let asked = mode
            .filter(|mode| !mode.starts_with("prefer"))
            .map(|mode| !mode.starts_with("disable"));
        let rest: Vec<_> =
            url.query_pairs().into_owned().filter(|(key, _)| !is_mode(key)).collect();
        url.set_query(None);
        if !rest.is_empty() {
            let query = url
                .query_pairs_mut()
                .extend_pairs(rest)
                .finish()
                .query()
                .map(|q| q.replace('+', "%20"));
            url.set_query(query.as_deref());
        }
        let tls = self.tls.or(asked).unwrap_or(self.ca.is_some() || !is_local(&url));
        let roots = tls.then(|| roots(self.ca.as_deref())).transpose()?;
        Ok(if url.scheme().starts_with("postgres") {
            Connection::Postgres(Box::new(postgres::Connection::open(&url, roots).await?))
        } else {
            Connection::MySql(mysql::Connection::open(url, roots).await?)
        })
    }
}

type Roots = Vec<rustls::pki_types::CertificateDer<'static>>;

fn roots(ca: Option<&Path>) -> anyhow::Result<Roots> {
    let found = match ca {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(file), None),
        None => rustls_native_certs::load_native_certs(),
    };
    anyhow::ensure!(
        !found.certs.is_empty(),
        "found no certificate to trust; check the database's `ca`"
    );
    Ok(found.certs)
}

impl managed::Manager for Connector {
    type Type = Connection;
    type Error = anyhow::Error;

    async fn create(&self) -> anyhow::Result<Connection> {
        timeout(CONNECTING, Box::pin(self.connect()))
            .await
            .map_err(|_| anyhow::anyhow!("timed out"))?
    }

    /// The server may have restarted while the connection lay idle.
    async fn recycle(
        &self,
        connection: &mut Connection,
        _: &Metrics,
    ) -> RecycleResult<anyhow::Error> {
        let ping = async {
            match connection {
                Connection::Postgres(connection) => connection.ping().await,
                Connection::MySql(connection) => connection.ping().await,
            }
        };
        let alive = timeout(TIDYING, ping).await.unwrap_or(false);
        alive.then_some(()).ok_or(RecycleError::message("the connection is dead"))
    }
}

pub struct Databases(HashMap<String, Pool<Connector>>);

impl Databases {
    pub fn new(config: &Config) -> Self {
        let pool = |database: &Database| {
            let ca = database.ca.as_ref().map(|ca| config.folder.join(ca));
            let connector = Connector { url: database.url.clone(), tls: database.tls, ca };
            Pool::builder(connector)
                .max_size(database.connections)
                .build()
                .expect("no timeouts are set")
        };
        Self(
            config
                .databases
                .iter()
                .map(|(name, database)| (name.clone(), pool(database)))
                .collect(),
        )
    }

    pub async fn session(&self, name: &str) -> Result<Session, Trouble> {
        let pool = self
            .0
            .get(name)
            .ok_or_else(|| misuse(format!("the config has no [databases.{name}]")))?;
        let connection = pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => {
                Trouble::down(format!("cannot reach database {name}: {}", error.root_cause()))
            }
            other => Trouble::down(format!("cannot reach database {name}: {other}")),
        })?;
        Ok(Session { connection: Some(connection), busy: false })
    }
}

pub struct Session {
    connection: Option<Object<Connector>>,
    /// A statement was started and its answer not read to the end.
    busy: bool,
}

impl Session {
    pub async fn query(
        &mut self,
        job: &JobType,
        statement: &str,
        parameters: &str,
    ) -> Result<Rows, Trouble> {
        let parameters: Option<Vec<Json>> = serde_json::from_str(parameters)
            .map_err(|_| misuse("SQL parameters must be a tuple or an array, such as `(id,)`"))?;
        let parameters = parameters.into_iter().flatten().map(Parameter::read).collect();
        let connection =
            self.connection.as_deref_mut().expect("a session keeps its connection until it ends");
        self.busy = true;
        let rows = match connection {
            Connection::Postgres(connection) => connection.query(job, statement, parameters).await,
            Connection::MySql(connection) => connection.query(job, statement, parameters).await,
        };
        self.busy = rows.as_ref().is_err_and(|trouble| trouble.fault.kind == Kind::ResponseSize);
        rows
    }

    /// Rolls back, and returns the connection to the pool if it is clean.
    pub async fn end(mut self) {
        let (busy, Some(connection)) = (self.busy, self.connection.as_deref_mut()) else { return };
        let tidy = async {
            match connection {
                Connection::Postgres(connection) if busy => connection.cancel().await,
                Connection::MySql(connection) if busy => connection.cancel().await,
                Connection::Postgres(connection) => return connection.reset().await,
                Connection::MySql(connection) => return connection.reset().await,
            }
            false
        };
        if timeout(TIDYING, Box::pin(tidy)).await.unwrap_or(false) {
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
