//! One attempt's use of its job's journal. A job that has no steps never reads or writes one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use tokio::sync::Mutex;

use super::calls::{new_call, reopened_call};
use super::entry::{Fact, Lease, Rank, WaitEnd};
use super::events::next_event;
use super::held::{self, Held};
use super::journal::{Fenced, Journal, Journals};
use super::state::{WaitName, WaitStep};
use super::taken::Taken;
use crate::engine::payloads::{BlobGone, Holder, NowhereToStore, Payloads, size_once_stored};
use crate::engine::ports::{Interruption, Steps};
use crate::engine::records::{Contention, Records};
use crate::job::{
    Awaited, Effects, Envelope, Fault, Kind, Subject, Subscription, Suspension, Wait, WaitRequest,
};
use crate::limits;
use crate::time::{MINUTE, SECOND, Time};

/// A holder that could not let go, since the store was down, delays its job by no more than this.
const LONGEST_LEASE: Duration = MINUTE.saturating_mul(15);

/// Why a delivery may not use the journal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Displacement {
    /// The job has been suspended since the message was sent, so the message is not needed.
    Stale,
    /// Another delivery runs the job. It may yet be lost, so this one must come back.
    Busy,
}

pub struct Session {
    records: Records,
    payloads: Payloads,
    job: Arc<Envelope>,
    timeout: Duration,
    /// A FIFO group has one delivery at a time, so any other holder is gone.
    is_alone: bool,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    open: Option<Box<Open>>,
    displaced: Option<Displacement>,
    /// A wait could not be begun or looked up.
    met_outage: bool,
}

struct Open {
    journal: Journal,
    /// The position of this attempt's first entry.
    start: u32,
    /// When each running `once` step began.
    running: HashMap<String, Time>,
    /// The `once` step that it has begun since its last wait, if that is not done.
    tried: Option<String>,
    /// How often the attempt has come to each wait.
    visits: HashMap<WaitName, u32>,
}

fn refused(message: String) -> Interruption {
    Interruption::Refused(Fault::new(Kind::Permanent, message))
}

impl Inner {
    fn displace(&mut self, why: Displacement) -> Interruption {
        self.open = None;
        self.displaced = Some(why);
        Interruption::Displaced
    }

    fn check(&mut self, flushed: Result<(), Fenced>) -> Result<(), Interruption> {
        flushed.map_err(|Fenced| self.displace(Displacement::Busy))
    }
}

impl Open {
    fn check_room(&self, is_wait: bool) -> Result<(), Interruption> {
        let state = &self.journal.state;
        let too_much = match () {
            () if state.count() >= limits::STEPS => format!("{} steps", limits::STEPS),
            () if is_wait && state.waits.len() >= limits::WAITS => {
                format!("{} waits", limits::WAITS)
            }
            () if state.bytes > limits::JOURNAL => {
                format!("{} of results in its steps", limits::bytes(limits::JOURNAL))
            }
            () => return Ok(()),
        };
        Err(refused(format!(
            "the job has {too_much}, which is the limit; enqueue a new job for the rest of the work"
        )))
    }

    fn answer(&self, wait: &Wait, end: &WaitEnd) -> String {
        match (&wait.on, end) {
            (_, WaitEnd::Event { payload, .. }) => format!("[{payload}]"),
            (Awaited::Children(call), WaitEnd::Children { unsuccessful }) => {
                crate::job::json(&self.journal.outcomes.answers(call, unsuccessful)).to_string()
            }
            (Awaited::Time, _) => "null".into(),
            _ => "[]".into(),
        }
    }

    /// The events of one topic are taken in order, so the last wait that got one says where to go on.
    fn last_taken(&self, name: &WaitName, number: u32) -> Option<String> {
        let earlier = (1..number).rev();
        let mut steps =
            earlier.filter_map(|number| self.journal.state.waits.get(&(name.clone(), number)));
        steps.find_map(|step| match &step.end {
            Some((_, WaitEnd::Event { sort, .. })) => Some(sort.clone()),
            _ => None,
        })
    }
}

impl Session {
    pub fn new(
        records: Records,
        payloads: Payloads,
        job: Arc<Envelope>,
        timeout: Duration,
        is_alone: bool,
    ) -> Self {
        Self { records, payloads, job, timeout, is_alone, inner: Mutex::default() }
    }

    /// Takes the journal now, and not at the first step.
    pub async fn open(&self) -> Result<(), Interruption> {
        self.opened(&mut *self.inner.lock().await).await.map(drop)
    }

