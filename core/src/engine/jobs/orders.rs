//! Places standing orders, and sees each one through.
//!
//! For a few seconds after an order, a worker that has not read it may still put a matching job in a
//! line or on a list. So each order gets a later pass, which also finishes for a process that died.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::cancel::live_runs;
use super::found::Found;
use super::{Jobs, LiveOutcomes};
use crate::backend::{Key, Range, Write};
use crate::engine::flow::{CANCELLED, CancelOrder, Target};
use crate::engine::records::{Kept, keys, put, unchanged};
use crate::job::{JobFilter, State, new_id};
use crate::limits;
use crate::time::{SECOND, Time};

const RECHECK_AFTER: Duration = SECOND.saturating_mul(15);

#[derive(Debug, thiserror::Error)]
#[error(
    "{} orders to cancel jobs are standing, which is the limit; each lasts 14 days, and one order can name many ids or a filter",
    limits::CANCEL_ORDERS
)]
pub struct TooManyOrders;

impl Jobs {
    fn recheck_later(&self, order: &str) -> Write {
        put(Key::new(keys::CANCEL_RECHECKS, order), &(self.records.now() + RECHECK_AFTER))
    }

    /// Returns the order's id.
    pub(super) async fn place_order(&self, order: CancelOrder) -> Result<String> {
        ensure!(self.switchboard.read().await?.orders.count < limits::CANCEL_ORDERS, TooManyOrders);
        let id = new_id();
        let order = put(CancelOrder::key(&id), &order);
        self.records
            .commit(vec![order, CancelOrder::announcement(), self.recheck_later(&id)])
            .await?;
        self.switchboard.forget();
        Ok(id)
    }

    /// Keeps others from making the order's next pass while `pass` goes on.
    pub(super) async fn holding_back_recheck(
        &self,
        order: &str,
        pass: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let hold_back = async {
            loop {
                tokio::time::sleep(RECHECK_AFTER / 3).await;
                // If this fails, two passes only share the work.
                let _ = self.records.write([self.recheck_later(order)]).await;
            }
        };
        tokio::select! {
            biased;
            passed = pass => passed,
            never = hold_back => never,
        }
    }

    /// Makes the passes that are due.
    pub async fn recheck_orders(&self) -> Result<()> {
        let mut rechecks = self.records.scan::<Time>(keys::CANCEL_RECHECKS, Range::default());
        while let Some(due) = rechecks.next().await? {
            let now = self.records.now();
            // A time too far ahead was written by a clock that was wrong.
            if due.value > now && due.value - now <= 4 * RECHECK_AFTER {
                continue;
            }
            if self
                .records
                .commit(vec![self.recheck_later(&due.sort).when(unchanged(Some(&due)))])
                .await?
            {
                self.holding_back_recheck(&due.sort, Box::pin(self.recheck(&due.sort))).await?;
            }
        }
        Ok(())
    }

    async fn recheck(&self, id: &str) -> Result<()> {
        let done = Write::delete(Key::new(keys::CANCEL_RECHECKS, id));
        let Some(order) = self.records.get::<CancelOrder>(&CancelOrder::key(id)).await? else {
            return self.records.write([done]).await;
        };
        // This pass could not reach those, and once they are sorted they may wait for years.
        if self.inboxes.may_hold(order.before).await? {
            return Ok(());
        }
        let scene = self.scene().await?;
        let outcomes = LiveOutcomes::default();
        let is_meant = |found: &Found| {
            found.envelope().is_some_and(|job| order.takes(job, found.state() == State::Running))
        };
        match &order.target {
            Target::Filter(filter) => {
                let filter = JobFilter { state: None, ..(**filter).clone() };
                self.cancel_each(&scene, &filter, is_meant, &outcomes).await?;
            }
            Target::Ids(ids) => {
                let live = self.trace(&scene, ids).await?.into_iter().flat_map(live_runs);
                let steered = self.cancel_found(live.filter(is_meant).collect(), CANCELLED).await?;
                steered.into_iter().for_each(|steered| outcomes.lock().add(steered));
            }
        }
        if outcomes.lock().stopping > 0 {
            return Ok(());
        }
        // What is left is on SQS, which drops it in the end.
        let until = self.records.now() + limits::DLQ_RETENTION;
        self.records
            .commit(vec![put(CancelOrder::key(id), &order.value).until(until), done])
            .await?;
        self.let_switch_expire(until).await
    }

    /// The switch costs every worker a read, so it goes with the last order.
    async fn let_switch_expire(&self, until: Time) -> Result<()> {
        let switch: Option<Kept<String>> = self.records.get(&CancelOrder::switch()).await?;
        if self.records.store.scan(keys::CANCEL_RECHECKS, &Range::default(), 1).await?.is_empty() {
            let expiring =
                CancelOrder::announcement().until(until).when(unchanged(switch.as_ref()));
            self.records.commit(vec![expiring]).await?;
        }
        Ok(())
    }
}
