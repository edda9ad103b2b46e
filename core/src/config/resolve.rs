//! Finds the values of a config's references.

use std::collections::BTreeMap;

use anyhow::{Error, anyhow};

use super::{Config, ConfigError, Reference, Source};
use crate::backend::Aws;

/// Whether a command needs the values of the config's references.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Secrets {
    Needed,
    /// A producer or an operator need not hold the jobs' secrets. It reads what its environment has,
    /// and fetches only what `[backend]` and `[payloads]` refer to.
    Optional,
}

type Values = Result<BTreeMap<Reference, String>, (Reference, Error)>;

impl Source {
    pub async fn resolve(&self, secrets: Secrets, aws: &Aws) -> Result<Config, ConfigError> {
        let offsets = self.references()?;
        let is_fetched = |keys: &[String]| {
            secrets == Secrets::Needed || ["backend", "payloads"].contains(&&*keys[0])
        };
        let to_fetch = self.references_under(is_fetched)?;
        let values = async {
            let mut values = from_environment(offsets.keys(), secrets)?;
            values.extend(fetch(aws, to_fetch.into_keys().collect()).await?);
            Values::Ok(values)
        };
        let values = values.await.map_err(|(reference, error)| {
            self.error_at(offsets[&reference], &format!("{reference} has no value: {error:#}"))
        })?;
        self.parse(&values)
    }
}

fn from_environment<'a>(
    references: impl Iterator<Item = &'a Reference>,
    secrets: Secrets,
) -> Values {
    let mut values = BTreeMap::new();
    for reference in references {
        let (Reference::Secret(name) | Reference::Public(name)) = reference else { continue };
        match std::env::var(name) {
            Ok(value) => drop(values.insert(reference.clone(), value)),
            Err(_) if secrets == Secrets::Optional => {}
            Err(_) => {
                return Err((reference.clone(), anyhow!("set the environment variable {name}")));
            }
        }
    }
    Ok(values)
}

/// The values of those references that AWS keeps.
#[cfg(feature = "aws")]
async fn fetch(aws: &Aws, references: Vec<Reference>) -> Values {
    Box::pin(crate::backend::aws::secrets::fetch(aws, &references)).await.map(BTreeMap::from_iter)
}

#[cfg(not(feature = "aws"))]
async fn fetch(_aws: &Aws, references: Vec<Reference>) -> Values {
    let is_on_aws =
        |reference: &_| !matches!(reference, Reference::Secret(_) | Reference::Public(_));
    match references.into_iter().find(is_on_aws) {
        Some(reference) => Err((reference, anyhow!("turn on jobwick-client's feature `aws`"))),
        None => Ok(BTreeMap::new()),
    }
}
