//! Finds a payload's field as a handler would, whatever its letter case and spacing.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// What `Account ID`, `accountId` and `account_id` have in common.
pub fn letters(name: &str) -> String {
    name.chars()
        .filter(|c| !c.is_whitespace() && !"_-".contains(*c))
        .flat_map(char::to_lowercase)
        .collect()
}

fn child<'a>(value: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
    let by_letters = || {
        let wanted = letters(name);
        fields.iter().find(|(key, _)| letters(key) == wanted).map(|(_, value)| value)
    };
    fields.get(name).or_else(by_letters).copied()
}

/// The value at `path`, which has dots for nesting. `7` and `"7"` give the same text.
pub fn field_text(payload: &RawValue, path: &str) -> Option<String> {
    // A column's own name may hold a dot.
    let nested = path.split('.').try_fold(payload, child);
    let value = nested.or_else(|| child(payload, path))?;
    Some(text_of(value))
}

fn text_of(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}

/// Whether `wanted` is the value at `path`. In a list, such as a chunk of rows, any item counts.
pub fn has_field(payload: &RawValue, path: &str, wanted: &str) -> bool {
    /// Lists in lists go no deeper than this.
    const DEPTH: u32 = 16;

    fn holds(value: &RawValue, path: Option<&str>, wanted: &str, depth: u32) -> bool {
        if path.is_none() && text_of(value) == wanted {
            return true;
        }
        if value.get().starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
            return depth < DEPTH && items.iter().any(|item| holds(item, path, wanted, depth + 1));
        }
        let Some(path) = path else { return false };
        let at =
            |name, rest| child(value, name).is_some_and(|inner| holds(inner, rest, wanted, depth));
        // A column's own name may hold a dot.
        at(path, None) || path.split_once('.').is_some_and(|(name, rest)| at(name, Some(rest)))
    }
    holds(payload, Some(path), wanted, 0)
}
