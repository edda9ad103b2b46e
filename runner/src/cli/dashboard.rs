//! `jobwick dashboard`

use std::net::SocketAddr;

use anyhow::Result;

use super::Context;
use super::work::Signals;
use crate::app::Secrets;
use crate::engine::Engine;
use crate::time::SECOND;
use crate::web::{self, Access};
use crate::worker::reload::{self, Stamps};

/// Serve the dashboard and the API
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick dashboard\n  JOBWICK_TOKEN=… jobwick dashboard --listen 0.0.0.0:7878 --host jobs.example.com"
)]
pub struct Args {
    /// Any address but loopback needs a token
    #[arg(long, default_value = web::DASHBOARD, value_parser = web::address, value_name = "ADDR")]
    listen: SocketAddr,
    #[command(flatten)]
    access: Access,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let mut signals = Signals::listen()?;
    let listener = web::listen(args.listen, &args.access).await?;
    let project = cx.project(Secrets::Optional).await?;
    let stamps = Stamps::of_project(&project);
    let engine = project.engine(Default::default()).await?;
    tokio::spawn(reload::watch(engine.clone(), None, project, stamps));
    web::serve("the dashboard", listener, web::dashboard(engine.clone(), args.access, false))?;
    let stand_in = async {
        loop {
            if let Err(error) = stand_in_for_workers(&engine).await {
                tracing::warn!("cannot look for workers, and will try again: {error:#}");
            }
            tokio::time::sleep(10 * SECOND).await;
        }
    };
    let do_slow_work = async {
        loop {
            if let Err(error) = engine.do_slow_work().await {
                tracing::warn!("cannot finish what operators began, and will try again: {error:#}");
            }
            tokio::time::sleep(20 * SECOND).await;
        }
    };
    tokio::select! {
        () = signals.next() => Ok(()),
        never = stand_in => never,
        never = do_slow_work => never,
    }
}

/// When every worker is gone, only the dashboard is left to say so.
async fn stand_in_for_workers(engine: &Engine) -> Result<()> {
    if !engine.watch_for_workers().await? {
        return Ok(());
    }
    for channel in &engine.config().notify.channels {
        // The dashboard has only the secrets that its own environment holds.
        if !channel.url.iter().chain(&channel.secret).any(|text| text.contains("${")) {
            engine.alerts.serve_channel(&channel.name).await?;
        }
    }
    Ok(())
}
