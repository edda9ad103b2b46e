//! What stands for a payload or a result that is stored as a blob.
//!
//! It is JSON too, so it goes wherever the value would: into messages, lines, journals and history.
//! It keeps the value's small fields, so that limits, searches and lists need not fetch the blob.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde_json::value::RawValue;

use super::{Json, derived_id, field_text, json, sha256};
use crate::limits::KIB;

/// An id is the content's SHA-256 in this many digits, a hyphen, and 16 random digits.
const DIGEST: usize = 64;

/// A field of at most this size is kept, while there is room.
const SMALL_FIELD: usize = 256;
const ROOM: usize = 4 * KIB;
/// A longer key is kept as its hash.
const LONGEST_KEY: usize = KIB;
const DEPTH: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlobRef<'a> {
    /// It is safe as a file's name. No two stores give the same, so one that is being removed is
    /// never wanted again.
    pub id: &'a str,
    pub bytes: usize,
    /// The members that follow those two, and the closing brace.
    rest: &'a str,
}

impl<'a> BlobRef<'a> {
    /// More than [`Self::stand_in`] ever gives for a few key fields.
    pub const LARGEST: usize = 4 * ROOM;

    pub fn of(value: &'a RawValue) -> Option<Self> {
        // A relay may have written the message again, with spaces.
        static HEAD: LazyLock<Regex> = LazyLock::new(|| {
            let id = r#""\$jobwick:blob"\s*:\s*"([0-9a-f]{64}-[0-9a-f]{16})""#;
            Regex::new(&format!(r#"^\{{\s*{id}\s*,\s*"\$bytes"\s*:\s*([0-9]+)\s*,?"#)).unwrap()
        });
        let text = Some(value.get()).filter(|_| poses_as_blob(value))?;
        let (head, [id, bytes]) = HEAD.captures(text)?.extract();
        Some(Self { id, bytes: bytes.parse().ok()?, rest: &text[head.len()..] })
    }

    /// As a JSON object.
    pub fn small_fields(&self) -> String {
        format!("{{{}", self.rest)
    }

    pub fn new_id(value: &RawValue) -> String {
        format!("{}-{:016x}", sha256(value.get().as_bytes()), crate::random::any())
    }

    /// What is to stand for `value`. [`field_text`] finds each of `key_fields` in it too.
    pub fn stand_in<'k>(
        id: &str,
        value: &RawValue,
        key_fields: impl Iterator<Item = &'k str>,
    ) -> Json {
        let mut fields = IndexMap::from([
            ("$jobwick:blob".to_owned(), json(&id)),
            ("$bytes".to_owned(), json(&value.get().len())),
        ]);
        for (name, field) in small_fields(value, &mut { ROOM }, DEPTH) {
            fields.entry(name).or_insert(field);
        }
        for path in key_fields {
            let Some(key) = field_text(value, path) else { continue };
            if field_text(&json(&fields), path).as_ref() != Some(&key) {
                let key = if key.len() > LONGEST_KEY { derived_id(&[&key]) } else { key };
                fields.insert(path.into(), json(&key));
            }
        }
        json(&fields)
    }
}

/// Whether it starts as a reference does.
pub fn poses_as_blob(value: &RawValue) -> bool {
    let inside = value.get().strip_prefix('{').map(str::trim_start);
    inside.is_some_and(|inside| inside.starts_with(r#""$jobwick:blob""#))
}

/// What ids and keys are derived from. A value that is stored twice has one identity.
pub fn identity(value: &RawValue) -> &str {
    BlobRef::of(value).map_or(value.get(), |blob| &blob.id[..DIGEST])
}

/// That of the value, wherever it is.
pub fn whole_size(value: &RawValue) -> usize {
    BlobRef::of(value).map_or(value.get().len(), |blob| blob.bytes)
}

fn small_fields(value: &RawValue, room: &mut usize, depth: u32) -> IndexMap<String, Json> {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
    let mut kept = IndexMap::new();
    for (name, field) in fields {
        let is_small = field.get().len() <= SMALL_FIELD;
        let is_opened = !is_small && depth > 1 && field.get().starts_with('{');
        let size = name.len() + 6 + if is_small { field.get().len() } else { 0 };
        if size > *room || !is_small && !is_opened {
            continue;
        }
        *room -= size;
        let field =
            if is_small { field.to_owned() } else { json(&small_fields(field, room, depth - 1)) };
        kept.insert(name, field);
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json as value;

    use super::*;

    #[test]
    fn a_stand_in_keeps_the_small_fields_and_every_key_however_many_come_before() {
        let many: IndexMap<_, _> = (0..5000).map(|number| (format!("f{number}"), number)).collect();
        let long = "x".repeat(500);
        let whole = json(&value!({
            "order": 7, "rows": many, "Long Key": long, "customer": { "id": "c1", "scan": long },
        }));
        let id = BlobRef::new_id(&whole);
        let keys = ["customer.id", "long_key", "absent"];
        let stand_in = BlobRef::stand_in(&id, &whole, keys.into_iter());

        let blob = BlobRef::of(&stand_in).unwrap();
        assert_eq!((blob.id, blob.bytes), (&*id, whole.get().len()));
        assert!(serde_json::from_str::<serde_json::Value>(&blob.small_fields()).is_ok());
        assert!(stand_in.get().len() < BlobRef::LARGEST && poses_as_blob(&stand_in));
        for path in keys.into_iter().chain(["order"]) {
            assert_eq!(field_text(&stand_in, path), field_text(&whole, path), "{path}");
        }
        let again = BlobRef::stand_in(&BlobRef::new_id(&whole), &whole, keys.into_iter());
        assert!(again.get() != stand_in.get() && identity(&again) == identity(&stand_in));
    }

    #[test]
    fn a_reference_outlasts_being_written_again_with_spaces() {
        let id = BlobRef::new_id(&json(&1));
        let spaced = format!(r#"{{ "$jobwick:blob": "{id}", "$bytes": 7, "order": 1 }}"#);
        let spaced = RawValue::from_string(spaced).unwrap();
        let blob = BlobRef::of(&spaced).unwrap();
        assert_eq!((blob.id, blob.bytes, &*blob.small_fields()), (&*id, 7, r#"{ "order": 1 }"#));
    }

    #[test]
    fn a_reference_cannot_name_a_path() {
        let id = format!("../{}", &BlobRef::new_id(&json(&1))[3..]);
        assert_eq!(BlobRef::of(&json(&value!({ "$jobwick:blob": id, "$bytes": 1 }))), None);
    }
}
