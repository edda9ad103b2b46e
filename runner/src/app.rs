//! The one place that reads the config and wires the parts together.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use crate::backend::aws::{Aws, Sqs};
use crate::backend::remote::{Server, ServerClock};
use crate::backend::sqlite::Sqlite;
use crate::backend::{self, Parts};
use crate::blobs::Storage;
use crate::channels::Senders;
pub use crate::config::Secrets;
use crate::config::{Config, JobType, Source};
use crate::engine::{Engine, Refused, Setup};
use crate::sandbox::{Entry, Plugin, Runtime, Wasm};
use crate::time::{Clock, SystemClock};

/// Each load holds a few copies of its file.
const LOADS_AT_ONCE: usize = 4;

/// A config, as written and as understood.
#[derive(Clone)]
pub struct Project {
    pub source: Source,
    pub config: Arc<Config>,
    pub aws: Aws,
}

impl Project {
    pub async fn read(path: &Path, secrets: Secrets, aws: Aws) -> Result<Self> {
        let source = Source::read(path)?;
        let project = Self { config: Arc::new(source.resolve(secrets, &aws).await?), source, aws };
        if secrets == Secrets::Needed {
            project.check_database_files(|_| true)?;
        }
        Ok(project)
    }

    /// The same project, with the secrets that one job type needs.
    pub async fn with_secrets_of(self, job: &JobType) -> Result<Self> {
        let config = Arc::new(self.source.resolve_for(job, &self.aws).await?);
        let project = Self { config, ..self };
        project.check_database_files(|name| job.sql.contains(name))?;
        Ok(project)
    }

    /// Only a process that runs jobs needs these.
    fn check_database_files(&self, is_used: impl Fn(&String) -> bool) -> Result<()> {
        for (name, database) in self.config.databases.iter().filter(|(name, _)| is_used(name)) {
            let url = database.parsed_url().unwrap_or_default().with_files_in(&self.config.folder);
            if let Some(file) = url.files().find(|file| !file.is_file()) {
                let key = if database.ca.is_some() { "ca" } else { "url" };
                let message = format!(
                    "{} does not exist; put the file there, or correct its path, which starts at the config's folder",
                    file.display()
                );
                return Err(self
                    .source
                    .error(&["databases", name, key], &self.config.secrets.text(&message))
                    .into());
            }
        }
        Ok(())
    }

    pub fn plugin_path(&self, job: &JobType) -> PathBuf {
        self.config.folder.join(&job.plugin)
    }

    /// An error at a job type's `plugin` line.
    pub fn plugin_error(&self, job: &JobType, error: &anyhow::Error) -> anyhow::Error {
        self.source.error(&["jobs", &job.name, "plugin"], &format!("{error:#}")).into()
    }

    pub async fn entry(&self, runtime: &Runtime, job: &JobType) -> Result<Entry> {
        let entry = Plugin::load(runtime, &self.plugin_path(job))
            .await
            .and_then(|plugin| plugin.entry(job));
        entry.map_err(|error| self.plugin_error(job, &error))
    }

    /// Every job type's handler. Job types that name one file share one plugin.
    pub async fn entries<F: Future<Output = Result<Arc<Plugin>>>>(
        &self,
        load: impl Fn(PathBuf) -> F,
    ) -> Result<HashMap<String, Entry>> {
        let mut files = HashSet::new();
        let firsts = self.config.jobs.values().filter(|job| files.insert(&job.plugin));
        let loads: Vec<_> = firsts
            .map(|job| {
                load(self.plugin_path(job))
                    .map_ok(|plugin| (&job.plugin, plugin))
                    .map_err(|error| self.plugin_error(job, &error))
            })
            .collect();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let loaded = futures::stream::iter(loads).buffered(cores.min(LOADS_AT_ONCE));
        let plugins: HashMap<_, _> = loaded.try_collect().await?;
        let mut entries = HashMap::new();
        for job in self.config.jobs.values() {
            let entry =
                plugins[&job.plugin].entry(job).map_err(|error| self.plugin_error(job, &error))?;
            entries.insert(job.name.clone(), entry);
        }
        for (place, schedule) in self.config.schedules.iter().enumerate() {
            entries[&schedule.job].check_payload(&schedule.payload).map_err(|why| {
                let refusal = Refused::BadPayload { job: schedule.job.clone(), why }.to_string();
                self.source.error(
                    &["schedules", &place.to_string(), "payload"],
                    &self.config.secrets.text(&refusal),
                )
            })?;
        }
        Ok(entries)
    }

    pub async fn load_plugins(&self, runtime: &Runtime) -> Result<HashMap<String, Entry>> {
        self.entries(|path| async move { Plugin::load(runtime, &path).await }).await
    }

    pub fn setup(&self, entries: HashMap<String, Entry>, clock: Arc<dyn Clock>) -> Setup {
        let (config, aws) = (self.config.clone(), self.aws.clone());
        let channels = Arc::new(Senders::new(config.clone(), aws.clone()));
        let storage = Arc::new(Storage::new(&config, &aws));
        let sandbox = Arc::new(Wasm::new(config.clone(), entries, clock, aws, storage.clone()));
        Setup { config, sandbox, channels, storage }
    }

    pub fn sqs(&self, clock: Arc<dyn Clock>) -> Result<Sqs> {
        backend::sqs(&self.source, &self.config, &self.aws, clock)
    }

    /// For a `postgres` or a `redis` backend.
    pub fn server(&self) -> Result<Arc<dyn Server>> {
        backend::server(&self.source, &self.config, ServerClock::new(None))
    }

    pub async fn backend(&self, test_clock: Option<Arc<dyn Clock>>) -> Result<Parts> {
        backend::open(&self.source, &self.config, &self.aws, test_clock).await
    }

    /// An engine that runs the job types in `entries`. With none, it can still send and inspect.
    pub async fn engine(&self, entries: HashMap<String, Entry>) -> Result<Arc<Engine>> {
        let Parts { queue, store, clock } = self.backend(None).await?;
        Ok(Engine::new(self.setup(entries, clock.clone()), queue, store, clock))
    }

    /// The same, on an empty embedded backend in `folder`.
    pub fn scratch_engine(
        &self,
        entries: HashMap<String, Entry>,
        folder: &Path,
    ) -> Result<Arc<Engine>> {
        let clock = Arc::new(SystemClock);
        let file = folder.join("scratch.db");
        let sqlite = Arc::new(Sqlite::open(&file, self.config.topology(), clock.clone())?);
        Ok(Engine::new(self.setup(entries, clock.clone()), sqlite.clone(), sqlite, clock))
    }
}
