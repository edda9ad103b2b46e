//! A config with its layers merged, for people to read and for a bundle to hold.

use serde::Deserialize;
use toml::de::Deserializer;
use toml::{Table, Value};

use super::reference::{Piece, Values, expand, has_password};
use super::{Config, ConfigError, Reference, Source};

const MASK: &str = "********";

impl Source {
    /// The text that a bundle holds. It has nothing of the environments that are not chosen, since
    /// they may have secrets typed in.
    pub fn standalone(&self) -> Result<String, ConfigError> {
        if !self.text.parse::<Table>().is_ok_and(|table| table.contains_key("env")) {
            return Ok(self.text.clone());
        }
        let mut table = self.table(Deserializer::from(self.layered()?))?;
        // The function may still be given JOBWICK_ENV.
        if let Some(name) = &self.environment {
            table.insert(
                "env".into(),
                Table::from_iter([(name.clone(), Table::new().into())]).into(),
            );
        }
        Ok(table.to_string())
    }

    fn table(&self, tree: Deserializer) -> Result<Table, ConfigError> {
        Table::deserialize(tree).map_err(|error| self.error_at(0, error.message()))
    }
}

impl Config {
    /// The config as it resolves. A secret shows as its reference, or masked if it was typed in.
    pub fn shown(&self) -> Result<Table, ConfigError> {
        let shown = |(reference, value): (&Reference, &String)| match reference {
            _ if value.is_empty() => (reference.clone(), String::new()),
            Reference::Public(_) => (reference.clone(), value.clone()),
            _ => (reference.clone(), reference.to_string()),
        };
        let values: Values = self.values.0.iter().map(shown).collect();
        let tree = self.source.tree(&mut |template| expand(&template.pieces, &values, false))?;
        let mut table = self.source.table(Deserializer::from(tree))?;
        table.iter_mut().for_each(|(key, value)| self.mask(&[key], value));
        Ok(table)
    }

    fn mask(&self, keys: &[&str], value: &mut Value) {
        match value {
            Value::Table(table) => {
                table.iter_mut().for_each(|(key, value)| self.mask(&[keys, &[key]].concat(), value))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(keys, item)),
            Value::String(text) if is_secret(keys) => *text = only_references(text),
            Value::String(text) if text.contains("://") && has_password(text) => {
                *text = without_login(text);
            }
            Value::String(text) => *text = self.secrets.text(text),
            _ => {}
        }
    }

    /// The variables that the config needs, and that are not set.
    pub fn unset_variables(&self) -> Result<Vec<String>, ConfigError> {
        let references = self.source.references()?.into_iter();
        let unset = references
            .filter(|(reference, used)| used.is_required && !self.values.0.contains_key(reference));
        Ok(unset.filter_map(|(reference, _)| reference.variable().map(str::to_owned)).collect())
    }
}

fn is_secret(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["jobs", _, "secrets", _]
            | ["jobs", _, "credentials", "value"]
            // The URL of a chat's channel is its credential.
            | ["notify", "channels", "secret" | "url"]
            | [.., "access_key" | "secret_key"]
    )
}

/// Masks whatever was typed in around them, except for the name of a scheme.
fn only_references(secret: &str) -> String {
    let shown = |piece| match piece {
        Piece::Reference(reference, _) => reference.to_string(),
        Piece::Text(text) if matches!(text.trim(), "" | "Bearer" | "Basic") => text,
        Piece::Text(_) => MASK.into(),
    };
    Reference::split(secret).map_or(MASK.into(), |pieces| pieces.into_iter().map(shown).collect())
}

fn without_login(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let rest = rest.split("password=").next().unwrap_or_default();
    match rest.rsplit_once('@') {
        Some((_, place)) => format!("{scheme}://{MASK}@{place}"),
        None => format!("{scheme}://{rest}password={MASK}"),
    }
}
