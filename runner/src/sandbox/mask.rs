//! Takes credentials out of a recording.
//!
//! The config's secrets give way to their names. Credential headers, and fields named like tokens
//! and passwords, give way to a marker, and so does any echo of their values elsewhere.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::recording::{Answer, Body, Call};
use crate::redact::Redactor;

/// Letters only, so that it reads the same in any encoding.
const MASK: &str = "JOBWICKMASKED";
/// How many values are sought outside the place where they were found.
const MOST_ECHOES: usize = 64;
const NAME: &str = r"[\w.:-]{0,64}(?:token|password|passwd|pwd|secret|authorization|cookie|signature|credentials?|session[-_]?id|(?:api|access|secret|private|auth|subscription)[-_]?key|password[-_]?(?:hash|digest|confirmation))";

static SENSITIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i-u)^(?:{NAME}|[\w-]*-(?:key|auth))$")).expect("a valid pattern")
});

/// In each alternative, the only group is the value.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let json = format!(r#""{NAME}"\s*:\s*(?:"((?:[^"\\]|\\.)+)"|(-?\d[\d.]*))"#);
    let nested = format!(r#"\\"{NAME}\\"\s*:\s*\\"([^"\\]+)"#);
    let form = format!(r#"(?:^|[?&;\s])(?:{NAME}|sig|key)=([^&;\s"'<>]+)"#);
    let xml = format!(r"<{NAME}(?:\s[^<>]*)?>(?:<!\[CDATA\[)?([^<\]]+)");
    let multipart = format!(r#"name="{NAME}"\r\n\r\n([^\r]+)"#);
    let userinfo = r"://[^/\s:@]*:([^/\s@]+)@";
    Regex::new(&format!("(?i-u){json}|{nested}|{form}|{xml}|{multipart}|{userinfo}"))
        .expect("a valid pattern")
});

static HIDDEN: LazyLock<regex::Regex> = LazyLock::new(|| {
    regex::Regex::new(&format!(r"{MASK}|\$\{{[^}}]+\}}")).expect("a valid pattern")
});

pub(super) struct Mask<'a> {
    secrets: &'a Redactor,
    echoes: Redactor,
    learned: usize,
}

impl<'a> Mask<'a> {
    pub fn new(secrets: &'a Redactor) -> Self {
        Self { secrets, echoes: Redactor::default(), learned: 0 }
    }

    pub fn calls(&mut self, calls: &mut [Call]) {
        for call in &mut *calls {
            self.keyed_entry(call);
            values(call).for_each(|value| self.fields(value));
        }
        for call in calls {
            values(call)
                .for_each(|value| each_text(value, &mut |bytes| self.echoes.bytes(bytes).into()));
            if let Some(Answer::Error(fault)) = &mut call.answer {
                fault.message = self.text(&fault.message);
            }
        }
    }

    /// For an error or a log line, after [`Mask::calls`].
    pub fn text(&self, text: &str) -> String {
        self.echoes.text(&self.secrets.text(text))
    }

    fn learn(&mut self, value: &str) {
        // A value such as "Bearer abc" or "id=abc; Path=/" is echoed by its parts too.
        let parts = value.split([' ', ';', '=']).filter(|part| part.len() >= 12);
        for echo in std::iter::once(value).chain(parts) {
            if self.learned < MOST_ECHOES
                && (6..4096).contains(&echo.len())
                && !HIDDEN.is_match(echo)
            {
                self.learned += usize::from(self.echoes.add(echo, MASK));
            }
        }
    }

    fn hide(&mut self, value: &mut Value) {
        if let Value::String(text) = value {
            self.learn(text);
            *text = MASK.into();
        }
    }

    /// A cache entry or a step whose key names a credential, such as `api-token`.
    fn keyed_entry(&mut self, call: &mut Call) {
        if !call.request["key"].as_str().is_some_and(|key| SENSITIVE.is_match(key.as_bytes())) {
            return;
        }
        for value in values(call) {
            let Some(entry) =
                (if value.is_object() { value.get_mut("value") } else { Some(value) })
            else {
                continue;
            };
            if let Some(mut text @ Value::String(_)) =
                entry.as_str().and_then(|json| serde_json::from_str(json).ok())
            {
                self.hide(&mut text);
                *entry = text.to_string().into();
            }
        }
    }

