//! Schedules. A firing's id follows from its schedule and time, and one commit claims it, so no
//! leader is needed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::batch::Batches;
use super::flow::{Pausable, Switchboard};
use super::ports::LiveSetup;
use super::records::{Change, Contention, Records, put, unchanged};
use super::send::{Outbox, Timer};
use crate::config::{Config, Schedule};
use crate::engine::records::keys;
use crate::job::{Envelope, Firing, NewBatch, derived_id};
use crate::time::{MINUTE, Time};

const MOST_BATCHES: usize = 100;
/// No tick sends a firing this far ahead. A position beyond it was written by a clock that was wrong.
const FURTHEST_AHEAD: Duration = MINUTE.saturating_mul(5);

#[derive(Serialize, Deserialize)]
struct Position {
    /// Firings up to this time have been sent.
    through: Time,
    /// The times and zone that it was for. A changed schedule has nothing to catch up on.
    rule: String,
}

/// The firing that the next one waits for.
#[derive(Serialize, Deserialize)]
struct Running {
    firing: String,
    /// The firing's job, or the page that it has handed on to. `None` once that has ended.
    job: Option<String>,
    batches: Vec<String>,
    until: Time,
}

/// The firings after `through` and up to `horizon`. All that were missed make one.
fn firings(schedule: &Schedule, through: Time, now: Time, horizon: Time) -> Vec<Time> {
    let missed = schedule.next_after(through).filter(|due| *due <= now);
    let coming = std::iter::successors(schedule.next_after(through.max(now)), |due| {
        schedule.next_after(*due)
    });
    missed.into_iter().chain(coming.take_while(|due| *due <= horizon)).collect()
}

fn job_for(schedule: &Schedule, due: Time, now: Time) -> Envelope {
    let id = derived_id(&["cron", &schedule.name, &due.sortable()]);
    let mut job = Envelope::with_id(id.clone(), &schedule.job, schedule.payload.clone(), now);
    job.schedule(due);
    job.state.schedule = Some(schedule.name.clone());
    job.state.firing = (!schedule.overlap).then(|| Firing { schedule: schedule.name.clone(), id });
    job
}

pub struct Cron {
    setup: LiveSetup,
    records: Records,
    outbox: Outbox,
    batches: Batches,
    switchboard: Arc<Switchboard>,
    /// The next firing of each schedule, so that most ticks need not ask the store.
    calendar: Mutex<HashMap<String, Time>>,
    /// Shows when the clock has been put back.
    last_tick: Mutex<Time>,
}

impl Cron {
    pub fn new(
        setup: LiveSetup,
        records: Records,
        outbox: Outbox,
        batches: Batches,
        switchboard: Arc<Switchboard>,
    ) -> Self {
        Self {
            setup,
            records,
            outbox,
            batches,
            switchboard,
            calendar: Mutex::default(),
            last_tick: Mutex::default(),
        }
    }

    /// Makes the next tick ask the store about every schedule.
    pub fn forget(&self) {
        self.calendar.lock().clear();
    }

    pub fn next_firing(&self) -> Option<Time> {
        self.calendar.lock().values().copied().min()
    }

    /// Sends each firing that is due within `lookahead`, delayed to its time.
    pub async fn fire_schedules(&self, lookahead: Duration) -> Result<()> {
        let now = self.records.now();
        if std::mem::replace(&mut *self.last_tick.lock(), now) > now {
            self.forget();
        }
        for schedule in &self.setup.config().schedules {
            let known = self.calendar.lock().get(&schedule.name).copied();
            if known.is_none_or(|next| next <= self.records.now() + lookahead) {
                let through = self.fire_schedule(schedule, lookahead).await?;
                self.calendar
                    .lock()
                    .extend(schedule.next_after(through).map(|next| (schedule.name.clone(), next)));
            }
        }
        Ok(())
    }

    async fn fire_schedule(&self, schedule: &Schedule, lookahead: Duration) -> Result<Time> {
        let key = keys::schedule_position(&schedule.name);
        let rule = format!("{} {}", schedule.rule(), schedule.zone_name());
        let mut contention = Contention::default();
        loop {
            let (found, now) = (self.records.get::<Position>(&key).await?, self.records.now());
            let sent = found.as_ref().filter(|position| position.through <= now + FURTHEST_AHEAD);
            let same =
                sent.filter(|position| position.rule == rule).map(|position| position.through);
            // What was sent ahead under the old rule must not be sent again under the new.
            let from =
                same.unwrap_or_else(|| sent.map_or(now, |position| position.through.max(now)));
            let due = firings(schedule, from, now, now + lookahead);
            if due.is_empty() && same.is_some() {
                return Ok(from);
            }
            let through = due.last().map_or(from, |last| now.max(*last));
            let paused = Pausable::Schedule(schedule.name.clone());
            let is_paused = self.switchboard.as_of(now).await.paused.contains_key(&paused);
            let fired = due.iter().filter(|_| !is_paused);
            let timer = Timer::now(now, fired.map(|due| job_for(schedule, *due, now)).collect());
            let position = put(key.clone(), &Position { through, rule: rule.clone() })
                .when(unchanged(found.as_ref()));
            if self.records.commit(vec![position, timer.write()]).await? {
                self.outbox.fire(timer).await;
                return Ok(through);
            }
            contention.lost().await?;
        }
    }

