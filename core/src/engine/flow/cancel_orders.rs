//! Standing orders to cancel jobs. Admission checks them as it checks a pause, so they reach jobs
//! that nobody can see, such as those on SQS.
//!
//! An order matches only jobs that were accepted before it. A switch says when the orders have
//! changed, so a worker reads them only then.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::backend::{Key, Range, Write};
use crate::engine::records::{Records, keys, put};
use crate::job::{Envelope, Facts, JobFilter, State, new_id};
use crate::time::Time;

pub(super) const SWITCH: &str = "cancel-orders";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CancelOrder {
    pub before: Time,
    pub target: Target,
    /// The ids of the jobs that were running, if it is only for those that waited.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub spared: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Ids(Vec<String>),
    /// Its state, if it has one, is `waiting`.
    Filter(Box<JobFilter>),
}

impl CancelOrder {
    pub fn new(target: Target, before: Time) -> Self {
        Self { before, target, spared: BTreeSet::new() }
    }

    pub fn key(id: &str) -> Key {
        Key::new(keys::CANCEL_ORDERS, id)
    }

    /// An order for the jobs that were waiting spares those that were not, as far as a job can tell.
    pub fn takes(&self, job: &Envelope, is_running: bool) -> bool {
        let state = match () {
            () if is_running || self.spared.contains(&job.id) => State::Running,
            () if job.spent_attempts() > 0 => State::Retrying,
            () if job.due_since() > self.before => State::Scheduled,
            () => State::Waiting,
        };
        job.accepted() <= self.before
            && match &self.target {
                Target::Ids(ids) => ids.contains(&job.id),
                Target::Filter(filter) => filter.matches(Facts::of(job, state)),
            }
    }

    /// Tells workers of a change, in the commit that makes it.
    pub fn announcement() -> Write {
        put(Self::switch(), &new_id())
    }

    pub fn switch() -> Key {
        keys::switch(SWITCH, "all")
    }
}

#[derive(Default)]
pub struct CancelOrders {
    /// The switch's value when they were read.
    pub(super) version: String,
    pub count: usize,
    by_id: HashMap<String, Time>,
    filters: Vec<CancelOrder>,
}

impl CancelOrders {
    pub(super) async fn read(records: &Records, version: String) -> Result<Self> {
        let mut orders = Self { version, ..Self::default() };
        let mut all = records.scan::<CancelOrder>(keys::CANCEL_ORDERS, Range::default());
        while let Some(order) = all.next().await? {
            orders.count += 1;
            let Target::Ids(ids) = &order.target else {
                orders.filters.push(order.value);
                continue;
            };
            for id in ids {
                let before = orders.by_id.entry(id.clone()).or_default();
                *before = order.before.max(*before);
            }
        }
        Ok(orders)
    }

    pub fn cancel(&self, job: &Envelope, is_running: bool) -> bool {
        if self.count == 0 {
            return false;
        }
        self.by_id.get(&job.id).is_some_and(|before| job.accepted() <= *before)
            || self.filters.iter().any(|order| order.takes(job, is_running))
    }
}
