//! `jobwick batch`

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;
use serde_json::json;

use super::output::{ExportFormat, Table, json_line, note, progress};
use super::paths::{Output, is_named_json};
use super::{Context, usage};
use crate::admin::{Admin, Member, Paging};
use crate::engine::{Ending, MemberResult, Tally};
use crate::table::{Fidelity, Sheet, UTF8_MARK, member_cells};
use crate::time::SECOND;

/// Follow, export or cancel batches
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  jobwick batch show redirects --watch")]
pub enum Command {
    /// List the batches, the newest first. One is kept for 30 days after it has ended
    #[command(after_help = "Example:\n  jobwick batch list")]
    List,
    /// Show a batch's counts
    #[command(after_help = "Example:\n  jobwick batch show redirects --watch")]
    Show {
        name: String,
        /// Follow it until it ends, with a bar, the rate and the time left
        #[arg(long)]
        watch: bool,
    },
    /// Print the members that have ended, in input order
    #[command(
        after_help = "Example:\n  jobwick batch results redirects --where 'status!=200' > broken.csv"
    )]
    Results {
        name: String,
        /// A field of the result or the payload, one of = != < <= > >= ~ (contains), and a value
        #[arg(long = "where", visible_alias = "filter", value_name = "TEST")]
        tests: Vec<Test>,
        /// Only members that ended like this
        #[arg(long)]
        state: Option<Ending>,
        /// The file or the s3:// address to write [default: standard output]
        #[arg(long, short, visible_aliases = ["output", "to"], value_name = "FILE")]
        out: Option<PathBuf>,
        /// [default: jsonl for a .jsonl file or with --json, and otherwise csv]
        #[arg(long)]
        format: Option<ExportFormat>,
    },
    /// Cancel the members that have not started
    #[command(after_help = "Example:\n  jobwick batch cancel redirects")]
    Cancel { name: String },
    /// Remove a batch that has ended, with its results
    #[command(after_help = "Example:\n  jobwick batch forget redirects")]
    Forget { name: String },
}

#[derive(Clone)]
pub struct Test {
    field: String,
    operator: String,
    value: String,
}

impl std::str::FromStr for Test {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\s*([^=!<>~]+?)\s*(!=|<=|>=|==?|<|>|~)\s*(.*)$").expect("it is valid")
        });
        let [field, operator, value] = SHAPE
            .captures(text)
            .ok_or("write it like 'status!=200' or 'payload.url~/blog/'")?
            .extract()
            .1
            .map(str::to_owned);
        Ok(Self { field, operator, value })
    }
}

impl Test {
    fn find(&self, cells: &crate::table::Cells) -> Option<String> {
        ["", "result.", "payload."]
            .iter()
            .find_map(|prefix| cells.get(&format!("{prefix}{}", self.field)))
    }

    /// A member that lacks the field is unequal to everything.
    fn holds(&self, found: Option<&str>) -> bool {
        let Some(found) = found else { return self.operator == "!=" };
        let numbers = found.parse::<f64>().ok().zip(self.value.parse::<f64>().ok());
        let order = numbers
            .and_then(|(found, value)| found.partial_cmp(&value))
            .unwrap_or_else(|| found.cmp(&self.value));
        match &*self.operator {
            "~" => found.contains(&self.value),
            "!=" => found != self.value,
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            ">=" => order.is_ge(),
            _ => found == self.value,
        }
    }
}

fn reconciled(Tally { total, succeeded, failed, cancelled, pending }: Tally) -> String {
    format!(
        "{total} rows in = {succeeded} succeeded + {failed} failed + {cancelled} cancelled + {pending} pending"
    )
}

