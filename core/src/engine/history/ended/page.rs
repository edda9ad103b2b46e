//! How records lie in a page.
//!
//! | Bytes | Hold |
//! | --- | --- |
//! | 1 | The format, 1 |
//! | 8 | How long each record is kept after its end, in milliseconds |
//! | 4, and 4 for each record | The number of records, and a hash of each one's id |
//! | 4, 4 and more | The payloads: their size, their size in Zstandard, and those bytes |
//! | 4, 4 and more | The same for the rest of the records |
//!
//! Both parts have one line of JSON for each record. Numbers are little-endian.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::record::{JobRecord, rank};
use crate::job::{JobFilter, Sieve, State, stable_hash};
use crate::limits::KIB;
use crate::time::Time;

const FORMAT: u8 = 1;
const MOST_RECORDS: usize = 1000;
/// Before compression. One record may be larger.
const MOST_BYTES: usize = 384 * KIB;
const DAMAGED: &str = "a page of the history is damaged";

/// The same in every process and release.
pub(super) fn hash(id: &str) -> u32 {
    let hash = stable_hash(id);
    (hash ^ (hash >> 32)) as u32
}

/// What the directory says of a page, so that a list can pass over it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// The lowest [`rank`] in it. The highest starts its key.
    pub lowest: String,
    pub states: BTreeSet<State>,
    pub jobs: BTreeSet<String>,
    /// About what it takes in the store.
    pub bytes: usize,
}

fn add_line(text: &mut Vec<u8>, value: &impl Serialize) {
    let start = text.len();
    serde_json::to_writer(&mut *text, value).expect("our own types serialise");
    // In JSON, a line break can only be white space.
    while let Some(at) = memchr::memchr(b'\n', &text[start..]) {
        text[start + at] = b' ';
    }
    text.push(b'\n');
}

type Rank = (Time, Time, String);

pub(super) struct PageBuilder {
    kept: Duration,
    pub hashes: Vec<u32>,
    payloads: Vec<u8>,
    records: Vec<u8>,
    summary: Summary,
    lowest: Option<Rank>,
    highest: Rank,
    last_end: Time,
}

impl PageBuilder {
    pub fn new(kept: Duration) -> Self {
        Self {
            kept,
            hashes: Vec::new(),
            payloads: Vec::new(),
            records: Vec::new(),
            summary: Summary::default(),
            lowest: None,
            highest: Rank::default(),
            last_end: Time::default(),
        }
    }

    pub fn push(&mut self, record: &JobRecord) {
        self.hashes.push(hash(&record.id));
        add_line(&mut self.payloads, &record.payload);
        add_line(&mut self.records, record);

        self.summary.states.insert(record.state);
        if !self.summary.jobs.contains(&record.job) {
            self.summary.jobs.insert(record.job.clone());
        }
        let own = (record.accepted, record.ended, &record.id);
        let owned = || (record.accepted, record.ended, record.id.clone());
        if self.lowest.as_ref().is_none_or(|(accepted, ended, id)| own < (*accepted, *ended, id)) {
            self.lowest = Some(owned());
        }
        if own > (self.highest.0, self.highest.1, &self.highest.2) {
            self.highest = owned();
        }
        self.last_end = self.last_end.max(record.ended);
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn size(&self) -> usize {
        self.payloads.len() + self.records.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= MOST_RECORDS || self.size() >= MOST_BYTES
    }

    pub fn expires(&self) -> Time {
        self.last_end + self.kept
    }

    /// Also returns the highest rank.
    pub fn summary(&self, bytes: usize) -> (Summary, String) {
        let text = |(accepted, ended, id): &Rank| rank(*accepted, *ended, id);
        let lowest = self.lowest.as_ref().map(text).unwrap_or_default();
        (Summary { lowest, bytes, ..self.summary.clone() }, text(&self.highest))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![FORMAT];
        bytes.put_u64_le(self.kept.as_millis().try_into().unwrap_or(u64::MAX));
        bytes.put_u32_le(self.len() as u32);
        self.hashes.iter().for_each(|hash| bytes.put_u32_le(*hash));
        for part in [&self.payloads, &self.records] {
            let packed = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(part));
            let packed = packed.expect("there is room for the output");
            bytes.put_u32_le(part.len() as u32);
            bytes.put_u32_le(packed.len() as u32);
            bytes.extend(packed);
        }
        bytes
    }
}

