//! A config file as it is written. Every error names its line, and never quotes a secret.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::regex;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::reference::Piece;
use super::{Reference, Variables, layers};
use crate::{files, limits};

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
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
    /// The `[env.NAME]` that is laid over the rest.
    pub environment: Option<String>,
    pub variables: Variables,
}

/// How a file uses a reference.
#[derive(Debug, Clone, Copy)]
pub struct Use {
    /// That of the first use which has no default, or else of the first use.
    pub offset: usize,
    /// Somewhere it has no default.
    pub is_required: bool,
}

/// A string of the file that holds a reference.
pub(super) struct Template<'a> {
    /// The keys that lead to it, without places in arrays.
    pub keys: &'a [String],
    pub pieces: Vec<Piece>,
    pub span: Range<usize>,
}

impl Template<'_> {
    /// Whether it is the URL of a service that the runner logs in to.
    pub fn is_url(&self) -> bool {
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
pub(super) type Fill<'a> = dyn FnMut(Template) -> String + 'a;

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into(), ..Self::default() }
    }

    /// Also reads the `.env` files beside it, and takes the environment from `JOBWICK_ENV`.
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
        let variables = Variables::beside(path);
        let environment = variables.environment().map_err(ConfigError)?;
        Ok(Self { path: path.into(), text, environment, variables })
    }

    pub fn references(&self) -> Result<BTreeMap<Reference, Use>, ConfigError> {
        self.references_under(|_| true)
    }

    /// The same, in those of the file's strings whose keys are wanted.
    pub(super) fn references_under(
        &self,
        is_wanted: impl Fn(&[String]) -> bool,
    ) -> Result<BTreeMap<Reference, Use>, ConfigError> {
        let mut found = BTreeMap::new();
        self.tree(&mut |template| {
            let is_wanted = is_wanted(template.keys);
            for piece in template.pieces.into_iter().filter(|_| is_wanted) {
                let Piece::Reference(reference, default) = piece else { continue };
                let used = Use { offset: template.span.start, is_required: default.is_none() };
                let known = found.entry(reference).or_insert(used);
                if used.is_required && !known.is_required {
                    *known = used;
                }
            }
            String::new()
        })?;
        Ok(found)
    }

    /// The file's tables, with its environment and its defaults in their places.
    pub(super) fn layered(&self) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        let mut tree = DeTable::parse(&self.text)
            .map_err(|e| self.error_at(e.span().map_or(0, |span| span.start), e.message()))?;
        layers::flatten(tree.get_mut(), self.environment.as_deref()).map_err(
            |(offset, message)| match offset {
                0 => ConfigError(format!("{}: {message}", self.path.display())),
                _ => self.error_at(offset, &message),
            },
        )?;
        Ok(tree)
    }

    /// The same, with each template filled in.
    pub(super) fn tree(&self, fill: &mut Fill) -> Result<Spanned<DeTable<'_>>, ConfigError> {
        let mut tree = self.layered()?;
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
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) if text.contains("${") => {
                let pieces =
                    Reference::split(text).map_err(|error| self.error_at(span.start, &error))?;
                *text = fill(Template { keys, pieces, span }).into();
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
        let root = self.layered().map(|tree| DeValue::Table(tree.into_inner()));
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
        let table = before.lines().map(str::trim).rfind(|line| line.starts_with('['));
        let (line, message) = match may_hold_a_secret(table.unwrap_or_default(), line) {
            true => (without_value(line), without_found_value(message)),
            false => (limits::shorten(line, 200), message.into()),
        };
        ConfigError(format!(
            "{}, line {number}: {message}\n  {number} | {line}",
            self.path.display()
        ))
    }
}

/// Whether a credential may have been typed into this line, which is under the heading `table`.
fn may_hold_a_secret(table: &str, line: &str) -> bool {
    let key = regex!(r#"(url|secret|transport|credentials|value|token|access_key)[\w."'\s-]*="#);
    let has_login = regex!(r"://\S*@").is_match(line);
    let is_in_secrets = regex!(r"secrets\s*\]").is_match(table) && !line.starts_with('[');
    key.is_match(line) || has_login || is_in_secrets
}

fn without_value(line: &str) -> String {
    line.split_once('=').map_or("…".into(), |(key, _)| format!("{key}= …"))
}

/// Serde quotes what it has found: `invalid type: string "hush", expected a map`.
fn without_found_value(message: &str) -> String {
    regex!(r#"(invalid \w+: [a-z ]+) ["`].*["`], expected"#).replace(message, "$1, expected").into()
}