    async fn opened<'a>(&self, inner: &'a mut Inner) -> Result<&'a mut Open, Interruption> {
        if inner.displaced.is_some() {
            return Err(Interruption::Displaced);
        }
        if inner.open.as_ref().is_none_or(|open| !open.journal.is_confirmed()) {
            Box::pin(self.take_journal(inner)).await?;
        }
        Ok(inner.open.as_mut().expect("it was opened above"))
    }

    async fn take_journal(&self, inner: &mut Inner) -> Result<(), Interruption> {
        if let Some(open) = &mut inner.open {
            let flushed = open.journal.flush().await?;
            return inner.check(flushed);
        }
        let journals = Journals(&self.records);
        let (mut journal, mut missing) = journals.read_for(&self.job).await?;
        let mut contention = Contention::default();
        loop {
            if journal.length < self.job.state.resumed {
                return Err(refused(format!(
                    "the job's steps are gone from the store; to start it from the top, run `jobwick failed edit {} --drop-steps --retry`",
                    self.job.id
                )));
            }
            let lease = self.lease(&journal).map_err(|why| inner.displace(why))?;
            let start = journal.length;
            missing.retain(|_| !lease.afresh);
            journal.add([Fact::Began(lease)].into_iter().chain(missing), Vec::new());
            let open = Open {
                journal,
                start,
                running: HashMap::new(),
                tried: None,
                visits: HashMap::new(),
            };
            if inner.open.insert(open.into()).journal.flush_unsynced().await?.is_ok() {
                return Ok(());
            }
            inner.open = None;
            contention.lost().await?;
            (journal, missing) = match self.job.state.resumed {
                0 => journals.read_for(&self.job).await?,
                _ => (journals.read(self.job.journal()).await?, Vec::new()),
            };
        }
    }

    fn lease(&self, journal: &Journal) -> Result<Lease, Displacement> {
        let (job, state, now) = (&*self.job, &journal.state, self.records.now());
        // Its producer has used the id again, for a job like one that has run its course.
        let afresh = job.state.sending < 0
            && job.state.resumed == 0
            && state.resumed > 0
            && state.ended.is_some_and(|ended| ended < job.accepted());
        if !afresh && (state.is_asleep || state.resumed != job.state.resumed) {
            return Err(Displacement::Stale);
        }
        let rank = Rank::of(job);
        let is_live = |held: &Lease| held.until > now && held.rank >= rank && !self.is_alone;
        if state.lease.as_ref().is_some_and(is_live) {
            return Err(Displacement::Busy);
        }
        let until = now + self.timeout.min(LONGEST_LEASE);
        Ok(Lease { rank, until, accepted: job.accepted(), afresh })
    }

    async fn look_up(
        &self,
        inner: &mut Inner,
        request: WaitRequest<'_>,
    ) -> Result<String, Interruption> {
        let open = self.opened(inner).await?;
        open.tried = None;
        let name = WaitName::asked(&request);
        let number = *open.visits.entry(name.clone()).and_modify(|seen| *seen += 1).or_insert(1);
        let state = &open.journal.state;
        let known = state.waits.get_full(&(name, number));
        let Some((place, _, WaitStep { wait, end: Some((_, end)), .. })) = known else {
            return Box::pin(self.begin_wait(inner, request, number)).await;
        };
        let is_reopened = state.reopens_call && place + 1 == state.waits.len();
        let call = is_reopened.then(|| reopened_call(&open.journal.outcomes, wait, end)).flatten();
        let Some(call) = call else {
            let (wait, end) = (wait.clone(), end.clone());
            return self.answer_whole(inner, &wait, &end).await;
        };
        let wait = self.new_wait(&request, number, Awaited::Children(call));
        Err(Interruption::Suspended(Suspension { wait, children: Vec::new() }.into()))
    }

    /// The answer of a wait that is over, with the results that are stored as blobs.
    async fn answer_whole(
        &self,
        inner: &mut Inner,
        wait: &Wait,
        end: &WaitEnd,
    ) -> Result<String, Interruption> {
        let open = self.opened(inner).await?;
        let Awaited::Children(call) = &wait.on else { return Ok(open.answer(wait, end)) };
        match Box::pin(open.journal.outcomes.load(call, &self.payloads)).await {
            Ok(()) => Ok(open.answer(wait, end)),
            Err(error) if !error.is::<BlobGone>() => Err(error.into()),
            Err(_) if open.journal.state.ended.is_some() => {
                Err(inner.displace(Displacement::Stale))
            }
            Err(gone) => Err(refused(gone.to_string())),
        }
    }

    /// A step's follow-ups in the form that a journal has room for.
    async fn shrunk(&self, effects: &Effects) -> Result<Effects, Interruption> {
        let mut effects = effects.clone();
        for job in effects.follow_ups.iter_mut().map(|next| &mut next.envelope) {
            match self.payloads.shrink(job).await {
                Err(error) if error.is::<NowhereToStore>() => {
                    return Err(refused(error.to_string()));
                }
                shrunk => shrunk?,
            }
            let payloads: Vec<_> = job.payloads().collect();
            self.payloads.hold_values(Holder::Journal(self.job.journal()), &payloads).await?;
        }
        Ok(effects)
    }

    fn new_wait(&self, request: &WaitRequest, number: u32, on: Awaited) -> Wait {
        let started = self.records.now();
        let until = request.longest.map(|longest| started + longest);
        Wait { name: request.name.into(), number, started, until, on }
    }

    async fn begin_wait(
        &self,
        inner: &mut Inner,
        request: WaitRequest<'_>,
        number: u32,
    ) -> Result<String, Interruption> {
        let open = self.opened(inner).await?;
        open.check_room(true)?;
        let (origin, since) = open.journal.state.origin.expect("the attempt has begun");
        let (on, children) = match request.subject {
            Subject::Time => (Awaited::Time, Vec::new()),
            Subject::Event { key } => {
                let after = open.last_taken(&WaitName::asked(&request), number);
                (Awaited::Event(Subscription { key: key.into(), since, after }), Vec::new())
            }
            Subject::Children { job, payloads } => {
                let step = format!("{origin} {number} {}", request.name);
                let made = new_call(&self.job, &step, job, payloads, self.records.now());
                let (call, children) = made.map_err(refused)?;
                (Awaited::Children(call), children)
            }
        };
        let wait = self.new_wait(&request, number, on);
        let is_over = request.longest == Some(Duration::ZERO);
        let end = match &wait.on {
            Awaited::Time => is_over.then_some(WaitEnd::Time),
            Awaited::Event(_) => {
                next_event(&self.records, &wait).await?.or(is_over.then_some(WaitEnd::Time))
            }
            Awaited::Children(call) => {
                (call.count == 0).then(|| WaitEnd::Children { unsuccessful: Vec::new() })
            }
        };
        let Some(end) = end else {
            return Err(Interruption::Suspended(Suspension { wait, children }.into()));
        };
        let answer = open.answer(&wait, &end);
        open.journal.add([Fact::Waits { wait, suspends: false }, Fact::Woke(end)], Vec::new());
        let flushed = open.journal.flush().await?;
        inner.check(flushed).map(|()| answer)
    }

    /// What the engine needs of the session, once the attempt has ended.
    pub async fn close(&self) -> Closed {
        let Inner { open, displaced, met_outage } = std::mem::take(&mut *self.inner.lock().await);
        Closed {
            taken: open.map(|open| {
                Taken { journal: open.journal, start: open.start, tried: open.tried }.into()
            }),
            displaced,
            met_outage,
        }
    }
}

