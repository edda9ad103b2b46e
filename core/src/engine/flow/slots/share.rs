//! One process's share of a concurrency limit. A freed slot goes straight to a job that waits
//! here, so quick jobs do not wait for the store.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::Slot;
use crate::batcher::copy_error;
use crate::engine::flow::lines::LineState;
use crate::engine::flow::rate::Claim;
use crate::job::new_id;
use crate::time::{SECOND, Time};

/// How long a job waits in the process for a slot.
const LONGEST_WAIT: Duration = SECOND.saturating_mul(3);

/// Any number of newcomers may wait in the process while the slots get to them this soon. That spares
/// quick jobs the way through the line.
const SOON: Duration = Duration::from_millis(250);
/// With no slot freed for this long, the jobs are not quick, whatever the last ones were.
const STALLED: Duration = Duration::from_millis(50);

type Reply = oneshot::Sender<Result<Option<Slot>>>;

/// With the token of a slot, or with none.
pub(super) struct Answer {
    pub reply: Reply,
    pub token: Result<Option<String>>,
}

struct Waiter {
    reply: Reply,
    turn: Option<Time>,
    since: Instant,
}

pub(super) struct Share {
    /// Starts each of its tokens.
    name: String,
    most: usize,
    lease: Duration,
    /// The end of each lease, by its token.
    held: BTreeMap<String, Time>,
    with_priority: VecDeque<Waiter>,
    newcomers: VecDeque<Waiter>,
    /// As the store last had it: whether the limit is passed, as after it was lowered, and whether
    /// jobs are in its line or on their way from it.
    is_over_the_limit: bool,
    has_line: bool,
    hold: Option<Duration>,
    /// When a slot was last freed, or else when the share was made.
    moved: Instant,
    /// What the store has yet to hear.
    news: News,
    pub changed: Arc<Notify>,
}

#[derive(Default)]
struct News {
    /// Turns for which slots were exchanged.
    new_turns: Vec<Time>,
    used_turns: Vec<Time>,
    /// The sum and the number of the times for which slots were held.
    holds: (Duration, u32),
    /// A released job has waited in vain.
    lookahead_was_too_long: bool,
    has_freed: bool,
    /// Each is dropped once the store knows.
    listeners: Vec<oneshot::Sender<()>>,
}

/// What a share tells the store, and asks of it.
pub(super) struct Request {
    name: String,
    most: usize,
    lease: Duration,
    held: Vec<String>,
    /// The turn of each waiting job that has priority.
    with_priority: Vec<Option<Time>>,
    newcomers: usize,
    news: News,
    made: Instant,
}

pub(super) struct Granted {
    /// All of the share's leases, and which of them are new.
    leases: BTreeMap<String, Time>,
    new: Vec<String>,
    used_turns: Vec<Time>,
    is_over_the_limit: bool,
    has_jobs: bool,
    has_turns: bool,
}

impl Default for Share {
    fn default() -> Self {
        Self {
            name: new_id(),
            most: 0,
            lease: Duration::ZERO,
            held: BTreeMap::new(),
            with_priority: VecDeque::new(),
            newcomers: VecDeque::new(),
            is_over_the_limit: false,
            has_line: true,
            hold: None,
            moved: Instant::now(),
            news: News::default(),
            changed: Arc::default(),
        }
    }
}

