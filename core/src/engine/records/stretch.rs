//! Lists records in another order than that of their keys, in bounded time and memory.
//!
//! A *stretch* of keys is read whole and then sorted. So a list that fits one stretch is in exact
//! order, and a longer one is in order within each stretch.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Kept, PAGE, Records, decode};
use crate::backend::Range;
use crate::job::Sieve;
use crate::limits::MIB;

/// One stretch looks at no more than this, however little of it is wanted.
const MOST_SEEN: usize = 100_000;
const MOST_BYTES: usize = 32 * MIB;

/// Where a list goes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// The stretch starts below this key.
    #[serde(rename = "b", skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// Its last key, once it has been read. With `shown` and without this, it runs to the end.
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
    /// The items of this rank and above have been shown.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

impl Mark {
    pub fn below(key: String) -> Self {
        Self { before: Some(key), ..Self::default() }
    }

    pub fn is_to_come(&self, rank: &str) -> bool {
        self.shown.as_deref().is_none_or(|shown| rank < shown)
    }
}

pub struct Stretch<T> {
    /// With their ranks, from the highest.
    pub items: Vec<(String, T)>,
    /// Where it was read.
    pub mark: Mark,
    /// `None` at the end of the list.
    pub next: Option<Mark>,
}

impl<T> Stretch<T> {
    /// `end` is the last key that was read, unless there is none beyond it.
    pub fn new(mut items: Vec<(String, T)>, mark: &Mark, end: Option<String>) -> Self {
        items.retain(|(rank, _)| mark.is_to_come(rank));
        items.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        Self { items, next: end.clone().map(Mark::below), mark: Mark { end, ..mark.clone() } }
    }

    /// Its first `most` items, and where the list goes on after them.
    pub fn into_page(mut self, most: usize) -> (Vec<T>, Option<Mark>) {
        if self.items.len() > most {
            self.items.truncate(most);
            let shown = self.items.last().map(|(rank, _)| rank.clone());
            self.next = Some(Mark { shown, ..self.mark });
        }
        (self.items.into_iter().map(|(_, item)| item).collect(), self.next)
    }
}

/// Which records to read.
pub struct StretchOf<'a> {
    pub partition: &'a str,
    pub mark: &'a Mark,
    pub sieve: &'a Sieve,
    /// About how many may pass the sieve.
    pub size: usize,
}

impl Records {
    /// `rank` gives the item for each record that is wanted, and its rank, which must be unique.
    pub async fn stretch<R: DeserializeOwned, T>(
        &self,
        StretchOf { partition, mark, sieve, size }: StretchOf<'_>,
        mut rank: impl FnMut(Kept<R>) -> Option<(String, T)>,
    ) -> Result<Stretch<T>> {
        let mut range = Range { after: None, before: mark.before.clone(), backwards: true };
        let mut items = Vec::new();
        let (mut seen, mut passed, mut bytes) = (0, 0, 0);
        // Where every record passes, one small read is enough.
        let mut most = (size + 1).min(4 * PAGE);
        loop {
            let page = self.store.scan(partition, &range, most).await?;
            most = 4 * PAGE;
            let Some(last) = page.last() else { return Ok(Stretch::new(items, mark, None)) };
            range.before = Some(last.sort.clone());
            for record in page {
                if mark.end.as_ref().is_some_and(|end| record.sort < *end) {
                    return Ok(Stretch::new(items, mark, mark.end.clone()));
                }
                seen += 1;
                bytes += record.value.len();
                if sieve.passes(&record.value) {
                    passed += 1;
                    items.extend(rank(decode(record)?));
                }
            }
            // A stretch that has been shown in part keeps its bounds, or some items would be missed.
            let is_full =
                passed > size || seen >= (10 * size).min(MOST_SEEN) || bytes >= MOST_BYTES;
            if is_full && mark.shown.is_none() || seen >= 2 * MOST_SEEN || bytes >= 2 * MOST_BYTES {
                return Ok(Stretch::new(items, mark, range.before));
            }
        }
    }
}
