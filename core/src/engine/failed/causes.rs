//! Groups failures by cause: those that one fix would mend go together, and others stay apart.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

use super::Failed;
use crate::job::Kind;
use crate::limits;
use crate::time::Time;

/// Of the alternatives that start at one place, the first wins. What a named group takes is kept.
const PARTS: [&str; 11] = [
    r"(?<origin>https?://[^/\s]+)(?:/\S*[^\s:,;)])?",
    // A status, and a place in the handler's source.
    r"(?<status>(?i:answered|http(?:/[\d.]+)?(?: error)?|status(?:[ _]?code)?|code|returned)\W{1,3}[1-5]\d\d\b)",
    r"(?<phrase>\b[45]\d\d [A-Z][a-z]+|\(at \S+\))",
    // The name of a field that is missing or wrong.
    r#"(?<field>(?i:field|property|keyerror:|attribute|column|reading|token) ['"`][^'"`\s\d]{1,60}['"`])"#,
    // In a JSON answer: a field that names the error, whose own particulars go, and any other key.
    r#"(?<code>['"](?i:status|(?:status_?|error_?)?code)['"]\s*:\s*\d+)"#,
    r#"(?<label>['"](?i:error|errors|code|error_?code|type|message|msg|reason|status|title|detail)['"]\s*:\s*)(?:"(?<said>[^"]*)"|'(?<said2>[^']*)')"#,
    r#"(?<key>['"][A-Za-z_-]+['"]\s*:)(?<opens>\s*['"\[{\d-]|\s*(?:true|false|null))"#,
    r"(?:\d+(?:ms|[dhms]) )+\d+(?:ms|[dhms])",
    r#""[^"]*""#,
    // An apostrophe inside a word opens no quotation.
    r"\B'[^']*'\B",
    r"[\w.+@/-]*[\d@][\w+@/-]*",
];

/// `text` with its particulars blanked.
fn pattern_of(text: &str) -> String {
    static PARTICULARS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&PARTS.join("|")).expect("it is valid"));
    let mut pattern = String::new();
    let mut from = 0;
    while let Some(found) = PARTICULARS.captures_at(text, from) {
        pattern += &text[from..found.get_match().start()];
        pattern += &replacement(&found);
        // What follows a key was only looked at.
        from = found.name("opens").map_or(found.get_match().end(), |value| value.start());
    }
    pattern + &text[from..]
}

fn replacement(found: &Captures) -> String {
    if let Some(said) = found.name("said").or(found.name("said2")) {
        return format!("{}\"{}\"", &found["label"], pattern_of(said.as_str()));
    }
    let kept = ["origin", "status", "phrase", "field", "code", "key"]
        .iter()
        .find_map(|name| found.name(name));
    kept.map_or("…", |kept| kept.as_str()).into()
}

impl Failed {
    /// The error with its particulars blanked, so that failures with one cause read the same.
    pub fn pattern(&self) -> String {
        let first_line = self.failure().error.message.lines().next().unwrap_or_default();
        limits::shorten(&pattern_of(first_line), 200)
    }

    /// A short name for its job type, kind and pattern.
    pub fn cause(&self) -> String {
        crate::job::derived_id(&[
            &self.subject,
            &self.failure().error.kind.to_string(),
            &self.pattern(),
        ])[..8]
            .into()
    }
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Cause {
    pub cause: String,
    pub count: u64,
    pub job: String,
    pub kind: Kind,
    pub pattern: String,
    pub example: String,
    pub last: Time,
}

/// Groups failures by cause, in bounded memory.
#[derive(Default)]
pub struct Causes {
    known: HashMap<String, Cause>,
    /// Failures whose causes found no room.
    pub others: u64,
}

impl Causes {
    pub fn add(&mut self, failed: &Failed) {
        const MOST: usize = 10_000;
        let (cause, failure) = (failed.cause(), failed.failure());
        if self.known.len() >= MOST && !self.known.contains_key(&cause) {
            self.others += 1;
            return;
        }
        let entry = self.known.entry(cause.clone()).or_insert_with(|| {
            let (job, example) = (failed.subject.clone(), failed.job.id.clone());
            Cause {
                cause,
                count: 0,
                job,
                kind: failure.error.kind,
                pattern: failed.pattern(),
                example,
                last: failure.at,
            }
        });
        entry.count += 1;
        entry.last = entry.last.max(failure.at);
    }

    /// The most common first.
    pub fn ranked(&self) -> Vec<&Cause> {
        let mut causes: Vec<_> = self.known.values().collect();
        causes.sort_by_key(|cause| (std::cmp::Reverse(cause.count), &cause.cause));
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::pattern_of;

    #[test]
    fn errors_that_need_different_fixes_stay_apart() {
        for (one, other) in [
            ("can't charge card 7, it doesn't exist", "can't reach host 7, it doesn't exist"),
            ("HTTP 402", "HTTP 503"),
            ("Request failed with status code 402", "Request failed with status code 503"),
            ("402 Client Error: for url", "404 Client Error: for url"),
            (r#"{"error":"card_declined"}"#, r#"{"error":"rate_limited"}"#),
            (r#"{"error": {"code": 402}}"#, r#"{"error": {"code": 503}}"#),
            ("missing field `sku` at line 1", "missing field `price` at line 1"),
            ("KeyError: 'sku'", "KeyError: 'price'"),
        ] {
            assert_ne!(pattern_of(one), pattern_of(other), "{one}");
        }
    }

    #[test]
    fn errors_that_differ_in_their_particulars_go_together() {
        for (one, other) in [
            ("can't find 'ada', it doesn't exist", "can't find 'bob', it doesn't exist"),
            (r#"no user "ada": order 402"#, r#"no user "bob": order 503"#),
            (r#"{"error":"no order 7","id":"abc"}"#, r#"{"error":"no order 8","id":"xyz"}"#),
            ("GET https://a.test/1 answered 500", "GET https://a.test/2 answered 500"),
        ] {
            assert_eq!(pattern_of(one), pattern_of(other), "{one}");
        }
    }
}
