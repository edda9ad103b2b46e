//! `jobwick event`

use anyhow::Result;

use super::Context;
use super::output::note;
use super::send::read_payload;
use crate::admin::EventRequest;

/// Send an event, which wakes the jobs that wait for it
///
/// It is also kept for jobs that have been sent, and have not come to their wait yet.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  jobwick event subscribed '{\"plan\": \"pro\"}' --key 7")]
pub struct Args {
    /// The event's name
    name: String,
    /// JSON, or - for standard input [default: {}]
    #[arg(allow_negative_numbers = true)]
    payload: Option<String>,
    /// Only jobs that wait with this key get it
    #[arg(long, allow_negative_numbers = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Drop it if an event with this name, key and id has been sent
    #[arg(long)]
    id: Option<String>,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let has_id = args.id.is_some();
    let request = EventRequest {
        payload: read_payload(args.payload.as_deref())?,
        event: args.name,
        key: args.key.unwrap_or_default(),
        id: args.id,
    };
    let sent = cx.admin().await?.send_event(request).await?;
    if !cx.json {
        note(match sent.woken {
            0 if has_id => "no job was waiting for it, or it repeats an earlier one's id".into(),
            0 => "no job was waiting for it".into(),
            1 => "woke 1 job".into(),
            count => format!("woke {count} jobs"),
        });
    }
    cx.answer(&sent, &sent.id)
}
