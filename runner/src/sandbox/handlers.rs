//! Each job type's handler: those that this process runs, and those that it only sends to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::{Entry, Plugin, Runtime};
use crate::config::{Config, JobType};
use crate::job::Json;

/// When a plugin's file was written, and its size.
type Stamp = (Option<SystemTime>, u64);

pub(super) struct Handlers {
    config: Arc<Config>,
    running: HashMap<String, Entry>,
    /// Loaded only for their schemas. `None` where the file could not be loaded.
    others: Mutex<HashMap<String, (Stamp, Option<Entry>)>>,
    /// Held while one is loaded, so that many senders compile it once.
    loading: tokio::sync::Mutex<()>,
    runtime: OnceCell<Runtime>,
}

impl Handlers {
    pub fn new(config: Arc<Config>, running: HashMap<String, Entry>) -> Self {
        Self {
            config,
            running,
            others: Mutex::default(),
            loading: Default::default(),
            runtime: OnceCell::new(),
        }
    }

    pub fn running(&self, job: &str) -> Option<&Entry> {
        self.running.get(job)
    }

    /// `None` in a process that runs no jobs.
    pub fn runtime_in_use(&self) -> Option<&Runtime> {
        self.running.values().next().map(|entry| &entry.plugin.runtime)
    }

    /// A producer need not have the plugin, and then no payload is checked. One that has it
    /// follows its changes.
    pub async fn load_schema(&self, name: &str) {
        let Some(job) = self.config.jobs.get(name).filter(|_| !self.running.contains_key(name))
        else {
            return;
        };
        let Ok(file) = self.config.folder.join(&job.plugin).metadata() else {
            self.others.lock().remove(name);
            return;
        };
        let stamp = (file.modified().ok(), file.len());
        let _loading = self.loading.lock().await;
        if self.others.lock().get(name).is_some_and(|(known, _)| *known == stamp) {
            return;
        }
        let entry = Box::pin(self.load(job)).await.inspect_err(|error| {
            tracing::warn!(job = name, "payloads are not checked: {error:#}");
        });
        // A shortage passes, and the next send should try again.
        if entry.is_ok() || !crate::resources::is_short() {
            self.others.lock().insert(name.into(), (stamp, entry.ok()));
        }
    }

    async fn load(&self, job: &JobType) -> Result<Entry> {
        let runtime = self.runtime.get_or_try_init(Runtime::on_demand)?;
        Plugin::load(runtime, &self.config.folder.join(&job.plugin)).await?.entry(job)
    }

    pub fn check_payload(&self, job: &str, payload: &Json) -> Result<(), String> {
        if let Some(entry) = self.running.get(job) {
            return entry.check_payload(payload);
        }
        let others = self.others.lock();
        let entry = others.get(job).and_then(|(_, entry)| entry.as_ref());
        entry.map_or(Ok(()), |entry| entry.check_payload(payload))
    }
}
