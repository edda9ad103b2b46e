//! `jobwick dev`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Context;
use super::work::Session;
use crate::app::Secrets;
use crate::author::build::{Recipe, recipes};
use crate::config::{Config, Source};
use crate::engine::Observer;
use crate::job::{Envelope, Outcome, Report};
use crate::sandbox::Runtime;
use crate::time::Time;
use crate::web;
use crate::web::Access;
use crate::worker::reload::{Stamps, changed};

/// Build on save, run the worker and the dashboard, and show each job's outcome
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick dev")]
pub struct Args {
    /// The dashboard's address
    #[arg(long, default_value = web::DASHBOARD, value_parser = web::address, value_name = "ADDR")]
    listen: SocketAddr,
    #[command(flatten)]
    access: Access,
}

struct Results(Arc<Config>);

impl Observer for Results {
    fn attempt(&self, job: &Envelope, report: &mut Report, _: Time) {
        if let Outcome::Ok(result) = &report.outcome {
            tracing::info!(
                job = job.job,
                id = job.id,
                attempt = job.state.attempts + 1,
                "result: {}",
                self.0.secrets.shorten(result.get(), 500)
            );
        }
    }
}

/// Builds what has changed since it last looked.
struct Builder {
    config: PathBuf,
    runtime: Runtime,
    seen: Vec<(Recipe, Stamps)>,
}

impl Builder {
    /// The config is read afresh, so that `jobwick new` takes effect.
    fn read(&self) -> Config {
        Source::read(&self.config).and_then(|source| source.resolve_offline()).unwrap_or_default()
    }

    fn stamps(&self) -> Stamps {
        Stamps::of(
            recipes(&self.read()).iter().flat_map(Recipe::sources).chain([self.config.clone()]),
        )
    }

    /// Returns the state of the sources from before the build, and whether all of it went well.
    async fn build(&mut self) -> (Stamps, bool) {
        let (before, config, mut built) = (self.stamps(), self.read(), true);
        for recipe in recipes(&config) {
            let state = (recipe.clone(), Stamps::of(recipe.sources()));
            if self.seen.contains(&state) {
                continue;
            }
            self.seen.retain(|(other, _)| *other != recipe);
            match recipe.build(&config, &self.runtime).await {
                Ok(()) => {
                    tracing::info!("built {}", recipe.name());
                    self.seen.push(state);
                }
                Err(error) => {
                    super::output::note(format_args!(
                        "error: {error:#}\nAny older build keeps running. Save a fix to try again."
                    ));
                    built = false;
                }
            }
        }
        (before, built)
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let mut project = cx.project(Secrets::Needed).await?;
    let mut builder =
        Builder { config: cx.config.clone(), runtime: Runtime::on_demand()?, seen: Vec::new() };
    let (mut stamps, mut built) = builder.build().await;
    while !built && project.config.jobs.values().any(|job| !project.plugin_path(job).exists()) {
        changed(&stamps, || builder.stamps()).await;
        (stamps, built) = builder.build().await;
        project = cx.project(Secrets::Needed).await?;
    }
    tokio::spawn(async move {
        loop {
            changed(&stamps, || builder.stamps()).await;
            (stamps, _) = builder.build().await;
        }
    });

    let results = Arc::new(Results(project.config.clone()));
    let session = Session::start(project, 10, false).await?;
    let pages = web::dashboard(session.engine.clone(), args.access.clone(), true);
    match web::listen(args.listen, &args.access).await {
        Ok(listener) => web::serve("the dashboard", listener, pages)?,
        Err(error) => tracing::warn!("there is no dashboard: {error:#}"),
    }
    session.run(vec![results]).await
}