impl Request {
    pub fn apply(&self, state: &mut LineState, now: Time) -> Granted {
        let LineState { head, holders, .. } = state;
        // This also frees what an earlier commit took, if its answer was lost.
        holders.0.retain(|token, _| {
            !token.starts_with(&self.name) || self.held.binary_search(token).is_ok()
        });
        for token in &self.held {
            let until = holders.0.entry(token.clone()).or_default();
            if *until - now < self.lease * 3 / 4 {
                *until = now + self.lease;
            }
        }
        self.news.new_turns.iter().for_each(|due| head.turns.give(*due));
        self.news.used_turns.iter().for_each(|due| head.turns.take_back(*due));
        let (sum, count) = self.news.holds;
        sum.checked_div(count).inspect(|hold| head.note_hold(*hold));
        if self.news.lookahead_was_too_long {
            head.note_hold(LONGEST_WAIT);
        }

        let free = self.most.saturating_sub(holders.count());
        let first = &self.with_priority[..free.min(self.with_priority.len())];
        let used_turns: Vec<_> = first.iter().flatten().copied().collect();
        used_turns.iter().for_each(|due| head.turns.take_back(*due));
        let left = free - first.len();
        let for_newcomers = if head.turns.are_overdue(now) {
            // The released jobs are stuck on their queue, and the slots should not stand idle.
            left
        } else if head.has_jobs {
            0
        } else {
            left.saturating_sub(head.turns.count())
        };
        let count = first.len() + for_newcomers.min(self.newcomers);
        let new: Vec<_> = (0..count)
            .map(|_| format!("{}-{:x}", self.name, crate::random::below(u32::MAX)))
            .collect();
        holders.0.extend(new.iter().map(|token| (token.clone(), now + self.lease)));

        let ours = holders.0.iter().filter(|(token, _)| token.starts_with(&self.name));
        Granted {
            leases: ours.map(|(token, until)| (token.clone(), *until)).collect(),
            new,
            used_turns,
            is_over_the_limit: holders.count() > self.most,
            has_jobs: head.has_jobs,
            has_turns: head.turns.count() > 0,
        }
    }
}

impl Share {
    pub fn ask(&mut self, claim: &Claim, most: usize, lease: Duration, reply: Reply) {
        self.most = most;
        self.lease = lease;
        let waiters =
            if claim.has_priority { &mut self.with_priority } else { &mut self.newcomers };
        waiters.push_back(Waiter { reply, turn: claim.turn, since: Instant::now() });
        self.changed.notify_one();
    }

    /// Returns the job that inherits the slot, if one does.
    pub fn free(
        &mut self,
        token: String,
        held_for: Duration,
        listener: Option<oneshot::Sender<()>>,
        now: Time,
    ) -> Option<Answer> {
        self.news.holds.0 += held_for;
        self.news.holds.1 += 1;
        self.hold = Some(held_for);
        self.moved = Instant::now();
        let is_fresh = self.held.get(&token).is_some_and(|until| *until - now > self.lease / 2);
        let may_pass_on = is_fresh && !self.is_over_the_limit && self.held.len() <= self.most;
        if may_pass_on && let Some(heir) = self.next_waiter(!self.has_line) {
            return Some(Answer { reply: heir, token: Ok(Some(token)) });
        }
        self.held.remove(&token);
        self.news.has_freed = true;
        self.news.listeners.extend(listener);
        self.changed.notify_one();
        None
    }

    pub fn exchange(&mut self, token: &str, due: Time, listener: oneshot::Sender<()>) {
        self.held.remove(token);
        self.news.new_turns.push(due);
        self.news.has_freed = true;
        self.news.listeners.push(listener);
        self.changed.notify_one();
    }

    fn next_waiter(&mut self, may_be_new: bool) -> Option<Reply> {
        let has_left = |waiter: &mut Waiter| waiter.reply.is_closed();
        while self.with_priority.pop_front_if(has_left).is_some() {}
        while self.newcomers.pop_front_if(has_left).is_some() {}
        let waiter = self
            .with_priority
            .pop_front()
            .or_else(|| self.newcomers.pop_front_if(|_| may_be_new))?;
        if let Some(turn) = waiter.turn {
            self.news.used_turns.push(turn);
            self.changed.notify_one();
        }
        Some(waiter.reply)
    }

    pub fn request(&mut self) -> Request {
        Request {
            name: self.name.clone(),
            most: self.most,
            lease: self.lease,
            held: self.held.keys().cloned().collect(),
            with_priority: self
                .with_priority
                .iter()
                .take(self.most)
                .map(|waiter| waiter.turn)
                .collect(),
            newcomers: self.newcomers.len(),
            news: std::mem::take(&mut self.news),
            made: Instant::now(),
        }
    }

