//! JSON lines: one payload on each line, kept as it is written.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, anyhow, ensure};

use super::{NOT_UTF8, Row};
use crate::job::parse_json;
use crate::limits;

pub(super) fn rows(text: impl Read + Send) -> impl Iterator<Item = Result<Row>> + Send {
    let (mut text, mut line, mut bytes) = (BufReader::new(text), 0, Vec::new());
    let mut next = move || loop {
        bytes.clear();
        line += 1;
        if text.by_ref().take(limits::WITH_PAYLOAD as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(None);
        }
        ensure!(
            bytes.len() <= limits::WITH_PAYLOAD,
            "line {line}: it is longer than a job may be, which is {}",
            limits::bytes(limits::PAYLOAD)
        );
        // Files that were joined may each bring their own byte-order mark.
        let json = str::from_utf8(&bytes)
            .map_err(|_| anyhow!("line {line}: {NOT_UTF8}"))?
            .trim_start_matches('\u{feff}')
            .trim();
        if json.is_empty() {
            continue;
        }
        return parse_json(json).map(|payload| Some(Row { line, payload })).map_err(|error| {
            let what = error.to_string();
            let what = what.split(" at line ").next().unwrap_or_default();
            anyhow!(
                "line {line}, column {}: {what}; each line must be one whole JSON value. For an array, pass --format json; `jq .NAME` takes one out of an object",
                error.column()
            )
        });
    };
    std::iter::from_fn(move || next().transpose())
}
