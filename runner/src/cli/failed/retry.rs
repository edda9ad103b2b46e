//! `jobwick failed retry`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde_json::json;
use tokio::time::Instant;

use super::Choice;
use super::export::OWN_COLUMNS;
use crate::cli::Context;
use crate::cli::output::{Reported, count, note};
use crate::config::Rate;
use crate::engine::{Edit, Engine, Failed, Filter, Kept, Unrepaired};
use crate::input::{Dialect, Format, Input, Row};
use crate::job::{Json, json};
use crate::table::{fields_of, restored, unmarked};
use crate::time::SECOND;

/// Send failed jobs again, with fresh attempts
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  jobwick failed retry --all --rate 50/s\n  jobwick failed retry --from broken.csv"
)]
pub struct Args {
    /// Send no faster than this, such as 50/s
    #[arg(long)]
    rate: Option<Rate>,
    /// Count them, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Retry the jobs in a file from `failed export`, with the payloads that it now holds
    #[arg(long, conflicts_with_all = ["ids", "all"], value_name = "FILE")]
    from: Option<PathBuf>,
    /// Run again the `once` steps of each job whose payload has changed
    #[arg(long, requires = "from")]
    drop_steps: bool,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    choice: Choice,
}

struct Retrier<'a> {
    engine: &'a Engine,
    rate: Option<Rate>,
    dry_run: bool,
    next: Instant,
    retried: u64,
    refused: u64,
}

impl Retrier<'_> {
    async fn retry(&mut self, failures: &[Kept<Failed>]) -> Result<()> {
        let at_once = self.rate.map_or(usize::MAX, |rate| {
            ((SECOND / 10).div_duration_f64(rate.spacing) as usize).max(1)
        });
        for some in failures.chunks(at_once) {
            let results = if self.dry_run {
                some.iter().map(|failed| self.engine.failed.revived(failed).map(drop)).collect()
            } else {
                tokio::time::sleep_until(self.next).await;
                self.next = Instant::now()
                    + self.rate.map(|rate| rate.spacing * some.len() as u32).unwrap_or_default();
                self.engine.failed.retry(some).await?
            };
            for (failed, result) in some.iter().zip(results) {
                match result {
                    Ok(()) => self.retried += 1,
                    Err(error @ Unrepaired::Changed) => {
                        note(format_args!("{}: {error}", failed.job.id))
                    }
                    Err(error) => {
                        self.refused += 1;
                        note(format_args!("{} stays in the store: {error:#}", failed.job.id));
                    }
                }
            }
        }
        Ok(())
    }
}

pub async fn run(cx: &Context, args: Args) -> Result<()> {
    let admin = cx.admin().await?;
    let mut retrier = Retrier {
        engine: &admin.engine,
        rate: args.rate,
        dry_run: args.dry_run,
        next: Instant::now(),
        retried: 0,
        refused: 0,
    };
    if let Some(path) = &args.from {
        let input = cx.input(path, args.dialect).await?;
        from_file(&mut retrier, &input, args.choice.filters.into(), args.drop_steps).await?;
    } else {
        let mut chosen = args.choice.open(&admin).await?;
        while let Some(page) = chosen.page().await? {
            retrier.retry(&page).await?;
        }
    }
    let (key, verb) =
        if args.dry_run { ("would_retry", "would retry") } else { ("retried", "retried") };
    cx.answer(
        &json!({ key: retrier.retried, "refused": retrier.refused }),
        format_args!("{verb} {}", count(retrier.retried, "job")),
    )?;
    ensure!(retrier.refused == 0, Reported);
    Ok(())
}

/// A row of an export, beside the failure that it came from.
struct Mended {
    failed: Kept<Failed>,
    job: Option<String>,
    payload: Json,
    has_new_payload: bool,
}

impl Mended {
    fn is_changed(&self) -> bool {
        self.job.is_some() || self.has_new_payload
    }

    fn edit(&self, drop_steps: bool) -> Edit<'_> {
        Edit { payload: self.payload.get(), job: self.job.as_deref(), drop_steps }
    }
}

