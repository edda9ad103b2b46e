//! Pauses, breakers and schedules.

use super::{Admin, Error, Result, Sent};
use crate::config::{Config, Schedule};
use crate::engine::Pausable;
use crate::job::{check_name, derived_id, did_you_mean, new_id};
use crate::limits;
use crate::time::{DAY, Period};

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let hint = did_you_mean(name, known.map(String::as_str));
    Error::UnknownName(format!(
        "the config has no {what} {}{hint}",
        limits::shorten(name, limits::ID)
    ))
}

fn schedule<'a>(config: &'a Config, name: &str) -> Result<&'a Schedule> {
    let names = config.schedules.iter().map(|schedule| &schedule.name);
    let found = config.schedules.iter().find(|schedule| schedule.name == name);
    found.ok_or_else(|| unknown("schedule", name, names))
}

impl Admin {
    /// Refuses a name that the config lacks.
    pub fn check_known(config: &Config, what: &Pausable) -> Result<()> {
        match what {
            Pausable::Job(name) => {
                config.job(name).map(drop).map_err(|fault| Error::UnknownName(fault.message))
            }
            Pausable::Queue(name) if config.queues.contains_key(name) => Ok(()),
            Pausable::Queue(name) => Err(unknown("queue", name, config.queues.keys())),
            Pausable::Schedule(name) => schedule(config, name).map(drop),
        }
    }

    /// False if it was paused already.
    pub async fn pause(&self, what: &Pausable) -> Result<bool> {
        Self::check_known(&self.engine.config(), what)?;
        Ok(self.engine.switchboard.pause(what).await?)
    }

    /// False if it was not paused. What has left the config can still be resumed.
    pub async fn resume(&self, what: &Pausable) -> Result<bool> {
        let (Pausable::Job(name) | Pausable::Queue(name) | Pausable::Schedule(name)) = what;
        if check_name(name).is_ok() && self.engine.switchboard.resume(what).await? {
            return Ok(true);
        }
        Self::check_known(&self.engine.config(), what).map(|()| false)
    }

    /// Holds a dependency's breaker closed for a while.
    pub async fn release(&self, dependency: &str) -> Result<()> {
        if self.engine.breakers.release(dependency).await? {
            return Ok(());
        }
        let name = limits::shorten(dependency, limits::KEY);
        Err(Error::NotFound(format!(
            "no breaker is open for {name}; `jobwick status` lists the open ones"
        )))
    }

    /// Fires a schedule now, even if it is paused. Its own times stay as they are. For a day, a
    /// repeat with the same `key` sends nothing.
    pub async fn run_schedule(&self, name: &str, key: Option<&str>) -> Result<Sent> {
        let config = self.engine.config();
        let (cron, schedule) = (&self.engine.cron, schedule(&config, name)?);
        let id = key.map_or_else(new_id, |key| derived_id(&["fire", name, key]));
        if let Some(last) = cron.unfinished_firing(schedule).await?.filter(|last| *last != id) {
            return Err(Error::Conflict(format!(
                "the schedule's last firing, {last}, is unfinished; wait for it, or cancel it"
            )));
        }
        let mut firing = cron.firing_now(schedule, id);
        if key.is_some() {
            firing.unique = Some(format!("fire {}", firing.id));
            firing.unique_for = Some(Period(DAY));
        }
        self.send_checked(self.engine.producer.check(firing).await?).await
    }
}
