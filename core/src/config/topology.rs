//! `[queues.NAME]`, and the queues that follow from the config.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{BackendKind, Config};
use crate::limits;
use crate::time::Period;

pub const DEFAULT_QUEUE: &str = "default";
pub const DLQ: &str = "dlq";
/// SQS redrives a FIFO queue only to another FIFO queue.
pub const FIFO_DLQ: &str = "dlq.fifo";

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    pub fifo: bool,
    pub weight: u32,
    /// Its name on SQS.
    pub name: Option<String>,
    /// An alert goes out when a due job has waited longer.
    pub max_age: Option<Period>,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self { fifo: false, weight: 1, name: None, max_age: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueSpec {
    pub name: String,
    /// Its name on SQS.
    pub remote: String,
    pub fifo: bool,
    pub weight: u32,
    /// `None` for a DLQ.
    pub max_receives: Option<u32>,
}

impl QueueSpec {
    pub fn is_dlq(&self) -> bool {
        self.max_receives.is_none()
    }

    /// Where SQS's own redrive leads.
    pub fn dlq(&self) -> &'static str {
        if self.fifo { FIFO_DLQ } else { DLQ }
    }

    /// A dead letter keeps its first timestamp, so a DLQ must outlast its sources.
    pub fn retention(&self) -> Duration {
        if self.is_dlq() { limits::DLQ_RETENTION } else { limits::RETENTION }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Topology(Vec<QueueSpec>);

/// Marks the backend's own name for a queue that has left the config. No name in a config has it.
const RETIRED: char = '@';

/// The name by which a backend still finds such a queue.
pub fn retired_queue(backend_name: &str) -> String {
    format!("{RETIRED}{backend_name}")
}

impl Topology {
    /// Like [`Self::get`], and also knows a [`retired_queue`].
    pub fn resolve(&self, name: &str) -> Result<QueueSpec> {
        let Some(name) = name.strip_prefix(RETIRED) else { return self.get(name).cloned() };
        let fifo = name.ends_with(".fifo");
        Ok(QueueSpec {
            name: name.into(),
            remote: name.into(),
            fifo,
            weight: 1,
            max_receives: None,
        })
    }

    pub fn get(&self, name: &str) -> Result<&QueueSpec> {
        self.all()
            .find(|spec| spec.name == name)
            .with_context(|| format!("no queue is named {name}"))
    }

    pub fn all(&self) -> impl Iterator<Item = &QueueSpec> {
        self.0.iter()
    }

    pub fn job_queues(&self) -> impl Iterator<Item = &QueueSpec> {
        self.all().filter(|spec| !spec.is_dlq())
    }

    pub fn dead_letter_queues(&self) -> impl Iterator<Item = &QueueSpec> {
        self.all().filter(|spec| spec.is_dlq())
    }
}

impl Config {
    /// Where a standard queue's own redrive sits: well above any job's attempts.
    pub fn max_receives(&self) -> u32 {
        let most_attempts = self.jobs.values().map(|job| job.attempts).max().unwrap_or(0);
        most_attempts.saturating_add(limits::SPARE_RECEIVES).min(limits::MOST_RECEIVES)
    }

    /// What the backend itself calls each queue.
    pub fn backend_queue_names(&self) -> Vec<String> {
        let name = |spec: &QueueSpec| match self.backend.kind {
            BackendKind::Aws => spec.remote.clone(),
            _ => spec.name.clone(),
        };
        self.topology().all().map(name).collect()
    }

    pub fn topology(&self) -> Topology {
        let spec = |name: &str, remote: Option<&String>, fifo, weight, max_receives| {
            let remote =
                remote.cloned().unwrap_or_else(|| format!("{}-{name}", self.backend.name()));
            let stem = remote.trim_end_matches(".fifo");
            let remote = if fifo { format!("{stem}.fifo") } else { remote };
            QueueSpec { name: name.into(), remote, fifo, weight, max_receives }
        };
        let mut specs = Vec::new();
        for (name, queue) in &self.queues {
            let overridden = self.backend.queue.as_ref().filter(|_| name == DEFAULT_QUEUE);
            let receives = if queue.fifo { limits::MOST_RECEIVES } else { self.max_receives() };
            let remote = queue.name.as_ref().or(overridden);
            specs.push(spec(name, remote, queue.fifo, queue.weight, Some(receives)));
        }
        specs.push(spec(DLQ, self.backend.dlq.as_ref(), false, 1, None));
        if specs.iter().any(|spec| spec.fifo) {
            specs.push(spec(FIFO_DLQ, self.backend.dlq.as_ref(), true, 1, None));
        }
        Topology(specs)
    }
}
