//! `jobwick failed export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::Filters;
use crate::admin::{Admin, FailureView};
use crate::cli::Context;
use crate::cli::output::ExportFormat;
use crate::cli::output::{count, note};
use crate::job::json;
use crate::sandbox::Portable;
use crate::table::{Cells, Fidelity, Sheet, UTF8_MARK};

/// The columns that come before the payload's.
pub(super) const OWN_COLUMNS: [&str; 4] = ["id", "job", "kind", "error"];

/// Write failed jobs to a file that `failed retry --from` reads back, or one job's recording
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick failed export --job check-url --out broken.csv\n  jobwick failed export --recording 019b76da3e0a7c1e8f3b5a0c9d2e4f61 --out bug.json"
)]
pub struct Args {
    /// The file to write [default: standard output]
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

fn create(path: Option<&PathBuf>) -> Result<Box<dyn Write>> {
    let Some(path) = path else { return Ok(Box::new(std::io::stdout())) };
    Ok(Box::new(std::io::BufWriter::new(
        std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
    )))
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let admin = cx.admin().await?;
    if let Some(id) = &args.recording {
        let portable = portable(&admin, id).await?;
        let mut out = create(args.out.as_ref())?;
        return Ok(writeln!(out, "{}", json(&portable)).and_then(|()| out.flush())?);
    }
    let is_named = |endings: &[&str]| {
        let ending = args.out.as_ref().and_then(|path| path.extension());
        ending.is_some_and(|ending| endings.iter().any(|wanted| ending == *wanted))
    };
    if is_named(&["xlsx", "xls", "ods"]) {
        return Err(crate::cli::usage(
            "the export is CSV, which any spreadsheet opens; name it .csv",
        ));
    }
    let named_json = is_named(&["jsonl", "ndjson", "json"]);
    let as_json = args.format.map_or(cx.json || named_json, |format| format == ExportFormat::Jsonl);
    let (mut failures, mut out, mut total) =
        (admin.engine.failed.search(args.filters.into(), None), create(args.out.as_ref())?, 0);
    let mut sheet = Sheet::new(&OWN_COLUMNS, Fidelity::ToReturn)?;
    while let page @ [_, ..] = &failures.page().await?[..] {
        for failed in page {
            let (job, error) = (&failed.job, &failed.failure().error);
            if as_json {
                writeln!(out, "{}", json(&FailureView::from(&failed.value)))?;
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
        sheet.write(&mut out)?;
    }
    out.flush()?;
    note(format_args!("exported {}", count(total, "failed job")));
    Ok(())
}

async fn portable(admin: &Admin, id: &str) -> Result<Portable> {
    let failed = admin.failure(id, None).await?;
    Portable::new(&failed.job, admin.engine.failed.recording(&failed).await?)
}
