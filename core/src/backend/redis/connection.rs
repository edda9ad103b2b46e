//! One connection that all calls share. It is made again after a failure, and follows its keys to
//! another node of a cluster.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, FromRedisValue, InfoDict, RedisConnectionInfo, RedisError,
    ScriptInvocation,
};
use rustls::pki_types::ServerName;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::scripts;
use crate::backend::Unfit;
use crate::backend::remote::ServerClock;
use crate::config::RedisUrl;
use crate::net::{self, LOGIN_ADVICE, Stream};
use crate::{limits, tls};

/// The format of the keys that this release writes, and the newest that it opens.
const FORMAT: u32 = 1;
const OLDEST_VERSION: u32 = 7;

pub(super) struct Link {
    pub url: RedisUrl,
    /// The node that a cluster has said to go to.
    moved_to: Mutex<Option<(String, u16)>>,
    /// The key that holds the format. A link to Laravel's keys has none.
    format_key: Option<String>,
    pub clock: Arc<ServerClock>,
    /// With how many have been made, so that a late failure of one does not drop the next.
    current: tokio::sync::Mutex<(u64, Option<MultiplexedConnection>)>,
}

impl Link {
    pub fn new(url: RedisUrl, format_key: Option<String>, clock: Arc<ServerClock>) -> Self {
        Self { url, moved_to: Mutex::default(), format_key, clock, current: Default::default() }
    }

    async fn socket(&self) -> Result<Box<dyn Stream>> {
        let url = &self.url;
        let (host, port) = self.moved_to.lock().clone().unwrap_or((url.host.clone(), url.port));
        #[cfg(unix)]
        if host.starts_with('/') {
            return Ok(Box::new(tokio::net::UnixStream::connect(host).await?));
        }
        let identity = url.client_certificate.as_deref().zip(url.client_key.as_deref());
        let config = tls::database_client(url.tls, url.ca.as_deref(), identity);
        let config = config.map_err(|error| Unfit(error.to_string()))?;
        let tcp = net::connect((&*host, port)).await?;
        let Some(config) = config else { return Ok(Box::new(tcp)) };
        let connecting =
            TlsConnector::from(Arc::new(config)).connect(ServerName::try_from(host)?, tcp);
        Ok(Box::new(connecting.await.map_err(|error| match net::is_bad_certificate(&error) {
            true => Unfit(net::explain(&error)).into(),
            false => anyhow!(net::explain(&error)),
        })?))
    }

    /// A connection of the caller's own, to a server that has not been checked.
    pub async fn open(&self) -> Result<MultiplexedConnection> {
        let url = &self.url;
        let mut login = RedisConnectionInfo::default().set_db(url.database).set_skip_set_lib_name();
        if let Some(user) = &url.user {
            login = login.set_username(user);
        }
        if let Some(password) = &url.password {
            login = login.set_password(password);
        }
        let opening = async {
            let config =
                AsyncConnectionConfig::new().set_response_timeout(Some(limits::BACKEND_CALL));
            let opened =
                MultiplexedConnection::new_with_config(&login, self.socket().await?, config);
            let (connection, driver) = opened.await.map_err(explain)?;
            tokio::spawn(driver);
            anyhow::Ok(connection)
        };
        let opened = timeout(limits::CONNECTING, opening).await;
        let opened = opened.unwrap_or_else(|_| Err(anyhow!("timed out")));
        // The node may have left the cluster.
        opened.inspect_err(|_| *self.moved_to.lock() = None).context("cannot connect to Redis")
    }

    /// A connection of the caller's own, to the node that has the keys.
    pub async fn open_checked(&self) -> Result<MultiplexedConnection> {
        let mut connection = self.open().await?;
        let Some(key) = &self.format_key else { return Ok(connection) };
        check_server(&info(&mut connection).await?)?;
        let mut marking = scripts::FORMAT.key(key);
        marking.arg(FORMAT);
        let asked = Instant::now();
        let (format, time): (u32, i64) = match marking.invoke_async(&mut connection).await {
            Err(error) if self.follows(&error) => {
                connection = self.open().await?;
                check_server(&info(&mut connection).await?)?;
                marking.invoke_async(&mut connection).await.map_err(explain)?
            }
            answer => answer.map_err(explain)?,
        };
        self.clock.correct(asked, time);
        ensure!(
            format <= FORMAT,
            Unfit(format!(
                "the keys in Redis have format {format}, from a newer Jobwick; upgrade this one"
            ))
        );
        Ok(connection)
    }

