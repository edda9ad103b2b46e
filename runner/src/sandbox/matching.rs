//! Finds the recorded call that answers a call in a replay, or says why none does.

use serde_json::Value;

use super::mask::{masked, matches};
use super::recording::{Answer, Call, summary};
use super::tape::Diverged;
use crate::job::Kind;
use crate::redact::Redactor;

/// The parts of a request that say how to wait for the answer, and are not sent.
const UNSENT: [&str; 2] = ["discard_body", "timeout_ms"];

/// The names of the parts that are sent, and differ.
fn differences(recorded: &Value, made: &Value, is_same: fn(&Value, &Value) -> bool) -> Vec<String> {
    let (Some(old), Some(new)) = (recorded.as_object(), made.as_object()) else {
        return (!is_same(recorded, made)).then(|| "request".into()).into_iter().collect();
    };
    let names = old.keys().chain(new.keys().filter(|name| !old.contains_key(*name)));
    let differs = |name: &&String| {
        !UNSENT.contains(&name.as_str()) && !is_same(&recorded[*name], &made[*name])
    };
    names.filter(differs).cloned().collect()
}

fn discards_body(request: &Value) -> bool {
    request["discard_body"] == true
}

/// Why the recorded answer may not be the one that the same request gets now.
fn unlike_answer(recorded: &Call, made: &Value) -> Option<&'static str> {
    match (&recorded.answer, discards_body(&recorded.request), discards_body(made)) {
        (Some(Answer::Ok(_)), true, false) => {
            Some("it now wants the body that the recorded call discarded")
        }
        (Some(Answer::Error(fault)), false, true) if fault.kind == Kind::ResponseSize => Some(
            "it now discards the body that was too large, and the recording has no answer for that",
        ),
        _ => None,
    }
}

/// Names the first header that only one of two lists has, or has with another value.
fn header_difference(recorded: &Value, made: &Value) -> Option<String> {
    let (old, new) = (recorded.as_array()?, made.as_array()?);
    let added = new.iter().find(|header| !old.iter().any(|old| matches(old, header)));
    let removed = || old.iter().find(|header| !new.iter().any(|new| matches(header, new)));
    Some(format!("header {}", added.or_else(removed)?[0].as_str()?))
}

/// The place of the call that `made` would have become, had it been recorded and masked. A mended
/// plugin may skip or reorder calls, so any that matches will do. `truncated` says that the
/// recording lacks some calls.
pub(super) fn find(
    recorded: &[Call],
    call: &str,
    made: &Value,
    secrets: &Redactor,
    truncated: bool,
) -> Result<usize, Diverged> {
    let candidates = || recorded.iter().enumerate().filter(|(_, old)| old.call == call);
    if let Some((place, _)) = candidates().find(|(_, old)| old.request == *made) {
        return Ok(place);
    }
    let as_recorded = masked(call, made, secrets);
    let sends_the_same = |old: &Call| {
        differences(&old.request, made, Value::eq).is_empty()
            || differences(&old.request, &as_recorded, matches).is_empty()
    };
    let same: Vec<_> = candidates().filter(|(_, old)| sends_the_same(old)).collect();
    if let Some((place, _)) = same.iter().find(|(_, old)| unlike_answer(old, made).is_none()) {
        return Ok(*place);
    }
    let name = summary(call, made);
    if let Some(why) = same.first().and_then(|(_, old)| unlike_answer(old, made)) {
        return Err(Diverged(format!("{why}: {name}")));
    }
    let alike =
        candidates().find(|(_, old)| summary(call, &old.request) == summary(call, &as_recorded));
    let Some((_, old)) = alike else { return Err(Diverged::at(&name, truncated)) };
    let describe = |part: String| match &*part {
        "headers" => header_difference(&old.request[&part], &as_recorded[&part]).unwrap_or(part),
        // Only the query can differ, since the rest is in the name.
        "url" => "query".into(),
        _ => part,
    };
    let parts: Vec<_> =
        differences(&old.request, &as_recorded, matches).into_iter().map(describe).collect();
    Err(Diverged(format!(
        "this call differs from the recorded one in its {}: {name}",
        parts.join(" and ")
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(change: Value) -> Result<usize, String> {
        let recorded =
            json!({ "method": "POST", "url": "https://a.test/x", "body": "1", "timeout_ms": 5 });
        let mut made = recorded.clone();
        made.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let calls = [Call { call: "http".into(), request: recorded, ..Call::default() }];
        find(&calls, "http", &made, &Redactor::default(), false).map_err(|Diverged(why)| why)
    }

    #[test]
    fn only_what_is_sent_must_match_and_a_difference_is_named() {
        assert_eq!(answer(json!({ "timeout_ms": 9000 })), Ok(0));
        assert_eq!(answer(json!({ "discard_body": true })), Ok(0));
        assert!(answer(json!({ "body": "2" })).unwrap_err().contains("in its body"));
        assert!(
            answer(json!({ "url": "https://a.test/x?n=2" })).unwrap_err().contains("in its query")
        );
    }
}
