//! How many jobs wait, for `status`. A count changes in the same commit as its pages.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::state::IndexEntry;
use super::{Line, Lines};
use crate::backend::{Range, Write};
use crate::engine::records::{Records, keys};
use crate::time::Time;

/// The most entries of the index that are read to find the oldest jobs.
const ENTRIES_READ: usize = 1000;

/// The jobs of one type that wait for one reason.
#[derive(Debug, Clone)]
pub struct Waiting {
    pub job: String,
    /// As [`Reason::name`] gives it.
    pub reason: String,
    pub dependency_tag: Option<String>,
    pub count: u64,
}

impl Lines {
    pub(super) fn count(&self, line: &Line, by: i64) -> Write {
        let key = keys::line_count(&line.job, &line.reason, self.shard());
        Write::add(key, [("jobs".into(), by)].into())
    }

    /// For each job type and reason: when the oldest job was due, as of its line's last look.
    pub async fn oldest(&self) -> Result<HashMap<(String, &'static str), Time>> {
        let mut index =
            self.records.scan::<IndexEntry>(keys::LINES, Range::default()).by(ENTRIES_READ);
        let mut oldest = HashMap::new();
        for entry in index.page().await? {
            let Some(due) = entry.oldest else { continue };
            let known =
                oldest.entry((entry.line.job.clone(), entry.line.reason.name())).or_insert(due);
            *known = due.min(*known);
        }
        Ok(oldest)
    }
}

pub async fn waiting(records: &Records) -> Result<Vec<Waiting>> {
    let mut sums = BTreeMap::<String, i64>::new();
    for (sort, counts) in records.counters(keys::LINE_COUNTS, Range::default()).await? {
        let (name, _shard) = sort.rsplit_once(' ').unwrap_or_default();
        *sums.entry(name.into()).or_default() += counts.values().sum::<i64>();
    }
    let describe = |(name, count): (String, i64)| {
        let mut parts = name.split(' ').map(str::to_owned);
        Some(Waiting {
            job: parts.next()?,
            reason: parts.next()?,
            dependency_tag: parts.next().filter(|tag| !tag.is_empty()),
            count: u64::try_from(count).ok().filter(|count| *count > 0)?,
        })
    };
    Ok(sums.into_iter().filter_map(describe).collect())
}