#[async_trait]
impl Steps for Session {
    async fn recall(&self, name: &str) -> Result<Option<String>, Interruption> {
        let inner = &mut *self.inner.lock().await;
        let open = self.opened(inner).await?;
        if let Some(step) = open.journal.state.done.get(name) {
            return Ok(Some(step.result.get().into()));
        }
        open.check_room(false)?;
        // A step that fails is never kept, and a loop of those must not fill the memory.
        if open.running.len() >= limits::STEPS {
            open.running.clear();
        }
        open.running.insert(name.into(), self.records.now());
        open.tried = Some(name.into());
        Ok(None)
    }

    async fn keep(&self, name: &str, result: &str, effects: &Effects) -> Result<(), Interruption> {
        let result = serde_json::from_str(result)
            .map_err(|error| refused(format!("the step's result is not JSON: {error}")))?;
        let shrunk;
        let mut effects = effects;
        if effects.follow_ups.iter().any(|next| size_once_stored(&next.envelope).is_some()) {
            shrunk = Box::pin(self.shrunk(effects)).await?;
            effects = &shrunk;
        }
        {
            let inner = &mut *self.inner.lock().await;
            let open = self.opened(inner).await?;
            open.check_room(false).or_else(|full| match open.running.contains_key(name) {
                true => Ok(()),
                false => Err(full),
            })?;
            open.tried = None;
            let took = open.running.remove(name).map(|began| self.records.now() - began);
            let millis = Some(took.unwrap_or_default().as_millis() as u64);
            let held = |effects| Fact::Held(Held { step: name.into(), effects });
            let held = held::parts(effects).into_iter().map(held);
            let done = Fact::Done { name: name.into(), millis, result };
            open.journal.add(held.chain([done]), Vec::new());
        }
        // The effect has happened, and giving up would repeat it. Only the timeout ends this.
        let pauses = ExponentialBuilder::new()
            .with_min_delay(SECOND / 10)
            .with_max_delay(2 * SECOND)
            .without_max_times();
        let save = || self.open();
        save.retry(pauses)
            .when(|error| matches!(error, Interruption::StoreDown(_)))
            .notify(|error, _| tracing::warn!("cannot keep a step's result yet: {error}"))
            .await
    }

    async fn wait(&self, request: WaitRequest<'_>) -> Result<String, Interruption> {
        let inner = &mut *self.inner.lock().await;
        let answer = self.look_up(inner, request).await;
        inner.met_outage |= matches!(answer, Err(Interruption::StoreDown(_)));
        answer
    }
}

/// A session whose attempt has ended.
#[derive(Default)]
pub struct Closed {
    /// `None` if the attempt came to no step, or was displaced.
    pub taken: Option<Box<Taken>>,
    pub displaced: Option<Displacement>,
    /// A wait could not be begun or looked up.
    pub met_outage: bool,
}