    /// Takes in the store's answer, and says which jobs need wait no longer.
    pub fn settle(&mut self, request: &Request, granted: Result<Granted>) -> Vec<Answer> {
        let granted = match granted {
            Ok(granted) => granted,
            Err(error) => {
                let waiters = self.with_priority.drain(..).chain(self.newcomers.drain(..));
                return waiters
                    .map(|waiter| Answer { reply: waiter.reply, token: Err(copy_error(&error)) })
                    .collect();
            }
        };
        self.is_over_the_limit = granted.is_over_the_limit;
        self.has_line = granted.has_jobs || granted.has_turns;
        for (token, until) in &mut self.held {
            *until = granted.leases[token];
        }
        let mut answers = Vec::new();
        for token in granted.new {
            let Some(reply) = self.next_waiter(true) else {
                // Its job has inherited another slot meanwhile. The next request frees this one.
                self.news.has_freed = true;
                break;
            };
            self.held.insert(token.clone(), granted.leases[&token]);
            answers.push(Answer { reply, token: Ok(Some(token)) });
        }
        // The store has taken these back already.
        for turn in granted.used_turns {
            let place = self.news.used_turns.iter().position(|used| *used == turn);
            place.map(|place| self.news.used_turns.swap_remove(place));
        }

        let has_waited_enough = |waiter: &mut Waiter| waiter.since.elapsed() >= LONGEST_WAIT;
        let mut refused = Vec::new();
        while let Some(waiter) = self.with_priority.pop_front_if(has_waited_enough) {
            self.news.lookahead_was_too_long |= waiter.turn.is_some();
            refused.push(waiter);
        }
        // Newcomers go behind a line. A few may wait here while there is none.
        let must_join = |waiter: &mut Waiter| {
            granted.has_jobs && waiter.since <= request.made || has_waited_enough(waiter)
        };
        refused.extend(std::iter::from_fn(|| self.newcomers.pop_front_if(must_join)));
        if !self.is_turning_over_quickly() {
            let room = self.newcomers.len().min(4 * self.most + 16);
            refused.extend(self.newcomers.drain(room..));
        }
        answers.extend(
            refused.into_iter().map(|waiter| Answer { reply: waiter.reply, token: Ok(None) }),
        );
        answers
    }

    fn is_turning_over_quickly(&self) -> bool {
        let is_soon = |first: &Waiter| first.since.elapsed() < SOON;
        self.moved.elapsed() < STALLED && self.newcomers.front().is_none_or(is_soon)
    }

    /// How long the store may be left alone if nothing happens here. `None` once the share is unused.
    pub fn rest(&self, metered: bool) -> Option<Duration> {
        let News { used_turns, has_freed, lookahead_was_too_long, .. } = &self.news;
        if !used_turns.is_empty() || *has_freed || *lookahead_was_too_long {
            return Some(Duration::ZERO);
        }
        if self.with_priority.is_empty() && self.newcomers.is_empty() {
            return (!self.held.is_empty()).then_some(self.lease / 3);
        }
        // Only a look at the store shows a slot that another process has freed.
        let soonest = if metered { SECOND / 40 } else { SECOND / 500 };
        let waited = self
            .with_priority
            .front()
            .or(self.newcomers.front())
            .map(|waiter| waiter.since.elapsed());
        let expected = self.hold.into_iter().chain(waited).min().unwrap_or_default();
        Some((expected / 8).clamp(soonest, SECOND / 4))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::flow::Line;
    use crate::job::{Reason, json};

    const LEASE: Duration = SECOND.saturating_mul(30);

    /// Asks the store, and returns how many jobs must join the line.
    fn refusals(share: &mut Share, state: &mut LineState) -> usize {
        let request = share.request();
        let granted = request.apply(state, Time::default());
        let answers = share.settle(&request, Ok(granted));
        answers.iter().filter(|answer| matches!(answer.token, Ok(None))).count()
    }

    #[tokio::test(start_paused = true)]
    async fn many_wait_in_the_process_only_while_the_slots_get_to_them_soon() {
        // The first stalls at once. The second keeps moving, but too slowly for a thousand.
        for (step, steps) in [(STALLED, 1), (SOON / 10, 10)] {
            let (mut share, mut state) = (Share::default(), LineState::default());
            let line = Line::new("a", Reason::of_concurrency(None, &json(&())));
            let claim = Claim { line, has_priority: false, turn: None };
            let (replies, _waiting): (Vec<_>, Vec<_>) =
                (0..1000).map(|_| oneshot::channel()).unzip();
            replies.into_iter().for_each(|reply| share.ask(&claim, 1, LEASE, reply));
            for _ in 0..steps {
                let token = share.held.keys().next().cloned();
                token.map(|token| share.free(token, step, None, Time::default()).unwrap());
                assert_eq!(refusals(&mut share, &mut state), 0);
                tokio::time::advance(step).await;
            }
            assert_eq!(refusals(&mut share, &mut state), 1000 - steps - 20);
        }
    }
}
