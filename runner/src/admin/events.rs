//! Sends one event.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Admin, Error, Result};
use crate::job::{Envelope, Json, Topic, empty_payload, event_key, new_id, parse_json};
use crate::limits;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewEvent)]
pub struct EventRequest {
    /// The event's name.
    #[schema(pattern = "^[A-Za-z0-9_.:-]{1,64}$")]
    pub event: String,
    #[serde(default, deserialize_with = "event_key")]
    #[schema(value_type = Key, inline, required = false)]
    pub key: String,
    /// Any JSON. The default is `{}`.
    #[serde(default = "empty_payload")]
    #[schema(value_type = Value, required = false)]
    pub payload: Json,
    /// A second event with this name, key and id is dropped, for as long as the first is kept.
    #[schema(pattern = "^[!-~]{1,128}$")]
    pub id: Option<String>,
}

/// How the OpenAPI document describes a key.
struct Key;

impl utoipa::PartialSchema for Key {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, Type, schema::SchemaType};
        let either = SchemaType::from_iter([Type::String, Type::Integer]);
        ObjectBuilder::new()
            .schema_type(either)
            .description(Some(
                "Only jobs that wait with this key get it. It is text or a whole number.",
            ))
            .max_length(Some(limits::KEY))
            .into()
    }
}

impl ToSchema for Key {}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct SentEvent {
    pub id: String,
    /// The jobs that were waiting and are woken by now. Past about 1,000, workers wake the rest.
    pub woken: usize,
}

impl Admin {
    pub async fn send_event(&self, request: EventRequest) -> Result<SentEvent> {
        let EventRequest { event, key, payload, id } = request;
        let id = id.unwrap_or_else(new_id);
        let topic = Topic::new(&event, &key).map_err(Error::Invalid)?;
        let payload =
            parse_json(payload.get()).map_err(|error| Error::Invalid(error.to_string()))?;
        let refusal =
            if payload.get().len() > limits::JOB { Error::TooLarge } else { Error::Invalid };
        let event =
            Envelope::of_event(id.clone(), topic, payload, self.engine.now()).map_err(refusal)?;
        // In a task of its own, so that a caller who hangs up does not delay the wake-ups.
        let engine = self.engine.clone();
        let sending = tokio::spawn(async move { engine.send_event(event).await });
        Ok(SentEvent { id, woken: sending.await.map_err(anyhow::Error::from)?? })
    }
}
