//! Microsoft Teams Workflows, which take an Adaptive Card of up to 28 KB.

use serde_json::{Value, json};

use crate::engine::Alert;
use crate::limits::shorten;

/// In JSON a byte can become six, and only the error can be this long and that odd.
const LONGEST: usize = 2500;

pub(super) fn message(alert: &Alert) -> Value {
    // A `TextBlock` renders Markdown; a `TextRun` does not.
    let run = |text: &str, weight: &str| json!({ "type": "TextRun", "text": shorten(text, LONGEST), "weight": weight });
    let line = |runs: Vec<Value>| json!({ "type": "RichTextBlock", "inlines": runs });
    let mut body = vec![line(vec![run(&alert.title(), "Bolder")])];
    body.extend(alert.details().iter().map(|(label, text)| {
        line(vec![run(&format!("{label}: "), "Bolder"), run(text, "Default")])
    }));
    let actions: Vec<_> = alert
        .full_link()
        .into_iter()
        .map(|url| json!({ "type": "Action.OpenUrl", "title": "Open the dashboard", "url": url }))
        .collect();
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": { "type": "AdaptiveCard", "version": "1.4", "body": body, "actions": actions },
        }],
    })
}
