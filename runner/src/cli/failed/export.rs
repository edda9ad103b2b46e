//! `jobwick failed export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Filters;
use crate::admin::FailureView;
use crate::cli::Context;
use crate::cli::output::ExportFormat;
use crate::cli::output::{count, note};
use crate::cli::paths::{Output, is_named_json};
use crate::job::json;
use crate::table::{Cells, Fidelity, Sheet, UTF8_MARK};

/// The columns that come before the payload's.
pub(super) const OWN_COLUMNS: [&str; 4] = ["id", "job", "kind", "error"];

/// Write failed jobs to a file that `failed retry --from` reads back, or one job's recording
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick failed export --job check-url --out broken.csv\n  jobwick failed export --recording 019b76da3e0a7c1e8f3b5a0c9d2e4f61 --out bug.json"
)]
pub struct Args {
    /// The file or the s3:// address to write [default: standard output]
    #[arg(long, short, visible_alias = "output", value_name = "FILE")]
    out: Option<PathBuf>,
    /// [default: jsonl for a .jsonl file or with --json, and otherwise csv]
    #[arg(long)]
    format: Option<ExportFormat>,
    /// Write this job and its recording, as one file that `failed replay --from` reads
    #[arg(long, conflicts_with = "format", value_name = "ID")]
    recording: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let admin = cx.admin().await?;
    if let Some(id) = &args.recording {
        let portable = admin.portable(&admin.failure(id, None).await?).await??;
        let mut out = Output::new(args.out.as_deref())?;
        writeln!(out.writer, "{}", json(&portable))?;
        return out.finish(cx).await;
    }
    let named_json = is_named_json(args.out.as_deref())?;
    let as_json = args.format.map_or(cx.json || named_json, |format| format == ExportFormat::Jsonl);
    let mut failures = admin.engine.failed.search(args.filters.into(), None);
    let mut output = Output::new(args.out.as_deref())?;
    let (out, mut total) = (&mut output.writer, 0);
    let mut sheet = Sheet::new(&OWN_COLUMNS, Fidelity::ToReturn)?;
    while let page @ [_, ..] = &failures.page().await?[..] {
        for failed in page {
            let failed = &admin.engine.failed.whole(failed).await?;
            let (job, error) = (&failed.job, &failed.failure().error);
            if as_json {
                writeln!(out, "{}", json(&FailureView::from(failed)))?;
            } else {
                let cells = Cells::default()
                    .with("id", &job.id)
                    .with("job", &job.job)
                    .with("kind", &error.kind)
                    .with("error", &error.message);
                sheet.add(cells.spreading("payload", Some(&failed.payload())))?;
            }
        }
        total += page.len() as u64;
    }
    if !as_json {
        out.write_all(if args.out.is_some() { UTF8_MARK } else { &[] })?;
        sheet.write(out)?;
    }
    output.finish(cx).await?;
    note(format_args!("exported {}", count(total, "failed job")));
    Ok(())
}
