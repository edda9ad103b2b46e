//! Runs plugins on wasmtime: a fresh instance for every attempt, with nothing but its grants.

mod attempt;
mod builtins;
mod files;
mod handlers;
mod host;
mod limiter;
mod loader;
mod log;
mod mask;
mod matching;
mod plugin;
mod recording;
mod replay;
mod runtime;
mod schema;
mod shared_code;
mod tape;
mod transfers;
mod wasi;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

pub use files::pack_files;
pub use plugin::{Handler, Plugin};
pub use recording::{Call, Portable, Recording};
pub use replay::{Replayed, Verdict};
pub use runtime::{Architecture, Runtime};
pub(crate) use shared_code::sections;

use crate::backend::aws::Aws;
use crate::blobs::Storage;
use crate::config::Config;
use crate::engine::{Invocation, Loader, PayloadCheck, Sandbox};
use crate::job::{Fault, Json, Kind, Outcome, Report};
use crate::outbound::http::Http;
use crate::outbound::mail::Mailer;
use crate::outbound::sql::Databases;
use crate::time::Clock;

#[allow(unsafe_code)]
mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "plugin",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

/// A plugin, and which of its handlers a job type runs.
#[derive(Clone)]
pub struct Entry {
    pub plugin: Arc<Plugin>,
    pub handler: String,
    /// Compiled when a payload is first checked.
    schema: Arc<OnceLock<Option<schema::Schema>>>,
}

/// What lies beyond the sandbox.
struct Outside {
    config: Arc<Config>,
    clock: Arc<dyn Clock>,
    handlers: handlers::Handlers,
    http: Http,
    databases: Databases,
    mailer: Mailer,
    storage: Arc<Storage>,
}

pub struct Wasm(Arc<Outside>);

impl Wasm {
    /// It runs the job types that `entries` names.
    pub fn new(
        config: Arc<Config>,
        entries: HashMap<String, Entry>,
        clock: Arc<dyn Clock>,
        aws: Aws,
        storage: Arc<Storage>,
    ) -> Self {
        Self(Arc::new(Outside {
            clock,
            handlers: handlers::Handlers::new(config.clone(), entries),
            http: Http::default(),
            databases: Databases::new(&config),
            mailer: Mailer::new(&config, aws),
            storage,
            config,
        }))
    }
}

#[async_trait]
impl Sandbox for Wasm {
    async fn run(&self, mut invocation: Invocation) -> Report {
        let released = invocation.code.take();
        let released = released.as_ref().map(|code| code.downcast_ref().expect("it is an entry"));
        let Some(entry) = released.or_else(|| self.0.handlers.running(&invocation.job.name)) else {
            return Outcome::retry(Fault::new(
                Kind::UnknownJob,
                "this process has not loaded the job's plugin",
            ))
            .into();
        };
        attempt::run_live(entry, &self.0, invocation).await
    }

    async fn load_schema(&self, job: &str) {
        self.0.handlers.load_schema(job).await;
    }

    fn check_payload(&self, job: &str, payload: &Json) -> Result<(), String> {
        self.0.handlers.check_payload(job, payload)
    }

    fn payload_check(&self, schema: &serde_json::Value) -> Option<PayloadCheck> {
        let schema = schema::Schema::new(schema).ok()?;
        Some(Box::new(move |payload| schema.check(payload)))
    }

    fn loader(&self) -> Option<&dyn Loader> {
        self.0.handlers.runtime_in_use().map(|_| self as _)
    }
}
