//! The tick's care for batches. It costs the same however many there are.

use anyhow::Result;
use futures::future::try_join_all;

use super::{Batches, member_partitions};
use crate::backend::{Key, Range, Write};
use crate::engine::records::{keys, put};
use crate::limits;
use crate::time::Time;

/// A batch is completed by its last member. Rechecks only catch one whose completion was lost.
const RECHECKS_A_TICK: usize = 4;
const REMOVALS_A_TICK: usize = 50;
/// A large batch takes several ticks.
const RECORDS_A_TICK: usize = 10_000;

impl Batches {
    pub async fn tend(&self) -> Result<()> {
        tokio::try_join!(self.recheck_some(), self.remove_some()).map(drop)
    }

    async fn recheck_some(&self) -> Result<()> {
        let unfinished = |after| {
            self.records
                .scan::<()>(keys::UNFINISHED_BATCHES, Range::after(after))
                .by(RECHECKS_A_TICK)
        };
        let mut some = unfinished(None).page().await?;
        if some.len() == RECHECKS_A_TICK {
            let key = keys::batch_recheck();
            if let Some(after) =
                self.records.get::<Option<String>>(&key).await?.and_then(|kept| kept.value)
            {
                some = unfinished(Some(after)).page().await?;
            }
            self.records.write([put(key, &some.last().map(|last| &last.sort))]).await?;
        }
        try_join_all(some.iter().map(|batch| self.complete(&batch.sort))).await.map(drop)
    }

    async fn remove_some(&self) -> Result<()> {
        let due = Range { before: Some(self.records.now().sortable()), ..Range::default() };
        let mut budget = RECORDS_A_TICK;
        for name in self
            .records
            .scan::<String>(keys::FINISHED_BATCHES, due)
            .by(REMOVALS_A_TICK)
            .page()
            .await?
        {
            self.remove(&name, Key::new(keys::FINISHED_BATCHES, &name.sort), &mut budget).await?;
            if budget == 0 {
                break;
            }
        }
        Ok(())
    }

    pub async fn forget(&self, name: &str, completed: Time) -> Result<()> {
        let mut budget = usize::MAX;
        self.remove(name, keys::batch_removal(name, completed + limits::BATCHES_KEPT), &mut budget)
            .await
    }

    /// Stops once it has used up its `budget` of records.
    async fn remove(&self, name: &str, entry: Key, budget: &mut usize) -> Result<()> {
        for partition in
            member_partitions(name).chain(super::count::partitions(name)).collect::<Vec<_>>()
        {
            loop {
                let page = self.records.store.scan(&partition, &Range::default(), 500).await?;
                if page.is_empty() {
                    break;
                }
                if *budget == 0 {
                    return Ok(());
                }
                *budget = budget.saturating_sub(page.len());
                let deletes: Vec<_> = page
                    .into_iter()
                    .map(|record| Write::delete(Key::new(&partition, record.sort)))
                    .collect();
                self.records.write(deletes).await?;
            }
        }
        self.records
            .write([keys::batch(name), keys::switch("cancelled", name), entry].map(Write::delete))
            .await
    }
}