/// `Err` holds the id of a job that is no longer in the store.
async fn mended(engine: &Engine, row: &Json, format: Format) -> Result<Result<Mended, String>> {
    let columns = fields_of(row).context("it is not an object, as `failed export` writes")?;
    let column = |wanted: &str| {
        columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let text =
        |name| column(name).and_then(|value| serde_json::from_str::<String>(value.get()).ok());
    let id = text("id").context("it has no `id`; start from a file that `failed export` wrote")?;
    let id = if format.is_table() { unmarked(id.trim()) } else { &id };
    let Some(failed) = engine.failed.find(id).await? else { return Ok(Err(id.into())) };

    let old = engine.failed.whole(&failed).await?.payload();
    let given = match (format.is_table(), fields_of(&old)) {
        (false, _) => column("payload").cloned(),
        (true, None) => text("payload").map_or(Ok(None), |cell| restored(&cell, Some(&old)))?,
        (true, Some(fields)) => with_cells(fields, &columns)?,
    };
    let has_new_payload = given.as_ref().is_some_and(|given| given.get() != old.get());
    let payload = given.unwrap_or(old);
    let job = text("job")
        .map(|job| job.trim().to_owned())
        .filter(|job| !job.is_empty() && unmarked(job) != failed.job.job);
    Ok(Ok(Mended { failed, job, payload, has_new_payload }))
}

/// `None` if no cell has changed. A field whose column is gone stays as it is.
fn with_cells(
    mut fields: IndexMap<String, Json>,
    columns: &IndexMap<String, Json>,
) -> Result<Option<Json>> {
    let is_kept = |name: &str| {
        columns.keys().any(|column| column.eq_ignore_ascii_case(&format!("payload.{name}")))
    };
    let is_renamed = |column: &&String| {
        fields.contains_key(*column) && !is_kept(column) && !OWN_COLUMNS.contains(&column.as_str())
    };
    if let Some(column) = columns.keys().find(is_renamed) {
        bail!("the column {column} would change nothing; name it payload.{column}");
    }
    let mut changed = false;
    for (column, cell) in columns {
        let Some((_, name)) =
            column.split_once('.').filter(|(start, _)| start.eq_ignore_ascii_case("payload"))
        else {
            continue;
        };
        let alike = fields
            .keys()
            .find(|field| field.trim().eq_ignore_ascii_case(name))
            .filter(|_| !fields.contains_key(name));
        let name = alike.map_or(name, String::as_str).to_owned();
        let value = restored(&serde_json::from_str::<String>(cell.get())?, fields.get(&name))
            .with_context(|| format!("column {column}"))?;
        if let Some(value) =
            value.filter(|value| fields.get(&name).is_none_or(|old| old.get() != value.get()))
        {
            fields.insert(name, value);
            changed = true;
        }
    }
    Ok(changed.then(|| json(&fields)))
}

async fn from_file(
    retrier: &mut Retrier<'_>,
    input: &Input,
    filter: Filter,
    drop_steps: bool,
) -> Result<()> {
    let engine = retrier.engine;
    let at = |line: u64, error: anyhow::Error| anyhow!("{}: {error:#}", input.place(line));
    let (mut seen, mut changed) = (HashSet::new(), 0);
    for row in input.rows()?.0 {
        let Row { line, payload } = row?;
        match mended(engine, &payload, input.format).await.map_err(|error| at(line, error))? {
            // A retry that was interrupted can be run again.
            Err(id) => note(format_args!(
                "{}: no failed job has the id {id}; it may have been retried already",
                input.place(line)
            )),
            Ok(mended) if !seen.insert(mended.failed.job.id.clone()) => {
                return Err(at(line, anyhow!("this id is in the file twice; remove one row")));
            }
            Ok(mended) if mended.is_changed() => {
                let edited = engine.failed.edited(&mended.failed, mended.edit(drop_steps)).await;
                if edited.map_err(|error| at(line, error.into()))?.job.state.steps_of.is_some() {
                    let kept = engine.failed.steps_done(&mended.failed).await?;
                    super::edit::note_kept_steps(&mended.failed.job.id, &kept);
                }
                changed += 1;
            }
            Ok(_) => {}
        }
    }
    note(format_args!("{} changed in {}", count(changed, "payload"), input.name));
    let mut page = Vec::new();
    for row in input.rows()?.0 {
        let Some(mended) = mended(engine, &row?.payload, input.format)
            .await?
            .ok()
            .filter(|mended| filter.matches(&mended.failed))
        else {
            continue;
        };
        page.push(match (mended.is_changed(), retrier.dry_run) {
            (false, _) => mended.failed,
            (true, true) => engine.failed.edited(&mended.failed, mended.edit(drop_steps)).await?,
            (true, false) => engine.failed.edit(&mended.failed, mended.edit(drop_steps)).await?,
        });
        if page.len() == 50 {
            retrier.retry(&std::mem::take(&mut page)).await?;
        }
    }
    retrier.retry(&page).await
}
