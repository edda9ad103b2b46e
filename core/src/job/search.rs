//! Looks for text in JSON as a person reads it: in any letter case, and however it is escaped.

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::letters;

/// An ASCII character that is written as an escape, which few encoders do.
const ESCAPED_ASCII: &str = r"\\u00[2-7]";
/// What may stand between the letters of a field's name.
const SPACING: &str = r#"(?:[^a-z0-9"\\]|\\[tnrf]|\\u[0-9a-f]{4})*"#;

/// Whether `text`, which may be JSON, holds `wanted`.
pub fn mentions(text: &str, wanted: &str) -> bool {
    let wanted = wanted.to_lowercase();
    let unescaped = || serde_json::from_str(text).is_ok_and(|value| holds(&value, &wanted));
    text.to_lowercase().contains(&wanted) || text.contains('\\') && unescaped()
}

fn holds(value: &Value, wanted: &str) -> bool {
    let is_in = |text: &String| text.to_lowercase().contains(wanted);
    match value {
        Value::String(text) => is_in(text),
        Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
        Value::Object(fields) => fields.iter().any(|(key, item)| is_in(key) || holds(item, wanted)),
        _ => false,
    }
}

/// A quick test of stored JSON, which spares most of it from being parsed. It passes all that can
/// match, and some that does not.
#[derive(Debug, Clone, Default)]
pub struct Sieve(Vec<Regex>);

impl Sieve {
    pub fn passes(&self, json: &[u8]) -> bool {
        self.0.iter().all(|pattern| pattern.is_match(json))
    }

    /// Only JSON that holds one of these very strings.
    pub fn with_strings<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let quoted = texts.into_iter().map(|text| regex::escape(&Value::from(text).to_string()));
        self.with(&quoted.collect::<Vec<_>>().join("|"))
    }

    /// Only JSON that has this piece, to the letter.
    pub fn with_piece(self, piece: &str) -> Self {
        self.with(&regex::escape(piece))
    }

    /// Only JSON that [`mentions`] `text`.
    pub fn with_text(self, text: &str) -> Self {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        match words.max_by_key(|word| word.len()).filter(|word| word.len() >= 3) {
            Some(word) => self.with(&format!("(?i-u:{word})|{ESCAPED_ASCII}")),
            None => self.with(&format!(r"(?i:{})|\\", regex::escape(text))),
        }
    }

    /// Only JSON in which the field `name` has this value, as a string or bare, or in a list.
    pub fn with_field(self, name: &str, value: &str) -> Self {
        if !value.chars().all(|c| c.is_ascii_alphanumeric() || " -_.@".contains(c)) {
            return self.with_text(value);
        }
        let value = format!(r#"\s*"?{}"?\s*[,}}\]]"#, regex::escape(value));
        // The value alone is quicker to look for, but every envelope has a 1 somewhere.
        let sieve = self.with(&format!(r"(?-u:[:,\[]{value})|{ESCAPED_ASCII}"));
        let name = letters(name);
        if !name.chars().all(|c| c.is_ascii_alphanumeric()) {
            return sieve;
        }
        let name: String = name.chars().map(|letter| format!("{letter}{SPACING}")).collect();
        sieve.with(&format!(r#"(?-u:(?i:{name})"\s*:(?:\s*\[|{value}))|{ESCAPED_ASCII}"#))
    }

    /// A pattern that is too large to compile only leaves the sieve coarser.
    fn with(mut self, pattern: &str) -> Self {
        self.0.extend(RegexBuilder::new(pattern).build().ok());
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::job::{field_text, parse_json};

    /// As PHP and Python write it, with `every` character escaped or only the usual ones.
    fn escaped(text: &str, every: bool) -> String {
        let escape = |c: char| match c {
            ' '..='~' if !every && !"\"\\/".contains(c) => c.to_string(),
            '"' | '\\' | '/' => format!("\\{c}"),
            _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn a_value_is_found_and_passes_its_sieve_however_it_is_escaped(value in r#"[a-cA-C0-2üÜ語😀 ./"\\@-]{0,8}"#) {
            for written in [Value::from(&*value).to_string(), escaped(&value, false), escaped(&value, true)] {
                let payload = format!(r#"{{"First\tName": {written} }}"#);
                prop_assert_eq!(field_text(&parse_json(&payload).unwrap(), "first_name"), Some(value.clone()));
                prop_assert!(Sieve::default().with_field("first_name", &value).passes(payload.as_bytes()), "{}", payload);
                let typed = value.to_uppercase();
                prop_assert!(mentions(&payload, &typed));
                prop_assert!(Sieve::default().with_text(&typed).passes(payload.as_bytes()), "{}", payload);
            }
        }
    }

    #[test]
    fn a_sieve_holds_back_what_cannot_match() {
        let sieve = Sieve::default().with_field("order", "1042");
        assert!(sieve.passes(br#"{"order":1042}"#) && !sieve.passes(br#"{"order":10420}"#));
        assert!(!sieve.passes(br#"{"order":1,"total":1042}"#));
        assert!(!Sieve::default().with_text("Müller").passes(br#"{"name":"M\u00f6bius"}"#));
    }
}