    pub async fn shared(&self) -> Result<(u64, MultiplexedConnection)> {
        let connecting = async {
            let mut current = self.current.lock().await;
            if let (number, Some(connection)) = &*current {
                return Ok((*number, connection.clone()));
            }
            let connection = self.open_checked().await?;
            *current = (current.0 + 1, Some(connection.clone()));
            Ok((current.0, connection))
        };
        // Many callers may wait in line for a server that does not answer.
        timeout(limits::BACKEND_CALL, connecting).await.context("cannot connect to Redis")?
    }

    /// Whether the error says that the keys are on another node, which the next connection goes to.
    fn follows(&self, error: &RedisError) -> bool {
        let node = error.redirect_node().filter(|_| error.code() == Some("MOVED"));
        let Some((host, port)) = node.and_then(|(node, _)| node.rsplit_once(':')) else {
            return false;
        };
        let host = if host.is_empty() { &self.url.host } else { host };
        *self.moved_to.lock() = port.parse().ok().map(|port| (host.into(), port));
        true
    }

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        self.try_run(script).await?.map_err(explain)
    }

    /// The inner error is the server's own.
    pub async fn try_run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<Result<T, RedisError>> {
        let mut has_moved = false;
        loop {
            let (number, mut connection) = self.shared().await?;
            let error = match script.invoke_async(&mut connection).await {
                Ok(answer) => return Ok(Ok(answer)),
                Err(error) => error,
            };
            let moves = self.follows(&error);
            // After a failover the old server may still be up, as a replica.
            if moves
                || error.is_io_error()
                || error.is_unrecoverable_error()
                || error.code() == Some("READONLY")
            {
                let mut current = self.current.lock().await;
                if current.0 == number {
                    current.1 = None;
                }
            }
            if !moves || has_moved {
                return Ok(Err(error));
            }
            has_moved = true;
        }
    }
}

pub(super) async fn info(connection: &mut MultiplexedConnection) -> Result<InfoDict> {
    redis::cmd("INFO").query_async(connection).await.map_err(explain)
}

/// A `volatile-` policy evicts only keys that have a time to live, and no job is in one.
pub(super) fn check_server(info: &InfoDict) -> Result<()> {
    let version: String = info.get("redis_version").unwrap_or_default();
    let major = version.split('.').next().and_then(|major| major.parse().ok());
    ensure!(
        major.is_none_or(|major: u32| major >= OLDEST_VERSION),
        Unfit(format!("the server is Redis {version}; upgrade it to {OLDEST_VERSION} or later"))
    );
    let policy: String = info.get("maxmemory_policy").unwrap_or_default();
    ensure!(
        !policy.starts_with("allkeys"),
        Unfit(format!(
            "Redis's maxmemory-policy is {policy}, under which it may evict jobs; set it to noeviction, or give Jobwick a server of its own"
        ))
    );
    Ok(())
}

/// Marks the failures that no waiting mends.
pub(super) fn explain(error: RedisError) -> anyhow::Error {
    let is_wrong_login = error.kind() == redis::ErrorKind::AuthenticationFailed;
    let advice = match error.code() {
        _ if is_wrong_login => LOGIN_ADVICE,
        Some("NOAUTH") => "put the password in the URL",
        Some("NOPERM") => "give the user the ACL that the manual's page on Redis shows",
        Some("DAMAGED") => "restore a backup, or go on under another `name` in [backend]",
        _ => return anyhow!("Redis: {error}"),
    };
    Unfit(format!("Redis: {error}; {advice}")).into()
}
