//! Messages that stand for events.

use serde::Deserialize;

use super::Fields;
use crate::config::Route;
use crate::job::{Envelope, Json, Topic, empty_payload, event_key, field_text, parse_json};
use crate::time::Time;

/// An event as a producer writes it.
#[derive(Deserialize)]
struct Written {
    id: Option<String>,
    event: String,
    #[serde(default, deserialize_with = "event_key")]
    key: String,
    #[serde(default = "empty_payload")]
    payload: Json,
}

/// Many webhooks have a field `event` too, so any other field rules the body out.
pub(super) fn is_meant(fields: &Fields) -> bool {
    let is_known = |name: &String| ["v", "id", "event", "key", "payload"].contains(&&**name);
    fields.raw("event").is_some() && fields.0.keys().all(is_known)
}

pub(super) fn decode(body: &str, message_id: &str, sent: Time) -> Result<Envelope, String> {
    let Written { id, event, key, payload } = serde_json::from_str(body).map_err(
        |_| "an event's `event` and `id` must be text, and its `key` text or a whole number",
    )?;
    let payload = parse_json(payload.get()).map_err(|error| error.to_string())?;
    let id = id.unwrap_or_else(|| message_id.into());
    Envelope::of_event(id, Topic::new(&event, &key)?, payload, sent)
}

pub(super) fn routed(
    route: &Route,
    payload: Json,
    message_id: &str,
    sent: Time,
) -> Result<Envelope, String> {
    let name = route.event.as_deref().unwrap_or_default();
    let key = match &route.key {
        Some(field) => field_text(&payload, field).ok_or_else(|| {
            format!("the message has no field `{field}` for the key of the event {name}; check the route's `key`")
        })?,
        None => String::new(),
    };
    Envelope::of_event(message_id.into(), Topic::new(name, &key)?, payload, sent)
}
