//! Suspended jobs. Each is one record, and has no message.
//!
//! Whatever may have ended a wait calls [`Sleepers::settle`], which looks for itself. So a call too
//! many does no harm, and each side of a race need only write first and settle afterwards.

use anyhow::Result;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::alarms::{Alarm, AlarmClock};
use super::entry::{Entry, Fact, WaitEnd};
use super::events::{next_event, topic_of};
use super::journal::entry_write;
use super::taken::{Receipt, Taken};
use crate::backend::{Condition, Range, Write};
use crate::engine::ports::LiveSetup;
use crate::engine::records::{Kept, Records, keys, put};
use crate::engine::send::{Outbox, Timer};
use crate::job::{Awaited, Envelope, JournalId, Signal, Wait};
use crate::limits;

/// How many jobs are woken at once.
const AT_ONCE: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sleeper {
    pub job: Envelope,
    pub wait: Wait,
    /// Where the wait's end goes in the journal.
    position: u32,
}

impl Sleeper {
    /// The records that lead to it.
    fn pointers(&self) -> Vec<Write> {
        let journal = self.job.journal();
        let waiter =
            topic_of(&self.wait).map(|topic| put(keys::waiter(&topic, &journal), &journal));
        let name = format!("{} {} {}", journal.job, journal.name, self.position);
        let alarm = self.wait.until.map(|until| Alarm::Wait(journal.clone()).write(until, &name));
        waiter.into_iter().chain(alarm).collect()
    }
}

pub struct Sleepers {
    pub(super) setup: LiveSetup,
    pub(super) records: Records,
    pub(super) outbox: Outbox,
    pub alarms: AlarmClock,
}

impl Sleepers {
    pub fn new(setup: LiveSetup, records: Records, outbox: Outbox) -> Self {
        Self { setup, records, outbox, alarms: AlarmClock::default() }
    }

    /// False if another delivery has taken the journal. After an error the job may be suspended or
    /// not, so its message must stay, and its next delivery finds out.
    pub async fn suspend(
        &self,
        taken: Taken,
        mut job: Envelope,
        wait: Wait,
        sent: Receipt,
    ) -> Result<bool> {
        job.pin_journal();
        job.not_before = Some(wait.until.unwrap_or(wait.started + limits::DELAY));
        job.state.renewed = job.state.attempts;
        job.state.parked = None;
        let journal = job.journal();
        let writes = |position| {
            let sleeper = Sleeper { job, wait: wait.clone(), position };
            [vec![put(keys::sleeper(&journal), &sleeper)], sleeper.pointers()].concat()
        };
        if taken.suspend(&self.records, sent, wait.clone(), writes).await?.is_err() {
            return Ok(false);
        }
        // What it waits for may have happened before anyone could know that it waits.
        if !matches!(wait.on, Awaited::Time) && self.settle(&journal).await? {
            return Ok(true);
        }
        if let Some(until) = wait.until {
            self.expect_alarm(journal, until).await;
        }
        Ok(true)
    }

    /// Wakes the job if its wait is over. Says whether this call has.
    pub async fn settle(&self, journal: &JournalId) -> Result<bool> {
        Ok(self.settle_all(vec![journal.clone()]).await? > 0)
    }

    /// Returns how many it has woken. One that fails does not hold up the others.
    pub(super) async fn settle_all(&self, journals: Vec<JournalId>) -> Result<usize> {
        let settling = stream::iter(journals).map(|journal| self.wake_if_over(journal));
        let settled: Vec<_> = settling.buffered(AT_ONCE).collect().await;
        let (mut timers, mut failure) = (Vec::new(), Ok(()));
        for result in settled {
            match result {
                Ok(timer) => timers.extend(timer),
                Err(error) => failure = Err(error),
            }
        }
        let count = timers.len();
        self.outbox.fire_together(timers).await;
        failure.map(|()| count)
    }

    async fn wake_if_over(&self, journal: JournalId) -> Result<Option<Timer>> {
        let Some(sleeper) = self.records.get::<Sleeper>(&keys::sleeper(&journal)).await? else {
            return Ok(None);
        };
        let wait = &sleeper.wait;
        let is_late = wait.until.is_some_and(|until| until <= self.records.now());
        let end = match &wait.on {
            Awaited::Time => is_late.then_some(WaitEnd::Time),
            Awaited::Event(_) => {
                next_event(&self.records, wait).await?.or(is_late.then_some(WaitEnd::Time))
            }
            Awaited::Children(call) => self.end_of_call(&journal, call, is_late).await?,
        };
        let Some(end) = end else { return Ok(None) };
        self.wake(&sleeper, end).await
    }

    /// Ends the wait, in one commit with a timer that holds the job until it is sent. `None` if
    /// something else has ended it first.
    pub async fn wake(&self, sleeper: &Kept<Sleeper>, end: WaitEnd) -> Result<Option<Timer>> {
        let (journal, now) = (sleeper.job.journal(), self.records.now());
        let mut job = sleeper.job.clone();
        job.not_before = Some(now);
        job.state.resumed = sleeper.position + 1;
        job.state.cancelled = matches!(end, WaitEnd::Cancelled);
        job.stamp_version();
        let timer = Timer::now(now, vec![job]);

        let entry = Entry { by: 0, at: now, fact: Fact::Woke(end) };
        let mut writes = vec![
            entry_write(&journal, sleeper.position, &entry),
            Write::delete(keys::sleeper(&journal)).when(Condition::Is(sleeper.version)),
            timer.write(),
        ];
        writes.extend(sleeper.pointers().into_iter().map(|pointer| Write::delete(pointer.key)));
        Ok(self.records.commit(writes).await?.then_some(timer))
    }

    /// The suspended jobs that have this id.
    pub async fn find(&self, id: &str) -> Result<Vec<Kept<Sleeper>>> {
        let range = Range::prefix(&format!("{id} "));
        self.records.scan(keys::sleeping_partition(id), range).all().await
    }

    /// Acts on a message that is no job.
    pub async fn receive(&self, message: &Envelope) -> Result<()> {
        match message.state.signal.as_deref() {
            Some(Signal::Alarm(journal)) => self.settle(journal).await.map(drop),
            _ => self.send_events(vec![message.clone()]).await.map(drop),
        }
    }
}
