//! What the engine gives a sandbox.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::config::JobType;
use crate::job::{Effects, Envelope, Json, Progress, Report};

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
}

pub struct Invocation {
    pub job: Arc<JobType>,
    pub envelope: Arc<Envelope>,
    /// The job type's timeout, or less if a deadline is nearer.
    pub timeout: Duration,
    pub shared: Arc<dyn Shared>,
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

impl Invocation {
    pub fn new(job: Arc<JobType>, envelope: Arc<Envelope>, shared: Arc<dyn Shared>) -> Self {
        let control = Arc::default();
        Self { timeout: job.timeout.0, job, envelope, shared, time_calls: false, control }
    }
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
    async fn open_steps(&self, job: &Envelope) -> Result<StepPlace>;
    async fn step_result(&self, place: &StepPlace, key: &str) -> Result<Option<String>>;
    /// `effects` are what the step has enqueued.
    async fn keep_step(
        &self,
        place: &StepPlace,
        key: &str,
        result: &str,
        effects: &Effects,
    ) -> Result<()>;
    /// JSON: `members` and `next`.
    async fn batch_page(&self, batch: &str, cursor: Option<String>) -> Result<String>;
}

/// Where one job's steps are kept.
#[derive(Debug, Clone)]
pub struct StepPlace {
    pub job_id: String,
    pub owner: String,
    /// Whether the job is the first with its id to use steps.
    pub is_first: bool,
}
