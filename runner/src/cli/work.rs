//! `jobwick work`

use anyhow::Result;

use super::Context;
use crate::app::{Project, Secrets};
use crate::limits;
use crate::sandbox::Runtime;
use crate::worker::Worker;
use crate::worker::reload::{self, Stamps};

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
    /// Exit once the queues and the DLQ hold nothing, and due alerts have been tried
    #[arg(long)]
    until_empty: bool,
}

/// Each call waits for one more request to stop.
struct Signals {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
}

impl Signals {
    #[cfg(unix)]
    fn listen() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    #[cfg(unix)]
    async fn next(&mut self) {
        futures::future::select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    }

    #[cfg(not(unix))]
    fn listen() -> Result<Self> {
        Ok(Self {})
    }

    #[cfg(not(unix))]
    async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    work(cx.project(Secrets::Needed).await?, args).await
}

pub async fn work(project: Project, args: Args) -> Result<()> {
    let (mut signals, concurrency) = (Signals::listen()?, args.concurrency as usize);
    let (runtime, stamps) = (Runtime::pooled(concurrency)?, Stamps::of_project(&project));
    let engine = project.engine(project.load_plugins(&runtime).await?)?;
    let worker = Worker::new(engine.clone(), concurrency, args.until_empty);
    let jobs: Vec<_> = project.config.jobs.keys().map(String::as_str).collect();
    tracing::info!(concurrency, "ready for {}", jobs.join(", "));

    tokio::spawn(reload::watch(engine, runtime, project, stamps));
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
    // On the runtime's own threads, it wakes jobs without a hop between threads.
    tokio::spawn(async move { worker.run().await }).await?
}
