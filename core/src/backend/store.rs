//! Records in sorted partitions, changed by atomic conditional commits.
//! An expired record is absent, in reads and in conditions.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::ReleaseStore;
use crate::limits::MIB;
use crate::time::Time;

/// Both leave room under DynamoDB's 100 actions and 4 MB for splitting large values.
pub const COMMIT_WRITES: usize = 64;
pub const COMMIT_BYTES: usize = 3 * MIB + MIB / 2;
/// Every store but DynamoDB takes this many writes in a commit.
pub(super) const OWN_COMMIT_WRITES: usize = 512;
/// A scan ends with the record that takes it past this.
pub const SCAN_BYTES: usize = MIB;

/// A store that runs short of room may drop the records of partitions that start with this, those
/// with the lowest sort keys first.
pub const EXPENDABLE: &str = "history/";

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// Random for each write, so that it tells our own write from another's, even after a delete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(pub i64);

impl Version {
    pub fn fresh() -> Self {
        Self(rand::random())
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub sort: String,
    /// For a counter, its [`Counts`] as JSON.
    pub value: Vec<u8>,
    pub version: Version,
}

pub type Counts = BTreeMap<String, i64>;

#[derive(Debug, Clone)]
pub enum Op {
    Put {
        value: Vec<u8>,
        expires: Option<Time>,
    },
    Delete,
    /// Adds to a counter, which starts at zero. Counters take no condition, and a key is only
    /// ever used with one expiry.
    Add {
        counts: Counts,
        expires: Option<Time>,
    },
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Put { .. } => "put",
            Self::Delete => "delete",
            Self::Add { .. } => "add",
        }
    }

    /// The value, or the counts as JSON.
    pub fn content(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Put { value, .. } => value.into(),
            Self::Delete => Cow::default(),
            Self::Add { counts, .. } => {
                serde_json::to_vec(counts).expect("counts serialise").into()
            }
        }
    }

    pub fn expires(&self) -> Option<Time> {
        match self {
            Self::Put { expires, .. } | Self::Add { expires, .. } => *expires,
            Self::Delete => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Condition {
    Any,
    Absent,
    Is(Version),
}

impl Condition {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Absent => "absent",
            Self::Is(_) => "is",
        }
    }

    pub fn holds(self, found: Option<Version>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => found.is_none(),
            Self::Is(version) => found == Some(version),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Write {
    pub key: Key,
    pub op: Op,
    pub condition: Condition,
}

impl Write {
    pub fn put(key: Key, value: Vec<u8>) -> Self {
        Self { key, op: Op::Put { value, expires: None }, condition: Condition::Any }
    }

    pub fn delete(key: Key) -> Self {
        Self { key, op: Op::Delete, condition: Condition::Any }
    }

    pub fn add(key: Key, counts: Counts) -> Self {
        Self { key, op: Op::Add { counts, expires: None }, condition: Condition::Any }
    }

    pub fn when(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }

    pub fn until(mut self, time: impl Into<Option<Time>>) -> Self {
        if let Op::Put { expires, .. } | Op::Add { expires, .. } = &mut self.op {
            *expires = time.into();
        }
        self
    }

    pub fn size(&self) -> usize {
        match &self.op {
            Op::Put { value, .. } => value.len(),
            _ => 0,
        }
    }

    /// Holds every adapter to the same limits.
    pub(super) fn check(writes: &[Self], most: usize) -> Result<()> {
        ensure!(writes.len() <= most, "a commit has {} writes", writes.len());
        let size: usize = writes.iter().map(Self::size).sum();
        ensure!(size <= COMMIT_BYTES, "a commit has {size} bytes; the limit is {COMMIT_BYTES}");
        let mut keys = HashSet::with_capacity(writes.len());
        for Self { key, .. } in writes {
            ensure!(keys.insert(key), "a commit writes {key:?} twice");
            let fits = |part: &str| (1..=1024).contains(&part.len());
            ensure!(fits(&key.partition) && fits(&key.sort), "a key is empty or too long");
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub enum Commit {
    Done,
    /// Nothing was written. The conditions of the writes at these positions did not hold.
    Refused(Vec<usize>),
}

/// Sort keys strictly between two bounds, in byte order.
#[derive(Debug, Clone, Default)]
pub struct Range {
    pub after: Option<String>,
    pub before: Option<String>,
    /// From the last key to the first.
    pub backwards: bool,
}

impl Range {
    /// Where a listing goes on, or from its start.
    pub fn after(after: Option<String>) -> Self {
        Self { after, ..Self::default() }
    }

    /// With bounds that no key passes in place of those that are not set.
    pub fn bounds(&self) -> (String, String) {
        let last = || char::MAX.to_string().repeat(2);
        (self.after.clone().unwrap_or_default(), self.before.clone().unwrap_or_else(last))
    }

    /// Keys that are longer than `prefix` and start with it.
    pub fn prefix(prefix: &str) -> Self {
        Self {
            after: Some(prefix.into()),
            before: Some(format!("{prefix}{}", char::MAX)),
            backwards: false,
        }
    }
}

#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Sees every commit that has returned.
    async fn get(&self, key: &Key) -> Result<Option<Record>>;

    /// Up to `most` records. A page of large records ends early, so only an empty page says that
    /// there are no more.
    async fn scan(&self, partition: &str, range: &Range, most: usize) -> Result<Vec<Record>>;

    /// Applies all writes or none. After an `Err`, either may have happened.
    async fn commit(&self, writes: Vec<Write>) -> Result<Commit>;

    /// The same, but a power cut may undo it, unless a later write to the backend has returned.
    async fn commit_unsynced(&self, writes: Vec<Write>) -> Result<Commit> {
        self.commit(writes).await
    }

    /// How many writes a commit may have. It is never less than [`COMMIT_WRITES`].
    fn most_writes(&self) -> usize {
        COMMIT_WRITES
    }

    /// Where releases go unless the config names a place, if the store's server can guard them.
    fn releases(&self) -> Option<Arc<dyn ReleaseStore>> {
        None
    }
}
