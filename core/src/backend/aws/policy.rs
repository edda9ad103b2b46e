//! Reads a queue's policy far enough to tell which AWS services it lets send.

use serde_json::Value;

/// A policy may give one value where it could give a list.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    each(value).filter_map(Value::as_str)
}

/// `service` is as in a principal's name, such as `sns`. Conditions are not weighed, except that
/// a statement for everyone counts only if it names no source, or one of that service.
pub(super) fn lets_send(policy: &str, service: &str) -> bool {
    let policy: Value = serde_json::from_str(policy).unwrap_or_default();
    each(&policy["Statement"]).any(|statement| {
        let sends = texts(&statement["Action"]).any(|action| {
            let action = action.to_ascii_lowercase();
            action
                .strip_suffix('*')
                .map_or(action == "sqs:sendmessage", |start| "sqs:sendmessage".starts_with(start))
        });
        let principal = &statement["Principal"];
        let is_named =
            texts(&principal["Service"]).any(|name| name.starts_with(&format!("{service}.")));
        let is_everyone = texts(principal).chain(texts(&principal["AWS"])).any(|name| name == "*");
        let condition = statement["Condition"].to_string();
        let suits = !condition.contains("arn:") || condition.contains(&format!(":{service}:"));
        statement["Effect"] == "Allow" && sends && (is_named || is_everyone && suits)
    })
}
