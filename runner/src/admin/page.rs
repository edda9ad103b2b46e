//! Pages of a list, and the cursors that lead from one to the next.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Result};
use crate::engine::{Mark, Stretch};
use crate::limits;

const USUAL: usize = 50;

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items in the page. The default is 50.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next` of the page before, with the same filter.
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null at the end. A search that has not finished gives one with few items, or with none.
    #[schema(required)]
    pub next: Option<String>,
}

pub(super) fn no_such_page() -> Error {
    Error::NotFound("this cursor is not of this list; start again without it".into())
}

impl Paging {
    pub fn after(cursor: Option<String>) -> Self {
        Self { limit: None, cursor }
    }

    pub(super) fn limit(&self) -> Result<usize> {
        let limit =
            Some(self.limit.unwrap_or(USUAL)).filter(|limit| (1..=limits::PAGE).contains(limit));
        limit.ok_or_else(|| Error::Invalid(format!("`limit` must be 1 to {}", limits::PAGE)))
    }

    pub(super) fn cursor<C: DeserializeOwned>(&self) -> Result<Option<C>> {
        let read =
            |text: &String| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok();
        self.cursor.as_ref().map(|text| read(text).ok_or_else(no_such_page)).transpose()
    }

    pub(super) fn mark(&self) -> Result<Mark> {
        Ok(self.cursor()?.unwrap_or_default())
    }

    pub(super) fn page_of<T>(&self, stretch: Stretch<T>) -> Result<Page<T>> {
        let (items, next) = stretch.into_page(self.limit()?);
        Ok(Page::new(items, next))
    }
}

impl<T> Page<T> {
    pub(super) fn new(items: Vec<T>, next: Option<impl Serialize>) -> Self {
        let encode = |cursor| BASE64_URL_SAFE_NO_PAD.encode(crate::job::json(&cursor).get());
        Self { items, next: next.map(encode) }
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(change).collect(), next: self.next }
    }
}
