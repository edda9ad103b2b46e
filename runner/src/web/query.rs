//! Reads a filter from a URL's query, and writes one into it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::admin::{Error, Result};

/// The one name that may come several times.
const REPEATED: &str = "where";

/// A query's names and values.
pub(super) struct Pairs(pub Vec<(String, String)>);

impl Pairs {
    pub fn of(query: Option<&str>) -> Self {
        Self(
            url::form_urlencoded::parse(query.unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// A form sends its empty fields too.
    pub fn of_form(query: Option<&str>) -> Self {
        let trimmed =
            Self::of(query).0.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        Self(trimmed.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn take(&mut self, name: &str) -> Result<Option<String>> {
        let mut values: Vec<_> = self.0.extract_if(.., |(found, _)| found == name).collect();
        if values.len() > 1 {
            return Err(Error::Invalid(format!("`{name}` is given twice")));
        }
        Ok(values.pop().map(|(_, value)| value))
    }

    pub fn take_parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>> {
        let parsed = self.take(name)?.map(|text| text.parse()).transpose();
        parsed.map_err(|error| Error::Invalid(format!("`{name}` is not valid: {error}")))
    }

    /// Reads all that is left. A name that `T` lacks is refused, if `T` says so.
    pub fn read<T: DeserializeOwned>(mut self) -> Result<T> {
        let repeated = self.0.extract_if(.., |(name, _)| name == REPEATED);
        let repeated: Vec<_> = repeated.map(|(_, value)| value).collect();
        let mut fields = Map::new();
        fields.extend((!repeated.is_empty()).then(|| (REPEATED.into(), repeated.into())));
        while let Some((name, _)) = self.0.first().cloned() {
            fields.insert(name.clone(), self.take(&name)?.into());
        }
        serde_path_to_error::deserialize(Value::Object(fields))
            .map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// The query that [`Pairs::read`] reads as `filter`.
pub(super) fn query_of(filter: &impl Serialize) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in serde_json::json!(filter).as_object().into_iter().flatten() {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(Value::as_str).for_each(|text| _ = query.append_pair(name, text));
    }
    query.finish()
}
