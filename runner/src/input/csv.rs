//! CSV: an object of strings for each row, keyed by the header.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Result, anyhow, bail, ensure};
use regex::bytes::Regex;

use super::{NOT_UTF8, Row, Rows};
use crate::job::json;
use crate::limits;

/// Keeps the bytes that the parser has read, until their row has been checked.
struct Tee<R> {
    source: R,
    kept: Vec<u8>,
    /// Where the next row starts in `kept`.
    start: usize,
}

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.kept.drain(..std::mem::take(&mut self.start));
        if self.kept.len() > 2 * limits::MESSAGE {
            return Err(std::io::Error::other(
                "the row is larger than a job may be; is a quote left open?",
            ));
        }
        let count = self.source.read(buffer)?;
        self.kept.extend(&buffer[..count]);
        Ok(count)
    }
}

struct Record {
    line: u64,
    cells: Vec<String>,
}

impl Record {
    /// Up to the last cell that has something in it.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    fn first_column(&self) -> Option<usize> {
        self.cells.iter().position(|cell| !cell.trim().is_empty())
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// The rows that are not empty.
struct Records<R> {
    reader: csv::Reader<Tee<R>>,
    /// The parser takes any quoting, and a stray quote would swallow the rows after it.
    well_quoted: Regex,
    line: u64,
    after_cr: bool,
}

impl<R: Read> Records<R> {
    fn new(source: R, delimiter: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(Tee { source, kept: Vec::new(), start: 0 });
        let d = format!(r"\x{delimiter:02x}");
        let cell = format!(r#"(?:"(?:[^"]|"")*" *|[^"{d}][^{d}]*|)"#);
        let well_quoted = Regex::new(&format!(r"(?s-u)^[\r\n]*{cell}(?:{d}{cell})*[\r\n]*$"))
            .expect("it is valid");
        Self { reader, well_quoted, line: 1, after_cr: false }
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let mut record = csv::ByteRecord::new();
        loop {
            let from = self.reader.position().byte();
            if !self
                .reader
                .read_byte_record(&mut record)
                .map_err(|error| anyhow!("line {}: {error}", self.line))?
            {
                return Ok(None);
            }
            let length = (self.reader.position().byte() - from) as usize;
            let tee = self.reader.get_mut();
            let raw = &tee.kept[tee.start..][..length];
            let mut line = None;
            for byte in raw {
                match byte {
                    b'\n' if self.after_cr => {}
                    b'\r' | b'\n' => self.line += 1,
                    _ => line = line.or(Some(self.line)),
                }
                self.after_cr = *byte == b'\r';
            }
            let line = line.unwrap_or(self.line);
            let quoted = !raw.contains(&b'"') || self.well_quoted.is_match(raw);
            ensure!(
                quoted,
                "line {line}: a quote is left open or stands in the wrong place; inside a quoted cell, write a quote as \"\""
            );
            tee.start += length;

            let cells =
                record.iter().map(|cell| String::from_utf8(cell.into())).collect::<Result<_, _>>();
            let record =
                Record { line, cells: cells.map_err(|_| anyhow!("line {line}: {NOT_UTF8}"))? };
            if record.width() > 0 {
                return Ok(Some(record));
            }
        }
    }
}

fn sniff(sample: &[u8]) -> u8 {
    // The sniffer would also consider these, and URLs are full of them.
    let sample: Vec<u8> = sample
        .iter()
        .map(|byte| if b" ^~#&/".contains(byte) || !byte.is_ascii() { b'x' } else { *byte })
        .collect();
    csv_nose::Sniffer::new()
        .quote(csv_nose::Quote::Some(b'"'))
        .sniff_bytes(&sample)
        .map_or(b',', |found| found.dialect.delimiter)
}

pub(super) fn rows(
    text: impl Read + Send + 'static,
    sample: &[u8],
    delimiter: Option<u8>,
) -> Result<(Rows, Vec<String>)> {
    const LOOKED_AT: usize = 50;
    let mut records = Records::new(text, delimiter.unwrap_or_else(|| sniff(sample)));
    let mut records = std::iter::from_fn(move || records.read().transpose());
    let mut top: Vec<_> = records.by_ref().take(LOOKED_AT).collect::<Result<_>>()?;

    // A title has one cell, above a table that has more in most of its rows. Above the last column
    // alone, that cell is more likely a header whose other columns have no name.
    let titles = top.iter().take_while(|record| record.filled() == 1).count();
    let table = &top[titles..];
    let is_table = table.len() >= 2
        && 2 * table.iter().filter(|record| record.cells.len() > 1).count() > table.len()
        && titles <= 10
        && (titles == 0
            || top[titles - 1].first_column() <= table[0].first_column()
            || top[titles - 1].width() < table[0].width());
    let titles = if is_table
        && top[titles].filled() >= top[titles + 1..].iter().map(Record::filled).max().unwrap_or(0)
    {
        titles
    } else {
        0
    };
    let notes = top
        .drain(..titles)
        .map(|title| {
            format!(
                "line {} is a title, and is passed over: {}",
                title.line,
                limits::shorten(title.cells.concat().trim(), 80)
            )
        })
        .collect();
    if top.is_empty() {
        return Ok((Box::new(std::iter::empty()), notes));
    }
    let header = Header::read(top.remove(0), delimiter.is_some())?;
    Ok((
        Box::new(top.into_iter().map(Ok).chain(records).map(move |record| header.row(record?))),
        notes,
    ))
}

struct Header {
    line: u64,
    /// An empty name is a column that must stay empty.
    names: Vec<String>,
    /// A space follows every separator, as in `id, name`, and is no part of a cell.
    spaced: bool,
}

impl Header {
    fn read(record: Record, delimiter_was_given: bool) -> Result<Self> {
        let (line, mut seen) = (record.line, HashSet::new());
        let names: Vec<String> =
            record.cells[..record.width()].iter().map(|name| name.trim().to_owned()).collect();
        ensure!(
            names.len() <= limits::COLUMNS,
            "line {line}: a file may have at most {} columns",
            limits::COLUMNS
        );
        for name in names.iter().filter(|name| !name.is_empty()) {
            let shown = limits::shorten(name, 80);
            ensure!(
                seen.insert(name.to_lowercase()),
                "line {line}: two columns are named {shown:?}; rename one"
            );
            ensure!(
                !name.contains("://"),
                "line {line}: {shown:?} is data, and no column's name; add a header row"
            );
            let joined =
                names.len() == 1 && name.contains([',', ';', '\t']) && !delimiter_was_given;
            ensure!(
                !joined,
                "line {line}: cannot tell what separates the columns in {shown:?}; pass --delimiter"
            );
        }
        ensure!(
            !names.iter().all(|name| name.parse::<f64>().is_ok()),
            "line {line}: the first row holds numbers, and no names; add a header row"
        );
        let spaced = record.cells[1..names.len()].iter().all(|name| name.starts_with(' '));
        Ok(Self { line, names, spaced })
    }

