//! A file's name under a root. One rule serves folders and buckets, so code moves between them.

use std::fmt;

use super::{Cause, Error, Result};
use crate::limits;

/// The folder under a root in which files grow until they are whole.
pub(super) const PARTIAL: &str = ".jobwick-partial";

/// Text that cannot lead out of a root.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Key<'a>(&'a str);

impl<'a> Key<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let has_part = |wanted: &[&str]| text.split('/').any(|part| wanted.contains(&part));
        let why = if !(1..=limits::FILE_KEY).contains(&text.len()) {
            "it must have 1 to 1,024 bytes"
        } else if text.contains(|c: char| c.is_ascii_control()) {
            "it has a control character"
        } else if has_part(&[""]) {
            "it starts or ends with a slash, or has two in a row"
        } else if has_part(&[".", ".."]) {
            "no part of it may be `.` or `..`"
        } else if text.split('/').next().is_some_and(|first| first.eq_ignore_ascii_case(PARTIAL)) {
            "that folder is for writes that have not finished"
        } else {
            return Ok(Self(text));
        };
        let text = limits::shorten(text, limits::ID);
        Err(Error::new(Cause::Invalid, format!("{text:?} is not a valid key: {why}")))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// What its extension says.
    pub fn content_type(self) -> &'static str {
        mime_guess::from_path(self.0).first_raw().unwrap_or("application/octet-stream")
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn a_key_names_a_path_under_its_root_and_no_other_key_names_it(text in r"[a./\x00 ]{0,7}") {
            if Key::new(&text).is_ok() {
                let parts: Vec<_> = Path::new(&text).components().collect();
                prop_assert!(parts.iter().all(|part| matches!(part, Component::Normal(_))));
                prop_assert_eq!(parts.len(), text.split('/').count());
            }
        }
    }
}
