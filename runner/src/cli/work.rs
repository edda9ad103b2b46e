//! `jobwick work`

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jobwick_core::migration::is_unfinished;

use super::{Context, migrate};
use crate::admin::Admin;
use crate::app::{Project, Secrets};
use crate::config::BackendKind;
use crate::engine::{Engine, Observer, Pausable};
use crate::limits;
use crate::resources;
use crate::sandbox::Runtime;
use crate::telemetry::prometheus::Metrics;
use crate::telemetry::traces::Tracer;
use crate::time::SECOND;
use crate::web;
use crate::web::Access;
use crate::worker::reload::Stamps;
use crate::worker::{Worker, reload};

/// Run jobs, the DLQ's consumer and the tick
///
/// A changed config or plugin takes effect with no restart. Ctrl-C or SIGTERM lets the running
/// jobs finish; a second one gives them back at once.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick work --concurrency 100 --until-empty")]
pub struct Args {
    /// The most jobs that run at once
    #[arg(long, env = "JOBWICK_CONCURRENCY", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=limits::CONCURRENCY as i64), value_name = "N")]
    concurrency: u32,
    /// Serve only this queue. Repeat it, or use commas, for several
    #[arg(long = "queue", env = "JOBWICK_QUEUES", value_delimiter = ',', value_name = "NAME")]
    queues: Vec<String>,
    /// Exit once the queues, the lines and the DLQ hold nothing, no sleep is about to end, and due alerts have been tried
    #[arg(long)]
    until_empty: bool,
    /// Serve /metrics, /health, POST /jobs/NAME and the API here. Any address but loopback needs a token
    #[arg(long, env = "JOBWICK_LISTEN", value_parser = web::address, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    access: Access,
}

/// Each call waits for one more request to stop.
pub struct Signals {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 3],
}

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ],
        })
    }

    #[cfg(unix)]
    pub async fn next(&mut self) {
        futures::future::select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    }

    #[cfg(not(unix))]
    pub fn listen() -> Result<Self> {
        Ok(Self {})
    }

    #[cfg(not(unix))]
    pub async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let project = cx.project(Secrets::Needed).await?;
    for name in &args.queues {
        Admin::check_known(&project.config, &Pausable::Queue(name.clone()))?;
    }
    let mut session = Session::start(project, args.concurrency as usize, args.until_empty).await?;
    session.worker.queues = args.queues;
    let Some(address) = args.listen else { return session.run(Vec::new()).await };
    let (listener, metrics) =
        (web::listen(address, &args.access).await?, Arc::new(Metrics::default()));
    web::serve(
        "the worker's endpoint",
        listener,
        web::endpoints(
            session.engine.clone(),
            metrics.clone(),
            session.worker.health.clone(),
            args.access,
        ),
    )?;
    session.run(vec![metrics]).await
}

/// A worker with its plugins loaded, which has not taken a job yet.
pub struct Session {
    pub engine: Arc<Engine>,
    worker: Worker,
}

impl Session {
    pub async fn start(project: Project, concurrency: usize, until_empty: bool) -> Result<Self> {
        let (runtime, stamps) = (Runtime::pooled(concurrency)?, Stamps::of_project(&project));
        let engine = project.engine(project.load_plugins(&runtime).await?).await?;
        if project.config.backend.kind != BackendKind::Embedded {
            check_moved(&engine).await?;
        }
        tokio::spawn(resources::return_free_memory());
        tokio::spawn(reload::watch(engine.clone(), Some(runtime), project, stamps));
        Ok(Self { worker: Worker::new(engine.clone(), concurrency, until_empty), engine })
    }

    pub async fn run(self, mut observers: Vec<Arc<dyn Observer>>) -> Result<()> {
        let (Self { engine, worker }, mut signals, tracer) =
            (self, Signals::listen()?, Tracer::from_environment()?);
        observers.extend(tracer.clone().map(|tracer| tracer as _));
        engine.reporter.observe(observers);
        let (stop, abort) = (worker.stop.clone(), worker.abort.clone());
        tokio::spawn(async move {
            signals.next().await;
            tracing::info!(
                "stopping once the running jobs and polls have ended; signal again to stop at once"
            );
            stop.cancel();
            signals.next().await;
            abort.cancel();
        });
        let config = engine.config();
        let served = config.jobs.values().filter(|job| worker.serves(&job.queue));
        let jobs = served.map(|job| &*job.name).collect::<Vec<_>>().join(", ");
        tracing::info!(concurrency = worker.concurrency, "ready for {jobs}");
        // On the runtime's own threads, it wakes jobs without a hop between threads.
        tokio::spawn(async move { worker.run().await }).await??;
        if let Some(tracer) = tracer {
            tracer.flush().await;
        }
        Ok(())
    }
}

/// The worker itself waits out a store that is down, so no failure here stops it.
async fn check_moved(engine: &Engine) -> Result<()> {
    let asking = tokio::time::timeout(2 * SECOND, is_unfinished(&**engine.store()));
    ensure!(!matches!(asking.await, Ok(Ok(true))), migrate::UNFINISHED);
    if migrate::has_leftovers(&engine.config()).await.unwrap_or(false) {
        tracing::warn!("{}", migrate::LEFTOVERS);
    }
    Ok(())
}
