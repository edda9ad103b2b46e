//! From the file's text to a [`Config`]. Every error names its line, and never quotes a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::grant::Grant;
use super::reference::{Piece, expand};
use super::{Config, DEFAULT_QUEUE, Reference, check};
use crate::files;
use crate::job::did_you_mean;
use crate::limits;
use crate::redact::Redactor;

/// A mistake in the config or the command line. The process exits with 2.
#[derive(Debug)]
pub struct ConfigError(pub String);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

/// A config file whose references are not resolved yet.
#[derive(Debug, Clone)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

/// A string of the file that holds a reference.
struct Template<'a> {
    /// The keys that lead to it, without places in arrays.
    keys: &'a [String],
    pieces: Vec<Piece>,
    offset: usize,
}

impl Template<'_> {
    /// Whether it is the URL of a service that the runner logs in to.
    fn is_url(&self) -> bool {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        matches!(
            keys[..],
            ["backend", "url"]
                | ["databases", _, "url"]
                | ["mail", "transport"]
                | ["notify", "channels", "url"]
        )
    }
}

/// Gives the text that takes a template's place.
type Fill<'a> = dyn FnMut(Template) -> String + 'a;

impl Source {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = std::fs::File::open(path).and_then(|f| files::read_text(f, limits::CONFIG_FILE));
        let shown = path.display();
        let text = text.map_err(|error| {
            ConfigError(match error.kind() {
                std::io::ErrorKind::NotFound => {
                    format!(
                        "{shown} does not exist; run `jobwick init`, or name a config with --config"
                    )
                }
                std::io::ErrorKind::InvalidData => {
                    format!("{shown} is not UTF-8; save it as UTF-8")
                }
                _ => format!("cannot read {shown}: {error}"),
            })
        })?;
        Ok(Self { path: path.into(), text })
    }

    /// Each reference, with the offset of its first use.
    pub fn references(&self) -> Result<BTreeMap<Reference, usize>, ConfigError> {
        self.references_under(|_| true)
    }

    /// The same, in those of the file's strings whose keys are wanted.
    pub(super) fn references_under(
        &self,
        is_wanted: impl Fn(&[String]) -> bool,
    ) -> Result<BTreeMap<Reference, usize>, ConfigError> {
        let mut found = BTreeMap::new();
        self.tree(&mut |template| {
            let is_wanted = is_wanted(template.keys);
            for piece in template.pieces.into_iter().filter(|_| is_wanted) {
                if let Piece::Reference(reference) = piece {
                    found.entry(reference).or_insert(template.offset);
                }
            }
            String::new()
        })?;
        Ok(found)
    }

    /// A reference that `values` lacks stays as it is written.
    pub fn parse(&self, values: &BTreeMap<Reference, String>) -> Result<Config, ConfigError> {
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
        config.file.clone_from(&self.path);
        config.folder = self.path.parent().unwrap_or(Path::new("")).into();
        complete(&mut config);
        check::check(&config)
            .map_err(|(keys, message)| self.error(&keys, &config.secrets.text(&message)))?;
        Ok(config)
    }

    fn tree(&self, fill: &mut Fill) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        let mut tree = DeTable::parse(&self.text)
            .map_err(|e| self.error_at(e.span().map_or(0, |span| span.start), e.message()))?;
        self.fill_table(tree.get_mut(), &[], fill)?;
        Ok(tree)
    }

    fn fill_table(
        &self,
        table: &mut DeTable,
        keys: &[String],
        fill: &mut Fill,
    ) -> Result<(), ConfigError> {
        table.iter_mut().try_for_each(|(key, value)| {
            self.fill_value(value, &[keys, &[key.get_ref().to_string()]].concat(), fill)
        })
    }

    fn fill_value(
        &self,
        value: &mut Spanned<DeValue>,
        keys: &[String],
        fill: &mut Fill,
    ) -> Result<(), ConfigError> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::String(text) if text.contains("${") => {
                let pieces =
                    Reference::split(text).map_err(|error| self.error_at(offset, &error))?;
                *text = fill(Template { keys, pieces, offset }).into();
                Ok(())
            }
            DeValue::Array(items) => {
                items.iter_mut().try_for_each(|item| self.fill_value(item, keys, fill))
            }
            DeValue::Table(table) => self.fill_table(table, keys, fill),
            _ => Ok(()),
        }
    }

    /// An error at the value that `keys` lead to, or as near to it as the file goes.
    pub fn error(&self, keys: &[impl AsRef<str>], message: &str) -> ConfigError {
        let root = DeTable::parse(&self.text).map(|tree| DeValue::Table(tree.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), 0);
        for key in keys.iter().map(AsRef::as_ref) {
            let child = match value {
                Some(DeValue::Table(table)) => table.get(key),
                Some(DeValue::Array(items)) => {
                    key.parse().ok().and_then(|n: usize| items.as_ref().get(n))
                }
                _ => None,
            };
            offset = child.map_or(offset, |child| child.span().start);
            value = child.map(Spanned::get_ref);
        }
        self.error_at(offset, message)
    }

    pub fn error_at(&self, offset: usize, message: &str) -> ConfigError {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let number = before.matches('\n').count() + 1;
        let line = self.text.lines().nth(number - 1).unwrap_or_default().trim();
        // A line of this kind may hold a credential that was typed in.
        let (key, _) = line.split_once('=').unwrap_or((line, ""));
        let private = ["url", "secret", "transport", "credentials", "value", "token", "access_key"];
        let hidden = private.iter().any(|word| key.contains(word)) && line.contains('=');
        let line = if hidden { format!("{key}= …") } else { limits::shorten(line, 200) };
        ConfigError(format!(
            "{}, line {number}: {message}\n  {number} | {line}",
            self.path.display()
        ))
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
    let locations = config.files.values().chain(&config.payloads);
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
