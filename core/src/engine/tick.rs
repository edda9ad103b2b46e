//! The work that time alone calls for. Any number of processes may tick at once.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Engine;
use super::flow::Pausable;
use super::ports::{Alert, Event};
use super::send::Unsent;
use crate::limits;
use crate::time::{SECOND, Time};

/// Batches and breakers need no quicker care than this.
const UPKEEP: Duration = SECOND.saturating_mul(10);
/// A queue may have no worker for this long, as during a restart, before anyone is told.
const RESTART: Duration = SECOND.saturating_mul(30);

impl Engine {
    /// All parts of a tick. Returns the next time at which it knows that there will be work.
    pub async fn tick(&self, lookahead: Duration) -> Result<Option<Time>> {
        let (timed, lines, alarms) = tokio::join!(
            self.tick_timed(lookahead),
            self.lines.tend(),
            Box::pin(self.sleepers.ring_alarms())
        );
        Ok([timed?, lines?, alarms?].into_iter().flatten().min())
    }

    /// Sends the timers that are due, and the cron firings due within `lookahead`.
    pub async fn tick_timed(&self, lookahead: Duration) -> Result<Option<Time>> {
        // One part's failure must not stop the others.
        let (schedules, timers, upkeep, ages) = tokio::join!(
            self.cron.fire_schedules(lookahead),
            self.fire_timers(),
            self.keep_up(),
            self.check_ages()
        );
        schedules.and(upkeep).and(ages)?;
        if timers? {
            return Ok(Some(self.now()));
        }
        Ok(self.cron.next_firing().map(|firing| firing - lookahead))
    }

    async fn keep_up(&self) -> Result<()> {
        let now = self.now();
        let last = *self.last_upkeep.lock();
        if last <= now && now - last < UPKEEP {
            return Ok(());
        }
        *self.last_upkeep.lock() = now;
        let (batches, breakers) = tokio::join!(self.batches.tend(), self.breakers.review());
        batches.and(breakers)
    }

    /// Says whether it left some for the next tick.
    async fn fire_timers(&self) -> Result<bool> {
        let fired = self.outbox.fire_due_timers().await;
        let unsent = fired.as_ref().err().and_then(|error| error.downcast_ref::<Unsent>());
        if let Some(unsent) = unsent.filter(|unsent| unsent.is_lasting) {
            let config = self.config();
            let text = format!("Jobs wait in the store until their queue takes them: {unsent}");
            let text = config.secrets.shorten(&text, limits::ERROR_MESSAGE);
            let alert = Alert::notice(&config, Event::Unsent, "timers", text);
            self.alerts.raise(&config, &alert, false).await;
        }
        fired
    }

    /// Finishes what operators have begun, and sweeps. It may take long, so it is apart from the tick.
    pub async fn do_slow_work(&self) -> Result<()> {
        let (orders, actions, swept) = tokio::join!(
            self.jobs.recheck_orders(),
            self.actions.resume(),
            Box::pin(self.sweeper.sweep())
        );
        orders.and(actions).and(swept.context("cannot remove what is no longer needed"))
    }

    /// Alerts about each queue on which jobs have waited with no worker. Says whether there is one.
    pub async fn watch_for_workers(&self) -> Result<bool> {
        let (config, now) = (self.config(), self.now());
        let switches = self.switchboard.current().await;
        let was_unserved = self.unserved_since.lock().clone();
        let mut unserved = HashMap::new();
        let mut is_any_late = false;
        for name in self.workers.unserved(&config).await? {
            let ready = self.queue.state(&name).await?.ready;
            if ready == 0 || switches.paused.contains_key(&Pausable::Queue(name.clone())) {
                continue;
            }
            let since = was_unserved.get(&name).map_or(now, |since| now.min(*since));
            let patience = config.queues[&name].max_age.map_or(RESTART, |most| most.0);
            if now - since >= patience {
                let jobs = if ready == 1 { "1 job is".into() } else { format!("{ready} jobs are") };
                let note = format!("{jobs} due on the queue {name}, and no worker serves it.");
                let notice = Alert::notice(&config, Event::Stale, &format!("workers {name}"), note);
                let alert = Alert { command: "jobwick workers".into(), ..notice };
                self.alerts.raise(&config, &alert, false).await;
                is_any_late = true;
            }
            unserved.insert(name, since);
        }
        *self.unserved_since.lock() = unserved;
        Ok(is_any_late)
    }

    /// Notices a backlog that no worker is getting to, where the queue can tell its age.
    async fn check_ages(&self) -> Result<()> {
        if self.queue.call_limits().metered {
            return Ok(());
        }
        let config = self.config();
        for (name, _) in config.queues.iter().filter(|(_, queue)| queue.max_age.is_some()) {
            if let Some(oldest) = self.queue.state(name).await?.oldest {
                self.ages.note(&config, name, self.now() - oldest).await;
            }
        }
        Ok(())
    }
}
