//! JSON as CSV that a spreadsheet can open, and the way back. No cell can become a formula.

use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use crate::engine::MemberResult;
use crate::job::{Json, json, parse_json};
use crate::limits;

/// Without it, Excel reads a file in a legacy encoding and garbles it.
pub const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();

/// Whether text that a spreadsheet would change, such as `007` or a date, is protected too.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    ToRead,
    ToReturn,
}

fn text_of(value: &Json) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

fn cell(value: &Json, fidelity: Fidelity) -> String {
    static PLAIN_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?$").expect("it is valid")
    });
    static CONVERTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(true|false|[\s.,:/%$€£()+e-]*\d[\d\s.,:/%$€£()+e-]*)$")
            .expect("it is valid")
    });
    if fidelity == Fidelity::ToRead && value.get() == "null" {
        return String::new();
    }
    let string = text_of(value);
    let text = string.clone().unwrap_or_else(|| value.get().into());
    let harmless = PLAIN_NUMBER.is_match(&text)
        || string.is_none() && (fidelity == Fidelity::ToRead || matches!(&*text, "true" | "false"));
    let formula = text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let fragile =
        fidelity == Fidelity::ToReturn && (text.starts_with('\'') || CONVERTED.is_match(&text));
    if !harmless && (formula || fragile) { format!("'{text}") } else { text }
}

/// A cell's text, without the mark that protected it.
pub fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').unwrap_or(cell)
}

/// The value of a cell that has come back. It keeps the type of the value that went out.
pub fn restored(cell: &str, before: Option<&Json>) -> Result<Option<Json>> {
    let text = unmarked(cell);
    let Some(before) = before else { return Ok((!cell.is_empty()).then(|| json(&text))) };
    // Spreadsheets write TRUE and FALSE.
    let literal = match text.trim().to_lowercase().as_str() {
        "" => "null".into(),
        word @ ("true" | "false" | "null") => word.to_owned(),
        _ => text.to_owned(),
    };
    Ok(Some(match text_of(before) {
        Some(old) if old == text || old.replace("\r\n", "\n") == text.replace("\r\n", "\n") => {
            before.clone()
        }
        Some(_) => json(&text),
        None if before.get() == "null" => parse_json(&literal).unwrap_or_else(|_| json(&text)),
        None => parse_json(&literal).map_err(|_| {
            anyhow!(
                "{:?} is not JSON, as {} was",
                limits::shorten(text, 80),
                limits::shorten(before.get(), 80)
            )
        })?,
    }))
}

pub fn fields_of(value: &Json) -> Option<IndexMap<String, Json>> {
    serde_json::from_str(value.get()).ok()
}

/// A row's cells, by column.
#[derive(Default)]
pub struct Cells(IndexMap<String, Json>);

impl Cells {
    pub fn with(mut self, column: &str, value: &impl serde::Serialize) -> Self {
        self.0.insert(column.into(), json(value));
        self
    }

    /// An object gets a column for each field, as in `payload.url`.
    pub fn spreading(mut self, column: &str, value: Option<&Json>) -> Self {
        match value.and_then(fields_of) {
            Some(fields) => self.0.extend(
                fields.into_iter().map(|(name, value)| (format!("{column}.{name}"), value)),
            ),
            None => self.0.extend(value.map(|value| (column.to_owned(), value.clone()))),
        }
        self
    }

    pub fn get(&self, column: &str) -> Option<String> {
        let (_, value) = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(column))?;
        Some(text_of(value).unwrap_or_else(|| value.get().into()))
    }
}

pub fn member_cells(member: &MemberResult) -> Cells {
    let cells = Cells::default().with("id", &member.id).with("state", &member.state);
    let cells = cells
        .spreading("payload", Some(&member.payload))
        .spreading("result", member.result.as_ref());
    cells.spreading("error", member.error.as_ref().map(json).as_ref())
}

/// The columns are known only after the last row, so the rows wait in a file.
pub struct Sheet {
    columns: IndexSet<String>,
    rows: BufWriter<std::fs::File>,
    fidelity: Fidelity,
}

impl Sheet {
    pub fn new(first_columns: &[&str], fidelity: Fidelity) -> Result<Self> {
        Ok(Self {
            columns: first_columns.iter().map(|name| name.to_string()).collect(),
            rows: BufWriter::new(tempfile::tempfile()?),
            fidelity,
        })
    }

    pub fn add(&mut self, cells: Cells) -> Result<()> {
        let row: Vec<_> = cells
            .0
            .into_iter()
            .map(|(column, value)| {
                (self.columns.insert_full(column).0, cell(&value, self.fidelity))
            })
            .collect();
        ensure!(
            self.columns.len() <= limits::COLUMNS,
            "the rows have more than {} different fields; use JSON lines",
            limits::COLUMNS
        );
        Ok(writeln!(self.rows, "{}", json(&row))?)
    }

    pub fn write(self, out: impl Write) -> Result<()> {
        let (mut rows, mut out) = (self.rows.into_inner()?, csv::Writer::from_writer(out));
        rows.rewind()?;
        out.write_record(&self.columns)?;
        for row in BufReader::new(rows).lines() {
            let mut cells = vec![String::new(); self.columns.len()];
            serde_json::from_str::<Vec<(usize, String)>>(&row?)?
                .into_iter()
                .for_each(|(column, text)| cells[column] = text);
            out.write_record(cells)?;
        }
        Ok(out.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_value_comes_back_as_it_went_and_is_no_formula(text in "[-=+@'0-9aA.e /\t\"]{0,8}", number in any::<i64>(), flag in any::<bool>()) {
            for value in [json(&text), json(&number), json(&flag), json(&[&text]), json(&())] {
                let cell = cell(&value, Fidelity::ToReturn);
                prop_assert!(!cell.starts_with(['=', '+', '@', '\t', '-']) || cell.parse::<f64>().is_ok(), "{cell}");
                let back = restored(&cell, Some(&value)).unwrap().unwrap();
                prop_assert_eq!(back.get(), value.get());
            }
        }
    }
}