    /// A firing for now, beside those of the schedule's own times.
    pub fn firing_now(&self, schedule: &Schedule, id: String) -> Envelope {
        let now = self.records.now();
        let mut job = Envelope { id, not_before: None, ..job_for(schedule, now, now) };
        job.state.firing.iter_mut().for_each(|firing| firing.id.clone_from(&job.id));
        job
    }

    async fn is_unfinished(&self, last: &Running) -> Result<bool> {
        Ok(last.job.is_some() || !self.batches.are_complete(&last.batches).await?)
    }

    /// The id of the firing that would make another be skipped now.
    pub async fn unfinished_firing(&self, schedule: &Schedule) -> Result<Option<String>> {
        let last = self.records.get::<Running>(&keys::schedule_running(&schedule.name)).await?;
        let Some(last) = last.filter(|_| !schedule.overlap) else { return Ok(None) };
        Ok(self.is_unfinished(&last).await?.then_some(last.value.firing))
    }

    /// False if `job` is a firing that must be skipped, since the last one is unfinished.
    pub async fn start_firing(&self, config: &Config, job: &Envelope) -> Result<bool> {
        let firing = job.state.firing.as_ref().filter(|_| job.state.depth == 0);
        let Some(schedule) =
            firing.and_then(|firing| config.schedules.iter().find(|s| s.name == firing.schedule))
        else {
            return Ok(true);
        };
        let (key, mut contention) = (keys::schedule_running(&schedule.name), Contention::default());
        loop {
            let found = self.records.get::<Running>(&key).await?;
            if let Some(last) = &found {
                if last.firing == job.id {
                    return Ok(true);
                }
                if self.is_unfinished(last).await? {
                    return Ok(false);
                }
            }
            let until = self.records.now() + schedule.overlap_timeout.0;
            let running = Running {
                firing: job.id.clone(),
                job: Some(job.id.clone()),
                batches: Vec::new(),
                until,
            };
            if self
                .records
                .commit(vec![
                    put(key.clone(), &running).until(until).when(unchanged(found.as_ref())),
                ])
                .await?
            {
                return Ok(true);
            }
            contention.lost().await?;
        }
    }

    /// Notes that `job` has ended. A firing goes on in the batches that it opened, and in a
    /// follow-up of its own type, which is its next page.
    pub async fn advance_firing(
        &self,
        job: &Envelope,
        opened: &[NewBatch],
        followers: &mut [Envelope],
    ) -> Result<()> {
        let Some(firing) =
            job.state.firing.as_ref().filter(|firing| firing.id == job.id || !opened.is_empty())
        else {
            return Ok(());
        };
        let is_page = |next: &&mut Envelope| {
            firing.id == job.id && next.job == job.job && next.unique.is_none()
        };
        let next_page = followers.iter_mut().find(is_page).map(|next| {
            next.state.firing =
                Some(Firing { schedule: firing.schedule.clone(), id: next.id.clone() });
            next.id.clone()
        });
        self.change_running(firing, opened, |running| {
            if running.job.as_ref() == Some(&job.id) {
                running.job.clone_from(&next_page);
            }
        })
        .await
    }

    /// For a job that has opened batches, and goes on.
    pub async fn note_batches(&self, job: &Envelope, opened: &[NewBatch]) -> Result<()> {
        match job.state.firing.as_ref().filter(|_| !opened.is_empty()) {
            Some(firing) => self.change_running(firing, opened, |_| {}).await,
            None => Ok(()),
        }
    }

    async fn change_running(
        &self,
        firing: &Firing,
        opened: &[NewBatch],
        change: impl Fn(&mut Running),
    ) -> Result<()> {
        let advance = |running: Option<Running>, _| {
            let Some(mut running) = running else { return (Change::Keep, ()) };
            change(&mut running);
            for batch in opened {
                if running.batches.len() < MOST_BATCHES && !running.batches.contains(&batch.name) {
                    running.batches.push(batch.name.clone());
                }
            }
            let until = running.until;
            (Change::Put(running, Some(until)), ())
        };
        self.records.update(&keys::schedule_running(&firing.schedule), advance).await
    }
}
