//! Slack's incoming webhooks. One text over its limit makes Slack refuse the whole message.

use serde_json::{Value, json};

use crate::engine::Alert;

const HEADER: usize = 150;
const SECTION: usize = 3000;

/// Escapes the three characters that make mentions and links, and measures afterwards.
fn escaped(text: &str, most: usize) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let piece = match c {
            '&' => "&amp;".into(),
            '<' => "&lt;".into(),
            '>' => "&gt;".into(),
            c => c.to_string(),
        };
        if escaped.len() + piece.len() + '…'.len_utf8() > most {
            return escaped + "…";
        }
        escaped += &piece;
    }
    escaped
}

pub(super) fn message(alert: &Alert) -> Value {
    // `*`, `_` and backticks have no escape, so nothing is `mrkdwn`.
    let block = |kind: &str, text: &str, most| json!({ "type": kind, "text": { "type": "plain_text", "text": escaped(text, most), "emoji": false } });
    let mut blocks = vec![block("header", &alert.title(), HEADER)];
    blocks.extend(
        alert
            .details()
            .iter()
            .map(|(label, text)| block("section", &format!("{label}: {text}"), SECTION)),
    );
    if let Some(link) = &alert.full_link() {
        blocks.pop();
        blocks.push(json!({ "type": "section", "text": { "type": "mrkdwn", "text": format!("<{}|Open the dashboard>", escaped(link, SECTION - 30)) } }));
    }
    json!({ "text": escaped(&alert.title(), SECTION), "mrkdwn": false, "blocks": blocks })
}
