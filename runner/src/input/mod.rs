//! Reads payloads from a file as people save them: CSV in its dialects, or JSON lines.
//!
//! A row is never dropped or changed in silence. What is ambiguous is an error with its line.

mod csv;
mod lines;

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use sha2::{Digest, Sha256};

use crate::files::decoded;
use crate::job::Json;
use crate::limits::KIB;

const SAMPLE: u64 = 64 * KIB as u64;
const NOT_UTF8: &str = "the text is not UTF-8; save the file as \"CSV UTF-8\", or name its encoding, as in --encoding windows-1252";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

/// What a file cannot always say about itself.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Dialect {
    /// The file's format, if its name and first character do not tell
    #[arg(long, requires = "from")]
    pub format: Option<Format>,
    /// The character between cells, if it is not found; `tab` for a tab
    #[arg(long, requires = "from", value_parser = delimiter, value_name = "CHAR")]
    pub delimiter: Option<u8>,
    /// The file's encoding, if it is not UTF-8 or UTF-16
    #[arg(long, requires = "from", value_parser = encoding, value_name = "NAME")]
    pub encoding: Option<&'static Encoding>,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one character, or `tab`"),
    }
}

fn encoding(text: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label(text.as_bytes())
        .ok_or("this is no known encoding; try windows-1252 or utf-16le")
}

pub struct Row {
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
        let (file, mut sample) =
            (open().with_context(|| format!("cannot read {name}"))?, Vec::new());
        decoded(&file, dialect.encoding).take(SAMPLE).read_to_end(&mut sample)?;

        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = match (dialect.format, &*extension, sample.trim_ascii_start()) {
            (_, _, [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..]) => {
                bail!("{name} is a workbook or a zip; save the sheet as \"CSV UTF-8\"")
            }
            (_, _, [0x1f, 0x8b, ..]) => {
                bail!("{name} is compressed; pipe it through `gunzip` into --from -")
            }
            (_, _, text) if text.iter().take(40).filter(|byte| **byte == 0).count() > 2 => {
                bail!(
                    "{name} is binary, or UTF-16 with no byte-order mark; save it as UTF-8, or pass --encoding utf-16le"
                )
            }
            (Some(format), ..) => format,
            (_, "jsonl" | "ndjson", _) => Format::Jsonl,
            (_, "json", [b'[', ..]) => bail!(
                "{name} is a JSON array; make a line of each item with `jq -c '.[]'`, or pass --format jsonl if each line is a payload"
            ),
            (_, "json", _) | (_, _, [b'{', ..]) => Format::Jsonl,
            (_, _, [b'[', rest @ ..]) if rest.trim_ascii_start().starts_with(b"{") => {
                bail!("{name} is a JSON array; make a line of each item with `jq -c '.[]'`")
            }
            _ => Format::Csv,
        };
        Ok(Self { name, file, dialect, format, sample })
    }

    fn rewound(&self) -> Result<File> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        Ok(file)
    }

    /// The rows, and a note on each line that was passed over as a title.
    pub fn rows(&self) -> Result<(Rows, Vec<String>)> {
        let (text, name) = (decoded(self.rewound()?, self.dialect.encoding), self.name.clone());
        let named = move |error: anyhow::Error| anyhow::anyhow!("{name}, {error:#}");
        let (rows, notes): (Rows, _) = match self.format {
            Format::Jsonl => (Box::new(lines::rows(text)), Vec::new()),
            Format::Csv => csv::rows(text, &self.sample, self.dialect.delimiter).map_err(&named)?,
        };
        Ok((Box::new(rows.map(move |row| row.map_err(&named))), notes))
    }

    pub fn digest(&self) -> Result<String> {
        let (mut file, mut hash, mut buffer) = (self.rewound()?, Sha256::new(), vec![0; 64 * KIB]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        Ok(hex::encode(hash.finalize()))
    }
}
