//! `jobwick notify`

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::json;

use super::output::Reported;
use super::{Context, usage};
use crate::app::Secrets;
use crate::engine::{Alert, Event};

/// Check the alert channels
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  jobwick notify test")]
pub enum Command {
    /// Send a test alert to each channel
    #[command(after_help = "Example:\n  jobwick notify test slack")]
    Test {
        /// Only the channel of this name
        channel: Option<String>,
    },
}

pub async fn run(cx: &Context, Command::Test { channel: only }: Command) -> Result<()> {
    let engine = cx.project(Secrets::Needed).await?.engine(Default::default()).await?;
    let (setup, mut all_accepted) = (engine.setup(), true);
    let channels = &setup.config.notify.channels;
    let chosen: Vec<_> = channels
        .iter()
        .filter(|channel| only.as_ref().is_none_or(|name| *name == channel.name))
        .collect();
    let names: Vec<_> = channels.iter().map(|channel| &*channel.name).collect();
    ensure!(
        !chosen.is_empty(),
        usage(format!("no channel has that name; the names are {}", names.join(", ")))
    );

    let alert = Alert::notice(
        &setup.config,
        Event::Test,
        "test",
        "Alerts reach this channel. Nothing has failed.",
    );
    let delivered =
        join_all(chosen.iter().map(|channel| engine.alerts.deliver(&setup, channel, &alert))).await;
    for (channel, delivered) in chosen.iter().zip(delivered) {
        let refusal = delivered.err().map(|refusal| refusal.reason);
        all_accepted &= refusal.is_none();
        // Teams answers before its flow has run, so this cannot promise a delivery.
        let text = refusal.as_ref().map_or("accepted".into(), |reason| format!("FAILED: {reason}"));
        cx.answer(
            &json!({ "channel": channel.name, "accepted": refusal.is_none(), "error": refusal }),
            format_args!("{}: {text}", channel.name),
        )?;
    }
    ensure!(all_accepted, Reported);
    Ok(())
}
