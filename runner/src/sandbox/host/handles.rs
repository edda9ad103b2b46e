//! The files and the streams of rows that an attempt has open. A replay keeps the same table, with
//! nothing behind its entries.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use super::misuse;
use crate::blobs::{Reader, Writer};
use crate::job::Fault;
use crate::limits;
use crate::sandbox::limiter::Held;

/// What takes longer to abort is left to the sweep.
const ABORTING: Duration = Duration::from_secs(2);

pub(super) struct Reading {
    pub name: String,
    pub key: String,
    pub position: u64,
    pub length: u64,
    pub reader: Option<Reader>,
}

pub(super) struct Writing {
    pub name: String,
    pub key: String,
    pub size: u64,
    pub writer: Option<Box<dyn Writer>>,
    /// What the writer holds counts towards the job's memory.
    pub held: Held,
}

pub(super) struct Streaming {
    pub database: String,
    pub statement: String,
    pub page: u64,
}

#[derive(Default)]
pub(in crate::sandbox) struct Handles {
    last: u32,
    pub(super) reading: BTreeMap<u32, Reading>,
    pub(super) writing: BTreeMap<u32, Writing>,
    pub(super) streaming: BTreeMap<u32, Streaming>,
}

impl Writing {
    pub async fn abort(mut self) {
        if let Some(writer) = &mut self.writer {
            let _ = tokio::time::timeout(ABORTING, writer.abort()).await;
        }
    }
}

impl Handles {
    pub(super) fn for_file(&mut self) -> Result<u32, Fault> {
        self.next(self.reading.len() + self.writing.len(), limits::OPEN_FILES, "files")
    }

    pub(super) fn for_stream(&mut self) -> Result<u32, Fault> {
        self.next(self.streaming.len(), limits::ROW_STREAMS, "streams of rows")
    }

    fn next(&mut self, open: usize, most: usize, what: &str) -> Result<u32, Fault> {
        if open >= most {
            return Err(misuse(format!(
                "an attempt may have {most} {what} open; finish or close some first"
            )));
        }
        self.last = self.last.wrapping_add(1);
        Ok(self.last)
    }

    pub fn has_files(&self) -> bool {
        !self.reading.is_empty() || !self.writing.is_empty()
    }

    /// Leaves nothing of the writes that were not finished.
    pub async fn close_files(&mut self) {
        self.reading.clear();
        let unfinished = std::mem::take(&mut self.writing).into_values();
        join_all(unfinished.map(Writing::abort).collect::<Vec<_>>()).await;
    }
}
