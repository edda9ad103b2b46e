//! One budget for all of an instance's memories and tables.

use wasmtime::ResourceLimiter;

use crate::job::{Fault, Kind};
use crate::limits;

pub(super) struct Limiter {
    limit: usize,
    pub used: usize,
}

impl Limiter {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    /// Traps past the limit. A mere refusal would surface as whatever the plugin's allocator does.
    fn grow(&mut self, by: usize) -> wasmtime::Result<bool> {
        if self.used.saturating_add(by) > self.limit {
            let message = format!(
                "the job needs more than {} of memory; raise `memory`",
                limits::bytes(self.limit)
            );
            return Err(Fault::new(Kind::Memory, message).into());
        }
        self.used += by;
        Ok(true)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        own_most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted <= self.limit && own_most.is_some_and(|most| wanted > most) {
            return Ok(false);
        }
        self.grow(wanted - now)
    }

    fn table_growing(
        &mut self,
        now: usize,
        wanted: usize,
        own_most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted > limits::TABLE_ELEMENTS {
            let message = format!("a table may have at most {} elements", limits::TABLE_ELEMENTS);
            return Err(Fault::new(Kind::Memory, message).into());
        }
        if own_most.is_some_and(|most| wanted > most) {
            return Ok(false);
        }
        self.grow((wanted - now) * size_of::<usize>())
    }

    fn memories(&self) -> usize {
        limits::MEMORIES as usize
    }

    fn tables(&self) -> usize {
        limits::TABLES as usize
    }
}