    fn fields(&mut self, value: &mut Value) {
        let sensitive =
            |name: &Value| name.as_str().is_some_and(|name| SENSITIVE.is_match(name.as_bytes()));
        for pair in value.get_mut("headers").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some([name, value]) = pair.as_array_mut().map(Vec::as_mut_slice)
                && sensitive(name)
            {
                self.hide(value);
            }
        }
        // SQL rows, whose names stand apart from their cells.
        let columns: Vec<_> =
            value["columns"].as_array().into_iter().flatten().map(sensitive).collect();
        for row in value.get_mut("rows").and_then(Value::as_array_mut).into_iter().flatten() {
            let mut cells: Vec<crate::job::Json> =
                row.as_str().and_then(|r| serde_json::from_str(r).ok()).unwrap_or_default();
            for (cell, _) in cells.iter_mut().zip(&columns).filter(|(_, sensitive)| **sensitive) {
                let mut parsed = serde_json::from_str(cell.get()).unwrap_or_default();
                self.hide(&mut parsed);
                *cell = crate::job::json(&parsed);
            }
            *row = crate::job::json(&cells).get().into();
        }
        each_text(value, &mut |bytes| {
            let bytes = self.secrets.bytes(bytes);
            FIELD.replace_all(&bytes, |found: &Captures| self.field(found)).into()
        });
    }

    fn field(&mut self, found: &Captures) -> Vec<u8> {
        const NUMBER: usize = 2;
        let whole = found.get_match();
        let (group, value) =
            (1..found.len()).find_map(|n| Some((n, found.get(n)?))).expect("a group matched");
        let text = String::from_utf8_lossy(value.as_bytes());
        // The name of one of the config's secrets is worth keeping.
        if HIDDEN.find(&text).is_some_and(|name| name.len() == text.len()) {
            return whole.as_bytes().into();
        }
        self.learn(&text);
        let (before, after) = (value.start() - whole.start(), value.end() - whole.start());
        let marker = if group == NUMBER { "0" } else { MASK };
        [&whole.as_bytes()[..before], marker.as_bytes(), &whole.as_bytes()[after..]].concat()
    }
}

fn values(call: &mut Call) -> impl Iterator<Item = &mut Value> {
    let answer = match &mut call.answer {
        Some(Answer::Ok(answer)) => Some(answer),
        _ => None,
    };
    std::iter::once(&mut call.request).chain(answer)
}

/// Rewrites every string and every binary body.
pub(super) fn each_text(value: &mut Value, rewrite: &mut dyn FnMut(&[u8]) -> Vec<u8>) {
    if (value.is_string() || value.get("base64").is_some())
        && let Ok(body) = Body::deserialize(&*value)
    {
        *value = serde_json::to_value(Body(rewrite(&body.0).into())).unwrap_or_default();
        return;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, rewrite)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_text(field, rewrite)),
        _ => {}
    }
}

/// Where a secret's value is unknown, a replayed plugin holds its name, and may encode that.
pub(super) fn with_names(secrets: &Redactor, calls: &[Call]) -> Redactor {
    let mut secrets = secrets.clone();
    for call in calls {
        for name in HIDDEN.find_iter(&call.request.to_string()).map(|name| name.as_str()) {
            _ = name != MASK && secrets.add(name, name);
        }
    }
    secrets
}

/// `made` as it would be in a recording.
pub(super) fn masked(call: &str, made: &Value, secrets: &Redactor) -> Value {
    let mut made = [Call { call: call.into(), request: made.clone(), ..Call::default() }];
    Mask::new(secrets).calls(&mut made);
    std::mem::take(&mut made[0].request)
}

/// A marker may stand for an echo of another call's value, but never for more than one value.
pub(super) fn matches(recorded: &Value, made: &Value) -> bool {
    match (recorded, made) {
        (Value::String(recorded), Value::String(made)) if recorded.contains(MASK) => {
            let one_value = |gap: &str| !gap.contains(['&', '?', '"', '<', '\n']);
            let mut parts = recorded.split(MASK).collect::<Vec<_>>().into_iter();
            let (first, last) =
                (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
            let middle = made.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
            middle
                .and_then(|middle| {
                    parts.try_fold(middle, |rest, part| {
                        let (gap, rest) = rest.split_once(part)?;
                        one_value(gap).then_some(rest)
                    })
                })
                .is_some_and(one_value)
        }
        (Value::Array(recorded), Value::Array(made)) => {
            recorded.len() == made.len() && recorded.iter().zip(made).all(|(r, m)| matches(r, m))
        }
        (Value::Object(recorded), Value::Object(made)) => {
            recorded.len() == made.len()
                && recorded.iter().all(|(k, r)| made.get(k).is_some_and(|m| matches(r, m)))
        }
        _ => recorded == made,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sandbox::matching::find;

    #[test]
    fn a_masked_request_answers_the_same_request_and_no_other() {
        let mut secrets = Redactor::default();
        secrets.add("https://a.test", "${BASE}");
        for (recorded, made, same) in [
            ("${BASE}/orders", "https://a.test/orders", true),
            ("${BASE}/orders", "https://a.test/v2/orders", false),
            ("${BASE}/orders", "${BASE}/v2/orders", false),
            ("/x?k=${UNKNOWN}", "/x?k=%24%7BUNKNOWN%7D", true),
            ("/x?token=JOBWICKMASKED", "/x?token=abc", true),
            ("/x?token=JOBWICKMASKED", "/x?token=abc&format=2", false),
            ("/x/JOBWICKMASKED/y", "/x/an-echo/y", true),
            (r#"{"password":"JOBWICKMASKED"}"#, r#"{"password":"a&\"b"}"#, true),
            (r#"{"password":"JOBWICKMASKED"}"#, r#"{"password":"a","more":"b"}"#, false),
        ] {
            let old = [Call { call: "http".into(), request: json!(recorded), ..Call::default() }];
            assert_eq!(
                find(&old, "http", &json!(made), &with_names(&secrets, &old), false).is_ok(),
                same,
                "{made}"
            );
        }
    }
}
