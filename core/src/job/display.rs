//! JSON as people read it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::value::RawValue;

use super::BlobRef;
use crate::limits;

/// The same JSON with each letter as itself, where PHP and Python write `\u00fc` for `ü`.
fn readable(json: &str) -> Cow<'_, str> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("it is valid"));
    if !json.contains('\\') {
        return json.into();
    }
    STRING.replace_all(json, |found: &Captures| match serde_json::from_str::<String>(&found[0]) {
        Ok(text) => serde_json::Value::from(text).to_string(),
        Err(_) => found[0].into(),
    })
}

/// The start of some JSON, for a row of a list. Of a stored value, its size and its small fields.
pub fn glimpse(json: &RawValue, most: usize) -> String {
    let text = match BlobRef::of(json) {
        Some(blob) => format!("{} {}", limits::bytes(blob.bytes), blob.small_fields()).into(),
        None => Cow::from(json.get()),
    };
    limits::shorten(&readable(&text), most)
}

/// Indented for people, unless reading it as a value would round a number in it.
pub fn pretty(json: &str) -> String {
    let json = &*readable(json);
    let spaceless = |text: &str| text.replace(char::is_whitespace, "");
    let indented =
        serde_json::from_str::<serde_json::Value>(json).map(|value| format!("{value:#}"));
    indented
        .ok()
        .filter(|indented| spaceless(indented) == spaceless(json))
        .unwrap_or_else(|| json.into())
}
