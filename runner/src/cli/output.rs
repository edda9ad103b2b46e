//! Results, notes, tables and questions. Text from a job or a file stays text on a terminal.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{Context, usage};
use crate::engine::AttemptRecord;
use crate::job::{BlobRef, Json, glimpse, short_hash};
use crate::limits::{KIB, shorten};
use crate::terminal::{plain, plain_lines};

/// The command has failed, and has said why.
#[derive(Debug)]
pub struct Reported;

impl Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the command failed")
    }
}

impl std::error::Error for Reported {}

/// Whoever reads our output, such as `head`, has had enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.downcast_ref().or_else(|| match error.downcast_ref::<csv::Error>()?.kind() {
        csv::ErrorKind::Io(io) => Some(io),
        _ => None,
    });
    io.is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe)
}

/// For text that we wrote ourselves.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub fn say(text: impl Display) -> Result<()> {
    print(plain_lines(&text.to_string()))
}

pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", plain_lines(&text.to_string()));
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ExportFormat {
    Csv,
    Jsonl,
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string(value)?)
}

impl Context {
    /// Prints a result in the form that was asked for.
    pub(super) fn answer(&self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { json_line(value) } else { say(text) }
    }
}

/// Later lines of a text are indented, so that they cannot pass for ours.
pub fn indented(text: impl Display) -> String {
    text.to_string().replace('\n', "\n      ")
}

pub fn say_attempt(record: &AttemptRecord) -> Result<()> {
    let AttemptRecord { attempt, at, error, fuel, memory, millis, plugin, logs, .. } = record;
    let (memory, plugin) = (crate::limits::bytes(*memory), short_hash(plugin));
    say(format_args!(
        "\nAttempt {attempt} ended at {at}: {millis:.1} ms, {fuel} fuel, {memory}, plugin {plugin}"
    ))?;
    for line in logs {
        say(format_args!("  log {}: {}", line.level, indented(&line.message)))?;
    }
    say(format_args!("  {}", error.as_ref().map_or("succeeded".into(), indented)))
}

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints some rows at a time, so that a list of any length takes constant memory.
pub struct Table {
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
    pub length: u64,
}

impl Table {
    pub fn new(header: &'static [&'static str]) -> Self {
        Self { header, rows: Vec::new(), length: 0 }
    }

    pub fn row(&mut self, cells: &[&dyn Display]) -> Result<()> {
        self.rows.push(
            cells.iter().map(|cell| plain(&shorten(&cell.to_string(), 140)).into()).collect(),
        );
        self.length += 1;
        if self.rows.len() >= 500 { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut table = comfy_table::Table::new();
        table
            .load_preset(comfy_table::presets::NOTHING)
            .set_header(self.header)
            .add_rows(self.rows.drain(..));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        print(table.trim_fmt())
    }

    /// Says `if_empty` on standard error if there were no rows.
    pub fn finish(mut self, if_empty: &str) -> Result<()> {
        if self.length == 0 {
            note(if_empty);
        }
        self.flush()
    }
}

/// Drawn only on a terminal.
pub fn progress(total: u64, unit: &str) -> ProgressBar {
    let template = format!(
        "{{bar:30}} {{human_pos}}/{{human_len}} {unit}, {{per_sec:0}}, {{eta}} left {{msg}}"
    );
    let style = ProgressStyle::with_template(&template).expect("the template is valid");
    let rate = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        write!(out, "{:.0}/s", state.per_sec()).unwrap_or_default()
    };
    ProgressBar::new(total)
        .with_style(style.with_key("per_sec", rate))
        .with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn confirm(question: &str) -> Result<()> {
    ensure!(
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal(),
        usage(format!("{question} There is no terminal to ask on; pass --yes"))
    );
    ensure!(
        dialoguer::Confirm::new().with_prompt(question).default(false).interact()?,
        "nothing was changed"
    );
    Ok(())
}

/// A payload or a result. One that is stored apart would flood a terminal.
pub fn whole_if_small(value: &Json) -> String {
    match BlobRef::of(value) {
        Some(_) => format!("{} (--json has all that is kept)", glimpse(value, 4 * KIB)),
        None => value.to_string(),
    }
}
