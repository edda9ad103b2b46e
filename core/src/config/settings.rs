//! References in numbers, booleans, durations, sizes and rates.
//!
//! Such a setting is no secret, and no command can do without it. So its value is written into the
//! config's text before that is parsed. The JSON Schema says which keys are settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::reference::{Values, expand, first_in};
use super::{ConfigError, Source};

/// Describes `jobwick.toml`, for editors.
pub const JSON_SCHEMA: &str = include_str!("schema.json");

#[derive(Clone, Copy)]
pub(super) enum Setting {
    Number,
    Boolean,
    /// A duration or a boolean.
    Retention,
    /// A duration, a size or a rate.
    Measure,
}

impl Setting {
    /// What the key holds, unless that is text. `keys` have no places in arrays.
    pub fn at(keys: &[String]) -> Option<Self> {
        static SCHEMA: LazyLock<Value> =
            LazyLock::new(|| serde_json::from_str(JSON_SCHEMA).expect("the schema is JSON"));
        let (mut node, mut keys) = (&*SCHEMA, keys.iter());
        loop {
            node = match node["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
                Some("integer" | "number") => return Some(Self::Number),
                Some("boolean") => return Some(Self::Boolean),
                Some("retention") => return Some(Self::Retention),
                Some("duration" | "size" | "rate") => return Some(Self::Measure),
                Some(name) => &SCHEMA["definitions"][name],
                None if node["items"].is_object() => &node["items"],
                None if node["anyOf"].is_array() => &node["anyOf"][0],
                None => node["properties"].get(keys.next()?).or(node.get("additionalProperties"))?,
            };
        }
    }

    /// The value as TOML.
    fn write(self, text: &str) -> Result<String, &'static str> {
        let boolean = match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Some(true.to_string()),
            "false" | "no" | "off" | "0" => Some(false.to_string()),
            _ => None,
        };
        let quoted = || toml::Value::from(text).to_string();
        match self {
            Self::Number => match text.replace('_', "").parse::<i64>() {
                Ok(number) => Ok(number.to_string()),
                Err(_) => Err("a whole number, such as 1000"),
            },
            Self::Boolean => boolean.ok_or("true or false"),
            Self::Retention => Ok(boolean.unwrap_or_else(quoted)),
            Self::Measure => Ok(quoted()),
        }
    }
}

impl Source {
    /// The same file, with each setting's value in the place of its reference.
    pub(super) fn with_settings(&self, values: &Values) -> Result<Self, ConfigError> {
        let mut written = BTreeMap::new();
        self.tree(&mut |template| {
            if let Some(setting) = Setting::at(template.keys) {
                let text = expand(&template.pieces, values, false);
                written.insert(template.span.start, (template.span.end, setting, text));
            }
            String::new()
        })?;
        let mut settled = self.clone();
        for (start, (end, setting, text)) in written.into_iter().rev() {
            if let Some(reference) = first_in(&text) {
                let advice = "set the environment variable, or give a default, as in ${NAME:-3}";
                return Err(self.error_at(start, &format!("{reference} has no value; {advice}")));
            }
            let value = setting.write(text.trim()).map_err(|wanted| {
                self.error_at(start, &format!("the reference's value must be {wanted}"))
            })?;
            settled.text.replace_range(start..end, &value);
        }
        Ok(settled)
    }
}
