//! Enqueues Jobwick's jobs from a Rust program. Turn on the feature for your backend: `embedded`,
//! `aws`, `postgres` or `redis`.

mod send_only;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use jobwick_core::backend::{self, Aws};
use jobwick_core::config::{Secrets, Source};
use jobwick_core::engine::{Accepted, Engine};
use jobwick_core::job::{Envelope, Step, Topic, new_id, parse_json};
use jobwick_core::time::{Period, Time};
use serde::Serialize;

/// Sends jobs to the backend that a `jobwick.toml` names. It is cheap to clone, and needs Tokio.
///
/// ```
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::write("jobwick.toml", "[jobs.welcome]\nplugin = 'welcome.wasm'")?;
/// use std::time::Duration;
///
/// let jobs = jobwick_client::Client::connect("jobwick.toml").await?;
/// let user = serde_json::json!({ "user": 7 });
/// let later = || jobs.job("welcome", &user).delay(Duration::from_hours(5 * 24)).unique("user 7");
///
/// let id = later().send().await?;
/// assert_eq!(later().send().await?, id);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Engine>);

/// A job that is not sent yet.
#[must_use = "call `send` to enqueue the job"]
pub struct Job<'a> {
    engine: &'a Engine,
    envelope: Result<Envelope>,
}

impl Client {
    /// Needs neither the plugins nor the jobs' secrets. A payload is checked against its handler's
    /// schema only when the job runs.
    pub async fn connect(config: impl AsRef<Path>) -> Result<Self> {
        let (source, aws) = (Source::read(config.as_ref())?, Aws::default());
        let config = Arc::new(source.resolve(Secrets::Optional, &aws).await?);
        let parts = backend::open(&source, &config, &aws, None).await?;
        Ok(Self(Engine::new(send_only::setup(config, &aws), parts.queue, parts.store, parts.clock)))
    }

    #[doc(hidden)]
    pub fn with_engine(engine: Arc<Engine>) -> Self {
        Self(engine)
    }

    /// Returns the job's id once it is durable.
    pub async fn send(&self, job: &str, payload: &impl Serialize) -> Result<String> {
        self.job(job, payload).send().await
    }

    /// Wakes the jobs that wait for the event with this key, now or later. The key may be empty.
    pub async fn event(&self, name: &str, key: &str, payload: &impl Serialize) -> Result<()> {
        let payload = parse_json(&serde_json::to_string(payload)?)?;
        let event = Topic::new(name, key)
            .and_then(|topic| Envelope::of_event(new_id(), topic, payload, self.0.now()));
        self.0.send_event(event.map_err(anyhow::Error::msg)?).await.map(drop)
    }

    /// A job with options.
    pub fn job(&self, job: &str, payload: &impl Serialize) -> Job<'_> {
        let payload = serde_json::value::to_raw_value(payload).map_err(Into::into);
        Job {
            engine: &self.0,
            envelope: payload.map(|payload| Envelope::new(job, payload, self.0.now())),
        }
    }
}

impl Job<'_> {
    fn with(mut self, change: impl FnOnce(&mut Envelope)) -> Self {
        if let Ok(envelope) = &mut self.envelope {
            change(envelope);
        }
        self
    }

    /// Gives the job an id of your own, by which to find it. It does not keep a second job from being sent.
    pub fn id(self, id: &str) -> Self {
        self.with(|job| job.name(id.into()))
    }

    /// Runs the job no sooner than `delay` from now.
    pub fn delay(self, delay: Duration) -> Self {
        let due = self.engine.now() + delay;
        self.with(|job| job.schedule(due))
    }

    /// Runs the job no sooner than `time`.
    pub fn at(self, time: SystemTime) -> Self {
        let due = Time::default() + time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = self.engine.now();
        self.with(|job| job.schedule(due.max(now)))
    }

    /// Fails the job unrun if it has not finished this long after it was due.
    pub fn expire(self, age: Duration) -> Self {
        self.with(|job| job.expire = Some(Period(age)))
    }

    /// Sends nothing if another job of this type with this key is waiting or running.
    pub fn unique(self, key: &str) -> Self {
        self.with(|job| job.unique = Some(key.into()))
    }

    /// Sends nothing if another job of this type took this key within `period`.
    pub fn unique_for(self, key: &str, period: Duration) -> Self {
        self.unique(key).with(|job| job.unique_for = Some(Period(period)))
    }

    /// On a FIFO queue, jobs of one group run in order.
    pub fn group(self, group: &str) -> Self {
        self.with(|job| job.group = Some(group.into()))
    }

    /// Runs `next` afterwards, with the result of the job before it as its payload.
    pub fn chain(self, next: &str) -> Self {
        self.with(|job| job.chain.push(Step { job: next.into(), payload: None }))
    }

    /// Continues a W3C trace.
    pub fn traceparent(self, traceparent: &str) -> Self {
        self.with(|job| job.traceparent = Some(traceparent.into()))
    }

    /// Returns the job's id once it is durable, or the id of the job that holds its unique key.
    pub async fn send(self) -> Result<String> {
        let job = self.engine.producer.check(self.envelope?).await?;
        let id = job.id.clone();
        Ok(match self.engine.producer.send(job).await? {
            Accepted::New => id,
            Accepted::Duplicate(holder) => holder,
        })
    }
}
