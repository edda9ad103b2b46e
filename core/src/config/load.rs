//! From the file's text to a [`Config`].

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use toml::de::Deserializer;

use super::grant::Grant;
use super::reference::{Values, expand};
use super::{Config, ConfigError, DEFAULT_QUEUE, Reference, Source, check};
use crate::job::did_you_mean;
use crate::redact::Redactor;

/// The values of a config's references, which must not be printed.
#[derive(Default)]
pub(super) struct Resolved(pub Values);

impl std::fmt::Debug for Resolved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} values", self.0.len())
    }
}

impl Source {
    /// In text, a reference that `values` lacks stays as it is written.
    pub fn parse(&self, values: &Values) -> Result<Config, ConfigError> {
        let settled = self.with_settings(values)?;
        let in_text = settled.references()?;
        let mut values = values.clone();
        values.retain(|reference, _| in_text.contains_key(reference));
        let config = settled.parse_settled(&values)?;
        Ok(Config { source: settled, values: Resolved(values), ..config })
    }

    fn parse_settled(&self, values: &Values) -> Result<Config, ConfigError> {
        let mut secrets = Redactor::default();
        // Every link to a file holds its access key's id, and would break if that were masked.
        let is_key_id =
            |keys: &[String]| keys[0] == "files" && keys[keys.len() - 1] == "access_key";
        let key_ids = self.references_under(is_key_id)?;
        let is_secret = |reference| {
            !matches!(reference, &Reference::Public(_)) && !key_ids.contains_key(reference)
        };
        for (reference, value) in values.iter().filter(|(reference, _)| is_secret(*reference)) {
            let name = reference.to_string();
            secrets.add(value, &name);
            // A grant is shown as its origin, however the secret spells that.
            if let Some(origin) =
                Grant::try_from(value.clone()).ok().and_then(|grant| grant.exact_origin())
            {
                secrets.add(&origin, &name);
            }
            // Errors show a URL without its query, and the secret may be in the path.
            if let Ok(url) = url::Url::parse(value.trim())
                && url.origin().is_tuple()
                && url.path().len() > 1
            {
                let shown = url.origin().ascii_serialization() + url.path();
                secrets.add(&shown, &name.replace('}', " without its query}"));
            }
        }
        let tree =
            self.tree(&mut |template| expand(&template.pieces, values, template.is_url()))?;
        let mut config = Config::deserialize(Deserializer::from(tree)).map_err(|error| {
            let message = secrets.text(&plain_words(error.message()));
            self.error_at(error.span().map_or(0, |span| span.start), &message)
        })?;
        config.secrets = secrets;
        config.source.path.clone_from(&self.path);
        config.folder = self.path.parent().unwrap_or(Path::new("")).into();
        complete(&mut config);
        check::check(&config)
            .map_err(|(keys, message)| self.error(&keys, &config.secrets.text(&message)))?;
        Ok(config)
    }
}

/// Turns serde's "unknown field `x`, expected one of …" into the nearest valid word.
fn plain_words(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = match message.split_once(" `") {
        Some(("unknown field", _)) => "key",
        Some(("unknown variant", _)) => "value",
        Some(("missing field", key)) => return format!("this table needs the key `{key}"),
        _ if message.ends_with("expected struct Location") => {
            return "write a table with a `url`; one for files has a name, as in [files.uploads]"
                .into();
        }
        _ => return message.replace("expected a sequence", "expected a list, such as [\"a\"]"),
    };
    let wrong = quoted.next().unwrap_or_default();
    let known: Vec<_> = quoted.collect();
    let mut hint = did_you_mean(wrong, known.iter().copied());
    if hint.is_empty() {
        hint = format!("; the valid ones here are {}", known.join(", "));
    }
    format!("unknown {what} `{wrong}`{hint}")
}

/// Fills in what follows from the rest.
fn complete(config: &mut Config) {
    config.queues.entry(DEFAULT_QUEUE.into()).or_default();
    config.notify.name_channels();
    for (name, job) in &mut config.jobs {
        let job = Arc::make_mut(job);
        job.name.clone_from(name);
        config.queues.entry(job.queue.clone()).or_default();
        // These are secret even where they were typed into the file.
        let typed = job.secrets.iter().map(|(name, value)| (name.as_str(), value));
        for (name, value) in typed.chain(job.credentials.iter().map(|c| ("credential", &c.value))) {
            if config.secrets.text(value) == *value && !value.contains("${") {
                config.secrets.add(value, &format!("${{{name}}}"));
                let token = value.rsplit(' ').next().unwrap_or(value);
                config.secrets.add(token, &format!("${{{name}}}"));
            }
        }
    }
    let locations = config.files.values().chain(&config.payloads).chain(&config.releases);
    for key in locations.filter_map(|location| location.secret_key.as_ref()) {
        if config.secrets.text(key) == *key && !key.contains("${") {
            config.secrets.add(key, "${secret_key}");
        }
    }
    let mut counts = BTreeMap::<String, u32>::new();
    for schedule in config.schedules.iter_mut().filter(|schedule| schedule.name.is_empty()) {
        let count = counts.entry(schedule.job.clone()).or_default();
        *count += 1;
        schedule.name =
            if *count == 1 { schedule.job.clone() } else { format!("{}-{count}", schedule.job) };
    }
}
