//! A JSON array: one payload for each item, read as it comes and kept as it is written.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use anyhow::{Result, anyhow};
use serde::Deserializer;
use serde::de::{self, SeqAccess, Visitor};

use super::background::{self, Sink};
use super::{NOT_UTF8, Row};
use crate::job::{Json, parse_json};
use crate::limits;

/// With its indentation, an item may take this much more room than a job.
const LARGEST_ITEM: usize = 2 * limits::PAYLOAD;

pub(super) fn rows(text: impl Read + Send + 'static) -> impl Iterator<Item = Result<Row>> + Send {
    background::items(move |sink| {
        let progress = Progress::default();
        let text = BufReader::new(Bounded { text, progress: &progress });
        let mut parser = serde_json::Deserializer::from_reader(text);
        parser.deserialize_seq(Items { sink, progress: &progress }).map_err(|error| {
            let item = progress.items.get() + 1;
            match error.to_string() {
                why if why.starts_with("invalid unicode") => anyhow!("item {item}: {NOT_UTF8}"),
                why => anyhow!("item {item}: {why}"),
            }
        })?;
        parser.end().map_err(|error| {
            let line = error.line();
            anyhow!("line {line}: more follows the array; if each line is a payload, pass --format jsonl")
        })
    })
}

#[derive(Default)]
struct Progress {
    items: Cell<u64>,
    /// Read since the last item ended.
    bytes: Cell<usize>,
}

/// Stops an endless item before it fills the memory.
struct Bounded<'a, R> {
    text: R,
    progress: &'a Progress,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.progress.bytes.get() > LARGEST_ITEM {
            let limit = limits::bytes(limits::PAYLOAD);
            return Err(io::Error::other(format!(
                "it is larger than a job may be, which is {limit}"
            )));
        }
        let count = self.text.read(buffer)?;
        self.progress.bytes.update(|bytes| bytes + count);
        Ok(count)
    }
}

struct Items<'a> {
    sink: &'a mut Sink<Row>,
    progress: &'a Progress,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of payloads")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(mut payload) = items.next_element::<Json>()? {
            if payload.get().contains(['\n', '\r']) {
                payload = parse_json(payload.get()).map_err(de::Error::custom)?;
            }
            self.progress.items.update(|items| items + 1);
            let bytes = payload.get().len();
            let row = Row { line: self.progress.items.get(), payload };
            self.sink.push(row, bytes).map_err(de::Error::custom)?;
            self.progress.bytes.set(0);
        }
        Ok(())
    }
}
