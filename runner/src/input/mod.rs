//! Reads payloads from a file as people save them: CSV in its dialects, a workbook, JSON lines or
//! a JSON array.
//!
//! A row is never dropped or changed in silence. What is ambiguous is an error with its line.

mod array;
mod background;
mod csv;
mod dialect;
mod lines;
mod table;
mod workbook;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

pub use dialect::{Dialect, Format};

use crate::files::decoded;
use crate::job::Json;
use crate::limits::KIB;

const SAMPLE: u64 = 64 * KIB as u64;
const NOT_UTF8: &str = "the text is not UTF-8; save the file as \"CSV UTF-8\", or name its encoding, as in --encoding windows-1252";

pub struct Row {
    /// In the format's [unit](Format::unit), from 1.
    pub line: u64,
    pub payload: Json,
}

pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// A file that can be read more than once: first to check it, and then to send it.
pub struct Input {
    pub name: String,
    file: File,
    dialect: Dialect,
    pub format: Format,
    sample: Vec<u8>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path, dialect: Dialect) -> Result<Self> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let open = || {
            let mut source: Box<dyn Read> = match path {
                _ if path == "-" => Box::new(std::io::stdin()),
                _ if path.is_file() => return File::open(path),
                _ => Box::new(File::open(path)?),
            };
            let mut spool = tempfile::tempfile()?;
            std::io::copy(&mut source, &mut spool).and_then(|_| spool.rewind()).map(|()| spool)
        };
        let file = open().with_context(|| format!("cannot read {name}"))?;
        Self::of_file(name, file, dialect)
    }

    /// `name` is for messages, and its extension tells the format.
    pub fn of_file(name: String, file: File, dialect: Dialect) -> Result<Self> {
        let mut sample = Vec::new();
        decoded(&file, dialect.encoding).take(SAMPLE).read_to_end(&mut sample)?;

        let extension =
            Path::new(&name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = detect(&name, &extension, &sample, dialect.format)?;
        if let Some(flag) = dialect.misplaced_flag(format) {
            bail!("{flag} means nothing in the format of {name}; leave it out");
        }
        Ok(Self { name, file, dialect, format, sample })
    }

    /// Such as `orders.csv, line 7`.
    pub fn place(&self, line: u64) -> String {
        format!("{}, {} {line}", self.name, self.format.unit())
    }

    fn rewound(&self) -> Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }

    /// The rows, and notes on how they were read, such as each title that was passed over.
    pub fn rows(&self) -> Result<(Rows, Vec<String>)> {
        let name = self.name.clone();
        let named = move |error: anyhow::Error| anyhow::anyhow!("{name}, {error:#}");
        let (rows, notes) = self.read().map_err(&named)?;
        Ok((Box::new(rows.map(move |row| row.map_err(&named))), notes))
    }

    fn read(&self) -> Result<(Rows, Vec<String>)> {
        let file = self.rewound()?;
        let text = |file| decoded(file, self.dialect.encoding);
        let records = match self.format {
            Format::Jsonl => return Ok((Box::new(lines::rows(text(file))), Vec::new())),
            Format::Json => return Ok((Box::new(array::rows(text(file))), Vec::new())),
            Format::Csv => csv::records(text(file), &self.sample, &self.dialect)?,
            Format::Workbook => workbook::records(file, self.dialect.sheet.as_deref())?,
        };
        table::rows(records, self.format, &self.dialect)
    }

    pub fn digest(&self) -> Result<String> {
        let (mut file, mut hash, mut buffer) = (self.rewound()?, Sha256::new(), vec![0; 64 * KIB]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        Ok(hex::encode(hash.finalize()))
    }
}

fn detect(name: &str, extension: &str, sample: &[u8], stated: Option<Format>) -> Result<Format> {
    // A header such as `[id],[name]` starts with a bracket too.
    let starts_a_value = |text: &[u8]| {
        text.trim_ascii_start().first().is_some_and(|byte| b"{[]\"-0123456789".contains(byte))
    };
    Ok(match (stated, extension, sample.trim_ascii_start()) {
        // A zip, or Office's older container.
        (_, _, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]) => Format::Workbook,
        (_, _, [0x1f, 0x8b, ..]) => {
            bail!("{name} is compressed; pipe it through `gunzip` into --from -")
        }
        (_, _, text) if text.iter().take(40).filter(|byte| **byte == 0).count() > 2 => {
            bail!(
                "{name} is binary, or UTF-16 with no byte-order mark; save it as UTF-8, or pass --encoding utf-16le"
            )
        }
        (Some(format), ..) => format,
        // Many sites export a web page under a workbook's name.
        (_, _, [b'<', b'!' | b'?', ..]) | (_, "xls" | "xlsx" | "html" | "xml", [b'<', ..]) => {
            bail!("{name} is HTML or XML; open it in a spreadsheet, and save it as .xlsx")
        }
        (_, "jsonl" | "ndjson", _) => Format::Jsonl,
        (_, "json", [b'[', ..]) => Format::Json,
        (_, "json", _) | (_, _, [b'{', ..]) => Format::Jsonl,
        (_, _, [b'[', rest @ ..]) if starts_a_value(rest) => Format::Json,
        _ => Format::Csv,
    })
}
