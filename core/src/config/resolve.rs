//! Finds the values of a config's references.

use anyhow::{Error, anyhow};

use super::reference::Values;
use super::settings::Setting;
use super::{Config, ConfigError, JobType, Reference, Source};
use crate::backend::Aws;

/// Whether a command needs the values of the config's references.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Secrets {
    Needed,
    /// A producer or an operator need not hold the jobs' secrets. It reads what its environment has,
    /// and fetches only the settings, and what `[backend]`, `[payloads]` and `[releases]` refer to.
    Optional,
}

type Fetched = Result<Values, (Reference, Error)>;

/// Whether a command that runs no job may need what stands at `keys`.
fn is_shared(keys: &[String]) -> bool {
    ["backend", "payloads", "releases"].contains(&&*keys[0]) || Setting::at(keys).is_some()
}

/// Whether an attempt of `job` may need what stands at `keys`.
fn is_used_by(job: &JobType, keys: &[String]) -> bool {
    match keys {
        [table, name, ..] if table == "jobs" => *name == job.name,
        [table, name, ..] if table == "databases" => job.sql.contains(name),
        [table, name, ..] if table == "files" => job.files.contains(name),
        [table, ..] => table == "mail" && job.mail,
        [] => false,
    }
}

impl Source {
    pub async fn resolve(&self, secrets: Secrets, aws: &Aws) -> Result<Config, ConfigError> {
        self.resolve_where(|_| secrets == Secrets::Needed, aws).await
    }

    /// Needs the secrets of one job type, and no others.
    pub async fn resolve_for(&self, job: &JobType, aws: &Aws) -> Result<Config, ConfigError> {
        self.resolve_where(|keys| is_used_by(job, keys), aws).await
    }

    /// With what the environment has. It fetches nothing.
    pub fn resolve_offline(&self) -> Result<Config, ConfigError> {
        self.parse(&self.values_of_variables(|_| false)?)
    }

    async fn resolve_where(
        &self,
        is_needed: impl Fn(&[String]) -> bool,
        aws: &Aws,
    ) -> Result<Config, ConfigError> {
        let mut values = self.values_of_variables(&is_needed)?;
        let wanted = self.references_under(|keys| is_needed(keys) || is_shared(keys))?;
        let fetched = fetch(aws, wanted.keys().cloned().collect()).await;
        values.extend(fetched.map_err(|(reference, error)| {
            self.no_value(&reference, wanted[&reference].offset, error)
        })?);
        self.parse(&values)
    }

    fn values_of_variables(
        &self,
        is_needed: impl Fn(&[String]) -> bool,
    ) -> Result<Values, ConfigError> {
        let needed = self.references_under(is_needed)?;
        let mut values = Values::new();
        for (reference, used) in self.references()? {
            let Some(name) = reference.variable() else { continue };
            let value = self.variables.get(name);
            let value =
                value.map_err(|why| self.no_value(&reference, used.offset, anyhow!(why)))?;
            match (value, needed.get(&reference)) {
                (Some(value), _) => drop(values.insert(reference, value)),
                (None, Some(used)) if used.is_required => {
                    let advice = anyhow!("set the environment variable {name}, or put it in .env");
                    return Err(self.no_value(&reference, used.offset, advice));
                }
                (None, _) => {}
            }
        }
        Ok(values)
    }

    fn no_value(&self, reference: &Reference, offset: usize, why: Error) -> ConfigError {
        self.error_at(offset, &format!("{reference} has no value: {why:#}"))
    }
}

/// The values of those references that AWS keeps.
#[cfg(feature = "aws")]
async fn fetch(aws: &Aws, references: Vec<Reference>) -> Fetched {
    Box::pin(crate::backend::aws::secrets::fetch(aws, &references)).await.map(Values::from_iter)
}

#[cfg(not(feature = "aws"))]
async fn fetch(_aws: &Aws, references: Vec<Reference>) -> Fetched {
    match references.into_iter().find(|reference| reference.variable().is_none()) {
        Some(reference) => Err((reference, anyhow!("turn on jobwick-client's feature `aws`"))),
        None => Ok(Values::new()),
    }
}
