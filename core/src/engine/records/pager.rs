//! Reads a range of records, a page at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::{Kept, PAGE, decode};
use crate::backend::{Range, Store};

/// Reads a range of any length in constant memory.
pub struct Pager<T> {
    store: Arc<dyn Store>,
    partition: String,
    range: Range,
    page: VecDeque<Kept<T>>,
    size: usize,
}

impl<T: DeserializeOwned> Pager<T> {
    pub(super) fn new(store: Arc<dyn Store>, partition: String, range: Range) -> Self {
        Self { store, partition, range, page: VecDeque::new(), size: PAGE }
    }

    pub fn by(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Empty only at the end.
    pub async fn page(&mut self) -> Result<Vec<Kept<T>>> {
        if !self.page.is_empty() {
            return Ok(std::mem::take(&mut self.page).into());
        }
        let page = self.store.scan(&self.partition, &self.range, self.size).await?;
        if let Some(last) = page.last() {
            *if self.range.backwards { &mut self.range.before } else { &mut self.range.after } =
                Some(last.sort.clone());
        }
        page.into_iter().map(decode).collect()
    }

    pub async fn next(&mut self) -> Result<Option<Kept<T>>> {
        if self.page.is_empty() {
            self.page = self.page().await?.into();
        }
        Ok(self.page.pop_front())
    }

    /// For a range that is known to be small.
    pub async fn all(mut self) -> Result<Vec<Kept<T>>> {
        let mut all = Vec::new();
        while let Some(kept) = self.next().await? {
            all.push(kept);
        }
        Ok(all)
    }
}