/// A page that has been read, and is unpacked only as far as it is needed.
pub(super) struct Page {
    pub kept: Duration,
    hashes: Bytes,
    payloads: Packed,
    records: Packed,
}

// Making one costs more than a small page does: it asks the processor what it can do, which on a
// virtual machine is a call to the hypervisor.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::new(1).expect("the level is valid").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

struct Packed {
    size: usize,
    bytes: Bytes,
}

fn split_off(bytes: &mut Bytes, count: usize) -> Result<Bytes> {
    ensure!(count <= bytes.len(), DAMAGED);
    Ok(bytes.split_to(count))
}

impl Packed {
    fn read(bytes: &mut Bytes) -> Result<Self> {
        let size = bytes.try_get_u32_le().context(DAMAGED)? as usize;
        let packed = bytes.try_get_u32_le().context(DAMAGED)? as usize;
        Ok(Self { size, bytes: split_off(bytes, packed)? })
    }

    fn unpack(&self) -> Result<Vec<u8>> {
        DECOMPRESSOR
            .with_borrow_mut(|zstd| zstd.decompress(&self.bytes, self.size))
            .context(DAMAGED)
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text)
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

fn read_record(record: &[u8], payload: &[u8]) -> Result<JobRecord> {
    let record = serde_json::from_slice(record).context(DAMAGED)?;
    Ok(JobRecord { payload: serde_json::from_slice(payload).context(DAMAGED)?, ..record })
}

/// A filter, with the sieves that spare most of a page from being parsed.
pub(super) struct Search {
    pub filter: JobFilter,
    payloads: Sieve,
    names: Sieve,
    text: Sieve,
}

impl Search {
    pub fn new(filter: JobFilter) -> Self {
        let text = filter.text.iter().fold(Sieve::default(), |sieve, text| sieve.with_text(text));
        Self { payloads: filter.payload_sieve(), names: filter.name_sieve(), text, filter }
    }
}

impl Page {
    pub fn decode(bytes: Vec<u8>) -> Result<Self> {
        let mut bytes = Bytes::from(bytes);
        let format = bytes.try_get_u8().context(DAMAGED)?;
        ensure!(
            format <= FORMAT,
            "a page of the history has format {format}, from a newer Jobwick; upgrade this one"
        );
        let kept = Duration::from_millis(bytes.try_get_u64_le().context(DAMAGED)?);
        let count = bytes.try_get_u32_le().context(DAMAGED)? as usize;
        Ok(Self {
            kept,
            hashes: split_off(&mut bytes, 4 * count)?,
            payloads: Packed::read(&mut bytes)?,
            records: Packed::read(&mut bytes)?,
        })
    }

    pub fn len(&self) -> usize {
        self.hashes.len() / 4
    }

    pub fn size(&self) -> usize {
        self.payloads.size + self.records.size
    }

    fn is_live(&self, record: &JobRecord, now: Time) -> bool {
        record.ended + self.kept > now
    }

    pub fn with_id(&self, id: &str, now: Time) -> Result<Vec<JobRecord>> {
        let wanted = hash(id).to_le_bytes();
        let (hashes, _) = self.hashes.as_chunks();
        if !hashes.contains(&wanted) {
            return Ok(Vec::new());
        }
        let (payloads, records) = (self.payloads.unpack()?, self.records.unpack()?);
        let mut found = Vec::new();
        for ((record, payload), hash) in lines(&records).zip(lines(&payloads)).zip(hashes) {
            if *hash == wanted {
                found.push(read_record(record, payload)?);
            }
        }
        found.retain(|record| record.id == id && self.is_live(record, now));
        Ok(found)
    }

    pub fn matching(&self, search: &Search, now: Time) -> Result<Vec<JobRecord>> {
        let payloads = self.payloads.unpack()?;
        if !search.payloads.passes(&payloads) {
            return Ok(Vec::new());
        }
        let records = self.records.unpack()?;
        let may_match = |record: &[u8], payload: &[u8]| {
            search.names.passes(record)
                && (search.text.passes(payload) || search.text.passes(record))
        };
        if !may_match(&records, &payloads) {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for (record, payload) in lines(&records).zip(lines(&payloads)) {
            if search.payloads.passes(payload)
                && may_match(record, payload)
                && search.filter.matches_payload(serde_json::from_slice(payload).context(DAMAGED)?)
            {
                found.push(read_record(record, payload)?);
            }
        }
        found.retain(|record| self.is_live(record, now) && search.filter.matches(record.facts()));
        Ok(found)
    }
}
