//! CSV text as records of cells.

use std::io::Read;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use regex::bytes::Regex;

use super::table::{Record, Records};
use super::{Dialect, NOT_UTF8};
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
        if self.kept.len() > limits::WITH_PAYLOAD {
            return Err(std::io::Error::other(
                "the row is larger than a job may be; is a quote left open?",
            ));
        }
        let count = self.source.read(buffer)?;
        self.kept.extend(&buffer[..count]);
        Ok(count)
    }
}

/// The rows that are not empty.
struct Parser<R> {
    reader: csv::Reader<Tee<R>>,
    /// The parser takes any quoting, and a stray quote would swallow the rows after it.
    well_quoted: Regex,
    line: u64,
    after_cr: bool,
}

impl<R: Read> Parser<R> {
    fn new(source: R, delimiter: u8, line: u64) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(Tee { source, kept: Vec::new(), start: 0 });
        let d = format!(r"\x{delimiter:02x}");
        let cell = format!(r#"(?:"(?:[^"]|"")*" *|[^"{d}][^{d}]*|)"#);
        let well_quoted = Regex::new(&format!(r"(?s-u)^[\r\n]*{cell}(?:{d}{cell})*[\r\n]*$"))
            .expect("it is valid");
        Self { reader, well_quoted, line, after_cr: false }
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

/// The one usual separator that gives the first row `count` cells.
fn fitting(sample: &[u8], count: usize) -> Option<u8> {
    let fits = |delimiter: &u8| {
        let first = Parser::new(sample, *delimiter, 1).read();
        first.is_ok_and(|first| first.is_some_and(|first| first.cells.len() == count))
    };
    match b",;\t|".iter().copied().filter(fits).collect::<Vec<_>>()[..] {
        [only] if count > 1 => Some(only),
        _ => None,
    }
}

/// Excel's first line, such as `sep=;`: its length, and the separator that it names.
fn separator_line(sample: &[u8]) -> Result<Option<(usize, u8)>> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^"?(?i:sep)=([^\r\n])"?[,;\t ]*(?:\r\n|\r|\n|$)"#).expect("it is valid")
    });
    let Some(found) = LINE.captures(sample) else { return Ok(None) };
    match found[1] {
        [delimiter] if delimiter != b'"' => Ok(Some((found[0].len(), delimiter))),
        _ => bail!("line 1: a separator must be one ASCII character; save the file with commas"),
    }
}

pub(super) fn records(
    mut text: impl Read + Send + 'static,
    sample: &[u8],
    dialect: &Dialect,
) -> Result<Records> {
    let (skipped, named) = separator_line(sample)?.unzip();
    text.read_exact(&mut vec![0; skipped.unwrap_or(0)])?;
    let delimiter = dialect
        .delimiter
        .or(named)
        .or_else(|| fitting(sample, dialect.columns.len()))
        .unwrap_or_else(|| sniff(sample));
    let mut parser = Parser::new(text, delimiter, if named.is_some() { 2 } else { 1 });
    let is_aligned = delimiter == b'|' && sample.windows(3).take(200).any(|bytes| bytes == b" | ");
    Ok(Records {
        rest: Box::new(
            std::iter::from_fn(move || parser.read().transpose())
                .map(move |record| if is_aligned { record.map(without_padding) } else { record }),
        ),
        notes: Vec::new(),
        is_surely_split: dialect.delimiter.or(named).is_some(),
    })
}

/// Tables that are drawn with bars pad their cells to line them up.
fn without_padding(Record { line, cells }: Record) -> Record {
    Record { line, cells: cells.iter().map(|cell| cell.trim().to_owned()).collect() }
}