pub async fn run(cx: &Context, command: Command) -> Result<()> {
    let admin = cx.admin().await?;
    match command {
        Command::List => list(cx, &admin).await,
        Command::Show { name, watch } => show(cx, &admin, &name, watch).await,
        Command::Results { name, tests, state, out, format } => {
            let as_json = cx.json
                || format
                    .map_or(is_named_json(out.as_deref())?, |format| format == ExportFormat::Jsonl);
            admin.batch(&name).await?;
            let mut output = Output::new(out.as_deref())?;
            if out.is_some() && !as_json {
                output.writer.write_all(UTF8_MARK)?;
            }
            results(&admin, &name, &tests, state, as_json, &mut output.writer).await?;
            output.finish(cx).await?;
            note(reconciled(admin.engine.batches.tally(&name).await?.1));
            Ok(())
        }
        Command::Cancel { name } => {
            admin.cancel_batch(&name).await?;
            cx.answer(
                &json!({ "cancelled": name }),
                format_args!("cancelled {name}; workers count its members as they come to them"),
            )
        }
        Command::Forget { name } => {
            admin.forget_batch(&name).await?;
            cx.answer(&json!({ "forgotten": name }), format_args!("removed {name}"))
        }
    }
}

async fn list(cx: &Context, admin: &Admin) -> Result<()> {
    let mut table = Table::new(&[
        "NAME",
        "STATE",
        "JOBS",
        "SUCCEEDED",
        "FAILED",
        "CANCELLED",
        "PENDING",
        "CREATED",
    ]);
    let mut paging = Paging { limit: Some(crate::limits::PAGE), cursor: None };
    loop {
        let page = admin.batches(&paging).await?;
        for batch in &page.items {
            let Tally { total, succeeded, failed, cancelled, pending } = batch.jobs;
            if cx.json {
                json_line(batch)?;
            } else {
                table.row(&[
                    &batch.name,
                    &batch.state,
                    &total,
                    &succeeded,
                    &failed,
                    &cancelled,
                    &pending,
                    &batch.created,
                ])?;
            }
        }
        paging.cursor = page.next;
        if paging.cursor.is_none() {
            break;
        }
    }
    if cx.json { Ok(()) } else { table.finish("No batches.") }
}

async fn show(cx: &Context, admin: &Admin, name: &str, watch: bool) -> Result<()> {
    let mut batch = admin.batch(name).await?;
    if watch {
        let bar =
            progress(batch.rows.total, "rows").with_position(batch.rows.total - batch.rows.pending);
        bar.reset_eta();
        while batch.completed.is_none() {
            tokio::time::sleep(SECOND / 2).await;
            batch = admin.batch(name).await?;
            bar.set_length(batch.rows.total);
            bar.set_message(format!("({} failed)", batch.rows.failed));
            bar.set_position(batch.rows.total - batch.rows.pending);
        }
    }
    let mut text = format!("{name}: {}, created {}\n", batch.state, batch.created);
    text.extend(batch.then.iter().map(|job| format!("then: {job}\n")));
    text.extend(
        (batch.jobs != batch.rows)
            .then(|| reconciled(batch.jobs).replacen("rows", "jobs", 1) + "\n"),
    );
    cx.answer(&batch, text + &reconciled(batch.rows))
}

async fn results(
    admin: &Admin,
    name: &str,
    tests: &[Test],
    wanted: Option<Ending>,
    as_json: bool,
    mut out: impl Write,
) -> Result<()> {
    let (mut members, mut sheet) =
        (admin.engine.batches.results(name), Sheet::new(&["id", "state"], Fidelity::ToRead)?);
    let (mut seen, mut any_result) = (vec![false; tests.len()], false);
    while let some @ [_, ..] = &members.next().await?[..] {
        for member @ MemberResult { state, result, .. } in some {
            let cells = member_cells(member);
            let found: Vec<_> = tests.iter().map(|test| test.find(&cells)).collect();
            seen.iter_mut().zip(&found).for_each(|(seen, found)| *seen |= found.is_some());
            any_result |= result.is_some();
            if wanted.is_none_or(|wanted| wanted == *state)
                && tests.iter().zip(&found).all(|(test, found)| test.holds(found.as_deref()))
            {
                if as_json {
                    writeln!(out, "{}", crate::job::json(&Member::from(member.clone())))?
                } else {
                    sheet.add(cells)?
                }
            }
        }
    }
    // A misspelt field would make `!=` match every row.
    for (test, seen) in tests.iter().zip(seen) {
        ensure!(
            seen || !any_result || test.field.starts_with("error"),
            usage(format!("no member has a field named {:?}", test.field))
        );
    }
    if !as_json {
        sheet.write(out)?;
    }
    Ok(())
}
