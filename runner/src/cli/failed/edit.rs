//! `jobwick failed edit`

use std::io::IsTerminal;

use anyhow::{Context as _, Result, ensure};
use indexmap::IndexMap;

use crate::admin::FailureView;
use crate::cli::output::{count, note};
use crate::cli::send::read_payload;
use crate::cli::{Context, usage};
use crate::engine::Edit;
use crate::job::{Json, json, parse_json};
use crate::limits;
use crate::table::fields_of;

/// Change a failed job's payload, in $EDITOR or by flag. The original is kept
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick failed edit 019b76da3e0a7c1e8f3b5a0c9d2e4f61 --set url=https://example.com --retry"
)]
pub struct Args {
    id: String,
    /// The whole new payload: JSON, or - for standard input
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
    /// Set one field. A field that holds text stays text; any other takes JSON
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<String>,
    /// Give it another job type
    #[arg(long)]
    job: Option<String>,
    /// Start it afresh, with no step, wait or call done. By default they stay done, unless the job type changes
    #[arg(long)]
    drop_steps: bool,
    /// Retry it afterwards
    #[arg(long)]
    retry: bool,
}

fn set(payload: Json, assignment: &str) -> Result<Json> {
    let (field, text) =
        assignment.split_once('=').ok_or_else(|| usage("write --set as FIELD=VALUE"))?;
    let mut fields: IndexMap<_, _> =
        fields_of(&payload).ok_or_else(|| usage("the payload has no fields; use --payload"))?;
    let was_text = fields.get(field).is_some_and(|old| old.get().starts_with('"'));
    fields.insert(
        field.into(),
        parse_json(text).ok().filter(|_| !was_text).unwrap_or_else(|| json(&text)),
    );
    Ok(json(&fields))
}

#[derive(serde::Serialize)]
struct Edited {
    #[serde(flatten)]
    listed: FailureView,
    kept_steps: Vec<String>,
}

pub(super) fn note_kept_steps(id: &str, steps: &[String]) {
    if !steps.is_empty() {
        let (number, keys) =
            (count(steps.len() as u64, "step"), limits::shorten(&steps.join(", "), 500));
        note(format_args!(
            "{id} keeps {number} as done: {keys}; to run all again, pass --drop-steps"
        ));
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let admin = cx.admin().await?;
    let failed = admin.failure(&args.id, None).await?;
    let given = match &args.payload {
        Some(text) => read_payload(Some(text))?,
        None => admin.engine.failed.whole(&failed).await?.editable_payload(),
    };
    let mut payload = args
        .set
        .iter()
        .try_fold(given, |payload, assignment| set(payload, assignment))?
        .get()
        .to_owned();
    if args.payload.is_none() && args.set.is_empty() && args.job.is_none() && !args.drop_steps {
        let has_editor = ["VISUAL", "EDITOR"].iter().any(|name| std::env::var_os(name).is_some());
        ensure!(
            has_editor || std::io::stdin().is_terminal(),
            usage("there is no terminal for an editor; use --payload or --set")
        );
        let edited = dialoguer::Editor::default()
            .extension(".json")
            .require_save(false)
            .edit(&crate::job::pretty(&payload))?;
        let edited = edited.context("nothing was changed")?;
        payload = parse_json(&edited)
            .with_context(|| format!("nothing was changed, since this is not JSON:\n{edited}\n"))?
            .get()
            .into();
    }
    let edit = Edit { payload: &payload, job: args.job.as_deref(), drop_steps: args.drop_steps };
    let edited = admin.edit_failure(&failed, edit).await?;
    let kept_steps = admin.engine.failed.steps_done(&edited).await?;
    note_kept_steps(&args.id, &kept_steps);
    if args.retry {
        admin.retry_failure(edited.clone()).await?;
    }
    let next = if args.retry {
        " and retried".into()
    } else {
        format!("; retry it with: jobwick failed retry {}", args.id)
    };
    cx.answer(
        &Edited { listed: FailureView::from(&edited.value), kept_steps },
        format_args!("edited{next}"),
    )
}
