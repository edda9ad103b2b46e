//! `jobwick.toml`. Strings become types at load, so that a mistake is reported with its line.

mod backend;
mod check;
mod database_url;
mod grant;
mod job_type;
mod layers;
mod load;
mod location;
mod mailbox;
mod notify;
mod redis_url;
mod reference;
mod resolve;
mod route;
mod schedule;
mod services;
mod settings;
mod show;
mod source;
mod topology;
mod values;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

pub use backend::{Backend, BackendKind, Laravel};
pub use database_url::{DatabaseUrl, Protocol, Server, TlsMode, is_local_host};
pub use grant::{Access, Grant, is_public};
pub use job_type::{AlertOn, Credential, JobType};
pub use location::{Location, PAYLOAD_BUCKET, RELEASE_BUCKET, Root, real_path};
pub use mailbox::mailbox;
pub use notify::{Channel, ChannelKind, Notify};
pub use redis_url::RedisUrl;
pub use reference::{Reference, first_in as first_reference, has_password};
pub use resolve::Secrets;
pub use route::{Origin, Route};
pub use schedule::Schedule;
pub use services::{Breaker, Database, Mail, Transport};
pub use settings::JSON_SCHEMA;
pub use source::{ConfigError, Source};
pub use topology::{DEFAULT_QUEUE, DLQ, FIFO_DLQ, QueueSpec, Topology, retired_queue};
pub use values::{Rate, Retention, Size};
pub use variables::{ENVIRONMENT_VARIABLE, Variables};

use crate::job::{Fault, Kind, did_you_mean};
use crate::limits;
use crate::redact::Redactor;
use crate::time::{DAY, Period};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Names the deployment in alerts.
    environment: Option<String>,
    /// How many jobs in a row may each enqueue the next.
    pub max_depth: u32,
    /// How long an event is kept for jobs that have not come to their wait.
    pub event_expiry: Period,
    history: Retention,
    history_size: Option<Size>,
    pub backend: Backend,
    pub queues: BTreeMap<String, topology::QueueSettings>,
    pub jobs: BTreeMap<String, Arc<JobType>>,
    pub notify: Notify,
    pub schedules: Vec<Schedule>,
    pub routes: Vec<Route>,
    pub databases: BTreeMap<String, Database>,
    pub files: BTreeMap<String, Location>,
    /// Where payloads and results go that have no room in a message.
    pub payloads: Option<Location>,
    /// Where released plugins are kept, if not on the backend.
    pub releases: Option<Location>,
    pub mail: Mail,
    pub breaker: Breaker,

    /// The file, with the values of its settings written in.
    #[serde(skip)]
    pub source: Source,
    #[serde(skip)]
    values: load::Resolved,
    /// The folder that paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub secrets: Redactor,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            environment: None,
            max_depth: 100_000,
            event_expiry: Period(7 * DAY),
            history: Retention::default(),
            history_size: None,
            backend: Backend::default(),
            queues: BTreeMap::new(),
            jobs: BTreeMap::new(),
            notify: Notify::default(),
            schedules: Vec::new(),
            routes: Vec::new(),
            databases: BTreeMap::new(),
            files: BTreeMap::new(),
            payloads: None,
            releases: None,
            mail: Mail::default(),
            breaker: Breaker::default(),
            source: Source::default(),
            values: load::Resolved::default(),
            folder: PathBuf::new(),
            secrets: Redactor::default(),
        }
    }
}

impl Config {
    pub fn job(&self, name: &str) -> Result<&Arc<JobType>, Fault> {
        self.jobs.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.jobs.keys().map(String::as_str));
            let name = limits::shorten(name, limits::ID);
            Fault::new(Kind::UnknownJob, format!("the config has no [jobs.{name}]{hint}"))
        })
    }

    pub fn queue_of(&self, job: &str) -> &str {
        self.jobs.get(job).map_or(DEFAULT_QUEUE, |job| &job.queue)
    }

    /// How long the type's ended jobs can be looked up.
    pub fn history_of(&self, job: &str) -> Option<std::time::Duration> {
        self.jobs.get(job).and_then(|job| job.history).unwrap_or(self.history).0
    }

    /// Past this many bytes, the oldest history goes. Redis keeps it in memory.
    pub fn history_size(&self) -> usize {
        let mebibytes = if self.backend.kind == BackendKind::Redis { 64 } else { 1024 };
        self.history_size.map_or(mebibytes * limits::MIB, |size| size.0)
    }

    pub fn is_fifo(&self, queue: &str) -> bool {
        queue == FIFO_DLQ || self.queues.get(queue).is_some_and(|queue| queue.fifo)
    }

    pub fn environment(&self) -> &str {
        self.environment.as_deref().or(self.backend.name.as_deref()).unwrap_or("local")
    }

    /// Where the embedded backend keeps its files.
    pub fn state_folder(&self) -> PathBuf {
        self.folder.join(".jobwick")
    }

    /// `None` on AWS stands for the module's bucket, and on PostgreSQL and Redis for nowhere.
    pub fn payload_location(&self) -> Option<Location> {
        let is_embedded = self.backend.kind == BackendKind::Embedded;
        self.payloads.clone().or_else(|| is_embedded.then(|| Location::at(".jobwick/payloads")))
    }

    /// `None` on AWS stands for the module's bucket, and on PostgreSQL and Redis for the server.
    pub fn release_location(&self) -> Option<Location> {
        let is_embedded = self.backend.kind == BackendKind::Embedded;
        self.releases.clone().or_else(|| is_embedded.then(|| Location::at(".jobwick/releases")))
    }

    /// The `[files]` tables that some job type may use.
    pub fn granted_files(&self) -> impl Iterator<Item = (&String, &Location)> {
        self.files.iter().filter(|(name, _)| self.jobs.values().any(|job| job.files.contains(name)))
    }

    pub fn may_store_payloads(&self) -> bool {
        self.backend.kind == BackendKind::Aws || self.payload_location().is_some()
    }

    /// The fields of a payload that any job type's limits, fairness or debounce go by.
    pub fn key_fields(&self) -> impl Iterator<Item = &str> {
        let jobs = self.jobs.values();
        jobs.flat_map(|job| job.key_fields()).filter_map(|(_, field)| field.as_deref())
    }

    pub fn embedded_file(&self) -> PathBuf {
        self.state_folder().join("jobwick.db")
    }
}
