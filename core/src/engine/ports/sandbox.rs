//! What the engine gives a sandbox.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::{Code, Loader};
use crate::blobs::UploadNotes;
use crate::config::JobType;
use crate::job::{Effects, Envelope, Fault, Json, Progress, Report, Suspension, WaitRequest};

#[async_trait]
pub trait Sandbox: Send + Sync + 'static {
    /// Runs one attempt in a fresh instance. Nothing of it is still running afterwards.
    async fn run(&self, invocation: Invocation) -> Report;

    /// Makes [`Self::check_payload`] ready for a job type that this process does not run.
    async fn load_schema(&self, _job: &str) {}

    /// Refuses a payload that does not fit the schema which the job type's handler publishes.
    fn check_payload(&self, _job: &str, _payload: &Json) -> Result<(), String> {
        Ok(())
    }

    /// The same check for another schema. `None` if that is not valid.
    fn payload_check(&self, _schema: &serde_json::Value) -> Option<PayloadCheck> {
        None
    }

    /// `None` in a process that runs no jobs.
    fn loader(&self) -> Option<&dyn Loader> {
        None
    }
}

pub type PayloadCheck = Box<dyn Fn(&Json) -> Result<(), String> + Send + Sync>;

pub struct Invocation {
    pub job: Arc<JobType>,
    /// A release's handler. `None` is that of the plugin file.
    pub code: Option<Code>,
    pub envelope: Arc<Envelope>,
    /// The job type's timeout, or less if a deadline is nearer.
    pub timeout: Duration,
    pub shared: Arc<dyn Shared>,
    pub steps: Arc<dyn Steps>,
    /// The report should list the host calls.
    pub time_calls: bool,
    pub control: Arc<Control>,
}

/// Passes news in and out of an attempt while it runs.
#[derive(Default)]
pub struct Control {
    /// Once this is set, the attempt must stop as at its timeout, with [`Kind::Cancelled`].
    ///
    /// [`Kind::Cancelled`]: crate::job::Kind::Cancelled
    pub cancelled: SetOnce<()>,
    pub progress: Mutex<Option<Progress>>,
}

/// The parts of the store that a plugin can reach.
#[async_trait]
pub trait Shared: Send + Sync + 'static {
    async fn cache_get(&self, namespace: &str, key: &str) -> Result<Option<String>>;
    /// `None` deletes.
    async fn cache_set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<&str>,
        ttl: Duration,
    ) -> Result<()>;
    /// `None` if the entry is not a whole number, or would overflow.
    async fn cache_add(
        &self,
        namespace: &str,
        key: &str,
        by: i64,
        ttl: Duration,
    ) -> Result<Option<i64>>;
    /// JSON: `members` and `next`.
    async fn batch_page(&self, batch: &str, cursor: Option<String>) -> Result<String>;
    /// For an upload to `[files.NAME]`, which is aborted if it is still open after `longest`.
    fn upload_notes(&self, files: &str, longest: Duration) -> Arc<dyn UploadNotes>;
    /// What signs links to files in a folder. Every process of a deployment gets the same.
    async fn link_secret(&self) -> Result<String>;
}

/// One attempt's way to its job's steps. Results are JSON.
#[async_trait]
pub trait Steps: Send + Sync + 'static {
    /// The result of a `once` step, if it is done.
    async fn recall(&self, name: &str) -> Result<Option<String>, Interruption>;
    /// `effects` are what the step has enqueued. It keeps trying while the store is down.
    async fn keep(&self, name: &str, result: &str, effects: &Effects) -> Result<(), Interruption>;
    /// The answer of a wait that is over: `null` for a sleep, a list of one payload or none for an
    /// event, and a list of [`ChildAnswer`](crate::job::ChildAnswer) for a call.
    async fn wait(&self, request: WaitRequest<'_>) -> Result<String, Interruption>;
}

/// Why a step has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Interruption {
    #[error("the job is suspended")]
    Suspended(Box<Suspension>),
    /// Another delivery of the job has the journal. The attempt must stop, and its outcome is void.
    #[error("another delivery of the job has taken over")]
    Displaced,
    /// No retry would mend it.
    #[error("{0}")]
    Refused(Fault),
    #[error("the store is unavailable: {0:#}")]
    StoreDown(anyhow::Error),
}

impl From<anyhow::Error> for Interruption {
    fn from(error: anyhow::Error) -> Self {
        Self::StoreDown(error)
    }
}
