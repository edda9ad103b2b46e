//! From `[backend]` to a queue, a store and a clock.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::remote::{RemoteQueue, RemoteStore, Server, ServerClock};
use super::{Aws, Queue, Store};
use crate::config::{BackendKind, Config, Source};
use crate::time::Clock;

pub struct Parts {
    pub queue: Arc<dyn Queue>,
    pub store: Arc<dyn Store>,
    /// The one that all of the backend's processes go by.
    pub clock: Arc<dyn Clock>,
}

/// A test passes its own clock. It succeeds while a server is down, for a worker to wait that out.
pub async fn open(
    source: &Source,
    config: &Config,
    #[cfg_attr(not(feature = "aws"), expect(unused_variables))] aws: &Aws,
    test_clock: Option<Arc<dyn Clock>>,
) -> Result<Parts> {
    match config.backend.kind {
        #[cfg(feature = "embedded")]
        BackendKind::Embedded => {
            let clock = test_clock.unwrap_or(Arc::new(crate::time::SystemClock));
            let file = config.embedded_file();
            let sqlite =
                Arc::new(super::sqlite::Sqlite::open(&file, config.topology(), clock.clone())?);
            Ok(Parts { queue: sqlite.clone(), store: sqlite, clock })
        }
        #[cfg(feature = "aws")]
        BackendKind::Aws => {
            let clock = test_clock.unwrap_or(Arc::new(crate::time::SystemClock));
            let queue = Arc::new(sqs(source, config, aws, clock.clone())?);
            let store =
                super::aws::DynamoDb::new(aws.clone(), config.backend.table(), clock.clone());
            Ok(Parts { queue, store: Arc::new(store), clock })
        }
        _ => {
            let server = server(source, config, ServerClock::new(test_clock))?;
            // This sets the clock. If it fails, so does the first call, and that one is reported.
            let _ = server.connect().await;
            Ok(Parts {
                queue: Arc::new(RemoteQueue::new(server.clone(), config.topology())),
                clock: server.clock().clone(),
                store: Arc::new(RemoteStore::new(server)),
            })
        }
    }
}

/// The server of a `postgres` or a `redis` backend.
pub fn server(
    source: &Source,
    config: &Config,
    #[cfg_attr(not(any(feature = "postgres", feature = "redis")), expect(unused_variables))]
    clock: Arc<ServerClock>,
) -> Result<Arc<dyn Server>> {
    let backend = &config.backend;
    check_resolved(source, "url", backend.url.as_deref().unwrap_or_default())?;
    check_resolved(source, "name", backend.name())?;
    match backend.kind {
        #[cfg(feature = "postgres")]
        BackendKind::Postgres => {
            let url = backend.postgres_url().map_err(anyhow::Error::msg)?.with_files_in(&config.folder);
            Ok(Arc::new(super::postgres::Postgres::new(url, backend.name(), backend.connections(), clock)))
        }
        #[cfg(feature = "redis")]
        BackendKind::Redis => {
            let url = backend.redis_url().map_err(anyhow::Error::msg)?.with_files_in(&config.folder);
            let laravel = backend.laravel.as_ref();
            for list in laravel.iter().flat_map(|laravel| laravel.lists()) {
                check_resolved(source, "laravel", &list)?;
            }
            Ok(Arc::new(super::redis::Redis::new(url, backend.name(), laravel, clock)))
        }
        kind => bail!(source.error(
            &["backend", "kind"],
            &format!("this program was built without that backend; turn on jobwick-client's feature `{kind}`")
        )),
    }
}

#[cfg(feature = "aws")]
pub fn sqs(
    source: &Source,
    config: &Config,
    aws: &Aws,
    clock: Arc<dyn Clock>,
) -> Result<super::aws::Sqs> {
    let (topology, backend) = (config.topology(), &config.backend);
    ensure!(
        backend.kind == BackendKind::Aws,
        source.error(
            &["backend", "name"],
            "this command is for the aws backend; add [backend] with kind = \"aws\" and a name"
        )
    );
    for name in topology.all().map(|spec| spec.remote.clone()).chain([backend.table()]) {
        check_resolved(source, "name", &name)?;
    }
    Ok(super::aws::Sqs::new(aws.clone(), topology, clock))
}

/// A command that runs no job reads the config without the references that it cannot resolve.
pub fn check_resolved(source: &Source, key: &str, text: &str) -> Result<()> {
    let reference = crate::config::first_reference(text);
    let message =
        format!("{} has no value; set the environment variable", reference.unwrap_or_default());
    ensure!(reference.is_none(), source.error(&["backend", key], &message));
    Ok(())
}