    fn row(&self, mut record: Record) -> Result<Row> {
        let (line, wanted, found) = (record.line, self.names.len(), record.cells.len());
        for cell in
            record.cells.iter_mut().skip(1).filter(|cell| self.spaced && cell.starts_with(' '))
        {
            cell.remove(0);
            ensure!(
                !cell.starts_with('"'),
                "line {line}: a space stands before a quoted cell; remove the space"
            );
        }
        if found < wanted || record.width() > wanted {
            let fix = if found < wanted {
                "add the missing cells, or remove the row"
            } else {
                "put quotes around a cell that holds the separator, or name every column"
            };
            bail!(
                "line {line}: the row has {found} cell{}, and the header on line {} has {wanted}; {fix}",
                if found == 1 { "" } else { "s" },
                self.line
            );
        }
        let cells = self.names.iter().zip(&record.cells);
        if let Some(column) =
            cells.clone().position(|(name, cell)| name.is_empty() && !cell.trim().is_empty())
        {
            bail!(
                "line {line}: column {} has a value, and no name on line {}; name it",
                column + 1,
                self.line
            );
        }
        ensure!(
            wanted == 1 || cells.clone().any(|(name, cell)| name != cell.trim()),
            "line {line}: the header is repeated; remove it"
        );
        Ok(Row {
            line,
            payload: json(
                &cells.filter(|(name, _)| !name.is_empty()).collect::<indexmap::IndexMap<_, _>>(),
            ),
        })
    }
}
