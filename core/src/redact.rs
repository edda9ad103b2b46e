//! Replaces secrets with their names, however a request or a response has encoded them.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use regex::bytes::{Captures, Regex, RegexBuilder};

/// A shorter value would turn up by chance all over a log.
const SHORTEST: usize = 4;

#[derive(Default, Clone)]
pub struct Redactor {
    /// Value and replacement, longest value first.
    secrets: Vec<(String, String)>,
    pattern: OnceLock<Regex>,
}

impl Redactor {
    /// Says whether the value was new.
    pub fn add(&mut self, value: &str, replacement: &str) -> bool {
        let value = value.trim();
        let new = value.len() >= SHORTEST && !self.secrets.iter().any(|(known, _)| known == value);
        if new {
            self.secrets.push((value.into(), replacement.into()));
            self.secrets.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
            self.pattern = OnceLock::new();
        }
        new
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Redacts first and cuts afterwards, so that half of a secret cannot stay.
    pub fn shorten(&self, text: &str, most: usize) -> String {
        const LONGEST_SECRET: usize = 64 * crate::limits::KIB;
        let enough = &text[..text.floor_char_boundary(most + LONGEST_SECRET)];
        crate::limits::shorten(&self.text(enough), most)
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.secrets.is_empty() {
            return bytes.into();
        }
        let pattern = self.pattern.get_or_init(|| {
            let groups: Vec<_> = self.secrets.iter().map(|(value, _)| spellings(value)).collect();
            let mut builder = RegexBuilder::new(&groups.join("|"));
            builder.size_limit(usize::MAX).build().expect("every literal is escaped")
        });
        pattern.replace_all(bytes, |found: &Captures| {
            let which = found.iter().skip(1).position(|group| group.is_some());
            self.secrets[which.expect("one group matched")].1.clone()
        })
    }

    /// Puts back the values that this machine knows.
    pub fn restore(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, (value, name)| text.replace(name, value))
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} secrets", self.secrets.len())
    }
}

/// One regex group for `value` as itself, escaped for a URL, JSON or XML, or in base64 or hex.
fn spellings(value: &str) -> String {
    let mut pattern = String::from("(");
    for c in value.chars() {
        if c.is_ascii_alphanumeric() {
            pattern.push(c);
            continue;
        }
        let raw = c.to_string();
        let percent: String = raw.bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
        let units = c.encode_utf16(&mut [0; 2]).to_vec();
        let unicode: String = units.iter().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let named = match c {
            ' ' => r"|\+",
            '\n' => r"|\\+n",
            '\r' => r"|\\+r",
            '\t' => r"|\\+t",
            '&' => "|&amp;",
            '<' => "|&lt;",
            '>' => "|&gt;",
            '"' => "|&quot;",
            '\'' => "|&apos;",
            _ => "",
        };
        let (literal, code) = (regex::escape(&raw), c as u32);
        let entity = format!("&#0*{code};|&#x0*{code:x};");
        let _ = write!(pattern, r"(?:(?i:{percent}|{unicode}|{entity}){named}|\\*{literal})");
    }
    // In base64 the spelling depends on where in a group of three bytes the value starts.
    for shift in 0..3 {
        let shifted = [&[0; 2][..shift], value.as_bytes()].concat();
        let (from, to) = ((shift * 4).div_ceil(3), shifted.len() * 4 / 3);
        for encoded in [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)] {
            if to - from >= 2 * SHORTEST {
                let _ = write!(pattern, "|{}", regex::escape(&encoded[from..to]));
            }
        }
    }
    // A dump, such as a logged `Buffer`, has a space between bytes.
    let bytes: Vec<_> = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    let _ = write!(pattern, "|(?i:{}|{}))", bytes.concat(), bytes.join(" "));
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_in_every_usual_encoding() {
        let secret = "p@ss word/\"é&1";
        let mut redactor = Redactor::default();
        redactor.add(secret, "${KEY}");
        let form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        for spelling in [
            secret,
            &form,
            "p%40ss%20word%2f%22%C3%A9%261",
            r#"p@ss word\/\"\u00e9&1"#,
            "p@ss word/&quot;&#233;&amp;1",
            &hex::encode_upper(secret),
            &secret.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" "),
        ] {
            assert_eq!(redactor.text(&format!("<{spelling}>")), "<${KEY}>", "{spelling}");
        }
        for user in ["", "a", "ab"] {
            let basic = STANDARD_NO_PAD.encode(format!("{user}:{secret}"));
            assert!(redactor.text(&basic).contains("${KEY}"), "{basic}");
        }
    }

    #[test]
    fn a_secret_that_contains_another_is_replaced_whole() {
        let mut redactor = Redactor::default();
        redactor.add("hunter", "${SHORT}");
        redactor.add("hunter22", "${LONG}");
        assert_eq!(redactor.text("hunter22 hunter"), "${LONG} ${SHORT}");
    }
}
