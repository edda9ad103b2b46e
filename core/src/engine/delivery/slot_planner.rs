//! Says who is owed the next free slot: queues by their weights, job types in turn within a queue,
//! and tenants in turn within a type. It is pure.

use std::collections::{HashMap, VecDeque};

use crate::backend::FairGroup;

pub(super) struct SlotPlanner<T> {
    queues: Vec<QueueTurns<T>>,
    /// The `progress` of the queue that was served last.
    progress: f64,
    served: u64,
}

struct QueueTurns<T> {
    weight: u32,
    /// Slots given, over the weight. The queue that has had least goes next.
    progress: f64,
    waiting: usize,
    types: Vec<TypeTurns<T>>,
}

struct TypeTurns<T> {
    job_type: u32,
    last_served: u64,
    /// The tenants that have someone waiting, in turn.
    tenants: VecDeque<Option<u64>>,
    waiting: HashMap<Option<u64>, VecDeque<T>>,
}

impl<T> SlotPlanner<T> {
    pub fn new(weights: impl IntoIterator<Item = u32>) -> Self {
        let queue = |weight| QueueTurns { weight, progress: 0.0, waiting: 0, types: Vec::new() };
        Self { queues: weights.into_iter().map(queue).collect(), progress: 0.0, served: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.waiting == 0)
    }

    /// `queue` is its place among the weights.
    pub fn push(&mut self, queue: usize, group: FairGroup, waiter: T) {
        let queue = &mut self.queues[queue];
        // A queue earns no credit while nothing of it waits.
        if queue.waiting == 0 {
            queue.progress = queue.progress.max(self.progress);
        }
        queue.waiting += 1;
        let known = queue.types.iter().position(|turns| turns.job_type == group.job_type);
        let place = known.unwrap_or_else(|| {
            queue.types.push(TypeTurns {
                job_type: group.job_type,
                last_served: 0,
                tenants: VecDeque::new(),
                waiting: HashMap::new(),
            });
            queue.types.len() - 1
        });
        let turns = &mut queue.types[place];
        let waiting = turns.waiting.entry(group.tenant).or_default();
        if waiting.is_empty() {
            turns.tenants.push_back(group.tenant);
        }
        waiting.push_back(waiter);
    }

    pub fn pop(&mut self) -> Option<T> {
        let queues = self.queues.iter_mut().filter(|queue| queue.waiting > 0);
        let queue = queues.min_by(|a, b| a.progress.total_cmp(&b.progress))?;
        self.progress = queue.progress;
        queue.progress += 1.0 / f64::from(queue.weight);
        queue.waiting -= 1;

        let types = queue.types.iter_mut().filter(|turns| !turns.tenants.is_empty());
        let turns = types.min_by_key(|turns| turns.last_served)?;
        self.served += 1;
        turns.last_served = self.served;

        let tenant = turns.tenants.pop_front()?;
        let waiting = turns.waiting.get_mut(&tenant)?;
        let waiter = waiting.pop_front();
        if waiting.is_empty() {
            turns.waiting.remove(&tenant);
        } else {
            turns.tenants.push_back(tenant);
        }
        waiter
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(job_type: u32, tenant: u64) -> FairGroup {
        FairGroup { job_type, tenant: Some(tenant), has_waited: false }
    }

    fn take(planner: &mut SlotPlanner<char>, count: usize) -> String {
        (0..count).filter_map(|_| planner.pop()).collect()
    }

    #[test]
    fn a_new_type_goes_next_and_tenants_take_turns_within_theirs() {
        let mut planner = SlotPlanner::new([1]);
        (0..9).for_each(|_| planner.push(0, group(1, 1), 'a'));
        assert_eq!(take(&mut planner, 2), "aa");
        (0..2).for_each(|_| planner.push(0, group(1, 2), 'b'));
        (0..3).for_each(|_| planner.push(0, group(2, 1), 'x'));
        assert_eq!(take(&mut planner, 20), "xaxbxabaaaaa");
        assert!(planner.is_empty());
    }

    #[test]
    fn queues_share_by_weight_and_earn_nothing_while_they_are_idle() {
        let mut planner = SlotPlanner::new([1, 4]);
        (0..200).for_each(|_| planner.push(0, group(1, 1), 'l'));
        take(&mut planner, 100);
        (0..200).for_each(|_| planner.push(1, group(2, 1), 'H'));
        assert_eq!(take(&mut planner, 50).matches('l').count(), 10);
    }
}
