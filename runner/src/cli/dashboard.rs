//! `jobwick dashboard`

use std::net::SocketAddr;

use anyhow::Result;

use super::Context;
use super::work::Signals;
use crate::web::{self, Access};

/// Serve the dashboard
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
    let (mut signals, listener) =
        (Signals::listen()?, web::listen(args.listen, &args.access).await?);
    web::serve("the dashboard", listener, web::dashboard(cx.engine().await?, args.access, false))?;
    signals.next().await;
    Ok(())
}
