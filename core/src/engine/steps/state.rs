//! Where a job's steps stand: what its journal's entries add up to.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::entry::{Entry, Fact, Lease, Rank, WaitEnd};
use super::held::Held;
use crate::job::{Awaited, Json, Subject, Wait, WaitRequest};
use crate::time::Time;

pub struct DoneStep {
    pub result: Json,
    pub millis: Option<u64>,
    pub ended: Time,
    /// Of its entry.
    pub position: u32,
}

pub struct WaitStep {
    pub wait: Wait,
    pub end: Option<(Time, WaitEnd)>,
    /// Of the entry that began it.
    pub position: u32,
}

/// What waits that are alike have in common. Each kind has names of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum WaitName {
    Sleep(String),
    Event(String, String),
    Call(String),
}

impl WaitName {
    pub fn asked(request: &WaitRequest) -> Self {
        let name = request.name.to_owned();
        match request.subject {
            Subject::Time => Self::Sleep(name),
            Subject::Event { key } => Self::Event(name, key.into()),
            Subject::Children { .. } => Self::Call(name),
        }
    }

    fn of(wait: &Wait) -> Self {
        let name = wait.name.clone();
        match &wait.on {
            Awaited::Time => Self::Sleep(name),
            Awaited::Event(subscription) => Self::Event(name, subscription.key.clone()),
            Awaited::Children(_) => Self::Call(name),
        }
    }
}

#[derive(Default)]
pub struct JournalState {
    /// The writer of the first entry, and when the job was first accepted.
    pub origin: Option<(u64, Time)>,
    pub done: HashMap<String, DoneStep>,
    /// By name and number, in the order in which they began.
    pub waits: IndexMap<(WaitName, u32), WaitStep>,
    /// The size of all results.
    pub bytes: usize,

    /// What finished steps have enqueued, and nobody has sent.
    pub held: Vec<Held>,
    /// The parts of a step that is not done yet.
    arriving: Vec<Held>,
    /// The ids of the follow-ups that suspensions have sent.
    pub sent_jobs: IndexSet<String>,
    /// The same for events, and for batches that were opened or sealed.
    pub sent_others: HashSet<String>,

    /// That of the attempt which has the journal now.
    pub lease: Option<Lease>,
    /// That of the last attempt to take the journal.
    pub rank: Rank,
    /// The attempts of that run which had failed before a step was last finished or begun.
    pub renewed: u32,
    /// Whether the newest step is the last of `waits`.
    ends_with_wait: bool,
    /// That step is a call that has failed, and a retry of the job is to make it again.
    pub reopens_call: bool,

    pub is_asleep: bool,
    /// What the job's current message says, as [`RunnerState::resumed`](crate::job::RunnerState).
    pub resumed: u32,
    /// The job has been suspended and has not ended, so its entries do not expire.
    pub is_lasting: bool,
    pub ended: Option<Time>,
}

impl JournalState {
    pub fn count(&self) -> usize {
        self.done.len() + self.waits.len()
    }

    /// The newest step, if it is a call that ended without all of its results.
    pub fn failed_call(&self) -> Option<&WaitStep> {
        let (_, last) = self.waits.last().filter(|_| self.ends_with_wait)?;
        let Some((_, WaitEnd::Children { unsuccessful })) = &last.end else { return None };
        (!unsuccessful.is_empty()).then_some(last)
    }

    pub fn apply(&mut self, position: u32, Entry { by, at, fact }: Entry) {
        match fact {
            Fact::Began(lease) => self.begin(by, at, lease),
            Fact::Held(part) => self.arriving.push(part),
            Fact::Done { name, millis, result } => {
                self.held.append(&mut self.arriving);
                self.bytes += result.get().len();
                self.done.insert(name, DoneStep { result, millis, ended: at, position });
                // A step from before the journal is no news.
                if millis.is_some() {
                    self.note_progress(false);
                }
            }
            Fact::Sent { jobs, others } => {
                self.held.clear();
                self.sent_jobs.extend(jobs);
                self.sent_others.extend(others);
            }
            Fact::Waits { wait, suspends } => {
                let name = (WaitName::of(&wait), wait.number);
                self.waits.insert(name, WaitStep { wait, end: None, position });
                self.note_progress(true);
                if suspends {
                    self.is_asleep = true;
                    self.is_lasting = true;
                    self.ended = None;
                    self.lease = None;
                }
            }
            Fact::Woke(end) => self.wake(position, at, end),
            // The handler has dealt with that wait's answer, so a retry must get the same.
            Fact::Tried { .. } => {
                self.ends_with_wait = false;
                self.reopens_call = false;
            }
            Fact::Stopped => self.lease = None,
            Fact::Ended => {
                self.held.clear();
                self.lease = None;
                self.is_lasting = false;
                self.ended = Some(at);
            }
        }
    }

    fn begin(&mut self, by: u64, at: Time, lease: Lease) {
        if lease.afresh {
            *self = Self::default();
        }
        // The producer's clock may be ahead of ours.
        self.origin.get_or_insert((by, lease.accepted.min(at)));
        self.arriving.clear();
        if lease.rank.run > self.rank.run {
            self.renewed = 0;
            self.reopens_call = self.failed_call().is_some();
        }
        self.rank = lease.rank;
        self.lease = Some(lease);
    }

    fn note_progress(&mut self, is_wait: bool) {
        self.renewed = self.rank.attempts;
        self.ends_with_wait = is_wait;
        self.reopens_call = false;
    }

    fn wake(&mut self, position: u32, at: Time, end: WaitEnd) {
        if let WaitEnd::Event { payload, .. } = &end {
            self.bytes += payload.get().len();
        }
        if let Some((_, step)) = self.waits.last_mut() {
            step.end = Some((at, end));
        }
        if std::mem::take(&mut self.is_asleep) {
            self.resumed = position + 1;
        }
    }
}
