//! `jobwick config`

use anyhow::Result;

use super::Context;
use super::output::{json_line, note, print, say};
use crate::app::Secrets;
use crate::config::JSON_SCHEMA;

/// Print the config as it resolves, with its secrets masked
///
/// The chosen environment and the defaults are merged in, and references are filled in.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick config --env staging\n  jobwick config --schema > jobwick.schema.json"
)]
pub struct Args {
    /// Print the config's JSON Schema, from which an editor completes and checks the file
    #[arg(long)]
    schema: bool,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    if args.schema {
        return print(JSON_SCHEMA.trim_end());
    }
    let config = cx.project(Secrets::Optional).await?.config;
    let shown = config.shown()?;
    match cx.json {
        true => json_line(&shown)?,
        false => say(shown.to_string().trim_end())?,
    }
    for name in config.unset_variables()? {
        note(format_args!("warning: {name} is not set, and a worker needs it"));
    }
    Ok(())
}
